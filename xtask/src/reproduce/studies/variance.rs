//! Accuracy, confidence and coverage against the normalised variance of the test rows.

use anyhow::Result;
use vwci_report::Table;
use vwci_report::plot::Lines;

use super::runs::Runs;
use crate::reproduce::document::Document;
use crate::reproduce::figures::number;
use crate::reproduce::ledger::Ledger;
use crate::reproduce::measure::SAMPLED_PASSES;
use crate::reproduce::preset::Preset;
use crate::reproduce::record::{Group, Sampled};

pub fn study(preset: &Preset, ledger: &Ledger) -> Result<Document> {
    let mut document = Document::default();
    document.heading("Variance and Monte Carlo inference");
    document.text(format!(
        "Each point is a tenth of the test rows, by their normalised variance over {SAMPLED_PASSES} passes. Accuracy and \
         confidence are single-shot, and coverage is the share of rows up to that tenth. The table is of the passes' mean. The runs are in the authors' form. \
         The baseline's α has the rule `normalized` and VWCI's its own, so compare the two by the covariance's trace."
    ));
    let headings = [
        "Accuracy %",
        "ECE",
        "NLL",
        "α",
        "Covariance's trace",
        "Entropy",
        "Mutual information",
    ];
    let mut table = Table::of_figures(&["Network", "Method"], &headings);
    for runs in Runs::in_focus(preset, &preset.focus.models) {
        let model = runs.setting.model;
        let mut panels = Vec::new();
        for (label, run) in [
            ("Baseline", runs.authors_baseline()),
            ("VWCI", runs.authors_vwci()),
        ] {
            let Some(Sampled { mean, monte_carlo }) =
                ledger.get(&run).and_then(|record| record.sampled.as_ref())
            else {
                continue;
            };
            let points = |share: fn(&Group) -> f64| {
                monte_carlo
                    .by_variance
                    .iter()
                    .map(move |group| (group.alpha, share(group)))
            };
            let lines = Lines::new(format!("{model}, {label}"), "Normalised variance", "Share")
                .line("Accuracy", points(|group| group.accuracy))
                .line("Confidence", points(|group| group.confidence))
                .line("Coverage", points(|group| group.coverage));
            panels.push(lines.plot());
            let spreads = [
                monte_carlo.mean_alpha,
                monte_carlo.mean_total_variance,
                monte_carlo.mean_entropy,
                monte_carlo.mean_mutual_information,
            ];
            let cells = [
                model.to_owned(),
                label.to_owned(),
                number(100.0 * mean.accuracy, 2),
                number(mean.ece, 3),
                number(mean.nll, 3),
            ];
            table.row(
                cells
                    .into_iter()
                    .chain(spreads.map(|value| number(value, 3))),
            );
        }
        document.plot(&format!("variance-{model}"), panels);
    }
    document.table(table);
    Ok(document)
}
