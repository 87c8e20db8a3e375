//! Writing rows as they come. Only the table waits for the last, to align its columns.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;
use serde::Serialize;
use vwci_report::{Table, printable};
use vwci_run::{PredictionLayout, PredictionRow};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Tsv,
    Json,
}

impl Format {
    pub fn of_file(path: &Path) -> Option<Self> {
        Self::from_str(path.extension()?.to_str()?, true).ok()
    }
}

#[derive(Serialize)]
pub struct Unreadable {
    pub file: String,
    pub error: String,
}

pub struct Writer<'a> {
    sink: Sink<'a>,
    on_terminal: bool,
}

enum Sink<'a> {
    Table(&'a mut dyn Write, Table),
    Delimited(Box<csv::Writer<&'a mut dyn Write>>),
    /// With what goes before the next row.
    Json(&'a mut dyn Write, &'static str),
}

impl<'a> Writer<'a> {
    pub fn new(
        format: Format,
        layout: &PredictionLayout<'_>,
        out: &'a mut dyn Write,
        on_terminal: bool,
    ) -> Result<Self> {
        let sink = match format {
            Format::Table => Sink::Table(out, Table::new(layout.headings()).with_remarks()),
            Format::Csv | Format::Tsv => {
                let delimiter = if format == Format::Tsv { b'\t' } else { b',' };
                let mut table = csv::WriterBuilder::new()
                    .delimiter(delimiter)
                    .from_writer(out);
                table.write_record(layout.field_names())?;
                Sink::Delimited(Box::new(table))
            }
            Format::Json => {
                writeln!(out, "{{\"predictions\":[")?;
                Sink::Json(out, "")
            }
        };
        Ok(Self { sink, on_terminal })
    }

    /// Whether rows appear on the terminal as they come, where a bar would be drawn over them.
    pub fn shows_progress(&self) -> bool {
        self.on_terminal && !matches!(self.sink, Sink::Table(..))
    }

    pub fn push(&mut self, row: &PredictionRow<'_>) -> Result<()> {
        match &mut self.sink {
            Sink::Table(_, table) => _ = table.row(row.cells()),
            Sink::Delimited(table) if self.on_terminal => {
                let fields = row.fields().into_iter();
                table.write_record(fields.map(|field| printable(&field).into_owned()))?;
                table.flush()?;
            }
            Sink::Delimited(table) => table.write_record(row.fields())?,
            Sink::Json(out, separator) => {
                write!(out, "{separator}{}", serde_json::to_string(row)?)?;
                *separator = ",\n";
            }
        }
        Ok(())
    }

    pub fn finish(self, rows: usize, abstained: usize, unreadable: &[Unreadable]) -> Result<()> {
        match self.sink {
            Sink::Table(_, _) if rows == 0 => {}
            Sink::Table(out, table) => writeln!(out, "{table}")?,
            Sink::Delimited(mut table) => table.flush()?,
            Sink::Json(out, _) => {
                let unreadable = serde_json::to_string(unreadable)?;
                writeln!(
                    out,
                    "\n],\"rows\":{rows},\"abstained\":{abstained},\"unreadable\":{unreadable}}}"
                )?;
            }
        }
        Ok(())
    }
}
