//! The flags that give each row a group or a weight.

use std::path::PathBuf;

use anyhow::Result;
use vwci_eval::files::PredictionFile;
use vwci_eval::{Input, NO_GROUPS};
use vwci_run::{Runs, Sampling, Split};

use super::one::One;
use super::photos::file_column;
use super::source::{Reading, Source, explained, noted};
use crate::global::Global;
use crate::output;

#[derive(clap::Args)]
pub struct Beside {
    /// Each row's group, such as its patient or site: a file, FILE:COLUMN, a column beside the scores, or none
    #[arg(long, value_name = "F")]
    groups: Option<String>,
    /// How much each row counts, given in the same ways
    #[arg(long, value_name = "F")]
    weights: Option<String>,
}

impl Beside {
    fn given(&self) -> impl Iterator<Item = &String> {
        self.groups().into_iter().chain(&self.weights)
    }

    fn groups(&self) -> Option<&String> {
        self.groups.as_ref().filter(|&given| given != NO_GROUPS)
    }

    pub fn is_given(&self) -> bool {
        self.given().next().is_some()
    }

    /// The rows to fit on with their groups and weights and, for runs, their test rows.
    pub fn held_out(
        &self,
        input: &One,
        rows: Split,
        sampling: Sampling,
        global: &Global,
    ) -> Result<(Input, Option<Input>)> {
        let flag = (rows == Split::Train).then_some("--on-training-rows");
        let runs = input.runs(flag.or(sampling.passes.map(|_| "--passes")), global)?;
        let runs = match (runs, input.source()) {
            (Some(runs), _) => runs,
            (None, Source::File(file)) => {
                return Ok((self.read_with(&file, &input.reading)?, None));
            }
            (None, Source::Runs(_)) => return Err(output::usage("there is no run to fit on")),
        };
        let [held_out, test] = runs.held_out(rows, sampling)?;
        let held_out = self.of_run(held_out, &runs, rows, &input.reading)?;
        Ok((held_out, runs.has_test().then_some(test)))
    }

    /// Some of the runs' rows, with their groups and weights.
    pub fn of_run(
        &self,
        input: Input,
        runs: &Runs,
        rows: Split,
        reading: &Reading,
    ) -> Result<Input> {
        let mut input = noted(input);
        if self.is_given() {
            input.identifiers.extend(file_column(runs, rows));
            self.add_to(&mut input, reading)?;
        }
        Ok(input)
    }

    /// The files that no output may replace.
    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        self.given().map(|given| vwci_files::locate(given).0)
    }

    /// Reads a file of predictions, of which the groups and the weights may be columns.
    pub fn read_with(&self, file: &PredictionFile, reading: &Reading) -> Result<Input> {
        let own = vwci_files::locate(&file.file).0;
        let [groups, weights] = [self.groups(), self.weights.as_ref()]
            .map(|given| given.map(|given| PredictionFile::in_full(given, &own)));
        let aside = PredictionFile::columns_of(&own, groups.iter().chain(&weights));
        let mut input = file
            .read(&reading.reader().set_aside(aside))
            .map_err(explained)?;
        input.read_beside(&reading.reader(), groups.as_deref(), weights.as_deref())?;
        input.is_independent = self.groups.as_deref() == Some(NO_GROUPS);
        Ok(noted(input))
    }

    /// Adds them to a run's rows.
    pub fn add_to(&self, input: &mut Input, reading: &Reading) -> vwci_eval::Result<()> {
        let known = input.notes.len();
        let warned = input.warnings.len();
        input.read_beside(
            &reading.reader(),
            self.groups().map(String::as_str),
            self.weights.as_deref(),
        )?;
        output::note_all(&input.notes[known..]);
        output::warn_all(&input.warnings[warned..]);
        Ok(())
    }
}
