//! The cache file. Numbers are little-endian.
//!
//! | Part | Holds |
//! |---|---|
//! | Header | A line of text with the version and the geometry |
//! | Records | For each picture: its framed pixels, then its whole ones |
//! | Index | For each record: the whole picture's height and width, its [`Summary`] in four numbers, the key's length (u32 each), the key |
//! | Footer | Where the index starts (u64), and the CRC-32 of all before |

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use super::mapping::{Bytes, Mapping};
use crate::Shape;
use crate::picture::Levels;

/// Any change to the layout, or to the pixels that a file decodes to, needs a new number.
const VERSION: u32 = 2;
const FOOTER_BYTES: usize = 12;
const CHECKED_AT_ONCE: usize = 4 << 20;

/// Where one picture lies in the file.
#[derive(Clone, Copy)]
struct Record {
    offset: usize,
    whole: Shape,
    summary: Summary,
}

/// What is kept of a picture at its full size.
#[derive(Clone, Copy)]
pub(crate) struct Summary {
    /// Equal for pictures with the same pixels.
    pub digest: [u32; 2],
    pub levels: Option<Levels>,
}

/// A complete file, checked and mapped.
pub(crate) struct Cache {
    mapping: Mapping,
    framed_bytes: usize,
    records: Vec<Record>,
}

/// The number of each key's record.
pub(crate) type Keys = HashMap<Vec<u8>, usize>;

fn header(geometry: &str) -> String {
    format!("vwci decoded images {VERSION} {geometry}\n")
}

impl Cache {
    /// `None` for a file that is missing, damaged, or of another version or geometry.
    pub(crate) fn open(path: &Path, geometry: &str, framed: Shape) -> Option<(Self, Keys)> {
        let mapping = Mapping::new(&File::open(path).ok()?).ok()?;
        let header = header(geometry);
        let footer = mapping.size().checked_sub(FOOTER_BYTES)?;
        if footer < header.len() || *mapping.bytes(0..header.len()) != *header.as_bytes() {
            return None;
        }
        let mut hasher = crc32fast::Hasher::new();
        for start in (0..footer + 8).step_by(CHECKED_AT_ONCE) {
            hasher.update(&mapping.bytes(start..(footer + 8).min(start + CHECKED_AT_ONCE)));
        }
        if *mapping.bytes(footer + 8..mapping.size()) != hasher.finalize().to_le_bytes() {
            return None;
        }
        let index = u64::from_le_bytes(*mapping.bytes(footer..footer + 8).first_chunk()?);
        let index = usize::try_from(index).ok().filter(|&at| at <= footer)?;

        let mut records = Vec::new();
        let mut keys = Keys::new();
        let mut offset = header.len();
        let entries = mapping.bytes(index..footer);
        let mut rest = &*entries;
        while !rest.is_empty() {
            let height = take_number(&mut rest)?;
            let width = take_number(&mut rest)?;
            let mut number = || take_number(&mut rest).map(|number| number as u32);
            let digest = [number()?, number()?];
            let levels = [number()? as u16, number()? as u16];
            let levels = Some(levels).filter(|[low, high]| low <= high);
            let summary = Summary { digest, levels };
            let key_bytes = take_number(&mut rest)?;
            keys.insert(rest.split_off(..key_bytes)?.to_vec(), records.len());
            let whole = Some(Shape::new(height, width, 3)).filter(|whole| whole.values() > 0)?;
            records.push(Record {
                offset,
                whole,
                summary,
            });
            offset = (offset.checked_add(framed.values())?).checked_add(whole.values())?;
        }
        drop(entries);
        let cache = Self {
            mapping,
            framed_bytes: framed.values(),
            records,
        };
        (offset == index).then_some((cache, keys))
    }

    pub fn len(&self) -> usize {
        self.records.len()
    }

    pub fn summary(&self, index: usize) -> Summary {
        self.records[index].summary
    }

    pub fn framed(&self, index: usize) -> Bytes<'_> {
        let start = self.records[index].offset;
        self.mapping.bytes(start..start + self.framed_bytes)
    }

    pub fn whole(&self, index: usize) -> (Shape, Bytes<'_>) {
        let Record { offset, whole, .. } = self.records[index];
        let start = offset + self.framed_bytes;
        (whole, self.mapping.bytes(start..start + whole.values()))
    }
}

fn take_number(rest: &mut &[u8]) -> Option<usize> {
    Some(u32::from_le_bytes(*rest.split_off(..4)?.first_chunk()?) as usize)
}

/// Writes a file from start to end.
pub(crate) struct Writer<'a> {
    out: &'a mut dyn Write,
    hasher: crc32fast::Hasher,
    written: usize,
    index: Vec<u8>,
}

impl<'a> Writer<'a> {
    pub fn new(out: &'a mut dyn Write, geometry: &str) -> io::Result<Self> {
        let mut writer = Self {
            out,
            hasher: crc32fast::Hasher::new(),
            written: 0,
            index: Vec::new(),
        };
        writer.write(header(geometry).as_bytes())?;
        Ok(writer)
    }

    pub fn add(
        &mut self,
        key: &[u8],
        framed: &[u8],
        whole: &[u8],
        whole_shape: Shape,
        summary: Summary,
    ) -> io::Result<()> {
        let size = [whole_shape.height as u32, whole_shape.width as u32];
        // An empty range stands for none.
        let levels = summary.levels.unwrap_or([1, 0]).map(u32::from);
        for number in [&size[..], &summary.digest, &levels, &[key.len() as u32]].concat() {
            self.index.extend(number.to_le_bytes());
        }
        self.index.extend(key);
        self.write(framed)?;
        self.write(whole)
    }

    pub fn finish(mut self) -> io::Result<()> {
        let mut index = std::mem::take(&mut self.index);
        index.extend((self.written as u64).to_le_bytes());
        self.write(&index)?;
        self.out.write_all(&self.hasher.finalize().to_le_bytes())
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.hasher.update(bytes);
        self.written += bytes.len();
        self.out.write_all(bytes)
    }
}
