//! Folds that are as unfamiliar as the rows to come.
//!
//! People photograph one thing many times, so a row that is held out at random has look-alikes left in
//! training, and a new row has none. The *ladder* is a few ways of dealing folds, from single clumps up to
//! clusters of half a class. Rows with look-alikes take its top, and others its foot. New rows show
//! which rung is right: a quick head must find the held-out rows as hard as it finds them.

use std::collections::HashSet;

use rayon::prelude::*;
use vwci_eval::HeldOut;
use vwci_metrics::{MeanSd, Outcome, Predictions};

use crate::Result;
use crate::error::require;
use crate::folds::{Clumps, Fold, Folds, Tree};
use crate::heads::{Blend, Head, hide_absent};
use crate::matrix::{Matrix, spaced};
use crate::training::{Training, pick};

/// The clusters for each class, on the rungs above the foot.
const RUNGS: [usize; 4] = [16, 8, 4, 2];
/// Below this [nearness](Clumps::nearness), rows have look-alikes. Independent photos have 0.85 or more.
const LOOK_ALIKES: f32 = 0.81;
/// It takes so many new rows to show that look-alikes do no harm, or that the validation rows are harder than all.
const ROWS_TO_DESCEND: usize = 100;
const ROWS_TO_STAND_ALONE: usize = 30;
/// Mean probabilities that are this near are alike, however many rows tell them apart.
const ALIKE: f64 = 0.03;
/// New rows that are this much less sure than those of the top rung are beyond all that can be held out.
const BEYOND: f64 = 0.15;
/// The most held-out rows that a rung is measured on.
const SAMPLE: usize = 2048;

/// Rows like those to come.
pub(crate) struct NewRows<'a> {
    /// Places among the training rows.
    pub validation: &'a [usize],
    /// The points of unlabelled rows that are no copies of training rows.
    pub like: Option<Matrix>,
}

pub(crate) struct Plan {
    pub folds: Folds,
    pub kind: HeldOut,
    /// The rung below the top, by which strangers are judged. At the top, a row can lack most of its class.
    pub unfamiliar: Folds,
    /// Whether the new rows are beyond the top rung.
    pub is_optimistic: bool,
}

/// What the quick head makes of one rung, at the temperature that suits its held-out rows.
struct Trial {
    held_out: Predictions,
    validation: Option<Predictions>,
    like: Option<Predictions>,
}

/// By how much one mean exceeds another.
struct Gap {
    size: f64,
    standard_error: f64,
    new_rows: usize,
}

pub(crate) fn plan(training: &Training<'_>, clumps: &Clumps, new: &NewRows<'_>) -> Result<Plan> {
    let rungs = rungs(training, clumps)?;
    let top = rungs.len() - 1;
    let has_look_alikes = clumps.nearness < LOOK_ALIKES;
    let validation = fresh_validation(training, clumps, new.validation);
    let mut place = if has_look_alikes { top } else { 0 };
    let mut is_optimistic = false;
    let mut stands_alone = false;
    if validation.is_some() || new.like.is_some() {
        let quick = QuickHead::new(training, validation.as_ref(), new.like.as_ref())?;
        for (rung, folds) in rungs.iter().enumerate() {
            place = rung;
            let trial = quick.try_rung(folds)?;
            let gaps = [trial.validation_gap(), trial.like_gap()];
            if gaps
                .iter()
                .flatten()
                .all(|gap| gap.is_closed(has_look_alikes))
            {
                break;
            }
            if rung == top {
                is_optimistic = trial.like_gap().is_some_and(|gap| gap.exceeds(BEYOND));
                stands_alone = trial.is_overconfident_on_validation();
            }
        }
    }
    let kind = match place {
        _ if stands_alone => HeldOut::Validation,
        0 => HeldOut::Rows,
        _ => HeldOut::Clusters,
    };
    let folds = match &validation {
        Some(validation) if kind == HeldOut::Validation => validation.clone(),
        Some(validation) if kind == HeldOut::Clusters => {
            rungs[place].beside(validation, training.labels)
        }
        _ => rungs[place].clone(),
    };
    Ok(Plan {
        is_optimistic: is_optimistic && !stands_alone,
        folds,
        unfamiliar: rungs[top.saturating_sub(1)].clone(),
        kind,
    })
}

fn rungs(training: &Training<'_>, clumps: &Clumps) -> Result<Vec<Folds>> {
    let labels = training.labels;
    let deal = |units: &[u32]| Folds::deal(labels, training.classes, units);
    let mut units = &clumps.units;
    let mut foot = deal(units);
    // Where most classes are one clump, the clumps are what is to be told apart.
    if 2 * foot.covered(labels).len() < labels.len() {
        units = &clumps.copies;
        foot = deal(units);
    }
    let covered = foot.covered(labels).len();
    require(covered > 0, || {
        "nothing can be held out, so no confidence can be calibrated; a class needs two examples that are no copies, \
         and in different groups".into()
    })?;
    let tree = Tree::new(training.points, labels, units)?;
    let cuts = RUNGS
        .iter()
        .filter_map(|each| tree.cut(each * training.classes));
    let mut rungs = vec![foot];
    rungs.extend(cuts.map(|clusters| deal(&clusters)));
    rungs.retain(|folds| 10 * folds.covered(labels).len() >= 9 * covered);
    Ok(rungs)
}

/// The validation rows as one fold, without those that share a clump with a training row. If many do, they were
/// split off at random, and say nothing of new rows.
fn fresh_validation(
    training: &Training<'_>,
    clumps: &Clumps,
    validation: &[usize],
) -> Option<Folds> {
    let trained = (0..training.labels.len()).filter(|row| validation.binary_search(row).is_err());
    let known: HashSet<u32> = trained.map(|row| clumps.units[row]).collect();
    let mut fresh = validation.to_vec();
    fresh.retain(|&row| !known.contains(&clumps.units[row]));
    let folds = Folds::holding_out(training.labels, training.classes, &fresh);
    let is_fresh = 4 * folds.covered(training.labels).len() > 3 * validation.len();
    is_fresh.then_some(folds)
}

/// A linear discriminant on the points, and its logits for the new rows.
struct QuickHead<'a> {
    training: &'a Training<'a>,
    validation: Option<(Matrix, Vec<u32>)>,
    like: Option<(Matrix, Vec<u32>)>,
}

impl<'a> QuickHead<'a> {
    fn new(
        training: &'a Training<'a>,
        validation: Option<&Folds>,
        like: Option<&Matrix>,
    ) -> Result<Self> {
        let mut quick = Self {
            training,
            validation: None,
            like: None,
        };
        quick.validation = validation.map(|folds| quick.held_out(folds)).transpose()?;
        if let Some(points) = like {
            let all: Vec<usize> = (0..training.labels.len()).collect();
            quick.like = Some((quick.logits(&all, points)?, vec![0; points.len()]));
        }
        Ok(quick)
    }

    fn logits(&self, trained: &[usize], points: &Matrix) -> Result<Matrix> {
        let training = self.training;
        let labels = pick(training.labels, trained);
        let head = Head::quick(&training.points.select(trained), &labels, training.classes)?;
        let mut logits = head.logits(points);
        hide_absent(&mut logits, &labels);
        Ok(logits)
    }

    /// The logits and the labels of a sample of the covered rows.
    fn held_out(&self, folds: &Folds) -> Result<(Matrix, Vec<u32>)> {
        let training = self.training;
        let sample = spaced(&folds.covered(training.labels), SAMPLE);
        let predict = |Fold { mut own, rest }: Fold| {
            own.retain(|row| sample.binary_search(row).is_ok());
            let logits = self.logits(&rest, &training.points.select(&own))?;
            Ok((logits.values, pick(training.labels, &own)))
        };
        let parts: Result<Vec<_>> = folds.each().into_par_iter().map(predict).collect();
        let (values, labels): (Vec<_>, Vec<_>) = parts?.into_iter().unzip();
        let logits = Matrix {
            values: values.concat(),
            width: training.classes,
        };
        Ok((logits, labels.concat()))
    }

    fn try_rung(&self, folds: &Folds) -> Result<Trial> {
        let held_out = self.held_out(folds)?;
        let scale = Blend::alone(&held_out.0, &held_out.1).weights()[0] as f32;
        let scaled = |(logits, labels): &(Matrix, Vec<u32>)| {
            Predictions::from_logits(logits.clone().scaled(scale).values, logits.width, labels)
        };
        Ok(Trial {
            held_out: scaled(&held_out)?,
            validation: self.validation.as_ref().map(scaled).transpose()?,
            like: self.like.as_ref().map(scaled).transpose()?,
        })
    }
}

impl Trial {
    /// In the probability of the label.
    fn validation_gap(&self) -> Option<Gap> {
        let new = self.validation.as_ref()?;
        Some(Gap::between(
            &self.held_out,
            new,
            Outcome::label_probability,
        ))
    }

    /// In confidence, which is all that unlabelled rows show.
    fn like_gap(&self) -> Option<Gap> {
        Some(Gap::between(
            &self.held_out,
            self.like.as_ref()?,
            Outcome::confidence,
        ))
    }

    fn is_overconfident_on_validation(&self) -> bool {
        let modesty = |row: &Outcome| f64::from(row.is_correct()) - row.confidence();
        self.validation.as_ref().is_some_and(|new| {
            new.rows() >= ROWS_TO_STAND_ALONE
                && Gap::between(&self.held_out, new, modesty).exceeds(ALIKE)
        })
    }
}

impl Gap {
    /// The mean of a `figure` over the held-out rows, less that over the new ones.
    fn between(
        held_out: &Predictions,
        new: &Predictions,
        figure: impl Fn(&Outcome) -> f64,
    ) -> Self {
        let [ours, theirs] =
            [held_out, new].map(|rows| MeanSd::of(rows.outcomes().iter().map(&figure)));
        let mean = |found: Option<MeanSd>| found.map_or(0.0, |found| found.mean);
        let sd = |found: Option<MeanSd>| found.and_then(|found| found.sd).unwrap_or(0.0);
        let variance = sd(ours).max(sd(theirs)).powi(2);
        Self {
            size: mean(ours) - mean(theirs),
            standard_error: (variance / held_out.rows() as f64 + variance / new.rows() as f64)
                .sqrt(),
            new_rows: new.rows(),
        }
    }

    fn exceeds(&self, least: f64) -> bool {
        self.size > least.max(2.0 * self.standard_error)
    }

    /// Whether the held-out rows are as hard as the new ones. Among look-alikes that must be shown, and
    /// elsewhere the opposite must.
    fn is_closed(&self, has_look_alikes: bool) -> bool {
        if has_look_alikes {
            self.new_rows >= ROWS_TO_DESCEND && self.size <= ALIKE / 3.0
        } else {
            !self.exceeds(ALIKE)
        }
    }
}
