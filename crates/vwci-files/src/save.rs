//! Saving so that a crash, or a second writer, leaves one whole file.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

const PARTIAL_PREFIX: &str = ".vwci-partial-";

/// Lets `write` fill a new file beside `path`, syncs it, and renames it to `path`. If anything
/// fails, the old file stays. A link's target is replaced, and a device or pipe is written in place.
pub fn save<E: From<io::Error>>(
    path: impl AsRef<Path>,
    write: impl FnOnce(&mut dyn Write) -> Result<(), E>,
) -> Result<(), E> {
    let fill = |file: &File| {
        let mut out = BufWriter::new(file);
        write(&mut out).and_then(|()| Ok(out.flush()?))
    };
    let Some((partial, target)) = start(path.as_ref())? else {
        return fill(&File::create(path)?);
    };
    fill(partial.as_file())?;
    partial.as_file().sync_all()?;
    partial.persist(&target).map_err(io::Error::from)?;
    // Not every system can sync a folder; the file is whole either way.
    let _ = File::open(target.with_file_name("")).and_then(|folder| folder.sync_all());
    Ok(())
}

/// [`save`] for contents that are already in memory.
pub fn save_bytes(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> io::Result<()> {
    save(path, |out| out.write_all(contents.as_ref()))
}

/// Fails if [`save`] could not begin, and leaves nothing behind.
pub fn check_writable(path: impl AsRef<Path>) -> io::Result<()> {
    start(path.as_ref()).map(drop)
}

/// Removes what killed calls of [`save`] left in a folder to which nobody else is writing.
pub fn remove_partial_files(folder: impl AsRef<Path>) -> io::Result<()> {
    let is_partial = |file: &fs::DirEntry| {
        file.file_name()
            .to_string_lossy()
            .starts_with(PARTIAL_PREFIX)
    };
    let mut partial = fs::read_dir(folder)?.flatten().filter(is_partial);
    partial.try_for_each(|file| fs::remove_file(file.path()))
}

/// The partial file and the path that it will take, unless `path` must be written in place.
fn start(path: &Path) -> io::Result<Option<(NamedTempFile, PathBuf)>> {
    let is_stream = path.starts_with("/dev/fd") || path == Path::new("/dev/stdout");
    match fs::metadata(path) {
        Ok(found) if found.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
        Ok(found) if !found.is_file() || is_stream => return Ok(None),
        Err(_) if path.is_symlink() => return Ok(None),
        _ => {}
    }
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    // `tempfile`'s own files can be read by their owner alone.
    let partial = (tempfile::Builder::new().prefix(PARTIAL_PREFIX))
        .make_in(target.with_file_name(""), |path| File::create_new(path))?;
    Ok(Some((partial, target)))
}
