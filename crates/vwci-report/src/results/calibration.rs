//! A calibrator's effect as tables and sentences.

use vwci_eval::number::{counted, decimal, percent};
use vwci_eval::{BeforeAndAfter, CalibrationResult, describe_calibrator};
use vwci_metrics::{Result, Summary};

use super::render::{Render, RenderPage, notes, paragraphs, report};
use crate::report::Report;
use crate::summary::{change, conventions, summary_of};
use crate::table::Table;
use crate::text::wrap;

impl Render for CalibrationResult {
    fn to_text(&self) -> String {
        let mut parts = vec![notes(&self.context)];
        parts.extend(methods_tried(self).map(|table| table.to_string()));
        let test = self.test.as_ref();
        let noun = self.context.noun();
        let [before, after] = ["before", "after"].map(|when| format!("test {noun}s, {when}"));
        let rows = [
            ("before", self.before.as_ref()),
            ("after, cross-validated", self.after.as_ref()),
            (&*before, test.map(|test| &test.before)),
            (&*after, test.map(|test| &test.after)),
        ];
        let table = summary_of(
            noun,
            rows.into_iter()
                .filter_map(|(name, row)| Some((name, row?))),
        );
        if !table.is_empty() {
            parts.extend([table.to_string(), conventions(self.bins)]);
        }
        parts.push(wrap(&findings(self).join(" ")));
        paragraphs(parts)
    }
}

impl RenderPage for CalibrationResult {
    fn to_report(&self) -> Result<Report> {
        let title = format!("Calibrating {}", self.context.name);
        let mut report = report(title, &self.context, self.bins, &findings(self));
        if let Some(calibrated) = self.cross_validated()? {
            report = report.model("After, cross-validated", &calibrated);
        }
        let tables = methods_tried(self).into_iter();
        Ok(tables.fold(report, |report, table| report.table("Methods tried", table)))
    }
}

fn findings(result: &CalibrationResult) -> Vec<String> {
    let noun = result.context.noun();
    let fitted = describe_calibrator(result.method, result.temperature);
    let mut findings = vec![match result.candidates.len() {
        1 => format!("Fitted {fitted} on all the {noun}s."),
        _ => format!("Chose {fitted}, fitted on all the {noun}s."),
    }];
    if let (Some(before), Some(after)) = (&result.before, &result.after) {
        let folds = result.folds;
        let change = change(before, after);
        findings.push(format!(
            "In {folds}-fold cross-validation it takes {change}."
        ));
        findings.extend(harm(before, after));
    } else {
        findings.push(format!(
            "It could not be cross-validated on {}, so it may do harm: don't rely on it without more.",
            counted(result.rows, noun)
        ));
    }
    for tried in &result.candidates {
        let method = tried.method;
        if let Some(error) = &tried.error
            && method != result.method
        {
            findings.push(format!("The {method} calibrator was not fitted: {error}."));
        }
    }
    if let Some(BeforeAndAfter { before, after, .. }) = &result.test {
        findings.push(format!(
            "On the test {noun}s it takes {}.",
            change(before, after)
        ));
        findings.extend(harm(before, after).filter(|_| result.after.is_none()));
    }
    findings
}

fn harm(before: &Summary, after: &Summary) -> Option<String> {
    let figure = if after.nll.is_some() { "NLL" } else { "ECE" };
    let is_worse = after.nll.unwrap_or(after.ece) > before.nll.unwrap_or(before.ece);
    is_worse.then(|| format!("By {figure}, the model is better without it."))
}

/// Only where there was a choice.
fn methods_tried(result: &CalibrationResult) -> Option<Table> {
    let mut measured = result.candidates.iter().flat_map(|tried| &tried.after);
    let is_top_label = measured.any(|after| after.brier.is_none());
    let loss = if is_top_label { "Top-label NLL" } else { "NLL" };
    let mut table = Table::new(["Cross-validated", "Accuracy", "ECE", loss, ""]).with_remarks();
    for tried in &result.candidates {
        let after = tried.after.as_ref();
        let remark = match after {
            None => "not fitted",
            Some(_) if tried.method == result.method => "chosen",
            Some(_) => "",
        };
        table.row([
            tried.method.to_string(),
            after.map_or(decimal(None), |after| percent(after.accuracy)),
            decimal(after.map(|after| after.ece)),
            decimal(after.and(tried.loss)),
            remark.into(),
        ]);
    }
    (result.candidates.len() > 1).then_some(table)
}
