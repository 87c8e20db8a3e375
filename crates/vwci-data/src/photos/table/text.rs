//! From a table's bytes to rows of cells.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use crate::photos::progress::Warn;
use crate::{Error, Result};

const MAX_BYTES: u64 = 256 << 20;
const NOT_TEXT: &str = "this file is not text; give a CSV of paths and labels, or a folder of images. \
                        Unpack an archive first, and save a spreadsheet as CSV";

/// The file as UTF-8, with `\n` at the end of each line.
pub(super) fn read(path: &Path, warn: &mut Warn<'_>) -> Result<String> {
    let mut file = File::open(path).map_err(Error::io(path))?;
    let mut bytes = Vec::new();
    (file.by_ref().take(4096).read_to_end(&mut bytes)).map_err(Error::io(path))?;
    let encoding = match (Encoding::for_bom(&bytes), &bytes[..]) {
        (Some((marked, _)), _) => marked,
        (None, [1..=127, 0, 1..=127, 0, ..]) => UTF_16LE,
        (None, [0, 1..=127, 0, 1..=127, ..]) => UTF_16BE,
        _ => UTF_8,
    };
    if encoding.decode(&bytes).0.contains('\0') {
        return Err(Error::format(path, NOT_TEXT));
    }
    if file.metadata().map_err(Error::io(path))?.len() > MAX_BYTES {
        return Err(Error::format(
            path,
            "larger than the 256 MiB that a table of images may be",
        ));
    }
    (file.take(MAX_BYTES).read_to_end(&mut bytes)).map_err(Error::io(path))?;
    let (mut text, _, is_malformed) = encoding.decode(&bytes);
    if is_malformed && encoding != UTF_8 {
        return Err(Error::format(path, "the UTF-16 text is damaged"));
    } else if is_malformed {
        warn(format!(
            "{path:?} is not UTF-8, so it is read as Windows-1252"
        ));
        text = WINDOWS_1252.decode(&bytes).0;
    }
    // Joined files have byte-order marks inside, and DOS programs end with a control-Z.
    let text = text.replace(['\u{feff}', '\u{1a}'], "");
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// A row that isn't blank, with its cells trimmed and no empty ones at the end.
pub(super) struct Row {
    /// From 1.
    pub line: usize,
    pub cells: Vec<String>,
}

impl Row {
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }
}

pub(super) fn rows(text: &str, separator: u8) -> impl Iterator<Item = Row> {
    let mut builder = csv::ReaderBuilder::new();
    builder
        .delimiter(separator)
        .has_headers(false)
        .flexible(true);
    // Valid UTF-8 in memory, in rows of any length, leaves the reader no way to fail.
    let records = builder
        .from_reader(text.as_bytes())
        .into_records()
        .flatten();
    records.filter_map(move |record| {
        let mut cells: Vec<String> = record.iter().map(clean).collect();
        if separator == b' ' {
            cells.retain(|cell| !cell.is_empty());
        }
        cells.truncate(cells.iter().rposition(|cell| !cell.is_empty())? + 1);
        // The reader's position lies before any empty lines that it stepped over.
        let position = record.position()?;
        let skipped = text.as_bytes()[position.byte() as usize..].iter();
        let line = position.line() as usize + skipped.take_while(|&&byte| byte == b'\n').count();
        Some(Row { line, cells })
    })
}

/// Quotes that follow a space are still there.
fn clean(cell: &str) -> String {
    let trimmed = cell.trim_matches(|c: char| c.is_whitespace() || c == '\u{200b}');
    let inside = trimmed
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'));
    let inside = inside.filter(|_| cell.starts_with(' '));
    inside.unwrap_or(trimmed).to_owned()
}
