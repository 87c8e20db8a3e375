//! Columns that are in memory already, as a table.

use super::grid::{Floats, Table};
use crate::{Origin, Result};

/// The cells of one of a data frame's columns.
pub enum Cells<'a> {
    /// So many for each row, row after row. More than one make a column of vectors.
    Numbers(&'a [f32], usize),
    /// Read as a text file's would be.
    Texts(&'a [String]),
}

impl Table {
    /// A table of so many `rows`, from each column's heading and cells.
    pub fn of_columns(origin: Origin, rows: usize, columns: &[(&str, Cells<'_>)]) -> Result<Self> {
        let mut names = Vec::new();
        let mut firsts = Vec::new();
        for (name, cells) in columns {
            firsts.push(names.len());
            let (length, width) = match *cells {
                Cells::Numbers(values, width) => (values.len(), width),
                Cells::Texts(texts) => (texts.len(), 1),
            };
            if length != rows * width || length == 0 {
                return Err(origin
                    .error("every column must have a cell for each row, and there must be rows"));
            } else if width == 1 {
                names.push((*name).to_owned());
            } else {
                names.extend((0..width).map(|index| format!("{name}[{index}]")));
            }
        }
        let mut table = Self::new(origin, names, Floats::F32(Vec::new()));
        table.grow(rows)?;
        for ((_, cells), first) in columns.iter().zip(firsts) {
            match *cells {
                Cells::Numbers(values, width) => {
                    for column in &mut table.columns[first..][..width] {
                        column.is_spread = width > 1;
                    }
                    for (row, values) in values.chunks(width).enumerate() {
                        for (index, &value) in values.iter().enumerate() {
                            table.put(row, first + index, value.into());
                        }
                    }
                }
                Cells::Texts(texts) => {
                    for (row, text) in texts.iter().enumerate() {
                        table.put_text(row, first, text.trim());
                    }
                }
            }
        }
        table.finish()
    }
}
