//! Features that the user brings, of anything at all.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::path::Path;

use vwci_eval::files::PredictionFile;
use vwci_metrics::read::{Identifier, Loaded, Pairing, Reader};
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
}

impl Features {
    /// Rows of `width` values, which are named by their place from 0.
    pub fn new(values: Vec<f32>, width: usize) -> Result<Self> {
        require(
            !values.is_empty() && values.len().is_multiple_of(width),
            || format!("{} features make no rows of {width}", values.len()),
        )?;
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
        })
    }

    /// Reads `PATH` or `PATH:KEY` for a classifier. From a table, it takes the columns that the classifier
    /// was fitted on, in any order.
    pub fn read_for(
        classifier: &Classifier,
        file: &str,
        mut observer: impl FnMut(Event<'_>) -> ControlFlow<()> + Send,
    ) -> Result<Self> {
        let (features, _) =
            Self::read(&Reader::new(), file.as_ref(), &mut Observer(&mut observer))?;
        features.with_columns(classifier.run().feature_headings())
    }

    /// Takes the columns with these headings, in this order, if both sides have headings.
    pub fn with_columns(self, wanted: Option<&[String]>) -> Result<Self> {
        let Some((wanted, own)) = wanted
            .zip(self.headings.as_deref())
            .filter(|(wanted, own)| wanted != own)
        else {
            return Ok(self);
        };
        let place = |name: &String| {
            let places: Vec<_> = (0..own.len())
                .filter(|&place| own[place] == *name)
                .collect();
            require(places.len() == 1, || {
                format!(
                    "the features have {} columns called {name:?}, and need one",
                    places.len()
                )
            })?;
            Ok(places[0])
        };
        let places = wanted.iter().map(place).collect::<Result<Vec<_>>>()?;
        let values = self
            .values
            .chunks(self.width)
            .flat_map(|row| places.iter().map(|&place| row[place]))
            .collect();
        Ok(Self {
            values,
            width: places.len(),
            headings: Some(wanted.to_vec()),
            names: self.names,
        })
    }

    pub(crate) fn read(
        reader: &Reader,
        file: &Path,
        observer: &mut Observer<'_>,
    ) -> Result<(Self, Vec<Identifier>)> {
        let Loaded {
            value, identifiers, ..
        } = observer.read(reader.features(file)?);
        let mut features = Self {
            headings: value.headings,
            ..Self::new(value.values, value.width)?
        };
        if let Some(first) = identifiers
            .iter()
            .max_by_key(|column| !column.name.is_empty())
        {
            features.names.clone_from(&first.cells);
        }
        Ok((features, identifiers))
    }
}

/// `column` as `FILE:COLUMN`, where it names no file of its own.
pub(crate) fn in_full(column: &str, own: &Path) -> String {
    if PredictionFile::locate(column).0.exists() || column.contains('/') || !own.is_file() {
        column.to_owned()
    } else {
        format!("{}:{column}", own.display())
    }
}

pub(crate) fn pairing(rows: usize, identifiers: &[Identifier]) -> Pairing<'_> {
    Pairing {
        rows,
        identifiers,
        ignored: &[],
    }
}

/// The classes, sorted by value if all are whole numbers, and each label's place among them.
pub(crate) fn classes_of(labels: &[String]) -> Result<(Vec<String>, Vec<u32>)> {
    let distinct: BTreeSet<_> = labels.iter().collect();
    let by_text: Vec<_> = distinct.into_iter().collect();
    require(by_text.len() >= 2, || {
        "at least 2 classes are needed, and the labels have fewer".into()
    })?;
    let is_fraction = |name: &&&String| {
        name.replace(',', ".")
            .parse::<f64>()
            .is_ok_and(|value| value.fract() != 0.0)
    };
    require(
        by_text.len() <= 20 || by_text.iter().filter(is_fraction).count() < by_text.len() / 2,
        || {
            format!(
                "the labels are {} different numbers such as {}, and not classes",
                by_text.len(),
                by_text[1]
            )
        },
    )?;
    let mut order: Vec<_> = (0..by_text.len()).collect();
    if by_text.iter().all(|name| name.parse::<i64>().is_ok()) {
        order.sort_by_key(|&place| by_text[place].parse::<i64>().ok());
    }
    let mut classes = vec![0; order.len()];
    (0..)
        .zip(&order)
        .for_each(|(class, &place)| classes[place] = class);
    let class = |label: &String| classes[by_text.partition_point(|&name| name < label)];
    Ok((
        order.iter().map(|&place| by_text[place].clone()).collect(),
        labels.iter().map(class).collect(),
    ))
}
