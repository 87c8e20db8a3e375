//! Where the workspace is, and file access whose errors name the file.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result};

/// The workspace's top folder. A bundle, which stands in for it, names itself in `VWCI_ROOT`.
pub fn root() -> &'static Path {
    static ROOT: LazyLock<PathBuf> = LazyLock::new(|| {
        let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).parent();
        let workspace = workspace.expect("xtask is inside the workspace");
        std::env::var_os("VWCI_ROOT").map_or(workspace.into(), PathBuf::from)
    });
    &ROOT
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
pub fn peer_script(name: &str) -> PathBuf {
    root().join("xtask/peer").join(name)
}
