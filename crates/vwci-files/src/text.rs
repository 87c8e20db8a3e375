//! Delimited text: from a file's bytes to records of trimmed fields.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::Path;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::{Origin, Result, input, json, workbook};

/// Follows the file. If it turns up inside a field, a quote was never closed, which `csv` allows.
const END: &str = "\n\x01end\x01\n";
/// In order of precedence: a file with semicolons may have commas in its numbers, but not the reverse.
const SEPARATORS: &[u8] = b"\t;,| ";

/// Delimited text, JSON Lines or a workbook, perhaps gzipped, or `-` for standard input. It is
/// streamed, and can be read any number of times, one after another.
#[derive(Debug)]
pub struct TextFile {
    origin: Origin,
    file: File,
    encoding: &'static Encoding,
    separators: &'static [u8],
    /// The lines at its top that the user's file lacks.
    added_lines: u64,
}

impl TextFile {
    /// Finds the format and the encoding.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let origin = Origin::new(path.as_ref().display());
        let file = input::open(&origin, path.as_ref())?;
        Self::of(origin, file)
    }

    pub(crate) fn of(origin: Origin, mut file: File) -> Result<Self> {
        let converted = |file, added_lines| Self {
            origin: origin.clone(),
            file,
            encoding: UTF_8,
            separators: b",",
            added_lines,
        };
        let start = input::first_bytes(&origin, &mut file)?;
        if workbook::MAGICS
            .iter()
            .any(|magic| start.starts_with(magic))
        {
            return Ok(converted(workbook::to_csv(&origin, file)?, 0));
        }
        let marked = Encoding::for_bom(&start);
        let plain = Self {
            origin: origin.clone(),
            encoding: marked.map_or_else(|| guess_encoding(&file), |(encoding, _)| encoding),
            file,
            separators: SEPARATORS,
            added_lines: 0,
        };
        match json::Form::of(plain.text()?) {
            Some(form) => Ok(converted(json::to_csv(&origin, form, || plain.text())?, 1)),
            None => Ok(plain),
        }
    }

    /// The encoding's name, such as `UTF-8`, `UTF-16LE` or `windows-1252`.
    pub fn encoding(&self) -> &'static str {
        self.encoding.name()
    }

    /// The separators that it may have, the likeliest first.
    pub fn separators(&self) -> &'static [u8] {
        self.separators
    }

    /// The size of the text.
    pub fn bytes(&self) -> u64 {
        self.file.metadata().map_or(0, |about| about.len())
    }

    fn text(&self) -> Result<impl Read + use<>> {
        let rewound = (&self.file).rewind().and_then(|()| self.file.try_clone());
        let file = rewound.map_err(|cause| self.origin.io(cause))?;
        Ok(DecodeReaderBytesBuilder::new()
            .encoding(Some(self.encoding))
            .build(file))
    }

    /// The records that aren't blank. Where the separator is a space, a run of spaces is one.
    pub fn records(&self, separator: u8) -> Result<impl Iterator<Item = Result<Record>> + use<>> {
        let origin = self.origin.clone();
        let added_lines = self.added_lines;
        let text = UnixLines(self.text()?, false);
        let mut builder = csv::ReaderBuilder::new();
        builder.has_headers(false).flexible(true);
        let mut reader = (builder.delimiter(separator)).from_reader(text.chain(END.as_bytes()));
        let mut raw = csv::StringRecord::new();
        let mut next_line = 1;
        let mut next = move || {
            let expected_line = next_line;
            while (reader.read_record(&mut raw)).map_err(|cause| origin.io(cause.into()))? {
                next_line = reader.position().line();
                let text = raw.as_slice();
                let line = next_line - text.matches('\n').count() as u64 - 1;
                if text.ends_with(END) {
                    let problem = "a quote opens here and never closes; is the file truncated?";
                    return Err(origin.error_on_line(line + 1, problem));
                }
                let mut fields = csv::StringRecord::with_capacity(text.len(), raw.len());
                fields
                    .extend((raw.iter().map(tidy)).filter(|f| separator != b' ' || !f.is_empty()));
                if fields.as_slice().contains('\0') {
                    return Err(origin.error("this file is not text, or is UTF-16 without its mark; save the table as CSV in UTF-8"));
                }
                if !fields.as_slice().is_empty() && text != END.trim() {
                    let follows_gap = line > expected_line;
                    return Ok(Some(Record {
                        line: line - added_lines,
                        follows_gap,
                        fields,
                    }));
                }
            }
            Ok(None)
        };
        Ok(std::iter::from_fn(move || next().transpose()))
    }
}

fn guess_encoding(file: &File) -> &'static Encoding {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    let lines = BufReader::new(file).split(b'\n').map_while(io::Result::ok);
    for line in lines.filter(|line| !line.is_ascii()).take(200) {
        detector.feed(&[&line[..], b"\n"].concat(), false);
    }
    // A few names are little evidence, so the guess leans to Western Europe's encoding.
    detector.guess(Some(b"fr"), Utf8Detection::Allow)
}

/// Drops padding, the marks that joining files leaves, and quotes that followed a space.
fn tidy(field: &str) -> &str {
    let is_mark = |c| matches!(c, '\0' | '\x1a' | '\u{200b}' | '\u{feff}');
    let text = field.trim_matches(|c: char| c.is_whitespace() || is_mark(c));
    let inside = text
        .strip_prefix('"')
        .and_then(|text| text.strip_suffix('"'));
    inside.filter(|_| !field.starts_with('"')).unwrap_or(text)
}

/// One row of a [`TextFile`].
#[derive(Clone, Debug)]
pub struct Record {
    /// The line that it starts on, from 1.
    pub line: u64,
    /// Whether blank lines or rows come just before it.
    pub follows_gap: bool,
    fields: csv::StringRecord,
}

impl Record {
    /// The number of fields.
    pub fn width(&self) -> usize {
        self.fields.len()
    }

    /// The number of fields without the empty ones at the end.
    pub fn filled_width(&self) -> usize {
        self.width()
            - self
                .fields
                .iter()
                .rev()
                .take_while(|f| f.is_empty())
                .count()
    }

    /// The field at `place`, which is empty past the end.
    pub fn field(&self, place: usize) -> &str {
        self.fields.get(place).unwrap_or_default()
    }

    /// The fields up to the last one that isn't empty.
    pub fn fields(&self) -> impl Iterator<Item = &str> + Clone {
        self.fields.iter().take(self.filled_width())
    }
}

/// Turns `\r\n` and `\r` into `\n`, since `csv` counts only that as a line. The flag says whether
/// the last byte was `\r`.
struct UnixLines<R>(R, bool);

impl<R: Read> Read for UnixLines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.0.read(buffer)?;
        let mut kept = 0;
        if read == 0 || !(self.1 || buffer[..read].contains(&b'\r')) {
            return Ok(read);
        }
        for at in 0..read {
            let byte = buffer[at];
            buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
            kept += usize::from(!(self.1 && byte == b'\n'));
            self.1 = byte == b'\r';
        }
        if kept > 0 {
            Ok(kept)
        } else {
            self.read(buffer)
        }
    }
}

/// Marks as text a cell that a spreadsheet would otherwise run as a formula.
pub fn spreadsheet_text(cell: &str) -> Cow<'_, str> {
    // Some spreadsheets trim a cell before they look at it.
    let start = cell.trim_start_matches([' ', '\n']);
    let is_number = || cell.parse().is_ok_and(f64::is_finite);
    if start.starts_with(['=', '+', '-', '@', '\t', '\r']) && !is_number() {
        format!("'{cell}").into()
    } else {
        cell.into()
    }
}
