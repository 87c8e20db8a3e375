//! Finds the header and the first row of data, below any titles and comments.
//!
//! A doubtful line below the header is data, so that a bad first row is reported rather than lost.

use std::collections::HashSet;

use super::cell::{is_value, number};
use super::grid::Hints;
use crate::Record;
use crate::spelling::is_missing;

#[derive(Default)]
pub(super) struct Layout<'a> {
    /// One for each column; all empty where there is no header.
    pub names: Vec<String>,
    pub header: Option<&'a Record>,
    /// Whether the header is nothing but numbers.
    pub is_numbered: bool,
    /// The line on which the data start.
    pub first_line: u64,
    pub notes: Vec<String>,
    /// The usual rows of the later half of the sample, which show what data look like.
    rows: Vec<&'a Record>,
    /// Their width without the empty columns that a separator at the end of each line leaves.
    filled_width: usize,
    is_numeric: Vec<bool>,
}

impl<'a> Layout<'a> {
    pub fn find(sample: &'a [Record], hints: &Hints) -> Self {
        let mut layout = Self::of_rows(sample);
        let records: Vec<_> = sample
            .iter()
            .filter(|record| !layout.is_comment(record))
            .collect();
        let is_heading = |field: &str| is_word(field) && (hints.is_heading)(field);
        let is_known = |row: &Record| row.fields().any(is_heading);
        let above = (records.iter())
            .take_while(|record| layout.is_above_data(record, is_heading))
            .count();
        let mut header = layout.choose_header(&records[..above], is_known);
        if header.is_none() && layout.starts_with_numbered_header(&records[above..]) {
            let line = records[above].line;
            (layout.notes).push(format!(
                "took line {line} as a header that numbers the columns"
            ));
            header = Some(above);
            layout.is_numbered = true;
        }
        if let titles @ 1.. = header.unwrap_or(above) {
            (layout.notes).push(format!("skipped {titles} line(s) above the table"));
        }
        let after = |at: usize| records[at].line + 1;
        layout.first_line =
            header.map_or(records.get(above).map_or(u64::MAX, |row| row.line), after);
        layout.header = header.map(|at| records[at]);
        let comment = sample
            .iter()
            .rfind(|record| record.line < layout.first_line);
        let commented = || layout.commented_names(comment?, is_known);
        let names = layout
            .header
            .map(|header| layout.names_in(header))
            .or_else(commented);
        layout.names = names.unwrap_or_else(|| vec![String::new(); layout.filled_width]);
        layout
    }

    fn of_rows(sample: &'a [Record]) -> Self {
        let mut records: Vec<_> = sample
            .iter()
            .filter(|record| !looks_like_comment(record))
            .collect();
        if records.len() < 2 {
            records.extend(
                sample
                    .iter()
                    .filter(|r| looks_like_comment(r) && r.fields().skip(1).any(is_fraction)),
            );
        }
        let frequency = |width| records.iter().filter(|row| row.width() == width).count();
        let mut rows = records[records.len() / 2..].to_vec();
        let widths = rows.iter().map(|row| row.width());
        let width = widths
            .max_by_key(|&width| (frequency(width), width))
            .unwrap_or(0);
        rows.retain(|row| row.width() == width);
        let numbers = |place| rows.iter().filter(|row| is_value(row.field(place))).count();
        Self {
            is_numeric: (0..width)
                .map(|place| numbers(place) * 2 >= rows.len())
                .collect(),
            filled_width: rows.iter().map(|row| row.filled_width()).max().unwrap_or(0),
            rows,
            ..Self::default()
        }
    }

    /// A line that starts like a comment is still a row if it fits the columns: `#` may be a name.
    pub fn is_comment(&self, record: &Record) -> bool {
        let fits = || {
            let is_full = record.width() == self.is_numeric.len()
                && record.filled_width() >= self.filled_width.min(2);
            let is_name =
                record.field(0) == "#" || (record.width() > 1 && record.field(0).starts_with('#'));
            let mut values = self.numeric_fields(record).map(is_value).peekable();
            let has_values = values.peek().is_none() || values.any(|is_value| is_value);
            let is_place_for_names = record.field(0) == "#" || !self.has_fractions(0);
            is_full && is_name && has_values && is_place_for_names
        };
        looks_like_comment(record) && !fits()
    }

    fn numeric_fields<'r>(&self, record: &'r Record) -> impl Iterator<Item = &'r str> {
        let places = (0..record.width()).filter(|&at| self.is_numeric.get(at) == Some(&true));
        places.map(|place| record.field(place))
    }

    fn has_fractions(&self, place: usize) -> bool {
        self.rows.iter().any(|row| is_fraction(row.field(place)))
    }

    fn is_above_data(&self, record: &Record, is_known: impl Fn(&str) -> bool) -> bool {
        let fractions = record.fields().filter(|field| is_fraction(field)).count();
        let is_title = record.filled_width() < self.filled_width.min(3) && is_word(record.field(0));
        let has_misplaced_word = if record.width() == self.is_numeric.len() {
            self.numeric_fields(record).any(is_word)
        } else {
            record.fields().any(is_word)
        };
        // A cell may be `target` too, so a known name counts only if its column has no others.
        let is_alone =
            |at| (self.rows.iter()).all(|row| row.line == record.line || !is_known(row.field(at)));
        let has_heading = (0..record.width()).any(|at| is_known(record.field(at)) && is_alone(at));
        let is_above_index = record.field(0).is_empty()
            && self.is_numeric.first() == Some(&true)
            && !self.has_fractions(0);
        is_title || has_heading || (fractions == 0 && (has_misplaced_word || is_above_index))
    }

    /// Of the lines above the data: the first with a known name, else the first of the fullest.
    fn choose_header(
        &self,
        above: &[&Record],
        is_known: impl Fn(&Record) -> bool,
    ) -> Option<usize> {
        let width = self.is_numeric.len();
        let filled = |at: usize| above[at].fields().filter(|field| !field.is_empty()).count();
        let is_wide =
            |&at: &usize| above[at].width() + 1 >= width && (filled(at) > 1 || width <= 2);
        let rank = |&at: &usize| (is_known(above[at]), filled(at));
        let best = |from| (from..above.len()).filter(is_wide).rev().max_by_key(rank);
        let block = above.iter().rposition(|record| record.follows_gap);
        (best(0).filter(|&at| is_known(above[at]))).or_else(|| best(block.unwrap_or(0)))
    }

    /// Whether the first record numbers the columns, as `0,1,2` or `3,5,8`, rather than being a row.
    fn starts_with_numbered_header(&self, records: &[&Record]) -> bool {
        let [first, rows @ ..] = records else {
            return false;
        };
        let integer = |field| number(field).filter(|n| n.fract() == 0.0 && !is_fraction(field));
        let numbers: Option<Vec<f64>> = first.fields().map(integer).collect();
        let values: Vec<_> = rows
            .iter()
            .flat_map(|row| self.numeric_fields(row))
            .collect();
        let Some(numbers) = numbers.filter(|_| !values.is_empty()) else {
            return false;
        };
        let counts = numbers
            .iter()
            .zip(0..)
            .all(|(&number, place)| number == f64::from(place));
        let are_distinct = first.fields().collect::<HashSet<&str>>().len() == numbers.len();
        // pandas writes every float with a point. Three distinct integers are seldom a row of
        // fractions, whereas `1,0` often is.
        let all = |test: fn(&str) -> bool| values.iter().all(|field| test(field));
        match numbers.len() {
            1 | 2 if counts => all(is_fraction),
            1 => false,
            2 => are_distinct && !first.fields().eq(["1", "0"]) && all(is_fraction),
            _ if counts => {
                !all(|field| !is_fraction(field))
                    || all(|field| matches!(number(field), Some(0.0 | 1.0)))
            }
            width => are_distinct && (0..width).all(|place| self.has_fractions(place)),
        }
    }

    fn names_in(&self, header: &Record) -> Vec<String> {
        let width = header
            .filled_width()
            .max(header.width().min(self.filled_width));
        let mut names: Vec<_> = (0..width)
            .map(|place| header.field(place).to_owned())
            .collect();
        // R's write.table gives its row names no heading.
        let are_distinct = self
            .rows
            .windows(2)
            .all(|pair| pair[0].field(0) != pair[1].field(0));
        if width + 1 == self.filled_width && are_distinct && !self.has_fractions(0) {
            names.insert(0, String::new());
        }
        names
    }

    /// NumPy's `savetxt` writes its header as a comment.
    fn commented_names(
        &self,
        line: &Record,
        is_known: impl Fn(&Record) -> bool,
    ) -> Option<Vec<String>> {
        let mut names: Vec<_> = line.fields().map(str::to_owned).collect();
        let width = self.filled_width;
        match line
            .field(0)
            .strip_prefix('#')?
            .trim_start_matches(['#', ' '])
        {
            "" if names.len() > width => drop(names.remove(0)),
            "" => {}
            name => names[0] = name.to_owned(),
        }
        (names.len() == width && (width > 1 || is_known(line))).then_some(names)
    }
}

/// Whether it starts like a `# comment`, a Markdown fence or Excel's `sep=` line. `#N/A` and `#tag` don't.
pub(super) fn looks_like_comment(record: &Record) -> bool {
    let first = record.field(0);
    first == "#"
        || ["# ", "## ", "```", "sep="]
            .iter()
            .any(|start| first.starts_with(start))
}

fn is_word(field: &str) -> bool {
    !is_value(field) && !is_missing(field)
}

/// Whether a number is written as a float, as `1.0` is and `1` isn't.
fn is_fraction(field: &str) -> bool {
    field.contains(|c: char| c.is_ascii_digit())
        && field.contains(['.', ',', 'e', 'E', '%'])
        && is_value(field)
}
