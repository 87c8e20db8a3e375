//! Finds the separator from the first records.

use super::cell::{is_value, number, vector};
use super::header::looks_like_comment;
use crate::{Record, Result, TextFile};

/// ASCII's unit separator, which leaves each line whole.
const NONE: u8 = 0x1f;
const SAMPLE_RECORDS: usize = 64;

/// The separator, and the first records as it splits them.
pub(super) fn detect(text: &TextFile) -> Result<(u8, Vec<Record>)> {
    // A fault ends the sample, and the real pass reports it.
    let sample = |separator| -> Result<(u8, Vec<Record>)> {
        let records = text.records(separator)?.map_while(Result::ok);
        Ok((separator, records.take(SAMPLE_RECORDS).collect()))
    };
    let candidates = text.separators();
    if let [known] = *candidates {
        return sample(known);
    }
    let whole = sample(NONE)?;
    let is_vector = |line: &str| {
        line.starts_with('[') && line.trim_end().ends_with(']') && vector(line).is_some()
    };
    if whole.1.last().is_some_and(|line| is_vector(line.field(0))) {
        return Ok(whole);
    }
    let mut splits = candidates
        .iter()
        .copied()
        .map(sample)
        .collect::<Result<Vec<_>>>()?;
    let is_row =
        |record: &&Record| !looks_like_comment(record) || record.fields().skip(1).any(is_value);
    let rows: Vec<_> = splits
        .iter()
        .map(|(_, all)| all.iter().filter(is_row).collect::<Vec<_>>())
        .collect();
    if let Some(at) =
        (0..rows.len()).find(|&at| candidates[at] != b' ' && is_headed_grid(&rows[at]))
    {
        return Ok(splits.swap_remove(at));
    }
    // Otherwise, rows with numbers are the best evidence. Tables of names alone have none.
    let has_names = |record: &Record, separator| separator != b' ' && record.width() > 1;
    for test in [has_numbers as fn(&Record, u8) -> bool, has_names] {
        let count = |at: usize| {
            rows[at]
                .iter()
                .filter(|row| test(row, candidates[at]))
                .count()
        };
        let best = (0..rows.len()).map(count).max().unwrap_or(0);
        // A title may hold a separator that the rows don't, so some of the last rows must have it too.
        let last = |at: usize| {
            rows[at]
                .iter()
                .rev()
                .take(rows[at].len().div_ceil(2).min(3))
        };
        match (0..rows.len())
            .find(|&at| count(at) * 2 > best && last(at).any(|row| row.width() > 1))
        {
            Some(at) if candidates[at] == b',' && has_decimal_commas(&rows[at]) => break,
            Some(at) => return Ok(splits.swap_remove(at)),
            None => {}
        }
    }
    Ok(whole)
}

/// Whether a line of headings and all the rows below it have the same number of columns.
fn is_headed_grid(records: &[&Record]) -> bool {
    let [header, rows @ ..] = records else {
        return false;
    };
    let is_heading = |field: &str| !is_value(field) && !field.contains([',', ';', '\t']);
    let is_header = header.filled_width() > 1 && header.fields().all(is_heading);
    is_header && !rows.is_empty() && rows.iter().all(|row| row.width() == header.width())
}

fn has_numbers(record: &Record, separator: u8) -> bool {
    // `class 1` is one name, so spaces must part two numbers.
    let mut values = record.fields().filter(|field| is_value(field));
    let mut filled = record.fields().filter(|field| !field.is_empty());
    filled.nth(1).is_some() && values.nth(usize::from(separator == b' ')).is_some()
}

/// Whether lines such as `0,25` are one column of fractions rather than two of integers.
fn has_decimal_commas(records: &[&Record]) -> bool {
    let headings = records
        .iter()
        .take_while(|record| number(record.field(0)).is_none());
    let heading = headings.clone().last();
    let rows = &records[headings.count()..];
    let parts = || rows.iter().map(|row| (row.field(0), row.field(1)));
    let is_fraction = |(whole, digits): (&str, &str)| {
        let is_digits = digits.starts_with(|c: char| c.is_ascii_digit()) && !digits.contains('.');
        whole.parse::<i128>().is_ok() && is_digits && number(digits).is_some()
    };
    let fits =
        |(row, parts): (&&Record, _)| row.width() == 1 || (row.width() == 2 && is_fraction(parts));
    if !rows.iter().zip(parts()).all(fits) || heading.is_some_and(|heading| heading.width() > 1) {
        return false;
    }
    let is_telling = |(whole, digits): (&str, &str)| {
        whole == "-0" || digits.len() > 5 || (digits.len() > 1 && digits.starts_with('0'))
    };
    let is_share = |(whole, digits): (&str, &str)| {
        whole == "0" || (whole == "1" && digits.trim_matches('0').is_empty())
    };
    let are_shares =
        rows.len() > 1 && parts().all(is_share) && parts().any(|(_, digits)| digits.len() > 1);
    let is_numbered = (1..)
        .zip(parts())
        .all(|(row, (whole, _))| whole == row.to_string());
    (heading.is_some() && !is_numbered) || are_shares || parts().any(is_telling)
}
