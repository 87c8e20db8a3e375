//! Measuring a new model, giving it its rule, and deciding whether it takes the place of an earlier one.

use vwci_eval::files::write_mistakes_csv;
use vwci_eval::{
    FitMethod, FitResult, Fitted, FittedRule, Input, Mistake, Shown, ThresholdRequest,
    ThresholdResult, doubtful, mistakes,
};
use vwci_metrics::{Rule, RuleEffect};
use vwci_report::RenderPage;
use vwci_run::folder::Findings;
use vwci_run::{RunFolder, Runs, Split};

use crate::{Error, Result};

/// What the user asks of the model that is saved.
pub(crate) struct Terms {
    pub promise: Option<ThresholdRequest>,
    /// Whether the folder has a sound rule now, which only a sound one may replace.
    pub guards_earlier: bool,
}

impl Terms {
    /// Measures `run`, and has `save` store what was found.
    pub fn conclude(
        &self,
        run: &RunFolder,
        method: Option<FitMethod>,
        save: impl FnOnce(&Findings<'_>) -> vwci_run::Result<RunFolder>,
    ) -> Result<FitResult> {
        let runs = Runs::from(run.clone());
        let is_optimistic = method
            .as_ref()
            .is_some_and(|method| method.folds.optimistic);
        let (rule, threshold) = self.rule(&runs, is_optimistic)?.unzip();
        let (held_out, _) = runs.named_rows(Split::Validation)?;
        let doubtful = doubtful(&mistakes(&held_out.predictions));
        let named = rule.clone().map(|rule| Fitted {
            file: Some("the run's own rule".to_owned()),
            ..rule
        });
        let evaluation = runs.evaluate_fit(named, Shown::first(&doubtful, &held_out))?;
        let tested = threshold.as_ref().and_then(|found| found.test);
        let is_broken = tested.is_some_and(|effect| effect.broken);
        let mut result = FitResult {
            metrics: run.metrics().clone(),
            tested: run.has_test_rows(),
            held_out: run.metrics().validation.clone(),
            rule: evaluation.rule.as_ref().map(|rule| FittedRule {
                effect: RuleEffect {
                    broken: is_broken,
                    ..rule.effect
                },
                promise: rule.promise,
            }),
            strangers: evaluation.strangers,
            doubtful_labels: doubtful.len(),
            coverage_if_mended: self.coverage_without(&doubtful, &held_out)?,
            method,
            run: run.path().display().to_string(),
            report: None,
            doubtful_table: None,
            digest: None,
            threshold,
            evaluation,
        };
        if self.guards_earlier
            && result
                .rule
                .is_some_and(|rule| rule.promise.threshold.is_none())
        {
            let fault = if is_broken {
                "is broken on the test photos"
            } else {
                "answers nothing"
            };
            let result = Box::new(result);
            return Err(Error::EarlierKept { fault, result });
        }

        let mut table = Vec::new();
        write_mistakes_csv(&mut table, &doubtful, &held_out)?;
        let saved = save(&Findings {
            rule: rule.as_ref(),
            page: &result.to_report()?.to_html()?,
            doubtful_labels: &table,
        })?;
        result.report = Some(saved.report_path().display().to_string());
        result.doubtful_table = Some(saved.doubtful_labels_path().display().to_string());
        result.digest = Some(saved.digest()?);
        if is_broken {
            return Err(Error::Broken(Box::new(result)));
        }
        Ok(result)
    }

    /// A rule from held-out rows that are known to be too easy is withdrawn.
    fn rule(
        &self,
        runs: &Runs,
        is_optimistic: bool,
    ) -> Result<Option<(Fitted<Rule>, ThresholdResult)>> {
        let Some(promise) = &self.promise else {
            return Ok(None);
        };
        let (mut rule, mut found) = runs.fit_rule(promise)?;
        if is_optimistic && found.promise.threshold.is_some() {
            rule.value = rule.value.withdrawn();
            found.promise = rule.value.promise();
            found.class_thresholds.clear();
            found.test = None;
        }
        Ok(Some((rule, found)))
    }

    fn coverage_without(&self, doubtful: &[Mistake], held_out: &Input) -> Result<Option<f64>> {
        let Some(promise) = self.promise.as_ref().filter(|_| !doubtful.is_empty()) else {
            return Ok(None);
        };
        let mut is_kept = vec![true; held_out.predictions.rows()];
        doubtful
            .iter()
            .for_each(|mistake| is_kept[mistake.row] = false);
        let kept = (0..is_kept.len()).filter(|&row| is_kept[row]);
        let Ok(rows) = held_out.predictions.select(kept) else {
            return Ok(None);
        };
        let (_, found) = promise.run(&Input::new(&held_out.source, rows), None)?;
        Ok(Some(found.promise.coverage))
    }
}
