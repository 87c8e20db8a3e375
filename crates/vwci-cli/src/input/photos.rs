//! The image files behind a run's rows.

use vwci_eval::Column;
use vwci_run::{Runs, Split};

use crate::output;

/// The column `file` for some of the runs' rows, if they are photos that can still be found.
pub fn file_column(runs: &Runs, rows: Split) -> Option<Column> {
    let files = runs.image_files(rows).unwrap_or_else(|error| {
        output::warn(format_args!("the photos' files are left out: {error}"));
        None
    });
    files.map(|files| ("file".into(), files))
}
