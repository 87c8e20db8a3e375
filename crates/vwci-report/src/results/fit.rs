//! A fit, as a few plain lines and as its run's page.

use vwci_eval::number::{count, counted, percent};
use vwci_eval::{FitMethod, FitResult, HeldOut};

use super::promise;
use super::render::{Render, RenderPage, paragraphs, sentences};
use crate::{Report, conventions, printable, summary_of, wrap};

/// One line that says what is promised, and what to do next.
fn verdict(fit: &FitResult) -> String {
    let noun = fit.evaluation.context.noun();
    let Some(found) = &fit.threshold else {
        return "Nothing is promised. To promise an error rate, fit again with --max-error, which is quick.".into();
    };
    let is_optimistic = fit
        .method
        .as_ref()
        .is_some_and(|method| method.folds.optimistic);
    let next = if found.promise.threshold.is_some() {
        let classes = &found.class_thresholds;
        let named = classes.iter().filter(|class| class.threshold.is_some());
        match named.count() {
            named if named < classes.len() => format!(
                "It names only {} of the {} classes, and the others need more {noun}s. Use it with vwci predict.",
                count(named),
                count(classes.len())
            ),
            _ => "Use it with vwci predict.".to_owned(),
        }
    } else if found.promise.withdrawn || is_optimistic {
        match noun {
            "photo" => {
                "Label some photos like those to come, put them in a folder called val, and fit again.".to_owned()
            }
            _ => "Label some rows like those to come, add them, and fit again.".to_owned(),
        }
    } else if fit
        .coverage_if_mended
        .is_some_and(|coverage| coverage > 0.0)
    {
        let labels = counted(fit.doubtful_labels, "doubtful label");
        let otherwise = promise::shortfall(found);
        format!("Check the {labels}, and fit again. They may be right. {otherwise}")
    } else {
        promise::shortfall(found)
    };
    format!("{} {next}", promise::verdict(found))
}

/// What stands behind the verdict.
fn grounds(fit: &FitResult) -> Vec<String> {
    let noun = fit.evaluation.context.noun();
    let mut lines = Vec::new();
    lines.extend(fit.threshold.iter().flat_map(promise::grounds));
    lines.extend(
        fit.method
            .as_ref()
            .and_then(|method| held_out(method, noun)),
    );
    lines.extend(doubts(fit));
    if let Some(strangers) = fit.strangers {
        let share = percent(strangers as f64 / fit.metrics.test.rows as f64);
        let which = if fit.tested { "test" } else { "held-out" };
        lines.push(format!(
            "It abstains on strangers, which are unlike anything in training. {share} of the {which} {noun}s are such."
        ));
    }
    if let Some(other) = fit.method.as_ref().and_then(|method| method.other.as_ref()) {
        lines.push(format!("It also abstains on what it takes for {other}."));
    }
    lines
}

fn held_out(method: &FitMethod, noun: &str) -> Option<String> {
    match method.folds.kind {
        _ if method.folds.optimistic => Some(format!(
            "The {noun}s to come are far less familiar than any that could be held out, so the held-out figures \
             are too good for them."
        )),
        HeldOut::Rows => None,
        HeldOut::Clusters => Some(format!(
            "Look-alikes were held out together, so that the held-out figures are those of unfamiliar {noun}s."
        )),
        HeldOut::Validation => Some(format!(
            "The val {noun}s are harder than any others that could be held out, so the confidence and any rule \
             rest on them alone."
        )),
    }
}

fn doubts(fit: &FitResult) -> Option<String> {
    let mut line = match fit.doubtful_labels {
        0 => return None,
        1 => "1 label looks wrong".to_owned(),
        labels => format!("{} labels look wrong", count(labels)),
    };
    line += &format!(
        "; see {}.",
        fit.doubtful_table
            .as_deref()
            .unwrap_or("doubtful-labels.csv")
    );
    let now = fit
        .threshold
        .as_ref()
        .map_or(0.0, |found| found.promise.coverage);
    if let Some(coverage) = fit.coverage_if_mended.filter(|&coverage| coverage > now) {
        let noun = fit.evaluation.context.noun();
        line += &format!(
            " If they are, mending them would let it answer about {} of the {noun}s.",
            percent(coverage)
        );
    }
    Some(line)
}

impl RenderPage for FitResult {
    fn to_report(&self) -> vwci_metrics::Result<Report> {
        let mut page = self.evaluation.to_report()?;
        page.verdict = Some(verdict(self));
        page.grounds = grounds(self);
        page.grounds.push(promise::accuracy(&self.evaluation));
        Ok(page)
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
        let rows = match &self.method {
            Some(method) => format!(" on {} {noun}s", count(method.train_rows)),
            None => String::new(),
        };
        let saved = match &self.report {
            Some(report) => format!("Report: {}", printable(report)),
            None => "It was not saved.".to_owned(),
        };
        paragraphs([
            wrap(&verdict(self)),
            summary_of(noun, figures).to_string(),
            conventions(test.bins),
            sentences(&grounds(self)),
            format!("Fitted{rows} in {:.1} s. {saved}", self.metrics.seconds),
        ])
    }
}
