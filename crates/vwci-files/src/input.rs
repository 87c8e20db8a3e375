//! Opening what the user names: a file, a gzipped file or standard input.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, IsTerminal, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use flate2::bufread::MultiGzDecoder;

use crate::{Origin, Result, memory_capacity};

const GZIP: &[u8] = b"\x1f\x8b";

/// It can be read only once, and scores and labels may both be in it.
static STANDARD_INPUT: LazyLock<io::Result<File>> = LazyLock::new(|| copy_of(io::stdin().lock()));

/// Whether `path` is a file, or stands for standard input.
pub fn is_input(path: &Path) -> bool {
    is_standard_input(path) || path.is_file()
}

fn is_standard_input(path: &Path) -> bool {
    path == "-" || path == "/dev/stdin"
}

/// Splits `PATH` or `PATH:KEY`. Both may hold colons, so the longest part that is a file wins.
pub fn locate(given: &str) -> (PathBuf, Option<&str>) {
    let splits = given
        .rmatch_indices(':')
        .map(|(at, _)| (&given[..at], Some(&given[at + 1..])));
    let mut candidates = [(given, None)].into_iter().chain(splits);
    let (path, key) = candidates
        .find(|(path, _)| is_input(Path::new(path)))
        .unwrap_or((given, None));
    (path.into(), key.filter(|key| !key.is_empty()))
}

/// The unpacked contents, which can be read any number of times.
pub(crate) fn open(origin: &Origin, path: &Path) -> Result<File> {
    let mut file = if is_standard_input(path) {
        standard_input(origin)?
    } else {
        let found = fs::metadata(path).map_err(|cause| origin.io(cause))?;
        if found.is_dir() {
            return Err(origin.error("this is a folder; give a file"));
        } else if !found.is_file() {
            return Err(
                origin.error("this is a pipe or a device; give a file, or - for standard input")
            );
        }
        File::open(path).map_err(|cause| origin.io(cause))?
    };
    if !first_bytes(origin, &mut file)?.starts_with(GZIP) {
        return Ok(file);
    }
    copy_of(MultiGzDecoder::new(BufReader::new(file))).map_err(|cause| match cause.kind() {
        io::ErrorKind::InvalidInput | io::ErrorKind::UnexpectedEof => origin.damaged("gzip", cause),
        _ => origin.io(cause),
    })
}

fn standard_input(origin: &Origin) -> Result<File> {
    if io::stdin().is_terminal() {
        return Err(origin.error("standard input is a terminal; pipe the table in, or give a file"));
    }
    let copy = STANDARD_INPUT
        .as_ref()
        .map_err(|cause| origin.error(cause))?;
    copy.try_clone().map_err(|cause| origin.io(cause))
}

/// Enough to tell the format by. It leaves the file at its start.
pub(crate) fn first_bytes(origin: &Origin, file: &mut File) -> Result<Vec<u8>> {
    let mut start = Vec::new();
    let mut read = || {
        file.rewind()?;
        Read::by_ref(file).take(32).read_to_end(&mut start)?;
        file.rewind()
    };
    read().map_err(|cause| origin.io(cause))?;
    Ok(start)
}

/// A temporary file without a name, which ends with the process however that ends.
pub(crate) fn scratch(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<File> {
    let mut out = BufWriter::new(tempfile::tempfile()?);
    write(&mut out)?;
    let mut file = out.into_inner()?;
    file.rewind()?;
    Ok(file)
}

fn copy_of(bytes: impl Read) -> io::Result<File> {
    let limit = memory_capacity().unwrap_or(u64::MAX);
    scratch(|out| {
        if io::copy(&mut bytes.take(limit), out)? == limit {
            return Err(io::Error::other("it holds more than fits in the memory"));
        }
        Ok(())
    })
}
