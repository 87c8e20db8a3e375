//! Probabilities, conformal sets and mistakes as CSV or `.npy`.

use std::io::{self, Write};

use serde::Serialize;
use vwci_files::spreadsheet_text;
use vwci_metrics::Predictions;

use crate::error::{Error, Result};
use crate::evaluate::mistakes::Mistake;
use crate::input::{Column, Input};

/// Writes rows × classes probabilities in f64, since f32 would round small ones to 0.
pub fn write_probabilities_npy(out: &mut dyn Write, predictions: &Predictions) -> Result<()> {
    if !predictions.has_all_scores() {
        let problem = "only the top label's confidence is known; save it as .csv";
        return Err(Error::Unsuited(problem.into()));
    }
    let shape = [predictions.rows(), predictions.classes()];
    // A row that failed would leave the array short, which is an error too.
    let values = (0..shape[0]).flat_map(|row| predictions.probabilities(row).unwrap_or_default());
    Ok(vwci_files::write_npy(out, &shape, values)?)
}

/// Writes `columns`, and then `prob_CLASS` for each class. Where only the top label is known, writes
/// `pred_label` and `confidence` in their place.
pub fn write_probabilities_csv(
    out: &mut dyn Write,
    predictions: &Predictions,
    columns: &[Column],
) -> Result<()> {
    let mut table = Lines::new(out, columns);
    if predictions.has_all_scores() {
        // The prefix keeps a class called `label` or `=A1` from being taken for something else.
        let heading = |class| format!("prob_{}", predictions.class_name(class));
        table.write(
            None,
            (0..predictions.classes()).map(heading).collect::<Vec<_>>(),
        )?;
        for row in 0..predictions.rows() {
            table.write(Some(row), predictions.probabilities(row)?)?;
        }
    } else {
        table.write(None, ["pred_label", "confidence"])?;
        for (row, outcome) in predictions.outcomes().iter().enumerate() {
            let name = predictions.class_name(outcome.predicted());
            table.write(Some(row), (spreadsheet_text(&name), outcome.confidence()))?;
        }
    }
    Ok(table.csv.flush()?)
}

/// Writes a line for each member of each set: `columns`, `row`, `set_size` and `class`, as `named` names it.
pub fn write_sets_csv(
    out: &mut dyn Write,
    sets: &[Vec<usize>],
    named: &Predictions,
    columns: &[Column],
) -> Result<()> {
    let mut table = Lines::new(out, columns);
    table.write(None, ["row", "set_size", "class"])?;
    for (row, set) in sets.iter().enumerate() {
        if set.is_empty() {
            table.write(Some(row), (row, 0, ""))?;
        }
        for &class in set {
            let name = named.class_name(class);
            table.write(Some(row), (row, set.len(), spreadsheet_text(&name)))?;
        }
    }
    Ok(table.csv.flush()?)
}

/// Writes a line for each of some mistakes among the rows of `input`: the identifiers, `row`, `label`,
/// `predicted`, `confidence`, `label_probability` and `doubtful_label`.
pub fn write_mistakes_csv(out: &mut dyn Write, mistakes: &[Mistake], input: &Input) -> Result<()> {
    let mut table = Lines::new(out, &input.identifiers);
    table.write(
        None,
        [
            "row",
            "label",
            "predicted",
            "confidence",
            "label_probability",
            "doubtful_label",
        ],
    )?;
    for mistake in mistakes {
        let name = |class| spreadsheet_text(&input.predictions.class_name(class)).into_owned();
        let classes = (
            input.file_row(mistake.row),
            name(mistake.label),
            name(mistake.predicted),
        );
        table.write(
            Some(mistake.row),
            (
                classes,
                mistake.confidence,
                mistake.label_probability,
                mistake.doubtful_label,
            ),
        )?;
    }
    Ok(table.csv.flush()?)
}

/// A CSV whose lines begin with the cells of some columns.
struct Lines<'a> {
    csv: csv::Writer<&'a mut dyn Write>,
    columns: &'a [Column],
}

impl<'a> Lines<'a> {
    fn new(out: &'a mut dyn Write, columns: &'a [Column]) -> Self {
        let csv = csv::WriterBuilder::new()
            .has_headers(false)
            .from_writer(out);
        Self { csv, columns }
    }

    /// Writes a row, or else the header.
    fn write(&mut self, row: Option<usize>, rest: impl Serialize) -> io::Result<()> {
        let cells = self.columns.iter().map(|(heading, cells)| match row {
            Some(row) => cells.get(row).map_or("", String::as_str),
            None => heading,
        });
        Ok(self
            .csv
            .serialize((cells.map(spreadsheet_text).collect::<Vec<_>>(), rest))?)
    }
}
