//! The rows that a person should look at: the surest mistakes, and the likeliest wrong labels.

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
    /// Whether the label is [likelier wrong than right](Predictions::label_doubts). It is a hint for a
    /// person, and no finding.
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
    let mut found = Vec::new();
    for (row, (outcome, doubt)) in rows.outcomes().iter().zip(rows.label_doubts()).enumerate() {
        if !outcome.is_correct() {
            found.push(Mistake {
                row,
                label: outcome.label(),
                predicted: outcome.predicted(),
                confidence: outcome.confidence(),
                label_probability: rows.has_all_scores().then(|| outcome.label_probability()),
                doubtful_label: doubt > 0.5,
            });
        }
    }
    found.sort_by(|a, b| b.confidence.total_cmp(&a.confidence));
    found
}

/// Those of the mistakes whose label is doubtful, from the least probable label up.
pub fn doubtful(mistakes: &[Mistake]) -> Vec<Mistake> {
    let doubtful = mistakes.iter().filter(|mistake| mistake.doubtful_label);
    let mut doubtful: Vec<Mistake> = doubtful.cloned().collect();
    let probability = |mistake: &Mistake| mistake.label_probability.unwrap_or_default();
    doubtful.sort_by(|a, b| probability(a).total_cmp(&probability(b)));
    doubtful
}

impl Shown {
    /// The first dozen of some mistakes among the rows of `input`.
    pub fn first(mistakes: &[Mistake], input: &Input) -> Vec<Self> {
        let name = |class: usize| input.predictions.class_name(class).into();
        let show = |mistake: &Mistake| Self {
            mistake: mistake.clone(),
            name: input.row_name(mistake.row),
            classes: [mistake.label, mistake.predicted].map(name),
            thumbnail: None,
        };
        mistakes.iter().take(SHOWN).map(show).collect()
    }
}
