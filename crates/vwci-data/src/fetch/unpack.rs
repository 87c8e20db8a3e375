//! Unpacking that can't leave its folder.
//!
//! Only plain files and folders are ever created, under names without `..`, a root or a drive.
//! With no links on disk, no later entry can be led outside either.

use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Component, Path, PathBuf};

use flate2::read::MultiGzDecoder;
use tar::EntryType;

use crate::shape::MAX_BYTES;
use crate::{Error, Result};

enum Kind {
    File,
    Folder,
    Other,
}

struct Unpacker<'a> {
    archive: &'a Path,
    into: &'a Path,
    bytes_left: u64,
}

/// Fills `staging/name` from `file`: an archive that holds the folder `name`, or a plain file.
pub(super) fn unpack(file: &Path, staging: &Path, name: &str) -> Result<()> {
    let file_name = file.file_name().unwrap_or_default().to_string_lossy();
    let reader = BufReader::new(File::open(file).map_err(Error::io(file))?);
    let mut unpacker = Unpacker {
        archive: file,
        into: staging,
        bytes_left: MAX_BYTES,
    };
    if file_name.ends_with(".tar.gz") {
        unpacker.tar(reader)?;
    } else if file_name.ends_with(".zip") {
        unpacker.zip(reader)?;
    } else {
        unpacker.write(&Path::new(name).join(&*file_name), Kind::File, reader)?;
    }
    let folder = staging.join(name);
    match fs::read_dir(&folder).map_err(Error::io(&folder))?.next() {
        Some(_) => Ok(()),
        None => Err(Error::format(
            file,
            format!("the archive holds no folder called {name}"),
        )),
    }
}

impl Unpacker<'_> {
    fn tar(&mut self, reader: impl Read) -> Result<()> {
        let io = Error::io(self.archive);
        for entry in tar::Archive::new(MultiGzDecoder::new(reader))
            .entries()
            .map_err(&io)?
        {
            let entry = entry.map_err(&io)?;
            let kind = match entry.header().entry_type() {
                EntryType::Regular => Kind::File,
                EntryType::Directory => Kind::Folder,
                EntryType::XGlobalHeader => continue,
                _ => Kind::Other,
            };
            let name = entry.path().map_err(&io)?.into_owned();
            self.write(&name, kind, entry)?;
        }
        Ok(())
    }

    fn zip(&mut self, reader: BufReader<File>) -> Result<()> {
        let path = self.archive;
        let damaged = |cause: zip::result::ZipError| Error::format(path, cause.to_string());
        let mut archive = zip::ZipArchive::new(reader).map_err(damaged)?;
        for index in 0..archive.len() {
            let entry = archive.by_index(index).map_err(damaged)?;
            let kind = match (entry.is_symlink(), entry.is_dir()) {
                (true, _) => Kind::Other,
                (_, true) => Kind::Folder,
                _ => Kind::File,
            };
            let name = PathBuf::from(&*entry.name().map_err(damaged)?);
            self.write(&name, kind, entry)?;
        }
        Ok(())
    }

    fn write(&mut self, name: &Path, kind: Kind, content: impl Read) -> Result<()> {
        let refuse = |why: &str| {
            Err(Error::format(
                self.archive,
                format!("the entry {name:?} {why}"),
            ))
        };
        if !name
            .components()
            .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        {
            return refuse("points outside the archive's folder");
        }
        let path = self.into.join(name);
        let io = Error::io(&path);
        match kind {
            Kind::Other => refuse("is a link or a device, not a file or a folder"),
            Kind::Folder => fs::create_dir_all(&path).map_err(io),
            Kind::File => {
                fs::create_dir_all(path.parent().unwrap_or(self.into)).map_err(&io)?;
                let mut out = File::create(&path).map_err(&io)?;
                let written =
                    io::copy(&mut content.take(self.bytes_left + 1), &mut out).map_err(&io)?;
                if written > self.bytes_left {
                    return refuse(&format!(
                        "takes the archive past the limit of {} GiB",
                        MAX_BYTES >> 30
                    ));
                }
                self.bytes_left -= written;
                Ok(())
            }
        }
    }
}
