//! The image files that a user names.

use std::path::PathBuf;

use crate::{Error, Result};

/// The files among `paths`, and the images in the folders among them, to any depth.
pub fn image_files(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if !path.metadata().map_err(Error::io("open", path))?.is_dir() {
            files.push(path.clone());
            continue;
        }
        let inside = vwci_data::image_files(path)?;
        if inside.is_empty() {
            return Err(Error::NoImages {
                folder: path.clone(),
            });
        }
        files.extend(inside);
    }
    Ok(files)
}
