//! The stored form of a calibrator. Every version that has been written stays readable.

use std::sync::Arc;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::affine::Affine;
use super::{Calibrator, Map, temperature};
use crate::Result;
use crate::stored::{self, Format, Header};

const FORMAT: Format = Format {
    name: "vwci-calibrator",
    version: 2,
    what: "calibrator",
    command: "calibrate",
};

#[derive(Serialize, Deserialize)]
struct Stored {
    #[serde(flatten)]
    header: Header,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    classes: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    class_names: Option<Vec<String>>,
    /// A note that `vwci calibrate` adds, which must not be taken for part of the map.
    #[serde(default, skip_serializing, rename = "fitted_on")]
    _fitted_on: IgnoredAny,
    #[serde(flatten)]
    map: Map,
}

impl Calibrator {
    /// The calibrator as part of another file. It keeps its own header, and so its own version.
    pub(crate) fn nest(&self) -> Value {
        self.to_json().parse().expect("it was printed as JSON")
    }

    pub(crate) fn unnest(nested: Value) -> Result<Self> {
        Self::from_json(&nested.to_string())
    }

    /// The calibrator as versioned JSON, from which it is restored exactly.
    pub fn to_json(&self) -> String {
        stored::print(&Stored {
            header: FORMAT.header(first_version(&self.map)),
            classes: self.classes,
            class_names: self.class_names.clone(),
            _fitted_on: IgnoredAny,
            map: Map::clone(&self.map),
        })
    }

    /// Reads and checks what [`Self::to_json`] wrote.
    pub fn from_json(text: &str) -> Result<Self> {
        let Stored {
            header,
            classes,
            class_names,
            map,
            ..
        } = FORMAT.read(text)?;
        if header.version < first_version(&map) {
            return Err(FORMAT.bad("its method is newer than its format version"));
        }
        let is_plain = |affine: &Affine, power: u32| {
            let weights = affine.biases.len().checked_pow(power);
            weights == Some(affine.weights.len()) && affine.floor.is_none() && !affine.top_label
        };
        let valid = match &map {
            Map::Temperature { temperature } => temperature::check(*temperature).map(|()| true)?,
            Map::Vector(affine) => affine.is_valid(classes) && is_plain(affine, 1),
            Map::Matrix(affine) => affine.is_valid(classes) && is_plain(affine, 2),
            Map::Platt(affine) | Map::Beta(affine) | Map::Structured(affine) => {
                affine.is_valid(classes)
            }
            Map::Isotonic(curves) => curves.is_valid(classes),
            Map::Histogram(curves) => curves.is_valid(classes),
        };
        if !valid {
            return Err(FORMAT.bad(
                "its numbers are out of range, out of order or not as many as its classes need",
            ));
        }
        if class_names
            .as_ref()
            .is_some_and(|names| Some(names.len()) != classes)
        {
            return Err(FORMAT.bad("it does not have one name for each class"));
        }
        Ok(Self {
            map: Arc::new(map),
            classes,
            class_names,
        })
    }
}

/// A file takes the oldest version that has its method, so that older releases read all they can.
fn first_version(map: &Map) -> u64 {
    match map {
        Map::Platt(_) | Map::Beta(_) | Map::Structured(_) => 2,
        _ => 1,
    }
}
