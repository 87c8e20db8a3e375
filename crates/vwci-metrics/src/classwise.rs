//! Figures that bin every class's probability against the rest, not only the top label's.
//!
//! Class-wise ECE is the plain mean of these one-vs-rest ECEs over all classes, whether or not they
//! occur as labels, with no threshold on the probability.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::bins::{Histogram, Tally, check_bins};
use crate::error::{check_lengths, check_setting};
use crate::sum::Sum;
use crate::{Error, Predictions, Reliability, Result};

/// Bounds classes × bins, at 80 bytes each for every thread.
const MAX_CELLS: usize = 1 << 22;

/// One-vs-rest reliability bins for every class.
#[derive(Clone, Debug, PartialEq)]
pub struct Classwise {
    classes: Vec<Reliability>,
    brier: f64,
}

/// Murphy's decomposition, summed over classes: Brier = `uncertainty` − `resolution` +
/// `reliability` + `within_bins`, exactly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BrierDecomposition {
    /// The Brier score of always predicting the classes' frequencies.
    pub uncertainty: f64,
    /// How far the bins' frequencies lie from the overall ones: higher is better.
    pub resolution: f64,
    /// The mean squared gap between probability and frequency: lower is better.
    pub reliability: f64,
    /// What binning hides. It is 0 if the probabilities in each bin are equal.
    pub within_bins: f64,
}

impl Classwise {
    /// The bins of each class. A bin's `correct` counts the rows that have the class as label.
    pub fn classes(&self) -> &[Reliability] {
        &self.classes
    }

    /// Class-wise ECE.
    pub fn ece(&self) -> f64 {
        self.classes.iter().map(Reliability::ece).sum::<f64>() / self.classes.len() as f64
    }

    /// The parts of the Brier score.
    pub fn brier_decomposition(&self) -> BrierDecomposition {
        let mut parts = BrierDecomposition::default();
        for class in &self.classes {
            let frequency = class.weighted_mean(|bin| bin.accuracy);
            parts.uncertainty += frequency * (1.0 - frequency);
            parts.resolution +=
                class.weighted_mean(|bin| Some((bin.accuracy? - frequency).powi(2)));
            parts.reliability += class.squared_error();
        }
        parts.within_bins = self.brier - (parts.uncertainty - parts.resolution + parts.reliability);
        parts
    }
}

/// Builds [`Classwise`] from batches, as [`Accumulator`](crate::Accumulator) builds a summary.
#[derive(Clone, Debug, PartialEq)]
pub struct ClasswiseAccumulator {
    histograms: Vec<Histogram>,
    brier: Sum,
}

impl ClasswiseAccumulator {
    /// An empty accumulator with `bins` bins of equal width for each class.
    pub fn new(classes: usize, bins: usize) -> Result<Self> {
        check_bins(bins)?;
        if classes < 2 {
            return Err(Error::TooFewClasses { classes });
        }
        let cells = classes.saturating_mul(bins);
        let expected = format_args!("at most {MAX_CELLS}; use fewer bins");
        check_setting(cells <= MAX_CELLS, "classes × bins", cells as f64, expected)?;
        Ok(Self {
            histograms: vec![Histogram::new(bins)?; classes],
            brier: Sum::default(),
        })
    }

    /// Counts a batch, which must have a score for each of the accumulator's classes.
    pub fn add(&mut self, batch: &Predictions) -> Result<()> {
        let table = batch.table("a class-wise figure")?;
        check_lengths(
            self.histograms.len(),
            "classes in the accumulator",
            table.classes,
            "in the batch",
        )?;
        let empty = Self::new(table.classes, self.bins())?;
        let counted = table.fold_rows_exactly(
            batch.rows(),
            || empty.clone(),
            |counted, row, probabilities| {
                let outcome = batch.outcomes()[row];
                table.probabilities(row, probabilities);
                for (class, histogram) in counted.histograms.iter_mut().enumerate() {
                    histogram.add(
                        probabilities[class],
                        class == outcome.label(),
                        outcome.weight,
                    );
                }
                counted.brier.add(outcome.weight * outcome.brier);
            },
            |counted, more| counted.absorb(&more),
        );
        self.absorb(&counted);
        Ok(())
    }

    /// Counts all that `other` has counted. Both must have the same classes and bins.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        check_lengths(
            self.histograms.len(),
            "classes in one accumulator",
            other.histograms.len(),
            "in the other",
        )?;
        check_lengths(
            self.bins(),
            "bins in one accumulator",
            other.bins(),
            "in the other",
        )?;
        self.absorb(other);
        Ok(())
    }

    /// The bins of the rows so far; an error if there are none.
    pub fn classwise(&self) -> Result<Classwise> {
        let rows = self.histograms[0].total().mass;
        if rows == 0.0 {
            return Err(Error::NoRows);
        }
        Ok(Classwise {
            classes: self.histograms.iter().map(Histogram::reliability).collect(),
            brier: self.brier.value() / rows,
        })
    }

    fn bins(&self) -> usize {
        self.histograms[0].tallies.len()
    }

    fn absorb(&mut self, other: &Self) {
        for (histogram, other) in self.histograms.iter_mut().zip(&other.histograms) {
            histogram.merge(other);
        }
        self.brier.merge(&other.brier);
    }
}

/// How the top label fares for one class.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClassSummary {
    /// The index of the class.
    pub class: usize,
    /// The number of rows that have it as their label.
    pub labelled: usize,
    /// The number of rows that predict it.
    pub predicted: usize,
    /// The share of the labelled rows that predict it, if there are any.
    pub recall: Option<f64>,
    /// The share of the predicting rows that are right, if there are any.
    pub precision: Option<f64>,
    /// The mean confidence of the predicting rows, which should equal `precision`.
    pub mean_confidence: Option<f64>,
}

impl Predictions {
    /// Every class's probability in `bins` bins of equal width.
    pub fn classwise(&self, bins: usize) -> Result<Classwise> {
        let table = self.table("a class-wise figure")?;
        let mut accumulator = ClasswiseAccumulator::new(table.classes, bins)?;
        accumulator.add(self)?;
        accumulator.classwise()
    }

    /// The ECE of [`Self::classwise`].
    pub fn classwise_ece(&self, bins: usize) -> Result<f64> {
        Ok(self.classwise(bins)?.ece())
    }

    /// For two classes, the probability of class 1 against how often it is the label. This is what
    /// many tools call binary ECE; [`Self::summary`] always measures the top label.
    pub fn positive_class_reliability(&self, bins: usize) -> Result<Reliability> {
        self.positive_class()?.reliability(bins)
    }

    /// The ECE of [`Self::positive_class_reliability`].
    pub fn positive_class_ece(&self, bins: usize) -> Result<f64> {
        Ok(self.positive_class_reliability(bins)?.ece())
    }

    /// One entry for each class that occurs as a label or a prediction, in order.
    pub fn class_summaries(&self) -> Vec<ClassSummary> {
        let mut classes: BTreeMap<usize, (Tally, Tally)> = BTreeMap::new();
        for outcome in self.outcomes() {
            let add =
                |to: &mut Tally| to.add(outcome.confidence, outcome.is_correct(), outcome.weight);
            add(&mut classes.entry(outcome.label()).or_default().0);
            add(&mut classes.entry(outcome.predicted()).or_default().1);
        }
        let summarise = |(class, (labelled, tally)): (usize, (Tally, Tally))| {
            let bin = tally.bin(0.0, 1.0);
            ClassSummary {
                class,
                labelled: labelled.rows,
                predicted: bin.rows,
                recall: labelled.bin(0.0, 1.0).accuracy,
                precision: bin.accuracy,
                mean_confidence: bin.confidence,
            }
        };
        classes.into_iter().map(summarise).collect()
    }
}
