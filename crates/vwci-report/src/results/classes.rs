//! Classes, confusions and groups as tables and sentences.

use vwci_eval::number::{UNAVAILABLE, count, counted, decimal, percent};
use vwci_eval::{ClassRecord, Evaluation};

use crate::table::Table;
use crate::text::plural_heading;

fn share(value: Option<f64>) -> String {
    value.map_or(UNAVAILABLE.into(), percent)
}

pub(super) fn classes<'a>(
    evaluation: &Evaluation,
    classes: impl IntoIterator<Item = &'a ClassRecord>,
) -> Table {
    let rows = plural_heading(evaluation.context.noun());
    let mut table = Table::new([
        "Class",
        &rows,
        "Recall",
        "Predicted",
        "Precision",
        "Confidence",
        "Class ECE",
    ]);
    for class in classes {
        table.row([
            class.name.clone(),
            count(class.rows),
            share(class.recall),
            count(class.predicted),
            share(class.precision),
            share(class.confidence),
            decimal(class.ece),
        ]);
    }
    table
}

pub(super) fn confusions(evaluation: &Evaluation, most: usize) -> Table {
    let rows = plural_heading(evaluation.context.noun());
    let mut table = Table::of_figures(&["True class", "Taken for"], &[&rows, "Share of the class"]);
    for confusion in evaluation.by_class.confusions.iter().take(most) {
        table.row([
            confusion.label.clone(),
            confusion.predicted.clone(),
            count(confusion.rows),
            percent(confusion.share),
        ]);
    }
    table
}

pub(super) fn groups(evaluation: &Evaluation, most: usize) -> Table {
    let rows = plural_heading(evaluation.context.noun());
    let mut header = vec![
        "Group",
        &rows,
        "Accuracy",
        "95% interval",
        "Confidence",
        "ECE",
        "NLL",
    ];
    header.extend(evaluation.rule.iter().flat_map(|_| ["Answered", "Wrong"]));
    let mut table = Table::new(header);
    for group in evaluation.groups.iter().take(most) {
        let summary = &group.summary;
        let interval = group.accuracy_interval;
        let cells = [
            group.name.clone(),
            count(summary.rows),
            percent(summary.accuracy),
            interval.map_or(UNAVAILABLE.into(), |(low, high)| {
                format!("{} to {}", percent(low), percent(high))
            }),
            percent(summary.mean_confidence),
            decimal(summary.ece),
            decimal(summary.nll),
        ];
        table.row(
            cells.into_iter().chain(
                group
                    .rule
                    .iter()
                    .flat_map(|rule| [percent(rule.coverage), share(rule.risk)]),
            ),
        );
    }
    table
}

/// The two classes' figures or the worst of many, and the worst group.
pub(super) fn findings(evaluation: &Evaluation) -> Vec<String> {
    let figures = &evaluation.by_class;
    let noun = evaluation.context.noun();
    let class = match (&figures.positive_class, figures.by_recall().first()) {
        (Some(positive), _) => Some(format!(
            "With {} as the positive class, sensitivity is {}, specificity {} and AUROC {}.",
            positive.name,
            share(figures.sensitivity),
            share(figures.specificity),
            decimal(figures.auroc),
        )),
        (None, worst) => worst.filter(|worst| worst.recall < Some(1.0)).map(|worst| {
            format!(
                "The worst class is {}: {} of its {} are recognised.",
                worst.name,
                share(worst.recall),
                counted(worst.rows, noun)
            )
        }),
    };
    // Among groups of a few rows, the worst is only the unluckiest.
    let group = evaluation
        .groups
        .first()
        .filter(|worst| evaluation.groups.len() <= 20 || worst.summary.rows >= 10)
        .map(|worst| {
            let groups = counted(evaluation.groups.len(), "group");
            let rows = counted(worst.summary.rows, noun);
            format!(
                "The worst of {groups} is {}, with {} right on {rows}.",
                worst.name,
                percent(worst.summary.accuracy)
            )
        });
    class.into_iter().chain(group).collect()
}
