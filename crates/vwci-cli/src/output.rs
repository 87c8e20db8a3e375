//! What goes where: results to stdout, progress, warnings and errors to stderr.
//!
//! The exit code is 0 on success, 1 on failure and 2 on wrong usage.

use std::fmt::{self, Display};
use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::error::ContextValue;
use serde::Serialize;
use vwci_report::printable;

/// Prints a result. A reader that has gone away, as in `vwci … | head`, is not a failure.
pub fn text(result: impl Display) -> Result<()> {
    stream(|out| Ok(writeln!(out, "{}", result.to_string().trim_end())?))
}

/// Prints a result as it is made, which stops at the first write that fails.
pub fn stream(write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut out = Watched::new(io::stdout().lock());
    let written = write(&mut out).and_then(|()| Ok(out.flush()?));
    match out.failure {
        Some(ErrorKind::BrokenPipe) => Ok(()),
        Some(_) => written.context("cannot write to standard output"),
        None => written,
    }
}

/// Remembers that a write failed, to tell that from a failure of the work that writes.
struct Watched<W> {
    inner: W,
    failure: Option<ErrorKind>,
}

impl<W> Watched<W> {
    fn new(inner: W) -> Self {
        let failure = None;
        Self { inner, failure }
    }

    fn watch<T>(&mut self, result: io::Result<T>) -> io::Result<T> {
        result.inspect_err(|error| self.failure = Some(error.kind()))
    }
}

impl<W: Write> Write for Watched<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(bytes);
        self.watch(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        let flushed = self.inner.flush();
        self.watch(flushed)
    }
}

/// Prints a result as one JSON object, in which a figure that is not finite is `null`.
pub fn json(result: &impl Serialize) -> Result<()> {
    text(serde_json::to_string(result)?)
}

/// Prints one line of progress, escaped so that a name can't break the line or drive the terminal.
pub fn status(line: impl Display) {
    // Losing a progress line is no reason to stop the work.
    let _ = writeln!(io::stderr(), "{}", printable(&line.to_string()));
}

/// Prints a warning.
pub fn warn(warning: impl Display) {
    status(format_args!("warning: {warning}"));
}

/// Prints each note.
pub fn note_all(notes: &[String]) {
    for note in notes {
        status(format_args!("note: {note}"));
    }
}

/// Prints each warning.
pub fn warn_all(warnings: impl IntoIterator<Item = impl Display>) {
    warnings.into_iter().for_each(warn);
}

/// An error in how the command was called, which exits with 2.
pub fn usage(message: impl Display) -> anyhow::Error {
    Usage(message.to_string()).into()
}

/// Prints an error with its causes on one line, and gives the exit code.
pub fn fail(error: &anyhow::Error) -> ExitCode {
    let mut line = String::from("error");
    for cause in error.chain().map(ToString::to_string) {
        // Many errors already quote their source.
        if !line.contains(&cause) {
            line = format!("{line}: {cause}");
        }
    }
    status(line);
    let is_usage = matches!(
        error.downcast_ref(),
        Some(vwci_run::Error::Repeated(_) | vwci_run::Error::Covariances { .. })
    );
    ExitCode::from(1 + u8::from(is_usage || error.is::<Usage>()))
}

/// Prints the help, or a usage error with the user's own words escaped, and exits.
pub fn exit_with(mut error: clap::Error) -> ! {
    if !error.use_stderr() || error.context().next().is_none() {
        error.exit();
    }
    // This keeps a line break in an argument apart from the message's own.
    let context: Vec<_> = error
        .context()
        .map(|(kind, value)| (kind, value.clone()))
        .collect();
    for (kind, value) in context {
        if let ContextValue::String(text) = value {
            error.insert(kind, ContextValue::String(printable(&text).into()));
        }
    }
    error.render().to_string().lines().for_each(status);
    std::process::exit(error.exit_code())
}

#[derive(Debug)]
struct Usage(String);

impl Display for Usage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

/// A command goes on past a photo that can't be read, and ends with this error.
pub fn all_read(unreadable: usize) -> Result<()> {
    let photos = vwci_eval::number::counted(unreadable, "photo");
    anyhow::ensure!(unreadable == 0, "{photos} could not be read");
    Ok(())
}
