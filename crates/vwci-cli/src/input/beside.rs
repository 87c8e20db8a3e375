//! The flags that give each row a group or a weight.

use std::path::{Path, PathBuf};

use anyhow::Result;
use vwci_eval::Input;
use vwci_eval::files::PredictionFile;

use super::source::{Reading, explained, noted};
use crate::output;

#[derive(clap::Args)]
pub struct Beside {
    /// Each row's group, such as its patient or site: a file, FILE:COLUMN, or a column beside the scores
    #[arg(long, value_name = "F")]
    groups: Option<String>,
    /// How much each row counts, given in the same ways
    #[arg(long, value_name = "F")]
    weights: Option<String>,
}

impl Beside {
    fn given(&self) -> impl Iterator<Item = &String> {
        self.groups.iter().chain(&self.weights)
    }

    pub fn is_given(&self) -> bool {
        self.given().next().is_some()
    }

    /// The files that no output may replace.
    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        self.given().map(|given| PredictionFile::locate(given).0)
    }

    /// Reads a file of predictions, of which the groups and the weights may be columns.
    pub fn read_with(&self, file: &PredictionFile, reading: &Reading) -> Result<Input> {
        let own = PredictionFile::locate(&file.file).0;
        let in_full = |given: &String| {
            if PredictionFile::locate(given).0.exists() || given.contains(['/', '.']) {
                given.clone()
            } else {
                format!("{}:{given}", own.display())
            }
        };
        let [groups, weights] =
            [&self.groups, &self.weights].map(|given| given.as_ref().map(in_full));
        let is_own = |path: &Path| path.canonicalize().ok() == own.canonicalize().ok();
        let columns = groups
            .iter()
            .chain(&weights)
            .map(|given| PredictionFile::locate(given));
        let aside = columns
            .filter(|(path, _)| is_own(path))
            .filter_map(|(_, key)| key.map(String::from));
        let mut input = file
            .read(&reading.reader().set_aside(aside))
            .map_err(explained)?;
        input.read_beside(&reading.reader(), groups.as_deref(), weights.as_deref())?;
        Ok(noted(input))
    }

    /// Adds them to a run's rows.
    pub fn add_to(&self, input: &mut Input, reading: &Reading) -> vwci_eval::Result<()> {
        let known = input.notes.len();
        let warned = input.warnings.len();
        input.read_beside(
            &reading.reader(),
            self.groups.as_deref(),
            self.weights.as_deref(),
        )?;
        output::note_all(&input.notes[known..]);
        output::warn_all(&input.warnings[warned..]);
        Ok(())
    }
}
