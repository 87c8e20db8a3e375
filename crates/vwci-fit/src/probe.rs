//! From rows of features to a saved probe: folds, head, strangers and rule.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Instant;

use candle_core::{Device, Tensor};
use vwci_eval::number::{count, counted};
use vwci_eval::{FitMethod, FitResult, HoldingOut};
use vwci_files::{listed, quoted};
use vwci_models::{Affine, Probe};
use vwci_run::BackboneFile;
use vwci_run::folder::{FitFolder, FittedProbe, OwnPhotos, PredictedRows};

use crate::error::require;
use crate::event::Observer;
use crate::folds::Clumps;
use crate::heads::{self, View};
use crate::ladder::{self, NewRows};
use crate::matrix::{Matrix, nearest, product, spaced};
use crate::outcome::Terms;
use crate::space::Space;
use crate::training::{Training, pick};
use crate::{Result, strangers};

/// Rows nearer than this share of their length are equal but for rounding.
const EQUAL: f32 = 1e-4;
/// With fewer held-out rows, the figures are rough.
const FEW_ROWS: usize = 100;
/// The rows that are predicted at once.
const PIECE: usize = 1024;
/// The most training rows that other rows are checked against for copies.
const MOST_ORIGINALS: usize = 1 << 15;

/// Features, and what each row is for.
pub(crate) struct Rows {
    pub features: Matrix,
    pub classes: Vec<String>,
    /// The one of them that stands for "none of these".
    pub other: Option<String>,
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
        contents: &'a OwnPhotos,
        levels: Option<[u16; 2]>,
        backbones: &'a [BackboneFile],
        blocks: &'a [Vec<Vec<usize>>],
    },
    Features {
        headings: Option<&'a [String]>,
        contents: &'a OwnPhotos,
    },
}

/// Where the probe goes.
pub(crate) struct Destination {
    pub folder: FitFolder,
    pub terms: Terms,
}

/// Tells copies of the training rows from new rows, along the main directions.
struct Originals<'a> {
    space: &'a Space<'a>,
    directions: Matrix,
    points: Matrix,
    copy_distance: f32,
}

impl Originals<'_> {
    /// Those of `rows` that are no copies, and their points.
    fn new_among(&self, rows: &[usize]) -> Result<(Vec<usize>, Matrix)> {
        let points = self.space.map(rows, |piece| {
            Ok(product(Matrix::of(&piece)?.view(), self.directions.view()))
        })?;
        let nearest = nearest(&points, &self.points)?;
        let places = (0..rows.len()).filter(|&place| nearest[place].distance > self.copy_distance);
        let places: Vec<usize> = places.collect();
        Ok((pick(rows, &places), points.select(&places)))
    }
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
        let (blocks, views) = match source {
            Source::Photos { blocks, .. } => {
                (Some(blocks.concat().concat()), View::of_backbones(blocks))
            }
            Source::Features { .. } => (None, vec![View::all(self.features.width)]),
        };
        let space = Space::new(&self.features, rows, blocks)?;
        let [directions, points] =
            space.principal(rows, strangers::DIRECTIONS, |scaled| Matrix::of(&scaled))?;
        require(points.mean_square() > 0.0, || {
            "all the training rows have the same features".into()
        })?;
        let training = Training {
            space: &space,
            rows,
            labels,
            classes,
            points: &points,
        };
        // Other features may be dense in few dimensions, so only equal ones are copies.
        let resaved = match source {
            Source::Photos { .. } => Clumps::resaved_distance(&points, labels),
            Source::Features { .. } => 0.0,
        };
        let all: Vec<usize> = (0..rows.len()).collect();
        let originals = Originals {
            space: &space,
            directions,
            points: points.select(&spaced(&all, MOST_ORIGINALS)),
            copy_distance: resaved.max(EQUAL * points.mean_square().sqrt()),
        };
        let clumps = self.clumps(rows, &points, originals.copy_distance);
        let is_validation = |place: &usize| self.validation.binary_search(&rows[*place]).is_ok();
        let new = NewRows {
            validation: &all
                .iter()
                .copied()
                .filter(is_validation)
                .collect::<Vec<_>>(),
            like: self.new_like(&originals, observer)?,
        };
        let plan = ladder::plan(&training, &clumps, &new)?;
        let places = plan.folds.held_out();
        let small = (0..classes).filter(|&class| !plan.folds.is_covered[class]);
        let holding_out = HoldingOut {
            kind: plan.kind,
            cluster_size: plan.folds.unit_size,
            nearness: clumps.nearness,
            optimistic: plan.is_optimistic,
            small_classes: small.map(|class| self.classes[class].clone()).collect(),
        };
        warn_of_gaps(&holding_out, places.len(), observer);

        let blended = heads::fit(&training, &views, &plan.folds, observer)?;
        let (neighbours, distances) = strangers::fit(&training, &plan.folds, &plan.unfamiliar)?;
        let probe = Probe {
            scaler: space.scaler.clone(),
            head: Affine {
                weight: blended.head.weight.into_tensor()?,
                bias: Tensor::new(blended.head.bias, &Device::Cpu)?,
            },
            neighbours,
        };

        let held_out = PredictedRows {
            logits: blended.held_out.values,
            distances,
            clumps: pick(&clumps.units, &places),
            ..self.unpredicted(&pick(rows, &places))
        };
        let test = self.test(&probe, &originals, observer)?;
        let mut fitted = FittedProbe {
            probe: &probe,
            class_names: &self.classes,
            other: self.other.as_deref(),
            photos: None,
            contents: None,
            headings: None,
            levels: None,
            backbones: &[],
            held_out: &held_out,
            test: test.as_ref(),
            train_rows: rows.len(),
            seconds: start.elapsed().as_secs_f64(),
        };
        match *source {
            Source::Features { headings, contents } => {
                fitted.headings = headings;
                fitted.contents = Some(contents);
            }
            Source::Photos {
                path,
                contents,
                levels,
                backbones,
                ..
            } => {
                fitted.photos = Some(path);
                fitted.contents = Some(contents);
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
            other: self.other.clone(),
        };
        let Destination { folder, terms } = destination;
        let draft = folder.draft(&fitted)?;
        terms.conclude(&draft, Some(method), |findings| folder.commit(findings))
    }

    fn clumps(&self, rows: &[usize], points: &Matrix, copy_distance: f32) -> Clumps {
        let groups = self.groups.as_ref().map(|groups| pick(groups, rows));
        Clumps::find(
            points,
            &pick(&self.labels, rows),
            groups.as_deref(),
            copy_distance,
        )
    }

    /// The points of the rows like those to come. If many are copies of training rows, so may the others nearly be.
    fn new_like(
        &self,
        originals: &Originals<'_>,
        observer: &mut Observer<'_>,
    ) -> Result<Option<Matrix>> {
        if self.like.is_empty() {
            return Ok(None);
        }
        let (new, points) = originals.new_among(&self.like)?;
        if 4 * new.len() > 3 * self.like.len() {
            return Ok(Some(points));
        }
        observer.warn("--like is left out, since it holds copies of the training examples and so says nothing of new ones");
        Ok(None)
    }

    fn classes_without(&self, labels: &[u32]) -> Vec<String> {
        let present: BTreeSet<_> = labels.iter().collect();
        let absent = (0..)
            .zip(&self.classes)
            .filter(|(class, _)| !present.contains(class));
        absent.map(|(_, name)| quoted(name)).collect()
    }

    fn unpredicted(&self, rows: &[usize]) -> PredictedRows {
        PredictedRows {
            labels: pick(&self.labels, rows),
            names: pick(&self.names, rows),
            ..PredictedRows::default()
        }
    }

    /// The predictions on the test rows, without the copies of training rows that would flatter them.
    fn test(
        &self,
        probe: &Probe,
        originals: &Originals<'_>,
        observer: &mut Observer<'_>,
    ) -> Result<Option<PredictedRows>> {
        if self.test.is_empty() {
            return Ok(None);
        }
        let (new, points) = originals.new_among(&self.test)?;
        if new.len() < self.test.len() {
            observer.warn(&format!(
                "{} of the test examples are copies of training examples, and are left out",
                count(self.test.len() - new.len())
            ));
        }
        if new.is_empty() {
            return Ok(None);
        }
        let mut test = self.unpredicted(&new);
        test.clumps = self.clumps(&new, &points, originals.copy_distance).units;
        for rows in new.chunks(PIECE) {
            let (logits, distances) = probe.predict(&self.features.select(rows).into_tensor()?)?;
            test.logits.extend(Matrix::of(&logits)?.values);
            test.distances.extend(distances);
        }
        Ok(Some(test))
    }
}

fn warn_of_gaps(folds: &HoldingOut, held_out: usize, observer: &mut Observer<'_>) {
    if !folds.small_classes.is_empty() {
        observer.warn(&format!(
            "the examples of {} count as errors, since a class can be checked only with two that are no near-copies \
             and in different groups",
            listed(folds.small_classes.iter().map(|name| quoted(name)))
        ));
    }
    if held_out < FEW_ROWS {
        observer.warn(&format!(
            "with only {} to hold out, the calibration and the figures are rough",
            counted(held_out, "example")
        ));
    }
}
