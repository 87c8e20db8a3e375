//! Rows of features, such as a network's embeddings.

use std::collections::HashSet;
use std::path::Path;

use vwci_files::table::{Column, Floats};

use super::columns::{self, bad_cell, is_bookkeeping, is_called};
use super::error::Result;
use super::identifiers;
use super::loaded::{Loaded, Remarks};
use super::location::Location;
use super::names::{LABELS, is_one_of};
use super::settings::Reader;

const ARRAYS: &str = "features feature embeddings embedding x";

/// Finite numbers, as many for each row.
#[derive(Clone, Debug, PartialEq)]
pub struct FeatureRows {
    /// Row after row.
    pub values: Vec<f32>,
    /// The length of a row.
    pub width: usize,
    /// Each column's heading, if it has one.
    pub headings: Option<Vec<String>>,
}

impl FeatureRows {
    /// Whether a column of whole numbers under this heading identifies or labels the rows, and so is no feature.
    pub fn leaves_out(heading: &str) -> bool {
        columns::names_index(heading)
            || columns::names_bookkeeping(heading)
            || is_one_of(heading, LABELS)
    }
}

impl Reader {
    /// Reads features from `PATH` or `PATH:KEY`. Where no key names a table's columns, they are its column
    /// of vectors, or else all its numbers but identifiers, labels and the columns [set aside](Self::set_aside).
    pub fn features(&self, file: impl AsRef<Path>) -> Result<Loaded<FeatureRows>> {
        let at = Location::parse(file.as_ref(), None)?;
        let mut table = self.open(&at, ARRAYS, None)?;
        let aside = self
            .aside
            .iter()
            .flat_map(|key| columns::select(&table, key).unwrap_or_default());
        let mut used: HashSet<_> = aside.collect();
        let is_free = |column: &Column| !used.contains(&column.place);
        let places = match at.key.as_deref() {
            _ if table.is_array => table.find(|_| true),
            Some(key) => columns::select(&table, key)?,
            None if table.columns.iter().any(|column| column.is_spread) => {
                table.find(|column| column.is_spread)
            }
            None => table.find(|column| {
                is_free(column)
                    && !(column.is_text()
                        || is_bookkeeping(&table, column)
                        || is_called(column, LABELS))
            }),
        };
        if places.is_empty() {
            let problem = format!(
                "none of the columns {} holds features; name them with FILE:COLUMNS",
                columns::all_titles(&table)
            );
            return Err(table.origin.error(problem).into());
        }
        for row in 0..table.rows {
            if let Some(&place) = places
                .iter()
                .find(|&&place| !(table.number(row, place) as f32).is_finite())
            {
                return Err(bad_cell(&table, row, place, "a feature: a finite number").into());
            }
        }
        let mut remarks = Remarks {
            notes: table.notes.clone(),
            ..Remarks::default()
        };
        remarks
            .roles
            .push(format!("features {}", columns::role(&table, &places)));
        used.extend(&places);
        identifiers::collect(&table, None, &mut used, None, &mut remarks);
        table.keep(&places);
        let headings = table.has_header().then(|| {
            table
                .columns
                .iter()
                .map(|column| column.name.clone())
                .collect()
        });
        let values = match table.numbers {
            Floats::F32(values) => values,
            Floats::F64(values) => values.into_iter().map(|value| value as f32).collect(),
        };
        remarks.finish(
            FeatureRows {
                values,
                width: places.len(),
                headings,
            },
            &table.origin,
            self.insists,
        )
    }
}
