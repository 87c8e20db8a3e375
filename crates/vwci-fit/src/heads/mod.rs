//! One linear head: a blend of several kinds, on several views of the features, chosen on held-out rows.

mod blend;
mod linear;

use std::collections::BTreeSet;

use candle_core::{Device, Tensor};
use rayon::prelude::*;
use vwci_eval::HeadTried;

use self::blend::Blend;
pub(crate) use self::linear::Head;
use self::linear::{KINDS, fit_each};
use crate::Result;
use crate::event::Observer;
use crate::folds::{Dealing, Folds};
use crate::matrix::{Matrix, add_scaled, spaced};
use crate::space::Space;

/// The principal directions that heads work in, or one for each class up to the second number. The
/// others add time and noise.
const DIRECTIONS: [usize; 2] = [384, 1024];
/// The most logits of one head that the blend is chosen on.
const MOST_LOGITS: usize = 1 << 21;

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

/// The heads of one view.
struct Fitted {
    /// From normalised features to the points.
    map: Matrix,
    points: Matrix,
    /// For each fold, and last for all the rows.
    heads: Vec<[Head; KINDS.len()]>,
}

pub(crate) fn fit(
    space: &Space<'_>,
    training: &Dealing<'_>,
    views: &[View],
    folds: &Folds,
    observer: &mut Observer<'_>,
) -> Result<Blended> {
    let &Dealing {
        rows,
        labels,
        classes,
        ..
    } = training;
    let splits = folds.splits();
    let everything: Vec<_> = (0..rows.len()).collect();
    let mut fitted = Vec::new();
    let labels_of = |places: &[usize]| {
        places
            .iter()
            .map(|&place| labels[place])
            .collect::<Vec<_>>()
    };
    for (done, view) in views.iter().enumerate() {
        observer.progress("heads", done, views.len() + 1)?;
        let weights = Tensor::new(&view.weights[..], &Device::Cpu)?;
        let seen =
            |scaled: Tensor| Matrix::of(&space.scaler.normalise(&scaled)?.broadcast_mul(&weights)?);
        let [mut map, points] =
            space.principal(rows, classes.clamp(DIRECTIONS[0], DIRECTIONS[1]), seen)?;
        map.rows_mut()
            .zip(&view.weights)
            .for_each(|(row, weight)| row.iter_mut().for_each(|value| *value *= weight));
        let variance =
            points.mean_square().max(f32::EPSILON) / crate::matrix::square(&view.weights);
        let trainings: Vec<_> = splits
            .iter()
            .map(|(rest, _)| rest)
            .chain([&everything])
            .collect();
        let heads = trainings
            .par_iter()
            .map(|rest| fit_each(&points.select(rest), &labels_of(rest), classes, variance));
        fitted.push(Fitted {
            heads: heads.collect::<Result<_>>()?,
            map,
            points,
        });
    }
    observer.progress("heads", views.len(), views.len() + 1)?;

    let each = || {
        fitted
            .iter()
            .flat_map(|view| (0..KINDS.len()).map(move |kind| (view, kind)))
    };
    let held_out = |places: &[usize], (view, kind): (&Fitted, usize)| {
        let mut logits = Matrix::zeros(places.len(), classes);
        for ((_, own), heads) in splits.iter().zip(&view.heads) {
            let (at, own): (Vec<_>, Vec<_>) = own
                .iter()
                .filter_map(|place| Some((places.binary_search(place).ok()?, *place)))
                .unzip();
            for (at, row) in at
                .into_iter()
                .zip(heads[kind].logits(&view.points.select(&own)).rows())
            {
                logits.values[at * classes..][..classes].copy_from_slice(row);
            }
        }
        logits
    };
    let sample = spaced(&folds.held_out(), MOST_LOGITS.div_ceil(classes));
    // A class that is never held out is never right there, so a blend that saw it would learn to suppress it.
    let covered: Vec<_> = labels_of(&folds.held_out())
        .into_iter()
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect();
    let judged = if covered.len() > 1 {
        covered.clone()
    } else {
        (0..classes as u32).collect::<Vec<_>>()
    };
    let of_judged = |all: Matrix| {
        Matrix::from_fn(all.len(), judged.len(), |row, column| {
            all.row(row)[judged[column] as usize]
        })
    };
    let sample_labels: Vec<_> = sample
        .iter()
        .map(|&place| judged.partition_point(|&class| class < labels[place]) as u32)
        .collect();
    let mut scales = Vec::new();
    let mut logits = Vec::new();
    let mut tried = Vec::new();
    for (head, view) in each().zip(views.iter().flat_map(|view| [view; KINDS.len()])) {
        let alone = Blend {
            logits: &[of_judged(held_out(&sample, head))],
            labels: &sample_labels,
            peers: 0,
        };
        let scale = alone.weights();
        let scaled = alone.sum(&scale);
        let found = vwci_metrics::Predictions::from_logits(
            scaled.values.clone(),
            judged.len(),
            &sample_labels,
        )?
        .summary(1)?;
        tried.push(HeadTried {
            kind: KINDS[head.1],
            features: view.name,
            accuracy: found.accuracy,
            nll: found.nll.unwrap_or(f64::INFINITY),
            weight: 0.0,
        });
        scales.push(scale[0]);
        logits.push(scaled);
    }
    // A discriminant takes the classes for equally common.
    let mut counts = vec![0f32; classes];
    labels
        .iter()
        .for_each(|&label| counts[label as usize] += 1.0);
    // The prior's weight says nothing of classes that are rarer than any that was held out.
    let least = covered
        .iter()
        .map(|&class| counts[class as usize])
        .fold(f32::INFINITY, f32::min);
    let prior: Vec<_> = counts
        .iter()
        .map(|count| (count / least).max(1.0).ln())
        .collect();
    logits.push(of_judged(Matrix {
        values: prior.repeat(sample.len()),
        width: classes,
    }));
    let weights = Blend {
        logits: &logits,
        labels: &sample_labels,
        peers: tried.len(),
    }
    .weights();
    drop(logits);

    let mut head = Head::zeros(space.width(), classes);
    let all = folds.held_out();
    add_scaled(&mut head.bias, weights[tried.len()] as f32, &prior);
    let mut blended = Matrix {
        values: head.bias.repeat(all.len()),
        width: classes,
    };
    for (place, (view, kind)) in each().enumerate() {
        let factor = (weights[place] * scales[place]) as f32;
        head.add_scaled(
            factor,
            &view.heads[splits.len()][kind].clone().after(&view.map),
        );
        add_scaled(
            &mut blended.values,
            factor,
            &held_out(&all, (view, kind)).values,
        );
        tried[place].weight = weights[place];
    }
    observer.progress("heads", 1, 1)?;
    Ok(Blended {
        head,
        held_out: blended,
        tried,
    })
}
