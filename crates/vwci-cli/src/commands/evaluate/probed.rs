//! The figures from putting a run's network to work again. Field names are JSON keys.

use serde::Serialize;
use vwci_metrics::Summary;
use vwci_report::Table;
use vwci_report::number::{count, decimal, percent};

use super::figures::Detection;
use super::monte_carlo::{HEADING, Passes};

#[derive(Default, Serialize)]
pub struct Probed {
    pub monte_carlo: Option<Passes>,
    pub corruptions: Vec<Corrupted>,
    pub fgsm: Vec<Attacked>,
    pub unfamiliar: Vec<Spotted>,
    /// The time that the networks took over the clean rows, if they were run.
    pub inference_seconds: Option<f64>,
}

#[derive(Serialize)]
pub struct Corrupted {
    pub corruption: String,
    pub strength: usize,
    #[serde(flatten)]
    pub summary: Summary,
}

#[derive(Serialize)]
pub struct Attacked {
    pub levels: u8,
    #[serde(flatten)]
    pub summary: Summary,
}

#[derive(Serialize)]
pub struct Spotted {
    pub images: String,
    pub rows: usize,
    pub mean_confidence: f64,
    pub ood: Vec<Detection>,
}

impl Probed {
    pub fn tables(&self) -> Vec<(&'static str, Table)> {
        let sampled = self.monte_carlo.as_ref();
        let tables = [
            sampled.map(|passes| (HEADING, passes.table())),
            (self.corruptions.len() + self.fgsm.len() > 0)
                .then(|| ("Damaged images", self.damage())),
            (!self.unfamiliar.is_empty()).then(|| ("Unfamiliar images", self.strangers())),
        ];
        tables.into_iter().flatten().collect()
    }

    fn damage(&self) -> Table {
        let mut table = Table::new([
            "Damage",
            "Strength",
            "Accuracy",
            "Confidence",
            "ECE",
            "NLL",
            "Brier",
        ]);
        let corrupted = self.corruptions.iter().map(|row| {
            (
                row.corruption.as_str(),
                row.strength.to_string(),
                &row.summary,
            )
        });
        let attacked = self
            .fgsm
            .iter()
            .map(|row| ("FGSM", format!("{}/255", row.levels), &row.summary));
        for (name, strength, summary) in corrupted.chain(attacked) {
            let shares = [summary.accuracy, summary.mean_confidence].map(percent);
            let errors = [Some(summary.ece), summary.nll, summary.brier].map(decimal);
            table.row(
                [name.to_owned(), strength]
                    .into_iter()
                    .chain(shares)
                    .chain(errors),
            );
        }
        table
    }

    fn strangers(&self) -> Table {
        let mut table = Table::new([
            "Unfamiliar images",
            "Rows",
            "Confidence",
            "Found by",
            "AUROC",
            "AUPR",
            "FPR95",
        ]);
        for set in &self.unfamiliar {
            let mut labels = [
                set.images.clone(),
                count(set.rows),
                percent(set.mean_confidence),
            ];
            for Detection { score, figures } in &set.ood {
                let figures = [figures.auroc, figures.aupr, figures.fpr95].map(decimal);
                table.row(
                    std::mem::take(&mut labels)
                        .into_iter()
                        .chain([(*score).to_owned()])
                        .chain(figures),
                );
            }
        }
        table
    }
}
