//! Features that the user brings, of anything at all.

use std::ops::ControlFlow;
use std::path::Path;

use vwci_data::Split;
use vwci_files::table::Table;
use vwci_metrics::read::{FeatureRows, Identifier, Loaded, Reader};
use vwci_run::Classifier;

use crate::error::require;
use crate::event::Observer;
use crate::{Event, Result};

/// Rows of features.
#[derive(Clone, Debug)]
pub struct Features {
    /// Row after row.
    pub values: Vec<f32>,
    /// The length of a row.
    pub width: usize,
    /// Each column's heading, if they have any.
    pub headings: Option<Vec<String>>,
    /// What each row is called in results.
    pub names: Vec<String>,
    /// Each row's set. Without this, every row is trained on.
    pub splits: Option<Vec<Split>>,
    /// A column such as `patient`, which gives the groups where no others are given.
    pub families: Option<Identifier>,
    /// Whether the user named the columns, so that one that follows from the label stays.
    pub are_chosen: bool,
}

impl Features {
    /// Rows of `width` values, which are named by their place from 0.
    pub fn new(values: Vec<f32>, width: usize) -> Result<Self> {
        require(!values.is_empty(), || {
            "there are no rows of features".into()
        })?;
        require(values.len().is_multiple_of(width), || {
            format!("{} features make no rows of {width}", values.len())
        })?;
        let bad = values.iter().position(|value| !value.is_finite());
        require(bad.is_none(), || {
            format!(
                "row {} has a feature that is not a finite number",
                bad.unwrap_or(0) / width
            )
        })?;
        let names = (0..values.len() / width)
            .map(|row| row.to_string())
            .collect();
        Ok(Self {
            values,
            width,
            headings: None,
            names,
            splits: None,
            families: None,
            are_chosen: false,
        })
    }

    /// Reads `PATH` or `PATH:KEY` for a classifier. From a table, it takes the columns that the classifier
    /// was fitted on, in any order.
    pub fn read_for(
        classifier: &Classifier,
        file: &str,
        mut observer: impl FnMut(Event<'_>) -> ControlFlow<()> + Send,
    ) -> Result<Self> {
        let reader = Self::reader_like(classifier.run().feature_headings());
        Self::read(&reader, file.as_ref(), &mut Observer(&mut observer))
    }

    /// Takes them from a table in memory, as from a file.
    pub fn of_table(
        reader: &Reader,
        table: Table,
        mut observer: impl FnMut(Event<'_>) -> ControlFlow<()> + Send,
    ) -> Result<Self> {
        let mut loaded = Observer(&mut observer).read(reader.features_in(table, None)?);
        Self::take(&mut loaded)
    }

    /// The reader of unlabelled rows that are to go with features of these `headings`.
    pub fn reader_like(headings: Option<&[String]>) -> Reader {
        Reader::new()
            .expected_headings(headings.map(<[_]>::to_vec))
            .split_column("none".to_owned())
    }

    pub(crate) fn read(reader: &Reader, file: &Path, observer: &mut Observer<'_>) -> Result<Self> {
        Self::take(&mut observer.read(reader.features(file)?))
    }

    /// Leaves `loaded` with what pairs other columns with its rows.
    pub(crate) fn take(loaded: &mut Loaded<FeatureRows>) -> Result<Self> {
        let rows = &mut loaded.value;
        let plain = Self::new(std::mem::take(&mut rows.values), rows.width)?;
        Ok(Self {
            headings: loaded.headings.clone(),
            names: rows.names.take().unwrap_or(plain.names),
            splits: rows.splits.take(),
            families: rows.families.take(),
            are_chosen: rows.are_chosen,
            ..plain
        })
    }

    /// Keeps the columns at these places, in this order.
    pub(crate) fn keep(&mut self, places: &[usize]) {
        let rows = self.values.chunks(self.width);
        self.values = rows
            .flat_map(|row| places.iter().map(|&place| row[place]))
            .collect();
        self.width = places.len();
        if let Some(headings) = &mut self.headings {
            *headings = places
                .iter()
                .map(|&place| headings[place].clone())
                .collect();
        }
    }
}
