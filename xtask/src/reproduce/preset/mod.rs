//! A preset: which data sets and networks to train, and with what recipe.

mod scale;

use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use toml::Value;

use self::scale::check_list;
pub use self::scale::{AUTHORS_FORM, FINE_TUNING, Scale, Setting};
use crate::files;

const FORMAT_VERSION: i64 = 1;
const MOST_SEEDS: usize = 100;
/// What a preset from an earlier version may hold, each as its path of keys.
const REMOVED_KEYS: [&str; 7] = [
    "seed-noise-from",
    "focus.methods-models",
    "focus.unfamiliar",
    "small",
    "benchmark",
    "unseen",
    "larger",
];

/// A file like those in `data/recipes/`.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Preset {
    /// The file's name, without its ending.
    #[serde(skip)]
    pub name: String,
    version: i64,
    /// The scale, in a few words.
    pub title: String,
    /// What a reader may conclude at this scale.
    pub note: String,
    /// Whose published figures to show, if not those of the data set trained on.
    pub compare_with: Option<String>,
    /// Given this, several runs train at once.
    pub threads_per_run: Option<NonZeroUsize>,
    /// The weights that CI is trained with.
    pub betas: Vec<f64>,
    /// The settings, such as `cifar100-vgg16`, whose runs in the authors' form tables 1 and 3 have. By default all.
    authors_form: Option<Vec<String>>,
    /// The settings of tables 1 and 3.
    pub tables: Scale,
    pub focus: Focus,
    /// The settings of the target `pair`, if not those of the tables.
    pub pair: Option<Scale>,
}

/// The settings that get more seeds and the further studies.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Focus {
    pub dataset: String,
    pub models: Vec<String>,
    pub seeds: usize,
    /// The lengths of fine-tuning, as shares of the baseline's epochs.
    pub fine_tuning: Vec<f64>,
    /// The numbers of passes to compare, and on which networks.
    pub passes: Vec<usize>,
    pub passes_models: Vec<String>,
}

impl Preset {
    /// Reads a preset in `data/recipes/` by name, or any by path.
    pub fn load(name_or_path: &Path) -> Result<Self> {
        let named = files::root().join("data/recipes").join(name_or_path);
        let path = if name_or_path.extension().is_some() {
            name_or_path.to_owned()
        } else {
            named.with_extension("toml")
        };
        ensure!(
            path.is_file(),
            "there is no preset {}: use quick, cpu, whole, gpu, paper or the path of a .toml file",
            name_or_path.display()
        );
        let mut preset =
            Self::parse(&files::read(&path)?).with_context(|| path.display().to_string())?;
        preset.name = path.file_stem().unwrap_or_default().display().to_string();
        Ok(preset)
    }

    /// Reads a preset's text.
    pub fn parse(text: &str) -> Result<Self> {
        refuse_removed_keys(text)?;
        let mut preset: Self = toml::from_str(text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start));
            let line = before.unwrap_or_default().matches('\n').count() + 1;
            anyhow!("line {line}: {}", error.message())
        })?;
        if let Some(pair) = &mut preset.pair {
            pair.prefix = "pair-";
        }
        preset.check()?;
        Ok(preset)
    }

    fn check(&self) -> Result<()> {
        ensure!(
            self.version == FORMAT_VERSION,
            "version is {}, but only version {FORMAT_VERSION} can be read",
            self.version
        );
        if let Some(dataset) = &self.compare_with {
            ensure!(
                ["cifar100", "tiny-imagenet"].contains(&dataset.as_str()),
                "`compare-with` is {dataset:?}, but the authors give figures for cifar100 and tiny-imagenet only"
            );
        }
        check_list("betas", &self.betas)?;
        self.tables.check()?;
        if let Some(pair) = &self.pair {
            pair.check()?;
        }
        for name in self.authors_form.iter().flatten() {
            ensure!(
                self.tables
                    .settings()
                    .any(|setting| setting.name() == *name),
                "`authors-form` has {name:?}, which is not a DATASET-NETWORK of [tables]"
            );
        }
        let focus = &self.focus;
        check_list("models", &focus.models)?;
        check_list("fine-tuning", &focus.fine_tuning)?;
        check_list("passes", &focus.passes)?;
        check_list("passes-models", &focus.passes_models)?;
        ensure!(
            (1..=MOST_SEEDS).contains(&focus.seeds),
            "`seeds` is {}; expected 1 to {MOST_SEEDS}",
            focus.seeds
        );
        ensure!(
            focus
                .fine_tuning
                .iter()
                .all(|&share| share > 0.0 && share <= 1.0),
            "`fine-tuning` takes shares above 0 and at most 1"
        );
        for model in focus.models.iter().chain(&focus.passes_models) {
            ensure!(
                self.tables.datasets.contains(&focus.dataset) && self.tables.models.contains(model),
                "[focus] has {model} on {}, which is not in [tables]",
                focus.dataset
            );
        }
        Ok(())
    }

    /// The settings of the target `pair`.
    pub fn pair_scale(&self) -> &Scale {
        self.pair.as_ref().unwrap_or(&self.tables)
    }

    /// These networks on the focus's data set.
    pub fn focused<'a>(&'a self, models: &'a [String]) -> impl Iterator<Item = Setting<'a>> {
        let dataset = &self.focus.dataset;
        let scale = &self.tables;
        models.iter().map(move |model| Setting {
            dataset,
            model,
            scale,
        })
    }

    /// Whether tables 1 and 3 have a setting's runs in the authors' form.
    pub fn has_authors_form(&self, setting: Setting<'_>) -> bool {
        let names = self.authors_form.as_ref();
        names.is_none_or(|names| names.contains(&setting.name()))
    }

    /// Whether a setting of the tables is in focus.
    pub fn is_focused(&self, setting: Setting<'_>) -> bool {
        setting.scale.prefix.is_empty()
            && setting.dataset == self.focus.dataset
            && self.focus.models.iter().any(|model| model == setting.model)
    }
}

/// Names all the removed keys at once, so that one edit upgrades the file.
fn refuse_removed_keys(text: &str) -> Result<()> {
    // Reading the preset itself reports a fault of syntax, with its line.
    let Ok(file) = toml::from_str::<Value>(text) else {
        return Ok(());
    };
    let mut found = Vec::new();
    for path in REMOVED_KEYS {
        match path.split('.').try_fold(&file, |table, key| table.get(key)) {
            Some(Value::Table(_)) => found.push(format!("[{path}]")),
            Some(_) => found.push(format!("`{path}`")),
            None => {}
        }
    }
    ensure!(
        found.is_empty(),
        "delete {}: `reproduce` no longer gives verdicts, and its targets methods, small and benchmark \
         are now grids for `vwci sweep`, in data/grids",
        found.join(", ")
    );
    Ok(())
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub const EXAMPLE: &str = r#"version = 1
title = "Smoke run"
note = "Tiny."
betas = [1, 0.1, 0.01]
compare-with = "cifar100"
[tables]
datasets = ["sample"]
models = ["vgg16"]
recipe = { epochs = 8, batch = 8 }
overrides = { sample.batch = 16, vgg16.batch = 32, sample-vgg16.batch = 48, vwci.batch = 64 }
[focus]
dataset = "sample"
models = ['vgg16']
seeds = 3
fine-tuning = [0.25, 0.5]
passes = [2, 5]
passes-models = ['vgg16']
"#;

    #[test]
    fn the_shipped_presets_load() {
        for name in ["quick", "cpu", "whole", "paper"] {
            let preset = Preset::load(Path::new(name)).unwrap();
            assert_eq!(preset.name, name);
            assert_eq!((preset.tables.models.len(), preset.betas.len()), (4, 5));
        }
    }

    #[test]
    fn later_overrides_win() {
        let scale = &Preset::parse(EXAMPLE).unwrap().tables;
        let batch = |dataset, model, loss| {
            Setting {
                dataset,
                model,
                scale,
            }
            .recipe(&[loss])["batch"]
                .as_integer()
        };
        assert_eq!(batch("cifar10", "resnet34", "ce"), Some(8));
        assert_eq!(batch("sample", "resnet34", "ce"), Some(16));
        assert_eq!(batch("cifar10", "vgg16", "ce"), Some(32));
        assert_eq!(batch("sample", "vgg16", "ce"), Some(48));
        assert_eq!(batch("sample", "vgg16", "vwci"), Some(64));
    }

    #[test]
    fn the_recipe_has_a_column_for_each_override_in_the_order_that_they_apply() {
        let text = EXAMPLE.replace("vwci.batch = 64", "ce.lr = 0.5");
        let table = Preset::parse(&text).unwrap().tables.table().to_markdown();
        let table = table.replace(' ', "");
        let lines: Vec<&str> = table.lines().collect();
        assert_eq!(lines[0], "|Setting|All|sample|vgg16|sample-vgg16|ce|");
        assert_eq!(
            lines[2..],
            ["|batch|8|16|32|48||", "|epochs|8|||||", "|lr|||||0.5|"]
        );
    }

    #[test]
    fn removed_keys_are_refused_with_the_upgrade() {
        let old = format!("seed-noise-from = 'cpu'\n{EXAMPLE}unfamiliar = []\n[small]\n[larger]");
        let error = Preset::parse(&old).unwrap_err().to_string();
        assert!(
            error.starts_with("delete `seed-noise-from`, `focus.unfamiliar`, [small], [larger]:")
                && error.contains("data/grids"),
            "{error}"
        );
    }

    #[test]
    fn faults_are_named_in_one_line() {
        for (from, to, message) in [
            ("betas", "beats", "line 4: unknown field `beats`"),
            ("version = 1", "version = 2", "version is 2"),
            (
                " vgg16.batch",
                " vgg.batch",
                "[overrides.vgg] is not one of",
            ),
            ("epochs = 8", "beta = 1", "`beta` differs from run to run"),
            (
                "epochs = 8",
                "lr = 1",
                "sample-vgg16 has no whole number of `epochs`",
            ),
            ("0.01]", "0.1]", "`betas` lists 0.1 twice"),
            (
                "betas =",
                "authors-form = ['vgg16']\nbetas =",
                "not a DATASET-NETWORK",
            ),
            ("seeds = 3", "seeds = 0", "`seeds` is 0"),
            (
                "passes-models = ['vgg16']",
                "passes-models = ['resnet34']",
                "resnet34 on sample, which is not in [tables]",
            ),
            (r#"["vgg16"]"#, "[]", "`models` is empty"),
            (
                r#"["vgg16"]"#,
                "['vgg16', '../x']",
                r#""../x" is not the name"#,
            ),
            (
                "dataset = \"sample",
                "dataset = \"cifar10",
                "not in [tables]",
            ),
        ] {
            let error = Preset::parse(&EXAMPLE.replace(from, to)).unwrap_err();
            let error = error.to_string();
            assert!(error.contains(message) && !error.contains('\n'), "{error}");
        }
    }
}
