//! Finding a table's separator, header and columns. The files on disk are the best evidence.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::Path;

use vwci_files::{Record, spelling};

use super::locate::Locator;
use crate::photos::listing::Split;
use crate::photos::progress::some_of;
use crate::picture::has_image_extension;

const SAMPLED_COLUMNS: usize = 200;

// Headings in lower case, with letters alone, the likeliest first.
const FILE: &[&str] = &[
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
const NAME: &[&str] = &["imageid", "imgid", "photoid", "fileid", "name", "id"];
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
const SPLIT: &[&str] = Split::HEADINGS;
const INDEX: &[&str] = &["", "unnamed", "index", "id", "row"];

/// The columns that the user has named, each by its heading or its number from 1.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Roles {
    pub file: Option<String>,
    pub label: Option<String>,
    pub split: Option<String>,
}

fn plain(heading: &str) -> String {
    heading
        .to_lowercase()
        .replace(|c: char| !c.is_alphabetic(), "")
}

/// A cell's 0 or 1.
pub(super) fn flag(cell: &str) -> Option<f64> {
    match &*spelling::label(cell).to_lowercase() {
        "0" | "false" => Some(0.0),
        "1" | "true" => Some(1.0),
        _ => None,
    }
}

/// Whether a role names the column at `place`, which has `heading`.
fn names(role: &str, place: usize, heading: &str) -> bool {
    match role.parse::<usize>() {
        Ok(number) => number == place + 1,
        Err(_) => role.to_lowercase() == heading.to_lowercase(),
    }
}

/// A separator and a column that may hold the files. The greatest is the likeliest.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct FileColumn {
    pub has_files: bool,
    /// A column that is headed as the files outranks one of masks, or of row numbers.
    heading: Option<Reverse<usize>>,
    files: usize,
    names_of_images: usize,
    /// Places among the separators and in the row.
    place: Reverse<(usize, usize)>,
}

impl FileColumn {
    /// `samples` are the first rows, as each possible separator splits them.
    pub fn find(
        samples: &[Vec<Record>],
        locator: &Locator<'_>,
        role: Option<&str>,
    ) -> Result<Option<Self>, String> {
        let mut candidates = Vec::new();
        for (separator, sample) in samples.iter().enumerate() {
            let rows: Vec<_> = sample.iter().filter(|row| row.filled_width() > 1).collect();
            let width = rows.iter().map(|row| row.filled_width()).max().unwrap_or(0);
            for column in 0..width.min(SAMPLED_COLUMNS) {
                let cells = || rows.iter().map(|row| row.field(column));
                let files = cells()
                    .filter(|cell| locator.exists(cell))
                    .collect::<HashSet<_>>()
                    .len();
                let names_of_images = cells()
                    .filter(|cell| has_image_extension(Path::new(cell)))
                    .count();
                let rank = |cell| match plain(cell) {
                    cell if FILE.contains(&&*cell) => Some(Reverse(0)),
                    cell if locator.searches() => NAME
                        .iter()
                        .position(|name| *name == cell)
                        .map(|place| Reverse(place + 1)),
                    _ => None,
                };
                // Labels such as 0 and 1 match a few files by chance.
                let is_likely = if locator.searches() {
                    2 * files >= rows.len()
                } else {
                    files + names_of_images > 0
                };
                if is_likely
                    && role.is_none_or(|role| cells().any(|cell| names(role, column, cell)))
                {
                    let heading = cells().filter_map(rank).max();
                    let place = Reverse((separator, column));
                    candidates.push(Self {
                        has_files: files > 0,
                        heading,
                        files,
                        names_of_images,
                        place,
                    });
                }
            }
        }
        candidates.sort();
        match &candidates[..] {
            [.., second, best]
                if locator.searches()
                    && (second.heading, second.sample()) == (best.heading, best.sample()) =>
            {
                let [a, b] = [best, second].map(|candidate| candidate.column() + 1);
                Err(format!(
                    "columns {a} and {b} could each name the photos; choose with --file-column"
                ))
            }
            _ => Ok(candidates.pop()),
        }
    }

    /// The sample that it was found in.
    pub fn sample(&self) -> usize {
        self.place.0.0
    }

    pub fn column(&self) -> usize {
        self.place.0.1
    }
}

pub(super) struct Layout {
    /// The line of the first photo.
    pub first_line: u64,
    /// Empty without a header.
    pub headings: Vec<String>,
    /// The columns that a row may have.
    pub width: usize,
    pub file: usize,
    /// One column, or several that are one-hot, with the class of each.
    pub labels: Vec<usize>,
    pub one_hot_classes: Vec<String>,
    pub split: Option<usize>,
    /// The other columns that hold anything.
    pub unused: Vec<usize>,
}

impl Layout {
    pub fn find(
        rows: &[Record],
        file: usize,
        locator: &Locator<'_>,
        roles: &Roles,
    ) -> Result<Self, String> {
        let photos = || {
            rows.iter()
                .filter(|row| locator.names_a_photo(row.field(file)))
        };
        let mut first_line = photos().next().map_or(0, |row| row.line);
        let columns = Column::survey(photos());

        let above = rows.iter().take_while(|row| row.line < first_line);
        let above = above.filter(|row| row.filled_width() > 1);
        let is_known = |cell: &str| {
            [FILE, LABEL, SPLIT].concat().contains(&&*plain(cell))
                || [&roles.file, &roles.label]
                    .into_iter()
                    .flatten()
                    .any(|role| role.eq_ignore_ascii_case(cell))
        };
        let header = if locator.searches() {
            // A bare name whose file is missing looks like any other text, and must not pass for a title.
            let fits = |row: &Record| row.filled_width() >= columns.len();
            let header =
                above.max_by_key(|row| (row.fields().any(is_known), fits(row), Reverse(row.line)));
            header.inspect(|header| first_line = header.line + 1)
        } else {
            above.max_by_key(|row| (row.fields().any(is_known), row.line))
        };
        let mut headings: Vec<_> = header
            .into_iter()
            .flat_map(Record::fields)
            .map(str::to_owned)
            .collect();
        // R gives its column of row names no heading.
        let heads_files = |place: usize| {
            headings
                .get(place)
                .is_some_and(|heading| FILE.contains(&&*plain(heading)))
        };
        if file > 0
            && headings.len() + 1 == columns.len()
            && heads_files(file - 1)
            && !heads_files(file)
        {
            headings.insert(0, String::new());
        }
        let unused =
            (0..columns.len()).filter(|&column| column != file && columns[column].filled > 0);
        let mut layout = Self {
            first_line,
            headings,
            width: 0,
            file,
            labels: Vec::new(),
            one_hot_classes: Vec::new(),
            split: None,
            unused: unused.collect(),
        };
        layout.choose(&columns, &photos().collect::<Vec<_>>(), roles)?;
        let usual = columns
            .iter()
            .rposition(|column| 2 * column.filled > columns[file].filled);
        layout.width = layout.headings.len().max(
            usual
                .into_iter()
                .chain(layout.labels.clone())
                .max()
                .unwrap_or(0)
                + 1,
        );
        Ok(layout)
    }

    fn heading(&self, column: usize) -> &str {
        self.headings.get(column).map_or("", String::as_str)
    }

    /// A column as messages call it.
    pub fn name(&self, column: usize) -> String {
        match self.heading(column) {
            "" => format!("column {}", column + 1),
            heading => heading.to_owned(),
        }
    }

    /// Takes the labels and the splits out of `unused`: as named, by headings, or by what they hold.
    fn choose(
        &mut self,
        columns: &[Column<'_>],
        rows: &[&Record],
        roles: &Roles,
    ) -> Result<(), String> {
        let mut labels = self.named("label", roles.label.as_deref())?;
        let split_role = roles.split.as_deref();
        let mut splits = match split_role {
            Some("none") => Vec::new(),
            role => self.named("split", role)?,
        };
        self.unused
            .retain(|column| !labels.contains(column) && !splits.contains(column));
        if labels.is_empty() {
            labels = self.headed(LABEL);
        }
        // Most, not all, so that a misspelt split is refused rather than ignored.
        let holds_splits = |column: &usize| {
            !labels.contains(column) && 3 * columns[*column].splits > 2 * columns[*column].filled
        };
        let mut like_splits = self.headed(SPLIT);
        if like_splits.is_empty() && (self.unused.len() > 1 || !labels.is_empty()) {
            like_splits = self.unused.iter().copied().filter(holds_splits).collect();
        }
        let one_hot = self
            .one_hot(rows)
            .filter(|_| labels.len() != 1 && roles.label.is_none());
        if labels.is_empty() {
            labels = self.unused.clone();
            labels.retain(|column| !like_splits.contains(column));
            if labels.len() > 1 {
                labels.retain(|&column| columns[column].repeats);
            }
        }
        if split_role.is_none() {
            splits = like_splits;
        }
        self.split = self.only("split", &splits)?;
        if let Some(one_hot) = one_hot {
            let headings: Vec<_> = one_hot.iter().map(|&column| self.heading(column)).collect();
            self.one_hot_classes = spelling::one_hot_classes(&headings);
            self.labels = one_hot;
        } else {
            let label = self.only("label", &labels)?;
            self.labels = vec![label.ok_or(
                "no column holds labels; head one \"label\", or choose with --label-column",
            )?];
        }
        let is_index = |column: usize| {
            !columns[column].repeats && INDEX.contains(&&*plain(self.heading(column)))
        };
        let is_unused = |&column: &usize| {
            !self.labels.contains(&column) && Some(column) != self.split && !is_index(column)
        };
        self.unused = self.unused.iter().copied().filter(is_unused).collect();
        Ok(())
    }

    /// The columns of 0 and 1, if most rows have a single 1 among them.
    fn one_hot(&self, rows: &[&Record]) -> Option<Vec<usize>> {
        let mut flags = self.unused.clone();
        flags.retain(|&column| rows.iter().all(|row| flag(row.field(column)).is_some()));
        let is_one_hot = |row: &&&Record| {
            spelling::place_of_one(flags.iter().flat_map(|&at| flag(row.field(at)))).is_some()
        };
        (flags.len() > 1 && 10 * rows.iter().filter(is_one_hot).count() > 8 * rows.len())
            .then_some(flags)
    }

    /// The columns that `role` names, if it is given.
    fn named(&self, what: &str, role: Option<&str>) -> Result<Vec<usize>, String> {
        let Some(role) = role else {
            return Ok(Vec::new());
        };
        let free = self.unused.iter().copied();
        let found: Vec<_> = free
            .clone()
            .filter(|&column| names(role, column, self.heading(column)))
            .collect();
        if found.is_empty() {
            Err(format!(
                "{what}-column is {role:?}, but the columns beside the files are {}",
                some_of(free.map(|column| self.name(column)))
            ))
        } else {
            Ok(found)
        }
    }

    /// The columns with the first of the `known` headings that any has.
    fn headed(&self, known: &[&str]) -> Vec<usize> {
        let with = |known: &&str| {
            self.unused
                .iter()
                .copied()
                .filter(|&column| plain(self.heading(column)) == *known)
                .collect::<Vec<_>>()
        };
        known
            .iter()
            .map(with)
            .find(|found| !found.is_empty())
            .unwrap_or_default()
    }

    fn only(&self, what: &str, columns: &[usize]) -> Result<Option<usize>, String> {
        match columns {
            [] | [_] => Ok(columns.first().copied()),
            _ => Err(format!(
                "{} could each hold the {what}s; choose with --{what}-column",
                some_of(columns.iter().map(|&column| self.name(column)))
            )),
        }
    }
}

/// What one column of the photos' rows holds.
#[derive(Clone, Default)]
struct Column<'a> {
    filled: usize,
    splits: usize,
    /// Until one repeats.
    values: HashSet<&'a str>,
    repeats: bool,
}

impl<'a> Column<'a> {
    fn survey(rows: impl Iterator<Item = &'a Record>) -> Vec<Self> {
        let mut columns = Vec::new();
        for row in rows {
            columns.resize(columns.len().max(row.filled_width()), Self::default());
            for (column, cell) in columns.iter_mut().zip(row.fields()) {
                if !cell.is_empty() {
                    column.filled += 1;
                    column.splits += usize::from(Split::named(cell).is_some());
                    column.repeats = column.repeats || !column.values.insert(cell);
                }
            }
        }
        columns
    }
}
