//! Delimited text: from a file's bytes to records of trimmed fields.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::{Origin, Result};

/// Follows the file. If it turns up inside a field, a quote was never closed, which `csv` allows.
const END: &str = "\n\x01end\x01\n";

/// A text file whose encoding is known. It is streamed, and can be read any number of times.
#[derive(Debug)]
pub struct TextFile {
    path: PathBuf,
    encoding: &'static Encoding,
}

impl TextFile {
    /// Finds the encoding, and refuses a file that isn't text.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref().to_owned();
        let origin = Origin::new(path.display());
        match encoding_of(&path).map_err(|cause| origin.io(cause))? {
            Some(encoding) => Ok(Self { path, encoding }),
            None => Err(origin.error("this file is not text; save the table as CSV")),
        }
    }

    /// The encoding's name, such as `UTF-8`, `UTF-16LE` or `windows-1252`.
    pub fn encoding(&self) -> &'static str {
        self.encoding.name()
    }

    /// The records that aren't blank. Where the separator is a space, a run of spaces is one.
    pub fn records(&self, separator: u8) -> Result<impl Iterator<Item = Result<Record>> + use<>> {
        let origin = Origin::new(self.path.display());
        let file = File::open(&self.path).map_err(|cause| origin.io(cause))?;
        let mut decoder = DecodeReaderBytesBuilder::new();
        let text = UnixLines(decoder.encoding(Some(self.encoding)).build(file), false);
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
                if !fields.as_slice().is_empty() && text != END.trim() {
                    let follows_gap = line > expected_line;
                    return Ok(Some(Record {
                        line,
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

/// `None` if the file isn't text.
fn encoding_of(path: &Path) -> io::Result<Option<&'static Encoding>> {
    let mut file = BufReader::new(File::open(path)?);
    let start = file.fill_buf()?;
    match (Encoding::for_bom(start), start) {
        (Some((marked, _)), _) => return Ok(Some(marked)),
        // `chardetng` knows every encoding in use but UTF-16.
        (_, [1..=127, 0, 1..=127, 0, ..]) => return Ok(Some(UTF_16LE)),
        (_, [0, 1..=127, 0, 1..=127, ..]) => return Ok(Some(UTF_16BE)),
        _ if start.iter().filter(|&&byte| byte < b'\t').count() > 1 + start.len() / 100 => {
            return Ok(None);
        }
        _ => {}
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    let lines = file.split(b'\n').map_while(io::Result::ok);
    for line in lines.filter(|line| !line.is_ascii()).take(200) {
        detector.feed(&[&line[..], b"\n"].concat(), false);
    }
    // A few names are little evidence, so the guess leans to Western Europe's encoding.
    Ok(Some(detector.guess(Some(b"fr"), Utf8Detection::Allow)))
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
