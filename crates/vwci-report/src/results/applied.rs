//! What was done with new rows.

use std::collections::BTreeMap;

use vwci_eval::Applied;
use vwci_eval::number::{count, counted, decimal, percent};

use super::render::{Render, paragraphs, sentences};
use crate::table::Table;

impl Render for Applied {
    fn to_text(&self) -> String {
        let rows = counted(self.rows, "row");
        let lines = [
            self.prior
                .as_ref()
                .map(|_| format!("Adjusted {rows} to other class shares.")),
            self.abstained.map(|abstained| {
                format!(
                    "Answered {} of {rows}, and abstained on {}.",
                    count(self.rows - abstained),
                    count(abstained)
                )
            }),
            self.expected_cost.map(|cost| {
                format!(
                    "Decided {rows}, at a mean expected cost of {}.",
                    decimal(cost)
                )
            }),
            self.mean_size
                .map(|size| format!("Made sets for {rows}, with {size:.2} classes on average.")),
        ];
        // The first note describes the input.
        let mut parts = vec![sentences(
            self.context
                .notes
                .iter()
                .skip(1)
                .chain(lines.iter().flatten()),
        )];
        if let (Some(old), Some(new), Some((_, named))) =
            (&self.old_prior, &self.prior, self.context.plotted.first())
        {
            let mut table = Table::new(["Class", "Assumed share", "New share"]);
            for (class, (&old, &new)) in old.iter().zip(new).enumerate() {
                table.row([named.class_name(class).into(), percent(old), percent(new)]);
            }
            parts.push(table.to_string());
        }
        if self.expected_cost.is_some() {
            let mut counts = BTreeMap::<&String, usize>::new();
            self.decisions
                .iter()
                .flatten()
                .for_each(|name| *counts.entry(name).or_default() += 1);
            let mut table = Table::new(["Decision", "Rows"]);
            for (name, rows) in counts {
                table.row([name.clone(), count(rows)]);
            }
            parts.push(table.to_string());
        }
        paragraphs(parts)
    }
}
