//! The rows that a person should look at: the surest mistakes, and the likeliest wrong labels.

use std::collections::HashMap;

use vwci_metrics::Predictions;

use crate::input::Input;

/// How many of each kind the page shows.
const SHOWN: usize = 12;

/// One row that was predicted wrongly.
#[derive(Clone, Debug)]
pub struct Mistake {
    /// Its place among the measured rows, from 0.
    pub row: usize,
    /// The true class, by the label.
    pub label: usize,
    /// The class that was predicted.
    pub predicted: usize,
    /// The probability of that class.
    pub confidence: f64,
    /// The probability of the label, where every class has a score.
    pub label_probability: Option<f64>,
    /// Whether the label may be what is wrong: the row is over half sure of the predicted class, surer than that
    /// class's own rows are on average (Northcutt et al., 2021), and most rows with its label are
    /// recognised. It is a hint for a person, and no finding.
    pub doubtful_label: bool,
}

/// A mistake as the page shows it.
#[derive(Clone, Debug)]
pub struct Shown {
    /// The mistake.
    pub mistake: Mistake,
    /// What its row is called.
    pub name: String,
    /// The names of its label and of the predicted class.
    pub classes: [String; 2],
    /// A small JPEG of its photo, which the caller may add.
    pub thumbnail: Option<Vec<u8>>,
}

/// Every mistake, the surest first.
pub fn mistakes(rows: &Predictions) -> Vec<Mistake> {
    // For each label: its rows, how many are right, and the sum of their probabilities of it.
    let mut classes = HashMap::<usize, [f64; 3]>::new();
    let mut found = Vec::new();
    for (row, outcome) in rows.outcomes().iter().enumerate() {
        let label = outcome.label();
        let predicted = outcome.predicted();
        let confidence = outcome.confidence();
        let label_probability = rows.has_all_scores().then(|| outcome.label_probability());
        let [all, right, sum] = classes.entry(label).or_default();
        *all += 1.0;
        *right += f64::from(outcome.is_correct());
        *sum += label_probability.unwrap_or(confidence * f64::from(outcome.is_correct()));
        if !outcome.is_correct() {
            found.push(Mistake {
                row,
                label,
                predicted,
                confidence,
                label_probability,
                doubtful_label: false,
            });
        }
    }
    for mistake in &mut found {
        let is_sure = classes
            .get(&mistake.predicted)
            .is_some_and(|[all, _, sum]| mistake.confidence >= sum / all);
        let [all, right, _] = classes[&mistake.label];
        mistake.doubtful_label = is_sure && mistake.confidence > 0.5 && right > all / 2.0;
    }
    found.sort_by(|a, b| b.confidence.total_cmp(&a.confidence));
    found
}

/// The surest mistakes, and the doubtful labels from the least probable up.
pub(super) fn to_show(rows: &Predictions, input: &Input) -> [Vec<Shown>; 2] {
    let all = mistakes(rows);
    let mut doubtful: Vec<_> = all
        .iter()
        .filter(|mistake| mistake.doubtful_label)
        .collect();
    let probability = |mistake: &Mistake| mistake.label_probability.unwrap_or_default();
    doubtful.sort_by(|a, b| probability(a).total_cmp(&probability(b)));
    let show = |mistake: &Mistake| Shown {
        mistake: mistake.clone(),
        name: input.row_name(mistake.row),
        classes: [mistake.label, mistake.predicted].map(|class| rows.class_name(class).into()),
        thumbnail: None,
    };
    [
        all.iter().take(SHOWN).map(show).collect(),
        doubtful.into_iter().take(SHOWN).map(show).collect(),
    ]
}
