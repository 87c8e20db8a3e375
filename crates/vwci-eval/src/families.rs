//! Finding the column, such as `patient`, whose rows are right or wrong together.

use std::collections::HashMap;

use vwci_metrics::Predictions;

use crate::error::Result;
use crate::input::{Context, Input};
use crate::number::{count, counted};

/// A column with fewer values says what kind a row is, and not whom it is from.
const FEWEST_FAMILIES: usize = 5;
/// Among this many of an identifier, any correlation counts. Elsewhere only a strong one does, since a site or
/// an age may merely make rows harder.
const MANY_FAMILIES: usize = 20;
const STRONG_CORRELATION: f64 = 0.2;
/// A correlation must stand out from noise by so many standard deviations.
const DEVIATIONS: f64 = 3.5;

impl Input {
    /// The predictions with their groups: those that were given, or else those of the column whose rows
    /// err together most, of which the user is warned.
    pub(crate) fn with_families(&self, context: &mut Context) -> Result<Predictions> {
        let rows = &self.predictions;
        if self.is_independent || rows.has_named_groups() {
            return Ok(rows.clone());
        }
        let mut values = None;
        let mut found = Vec::new();
        let columns = self.identifiers.iter().chain(&self.others);
        for (place, (heading, cells)) in columns.enumerate() {
            let families = Families::of(cells);
            let is_identifier = place < self.identifiers.len();
            if cells.len() == rows.rows()
                && (FEWEST_FAMILIES..rows.rows()).contains(&families.count)
                && families.go_together(values.get_or_insert_with(|| ease(rows)), is_identifier)
            {
                found.push((families.count, heading, cells));
            }
        }
        let Some((families, heading, cells)) = found.into_iter().min_by_key(|found| found.0) else {
            return Ok(rows.clone());
        };
        context.warnings.push(format!(
            "{}: rows with the same {heading:?} are right or wrong together, so its {} count as {} groups",
            self.source,
            counted(cells.len(), "row"),
            count(families),
        ));
        Ok(rows.clone().with_groups(cells)?)
    }
}

struct Families {
    of_row: Vec<usize>,
    count: usize,
}

impl Families {
    fn of(cells: &[String]) -> Self {
        let mut numbers = HashMap::new();
        let mut of_row = Vec::with_capacity(cells.len());
        for cell in cells {
            let next = numbers.len();
            of_row.push(*numbers.entry(cell).or_insert(next));
        }
        let count = numbers.len();
        Self { of_row, count }
    }

    /// A one-way analysis of variance of `values`, whose mean is 0.
    fn go_together(&self, values: &[f64], is_identifier: bool) -> bool {
        let mut sums = vec![0.0; self.count];
        let mut sizes = vec![0.0; self.count];
        for (&family, value) in self.of_row.iter().zip(values) {
            sums[family] += value;
            sizes[family] += 1.0;
        }
        let rows = values.len() as f64;
        let families = self.count as f64;
        let total: f64 = values.iter().map(|value| value * value).sum();
        let between: f64 = sums
            .iter()
            .zip(&sizes)
            .map(|(sum, size)| sum * sum / size)
            .sum();
        let within = (total - between).max(1e-12);
        let ratio = (between / (families - 1.0)) / (within / (rows - families));
        let correlation = (ratio - 1.0) / (ratio + rows / families - 1.0);
        // Paulson's normal approximation to the F distribution.
        let upper = 2.0 / (9.0 * (families - 1.0));
        let lower = 2.0 / (9.0 * (rows - families));
        let root = ratio.cbrt();
        let deviations =
            ((1.0 - lower) * root - (1.0 - upper)) / (upper + lower * root * root).sqrt();
        deviations > DEVIATIONS
            && ((is_identifier && self.count >= MANY_FAMILIES) || correlation > STRONG_CORRELATION)
    }
}

/// Each row's rank from the surest mistake to the surest right answer, less the mean rank of its label's
/// rows. So a column that only spells the label out is no family.
fn ease(rows: &Predictions) -> Vec<f64> {
    let outcomes = rows.outcomes();
    let signed = |row: usize| {
        let sign = if outcomes[row].is_correct() {
            1.0
        } else {
            -1.0
        };
        sign * outcomes[row].confidence()
    };
    let mut sorted: Vec<f64> = (0..outcomes.len()).map(signed).collect();
    sorted.sort_by(f64::total_cmp);
    let rank = |row: usize| sorted.partition_point(|&other| other < signed(row)) as f64;
    let mut ranks: Vec<f64> = (0..outcomes.len()).map(rank).collect();
    let mut labels = HashMap::<usize, (f64, f64)>::new();
    for (outcome, rank) in outcomes.iter().zip(&ranks) {
        let (sum, size) = labels.entry(outcome.label()).or_default();
        *sum += rank;
        *size += 1.0;
    }
    for (outcome, rank) in outcomes.iter().zip(&mut ranks) {
        let (sum, size) = labels[&outcome.label()];
        *rank -= sum / size;
    }
    ranks
}
