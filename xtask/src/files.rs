//! Where the workspace is, and file access whose errors name the file.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

/// The workspace's top folder.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("xtask is inside the workspace")
}

/// Reads a text file.
pub fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Writes a file and its folders. An interruption leaves the old content or the new, never a part.
pub fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    let attempt = || {
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder)?;
        }
        vwci_files::save_bytes(path, &content)
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

/// A file in `xtask/peer/`.
pub fn peer_script(name: &str) -> std::path::PathBuf {
    root().join("xtask/peer").join(name)
}
