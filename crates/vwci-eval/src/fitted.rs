//! Calibrators, conformal predictors and rules with what they were fitted on, and their files.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};
use vwci_metrics::{CalibrationPlan, Calibrator, Conformal, Method, Predictions, Rule};

use crate::error::{Error, Result};
use crate::input::{Averaging, Context, Input};
use crate::number::significant;
use crate::provenance::Provenance;

/// Far above a matrix calibrator for a thousand classes.
const MAX_BYTES: u64 = 256 << 20;

/// A [`Calibrator`], a [`Conformal`] predictor or a [`Rule`].
#[derive(Clone, Debug)]
pub struct Fitted<T> {
    /// The calibrator, predictor or rule.
    pub value: T,
    /// What is known of the rows that it was fitted on.
    pub fitted_on: Provenance,
    /// The file that it was read from.
    pub file: Option<String>,
}

impl<T> Fitted<T> {
    /// One that is in no file, and of whose rows nothing is known.
    pub fn new(value: T) -> Self {
        Self {
            value,
            fitted_on: Provenance::default(),
            file: None,
        }
    }

    pub(crate) fn on(held_out: &Input, value: T) -> Self {
        Self {
            fitted_on: Provenance::of(held_out),
            ..Self::new(value)
        }
    }

    /// What messages call it.
    pub fn name(&self) -> &str {
        self.file.as_deref().unwrap_or("the fit")
    }

    /// A warning if it was fitted on another model, or on another kind of mean.
    pub fn model_warning(
        &self,
        averaging: Option<Averaging>,
        model: Option<&str>,
    ) -> Option<String> {
        let [then, now] = self.fitted_on.other_model(averaging, model)?;
        Some(format!(
            "{} was fitted on {then}, and may do harm to {now}; fit it again",
            self.name()
        ))
    }

    /// The same for `input`. A file doesn't say which model made it, so its confidences are compared too.
    pub fn warning(&self, input: &Input) -> Option<String> {
        self.model_warning(input.averaging, input.model.as_deref())
            .or_else(|| {
                let name = self.name();
                let unlike = self.fitted_on.unlike_rows(&input.predictions)?;
                let causes = if self.knows_models(input) {
                    "the data have changed"
                } else {
                    "they are another model's, or the data have changed"
                };
                Some(format!(
                    "{name} was fitted on {unlike}; {causes}, so it may not hold for them"
                ))
            })
    }

    /// For rows that it won't be used on, whose confidences matter only as a sign of another model.
    pub(crate) fn reference_warning(&self, reference: &Input) -> Option<String> {
        if self.knows_models(reference) {
            return self.model_warning(reference.averaging, reference.model.as_deref());
        }
        self.warning(reference)
    }

    fn knows_models(&self, input: &Input) -> bool {
        input.model.is_some() && self.fitted_on.model.is_some()
    }

    /// Such as "rule.json, fitted on val.npy".
    pub(crate) fn origin(&self) -> String {
        let on = self
            .fitted_on
            .name
            .as_ref()
            .map(|name| format!(", fitted on held-out rows of {name}"));
        self.name().to_owned() + &on.unwrap_or_default()
    }

    fn stamp(&self, json: String) -> String {
        let Ok(mut file) = json.parse::<Value>() else {
            return json;
        };
        file["fitted_on"] = json!(self.fitted_on);
        format!("{file:#}\n")
    }

    /// Reads what a `to_json` of this type wrote. `parse` is the value's own `from_json`.
    pub fn from_json(text: &str, parse: fn(&str) -> vwci_metrics::Result<T>) -> Result<Self> {
        #[derive(Deserialize)]
        struct Stamp {
            fitted_on: Provenance,
        }
        let stamp = serde_json::from_str::<Stamp>(text.trim_start_matches('\u{feff}'));
        Ok(Self {
            fitted_on: stamp.map(|stamp| stamp.fitted_on).unwrap_or_default(),
            ..Self::new(parse(text)?)
        })
    }

    fn read(
        path: &Path,
        command: &str,
        parse: fn(&str) -> vwci_metrics::Result<T>,
    ) -> Result<Self> {
        let advice = format!("give the JSON file that `vwci {command}` wrote");
        let read = || -> Result<Self, Box<dyn std::error::Error>> {
            let file = File::open(path)?;
            let mut bytes = Vec::new();
            if file.metadata()?.len() > MAX_BYTES {
                return Err(format!("it is over {} MiB; {advice}", MAX_BYTES >> 20).into());
            }
            file.take(MAX_BYTES).read_to_end(&mut bytes)?;
            let text =
                str::from_utf8(&bytes).map_err(|_| format!("it is not UTF-8 text; {advice}"))?;
            Ok(Self {
                file: Some(path.display().to_string()),
                ..Self::from_json(text, parse)?
            })
        };
        read().map_err(|problem| Error::Stored {
            path: path.into(),
            problem: problem.to_string(),
        })
    }
}

impl Fitted<Calibrator> {
    /// Reads what [`Self::to_json`] wrote.
    pub fn read_calibrator(path: &Path) -> Result<Self> {
        Self::read(path, "calibrate", Calibrator::from_json)
    }

    /// The file that `vwci calibrate` saves.
    pub fn to_json(&self) -> String {
        self.stamp(self.value.to_json())
    }

    /// The calibrated predictions.
    pub fn apply(&self, predictions: &Predictions) -> Result<Predictions> {
        (self.value.apply(predictions))
            .map_err(Error::step(format!("cannot apply {}", self.name())))
    }

    /// [`Self::warning`], and a warning of other classes, which a temperature doesn't refuse.
    pub fn warnings(&self, input: &Input) -> Vec<String> {
        let classes = self.class_warning(input);
        classes.into_iter().chain(self.warning(input)).collect()
    }

    pub(crate) fn class_warning(&self, input: &Input) -> Option<String> {
        let names = self.value.class_names().unwrap_or_default();
        let error = input.predictions.check_class_names(names).err()?;
        matches!(error, vwci_metrics::Error::OtherClass { .. })
            .then(|| format!("{} was fitted for other classes: {error}", self.name()))
    }

    /// The calibrated rows for a guarantee to rest on. The rows that it was fitted on would flatter it, so each
    /// of those is calibrated by a fit on the others. A temperature, being one number, needs no such care.
    pub(crate) fn apply_fairly(
        &self,
        rows: &Predictions,
        context: &mut Context,
    ) -> Result<Predictions> {
        let method = self.value.method();
        if method == Method::Temperature || !self.fitted_on.is_of(rows) {
            return self.apply(rows);
        }
        let name = self.name();
        // Each fold's curve has other steps, so no threshold would carry over.
        if matches!(method, Method::Isotonic | Method::Histogram) {
            return Err(Error::Unsuited(format!(
                "{name} was fitted on these same rows, which would void the guarantee; give other rows, or calibrate \
                 with --method structured"
            )));
        }
        context.notes.push(format!(
            "These are the rows of {name}, so each is calibrated by a fit on the others."
        ));
        let crossed = CalibrationPlan::new(method).cross_validate(rows);
        crossed.map_err(Error::step(format!("{name} was fitted on these same rows")))
    }

    /// Such as "a temperature of 2.16 from t.json".
    pub fn describe(&self) -> String {
        let from = self.file.as_ref().map(|file| format!(" from {file}"));
        describe_calibrator(self.value.method(), self.value.temperature())
            + &from.unwrap_or_default()
    }
}

impl Fitted<Conformal> {
    /// Reads what [`Self::to_json`] wrote.
    pub fn read_conformal(path: &Path) -> Result<Self> {
        Self::read(path, "conformal", Conformal::from_json)
    }

    /// The file that `vwci conformal` saves.
    pub fn to_json(&self) -> String {
        self.stamp(self.value.to_json())
    }

    /// Warnings of too few held-out rows for the coverage.
    pub fn scarcity_warning(&self, named: impl Fn(usize) -> String) -> Option<String> {
        let name = self.name();
        let thresholds = self.value.class_thresholds();
        if self.value.threshold().is_trivial() {
            return Some(format!(
                "{name} was fitted on too few rows for its coverage, so every set holds all classes"
            ));
        }
        let scarce: Vec<_> = (0..thresholds.len())
            .filter(|&class| thresholds[class].is_trivial())
            .collect();
        let first = named(*scarce.first()?);
        let classes = thresholds.len();
        Some(format!(
            "{} of the {classes} classes, such as {first:?}, have too few held-out rows for the coverage, \
             and so are in every set",
            scarce.len()
        ))
    }

    /// The set of each row of `new`, likeliest class first. It must be from the model behind `held_out`.
    pub fn sets(&self, new: &Input, held_out: &Input) -> Result<Vec<Vec<usize>>> {
        new.check_same_model(&held_out.predictions)?;
        (self.value.sets_of(&new.predictions)).map_err(Error::step(&new.source))
    }
}

impl Fitted<Rule> {
    /// Reads what [`Self::to_json`] wrote.
    pub fn read_rule(path: &Path) -> Result<Self> {
        Self::read(path, "threshold", Rule::from_json)
    }

    /// The file that `vwci threshold` saves.
    pub fn to_json(&self) -> String {
        self.stamp(self.value.to_json())
    }

    /// Refuses another model, another kind of mean, or a `calibrator` that is not the rule's own. The
    /// promise would be void.
    pub fn check(
        &self,
        averaging: Option<Averaging>,
        model: Option<&str>,
        calibrator: Option<&Calibrator>,
    ) -> Result<()> {
        let name = self.name();
        let problem = match (self.fitted_on.other_model(averaging, model), calibrator) {
            (Some([then, now]), _) => {
                format!("{name} was fitted on {then}, and promises nothing for {now}; fit it again")
            }
            (_, Some(given)) if self.value.calibrator() != Some(given) => format!(
                "{name} was not fitted with this calibrator, which would void its promise; leave the \
                 calibrator out, or give it to `vwci threshold` too"
            ),
            _ => return Ok(()),
        };
        Err(Error::Unsuited(problem))
    }

    /// A warning if it answers nothing.
    pub fn empty_warning(&self) -> Option<String> {
        let is_empty = self.value.promise().threshold.is_none();
        is_empty.then(|| {
            format!(
                "{} could promise nothing, so it answers nothing",
                self.name()
            )
        })
    }

    /// Checks it against `input`, and gives the predictions after its calibrator.
    pub(crate) fn prepare(
        &self,
        input: &Input,
        calibrator: Option<&Fitted<Calibrator>>,
        context: &mut Context,
    ) -> Result<Predictions> {
        self.check(
            input.averaging,
            input.model.as_deref(),
            calibrator.map(|given| &given.value),
        )?;
        context.warnings.extend(self.empty_warning());
        context
            .sources
            .push(format!("The rule is {}.", self.origin()));
        (self.value.calibrate(&input.predictions))
            .map_err(Error::step(format!("cannot apply {}", self.name())))
    }
}

/// "a temperature of 2.16", or "the isotonic calibrator".
pub fn describe_calibrator(method: Method, temperature: Option<f64>) -> String {
    match temperature {
        Some(temperature) => format!("a temperature of {}", significant(temperature)),
        None => format!("the {method} calibrator"),
    }
}
