//! The page of an evaluation, for the person who must answer for the model.

use std::collections::BTreeSet;

use vwci_eval::number::{count, percent};
use vwci_eval::{Evaluation, Shown};
use vwci_metrics::Result;

use super::evaluation::{figure_tables, findings};
use super::render::{RenderPage, report};
use super::{classes, promise};
use crate::page::{gallery, glossary, note};
use crate::report::Report;
use crate::table::Table;

const WORST: usize = 10;
const MOST_GROUPS: usize = 100;

/// In these, `{row}` stands for what a row is called.
const TERMS: &[(&str, &str)] = &[
    (
        "Confidence",
        "The probability that the model gives to its own answer.",
    ),
    (
        "Calibrated",
        "A model is calibrated if its answers at 80% confidence are right 80% of the time, and likewise at \
         every other confidence.",
    ),
    ("Accuracy", "The share of the {row}s whose answer is right."),
    (
        "ECE and MCE",
        "Expected and maximum calibration error: the mean and the widest gap between confidence and \
         accuracy. 0.05 is a gap of five points.",
    ),
    (
        "NLL and Brier",
        "Two scores of the probabilities as a whole. Negative log-likelihood (NLL) punishes confident \
         mistakes most. Lower is better.",
    ),
    (
        "Coverage and risk",
        "The share of the {row}s that are answered, and the share of those answers that are wrong.",
    ),
    (
        "Held out",
        "Kept out of training, so that the model could not learn them by heart.",
    ),
    (
        "Certainty",
        "Any sample can mislead. At 90% certainty, at most one sample in ten leads to a statement that is false.",
    ),
    (
        "Recall and precision",
        "Recall is the share of a class's {row}s that are recognised. Precision is the share of the answers \
         naming that class that are right.",
    ),
];
const TERMS_OF_TWO: &[(&str, &str)] = &[
    (
        "Sensitivity and specificity",
        "The recall of the positive class, and of the other class.",
    ),
    (
        "AUROC",
        "The chance that a positive {row} gets a higher score than a negative one. Guessing gives 0.5.",
    ),
];

impl RenderPage for Evaluation {
    fn to_report(&self) -> Result<Report> {
        let context = &self.context;
        let by_class = &self.by_class;
        let title = format!("Calibration of {}", context.name);
        let mut page = report(title, context, self.summary.bins, &findings(self));
        page.verdict = Some(promise::opening(self));
        page.grounds = promise::of_rule(self);
        page.grounds
            .retain(|line| Some(line) != page.verdict.as_ref());
        page.grounds.push(promise::accuracy(self));
        page.rule = self.rule.clone();
        let is_long = by_class.per_class.len() > WORST;
        let worst = classes::classes(self, by_class.by_recall().into_iter().take(WORST));
        let groups = match self.groups.len() {
            ..=MOST_GROUPS => "Groups, worst first".into(),
            all => format!("The worst {MOST_GROUPS} of {} groups", count(all)),
        };
        let tables = [
            (
                if is_long {
                    "Worst classes"
                } else {
                    "Classes, worst first"
                }
                .into(),
                worst,
            ),
            (
                "Commonest confusions".into(),
                classes::confusions(self, WORST),
            ),
            (groups, classes::groups(self, MOST_GROUPS)),
        ];
        let add = |page: Report, (heading, table): (String, Table)| {
            if table.is_empty() {
                page
            } else {
                page.table(heading, table)
            }
        };
        page = tables.into_iter().fold(page, add);
        let noun = context.noun();
        let doubt = format!(
            "The model was not trained on these {noun}s, and finds their labels likelier wrong than right. Check \
             them by eye."
        );
        let rows = |shown: &[Shown]| {
            let names = shown.iter().map(|one| one.name.clone());
            names.collect::<BTreeSet<_>>()
        };
        let heading = if rows(&self.surest_mistakes) == rows(&self.doubtful_labels) {
            "Surest mistakes, and likeliest wrong labels"
        } else {
            page = mistakes(page, "Surest mistakes", "", &self.surest_mistakes);
            "Likeliest wrong labels"
        };
        page = mistakes(page, heading, &doubt, &self.doubtful_labels).then_plots();
        page = figure_tables(self).fold(page, add);
        if is_long {
            let all = classes::classes(self, &by_class.per_class).to_html();
            let summary = format!("Show all {}", count(by_class.per_class.len()));
            page = page.section(
                "Every class",
                format!("<details><summary>{summary}</summary>\n{all}</details>\n"),
            );
        }
        let sources = context.notes.iter().chain(&context.sources).cloned();
        let warnings = context
            .warnings
            .iter()
            .map(|warning| format!("Warning: {warning}."));
        page = page.section(
            "What was measured",
            sources.chain(warnings).map(|line| note(&line)).collect(),
        );
        let terms = TERMS.iter().chain(
            TERMS_OF_TWO
                .iter()
                .filter(|_| by_class.positive_class.is_some()),
        );
        Ok(page.section(
            "Terms",
            glossary(terms.map(|(term, meaning)| (*term, meaning.replace("{row}", noun)))),
        ))
    }
}

/// Adds a gallery if there are photos, and otherwise a table.
fn mistakes(page: Report, heading: &str, remark: &str, shown: &[Shown]) -> Report {
    if shown.is_empty() {
        return page;
    }
    let remark = if remark.is_empty() {
        String::new()
    } else {
        note(remark)
    };
    if shown.iter().any(|shown| shown.thumbnail.is_some()) {
        let cards = shown.iter().map(|shown| {
            let [label, predicted] = &shown.classes;
            let sure = percent(shown.mistake.confidence);
            let lines = [
                format!("Labelled {label}"),
                format!("Taken for {predicted}, {sure}"),
            ];
            (shown.thumbnail.as_deref(), shown.name.as_str(), lines)
        });
        return page.section(heading, remark + &gallery(cards));
    }
    let mut table = Table::of_figures(&["Which", "Label", "Taken for"], &["Confidence"]);
    for Shown {
        name,
        classes: [label, predicted],
        mistake,
        ..
    } in shown
    {
        table.row([name, label, predicted, &percent(mistake.confidence)]);
    }
    page.section(heading, remark + &table.to_html())
}
