//! The `vwci` command as a function, which the binary and the Python package both call.
//!
//! ```
//! assert_eq!(vwci_cli::run(["vwci", "completions", "bash"]), std::process::ExitCode::SUCCESS);
//! ```

mod commands;
mod executable;
mod global;
mod input;
mod output;
mod progress;
mod recipe_flags;
mod save;
mod signals;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

use crate::commands::Command;
pub use crate::executable::set_script;
use crate::global::Global;
pub use crate::progress::fitting;

const EXAMPLES: &str = "\
Examples:
  vwci demo
  vwci fit photos --max-error 5% --out runs/pets
  vwci predict runs/pets cat.jpg
  vwci export runs/pets --onnx pets.onnx
  vwci evaluate --logits logits.npy --labels labels.npy

`vwci COMMAND --help` has more.";

/// Train calibrated image classifiers, and measure and repair calibration.
#[derive(Parser)]
#[command(name = "vwci", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

/// Runs a command line, whose first word is the program's name. Call it once, as a process's whole
/// work: it sets the panic hook and handlers for signals, and exits after the help or a usage error.
pub fn run(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> ExitCode {
    // A decoder's panic on a damaged file is reported as that file's error.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !vwci_files::is_panic_caught() {
            report(panic);
        }
    }));
    let parsed = Cli::command().try_get_matches_from(arguments);
    let parsed = parsed.and_then(|matches| Ok((Cli::from_arg_matches(&matches)?, matches)));
    let (Cli { command, global }, matches) =
        parsed.unwrap_or_else(|error| output::exit_with(error));
    let own = matches.subcommand().map_or(&matches, |(_, own)| own);
    match global
        .apply()
        .and_then(|()| command.run(Cli::command(), own, &global))
    {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => output::fail(&error),
    }
}
