//! Which column keeps rows in one fold.

use std::path::Path;

use vwci_eval::NO_GROUPS;
use vwci_eval::files::PredictionFile;
use vwci_files::quoted;
use vwci_metrics::read::Reader;

use crate::event::Observer;

/// `FILE:COLUMN` for the groups that were `given` beside the table `own`, or else for a column such as
/// `patient` in the table `searched`.
pub(crate) fn location(
    given: Option<&str>,
    own: &Path,
    searched: Option<&Path>,
    observer: &mut Observer<'_>,
) -> Option<String> {
    match given {
        Some(NO_GROUPS) => None,
        Some(given) => Some(PredictionFile::in_full(given, own)),
        None => {
            let table = searched?;
            let heading = Reader::new().family_column(table)?;
            announce(&heading, observer);
            Some(format!("{}:{heading}", table.display()))
        }
    }
}

pub(crate) fn announce(heading: &str, observer: &mut Observer<'_>) {
    observer.warn(&format!(
        "rows with the same {} are held out together, and count as one piece of evidence; --groups none turns \
         that off",
        quoted(heading)
    ));
}
