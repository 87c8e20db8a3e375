//! How conformal sets did, in a table and a sentence.

use vwci_eval::ConformalResult;
use vwci_eval::number::{count, counted, percent, spell_share};

use super::render::{Render, notes, paragraphs};
use crate::table::Table;
use crate::text::{plural_heading, wrap};

impl Render for ConformalResult {
    fn to_text(&self) -> String {
        let noun = self.context.noun();
        let mut table = Table::new([
            "Method",
            &plural_heading(noun),
            "Wanted",
            "Coverage",
            "Mean size",
        ]);
        table.row([
            self.method.to_string(),
            count(self.rows),
            spell_share(self.wanted_coverage),
            percent(self.coverage),
            format!("{:.2}", self.mean_size),
        ]);
        let how = if self.cross_validated {
            format!("on each half of the {noun}s, with a threshold from the other half")
        } else {
            format!("on the test {noun}s")
        };
        let scope = if self.class_conditional {
            format!("within each class, on average over {noun}s like these")
        } else {
            format!("on average over {noun}s like these, not for each {noun} or class")
        };
        let mut reading =
            format!("Coverage and size were measured {how}. The promise holds {scope}.");
        if let Some(worst) = self
            .per_class
            .iter()
            .min_by(|a, b| a.coverage.total_cmp(&b.coverage))
        {
            let name = &worst.name;
            let rows = counted(worst.rows, noun);
            reading += &format!(
                " The least covered class is {name}, at {} of {rows}.",
                percent(worst.coverage)
            );
            if !self.class_conditional && worst.coverage < self.wanted_coverage {
                reading += " With --per-class, the promise holds for each class.";
            }
        }
        if !self.allow_empty && self.coverage > self.wanted_coverage + 0.01 {
            reading += " Every set keeps its top label, which can raise the coverage; --allow-empty turns that off.";
        }
        paragraphs([notes(&self.context), table.to_string(), wrap(&reading)])
    }
}
