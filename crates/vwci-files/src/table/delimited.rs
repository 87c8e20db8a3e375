//! Delimited text as a table. The first records decide the separator and the header.

use super::grid::{Floats, Hints, Table, check_width};
use super::header::Layout;
use super::separator;
use crate::{Origin, Record, Result, TextFile, listed, quoted};

pub(super) fn read(origin: Origin, text: &TextFile, hints: &Hints) -> Result<Table> {
    let (separator, sample) = separator::detect(text)?;
    let layout = Layout::find(&sample, hints);
    check_width(&origin, layout.names.len() as u64)?;
    let mut table = Table::new(origin, layout.names.clone(), Floats::F64(Vec::new()));
    table
        .columns
        .iter_mut()
        .for_each(|column| column.holds_names = (hints.holds_names)(&column.name));
    let mut skipped = Vec::new();
    let mut marks = [None, None];
    for record in text.records(separator)? {
        let record = record?;
        let repeats_header = layout
            .header
            .is_some_and(|header| header.fields().eq(record.fields()));
        if record.line < layout.first_line {
            continue;
        }
        // The labels that go with such files repeat their header too, and there it can't be seen.
        if repeats_header && layout.is_numbered {
            let problem = "this line repeats the header, as where files were joined; remove it, here and in any file that goes with this one. If it is data, write its numbers with a decimal point";
            return Err(table.origin.error_on_line(record.line, problem));
        }
        if repeats_header || layout.is_comment(&record) {
            skipped.push(record.line);
        } else {
            push(&mut table, &record, &mut marks)?;
        }
    }
    if let [Some((point_line, point)), Some((line, comma))] = marks {
        return Err(table.origin.error_on_line(line, format!(
            "{comma} has a comma, but {point} on line {point_line} has a point; use one decimal mark and no thousands separator"
        )));
    }
    let lines = listed(skipped.iter().map(u64::to_string));
    let skipped = (!skipped.is_empty())
        .then(|| format!("skipped a comment or a repeated header on line {lines}"));
    table.notes = (layout.notes.iter().chain(&skipped))
        .map(|note| table.origin.note(note))
        .collect();
    table.finish()
}

/// `marks` holds the line and text of the first number with a decimal point, and with a comma.
fn push(table: &mut Table, record: &Record, marks: &mut [Option<(u64, String)>; 2]) -> Result<()> {
    let row = table.rows;
    let width = table.columns.len();
    let found = record.width();
    if found < width || record.filled_width() > width {
        let cause = if found < width {
            "is the file truncated?"
        } else {
            "put quotes around any value that holds the separator"
        };
        let start = quoted(record.field(0));
        return Err(table.origin.error_on_line(record.line, format!("found {found} field(s), starting with {start}, but the table has {width} columns; {cause}")));
    }
    table.grow(row + 1)?;
    table.origin.lines.push(record.line);
    for (place, text) in record.fields().enumerate() {
        table.put_text(row, place, text);
        let is_number = || !table.columns[place].holds_names && !table.number(row, place).is_nan();
        for (first, mark) in marks.iter_mut().zip(['.', ',']) {
            if first.is_none() && text.contains(mark) && !text.ends_with(')') && is_number() {
                *first = Some((record.line, quoted(text)));
            }
        }
    }
    Ok(())
}
