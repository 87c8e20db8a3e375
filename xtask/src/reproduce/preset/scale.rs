//! Data sets and networks with their recipe.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use toml::{Table, Value};

/// The scope of the runs that go on from a baseline.
pub const FINE_TUNING: &str = "fine-tuning";
/// The scope of all runs but the baseline and the default rule.
pub const AUTHORS_FORM: &str = "authors-form";
const OTHER_SCOPES: [&str; 5] = [AUTHORS_FORM, "ce", "ci", "vwci", FINE_TUNING];
/// The recipe keys that tell a study's runs apart.
const RESERVED_KEYS: [&str; 7] = ["data", "model", "loss", "beta", "alpha", "seed", "init"];

/// Every data set with every network.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scale {
    pub(super) datasets: Vec<String>,
    pub(super) models: Vec<String>,
    recipe: Table,
    /// Changes to the recipe, by data set, network, both or loss.
    #[serde(default)]
    overrides: BTreeMap<String, Table>,
    /// What its settings' names start with, where another scale has the same data and networks.
    #[serde(skip)]
    pub(super) prefix: &'static str,
}

/// One data set and network.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub dataset: &'a str,
    pub model: &'a str,
    pub(super) scale: &'a Scale,
}

impl Scale {
    /// Its settings, data set by data set.
    pub fn settings(&self) -> impl Iterator<Item = Setting<'_>> {
        (self.datasets.iter()).flat_map(move |dataset| {
            self.models.iter().map(move |model| Setting {
                dataset,
                model,
                scale: self,
            })
        })
    }

    pub(super) fn check(&self) -> Result<()> {
        check_list("datasets", &self.datasets)?;
        check_list("models", &self.models)?;
        // Each becomes part of a file's name.
        let plain = |c: char| c.is_ascii_alphanumeric() || c == '-';
        let mut names = self.datasets.iter().chain(&self.models);
        if let Some(name) = names.find(|name| name.is_empty() || !name.chars().all(plain)) {
            bail!("{name:?} is not the name of a data set or network");
        }
        for scope in self.overrides.keys() {
            ensure!(
                self.settings()
                    .any(|setting| setting.scopes().contains(scope))
                    || OTHER_SCOPES.contains(&scope.as_str()),
                "[overrides.{scope}] is not one of this preset's data sets, networks or DATASET-NETWORK pairs, nor one of {}",
                OTHER_SCOPES.join(", ")
            );
        }
        for table in self.overrides.values().chain([&self.recipe]) {
            if let Some(key) = RESERVED_KEYS.iter().find(|key| table.contains_key(**key)) {
                bail!("`{key}` differs from run to run, so a preset's recipe can't set it");
            }
        }
        for setting in self.settings() {
            let epochs = setting
                .recipe(&["ce"])
                .get("epochs")
                .and_then(Value::as_integer);
            ensure!(
                epochs.is_some(),
                "{} has no whole number of `epochs`",
                setting.name()
            );
        }
        Ok(())
    }

    /// The recipe, with a row for each setting and a column for each override.
    pub fn table(&self) -> vwci_report::Table {
        let mut headings = vec!["All"];
        let mut columns = vec![&self.recipe];
        for (scope, changes) in self.overrides_in_order() {
            headings.push(scope);
            columns.push(changes);
        }
        let keys: BTreeSet<&String> = columns.iter().flat_map(|column| column.keys()).collect();
        let mut table = vwci_report::Table::of_figures(&["Setting"], &headings);
        for key in keys {
            let mut row = vec![key.clone()];
            for column in &columns {
                row.push(column.get(key).map(spell).unwrap_or_default());
            }
            table.row(row);
        }
        table
    }

    /// The recipe as a sentence, for a caption.
    pub fn describe(&self) -> String {
        let mut text = format!("Recipe: {}", list(&self.recipe));
        for (scope, changes) in self.overrides_in_order() {
            text += &format!("; for {scope}, {}", list(changes));
        }
        text + "; otherwise vwci's defaults."
    }

    /// Each override with its scope, after those that it wins over.
    fn overrides_in_order(&self) -> Vec<(&str, &Table)> {
        let mut scopes = [self.datasets.clone(), self.models.clone()].concat();
        scopes.extend(self.settings().map(Setting::pair));
        scopes.extend(OTHER_SCOPES.map(String::from));
        scopes
            .iter()
            .filter_map(|scope| self.overrides.get_key_value(scope))
            .map(|(scope, changes)| (scope.as_str(), changes))
            .collect()
    }
}

pub(super) fn check_list<T: PartialEq + std::fmt::Display>(key: &str, values: &[T]) -> Result<()> {
    ensure!(!values.is_empty(), "`{key}` is empty: list at least one");
    for (index, value) in values.iter().enumerate() {
        ensure!(
            !values[..index].contains(value),
            "`{key}` lists {value} twice"
        );
    }
    Ok(())
}

/// Settings as `key value, key value`.
fn list(settings: &Table) -> String {
    let settings: Vec<String> = settings
        .iter()
        .map(|(key, value)| format!("{key} {}", spell(value)))
        .collect();
    settings.join(", ")
}

/// A value as on the command line, without quotes.
fn spell(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

impl Setting<'_> {
    /// As in `cifar100-vgg16`.
    pub fn name(self) -> String {
        format!("{}{}", self.scale.prefix, self.pair())
    }

    fn pair(self) -> String {
        format!("{}-{}", self.dataset, self.model)
    }

    fn scopes(self) -> [String; 3] {
        [self.dataset.to_owned(), self.model.to_owned(), self.pair()]
    }

    /// The recipe, with the overrides of the data set, the network, the pair and then `more`.
    pub fn recipe(self, more: &[&str]) -> Table {
        let mut recipe = self.scale.recipe.clone();
        for scope in self
            .scopes()
            .iter()
            .map(String::as_str)
            .chain(more.iter().copied())
        {
            recipe.extend(self.scale.overrides.get(scope).cloned().unwrap_or_default());
        }
        recipe.insert("data".into(), self.dataset.into());
        recipe.insert("model".into(), self.model.into());
        recipe
    }
}
