//! From rows of features to a saved probe: folds, head, strangers and rule.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Instant;

use candle_core::{Device, Tensor};
use vwci_eval::number::{count, counted};
use vwci_eval::{FitMethod, FitResult};
use vwci_files::{listed, quoted};
use vwci_models::{Affine, Probe};
use vwci_run::BackboneFile;
use vwci_run::folder::{FitFolder, FittedProbe, PredictedRows};

use crate::Result;
use crate::error::require;
use crate::event::Observer;
use crate::folds::{Dealing, median_distance};
use crate::heads::{self, View};
use crate::matrix::{Matrix, nearest, product, residuals, spaced};
use crate::outcome::Terms;
use crate::space::Space;
use crate::strangers::{self, Familiar};

/// Photos nearer than this share of the spread within classes are copies, perhaps saved anew or resized.
/// Other features may be dense in few dimensions, so only equal ones are.
const COPY_SHARE: f32 = 0.1;
/// Rows nearer than this share of their length are equal but for rounding.
const EQUAL: f32 = 1e-4;
/// With fewer held-out rows, the figures are rough.
const FEW_ROWS: usize = 100;
/// The rows that are predicted at once.
const PIECE: usize = 1024;
/// The most training rows that the test rows are checked against for copies.
const MOST_ORIGINALS: usize = 1 << 15;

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

/// Where the features came from.
pub(crate) enum Source<'a> {
    Photos {
        path: &'a Path,
        levels: Option<[u16; 2]>,
        backbones: &'a [BackboneFile],
        blocks: &'a [Vec<Vec<usize>>],
    },
    Features {
        headings: Option<&'a [String]>,
    },
}

/// Where the probe goes.
pub(crate) struct Destination {
    pub folder: FitFolder,
    pub terms: Terms,
}

fn pick<T: Clone>(all: &[T], rows: &[usize]) -> Vec<T> {
    rows.iter().map(|&row| all[row].clone()).collect()
}

impl Rows {
    pub fn fit(
        &self,
        source: &Source<'_>,
        destination: Destination,
        start: Instant,
        observer: &mut Observer<'_>,
    ) -> Result<FitResult> {
        let feature_seconds = start.elapsed().as_secs_f64();
        let rows = &self.fitted;
        let labels = &pick(&self.labels, rows);
        let classes = self.classes.len();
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
        let [directions, points] =
            space.principal(rows, strangers::DIRECTIONS, |scaled| Matrix::of(&scaled))?;
        let groups = self.groups.as_ref().map(|groups| pick(groups, rows));
        let spread = residuals(&points, labels, classes).1.mean_square().sqrt();
        let dealing = Dealing {
            rows,
            labels,
            classes,
            groups: groups.as_deref(),
            points: &points,
            copy_distance: (copy_share * spread).max(EQUAL * points.mean_square().sqrt()),
        };
        let (holding_out, [folds, furthest]) = dealing.folds(&space, self.new_distance(&space)?)?;
        let places = folds.held_out();
        self.warn_of_gaps(&pick(labels, &places), observer);
        self.warn_of_copies(&space, &directions, &dealing, observer)?;

        let blended = heads::fit(&space, &dealing, &views, &folds, observer)?;
        let familiar = Familiar {
            space: &space,
            rows,
            labels,
            points: &points,
        };
        let (neighbours, distances) = familiar.fit(&folds, &furthest)?;
        let probe = Probe {
            scaler: space.scaler,
            head: Affine {
                weight: blended.head.weight.into_tensor()?,
                bias: Tensor::new(blended.head.bias, &Device::Cpu)?,
            },
            neighbours,
        };

        let held_out = self.predicted(&pick(rows, &places), blended.held_out.values, distances);
        let test = self.test(&probe)?;
        let mut fitted = FittedProbe {
            probe: &probe,
            class_names: &self.classes,
            photos: None,
            headings: None,
            levels: None,
            backbones: &[],
            held_out: &held_out,
            test: (!self.test.is_empty()).then_some(&test),
            train_rows: rows.len(),
            seconds: start.elapsed().as_secs_f64(),
        };
        match *source {
            Source::Features { headings } => fitted.headings = headings,
            Source::Photos {
                path,
                levels,
                backbones,
                ..
            } => {
                fitted.photos = Some(path);
                fitted.levels = levels;
                fitted.backbones = backbones;
            }
        }
        let names = fitted.backbones.iter().map(BackboneFile::name);
        let method = FitMethod {
            backbones: names.map(String::from).collect(),
            feature_seconds,
            train_rows: rows.len(),
            folds: holding_out,
            heads: blended.tried,
        };
        let Destination { folder, terms } = destination;
        let draft = folder.draft(&fitted)?;
        terms.conclude(&draft, Some(method), |rule, page| folder.commit(rule, page))
    }

    /// How unfamiliar the rows to come are, if any were given. Validation rows are such rows too.
    fn new_distance(&self, space: &Space<'_>) -> Result<Option<f32>> {
        if !self.like.is_empty() {
            return median_distance(space, &self.fitted, &self.like).map(Some);
        }
        let mut trained = self.fitted.clone();
        trained.retain(|row| self.validation.binary_search(row).is_err());
        if self.validation.is_empty() || trained.is_empty() {
            return Ok(None);
        }
        median_distance(space, &trained, &self.validation).map(Some)
    }

    fn classes_without(&self, labels: &[u32]) -> Vec<String> {
        let present: BTreeSet<_> = labels.iter().collect();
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

    /// Along the `directions` alone, as copies were found among the training rows.
    fn warn_of_copies(
        &self,
        space: &Space<'_>,
        directions: &Matrix,
        dealing: &Dealing<'_>,
        observer: &mut Observer<'_>,
    ) -> Result<()> {
        if self.test.is_empty() {
            return Ok(());
        }
        let all: Vec<usize> = (0..dealing.points.len()).collect();
        let originals = dealing.points.select(&spaced(&all, MOST_ORIGINALS));
        let distances = space.map(&self.test, |piece| {
            let along = product(Matrix::of(&piece)?.view(), directions.view());
            let values = nearest(&along, &originals);
            Ok(Matrix { values, width: 1 })
        })?;
        let is_copy = |distance: &&f32| **distance <= dealing.copy_distance;
        let copies = distances.values.iter().filter(is_copy).count();
        if copies > 0 {
            observer.warn(&format!(
                "{} of the test photos are copies of training photos, which flatters the test figures",
                count(copies)
            ));
        }
        Ok(())
    }

    fn predicted(&self, rows: &[usize], logits: Vec<f32>, distances: Vec<f32>) -> PredictedRows {
        PredictedRows {
            logits,
            distances,
            labels: pick(&self.labels, rows),
            names: pick(&self.names, rows),
        }
    }

    fn test(&self, probe: &Probe) -> Result<PredictedRows> {
        let mut logits = Vec::new();
        let mut distances = Vec::new();
        for rows in self.test.chunks(PIECE) {
            let found = probe.predict(&self.features.select(rows).into_tensor()?)?;
            logits.extend(Matrix::of(&found.0)?.values);
            distances.extend(found.1);
        }
        Ok(self.predicted(&self.test, logits, distances))
    }
}
