//! A sweep's figures over its seeds.

use vwci_eval::number::{UNAVAILABLE, decimal, percent};
use vwci_eval::sweep::Results;
use vwci_metrics::{DEFAULT_BINS, MeanSd};

use super::render::Render;
use crate::summary::conventions;
use crate::table::Table;

impl Render for Results {
    fn to_text(&self) -> String {
        let mut table = Table::new([
            "Settings", "Seeds", "Accuracy", "ECE", "MCE", "NLL", "Brier",
        ]);
        let cell = |mean: Option<f64>, sd, spell: fn(f64) -> String| {
            mean.map_or(UNAVAILABLE.to_owned(), |mean| {
                MeanSd { mean, sd }.spell(spell)
            })
        };
        for group in &self.summary {
            table.row([
                group.label.clone(),
                format!("{}/{}", group.finished, group.planned),
                cell(group.accuracy, group.accuracy_sd, percent),
                cell(group.ece, group.ece_sd, decimal),
                cell(group.mce, group.mce_sd, decimal),
                cell(group.nll, group.nll_sd, decimal),
                cell(group.brier, group.brier_sd, decimal),
            ]);
        }
        let conventions = conventions(DEFAULT_BINS);
        format!("{table}\n\nMean ± sd over seeds, on the test rows.\n{conventions}")
    }
}
