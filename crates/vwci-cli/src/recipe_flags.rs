//! One flag for each setting of a recipe, made from its declaration.

use anyhow::Result;
use clap::builder::{BoolValueParser, StringValueParser, TypedValueParser, ValueParser};
use clap::{Arg, ArgMatches, Command, value_parser};
use toml::{Table, Value};
use vwci_train::{Error, Kind, Recipe, Setting, Settings};

use crate::global::Global;
use crate::input::flags::share;
use crate::output;

/// Every flag of a recipe.
pub type RecipeFlags = Flags<false>;
/// The flags that decide what one step computes.
pub type StepFlags = Flags<true>;

pub struct Flags<const STEP: bool>(Table);

impl<const STEP: bool> Flags<STEP> {
    fn settings() -> impl Iterator<Item = &'static Setting<Recipe>> {
        (Recipe::settings().iter()).filter(|setting| setting.shapes_step || !STEP)
    }
}

impl<const STEP: bool> clap::Args for Flags<STEP> {
    fn augment_args(command: Command) -> Command {
        command.args(Self::settings().map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<const STEP: bool> clap::FromArgMatches for Flags<STEP> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |setting: &Setting<Recipe>| {
            let mut values = matches.get_many::<Value>(&setting.key)?.cloned();
            let value = match setting.kind {
                Kind::Counts => Value::Array(values.collect()),
                _ => values.next()?,
            };
            Some((setting.key.clone(), value))
        };
        Ok(Self(Self::settings().filter_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|given| self.0.extend(given.0))
    }
}

fn flag(setting: &'static Setting<Recipe>) -> Arg {
    let mut help = setting.help.clone();
    if !setting.choices.is_empty() {
        help += &format!(": {}", setting.listed_choices());
    }
    if let Some(default) = &setting.default {
        help += &format!(" [default: {default}]");
    }
    let parser: ValueParser = match setting.kind {
        Kind::Switch => BoolValueParser::new().map(Value::from).into(),
        Kind::Count | Kind::Counts => value_parser!(i64).range(0..).map(Value::from).into(),
        Kind::Number => (|text: &str| text.parse().map(Value::Float)).into(),
        Kind::Share => share.map(Value::from).into(),
        _ => StringValueParser::new().map(Value::from).into(),
    };
    let key = setting.key.as_str();
    let flag = (Arg::new(key)
        .long(key)
        .value_name(setting.value_name)
        .value_parser(parser))
    .help(help)
    .help_heading(setting.heading);
    match setting.kind {
        Kind::Switch => flag.num_args(0..=1).default_missing_value("true"),
        Kind::Counts => flag.value_delimiter(','),
        _ => flag,
    }
}

/// The recipe that these flags spell.
pub fn to_recipe<const STEP: bool>(flags: &Flags<STEP>) -> Result<Recipe> {
    flags.0.clone().try_into().map_err(output::usage)
}

/// Checks a recipe, and warns of settings that will have no effect.
pub fn check(recipe: Recipe, global: &Global) -> Result<Settings> {
    let settings = (recipe.check_for(&global.device()?)).map_err(|error| match error {
        Error::Run(vwci_run::Error::Setting { .. } | vwci_run::Error::Model(_))
        | Error::Loss(_)
        | Error::Model(_) => output::usage(error),
        other => other.into(),
    })?;
    settings.warnings().into_iter().for_each(output::warn);
    Ok(settings)
}
