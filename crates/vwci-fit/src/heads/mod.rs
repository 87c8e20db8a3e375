//! One linear head: a blend of several kinds, on several views of the features, chosen on held-out rows.

mod blend;
mod linear;

use std::collections::BTreeSet;

use candle_core::{Device, Tensor};
use rayon::prelude::*;
use vwci_eval::HeadTried;
use vwci_metrics::Predictions;

pub(crate) use self::blend::Blend;
pub(crate) use self::linear::{Head, hide_absent};
use self::linear::{KINDS, fit_each};
use crate::Result;
use crate::event::Observer;
use crate::folds::{Fold, Folds};
use crate::matrix::{Matrix, add_scaled, product, spaced, square};
use crate::space::Space;
use crate::training::{Training, pick};

/// How many principal directions the heads work in. The others add time and noise.
pub(crate) fn directions(classes: usize) -> usize {
    classes.clamp(384, 1024)
}

/// The most logits of one head that the blend is chosen on.
const MOST_LOGITS: usize = 1 << 21;
/// More would let a few validation rows decide by chance.
const MOST_REPEATS: usize = 8;

/// A weight for each feature.
pub(crate) struct View {
    pub name: &'static str,
    pub weights: Vec<f32>,
}

impl View {
    /// Early layers tell fine kinds apart, and are noise among few rows of coarse ones, so both are tried.
    pub fn of_backbones(backbones: &[Vec<Vec<usize>>]) -> Vec<Self> {
        let mut last = Vec::new();
        for (place, depths) in backbones.iter().enumerate() {
            for (depth, blocks) in (1..).zip(depths) {
                let weight = f32::from(depth == depths.len()) * if place == 0 { 1.0 } else { 0.5 };
                last.extend(vec![weight; blocks.iter().sum()]);
            }
        }
        vec![
            Self::all(last.len()),
            Self {
                name: "last layers",
                weights: last,
            },
        ]
    }

    pub fn all(width: usize) -> Self {
        Self {
            name: "all",
            weights: vec![1.0; width],
        }
    }
}

pub(crate) struct Blended {
    /// On the normalised features.
    pub head: Head,
    /// For the rows that have a fold.
    pub held_out: Matrix,
    pub tried: Vec<HeadTried>,
}

/// A head of each kind, on one view of some rows.
struct Heads {
    /// From normalised features to the points that they take.
    map: Matrix,
    kinds: [Head; KINDS.len()],
}

/// The heads of one view that were fitted without a fold, and that fold's points.
struct WithoutFold {
    kinds: [Head; KINDS.len()],
    points: Matrix,
}

impl Heads {
    /// Fits on the training rows at `places`.
    fn fit(
        training: &Training<'_>,
        space: &Space<'_>,
        places: &[usize],
        view: &View,
    ) -> Result<Self> {
        let weights = Tensor::new(&view.weights[..], &Device::Cpu)?;
        let seen =
            |scaled: Tensor| Matrix::of(&space.scaler.normalise(&scaled)?.broadcast_mul(&weights)?);
        let directions = directions(training.classes);
        let [mut map, points] = space.principal(&pick(training.rows, places), directions, seen)?;
        for (row, weight) in map.rows_mut().zip(&view.weights) {
            row.iter_mut().for_each(|value| *value *= weight);
        }
        let variance = points.mean_square().max(f32::EPSILON) / square(&view.weights);
        let labels = pick(training.labels, places);
        let kinds = fit_each(&points, &labels, training.classes, variance)?;
        Ok(Self { map, kinds })
    }
}

impl WithoutFold {
    /// Even the scale and the directions are found without the fold, so its rows are as new ones will be.
    fn fit(training: &Training<'_>, fold: &Fold, view: &View) -> Result<Self> {
        let space = training.space.of_part(&pick(training.rows, &fold.rest))?;
        let Heads { map, kinds } = Heads::fit(training, &space, &fold.rest, view)?;
        let points = space.map(&pick(training.rows, &fold.own), |scaled| {
            let normalised = Matrix::of(&space.scaler.normalise(&scaled)?)?;
            Ok(product(normalised.view(), map.view()))
        })?;
        Ok(Self { kinds, points })
    }
}

/// One kind of head on one view.
struct Candidate<'a> {
    view: &'a View,
    kind: usize,
    whole: &'a Heads,
    crossed: &'a [WithoutFold],
}

impl Candidate<'_> {
    /// The logits of the held-out rows at `places`, which are in order.
    fn held_out(&self, training: &Training<'_>, folds: &[Fold], places: &[usize]) -> Matrix {
        let classes = training.classes;
        let mut all = Matrix::zeros(places.len(), classes);
        for (fold, without) in folds.iter().zip(self.crossed) {
            let wanted =
                |(own, place): (usize, &usize)| Some((own, places.binary_search(place).ok()?));
            let (own, targets): (Vec<usize>, Vec<usize>) =
                fold.own.iter().enumerate().filter_map(wanted).unzip();
            let mut logits = without.kinds[self.kind].logits(&without.points.select(&own));
            hide_absent(&mut logits, &pick(training.labels, &fold.rest));
            for (target, row) in targets.into_iter().zip(logits.rows()) {
                all.values[target * classes..][..classes].copy_from_slice(row);
            }
        }
        all
    }
}

/// The classes that the blend is chosen on. A class that is never right on the held-out rows is left out, since
/// the blend would learn to suppress it.
struct Judged(Vec<u32>);

impl Judged {
    fn new(covered_labels: &[u32], classes: usize) -> Self {
        let covered: BTreeSet<u32> = covered_labels.iter().copied().collect();
        if covered.len() > 1 {
            Self(covered.into_iter().collect())
        } else {
            Self((0..classes as u32).collect())
        }
    }

    fn columns(&self, all: &Matrix) -> Matrix {
        Matrix::from_fn(all.len(), self.0.len(), |row, column| {
            all.row(row)[self.0[column] as usize]
        })
    }

    fn labels(&self, labels: &[u32]) -> Vec<u32> {
        let place = |&label: &u32| self.0.partition_point(|&class| class < label) as u32;
        labels.iter().map(place).collect()
    }
}

/// The logarithm of each class's number of rows, which a discriminant takes for equal. Its weight says nothing of
/// classes that are rarer than any that is `covered`.
fn log_prior(training: &Training<'_>, covered_labels: &[u32]) -> Vec<f32> {
    let mut counts = vec![0f32; training.classes];
    for &label in training.labels {
        counts[label as usize] += 1.0;
    }
    let covered = covered_labels.iter().map(|&label| counts[label as usize]);
    let least = covered.fold(f32::INFINITY, f32::min);
    counts
        .iter()
        .map(|count| (count / least).max(1.0).ln())
        .collect()
}

/// Places in the `sample`. Validation rows are truly new, where the others only stand in for such, so they are
/// repeated until they weigh as much.
fn with_validation_repeated(sample: &[usize], folds: &Folds) -> Vec<usize> {
    let (validation, mut places): (Vec<usize>, Vec<usize>) =
        (0..sample.len()).partition(|&place| folds.is_validation(sample[place]));
    let repeats = (places.len() / validation.len().max(1)).clamp(1, MOST_REPEATS);
    places.extend(validation.repeat(repeats));
    places
}

pub(crate) fn fit(
    training: &Training<'_>,
    views: &[View],
    folds: &Folds,
    observer: &mut Observer<'_>,
) -> Result<Blended> {
    let classes = training.classes;
    let each_fold = folds.each();
    let everything: Vec<usize> = (0..training.rows.len()).collect();
    let mut fitted = Vec::new();
    for (done, view) in views.iter().enumerate() {
        observer.progress("heads", done, views.len() + 1)?;
        let without = |fold: &Fold| WithoutFold::fit(training, fold, view);
        let (whole, crossed) = rayon::join(
            || Heads::fit(training, training.space, &everything, view),
            || {
                each_fold
                    .par_iter()
                    .map(without)
                    .collect::<Result<Vec<_>>>()
            },
        );
        fitted.push((view, whole?, crossed?));
    }
    observer.progress("heads", views.len(), views.len() + 1)?;
    let mut candidates = Vec::new();
    for (view, whole, crossed) in &fitted {
        candidates.extend((0..KINDS.len()).map(|kind| Candidate {
            view,
            kind,
            whole,
            crossed,
        }));
    }

    let covered = folds.covered(training.labels);
    let covered_labels = pick(training.labels, &covered);
    let judged = Judged::new(&covered_labels, classes);
    let sample = spaced(&covered, MOST_LOGITS.div_ceil(classes));
    let repeated = with_validation_repeated(&sample, folds);
    let labels = judged.labels(&pick(training.labels, &pick(&sample, &repeated)));
    let mut scales = Vec::new();
    let mut logits = Vec::new();
    let mut tried = Vec::new();
    for candidate in &candidates {
        let own = candidate.held_out(training, &each_fold, &sample);
        let own = judged.columns(&own.select(&repeated));
        let scale = Blend::alone(&own, &labels).weights()[0];
        let scaled = own.scaled(scale as f32);
        let found =
            Predictions::from_logits(scaled.values.clone(), scaled.width, &labels)?.summary(1)?;
        tried.push(HeadTried {
            kind: KINDS[candidate.kind],
            features: candidate.view.name,
            accuracy: found.accuracy,
            nll: found.nll.unwrap_or(f64::INFINITY),
            weight: 0.0,
        });
        scales.push(scale);
        logits.push(scaled);
    }
    let prior = log_prior(training, &covered_labels);
    logits.push(judged.columns(&Matrix {
        values: prior.repeat(labels.len()),
        width: classes,
    }));
    let weights = Blend {
        logits: &logits,
        labels: &labels,
        peers: candidates.len(),
    }
    .weights();
    drop(logits);

    let mut head = Head::zeros(training.space.width(), classes);
    add_scaled(&mut head.bias, weights[candidates.len()] as f32, &prior);
    let all = folds.held_out();
    let mut held_out = Matrix {
        values: head.bias.repeat(all.len()),
        width: classes,
    };
    for (place, candidate) in candidates.iter().enumerate() {
        let factor = (weights[place] * scales[place]) as f32;
        let Heads { map, kinds } = candidate.whole;
        head.add_scaled(factor, &kinds[candidate.kind].clone().after(map));
        let own = candidate.held_out(training, &each_fold, &all);
        add_scaled(&mut held_out.values, factor, &own.values);
        tried[place].weight = weights[place];
    }
    observer.progress("heads", 1, 1)?;
    Ok(Blended {
        head,
        held_out,
        tried,
    })
}
