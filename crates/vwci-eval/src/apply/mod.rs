//! What is to be done with new rows, which need no labels?

mod result;

use vwci_metrics::{Calibrator, Conformal, Predictions, Rule};

pub use self::result::Applied;
use crate::error::{Error, Result};
use crate::fitted::Fitted;
use crate::input::{Context, Input};
use crate::number::counted;

/// Takes new scores through what was fitted: first a calibrator, then a prior, then a decision.
#[derive(Clone, Debug, Default)]
pub struct ApplyRequest {
    /// Calibrates the scores.
    pub calibrator: Option<Fitted<Calibrator>>,
    /// Answers or abstains by this rule, after the calibrator that it holds.
    pub rule: Option<Fitted<Rule>>,
    /// Adds each row's set of classes.
    pub conformal: Option<Fitted<Conformal>>,
    /// Adjusts the probabilities to the class shares of these rows.
    pub prior: Option<Prior>,
    /// The class shares that the scores assume: by default the calibrator's.
    pub old_prior: Option<Vec<f64>>,
    /// Takes the decision of least expected cost.
    pub costs: Option<Costs>,
}

/// The class shares of new rows.
#[derive(Clone, Debug)]
pub enum Prior {
    /// One share for each class.
    Known(Vec<f64>),
    /// To be estimated from the rows themselves.
    Estimate,
}

/// The names of some decisions, and for each true class what each of them costs.
pub type Costs = (Vec<String>, Vec<Vec<f64>>);

impl ApplyRequest {
    /// Gives the final probabilities of `input`, whose labels play no part, and what was decided.
    pub fn run(&self, input: &Input) -> Result<(Predictions, Applied)> {
        if self.rule.is_some() && (self.prior.is_some() || self.costs.is_some()) {
            let problem = "a rule promises nothing once a prior or costs change the answers; use one or the other";
            return Err(Error::Unsuited(problem.into()));
        }
        let mut result = Applied {
            rows: input.predictions.rows(),
            classes: input.predictions.classes(),
            context: Context::of(input),
            ..Applied::default()
        };
        let mut rows = self.calibrate(input, &mut result.context)?;
        if let Some(prior) = &self.prior {
            let old = self.old_prior()?;
            let new = match prior {
                Prior::Known(shares) => shares.clone(),
                Prior::Estimate => rows.estimate_prior(&old)?,
            };
            rows = rows
                .with_prior(&old, &new)
                .map_err(Error::step("cannot apply the prior"))?;
            result.prior = Some(new);
            result.old_prior = Some(old);
        }
        if let Some(rule) = &self.rule {
            let outcomes = rows.outcomes().iter();
            let answers = outcomes.map(|row| {
                rule.value
                    .answers_class(row.predicted(), row.confidence())
                    .then(|| rows.class_name(row.predicted()).into())
            });
            result.decisions = answers.collect();
            result.abstained = Some(
                result
                    .decisions
                    .iter()
                    .filter(|answer| answer.is_none())
                    .count(),
            );
        }
        if let Some((names, costs)) = &self.costs {
            let name = |decision: usize| {
                names
                    .get(decision)
                    .map_or(decision.to_string(), String::clone)
            };
            let decided = rows
                .decide(costs)
                .map_err(Error::step("cannot apply the costs"))?;
            (result.decisions, result.expected_costs) = decided
                .into_iter()
                .map(|(decision, cost)| (Some(name(decision)), cost))
                .unzip();
            result.expected_cost =
                Some(result.expected_costs.iter().sum::<f64>() / result.rows as f64);
        }
        if let Some(conformal) = &self.conformal {
            result.sets = self.sets(conformal, input, &mut result.context)?;
            result.mean_size =
                Some(result.sets.iter().map(Vec::len).sum::<usize>() as f64 / result.rows as f64);
        }
        result.context.plot(&input.name, &rows);
        Ok((rows, result))
    }

    /// The names of the classes, if any of the fitted files knows them.
    pub fn class_names(&self) -> Option<&[String]> {
        let known = [
            self.rule.as_ref().and_then(|rule| rule.value.class_names()),
            self.calibrator
                .as_ref()
                .and_then(|calibrator| calibrator.value.class_names()),
            self.conformal
                .as_ref()
                .and_then(|conformal| conformal.value.class_names()),
        ];
        known.into_iter().flatten().next()
    }

    /// Gives the classes those names, where the scores have none of their own.
    pub fn named(&self, rows: Predictions) -> Predictions {
        let names = self.class_names().filter(|_| rows.class_names().is_none());
        names
            .and_then(|names| rows.clone().with_class_names(names.to_vec()).ok())
            .unwrap_or(rows)
    }

    fn calibrate(&self, input: &Input, context: &mut Context) -> Result<Predictions> {
        if let Some(rule) = &self.rule {
            context.warnings.extend(rule.warning(input));
            return rule.prepare(input, self.calibrator.as_ref(), context);
        }
        let Some(calibrator) = &self.calibrator else {
            return Ok(input.predictions.clone());
        };
        // Other class shares change the confidences, and a prior is the remedy.
        if self.prior.is_none() {
            context.warnings.extend(calibrator.warnings(input));
        } else {
            // A temperature suits any order of classes, but the shares that it recorded don't.
            let names = calibrator.value.class_names().unwrap_or_default();
            (input.predictions.check_class_names(names))
                .map_err(Error::step(format!("cannot apply {}", calibrator.name())))?;
        }
        let rows = counted(input.predictions.rows(), "row");
        let classes = input.predictions.classes();
        context.notes.push(format!(
            "Calibrated {rows} of {classes} classes with {}.",
            calibrator.describe()
        ));
        calibrator.apply(&input.predictions)
    }

    fn old_prior(&self) -> Result<Vec<f64>> {
        let calibrator = self.calibrator.as_ref();
        let stored = calibrator.and_then(|calibrator| calibrator.fitted_on.prior.clone());
        self.old_prior.clone().or(stored).ok_or_else(|| {
            let problem = "the class shares that the scores assume are not known; give those of the model's \
                training rows as --old-prior, or a new calibrator from `vwci calibrate`";
            Error::Unsuited(problem.into())
        })
    }

    fn sets(
        &self,
        conformal: &Fitted<Conformal>,
        input: &Input,
        context: &mut Context,
    ) -> Result<Vec<Vec<usize>>> {
        let rows = &input.predictions;
        let failure = || Error::step(format!("cannot apply {}", conformal.name()));
        let names = conformal.value.class_names().unwrap_or_default();
        let sets = conformal.value.sets_of(rows).map_err(failure())?;
        rows.check_class_names(names).map_err(failure())?;
        context
            .warnings
            .extend(conformal.scarcity_warning(|class| rows.class_name(class).into()));
        match (&self.prior, conformal.value.class_thresholds()) {
            (None, _) => context.warnings.extend(conformal.warning(input)),
            (Some(_), []) => {
                let problem = "with other class shares, only sets from `vwci conformal --per-class` keep their coverage";
                return Err(Error::Unsuited(problem.into()));
            }
            _ => {}
        }
        Ok(sets)
    }
}
