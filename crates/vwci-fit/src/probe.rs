//! From rows of features to a saved probe: folds, head, fine-tuning, strangers and rule.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Instant;

use candle_core::{Device, Tensor};
use vwci_eval::number::{count, counted};
use vwci_files::{listed, quoted};
use vwci_models::{Affine, Probe};
use vwci_train::{BackboneFile, FitFolder, FittedProbe, PredictedRows};

use crate::embed::outputs;
use crate::error::require;
use crate::event::Observer;
use crate::folds::{Dealing, Folds, median_distance};
use crate::heads::{self, Blended, View};
use crate::matrix::{Matrix, residuals};
use crate::space::Space;
use crate::tuning::{self, FineTuning, Tuned, Tuning};
use crate::{DEFAULT_BACKBONES, Fit, FitResult, Method, Result, strangers};

/// Photos nearer than this share of the spread within classes are copies, perhaps saved anew or resized.
/// Other features may be dense in few dimensions, so only equal ones are.
const COPY_SHARE: f32 = 0.1;
/// Rows nearer than this share of their length are equal but for rounding.
const EQUAL: f32 = 1e-4;
/// With fewer held-out rows, the figures are rough.
const FEW_ROWS: usize = 100;
/// The rows that are predicted at once.
const PIECE: usize = 1024;

/// Features, and what each row is for.
pub(crate) struct Rows {
    pub features: Matrix,
    pub classes: Vec<String>,
    /// This and the next two end before the rows that are only `like` those to come.
    pub labels: Vec<u32>,
    pub names: Vec<String>,
    pub groups: Option<Vec<String>>,
    /// The training and the validation rows.
    pub fitted: Vec<usize>,
    pub validation: Vec<usize>,
    pub test: Vec<usize>,
    pub like: Vec<usize>,
}

pub(crate) enum Source<'a> {
    Photos {
        path: &'a Path,
        /// One for each row.
        files: Vec<&'a Path>,
        levels: Option<[u16; 2]>,
        backbones: &'a [BackboneFile],
        blocks: &'a [Vec<Vec<usize>>],
    },
    Features {
        headings: Option<Vec<String>>,
    },
}

fn pick<T: Clone>(all: &[T], rows: &[usize]) -> Vec<T> {
    rows.iter().map(|&row| all[row].clone()).collect()
}

impl Rows {
    pub fn fit(
        &self,
        fit: &Fit,
        source: &Source<'_>,
        (folder, out): (FitFolder<'_>, &Path),
        start: Instant,
        observer: &mut Observer<'_>,
    ) -> Result<FitResult> {
        let (rows, labels, classes) = (
            &self.fitted,
            &pick(&self.labels, &self.fitted),
            self.classes.len(),
        );
        let feature_seconds = start.elapsed().as_secs_f64();
        let absent = self.classes_without(labels);
        require(absent.is_empty(), || {
            format!(
                "no training photo of {} can be read",
                listed(absent.iter().cloned())
            )
        })?;
        let (blocks, views, copy_share) = match source {
            Source::Photos { blocks, .. } => (
                Some(blocks.concat().concat()),
                View::of_backbones(blocks),
                COPY_SHARE,
            ),
            Source::Features { .. } => (None, vec![View::all(self.features.width)], 0.0),
        };
        let space = Space::new(&self.features, rows, blocks)?;
        let projection =
            space.principal(rows, strangers::DIRECTIONS, |scaled| Matrix::of(&scaled))?;
        let (points, groups) = (
            &projection[1],
            self.groups.as_ref().map(|groups| pick(groups, rows)),
        );
        let spread = residuals(points, labels, classes).1.mean_square().sqrt();
        let copy_distance = (copy_share * spread).max(EQUAL * points.mean_square().sqrt());
        let dealing = Dealing {
            rows,
            labels,
            classes,
            groups: groups.as_deref(),
            points,
            copy_distance,
        };
        let (holding_out, folds) = dealing.folds(&space, self.new_distance(&space)?)?;
        let places = folds[0].held_out();
        self.warn_of_gaps(&pick(labels, &places), observer);

        let Blended {
            mut head,
            mut held_out,
            tried,
        } = heads::fit(&space, (rows, labels, classes), &views, &folds[0], observer)?;
        let (fine_tuning, tuned) =
            self.fine_tune(fit, source, out, (&folds[0], &held_out), observer)?;
        if let Some(Tuned {
            weights: [own, network],
            held_out: blended,
            ..
        }) = &tuned
        {
            head.weight = head.weight.scaled(*own);
            head.weight
                .values
                .extend(Matrix::identity(classes).scaled(*network).values);
            head.bias.iter_mut().for_each(|bias| *bias *= own);
            held_out.clone_from(blended);
        }
        let (neighbours, distances) = strangers::fit(&space, (rows, labels), projection, &folds)?;
        let head = Affine {
            weight: head.weight.into_tensor()?,
            bias: Tensor::new(head.bias, &Device::Cpu)?,
        };
        let probe = Probe {
            scaler: space.scaler,
            head,
            neighbours,
        };

        let held_out = self.predicted(&pick(rows, &places), held_out.values, distances);
        let mut saved = FittedProbe {
            probe: &probe,
            class_names: &self.classes,
            photos: None,
            headings: None,
            levels: None,
            backbones: &[],
            tuned: tuned.as_ref().map(|tuned| &tuned.run),
            held_out: &held_out,
            test: None,
            train_rows: rows.len(),
            seconds: 0.0,
        };
        let mut network = None;
        match source {
            Source::Features { headings } => saved.headings.clone_from(headings),
            Source::Photos {
                path,
                files,
                levels,
                backbones,
                ..
            } => {
                (saved.photos, saved.levels, saved.backbones) = (Some(*path), *levels, *backbones);
                if let Some(run) = saved.tuned.filter(|_| !self.test.is_empty()) {
                    network = Some(outputs(
                        &run.network_on(&fit.embed.device)?.into(),
                        &pick(files, &self.test),
                        *levels,
                    )?);
                }
            }
        }
        let test = self.test(&probe, network, copy_distance, observer)?;
        (saved.test, saved.seconds) = (
            (!self.test.is_empty()).then_some(&test),
            start.elapsed().as_secs_f64(),
        );
        let (run, promise) = folder.save(&saved, fit.promise().as_ref())?;
        let _ = std::fs::remove_dir_all(out.join(tuning::FOLDER));
        let method = Method {
            backbones: saved
                .backbones
                .iter()
                .map(|backbone| backbone.name().to_owned())
                .collect(),
            feature_seconds,
            train_rows: rows.len(),
            folds: holding_out,
            heads: tried,
            fine_tuning,
        };
        FitResult::new(&run, promise, Some(method))
    }

    /// How unfamiliar the rows to come are, if any were given. Validation rows are such rows too.
    fn new_distance(&self, space: &Space<'_>) -> Result<Option<f32>> {
        if !self.like.is_empty() {
            return median_distance(space, &self.fitted, &self.like).map(Some);
        }
        let trained = Vec::from_iter(
            self.fitted
                .iter()
                .copied()
                .filter(|row| self.validation.binary_search(row).is_err()),
        );
        let has_both = !self.validation.is_empty() && !trained.is_empty();
        has_both
            .then(|| median_distance(space, &trained, &self.validation))
            .transpose()
    }

    fn classes_without(&self, labels: &[u32]) -> Vec<String> {
        let present = BTreeSet::from_iter(labels);
        let absent = (0..)
            .zip(&self.classes)
            .filter(|(class, _)| !present.contains(class));
        absent.map(|(_, name)| quoted(name)).collect()
    }

    fn warn_of_gaps(&self, held_out: &[u32], observer: &mut Observer<'_>) {
        let absent = self.classes_without(held_out);
        if !absent.is_empty() {
            observer.warn(&format!(
                "nothing of {} can be held out, since that needs two examples that are no copies and in different groups. \
                 The held-out figures and the rule don't cover such a class",
                listed(absent.into_iter())
            ));
        }
        if held_out.len() < FEW_ROWS {
            observer.warn(&format!(
                "with only {} to hold out, the calibration and the figures are rough",
                counted(held_out.len(), "example")
            ));
        }
    }

    fn fine_tune(
        &self,
        fit: &Fit,
        source: &Source<'_>,
        out: &Path,
        (folds, head): (&Folds, &Matrix),
        observer: &mut Observer<'_>,
    ) -> Result<(Option<FineTuning>, Option<Tuned>)> {
        let Source::Photos {
            files,
            levels,
            backbones,
            ..
        } = source
        else {
            return Ok((None, None));
        };
        let resnet = match (
            backbones.iter().find(|backbone| backbone.is_resnet()),
            fit.minutes,
        ) {
            (Some(resnet), minutes) if minutes.is_some() || !fit.embed.device.is_cpu() => {
                resnet.clone()
            }
            (None, Some(_)) => fit.embed.find(DEFAULT_BACKBONES[1], observer)?,
            _ => return Ok((None, None)),
        };
        let (files, labels) = (pick(files, &self.fitted), &pick(&self.labels, &self.fitted));
        Tuning {
            embed: &fit.embed,
            resnet,
            minutes: fit.minutes,
            files,
            labels,
            levels: *levels,
            out,
        }
        .run(folds, head, observer)
    }

    fn predicted(&self, rows: &[usize], logits: Vec<f32>, distances: Vec<f32>) -> PredictedRows {
        PredictedRows {
            logits,
            distances,
            labels: pick(&self.labels, rows),
            names: pick(&self.names, rows),
        }
    }

    /// `network` holds a fine-tuned network's logits for the test rows.
    fn test(
        &self,
        probe: &Probe,
        network: Option<Tensor>,
        copy_distance: f32,
        observer: &mut Observer<'_>,
    ) -> Result<PredictedRows> {
        let (mut logits, mut distances, mut copies) = (Vec::new(), Vec::new(), 0);
        for (piece, rows) in self.test.chunks(PIECE).enumerate() {
            let mut features = self.features.select(rows).into_tensor()?;
            if let Some(network) = &network {
                features = Tensor::cat(
                    &[features, network.narrow(0, piece * PIECE, rows.len())?],
                    1,
                )?;
            }
            let found = probe.predict(&features)?;
            logits.extend(Matrix::of(&found.0)?.values);
            distances.extend(found.1);
            // Along the directions alone, as copies were found among the training rows.
            let (neighbours, directions) = (&probe.neighbours, &probe.neighbours.directions);
            let along = probe
                .scaler
                .scale(&features)?
                .matmul(directions)?
                .matmul(&directions.t()?)?;
            copies += neighbours
                .distances(&along)?
                .iter()
                .filter(|&distance| distance * neighbours.limit <= copy_distance)
                .count();
        }
        if copies > 0 {
            observer.warn(&format!("{} of the test photos are copies of training photos, which flatters the test figures", count(copies)));
        }
        Ok(self.predicted(&self.test, logits, distances))
    }
}
