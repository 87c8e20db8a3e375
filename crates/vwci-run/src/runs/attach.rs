//! A classifier with the calibrator, the rule and the sets that are to go with it.

use vwci_eval::{Averaging, Fitted};
use vwci_metrics::{Calibrator, Conformal, Rule};

use super::open::Runs;
use crate::classifier::Classifier;
use crate::{Error, Result};

/// What was fitted for some runs, and is given beside them.
#[derive(Clone, Debug, Default)]
pub struct Attachments {
    /// Drops a run's own rule, whose promise it would void.
    pub calibrator: Option<Fitted<Calibrator>>,
    /// Takes the place of a run's own rule, and brings its own calibrator.
    pub rule: Option<Fitted<Rule>>,
    /// Adds a set of classes to each prediction.
    pub conformal: Option<Fitted<Conformal>>,
}

impl Attachments {
    /// The calibrator that the probabilities go through.
    pub fn calibrator_in_use(&self) -> Option<&Calibrator> {
        match &self.rule {
            Some(rule) => rule.value.calibrator(),
            None => self.calibrator.as_ref().map(|given| &given.value),
        }
    }
}

impl Runs {
    /// A lone run's [own rule](crate::RunFolder::rule), and a warning in its place if
    /// another calibrator voids it.
    pub fn own_rule(&self, has_calibrator: bool) -> Result<(Option<Fitted<Rule>>, Option<String>)> {
        let rule = match &self.runs[..] {
            [run] => run.rule()?,
            _ => None,
        };
        if has_calibrator && rule.is_some() {
            let warning =
                "the run's own rule doesn't hold after another calibrator, so it is left out";
            return Ok((None, Some(warning.to_owned())));
        }
        Ok((rule, None))
    }

    /// Loads the models and attaches what is `given`, with warnings for the user. A rule for another
    /// model is refused.
    pub fn classifier_with(&self, given: &Attachments) -> Result<(Classifier, Vec<String>)> {
        let mut classifier = self.classifier()?;
        let mut warnings = Vec::new();
        let averaging = Some(Averaging {
            runs: self.runs.len(),
            passes: None,
        });
        if let Some(rule) = &given.rule {
            classifier = classifier
                .with_rule(rule.value.clone())
                .map_err(cannot_apply(rule))?;
            let calibrator = given.calibrator.as_ref().map(|given| &given.value);
            rule.check(averaging, self.model().as_deref(), calibrator)?;
            warnings.extend(rule.empty_warning());
        } else {
            let (own, left_out) = self.own_rule(given.calibrator.is_some())?;
            warnings.extend(own.and_then(|rule| rule.empty_warning()));
            warnings.extend(left_out);
            if let Some(calibrator) = &given.calibrator {
                classifier = classifier
                    .without_rule()
                    .with_calibrator(calibrator.value.clone())
                    .map_err(cannot_apply(calibrator))?;
                warnings.extend(calibrator.model_warning(averaging, self.model().as_deref()));
            }
        }
        if let Some(conformal) = &given.conformal {
            classifier = classifier
                .with_conformal(conformal.value.clone())
                .map_err(cannot_apply(conformal))?;
            warnings.extend(conformal.model_warning(averaging, self.model().as_deref()));
            let name = |class: usize| classifier.class_names()[class].clone();
            warnings.extend(conformal.scarcity_warning(name));
        }
        Ok((classifier, warnings))
    }
}

fn cannot_apply<T>(fitted: &Fitted<T>) -> impl Fn(Error) -> Error {
    |error| match &fitted.file {
        Some(name) => Error::CannotApply {
            name: name.clone(),
            source: Box::new(error),
        },
        None => error,
    }
}
