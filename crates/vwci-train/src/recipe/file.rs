//! Recipes as TOML text.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::Deserialize;
use vwci_run::folder::locate;

use super::declarations::Recipe;
use crate::{Error, Result};

const MAX_FILE_BYTES: u64 = 1 << 20;

impl Recipe {
    /// Reads a TOML file. One with no settings is refused, since it was likely never saved.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let has_settings = |recipe| {
            if recipe == Self::default() {
                Err("it holds no settings".to_owned())
            } else {
                Ok(recipe)
            }
        };
        let recipe = parse(&Self::read_text(path)?).and_then(has_settings);
        recipe.map_err(fault_in(path.display()))
    }

    /// The text of a recipe, or of a file like one: UTF-8, and at most 1 MiB.
    pub fn read_text(path: impl AsRef<Path>) -> Result<String> {
        let path = path.as_ref();
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .map_err(Error::io("read", path))?;
        let text = if bytes.len() as u64 > MAX_FILE_BYTES {
            Err("larger than the 1 MiB that a recipe may be".to_owned())
        } else {
            decode(bytes)
        };
        text.map_err(fault_in(path.display()))
    }

    /// Parses TOML text.
    pub fn from_toml(text: &str) -> Result<Self> {
        parse(text).map_err(fault_in("recipe"))
    }

    /// A recipe of one setting, whose `value` is spelt as in TOML.
    pub fn from_setting(key: &str, value: &str) -> Result<Self> {
        toml::from_str(&format!("{} = {value}", toml::Value::from(key)))
            .map_err(|error| fault_in(format_args!("{key} = {value}"))(explain(&error)))
    }
}

fn fault_in(origin: impl Display) -> impl Fn(String) -> Error {
    move |problem| Error::Recipe {
        origin: origin.to_string(),
        problem,
    }
}

fn decode(bytes: Vec<u8>) -> Result<String, String> {
    let text = String::from_utf8(bytes)
        .ok()
        .filter(|text| !text.contains('\0'));
    text.ok_or_else(|| "not UTF-8 text; save it with that encoding".to_owned())
}

/// A run's `run.toml`, which serves as a recipe too.
#[derive(Deserialize)]
struct Stored {
    #[serde(rename = "format")]
    _format: u64,
    recipe: Recipe,
}

fn parse(text: &str) -> Result<Recipe, String> {
    if let Ok(Stored { recipe, .. }) = toml::from_str(text) {
        return Ok(recipe.spelt_out());
    }
    toml::from_str(text).map_err(|error| locate(text, &error, &explain(&error)))
}

fn explain(error: &toml::de::Error) -> String {
    let unknown = error.message().strip_prefix("unknown field `");
    match unknown.and_then(|rest| rest.split_once("`, expected")) {
        Some((key, _)) => unknown_key(key),
        None => (error.message())
            .replace("expected usize", "expected a whole number of 0 or more")
            .replace("expected u64", "expected a whole number of 0 or more")
            .replace("expected f64", "expected a number"),
    }
}

fn unknown_key(key: &str) -> String {
    let known: Vec<_> = Recipe::settings().iter().map(|it| it.key.clone()).collect();
    let typed = key.to_lowercase().replace('_', "-");
    let distance = |known: &&String| strsim::damerau_levenshtein(known, &typed);
    let close = |known: &&String| typed.len() < 40 && distance(known) <= 2;
    match known.iter().filter(close).min_by_key(distance) {
        Some(nearest) => format!("unknown key; did you mean `{nearest}`?"),
        None => format!("unknown key; expected one of {}", known.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_order_mark_and_windows_line_ends_change_nothing() {
        let recipe = Recipe::from_toml("\u{feff}epochs = 3\r\n\r\nlr = 0.5\r\n").unwrap();
        assert_eq!((recipe.epochs, recipe.lr), (Some(3), Some(0.5)));
    }

    #[test]
    fn a_runs_own_settings_are_a_recipe() {
        let recipe = Recipe::from_toml("format = 1\n[recipe]\nepochs = 3\n[data]\ncrc32 = 1");
        assert_eq!(recipe.unwrap().epochs, Some(3));
    }

    #[test]
    fn a_fault_is_placed_on_one_line() {
        for (text, want) in [
            (
                "lr = 1\nepohcs = 3",
                "line 2 (`epohcs = 3`): unknown key; did you mean `epochs`?",
            ),
            ("Weight_Decay = 0", "did you mean `weight-decay`?"),
            ("optimiser = 'adam'", "expected one of data, classes,"),
            ("epochs = -1", "line 1 (`epochs = -1`): invalid value"),
            (
                "\nmodel = vgg16",
                "line 2 (`model = vgg16`): string values must be quoted",
            ),
            ("epochs = 1.5", "expected a whole number"),
            ("lr = '0.1'", "expected a number"),
            ("lr = 1\nlr = 2", "line 2 (`lr = 2`): duplicate key"),
        ] {
            let error = Recipe::from_toml(text).unwrap_err().to_string();
            assert!(error.contains(want) && !error.contains('\n'), "{error}");
        }
    }
}
