//! Fine-tuning a ResNet with VWCI, whose logits join the head's if that helps.
//!
//! One network is trained without each fold and a last on every photo, all for as long, so that the
//! held-out figures hold for the last. If the first doesn't help, the others are not trained.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Serialize;
use vwci_eval::number::counted;
use vwci_train::{BackboneFile, Bench, Recipe, RunFolder, Training};

use crate::embed::{Embed, outputs};
use crate::event::Observer;
use crate::folds::Folds;
use crate::heads::Blend;
use crate::matrix::Matrix;
use crate::{Error, Result};

/// The folder, inside the run's, of trainings that a later fit can resume.
pub(crate) const FOLDER: &str = ".vwci-fine-tuning";
/// The epochs on a GPU where no time is given, and the most in any time.
const EPOCHS: [usize; 2] = [10, 40];
/// The network costs time in every prediction, so it must take this share off the NLL.
const LEAST_GAIN: f64 = 0.01;

/// How fine-tuning went.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct FineTuning {
    /// The length of each training.
    pub epochs: usize,
    /// The held-out NLL of the head alone, on the folds that were trained for.
    pub nll_without: f64,
    /// The same with the network.
    pub nll_with: f64,
    /// Whether the network is part of the classifier.
    pub kept: bool,
}

/// A network that helps.
pub(crate) struct Tuned {
    pub run: RunFolder,
    /// Of the head's logits and of the network's.
    pub weights: [f32; 2],
    /// Their sum, for the rows that have a fold.
    pub held_out: Matrix,
}

pub(crate) struct Tuning<'a> {
    pub embed: &'a Embed,
    pub resnet: BackboneFile,
    pub minutes: Option<f64>,
    pub files: Vec<&'a Path>,
    pub labels: &'a [u32],
    pub levels: Option<[u16; 2]>,
    pub out: &'a Path,
}

impl Tuning<'_> {
    /// `head` holds the head's logits for the rows that have a fold.
    pub fn run(
        &self,
        folds: &Folds,
        head: &Matrix,
        observer: &mut Observer<'_>,
    ) -> Result<(Option<FineTuning>, Option<Tuned>)> {
        let (splits, all) = (folds.splits(), folds.held_out());
        let plan = format!(
            "{:?}",
            (
                &self.files,
                self.labels,
                folds,
                self.minutes,
                self.resnet.crc32()
            )
        );
        let folder = self
            .out
            .join(FOLDER)
            .join(format!("{:08x}", crc32fast::hash(plan.as_bytes())));
        fs::create_dir_all(&folder).map_err(Error::write(&folder))?;
        let Some(epochs) = self.epochs(&folder, splits.len(), observer)? else {
            return Ok((None, None));
        };
        let (mut done, mut network) = (Vec::new(), Matrix::zeros(0, head.width));
        let mut found = FineTuning {
            epochs,
            nll_without: 0.0,
            nll_with: 0.0,
            kept: false,
        };
        let mut weights = Vec::new();
        let blend_of = |done: &[usize], network: &Matrix| {
            let places = Vec::from_iter(
                done.iter()
                    .map(|row| all.partition_point(|other| other < row)),
            );
            (
                [head.select(&places), network.clone()],
                Vec::from_iter(done.iter().map(|&row| self.labels[row])),
            )
        };
        for (number, (_, own)) in (1..).zip(&splits) {
            observer.note(&format!(
                "fine-tuning {number} of {}, for {}",
                splits.len() + 1,
                counted(epochs, "epoch")
            ));
            let run = self.train(&folder, number, own, epochs, observer)?;
            let files = Vec::from_iter(own.iter().map(|&row| self.files[row]));
            let logits = outputs(
                &run.network_on(&self.embed.device)?.into(),
                &files,
                self.levels,
            )?;
            network.values.extend(Matrix::of(&logits)?.values);
            done.extend(own);

            let (logits, labels) = blend_of(&done, &network);
            let [alone, both] = [1, 2].map(|count| Blend {
                logits: &logits[..count],
                labels: &labels,
                peers: 0,
            });
            weights = both.weights();
            (found.nll_without, found.nll_with) =
                (alone.loss(&alone.weights()), both.loss(&weights));
            found.kept = found.nll_with < (1.0 - LEAST_GAIN) * found.nll_without;
            if number == 1 && !found.kept {
                break;
            }
        }
        if !found.kept {
            return Ok((Some(found), None));
        }
        observer.note("fine-tuning on all the photos");
        // A training needs a test photo, so it is all but one.
        let run = self.train(&folder, 0, &all[..1], epochs, observer)?;
        let mut order = Vec::from_iter(0..done.len());
        order.sort_by_key(|&place| done[place]);
        let (logits, labels) = blend_of(&all, &network.select(&order));
        let held_out = Blend {
            logits: &logits,
            labels: &labels,
            peers: 0,
        }
        .sum(&weights);
        Ok((
            Some(found),
            Some(Tuned {
                run,
                weights: [weights[0] as f32, weights[1] as f32],
                held_out,
            }),
        ))
    }

    fn recipe(&self) -> Recipe {
        let mut recipe = Recipe::default();
        (recipe.init, recipe.image_size) =
            (Some(self.resnet.path().into()), Some(BackboneFile::SIDE));
        // With masks just before the classifier, five passes cost little more than one.
        (recipe.loss, recipe.masks_from) = (Some("vwci".into()), Some("classifier".into()));
        recipe.freeze = self.embed.device.is_cpu().then_some(2);
        recipe
    }

    /// As many as the time allows. A fit that resumes takes the first one's.
    fn epochs(
        &self,
        folder: &Path,
        folds: usize,
        observer: &mut Observer<'_>,
    ) -> Result<Option<usize>> {
        let path = folder.join("epochs");
        let stored = fs::read_to_string(&path)
            .ok()
            .and_then(|text| text.parse().ok());
        let (None, Some(minutes)) = (stored, self.minutes) else {
            return Ok(stored.or(Some(EPOCHS[0])));
        };
        let bench = Bench::new(self.recipe().check()?).device(self.embed.device.clone());
        // Each photo is in all trainings but one.
        let epoch = (folds * self.files.len()) as f64
            / bench.untimed(1).steps(2).training()?.images_per_second()
            / 60.0;
        if minutes < epoch {
            observer.warn(&format!(
                "nothing is fine-tuned, since one epoch of each training needs --minutes {}",
                epoch.ceil()
            ));
            return Ok(None);
        }
        let epochs = ((minutes / epoch) as usize).min(EPOCHS[1]);
        vwci_files::save_bytes(&path, epochs.to_string()).map_err(Error::write(&path))?;
        Ok(Some(epochs))
    }

    fn train(
        &self,
        folder: &Path,
        number: usize,
        left_out: &[usize],
        epochs: usize,
        observer: &mut Observer<'_>,
    ) -> Result<RunFolder> {
        let table = self.write_table(folder, left_out)?;
        let mut recipe = self.recipe();
        (recipe.data, recipe.epochs, recipe.val_fraction) =
            (Some(table.display().to_string()), Some(epochs), Some(0.0));
        let training = Training::new(recipe.check()?, folder.join(number.to_string()));
        let training = training
            .device(self.embed.device.clone())
            .data_dir(folder.to_owned());
        let mut total = 0;
        Ok(training.run_with(|event| {
            let done = match event {
                vwci_train::Event::Started {
                    epochs,
                    steps_per_epoch,
                    steps_done,
                    ..
                } => {
                    total = epochs * steps_per_epoch;
                    steps_done
                }
                vwci_train::Event::Step { steps_done, .. } => steps_done,
                _ => return std::ops::ControlFlow::Continue(()),
            };
            observer.0(crate::Event::Progress {
                work: "fine-tuning",
                done,
                total,
            })
        })?)
    }

    /// One path serves every training, so the photos are decoded once.
    fn write_table(&self, folder: &Path, left_out: &[usize]) -> Result<PathBuf> {
        let path = folder.join("photos.csv");
        let write = |out: &mut dyn std::io::Write| {
            let mut table = csv::Writer::from_writer(out);
            table.write_record(["file", "label", "split"])?;
            for (row, (file, label)) in self.files.iter().zip(self.labels).enumerate() {
                // The network's own logits for the fold are made later, so one test photo will do.
                let set = match left_out.binary_search(&row) {
                    Ok(0) => "test",
                    Ok(_) => continue,
                    Err(_) => "train",
                };
                table.write_record([
                    &std::path::absolute(file)?.to_string_lossy(),
                    &*label.to_string(),
                    set,
                ])?;
            }
            table.flush()
        };
        vwci_files::save(&path, write).map_err(Error::write(&path))?;
        Ok(path)
    }
}
