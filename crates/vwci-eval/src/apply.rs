//! What is to be done with new rows, which need no labels?

use serde::{Deserialize, Serialize};
use serde_json::json;
use vwci_metrics::{Calibrator, Conformal, Predictions, Rule};

use crate::error::{Error, Result};
use crate::fitted::Fitted;
use crate::input::{Column, Context, Input};
use crate::number::counted;

/// Takes new scores through what was fitted: first a calibrator, then a prior, then a decision.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ApplyRequest {
    /// Calibrates the scores.
    pub calibrator: Option<Fitted<Calibrator>>,
    /// Answers or abstains by this rule, after the calibrator that it holds.
    pub rule: Option<Fitted<Rule>>,
    /// Adds each row's set of classes.
    pub conformal: Option<Fitted<Conformal>>,
    /// Adjusts the probabilities to the class shares of these rows.
    pub prior: Option<Prior>,
    /// The class shares that the scores assume: by default the calibrator's, or else equal ones.
    pub old_prior: Option<Vec<f64>>,
    /// Takes the decision of least expected cost.
    pub costs: Option<Costs>,
}

/// The class shares of new rows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Prior {
    /// One share for each class.
    Known(Vec<f64>),
    /// To be estimated from the rows themselves.
    Estimate,
}

/// The names of some decisions, and for each true class what each of them costs.
pub type Costs = (Vec<String>, Vec<Vec<f64>>);

/// What was done: the JSON of `vwci apply`, with each row's results beside it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Applied {
    /// The number of rows.
    pub rows: usize,
    /// The number of classes.
    pub classes: usize,
    /// The class shares that the probabilities were adjusted to.
    pub prior: Option<Vec<f64>>,
    /// The class shares that they assumed before.
    pub old_prior: Option<Vec<f64>>,
    /// The number of rows that the rule did not answer.
    pub abstained: Option<usize>,
    /// The mean expected cost of the decisions.
    pub expected_cost: Option<f64>,
    /// The mean number of classes in a set.
    pub mean_size: Option<f64>,
    /// Where the caller saved the rows.
    pub out: Option<String>,
    /// What is not in the JSON. Its one plotted entry has the final probabilities.
    #[serde(skip)]
    pub context: Context,
    /// Each row's decision, by the rule or by the costs; `None` where the rule abstains.
    #[serde(skip)]
    pub decisions: Vec<Option<String>>,
    /// Each decision's expected cost.
    #[serde(skip)]
    pub expected_costs: Vec<f64>,
    /// Each row's set, likeliest class first.
    #[serde(skip)]
    pub sets: Vec<Vec<usize>>,
}

impl Applied {
    /// What was decided for each row, as the columns `decision`, `expected_cost`, `set_size` and `set`.
    /// A set is a JSON list of the classes of `named`, since a name can hold any separator.
    pub fn columns(&self, named: &Predictions) -> Vec<Column> {
        let names = |set: &Vec<usize>| {
            json!(Vec::from_iter(
                set.iter().map(|&class| named.class_name(class))
            ))
            .to_string()
        };
        let columns: [(_, Vec<String>); 4] = [
            (
                "decision",
                self.decisions
                    .iter()
                    .cloned()
                    .map(Option::unwrap_or_default)
                    .collect(),
            ),
            (
                "expected_cost",
                self.expected_costs.iter().map(f64::to_string).collect(),
            ),
            (
                "set_size",
                self.sets.iter().map(|set| set.len().to_string()).collect(),
            ),
            ("set", self.sets.iter().map(names).collect()),
        ];
        let filled = columns.into_iter().filter(|(_, cells)| !cells.is_empty());
        filled
            .map(|(heading, cells)| (heading.into(), cells))
            .collect()
    }
}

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
            prior: None,
            old_prior: None,
            abstained: None,
            expected_cost: None,
            mean_size: None,
            out: None,
            context: Context::of(input),
            decisions: Vec::new(),
            expected_costs: Vec::new(),
            sets: Vec::new(),
        };
        let mut rows = self.calibrate(input, &mut result.context)?;
        if let Some(prior) = &self.prior {
            let old = self.old_prior(&rows, &mut result.context);
            let new = match prior {
                Prior::Known(shares) => shares.clone(),
                Prior::Estimate => rows.estimate_prior(&old)?,
            };
            rows = rows
                .with_prior(&old, &new)
                .map_err(Error::step("cannot apply the prior"))?;
            (result.prior, result.old_prior) = (Some(new), Some(old));
        }
        if let Some(rule) = &self.rule {
            let outcomes = rows.outcomes().iter();
            let answers = outcomes.map(|row| {
                rule.value
                    .answers(row.confidence())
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
        let (rows, classes) = (
            counted(input.predictions.rows(), "row"),
            input.predictions.classes(),
        );
        context.notes.push(format!(
            "Calibrated {rows} of {classes} classes with {}.",
            calibrator.describe()
        ));
        calibrator.apply(&input.predictions)
    }

    fn old_prior(&self, rows: &Predictions, context: &mut Context) -> Vec<f64> {
        let stored = self
            .calibrator
            .as_ref()
            .and_then(|calibrator| calibrator.fitted_on.prior.clone());
        self.old_prior.clone().or(stored).unwrap_or_else(|| {
            let warning = "the scores are taken to be calibrated for equal class shares; if they aren't, give --old-prior, or a new calibrator from `vwci calibrate`";
            context.warnings.push(warning.into());
            vec![1.0 / rows.classes() as f64; rows.classes()]
        })
    }

    fn sets(
        &self,
        conformal: &Fitted<Conformal>,
        input: &Input,
        context: &mut Context,
    ) -> Result<Vec<Vec<usize>>> {
        let (rows, failure) = (&input.predictions, || {
            Error::step(format!("cannot apply {}", conformal.name()))
        });
        let names = conformal.value.class_names().unwrap_or_default();
        let sets = conformal.value.sets_of(rows).map_err(failure())?;
        rows.check_class_names(names).map_err(failure())?;
        context
            .warnings
            .extend(conformal.scarcity_warning(|class| rows.class_name(class).into()));
        match (&self.prior, conformal.value.class_thresholds()) {
            (None, _) => context.warnings.extend(conformal.warning(input)),
            (Some(_), []) => context.warnings.push("with other class shares, only sets from `vwci conformal --per-class` keep their coverage".into()),
            _ => {}
        }
        Ok(sets)
    }
}
