//! Measuring a new model, giving it its rule, and deciding whether it takes the place of an earlier one.

use vwci_eval::{FitMethod, FitResult, Fitted, FittedRule, ThresholdRequest};
use vwci_metrics::Rule;
use vwci_report::RenderPage;
use vwci_run::{RunFolder, Runs};

use crate::{Error, Result};

/// What the user asks of the model that is saved.
pub(crate) struct Terms {
    pub promise: Option<ThresholdRequest>,
    /// Whether the folder has a sound rule now, which only a sound one may replace.
    pub guards_earlier: bool,
}

impl Terms {
    /// Measures `run`, and has `save` store its rule and its page.
    pub fn conclude(
        &self,
        run: &RunFolder,
        method: Option<FitMethod>,
        save: impl FnOnce(Option<&Fitted<Rule>>, &str) -> vwci_run::Result<RunFolder>,
    ) -> Result<FitResult> {
        let runs = Runs::from(run.clone());
        let fitted = self.promise.as_ref().map(|promise| runs.fit_rule(promise));
        let (rule, threshold) = fitted.transpose()?.unzip();
        let named = rule.clone().map(|rule| Fitted {
            file: Some("the run's own rule".to_owned()),
            ..rule
        });
        let evaluation = runs.evaluate_fit(named)?;
        let mut result = FitResult {
            metrics: run.metrics().clone(),
            tested: run.has_test_rows(),
            held_out: run.metrics().validation.clone(),
            rule: evaluation.rule.as_ref().map(|rule| FittedRule {
                effect: rule.effect,
                promise: rule.promise,
            }),
            strangers: evaluation.strangers,
            method,
            run: run.path().display().to_string(),
            report: None,
            digest: None,
            threshold,
            evaluation,
        };
        if self.guards_earlier
            && let Some(fault) = fault(&result)
        {
            let result = Box::new(result);
            return Err(Error::EarlierKept { fault, result });
        }
        let saved = save(rule.as_ref(), &result.to_report()?.to_html()?)?;
        result.report = Some(saved.report_path().display().to_string());
        result.digest = Some(saved.digest()?);
        Ok(result)
    }
}

fn fault(result: &FitResult) -> Option<&'static str> {
    let rule = result.rule?;
    if rule.promise.threshold.is_none() {
        Some("answers nothing")
    } else if result.tested && rule.effect.broken {
        Some("is broken on the test photos")
    } else {
        None
    }
}
