//! A fit, as a few plain lines and as its run's page.

use vwci_eval::number::{count, percent};
use vwci_eval::{FitResult, HoldingOut};

use super::render::{Render, RenderPage};
use crate::{Report, conventions, printable, summary_of, wrap};

/// What the figures hold for.
fn caveats(fit: &FitResult) -> Vec<String> {
    let Some(method) = &fit.method else {
        return Vec::new();
    };
    let noun = fit.evaluation.context.noun();
    let mut lines = vec![familiarity(&method.folds, noun)];
    if fit
        .rule
        .is_some_and(|rule| rule.promise.threshold.is_some())
    {
        lines.push(format!(
            "The certainty is an estimate, since the rule comes from heads that each lacked some of the {noun}s. For a \
             guarantee, fit a rule on new labelled {noun}s with `vwci threshold`."
        ));
    }
    lines
}

fn familiarity(folds: &HoldingOut, noun: &str) -> String {
    let supply = match noun {
        "photo" => {
            "Add a `val` folder of photos taken apart from these, or give unlabelled ones with --like."
        }
        _ => "Give the features of some rows like those to come with --like.",
    };
    match (folds.new_distance, folds.optimistic) {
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
        (Some(_), false) if folds.cluster_size > 1.0 => format!(
            "Look-alikes were held out together, which made them as unfamiliar as the {noun}s to come."
        ),
        (Some(_), false) => format!("The held-out {noun}s were as unfamiliar as those to come."),
    }
}

impl RenderPage for FitResult {
    fn to_report(&self) -> vwci_metrics::Result<Report> {
        let mut evaluation = self.evaluation.clone();
        evaluation.context.caveats = caveats(self);
        evaluation.to_report()
    }
}

impl Render for FitResult {
    fn to_text(&self) -> String {
        let noun = self.evaluation.context.noun();
        let test = &self.metrics.test;
        let mut figures = Vec::new();
        if self.tested {
            figures.push(("test".to_owned(), test));
        }
        if let Some(held_out) = &self.held_out {
            figures.push(("held out".to_owned(), held_out));
        }
        let promise = match self.threshold.clone() {
            Some(mut found) => {
                found.context.notes.clear();
                found.to_text()
            }
            None => wrap(
                "No error rate is promised. To promise one, fit again with --max-error, which is quick.",
            ),
        };

        let mut lines = caveats(self);
        if let Some(strangers) = self.strangers {
            let share = percent(strangers as f64 / test.rows as f64);
            let which = if self.tested { "test" } else { "held-out" };
            lines.push(format!(
                "It abstains on strangers, which are unlike anything in training. {share} of the {which} {noun}s are such."
            ));
        }
        let lines: Vec<_> = lines.iter().map(|line| wrap(line)).collect();

        let rows = match &self.method {
            Some(method) => format!(" on {} {noun}s", count(method.train_rows)),
            None => String::new(),
        };
        let saved = match &self.report {
            Some(report) => format!("Report: {}", printable(report)),
            None => "It was not saved.".to_owned(),
        };
        let parts = [
            summary_of(noun, figures).to_string(),
            conventions(test.bins),
            promise,
            lines.join("\n"),
            format!("Fitted{rows} in {:.1} s. {saved}", self.metrics.seconds),
        ];
        let parts = parts.iter().map(|part| part.trim_end());
        let parts: Vec<_> = parts.filter(|part| !part.is_empty()).collect();
        parts.join("\n\n")
    }
}
