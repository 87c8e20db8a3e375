//! Runs on labelled photos or features other than their own.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use vwci_data::{Photos, Progress, Split};
use vwci_eval::number::counted;
use vwci_files::spelling::Classes;

use super::open::{NewRows, Runs};
use crate::folder::{ContentKey, Role, RunFolder, content_key, features_key};
use crate::{Error, Result};

/// What new rows are for, which decides which of the runs' own must be left out of them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    /// They must not be training rows.
    Measuring,
    /// Nor test or validation rows.
    Fitting,
}

/// Labelled rows for a run that was fitted on features.
#[derive(Clone, Copy, Debug)]
pub struct NewFeatures<'a> {
    /// Where they came from.
    pub source: &'a str,
    /// Row after row.
    pub values: &'a [f32],
    /// What each row is called.
    pub names: &'a [String],
    /// Each row's class.
    pub labels: &'a [String],
    /// Each row's set. If any are test rows, only those are taken.
    pub splits: Option<&'a [Split]>,
}

impl Runs {
    /// Takes the photos in a folder or a table as the test rows, and predicts them. They may lack some of the
    /// runs' classes. Those that can't be read are left out.
    pub fn with_photos(mut self, path: &Path, purpose: Purpose) -> Result<Self> {
        let mut notes = Vec::new();
        let listed =
            Photos::new(path, 1).labelled_files(self.first().class_names(), |progress| {
                if let Progress::Note(line) | Progress::Warning(line) = progress {
                    notes.push(line.to_owned());
                }
                ControlFlow::Continue(())
            })?;
        let source = path.display().to_string();
        let keyed = listed
            .into_par_iter()
            .map(|(file, label)| (content_key(&file), file, label));
        let (new, mut warnings) = self.unseen(keyed.collect(), &source, "photo", purpose)?;
        let (files, labels): (Vec<_>, Vec<_>) = new.into_iter().unzip();
        let found = self.predict_files(&files, &labels)?;
        let unreadable = found.unreadable.len();
        warnings.extend(found.unreadable);
        self.new = Some(NewRows {
            source,
            noun: "photo",
            files: found.files,
            predictions: found.predictions,
            notes,
            warnings,
            unreadable,
        });
        Ok(self)
    }

    /// The same for features.
    pub fn with_features(mut self, given: NewFeatures<'_>, purpose: Purpose) -> Result<Self> {
        let width = given.values.len() / given.labels.len().max(1);
        let values_of = |row: usize| &given.values[row * width..][..width];
        let tested = given.splits.filter(|splits| splits.contains(&Split::Test));
        let rows = (0..given.labels.len())
            .filter(|&row| tested.is_none_or(|splits| splits[row] == Split::Test));
        let keyed = rows.map(|row| {
            (
                Some(features_key(values_of(row))),
                PathBuf::from(&given.names[row]),
                row,
            )
        });
        let (new, warnings) = self.unseen(keyed.collect(), given.source, "row", purpose)?;
        let (files, rows): (Vec<_>, Vec<_>) = new.into_iter().unzip();
        let classes = Classes::known(self.first().class_names().to_vec());
        let class = |&row: &usize| {
            let label = &given.labels[row];
            classes
                .find(label)
                .ok_or_else(|| Error::setting("a label", label, "one of the run's classes"))
        };
        let labels = rows.iter().map(class).collect::<Result<Vec<_>>>()?;
        let values: Vec<_> = rows
            .iter()
            .flat_map(|&row| values_of(row))
            .copied()
            .collect();
        self.new = Some(NewRows {
            source: given.source.to_owned(),
            noun: "row",
            files,
            predictions: self.predict_features(&values, width, &labels)?,
            notes: tested
                .iter()
                .map(|_| "took only the test rows".to_owned())
                .collect(),
            warnings,
            unreadable: 0,
        });
        Ok(self)
    }

    /// How many of the new photos could not be read.
    pub fn unreadable_photos(&self) -> usize {
        self.new.as_ref().map_or(0, |new| new.unreadable)
    }

    /// The `rows` that may serve the `purpose`, and a warning if others may not.
    fn unseen<T>(
        &self,
        rows: Vec<(Option<ContentKey>, PathBuf, T)>,
        source: &str,
        noun: &'static str,
        purpose: Purpose,
    ) -> Result<(Named<T>, Vec<String>)> {
        let own: Vec<_> = self.runs.iter().map(RunFolder::own_photos).collect();
        let is_barred = |key: Option<ContentKey>| {
            let mut roles = own.iter().filter_map(|own| own.role(key?));
            roles.any(|role| role == Role::Trained || purpose == Purpose::Fitting)
        };
        let (seen, new): (Vec<_>, Vec<_>) = rows.into_iter().partition(|row| is_barred(row.0));
        let used = match purpose {
            Purpose::Measuring => "trained on",
            Purpose::Fitting => "trained or tested on",
        };
        if new.is_empty() {
            let source_name = source.to_owned();
            return Err(Error::NothingNew {
                source_name,
                noun,
                used,
            });
        }
        let warning = seen.first().map(|(_, name, _)| {
            format!(
                "left out {} that the run was {used}, such as {}",
                counted(seen.len(), noun),
                name.display()
            )
        });
        let new = new.into_iter().map(|(_, name, row)| (name, row));
        Ok((new.collect(), warning.into_iter().collect()))
    }
}

type Named<T> = Vec<(PathBuf, T)>;
