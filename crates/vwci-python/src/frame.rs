//! Features and scores in arrays and data frames, which are read as files are.

use std::ops::ControlFlow;

use numpy::{PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;
use vwci_files::table::{Cells, Table};
use vwci_files::{Origin, check_memory};
use vwci_fit::{Event, Features};
use vwci_metrics::ScoreKind;
use vwci_metrics::read::Reader;

use crate::error::Result;

/// `vwci._frames.Matrix`.
#[derive(FromPyObject)]
pub enum Matrix<'py> {
    Array(PyReadonlyArray2<'py, f32>),
    Frame(Vec<(String, Column<'py>)>),
}

#[derive(FromPyObject)]
pub enum Column<'py> {
    Numbers(PyReadonlyArray2<'py, f32>),
    Texts(Vec<String>),
}

/// A [`Matrix`] in a form that needs no GIL.
pub enum Rows {
    Array(Features),
    Frame(Table),
}

impl Rows {
    /// Messages call them `role`.
    pub fn copy(matrix: Matrix<'_>, role: &str) -> Result<Self> {
        match matrix {
            Matrix::Frame(columns) => Ok(Self::Frame(table(&columns, role)?)),
            Matrix::Array(values) => {
                let values = values.as_array();
                check_memory(
                    (4 * values.len() + 64 * values.nrows()) as u64,
                    "these features",
                )?;
                let copy = values
                    .to_slice()
                    .map_or_else(|| values.iter().copied().collect(), <[_]>::to_vec);
                Ok(Self::Array(Features::new(copy, values.ncols())?))
            }
        }
    }

    pub fn read(
        self,
        reader: &Reader,
        observer: impl FnMut(Event<'_>) -> ControlFlow<()> + Send,
    ) -> Result<Features> {
        match self {
            Self::Array(features) => Ok(features),
            Self::Frame(table) => Ok(Features::of_table(reader, table, observer)?),
        }
    }
}

fn table(columns: &[(String, Column<'_>)], role: &str) -> Result<Table> {
    let mut rows = 0;
    let mut cells = Vec::new();
    for (heading, column) in columns {
        let own = match column {
            Column::Numbers(values) => {
                rows = values.shape()[0];
                Cells::Numbers(values.as_slice()?, values.shape()[1])
            }
            Column::Texts(texts) => {
                rows = texts.len();
                Cells::Texts(texts)
            }
        };
        cells.push((heading.as_str(), own));
    }
    Ok(Table::of_columns(Origin::new(role), rows, &cells)?)
}

/// The headings of those of a frame's `columns` that are scores. With `has_labels`, the first holds the labels.
#[pyfunction]
pub fn score_columns(
    columns: Vec<(String, Column<'_>)>,
    role: &str,
    has_labels: bool,
) -> Result<Vec<String>> {
    let table = table(&columns, role)?;
    let kind = if role == "logits" {
        ScoreKind::Logits
    } else {
        ScoreKind::Probabilities
    };
    let places = Reader::new().score_columns_in(&table, kind, has_labels.then_some(0))?;
    Ok(places
        .into_iter()
        .map(|place| table.columns[place].name.clone())
        .collect())
}
