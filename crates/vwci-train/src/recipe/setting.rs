//! What can be declared about a setting.

use std::fmt::Display;
use std::ops::{Bound, RangeBounds};
use std::path::PathBuf;

use serde::Serialize;
use toml::Value;

use super::losses::{Loss, spelling};
use crate::error::describe_range;
use crate::{Error, Result};

/// The type of a setting's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `true` or `false`.
    Switch,
    /// A whole number of 0 or more.
    Count,
    /// A list of those.
    Counts,
    /// Any number.
    Number,
    /// A number that a flag may also give as a percentage.
    Share,
    /// A name or a path.
    Text,
}

/// Whether a run that starts from another takes a setting from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Inherited {
    /// It does.
    Always,
    /// It does unless the setting with this key is changed.
    WithSame(&'static str),
    /// It doesn't.
    Never,
}

/// A type that a recipe's field may have.
pub(super) trait Field {
    const KIND: Kind;
    const VALUE_NAME: &str;
}

macro_rules! fields {
    ($($type:ty: $kind:ident $name:literal,)*) => {$(
        impl Field for $type {
            const KIND: Kind = Kind::$kind;
            const VALUE_NAME: &str = $name;
        }
    )*};
}

fields! {
    bool: Switch "BOOL", usize: Count "N", u64: Count "N", Vec<usize>: Counts "N,N", f64: Number "X",
    String: Text "NAME", PathBuf: Text "PATH",
}

/// A value that TOML can't hold becomes the reason why, which no range contains.
pub(super) fn to_value(value: impl Serialize) -> Value {
    Value::try_from(value).unwrap_or_else(|error| error.to_string().into())
}

type DefaultOf<R> = Box<dyn Fn(&R) -> Option<Value> + Send + Sync>;

/// One setting of the recipe `R`: see [`Recipe::settings`](crate::Recipe::settings).
pub struct Setting<R> {
    /// Its key in TOML, which is also its flag.
    pub key: String,
    /// What it means, with the losses that it belongs to.
    pub help: String,
    /// The group that it is listed under.
    pub heading: &'static str,
    /// What stands for its value in a usage line.
    pub value_name: &'static str,
    /// The type of its value.
    pub kind: Kind,
    /// Its default, in words.
    pub default: Option<String>,
    /// The names that it may be. Empty if it isn't a choice.
    pub choices: Vec<String>,
    /// The numbers that it may be.
    pub range: (Bound<f64>, Bound<f64>),
    /// Whether `init` takes it from a run.
    pub inherited: Inherited,
    /// Whether it decides what one step computes, so that a [`Bench`](crate::Bench) heeds it.
    pub shapes_step: bool,
    /// Whether a [`Trainer`](crate::trainer::Trainer) heeds it for a model and data of your own.
    pub suits_any_model: bool,
    /// The losses that take it. Empty if it has an effect with all.
    pub losses: Vec<&'static str>,
    pub(super) get: fn(&R) -> Option<Value>,
    pub(super) set: fn(&mut R, Option<Value>),
    pub(super) default_of: DefaultOf<R>,
    pub(super) condition: fn(&R) -> bool,
    off: Option<Value>,
    reason: &'static str,
    parse: Option<fn(&str) -> Result<String>>,
}

/// The words of a declaration.
impl<R> Setting<R> {
    pub(super) fn new<T: Field>(
        [field, heading, help]: [&'static str; 3],
        get: fn(&R) -> Option<Value>,
        set: fn(&mut R, Option<Value>),
    ) -> Self {
        let key = field.replace('_', "-");
        let takers = Loss::all().filter(|loss| loss.takes.contains(&key.as_str()));
        let losses: Vec<_> = takers.map(|loss| loss.name).collect();
        let help = help.trim().trim_end_matches('.');
        let in_preset = Loss::all().any(|loss| loss.default_of(&key).is_some());
        Self {
            help: if losses.is_empty() {
                help.to_owned()
            } else {
                format!("{help}, for {}", listed(&losses, "and"))
            },
            // A loss is not inherited, so neither is what comes with one.
            inherited: if in_preset || !losses.is_empty() {
                Inherited::Never
            } else {
                Inherited::Always
            },
            shapes_step: !losses.is_empty(),
            suits_any_model: Loss::all()
                .any(|loss| loss.preset.is_none() && losses.contains(&loss.name)),
            key,
            heading,
            value_name: T::VALUE_NAME,
            kind: T::KIND,
            default: None,
            choices: Vec::new(),
            range: (Bound::Unbounded, Bound::Unbounded),
            losses,
            get,
            set,
            default_of: Box::new(|_| None),
            condition: |_| true,
            off: None,
            reason: "",
            parse: None,
        }
    }

    /// The value that it has unless it is given.
    pub(super) fn default(mut self, value: impl Into<Value>) -> Self {
        let words = |value: &Value| match value {
            Value::String(text) => text.clone(),
            Value::Float(number) => number.to_string(),
            other => other.to_string(),
        };
        let value = value.into();
        let presets = Loss::all().filter_map(|loss| {
            Some(format!(
                "{} for {}, else ",
                words(&loss.default_of(&self.key)?),
                loss.name
            ))
        });
        self.default = Some(presets.collect::<String>() + &words(&value));
        self.default_of = Box::new(move |_| Some(value.clone()));
        self
    }

    /// A default that turns it off. Resolved recipes leave that out, so a setting that is declared
    /// this way changes no stored run's recipe.
    pub(super) fn off(mut self, value: impl Into<Value> + Clone) -> Self {
        self.off = Some(value.clone().into());
        self.default(value)
    }

    /// A default that depends on other settings.
    pub(super) fn default_from<T: Serialize + 'static>(
        mut self,
        words: &str,
        default: fn(&R) -> Option<T>,
    ) -> Self
    where
        R: 'static,
    {
        self.default_of = Box::new(move |recipe| default(recipe).map(to_value));
        self.described(words)
    }

    /// Words for a default that the value alone doesn't tell.
    pub(super) fn described(mut self, words: &str) -> Self {
        self.default = Some(words.to_owned());
        self
    }

    pub(super) fn range<T: Copy + Into<f64>>(mut self, range: impl RangeBounds<T>) -> Self {
        let edge = |bound: Bound<&T>| bound.map(|&edge| edge.into());
        self.range = (edge(range.start_bound()), edge(range.end_bound()));
        self
    }

    /// Takes 0 out of the range.
    pub(super) fn positive(mut self) -> Self {
        self.range.0 = Bound::Excluded(0.0);
        self
    }

    /// What an error adds to the range.
    pub(super) fn because(self, reason: &'static str) -> Self {
        Self { reason, ..self }
    }

    pub(super) fn choices(mut self, names: impl IntoIterator<Item = impl Display>) -> Self {
        self.choices = names.into_iter().map(|name| name.to_string()).collect();
        self
    }

    /// How to check a name and find its one spelling, where the choices don't say it all.
    pub(super) fn parsed_by(mut self, parse: fn(&str) -> Result<String>) -> Self {
        self.parse = Some(parse);
        self
    }

    /// When it has an effect. Otherwise it is dropped, with a warning if it was given.
    pub(super) fn when(self, condition: fn(&R) -> bool) -> Self {
        Self { condition, ..self }
    }

    pub(super) fn inherited(self, inherited: Inherited) -> Self {
        Self { inherited, ..self }
    }

    pub(super) fn value_name(self, value_name: &'static str) -> Self {
        Self { value_name, ..self }
    }

    pub(super) fn share(mut self) -> Self {
        self.kind = Kind::Share;
        self
    }

    pub(super) fn step(mut self) -> Self {
        self.shapes_step = true;
        self
    }

    pub(super) fn any_model(mut self) -> Self {
        self.suits_any_model = true;
        self
    }
}

impl<R> Setting<R> {
    /// Its choices as `a, b or c`.
    pub fn listed_choices(&self) -> String {
        listed(&self.choices, "or")
    }

    pub(super) fn is_off(&self, value: &Value) -> bool {
        match value {
            Value::String(name) => self.off == Some(spelling(name).into()),
            _ => self.off.as_ref() == Some(value),
        }
    }

    /// Gives a name its one spelling, so that one run has one recipe.
    pub(super) fn respell(&'static self, recipe: &mut R) -> Result<()> {
        let Some(Value::String(typed)) = (self.get)(recipe) else {
            return Ok(());
        };
        let name = match self.parse {
            Some(parse) => parse(&typed)?,
            None if self.choices.is_empty() => return Ok(()),
            None if self.choices.contains(&spelling(&typed)) => spelling(&typed),
            None => {
                let lead = if self.choices.len() > 3 {
                    "one of "
                } else {
                    ""
                };
                return Err(Error::setting(
                    &self.key,
                    &typed,
                    lead.to_owned() + &self.listed_choices(),
                ));
            }
        };
        (self.set)(recipe, Some(name.into()));
        Ok(())
    }

    pub(super) fn check_range(&'static self, recipe: &R) -> Result<()> {
        let (number, found) = match ((self.get)(recipe), self.kind) {
            (None, _) | (_, Kind::Switch | Kind::Counts | Kind::Text) => return Ok(()),
            (Some(Value::Integer(count)), _) => (count as f64, count.to_string()),
            (Some(Value::Float(number)), _) => (number, format!("{number:?}")),
            _ => {
                return Err(Error::setting(
                    &self.key,
                    &format_args!("too large"),
                    "a number below 2⁶³",
                ));
            }
        };
        if number.is_finite() && self.range.contains(&number) {
            return Ok(());
        }
        let (low, high) = self.range;
        let expected = match (self.kind, high) {
            (Kind::Count, _) => {
                describe_range(&(low.map(|edge| edge as u64), high.map(|edge| edge as u64)))
            }
            (_, Bound::Unbounded) => format!("a finite number, {}", describe_range(&self.range)),
            _ => describe_range(&self.range),
        };
        Err(Error::setting(
            &self.key,
            &format_args!("{found}"),
            expected + self.reason,
        ))
    }
}

fn listed(names: &[impl AsRef<str>], conjunction: &str) -> String {
    let names: Vec<_> = names.iter().map(AsRef::as_ref).collect();
    match names.split_last() {
        Some((last, others @ [_, ..])) => format!("{} {conjunction} {last}", others.join(", ")),
        _ => names.concat(),
    }
}
