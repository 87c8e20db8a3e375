//! The figures that take a network, as tables and sentences.

use vwci_eval::number::{count, decimal, percent};
use vwci_eval::{Detection, MonteCarloFigures, NetworkFigures, UnfamiliarSet};
use vwci_metrics::Summary;

use crate::table::Table;

pub(super) fn by_variance(figures: &MonteCarloFigures) -> Table {
    let mut table = Table::new([
        "Normalised variance",
        "Rows",
        "Coverage",
        "Single-shot accuracy",
        "Confidence",
    ]);
    for group in &figures.by_variance {
        let labels = [
            format!("up to {}", decimal(group.highest_alpha)),
            count(group.rows),
        ];
        let shares = [group.coverage, group.accuracy, group.confidence].map(percent);
        table.row(labels.into_iter().chain(shares));
    }
    table
}

pub(super) fn finding(figures: &MonteCarloFigures) -> String {
    let rule =
        (figures.alpha_rule.as_ref()).map_or(String::new(), |rule| format!(" by the rule {rule}"));
    format!(
        "Over {} passes, the mean normalised variance{rule} is {}, the entropy {} and the mutual information {}. \
         One plain pass has accuracy {}, ECE {} and NLL {}.",
        figures.passes,
        decimal(figures.mean_alpha),
        decimal(figures.mean_entropy),
        decimal(figures.mean_mutual_information),
        percent(figures.single_shot.accuracy),
        decimal(figures.single_shot.ece),
        decimal(figures.single_shot.nll),
    )
}

pub(super) fn damaged(figures: &NetworkFigures) -> Table {
    let mut table = Table::new("Damage Strength Accuracy Confidence ECE NLL Brier".split(' '));
    let mut add = |name: &str, strength, summary: &Summary| {
        let shares = [summary.accuracy, summary.mean_confidence].map(percent);
        let errors = [Some(summary.ece), summary.nll, summary.brier].map(decimal);
        table.row([&[name.into(), strength], &shares[..], &errors].concat());
    };
    for row in &figures.corruptions {
        add(&row.corruption, row.strength.to_string(), &row.summary);
    }
    for row in &figures.fgsm {
        add("FGSM", format!("{}/255", row.levels), &row.summary);
    }
    table
}

pub(super) fn unfamiliar(sets: &[UnfamiliarSet]) -> Table {
    let header = ["Unfamiliar images", "Rows", "Confidence", "Found by"];
    let mut table = Table::new(header.into_iter().chain(DETECTION));
    for set in sets {
        let mut labels = [
            set.images.clone(),
            count(set.rows),
            percent(set.mean_confidence),
        ];
        for found in &set.ood {
            table.row(std::mem::take(&mut labels).into_iter().chain(cells(found)));
        }
    }
    table
}

pub(super) fn detection(scores: &[Detection]) -> Table {
    let mut table = Table::new(["Unfamiliar rows found by"].into_iter().chain(DETECTION));
    scores.iter().for_each(|found| _ = table.row(cells(found)));
    table
}

const DETECTION: [&str; 3] = ["AUROC", "AUPR", "FPR95"];

fn cells(Detection { score, figures, .. }: &Detection) -> impl Iterator<Item = String> {
    let figures = [figures.auroc, figures.aupr, figures.fpr95].map(decimal);
    [score.clone()].into_iter().chain(figures)
}
