//! The rule that a run folder holds, and that goes with it unasked.

use std::fs;

use vwci_eval::{Fitted, ThresholdRequest, ThresholdResult};
use vwci_metrics::Rule;

use super::open::Runs;
use crate::folder::{RULE, write_atomically};
use crate::{FitFolder, FittedProbe, Result, Rows, RunFolder, ensemble_predictions};

impl RunFolder {
    /// Its own rule, if `vwci fit` was given an error rate to keep.
    pub fn rule(&self) -> Result<Option<Fitted<Rule>>> {
        let path = self.path().join(RULE);
        Ok(path
            .exists()
            .then(|| Fitted::read_rule(&path))
            .transpose()?)
    }

    /// Fits its own rule on its validation rows, or with no request removes it.
    pub fn set_rule(&self, request: Option<&ThresholdRequest>) -> Result<Option<ThresholdResult>> {
        let Some(request) = request else {
            let _ = fs::remove_file(self.path().join(RULE));
            return Ok(None);
        };
        let runs = Runs::of(vec![self.clone()]);
        let input = |rows| -> Result<_> {
            Ok(runs.describe(ensemble_predictions(&runs.runs, rows)?, rows, None))
        };
        let test = self
            .has_test_rows()
            .then(|| input(Rows::Test))
            .transpose()?;
        let (rule, result) = request.run(&input(Rows::Validation)?, test.as_ref())?;
        write_atomically(self.path().join(RULE), rule.to_json())?;
        Ok(Some(result))
    }
}

impl FitFolder<'_> {
    /// Saves the run, in place of any earlier fit, with the rule that `request` asks for.
    pub fn save(
        self,
        fit: &FittedProbe<'_>,
        request: Option<&ThresholdRequest>,
    ) -> Result<(RunFolder, Option<ThresholdResult>)> {
        let mut result = None;
        let run = self.write(fit, |run| run.set_rule(request).map(|found| result = found))?;
        Ok((run, result))
    }
}

impl Runs {
    /// A lone run's [own rule](RunFolder::rule).
    pub fn rule(&self) -> Result<Option<Fitted<Rule>>> {
        match &self.runs[..] {
            [run] => run.rule(),
            _ => Ok(None),
        }
    }

    /// The warning that goes with applying another calibrator, if there is such a rule.
    pub fn rule_left_out(&self) -> Result<Option<&'static str>> {
        let warning = "the run's own rule doesn't hold after another calibrator, so it is left out";
        Ok(self.rule()?.map(|_| warning))
    }
}
