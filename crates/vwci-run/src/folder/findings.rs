//! What a fit adds to its model, once that has been measured.

use std::fs;
use std::path::Path;

use vwci_eval::Fitted;
use vwci_metrics::Rule;

use super::current::unless_absent;
use super::files::{DOUBTS, REPORT, RULE, write_atomically};
use crate::{Error, Result};

/// The rule, the page and the doubtful labels of a fit.
pub struct Findings<'a> {
    /// The rule that goes with the run unasked.
    pub rule: Option<&'a Fitted<Rule>>,
    /// As HTML.
    pub page: &'a str,
    /// As CSV.
    pub doubtful_labels: &'a [u8],
}

impl Findings<'_> {
    pub(super) fn write(&self, folder: &Path) -> Result<()> {
        let path = folder.join(RULE);
        match self.rule {
            Some(rule) => write_atomically(&path, rule.to_json())?,
            None => unless_absent(fs::remove_file(&path)).map_err(Error::io("remove", &path))?,
        }
        write_atomically(folder.join(DOUBTS), self.doubtful_labels)?;
        write_atomically(folder.join(REPORT), self.page)
    }
}
