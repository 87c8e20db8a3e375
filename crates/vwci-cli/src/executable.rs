//! Starting this command again.

use std::path::PathBuf;
use std::sync::OnceLock;

static SCRIPT: OnceLock<PathBuf> = OnceLock::new();

/// Names the script that starts this command, where the process's own executable is an interpreter.
pub fn set_script(script: PathBuf) {
    SCRIPT.get_or_init(|| script);
}

/// The file to execute for another `vwci` process.
pub fn executable() -> std::io::Result<PathBuf> {
    SCRIPT.get().cloned().map_or_else(std::env::current_exe, Ok)
}
