//! The scores among the columns of a table that is in memory.

use vwci_files::table::Table;

use super::error::Result;
use super::labels::Labels;
use super::scores;
use super::settings::Reader;
use crate::ScoreKind;

impl Reader {
    /// The places of the columns that would be taken as scores if `table` were a file. `label` is the
    /// place of any labels.
    pub fn score_columns_in(
        &self,
        table: &Table,
        kind: ScoreKind,
        label: Option<usize>,
    ) -> Result<Vec<usize>> {
        let rows: Vec<_> = (0..table.rows).collect();
        let labels = label
            .map(|place| Labels::read(table, &[place], &rows, None))
            .transpose()?;
        Ok(scores::choose(
            table,
            None,
            kind,
            label.as_slice(),
            labels.as_ref(),
        )?)
    }
}
