//! Finding a table's separator, header and columns. The files on disk are the best evidence.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::Path;

use super::text::{Row, rows};
use super::{locate, names_a_file};
use crate::photos::listing::Split;
use crate::photos::progress::{Warn, some_of};
use crate::picture::has_image_extension;

const SEPARATORS: [u8; 5] = *b"\t;,| ";
const SAMPLED_ROWS: usize = 200;
const SAMPLED_COLUMNS: usize = 200;

// Headings in lower case, with letters alone, the likeliest first.
const PATH: &[&str] = &[
    "path",
    "imagepath",
    "filepath",
    "imgpath",
    "filename",
    "file",
    "image",
    "imagename",
    "img",
    "photo",
    "fname",
];
const LABEL: &[&str] = &[
    "label",
    "labels",
    "labelname",
    "classname",
    "class",
    "category",
    "target",
    "labelid",
    "classid",
    "y",
];
const SPLIT: &[&str] = &["split", "set", "subset", "partition"];
const INDEX: &[&str] = &["", "unnamed", "index", "id", "row"];

pub(super) struct Layout {
    pub separator: u8,
    /// The line of the first image.
    pub first_line: usize,
    pub header: Option<Row>,
    /// The columns that a row may have.
    pub width: usize,
    pub path: usize,
    pub label: usize,
    pub split: Option<usize>,
}

impl Layout {
    /// Paths are relative to `base`.
    pub fn find(text: &str, base: &Path, warn: &mut Warn<'_>) -> Result<Self, String> {
        let (separator, path) = path_column(text, base)?;
        let is_image = |row: &Row| names_a_file(row.cell(path), base);
        let images = || rows(text, separator).filter(is_image);
        let first_line = images().next().map_or(0, |row| row.line);
        let columns = Column::survey(images());

        let above = rows(text, separator).take_while(|row| row.line < first_line);
        let above = above.filter(|row| row.cells.len() > 1);
        let is_known = |cell: &String| [PATH, LABEL, SPLIT].concat().contains(&&*plain(cell));
        let mut header = above.max_by_key(|row| (row.cells.iter().any(is_known), row.line));
        // R gives its column of row names no heading.
        if let Some(header) = &mut header
            && path > 0
            && header.cells.len() + 1 == columns.len()
            && PATH.contains(&&*plain(header.cell(path - 1)))
            && !PATH.contains(&&*plain(header.cell(path)))
        {
            header.cells.insert(0, String::new());
        }
        let headings = header.as_ref().map_or(&[][..], |header| &header.cells);
        let (label, split) = choose(&columns, headings, path, warn)?;
        let usual = columns
            .iter()
            .rposition(|column| 2 * column.filled > columns[path].filled);
        Ok(Self {
            separator,
            first_line,
            width: headings.len().max(usual.unwrap_or(0).max(label) + 1),
            header,
            path,
            label,
            split,
        })
    }
}

fn plain(heading: &str) -> String {
    heading
        .to_lowercase()
        .replace(|c: char| !c.is_alphabetic(), "")
}

/// The separator and column that give the most files that exist, or else the most names of images.
fn path_column(text: &str, base: &Path) -> Result<(u8, usize), String> {
    let mut candidates = Vec::new();
    for separator in SEPARATORS {
        let sample: Vec<Row> = rows(text, separator).take(SAMPLED_ROWS).collect();
        let sample = || sample.iter().filter(|row| row.cells.len() > 1);
        let width = sample().map(|row| row.cells.len()).max().unwrap_or(0);
        for column in 0..width.min(SAMPLED_COLUMNS) {
            let cells = || sample().map(|row| row.cell(column));
            let found = cells().filter(|cell| locate(cell, base).is_file()).count();
            let named = cells()
                .filter(|cell| has_image_extension(Path::new(cell)))
                .count();
            let is_headed = cells().any(|cell| PATH.contains(&&*plain(cell)));
            if found + named > 0 {
                // A column that is headed as the paths outranks one of masks or thumbnails.
                let rank = (
                    found > 0,
                    is_headed,
                    found,
                    named,
                    Reverse(candidates.len()),
                );
                candidates.push((rank, (separator, column)));
            }
        }
    }
    let best = candidates.into_iter().max().map(|(_, best)| best);
    best.ok_or_else(|| match text.trim().lines().next() {
        None => "the file is empty".into(),
        Some(first) => format!(
            "no row has an image's path and a label, as in \"cats/1.jpg,cat\"; the first is {:?}",
            String::from_iter(first.chars().take(60))
        ),
    })
}

/// What one column of the images' rows holds.
#[derive(Clone, Default)]
struct Column {
    filled: usize,
    splits: usize,
    /// Until one repeats.
    values: HashSet<String>,
    repeats: bool,
}

impl Column {
    fn survey(rows: impl Iterator<Item = Row>) -> Vec<Self> {
        let mut columns = Vec::new();
        for row in rows {
            columns.resize(columns.len().max(row.cells.len()), Self::default());
            for (column, cell) in columns.iter_mut().zip(row.cells) {
                if !cell.is_empty() {
                    column.filled += 1;
                    column.splits += usize::from(Split::named(&cell).is_some());
                    column.repeats = column.repeats || !column.values.insert(cell);
                }
            }
        }
        columns
    }
}

/// The columns of labels and of splits: by their headings, else by what they hold.
fn choose(
    columns: &[Column],
    headings: &[String],
    path: usize,
    warn: &mut Warn<'_>,
) -> Result<(usize, Option<usize>), String> {
    let heading = |column: usize| plain(headings.get(column).map_or("", String::as_str));
    let name = |column: &usize| match headings.get(*column) {
        Some(heading) if !heading.is_empty() => heading.clone(),
        _ => format!("column {}", column + 1),
    };
    let mut others: Vec<usize> = (0..columns.len())
        .filter(|&column| column != path)
        .collect();
    others.retain(|&column| columns[column].filled > 0);
    let headed = |others: &[usize], known: &[&str]| {
        let found = known.iter().map(|known| {
            Vec::from_iter(
                others
                    .iter()
                    .copied()
                    .filter(|&column| heading(column) == *known),
            )
        });
        found
            .into_iter()
            .find(|found| !found.is_empty())
            .unwrap_or_default()
    };

    let mut labels = headed(&others, LABEL);
    // Most, not all, so that a misspelt split is refused rather than ignored.
    let holds_splits = |column: &usize| {
        !labels.contains(column) && 3 * columns[*column].splits > 2 * columns[*column].filled
    };
    let mut splits = headed(&others, SPLIT);
    if splits.is_empty() && others.len() > 1 {
        splits = others.iter().copied().filter(holds_splits).collect();
    }
    if splits.len() > 1 {
        let names = some_of(splits.iter().map(name));
        return Err(format!(
            "{names} could each hold the splits; head one of them \"split\""
        ));
    }
    others.retain(|column| !splits.contains(column));
    let is_index =
        |column: &usize| !columns[*column].repeats && INDEX.contains(&&*heading(*column));
    if others.len() > 1 {
        others.retain(|column| !is_index(column));
    }
    if labels.is_empty() {
        labels = others.clone();
        if labels.len() > 1 {
            labels.retain(|&column| columns[column].repeats);
        }
    }
    let label = match labels[..] {
        [label] => label,
        [] => return Err("no column holds labels; head one \"label\"".into()),
        _ => {
            let names = some_of(labels.iter().map(name));
            return Err(format!(
                "{names} could each hold the labels; head one of them \"label\""
            ));
        }
    };
    others.retain(|&column| column != label);
    if !others.is_empty() {
        let (used, unused) = (name(&label), some_of(others.iter().map(name)));
        warn(format!(
            "the labels are those in {used:?}; not used: {unused}"
        ));
    }
    Ok((label, splits.pop()))
}
