//! How each class fares, and which are taken for which.

use serde::{Deserialize, Serialize};
use vwci_metrics::{Bin, Classwise, Confusion, PerfectCalibration, Predictions};

use crate::diagnosis::Diagnosis;

const CONFUSIONS: usize = 20;

/// The figures of the classes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Classes {
    /// Each class that occurs as a label or a prediction, in the order of the scores.
    pub per_class: Vec<ClassRecord>,
    /// Up to 20 confusions, the commonest first.
    pub confusions: Vec<Confused>,
    /// For two classes, the area under the ROC curve of class 1's probability.
    pub auroc: Option<f64>,
    /// For two classes, the recall of class 1.
    pub sensitivity: Option<f64>,
    /// For two classes, the recall of class 0.
    pub specificity: Option<f64>,
    /// For two classes, the calibration of class 1's probability.
    pub positive_class: Option<PositiveFigures>,
}

/// How one class fares.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClassRecord {
    /// The class's name, or its index as text.
    pub name: String,
    /// The number of rows that have it as their label.
    pub rows: usize,
    /// The number of rows that predict it.
    pub predicted: usize,
    /// The share of the former that predict it.
    pub recall: Option<f64>,
    /// The share of the latter that are right.
    pub precision: Option<f64>,
    /// The mean confidence of the latter, which should equal `precision`.
    pub confidence: Option<f64>,
    /// The ECE of its probability, over all the rows.
    pub ece: Option<f64>,
}

/// The rows of one class that were taken for another.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Confused {
    /// The true class.
    pub label: String,
    /// The class that was predicted.
    pub predicted: String,
    /// The number of such rows.
    pub rows: usize,
    /// Their share of the true class's rows.
    pub share: f64,
}

/// The calibration of the positive class's probability.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PositiveFigures {
    /// The class.
    pub name: String,
    /// The share of the rows that have it as their label.
    pub share: f64,
    /// Its mean probability, which should equal `share`.
    pub mean_probability: f64,
    /// The ECE of its probability.
    pub ece: f64,
    /// The ECE that noise alone would give.
    pub perfect_calibration: PerfectCalibration,
    /// The bins of its reliability diagram.
    pub reliability: Vec<Bin>,
}

impl Classes {
    pub(super) fn measure(
        rows: &Predictions,
        classwise: Option<&Classwise>,
        diagnosis: &Diagnosis,
    ) -> Self {
        let name = |class| rows.class_name(class).into_owned();
        let summaries = rows.class_summaries();
        let per_class = summaries.iter().map(|class| ClassRecord {
            name: name(class.class),
            rows: class.labelled,
            predicted: class.predicted,
            recall: class.recall,
            precision: class.precision,
            confidence: class.mean_confidence,
            ece: classwise.map(|all| all.classes()[class.class].ece()),
        });
        let confused = |confusion: Confusion| Confused {
            label: name(confusion.label),
            predicted: name(confusion.predicted),
            rows: confusion.rows,
            share: confusion.share,
        };
        let positive = rows.positive_class().ok();
        let recall = |wanted| {
            summaries
                .iter()
                .find(|class| positive.is_some() && class.class == wanted)?
                .recall
        };
        Self {
            per_class: per_class.collect(),
            confusions: rows
                .confusions()
                .into_iter()
                .take(CONFUSIONS)
                .map(confused)
                .collect(),
            auroc: positive.as_ref().and_then(Predictions::confidence_auroc),
            sensitivity: recall(1),
            specificity: recall(0),
            positive_class: diagnosis.positive_class().map(|positive| PositiveFigures {
                name: positive.name().into(),
                share: positive.summary().accuracy,
                mean_probability: positive.summary().mean_confidence,
                ece: positive.summary().ece,
                perfect_calibration: positive.perfect_calibration(),
                reliability: positive.reliability().bins().to_vec(),
            }),
        }
    }

    /// The classes that have rows, from the lowest recall up; of equals, the larger first.
    pub fn by_recall(&self) -> Vec<&ClassRecord> {
        let mut classes: Vec<_> = self
            .per_class
            .iter()
            .filter(|class| class.recall.is_some())
            .collect();
        let recall = |class: &ClassRecord| class.recall.unwrap_or_default();
        classes.sort_by(|a, b| recall(a).total_cmp(&recall(b)).then(b.rows.cmp(&a.rows)));
        classes
    }
}
