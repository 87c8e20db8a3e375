//! The folder of results, and which runs the studies have asked it for.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::record::{FORMAT_VERSION, Record};
use super::run::Run;
use crate::files;

/// A study plans by asking: whatever it asks for and doesn't get is trained, and it is asked again.
#[derive(Default)]
pub struct Ledger {
    folder: PathBuf,
    records: BTreeMap<String, Record>,
    wanted: RefCell<Vec<Run>>,
}

impl Ledger {
    /// Reads every record in `folder`, which need not exist.
    pub fn open(folder: &Path) -> Result<Self> {
        let mut ledger = Self {
            folder: folder.into(),
            ..Self::default()
        };
        for entry in fs::read_dir(folder).into_iter().flatten() {
            let path = entry?.path();
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if let Some(name) = name
                .strip_suffix(".json")
                .filter(|name| !name.starts_with('.'))
            {
                let record =
                    parse(&files::read(&path)?).with_context(|| path.display().to_string())?;
                ledger.records.insert(name.to_owned(), record);
            }
        }
        Ok(ledger)
    }

    /// Our own records of the preset of this name.
    pub fn ours(preset: &str) -> Result<Self> {
        Self::open(&files::root().join("data/results").join(preset))
    }

    /// Every record, by its run's name.
    pub fn records(&self) -> &BTreeMap<String, Record> {
        &self.records
    }

    /// Adds a record to the one in `folder`.
    pub fn save(folder: &Path, run: &Run, record: &Record) -> Result<()> {
        files::write(&file(folder, run), serde_json::to_string(record)? + "\n")
    }

    /// A run's figures, if it has been trained.
    pub fn get(&self, run: &Run) -> Option<&Record> {
        let mut wanted = self.wanted.borrow_mut();
        if wanted.iter().all(|known| known.name != run.name) {
            wanted.push(run.clone());
        }
        self.records.get(&run.name)
    }

    /// The figures of those of `runs` that have been trained.
    pub fn some(&self, runs: &[Run]) -> Vec<&Record> {
        runs.iter().filter_map(|run| self.get(run)).collect()
    }

    /// The figures of `runs`, or none unless all have been trained.
    pub fn all(&self, runs: &[Run]) -> Vec<&Record> {
        let found = self.some(runs);
        if found.len() == runs.len() {
            found
        } else {
            Vec::new()
        }
    }

    /// Every run that has been asked for.
    pub fn wanted(&self) -> Vec<Run> {
        self.wanted.borrow().clone()
    }

    /// Those of them that have no figures.
    pub fn missing(&self) -> Vec<Run> {
        let mut runs = self.wanted();
        runs.retain(|run| !self.records.contains_key(&run.name));
        runs
    }

    /// The figures of the others.
    pub fn used(&self) -> Vec<&Record> {
        self.some(&self.wanted())
    }

    /// Refuses figures that come from another recipe than the one asked for.
    pub fn check(&self) -> Result<()> {
        for run in self.wanted() {
            let Some(record) = self.records.get(&run.name) else {
                continue;
            };
            let keys: BTreeSet<_> = record.recipe.keys().chain(run.recipe.keys()).collect();
            let changed = keys
                .into_iter()
                .find(|&key| record.recipe.get(key) != run.recipe.get(key));
            if let Some(key) = changed {
                bail!(
                    "{} is from a preset with another `{key}`; delete it, or choose another --out or --results",
                    file(&self.folder, &run).display()
                );
            }
        }
        Ok(())
    }

    /// A ledger with whatever `make` gives for each run that `study` asks for.
    #[cfg(test)]
    pub fn invented<T>(study: impl Fn(&Self) -> T, make: impl Fn(&Run) -> Record) -> Self {
        let mut ledger = Self::default();
        study(&ledger);
        for run in ledger.missing() {
            let record = Record {
                recipe: run.recipe.clone(),
                ..make(&run)
            };
            ledger.records.insert(run.name, record);
        }
        ledger
    }
}

fn file(folder: &Path, run: &Run) -> PathBuf {
    folder.join(format!("{}.json", run.name))
}

fn parse(text: &str) -> Result<Record> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }
    let text = text.trim_start_matches('\u{feff}');
    let Versioned { version } = serde_json::from_str(text).context("not a run's figures")?;
    ensure!(
        version == FORMAT_VERSION,
        "version is {version}, but only version {FORMAT_VERSION} can be read"
    );
    Ok(serde_json::from_str(text)?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reproduce::preset::Preset;
    use crate::reproduce::preset::tests::EXAMPLE;

    #[test]
    fn a_record_with_figures_that_no_study_shows_is_read() {
        let record = Record {
            version: FORMAT_VERSION,
            ..Record::default()
        };
        let mut stored = serde_json::to_value(record).unwrap();
        stored["strange"] = serde_json::json!({ "corruptions": [], "unfamiliar": [] });
        parse(&stored.to_string()).unwrap();
    }

    #[test]
    fn saved_figures_serve_their_own_recipe_only() {
        let folder = tempfile::tempdir().unwrap();
        let run = |text: &str| {
            Run::new(
                Preset::parse(text)
                    .unwrap()
                    .tables
                    .settings()
                    .next()
                    .unwrap(),
                "ci",
            )
            .with("beta", 1.0)
        };
        let record = Record {
            version: FORMAT_VERSION,
            recipe: run(EXAMPLE).recipe,
            ..Record::default()
        };
        Ledger::save(folder.path(), &run(EXAMPLE), &record).unwrap();

        let ledger = Ledger::open(folder.path()).unwrap();
        assert_eq!(ledger.some(&[run(EXAMPLE), run(EXAMPLE).seed(1)]).len(), 1);
        assert_eq!(ledger.missing()[0].name, "sample-vgg16-ci-beta-1.0-seed-1");
        ledger.check().unwrap();

        let ledger = Ledger::open(folder.path()).unwrap();
        ledger.get(&run(&EXAMPLE.replace("epochs = 8", "epochs = 9")));
        assert!(
            ledger
                .check()
                .unwrap_err()
                .to_string()
                .contains("another `epochs`")
        );
        assert!(
            parse(r#"{"version": 2}"#)
                .unwrap_err()
                .to_string()
                .contains("version is 2")
        );
    }
}
