//! Putting a run's network to work again: with its masks on, or on strange images.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Result;
use vwci_data::{Corruption, ImageSet};
use vwci_metrics::{OodDetection, Predictions, Summary};
use vwci_train::Unfamiliar;

use super::Args;
use super::figures::{Detection, detect};
use super::monte_carlo::{Moments, Passes};
use super::probed::{Attacked, Corrupted, Probed, Spotted};
use crate::input::flags::between;
use crate::input::{Runs, Sampling, Split, Uncertainty};
use crate::progress::Meter;

#[derive(clap::Args)]
#[command(next_help_heading = "For a run folder")]
pub struct ProbeFlags {
    /// The rows to measure [default: test]
    #[arg(long, ignore_case = true)]
    split: Option<Split>,
    /// Measure the mean of this many passes with the masks on (Monte Carlo inference)
    #[arg(long, value_name = "T", value_parser = between(2, 1000))]
    pub passes: Option<usize>,
    /// Save each row's mean, covariance, alpha, entropy and mutual information over the passes
    #[arg(long, value_name = "FILE.safetensors", requires = "passes", value_parser = passes_file)]
    save_passes: Option<PathBuf>,
    /// Add the figures under noise, blur, contrast and jpeg at five strengths, or only some: blur,jpeg
    #[arg(long, value_name = "KINDS", value_delimiter = ',', num_args = 0..=1)]
    corruptions: Option<Vec<Corruption>>,
    /// Add the figures under FGSM noise of so many grey levels out of 255, such as 1,2,4
    #[arg(long, value_name = "LEVELS", value_delimiter = ',', value_parser = levels)]
    fgsm: Vec<u8>,
    /// Add how well it spots unseen-classes, noise, another data set or a folder of images; may be repeated
    #[arg(long, value_name = "NAME|FOLDER")]
    unfamiliar: Vec<Unfamiliar>,
}

fn levels(text: &str) -> Result<u8, &'static str> {
    let levels = text.strip_suffix("/255").unwrap_or(text).parse().ok();
    levels
        .filter(|&levels| levels > 0)
        .ok_or("expected a whole number of levels from 1 to 255, such as 8 for 8/255")
}

fn passes_file(text: &str) -> Result<PathBuf, &'static str> {
    match text.to_ascii_lowercase().ends_with(".safetensors") {
        true => Ok(text.into()),
        false => Err("expected a name that ends in .safetensors"),
    }
}

impl ProbeFlags {
    pub fn first_given(&self) -> Option<&'static str> {
        let flags = [
            ("--passes", self.passes.is_some()),
            ("--corruptions", self.corruptions.is_some()),
            ("--fgsm", !self.fgsm.is_empty()),
            ("--unfamiliar", !self.unfamiliar.is_empty()),
            ("--split", self.split.is_some()),
        ];
        flags
            .into_iter()
            .find_map(|(flag, given)| given.then_some(flag))
    }

    pub fn split(&self) -> Split {
        self.split.unwrap_or(Split::Test)
    }

    pub fn output(&self) -> Option<&Path> {
        self.save_passes.as_deref()
    }

    /// The predictions on the clean rows, before `calibrate`, and all that the flags ask for.
    pub fn run(
        &self,
        runs: &Runs<'_>,
        args: &Args,
        calibrate: &dyn Fn(Predictions) -> Result<Predictions>,
    ) -> Result<(Predictions, Probed)> {
        let (seed, bins) = (args.measuring.seed, args.measuring.bins);
        let sampling = Sampling {
            passes: self.passes,
            seed,
        };
        let mut probed = Probed::default();
        if self.first_given() == Some("--split") {
            return Ok((runs.predict_split(self.split(), sampling)?, probed));
        }
        let images = runs.images(self.split())?;
        // What can be refused comes before the long work.
        let strangers = self
            .unfamiliar
            .iter()
            .map(|which| runs.unfamiliar(which, &images, seed));
        let strangers = strangers.collect::<Result<Vec<_>>>()?;
        let moments = self
            .output()
            .map(|_| Moments::for_rows(images.len(), images.classes()));
        let mut moments = moments.transpose()?;

        let classifier = runs.classifier()?;
        let start = Instant::now();
        let (clean, uncertainty) = runs.predict(&images, sampling, |row| {
            moments.iter_mut().for_each(|kept| kept.push(row))
        })?;
        probed.inference_seconds = Some(start.elapsed().as_secs_f64());
        if let (Some(passes), Some(found)) = (self.passes, &uncertainty) {
            let single_shot = classifier.predict_set(&images)?;
            probed.monte_carlo = Some(Passes::measure(passes, found, &single_shot, bins)?);
            if let Some((moments, path)) = moments.zip(self.output()) {
                moments.write(path, found, images.labels())?;
            }
        }
        let familiar = calibrate(clean.clone())?;
        for (which, images) in self.unfamiliar.iter().zip(&strangers) {
            let (rows, theirs) = runs.predict(images, sampling, |_| {})?;
            let rows = calibrate(rows)?;
            let mut ood = detect(&familiar, &rows, args)?;
            if let Some((ours, theirs)) = uncertainty.as_ref().zip(theirs) {
                ood.extend(detect_by_disagreement(ours, &theirs)?);
            }
            let mean_confidence = rows.summary(bins)?.mean_confidence;
            probed.unfamiliar.push(Spotted {
                images: which.to_string(),
                rows: rows.rows(),
                mean_confidence,
                ood,
            });
        }

        let kinds = self.kinds();
        let (mut done, sets) = (0, kinds.len() * Corruption::STRONGEST + self.fgsm.len());
        let mut meter = Meter::new("damaging", 0, sets as u64);
        let mut measure = |images: ImageSet| -> Result<Summary> {
            let rows = calibrate(runs.predict(&images, sampling, |_| {})?.0)?;
            done += 1;
            meter.set(done, &format!("{done} of {sets} sets of images"));
            Ok(rows.summary(bins)?)
        };
        for &kind in kinds {
            for strength in 1..=Corruption::STRONGEST {
                let summary = measure(images.corrupt(kind, strength, seed)?)?;
                probed.corruptions.push(Corrupted {
                    corruption: kind.to_string(),
                    strength,
                    summary,
                });
            }
        }
        for &levels in &self.fgsm {
            let summary = measure(classifier.attack_set(&images, levels)?)?;
            probed.fgsm.push(Attacked { levels, summary });
        }
        Ok((clean, probed))
    }

    fn kinds(&self) -> &[Corruption] {
        match self.corruptions.as_deref() {
            Some([]) => Corruption::all(),
            named => named.unwrap_or_default(),
        }
    }
}

fn detect_by_disagreement(
    familiar: &Uncertainty,
    unfamiliar: &Uncertainty,
) -> Result<Vec<Detection>> {
    let scores = [
        ("normalised-variance", &familiar.alpha, &unfamiliar.alpha),
        (
            "mutual-information",
            &familiar.mutual_information,
            &unfamiliar.mutual_information,
        ),
    ];
    let measured = scores.map(|(score, ours, theirs)| {
        Ok(Detection {
            score,
            figures: OodDetection::from_scores(ours, theirs)?,
        })
    });
    measured.into_iter().collect()
}
