//! The `vwci` command.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use pyo3::prelude::*;

/// Runs a command line that `script` was started with, and gives its exit code.
#[pyfunction]
pub fn command(py: Python<'_>, script: PathBuf, arguments: Vec<OsString>) -> u8 {
    vwci_cli::set_script(script);
    let code = py.detach(|| vwci_cli::run(arguments));
    // An `ExitCode` can only be compared.
    (0..u8::MAX)
        .find(|&number| ExitCode::from(number) == code)
        .unwrap_or(u8::MAX)
}
