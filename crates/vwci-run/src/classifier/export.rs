//! A classifier as one ONNX file.

use serde_json::json;
use vwci_models::Onnx;

use super::members::Members;
use super::single::Classifier;
use crate::{BackbonePrecision, Error, Result};

/// The version of the metadata's keys and their meaning.
const METADATA_VERSION: u64 = 1;
/// No confidence reaches this threshold.
const NEVER: f64 = 2.0;

impl Classifier {
    /// The length of a row, if the run takes features and not pictures.
    pub fn features(&self) -> Option<usize> {
        match &self.members {
            Members::Probe(backbones, probe) if backbones.is_empty() => Some(probe.features()),
            _ => None,
        }
    }

    /// An ONNX model that takes `image` (f32, batch × channels × height × width, from 0 to 1) and
    /// gives the single-shot `probabilities` and, with a rule, whether to `answer`. A run that `vwci fit`
    /// made gives what [`Onnx::probe`] says.
    ///
    /// The normalisation and the calibrator are nodes of it. The class names, and how a picture
    /// is framed, are JSON in its metadata. Conformal sets and stochastic passes are left out, and
    /// an ensemble, or an isotonic or histogram calibrator, is refused.
    pub fn to_onnx(&self) -> Result<Vec<u8>> {
        self.to_onnx_in(self.export_precision())
    }

    /// What [`to_onnx`](Self::to_onnx) stores the weights in: int8 if a backbone is in it, and else f32.
    pub fn export_precision(&self) -> BackbonePrecision {
        let mut each = self.run.backbones().iter().map(|record| record.precision);
        each.find(|&precision| precision == BackbonePrecision::Int8)
            .unwrap_or_default()
    }

    /// The same model, with the weights of its network or backbones stored in int8 or f32.
    pub fn to_onnx_in(&self, precision: BackbonePrecision) -> Result<Vec<u8>> {
        if precision == BackbonePrecision::Bf16 {
            let found = format_args!("{precision}");
            return Err(Error::setting(
                "an export's precision",
                &found,
                "int8 or f32",
            ));
        }
        if precision == BackbonePrecision::Int8 && self.features().is_some() {
            let expected = "f32, since a run on features has no network to round";
            let found = format_args!("{precision}");
            return Err(Error::setting("an export's precision", &found, expected));
        }
        let preprocessing = self.run.preprocessing();
        let calibrator = &self.calibrator;
        let normalization = &preprocessing.normalization;
        let onnx = match &self.members {
            Members::Probe(backbones, probe) => Onnx::probe(backbones, probe, preprocessing.height),
            Members::Networks(networks) => {
                let [network] = &networks[..] else {
                    let expected = "1; export each alone";
                    return Err(Error::setting(
                        "the number of runs",
                        &networks.len(),
                        expected,
                    ));
                };
                Onnx::new(network, preprocessing.height, preprocessing.width)
            }
        };
        let onnx = onnx
            .int8(precision == BackbonePrecision::Int8)
            .normalization(&normalization.mean, &normalization.sd);
        let mut onnx = match (calibrator.temperature(), calibrator.affine()) {
            (Some(temperature), _) => onnx.temperature(temperature),
            (_, Some(map)) => onnx.affine(map.weights, map.biases, map.floor),
            _ => {
                let method = calibrator.method();
                return Err(Error::NotExportable { method });
            }
        };
        let mut framing = json!({
            "height": preprocessing.height,
            "width": preprocessing.width,
            "channels": normalization.mean.len(),
            "crop_fraction": preprocessing.crop_fraction,
            "source_size": preprocessing.source_size,
        });
        if let Some(levels) = preprocessing.levels {
            framing["levels"] = json!(levels);
        }
        if self.features().is_some() {
            framing = json!(null);
        }
        let calibration =
            json!({"method": calibrator.method(), "temperature": calibrator.temperature()});
        for (key, value) in [
            ("vwci_metadata_version", json!(METADATA_VERSION)),
            ("class_names", json!(self.class_names())),
            ("framing", framing),
            ("calibration", calibration),
        ] {
            onnx = onnx.metadata(key, value.to_string());
        }
        if let Some(headings) = self.run.feature_headings() {
            onnx = onnx.metadata("feature_names", json!(headings).to_string());
        }
        let other = self.run.other_class();
        if let Some(other) = other {
            onnx = onnx.metadata("other_class", json!(self.class_names[other]).to_string());
        }
        if let Some(rule) = &self.rule {
            let mut terms = json!(rule.promise());
            if rule.promise().per_class {
                terms["class_thresholds"] = json!(rule.class_thresholds());
            }
            onnx = onnx.metadata("rule", terms.to_string());
        }
        if self.rule.is_some() || other.is_some() {
            let threshold = |class: usize| {
                let own = self
                    .rule
                    .as_ref()
                    .map_or(Some(0.0), |rule| rule.threshold_of(class));
                own.filter(|_| Some(class) != other).unwrap_or(NEVER)
            };
            onnx = onnx.thresholds((0..self.class_names.len()).map(threshold).collect());
        }
        Ok(onnx.to_bytes()?)
    }
}
