//! A CSV or TSV of files and labels, with an optional column of splits.

mod layout;
mod locate;

use std::collections::BTreeSet;
use std::path::Path;

use vwci_files::{Record, TextFile};

pub(super) use self::layout::Roles;
use self::layout::{FileColumn, Layout, SEPARATORS};
use self::locate::{Locator, without_point};
use super::listing::{Entry, Split, class_name, split_of};
use super::progress::{Warn, some_of};
use super::walk::is_junk;
use crate::picture::has_image_extension;
use crate::{Error, Result};

const MAX_BYTES: u64 = 256 << 20;
const SAMPLED_ROWS: usize = 200;
/// What programs write for a missing value. "NA" and "None" can also be classes.
const MISSING: [&str; 6] = ["na", "n/a", "#n/a", "nan", "null", "<na>"];

/// The photos, and a line that says which columns were taken.
pub(super) fn list(
    path: &Path,
    roles: &Roles,
    warn: &mut Warn<'_>,
) -> Result<(Vec<Entry>, String)> {
    let refuse = |problem| Error::format(path, problem);
    let file = TextFile::open(path).map_err(|error| match error {
        vwci_files::Error::Io { cause, .. } => Error::io(path)(cause),
        _ => refuse(
            "this file is not text; give a CSV of paths and labels, or a folder of photos. \
             Unpack an archive first, and save a spreadsheet as CSV"
                .into(),
        ),
    })?;
    if path.metadata().map_err(Error::io(path))?.len() > MAX_BYTES {
        return Err(refuse(
            "larger than the 256 MiB that a table of photos may be".into(),
        ));
    }
    if !file.encoding().starts_with("UTF") {
        warn(format!(
            "{path:?} is not UTF-8, so it is read as {}",
            file.encoding()
        ));
    }
    let table = Table::read(path, &file, roles).map_err(refuse)?;
    let entries = table.entries(warn).map_err(refuse)?;
    let note = format!("{path:?}: {}", table.describe(&entries));
    Ok((entries, note))
}

struct Table<'a> {
    rows: Vec<Record>,
    separator: char,
    layout: Layout,
    locator: Locator<'a>,
    /// The split that the table's own name stands for, which tells `train/1.png` from `test/1.png`.
    own_split: Split,
}

impl<'a> Table<'a> {
    fn read(path: &'a Path, file: &TextFile, roles: &Roles) -> Result<Self, String> {
        let problem = |error| match error {
            vwci_files::Error::Format {
                line: Some(line),
                problem,
                ..
            } => format!("line {line}: {problem}"),
            vwci_files::Error::Format { problem, .. } => problem,
            vwci_files::Error::Io { cause, .. } => cause.to_string(),
        };
        let all_rows = |separator| {
            file.records(separator)
                .and_then(Iterator::collect::<Result<Vec<_>, _>>)
                .map_err(problem)
        };
        let samples = SEPARATORS.map(|separator| {
            let rows = file.records(separator).into_iter().flatten();
            rows.map_while(Result::ok)
                .take(SAMPLED_ROWS)
                .collect::<Vec<_>>()
        });
        let base = path.parent().unwrap_or(Path::new(""));
        let role = roles.file.as_deref();
        let mut locator = Locator::of_paths(base);
        let mut files = FileColumn::find(&samples, &locator, role)?;
        if !files.as_ref().is_some_and(|files| files.has_files) && !samples[0].is_empty() {
            let by_name = Locator::of_names(base);
            if let Some(found) = FileColumn::find(&samples, &by_name, role)? {
                locator = by_name;
                files = Some(found);
            }
        }
        let Some(files) = files else {
            return Err(match (all_rows(b',')?.first(), role) {
                (None, _) => "the file is empty".into(),
                (_, Some(role)) => format!(
                    "file-column is {role:?}, but no such column names photos in or below the table's folder"
                ),
                (Some(first), _) => {
                    let line = first.fields().collect::<Vec<_>>().join(",");
                    let start: String = line.chars().take(60).collect();
                    format!(
                        "no row has a photo's path or name and a label, as in \"cats/1.jpg,cat\"; the first is {start:?}"
                    )
                }
            });
        };
        let rows = all_rows(files.separator())?;
        Ok(Self {
            layout: Layout::find(&rows, files.column(), &locator, roles)?,
            rows,
            separator: files.separator().into(),
            locator,
            own_split: path.file_stem().and_then(split_of).unwrap_or(Split::Train),
        })
    }

    fn describe(&self, entries: &[Entry]) -> String {
        let Layout {
            file,
            label,
            split,
            unused,
            ..
        } = &self.layout;
        let name = |column: &usize| self.layout.name(*column);
        let mut text = format!("files from {:?}", name(file));
        if self.locator.searches() {
            let found = entries.iter().filter(|entry| entry.path.exists());
            let folders: BTreeSet<_> = found.filter_map(|entry| entry.path.parent()).collect();
            text += &format!(" (found in {})", some_of(folders));
        }
        text += &format!(", labels from {:?}, ", name(label));
        text += &split.map_or("no column of splits".into(), |split| {
            format!("splits from {:?}", name(&split))
        });
        if !unused.is_empty() {
            text += &format!("; not used: {}", some_of(unused.iter().map(name)));
        }
        text
    }

    fn entries(&self, warn: &mut Warn<'_>) -> Result<Vec<Entry>, String> {
        let Self {
            layout, locator, ..
        } = self;
        let mut entries = Vec::new();
        let mut remarks = Vec::new();
        let mut unlabelled = 0;
        // Also true of a row that was written with another separator, which must not pass for a remark.
        let holds_a_photo = |cell: &str| {
            let mut parts = cell.split(SEPARATORS.map(char::from));
            locator.names_a_photo(cell)
                || parts.any(|part| {
                    has_image_extension(Path::new(part))
                        || (locator.searches() && locator.exists(part))
                })
        };
        for row in self.rows.iter().filter(|row| row.line >= layout.first_line) {
            let file = row.field(layout.file);
            let is_junk = has_image_extension(Path::new(file))
                && file
                    .rsplit(['/', '\\'])
                    .next()
                    .is_some_and(|name| is_junk(name.as_ref()));
            if is_junk || row.fields().eq(&layout.headings) {
                continue;
            } else if (row.field(0).starts_with('#') && !locator.exists(file))
                || (row.filled_width() == 1 && !holds_a_photo(row.field(0)))
            {
                remarks.push(row.line);
                continue;
            }
            match self
                .entry(row)
                .map_err(|problem| format!("line {} {problem}", row.line))?
            {
                Some(entry) => entries.push(entry),
                None => unlabelled += 1,
            }
        }
        if !entries.iter().any(|entry| entry.path.exists())
            && let Some(first) = entries.first()
        {
            return Err(format!(
                "none of its files exists, such as {first}; paths are relative to the table's folder"
            ));
        }
        if !remarks.is_empty() {
            warn(format!(
                "lines that name no photo are left out: {}",
                some_of(remarks)
            ));
        }
        if unlabelled > 0 {
            warn(format!(
                "test photos without a label are left out: {unlabelled} of them"
            ));
        }
        if let Some(entry) = entries
            .iter()
            .find(|entry| MISSING.contains(&&*entry.class.to_lowercase()))
        {
            warn(format!(
                "the label {:?} of {entry} is taken as a class, not as missing",
                entry.class
            ));
        }
        Ok(entries)
    }

    /// `None` for a test photo without a label.
    fn entry(&self, row: &Record) -> Result<Option<Entry>, String> {
        let Self {
            layout, separator, ..
        } = self;
        let file = row.field(layout.file);
        let label = row.field(layout.label);
        let swallows_rows = |cell: &str| {
            let mut later = cell.lines().skip(1).flat_map(|line| line.split(*separator));
            later.any(|part| self.locator.names_a_photo(part))
        };
        if file.contains('\n') || label.contains('\n') || row.fields().any(swallows_rows) {
            return Err("has a line break inside quotes; remove it, or close the quote".into());
        }
        if row.filled_width() > layout.width {
            return Err(format!(
                "has {} cells, expected {}; put quotes round a path or label that holds {separator:?}",
                row.filled_width(),
                layout.width
            ));
        }
        if file.is_empty() {
            return Err("has no path".into());
        }
        let split = layout.split.map(|column| row.field(column)).map(|split| {
            Split::named(split)
                .ok_or_else(|| format!("has the split {split:?}; expected train, val or test"))
        });
        let split = split.transpose()?;
        match (label, split) {
            ("", Some(Split::Test)) => return Ok(None),
            ("", _) => return Err(format!("has no label for {file:?}")),
            _ => {}
        }
        let class = class_name(without_point(label));
        Ok(Some(Entry {
            path: self
                .locator
                .find(file, &class, split.unwrap_or(self.own_split))?,
            class,
            split: split.unwrap_or(Split::Train),
            line: Some(row.line),
        }))
    }
}
