//! How a fit came out, as JSON, a few plain lines and the run's page.

use serde::Serialize;
use vwci_eval::number::{count, counted, decimal, percent};
use vwci_eval::{EvaluateRequest, Evaluation, Input, ThresholdResult};
use vwci_metrics::{Promise, RuleEffect, Summary};
use vwci_report::{Render, RenderPage, Report, conventions, printable, summary_of, wrap};
use vwci_train::{Metrics, NetworkRequest, Rows, RunFolder, Runs};

use crate::{Error, FineTuning, HeadTried, HoldingOut, Result};

/// How a fit came out: the JSON of `vwci fit`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FitResult {
    /// The calibrated figures on the test photos or, with none, on the held-out rows.
    #[serde(flatten)]
    pub metrics: Metrics,
    /// Whether there were test photos.
    pub tested: bool,
    /// The figures on rows that were held out.
    pub held_out: Option<Summary>,
    /// The rule, if an error rate was asked for.
    pub rule: Option<FittedRule>,
    /// How many of the rows behind `metrics` are unlike anything in training.
    pub strangers: Option<usize>,
    /// How the probe was made. A network that was trained from scratch has none of this.
    #[serde(flatten)]
    pub method: Option<Method>,
    /// The run folder.
    pub run: String,
    /// Its page.
    pub report: String,
    #[serde(skip)]
    threshold: Option<ThresholdResult>,
    #[serde(skip)]
    evaluation: Evaluation,
}

/// A run's own rule.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct FittedRule {
    /// What it does on the rows behind [`FitResult::metrics`].
    #[serde(flatten)]
    pub effect: RuleEffect,
    /// Its threshold, and its figures on the held-out rows.
    pub promise: Promise,
}

/// How a probe was made.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Method {
    /// What made the features.
    pub backbones: Vec<String>,
    /// The part of the time that went into them.
    pub feature_seconds: f64,
    /// The rows that the final head was fitted on.
    pub train_rows: usize,
    /// How they were held out.
    pub folds: HoldingOut,
    /// The heads in the blend.
    pub heads: Vec<HeadTried>,
    /// How fine-tuning went, if it was tried.
    pub fine_tuning: Option<FineTuning>,
}

impl FitResult {
    /// Measures a finished run, and writes its page.
    pub(crate) fn new(
        run: &RunFolder,
        threshold: Option<ThresholdResult>,
        method: Option<Method>,
    ) -> Result<Self> {
        let (runs, mut request) = (
            Runs::open(&[run.path().into()])?,
            EvaluateRequest::default(),
        );
        request.rule = runs.rule()?;
        let files = runs.image_files(Rows::Test)?;
        let name = |input: &mut Input| {
            input
                .identifiers
                .extend(files.map(|files| ("file".into(), files)));
            Ok(())
        };
        let (mut evaluation, _) =
            runs.evaluate(Rows::Test, name, &request, &NetworkRequest::default())?;
        if run.is_on_photos() {
            runs.add_thumbnails(&mut evaluation);
        }
        let path = run.report_path();
        let mut result = Self {
            metrics: run.metrics().clone(),
            tested: run.has_test_rows(),
            held_out: run.metrics().validation.clone(),
            rule: evaluation.rule.as_ref().map(|rule| FittedRule {
                effect: rule.effect,
                promise: rule.promise,
            }),
            strangers: evaluation.strangers,
            method,
            run: run.path().display().to_string(),
            report: path.display().to_string(),
            threshold,
            evaluation,
        };
        result.evaluation.context.caveats = result.caveats();
        vwci_files::save_bytes(&path, result.to_report()?.to_html()?)
            .map_err(Error::write(&path))?;
        Ok(result)
    }

    /// What the figures hold for.
    fn caveats(&self) -> Vec<String> {
        let (Some(Method { folds, .. }), noun) = (&self.method, self.evaluation.context.noun())
        else {
            return Vec::new();
        };
        let supply = match noun {
            "photo" => {
                "Add a `val` folder of photos taken apart from these, or give unlabelled ones with --like."
            }
            _ => "Give the features of some rows like those to come with --like.",
        };
        let mut lines = vec![match (folds.new_distance, folds.optimistic) {
            (None, true) => format!(
                "The training {noun}s are full of look-alikes, so the held-out figures and the confidence hold only for \
                 new {noun}s that are as alike. For others they are too good. {supply}"
            ),
            (None, false) => format!(
                "The held-out figures hold for new {noun}s that are taken as the training {noun}s were."
            ),
            (Some(_), true) => format!(
                "The {noun}s to come are less familiar than any that could be held out, so the held-out figures and the \
                 confidence are too good for them. Label some, and add them to the training {noun}s."
            ),
            (Some(_), false) if folds.cluster_size > 1.0 => {
                format!(
                    "Look-alikes were held out together, which made them as unfamiliar as the {noun}s to come."
                )
            }
            (Some(_), false) => {
                format!("The held-out {noun}s were as unfamiliar as those to come.")
            }
        }];
        lines.extend(self.rule.and_then(|rule| rule.promise.threshold).map(|_| {
            format!(
                "The certainty is an estimate, since the rule comes from heads that each lacked some of the {noun}s. For a \
                 guarantee, fit a rule on new labelled {noun}s with `vwci threshold`."
            )
        }));
        lines
    }
}

impl RenderPage for FitResult {
    fn to_report(&self) -> vwci_metrics::Result<Report> {
        self.evaluation.to_report()
    }
}

impl Render for FitResult {
    fn to_text(&self) -> String {
        let (noun, test) = (self.evaluation.context.noun(), &self.metrics.test);
        let figures = self
            .tested
            .then_some(("test", test))
            .into_iter()
            .chain(self.held_out.iter().map(|found| ("held out", found)));
        let mut parts = vec![
            summary_of(noun, figures.map(|(name, found)| (name.to_owned(), found))).to_string(),
            conventions(test.bins),
        ];
        parts.push(self.threshold.clone().map_or_else(
            || wrap("No error rate is promised. To promise one, fit again with --max-error, which is quick."),
            |mut found| {
                found.context.notes.clear();
                found.to_text()
            },
        ));
        let mut lines = self.caveats();
        lines.extend(self.strangers.map(|strangers| {
            let share = percent(strangers as f64 / test.rows as f64);
            let which = if self.tested { "test" } else { "held-out" };
            format!("It abstains on strangers, which are unlike anything in training. {share} of the {which} {noun}s are such.")
        }));
        lines.extend(self.method.iter().flat_map(|method| method.fine_tuning).map(|tuning| {
            format!(
                "A ResNet that was fine-tuned for {} took the held-out NLL from {} to {}, so it is {}.",
                counted(tuning.epochs, "epoch"),
                decimal(tuning.nll_without),
                decimal(tuning.nll_with),
                if tuning.kept { "kept" } else { "left out" }
            )
        }));
        parts.push(Vec::from_iter(lines.iter().map(|line| wrap(line))).join("\n"));
        let rows = self.method.as_ref().map_or(String::new(), |method| {
            format!(" on {} {noun}s", count(method.train_rows))
        });
        parts.push(format!(
            "Fitted{rows} in {:.1} s. Report: {}",
            self.metrics.seconds,
            printable(&self.report)
        ));
        parts.retain(|part| !part.is_empty());
        Vec::from_iter(parts.iter().map(|part| part.trim_end())).join("\n\n")
    }
}
