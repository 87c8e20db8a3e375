//! A table of files and labels, with an optional column of splits.

mod layout;
mod locate;

use std::collections::BTreeSet;
use std::path::Path;

use vwci_files::{Record, TextFile, spelling};

pub(super) use self::layout::Roles;
use self::layout::{FileColumn, Layout, flag};
use self::locate::Locator;
use super::listing::{Entry, Split, split_of};
use super::progress::{Warn, some_of};
use super::walk::is_junk;
use crate::picture::has_image_extension;
use crate::{Error, Result};

const MAX_BYTES: u64 = 256 << 20;
const SAMPLED_ROWS: usize = 200;

/// The photos, and a line that says which columns were taken. `set` is that of the folder that the table is for.
pub(super) fn list(
    path: &Path,
    roles: &Roles,
    set: Option<Split>,
    warn: &mut Warn<'_>,
) -> Result<(Vec<Entry>, String)> {
    let refuse = |problem| Error::format(path, problem);
    if path
        .extension()
        .is_some_and(|ending| ending.eq_ignore_ascii_case("parquet"))
    {
        return Err(refuse(
            "a table of photos can't be Parquet; save it as CSV".into(),
        ));
    }
    let file = TextFile::open(path).map_err(|error| match error {
        vwci_files::Error::Io { cause, .. } => Error::io(path)(cause),
        other => refuse(problem(other)),
    })?;
    if file.bytes() > MAX_BYTES {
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
    let table = Table::read(path, &file, roles, set).map_err(refuse)?;
    let entries = table.entries(warn).map_err(refuse)?;
    let note = format!("{path:?}: {}", table.describe(&entries));
    Ok((entries, note))
}

fn problem(error: vwci_files::Error) -> String {
    match error {
        vwci_files::Error::Format {
            line: Some(line),
            problem,
            ..
        } => format!("line {line}: {problem}"),
        vwci_files::Error::Format { problem, .. } => problem,
        vwci_files::Error::Io { cause, .. } => cause.to_string(),
    }
}

struct Table<'a> {
    rows: Vec<Record>,
    separator: char,
    layout: Layout,
    locator: Locator<'a>,
    /// The split that the table's own name stands for, which tells `train/1.png` from `test/1.png`.
    own_split: Split,
    /// That of the rows, where no column gives it.
    set: Split,
    separators: &'static [u8],
}

impl<'a> Table<'a> {
    fn read(
        path: &'a Path,
        file: &TextFile,
        roles: &Roles,
        set: Option<Split>,
    ) -> Result<Self, String> {
        let all_rows = |separator| {
            file.records(separator)
                .and_then(Iterator::collect::<Result<Vec<_>, _>>)
                .map_err(problem)
        };
        let separators = file.separators();
        let sample = |&separator: &u8| {
            let rows = file.records(separator).into_iter().flatten();
            rows.map_while(Result::ok)
                .take(SAMPLED_ROWS)
                .collect::<Vec<_>>()
        };
        let samples: Vec<_> = separators.iter().map(sample).collect();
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
        let separator = separators[files.sample()];
        let rows = all_rows(separator)?;
        Ok(Self {
            layout: Layout::find(&rows, files.column(), &locator, roles)?,
            rows,
            separator: separator.into(),
            separators,
            set: set.unwrap_or(Split::Train),
            locator,
            own_split: set
                .or_else(|| split_of(path.file_stem()?))
                .unwrap_or(Split::Train),
        })
    }

    fn describe(&self, entries: &[Entry]) -> String {
        let Layout {
            file,
            labels,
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
        text += &format!(", labels from {}, ", some_of(labels.iter().map(name)));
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
            let mut parts = cell.split(|mark: char| {
                self.separators
                    .iter()
                    .any(|&known| mark == char::from(known))
            });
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
        Ok(entries)
    }

    /// Empty where the row has none.
    fn label(&self, row: &Record) -> Result<String, String> {
        let columns = &self.layout.labels;
        if let [column] = columns[..] {
            return Ok(spelling::label(row.field(column)));
        }
        let values = || {
            columns
                .iter()
                .map(|&column| flag(row.field(column)).unwrap_or(f64::NAN))
        };
        match spelling::place_of_one(values()) {
            Some(place) => Ok(self.layout.one_hot_classes[place].clone()),
            None if values().all(|value| value == 0.0) => Ok(String::new()),
            None => Err(
                "must have a single 1 among zeros in the classes' columns; a photo has one class"
                    .into(),
            ),
        }
    }

    /// `None` for a test photo without a label.
    fn entry(&self, row: &Record) -> Result<Option<Entry>, String> {
        let Self {
            layout, separator, ..
        } = self;
        let file = row.field(layout.file);
        let label = self.label(row)?;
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
        if spelling::is_no_label(&label) && split.unwrap_or(self.set) == Split::Test {
            return Ok(None);
        } else if spelling::is_no_label(&label) {
            return Err(format!("has no label for {file:?}"));
        }
        let class = label;
        Ok(Some(Entry {
            path: self
                .locator
                .find(file, &class, split.unwrap_or(self.own_split))?,
            class,
            split: split.unwrap_or(self.set),
            line: Some(row.line),
        }))
    }
}
