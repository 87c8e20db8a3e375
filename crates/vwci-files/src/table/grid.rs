//! A table in memory. Every cell has a place in one buffer of floats, which is NaN where the cell
//! isn't a number. Its column keeps the text wherever the number would not give it back.

use std::collections::HashSet;
use std::sync::Arc;

use super::cell::{number, vector};
use crate::limits::check_size;
use crate::spelling::is_missing;
use crate::{Array, Origin, Result, Values, quoted};

/// The bytes that one cell's entry in [`Column::texts`] may take, with the slack of a growing list.
const TEXT_BYTES: u64 = 48;
const MAX_COLUMNS: usize = 1 << 22;

/// A table's numbers, in the precision that the file has.
#[derive(Debug)]
pub enum Floats {
    /// Single precision.
    F32(Vec<f32>),
    /// Double precision.
    F64(Vec<f64>),
}

/// What the caller knows about names.
pub struct Hints<'a> {
    /// Whether an archive's array of this name is the one wanted, where no key says.
    pub is_wanted_array: &'a dyn Fn(&str) -> bool,
    /// Whether this is a usual heading, which tells a header from a title or a row.
    pub is_heading: &'a dyn Fn(&str) -> bool,
    /// Whether the column with this heading holds names, so that `1.10` must not become `1.1`.
    pub holds_names: &'a dyn Fn(&str) -> bool,
}

/// A column's heading, and what its cells are like.
#[derive(Clone, Debug, Default)]
pub struct Column {
    /// Its place in the file, from 0.
    pub place: usize,
    /// Empty where there is no header. A column of vectors is spread over `name[0]`, `name[1]`, …
    pub name: String,
    /// Whether it is one place of such vectors.
    pub is_spread: bool,
    /// How many cells are numbers.
    pub numbers: usize,
    /// Whether any of them isn't whole.
    pub has_fractions: bool,
    pub(super) holds_names: bool,
    words: usize,
    /// In order of row.
    texts: Vec<(usize, Arc<str>)>,
}

impl Column {
    /// How a message refers to it: its heading in quotes, or else its place from 1.
    pub fn title(&self) -> String {
        if self.name.is_empty() {
            (self.place + 1).to_string()
        } else {
            quoted(&self.name)
        }
    }

    /// The cells that are no numbers, or that are spelt otherwise, each with its row.
    pub fn texts(&self) -> impl Iterator<Item = (usize, &str)> {
        self.texts.iter().map(|(row, text)| (*row, &**text))
    }

    /// Whether it holds words, as opposed to numbers with a few bad cells.
    pub fn is_text(&self) -> bool {
        !self.has_fractions && self.words > self.numbers
    }
}

/// Rows and named columns. There is at least one of each.
#[derive(Debug)]
pub struct Table {
    /// The file, and each row's line.
    pub origin: Origin,
    /// In the file's order.
    pub columns: Vec<Column>,
    /// The number of rows.
    pub rows: usize,
    /// Row after row.
    pub numbers: Floats,
    /// Whether it was an array, which has no headings.
    pub is_array: bool,
    /// Whether that array's type was an integer.
    pub is_integers: bool,
    /// The names of all the arrays in its archive, if it came from one.
    pub archived: Vec<String>,
    /// What was skipped or assumed on the way.
    pub notes: Vec<String>,
    /// A small Parquet file can repeat a long text millions of times, so each is kept once.
    distinct: HashSet<Arc<str>>,
    text_bytes: u64,
}

impl Table {
    pub(super) fn new(origin: Origin, names: Vec<String>, numbers: Floats) -> Self {
        let column = |(place, name)| Column {
            place,
            name,
            ..Column::default()
        };
        Self {
            origin,
            columns: names.into_iter().enumerate().map(column).collect(),
            rows: 0,
            numbers,
            is_array: false,
            is_integers: false,
            archived: Vec::new(),
            notes: Vec::new(),
            distinct: HashSet::new(),
            text_bytes: 0,
        }
    }

    pub(super) fn from_array(array: Array, origin: Origin) -> Result<Self> {
        let rows = array.rows;
        let width = array.width;
        let values = array.values;
        check_width(&origin, width as u64)?;
        let mut table = Self::new(origin, vec![String::new(); width], Floats::F64(Vec::new()));
        table.is_array = true;
        table.is_integers = matches!(values, Values::Integers(_));
        match values {
            Values::Integers(all) => {
                table.numbers = Floats::F64(all.into_iter().map(|v| v as f64).collect())
            }
            Values::Text(cells) => {
                table.grow(rows)?;
                table
                    .columns
                    .iter_mut()
                    .for_each(|column| column.holds_names = true);
                for (at, text) in cells.iter().enumerate() {
                    table.put_text(at / width, at % width, text.trim());
                }
            }
            Values::F32(all) => table.numbers = Floats::F32(all),
            Values::F64(all) => table.numbers = Floats::F64(all),
        }
        table.rows = rows;
        table.finish()
    }

    /// Adds empty rows until there are `rows`, if they and the texts so far fit in memory.
    pub(super) fn grow(&mut self, rows: usize) -> Result<()> {
        fn grow<T: Clone>(values: &mut Vec<T>, count: usize, empty: T) -> std::io::Result<u64> {
            values.try_reserve(count - values.len())?;
            values.resize(count, empty);
            Ok(size_of_val(&values[..]) as u64)
        }
        self.rows = self.rows.max(rows);
        let count = self.rows * self.columns.len();
        check_size(&self.origin, count as u64, 4 * count as u64)?;
        let bytes = match &mut self.numbers {
            Floats::F32(values) => grow(values, count, f32::NAN),
            Floats::F64(values) => grow(values, count, f64::NAN),
        };
        let bytes = bytes.map_err(|cause| self.origin.io(cause))?;
        check_size(&self.origin, count as u64, bytes + self.text_bytes)
    }

    pub(super) fn put(&mut self, row: usize, place: usize, value: f64) {
        let at = row * self.columns.len() + place;
        match &mut self.numbers {
            Floats::F32(values) => values[at] = value as f32,
            Floats::F64(values) => values[at] = value,
        }
    }

    /// Stores a cell that was written as text. A column's rows must come in order.
    pub(super) fn put_text(&mut self, row: usize, place: usize, text: &str) {
        self.put(row, place, number(text).unwrap_or(f64::NAN));
        let value = self.number(row, place);
        let column = &self.columns[place];
        let is_name = || column.holds_names || !text.contains(['.', ',']);
        let is_respelt =
            || text.len() > 1 && is_name() && (text.len() > 6 || value.to_string() != text);
        if text.is_empty() || !(value.is_nan() || is_respelt()) {
            return;
        }
        let last = column.texts.last().map(|(_, last)| last);
        let known = (last.filter(|last| ***last == *text)).or_else(|| self.distinct.get(text));
        let shared = known.cloned().unwrap_or_else(|| {
            let shared = Arc::<str>::from(text);
            self.distinct.insert(shared.clone());
            self.text_bytes += 2 * TEXT_BYTES + text.len() as u64;
            shared
        });
        self.text_bytes += TEXT_BYTES;
        self.columns[place].words += usize::from(value.is_nan() && !is_missing(text));
        self.columns[place].texts.push((row, shared));
    }

    pub(super) fn finish(mut self) -> Result<Self> {
        if self.rows == 0 || self.columns.is_empty() {
            return Err(self.origin.error("there are no rows"));
        }
        self.distinct = HashSet::new();
        for place in 0..self.columns.len() {
            self.spread(place)?;
        }
        for row in 0..self.rows {
            for place in 0..self.columns.len() {
                let value = self.number(row, place);
                let column = &mut self.columns[place];
                column.numbers += usize::from(!value.is_nan());
                // A hexadecimal name such as `12e4567` reads as infinity.
                let counts = value.is_finite() || (value.is_infinite() && column.words == 0);
                column.has_fractions = column.has_fractions || (counts && value.fract() != 0.0);
            }
        }
        Ok(self)
    }

    /// If the cells of a column are vectors of one length, adds a column for each of their places.
    fn spread(&mut self, place: usize) -> Result<()> {
        let column = &self.columns[place];
        let length = |(_, text): &(usize, Arc<str>)| vector(text).map(|values| values.len());
        let mut lengths = column
            .texts
            .iter()
            .filter(|(_, text)| !is_missing(text))
            .map(length);
        let Some(Some(added)) = lengths
            .next()
            .filter(|first| lengths.all(|other| other == *first))
        else {
            return Ok(());
        };
        let name = column.name.clone();
        let width = self.columns.len();
        check_width(&self.origin, (width + added) as u64)?;
        self.columns.extend((0..added).map(|index| Column {
            place: width + index,
            name: format!("{name}[{index}]"),
            is_spread: true,
            ..Column::default()
        }));
        self.grow(self.rows)?;
        for row in (0..self.rows).rev() {
            let values = vector(&self.text(row, place)).unwrap_or_default();
            let old = (0..width).map(|place| self.stored(row * width + place));
            let all: Vec<_> = old.chain(values).chain([f64::NAN].repeat(added)).collect();
            (0..width + added).for_each(|place| self.put(row, place, all[place]));
        }
        // What is left of the column is blank.
        self.columns[place] = Column {
            place,
            ..Column::default()
        };
        Ok(())
    }

    fn stored(&self, at: usize) -> f64 {
        match &self.numbers {
            Floats::F32(values) => values.get(at).map_or(f64::NAN, |&value| value.into()),
            Floats::F64(values) => values.get(at).copied().unwrap_or(f64::NAN),
        }
    }

    /// The cell's number, or NaN if it has none or the numbers were taken away.
    pub fn number(&self, row: usize, place: usize) -> f64 {
        self.stored(row * self.columns.len() + place)
    }

    /// The cell as it was written. Decimals may be respelt, unless [`Hints::holds_names`] forbade it.
    pub fn text(&self, row: usize, place: usize) -> Arc<str> {
        let texts = &self.columns[place].texts;
        match (
            texts.binary_search_by_key(&row, |cell| cell.0),
            self.number(row, place),
        ) {
            (Ok(at), _) => texts[at].1.clone(),
            (_, value) if value.is_nan() => "".into(),
            (_, value) if matches!(self.numbers, Floats::F32(_)) => {
                (value as f32).to_string().into()
            }
            (_, value) => value.to_string().into(),
        }
    }

    /// Whether any column has a heading.
    pub fn has_header(&self) -> bool {
        let is_named = |c: &Column| !(c.name.is_empty() || c.is_spread && c.name.starts_with('['));
        self.columns.iter().any(is_named)
    }

    /// The places of the columns that pass `test`. Blank ones without a heading never do.
    pub fn find(&self, test: impl Fn(&Column) -> bool) -> Vec<usize> {
        let is_blank =
            |c: &Column| !self.is_array && c.name.is_empty() && c.numbers + c.texts.len() == 0;
        let places = 0..self.columns.len();
        places
            .filter(|&at| !is_blank(&self.columns[at]) && test(&self.columns[at]))
            .collect()
    }

    /// Keeps the columns at these distinct places, in this order, without copying the numbers.
    pub fn keep(&mut self, places: &[usize]) {
        if places.iter().copied().eq(0..self.columns.len()) {
            return;
        }
        let width = self.columns.len();
        self.columns = places
            .iter()
            .map(|&at| std::mem::take(&mut self.columns[at]))
            .collect();
        for row in 0..self.rows {
            let kept: Vec<_> = places
                .iter()
                .map(|at| self.stored(row * width + at))
                .collect();
            (0..kept.len()).for_each(|place| self.put(row, place, kept[place]));
        }
        match &mut self.numbers {
            Floats::F32(values) => values.truncate(self.rows * places.len()),
            Floats::F64(values) => values.truncate(self.rows * places.len()),
        }
    }
}

pub(super) fn check_width(origin: &Origin, width: u64) -> Result<()> {
    if width > MAX_COLUMNS as u64 {
        Err(origin.error(format!(
            "it has {width} columns, and the limit is {MAX_COLUMNS}; if they are rows, transpose it"
        )))
    } else {
        Ok(())
    }
}
