//! One image's line in the results.

use serde::Serialize;
use vwci_eval::number::{decimal, percent};
use vwci_files::spreadsheet_text;

use super::prediction::Prediction;
use super::single::Classifier;

/// What every row of a classifier's results holds.
pub struct PredictionLayout<'a> {
    class_names: &'a [String],
    top: usize,
    abstain_below: Option<f64>,
    has_sets: bool,
    has_passes: bool,
    has_distances: bool,
}

/// One image's result. It serialises to an element of `predictions` in the JSON of `vwci predict`.
#[derive(Serialize)]
pub struct PredictionRow<'a> {
    file: &'a str,
    /// The likeliest class; absent after abstaining.
    pub class: Option<&'a str>,
    confidence: f64,
    #[serde(flatten)]
    familiarity: Option<Familiarity>,
    #[serde(skip_serializing_if = "Option::is_none")]
    set: Option<Vec<&'a str>>,
    #[serde(flatten)]
    passes: Option<Passes>,
    top: Vec<Candidate<'a>>,
}

#[derive(Clone, Copy, Serialize)]
struct Familiarity {
    /// Why it abstained, if it did.
    reason: Option<&'static str>,
    distance: f64,
}

/// The mean and variance are those of the likeliest class.
#[derive(Clone, Copy, Serialize)]
struct Passes {
    mc_mean: f64,
    mc_variance: f64,
    alpha: f64,
}

#[derive(Serialize)]
struct Candidate<'a> {
    class: &'a str,
    probability: f64,
}

impl<'a> PredictionLayout<'a> {
    /// Rows that list the `top` likeliest classes, and name none where the confidence is below a limit
    /// or the classifier's rule abstains.
    pub fn new(classifier: &'a Classifier, top: usize, abstain_below: Option<f64>) -> Self {
        Self {
            class_names: &classifier.class_names,
            top: top.min(classifier.class_names.len()),
            abstain_below,
            has_sets: classifier.conformal.is_some(),
            has_passes: classifier.sampler.is_some(),
            has_distances: classifier.run.is_probe(),
        }
    }

    /// The row of one of that classifier's predictions.
    pub fn row(&self, file: &'a str, prediction: &Prediction) -> PredictionRow<'a> {
        let name = |class: usize| self.class_names[class].as_str();
        let class = prediction.class();
        let confidence = prediction.confidence();
        let candidate = |class| Candidate {
            class: name(class),
            probability: prediction.probabilities()[class],
        };
        let answers = prediction.is_answered() && confidence >= self.abstain_below.unwrap_or(0.0);
        let reason = (!answers).then_some(if prediction.is_stranger() {
            "stranger"
        } else if prediction.is_other() {
            "other"
        } else {
            "unsure"
        });
        PredictionRow {
            file,
            class: answers.then(|| name(class)),
            confidence,
            familiarity: prediction.distance().map(|distance| Familiarity {
                reason,
                distance: distance.into(),
            }),
            set: (prediction.set()).map(|set| set.iter().copied().map(name).collect()),
            passes: prediction.monte_carlo().map(|passes| Passes {
                mc_mean: passes.mean[class],
                mc_variance: passes.variance[class],
                alpha: passes.alpha,
            }),
            top: prediction
                .top(self.top)
                .into_iter()
                .map(candidate)
                .collect(),
        }
    }

    /// The header of [`PredictionRow::fields`].
    pub fn field_names(&self) -> Vec<String> {
        let mut names = vec!["file", "class", "confidence"];
        if self.has_distances {
            names.extend(["reason", "distance"]);
        }
        if self.has_sets {
            names.extend(["set_size", "set"]);
        }
        if self.has_passes {
            names.extend(["mc_mean", "mc_variance", "alpha"]);
        }
        let ranked = |rank| [format!("top{rank}_class"), format!("top{rank}_probability")];
        let names = names.into_iter().map(str::to_owned);
        names.chain((1..=self.top).flat_map(ranked)).collect()
    }

    /// The header of [`PredictionRow::cells`].
    pub fn headings(&self) -> Vec<&'static str> {
        let mut headings = vec!["File", "Class", "Confidence"];
        if self.has_passes {
            headings.extend(["MC mean", "MC variance", "Alpha"]);
        }
        headings.extend(self.has_sets.then_some("Set"));
        headings.push("Likeliest");
        headings
    }
}

impl PredictionRow<'_> {
    /// For a spreadsheet or a program: names as text, and numbers in full.
    pub fn fields(&self) -> Vec<String> {
        let text = |name| spreadsheet_text(name).into_owned();
        let number = |value: f64| format!("{value:?}");
        let class = self.class.unwrap_or_default();
        let mut fields = vec![text(self.file), text(class), number(self.confidence)];
        if let Some(Familiarity { reason, distance }) = self.familiarity {
            fields.extend([
                reason.unwrap_or_default().to_owned(),
                format!("{distance:?}"),
            ]);
        }
        if let Some(set) = &self.set {
            // As JSON, since a class's name can hold any separator.
            fields.extend([set.len().to_string(), serde_json::json!(set).to_string()]);
        }
        if let Some(passes) = self.passes {
            fields.extend([passes.mc_mean, passes.mc_variance, passes.alpha].map(number));
        }
        for candidate in &self.top {
            fields.extend([text(candidate.class), number(candidate.probability)]);
        }
        fields
    }

    /// For reading.
    pub fn cells(&self) -> Vec<String> {
        let class = match (self.class, self.familiarity.and_then(|found| found.reason)) {
            (Some(class), _) => class.to_owned(),
            (None, Some(reason)) => format!("(abstained: {reason})"),
            (None, None) => "(abstained)".to_owned(),
        };
        let mut cells = vec![self.file.into(), class, percent(self.confidence)];
        if let Some(passes) = self.passes {
            cells.push(percent(passes.mc_mean));
            cells.extend([passes.mc_variance, passes.alpha].map(decimal));
        }
        cells.extend((self.set.as_ref()).map(|set| format!("{{{}}}", set.join(", "))));
        let describe = |top: &Candidate<'_>| format!("{} {}", top.class, percent(top.probability));
        cells.push(self.top.iter().map(describe).collect::<Vec<_>>().join(", "));
        cells
    }
}
