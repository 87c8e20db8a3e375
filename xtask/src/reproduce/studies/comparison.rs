//! A table of methods in the authors' columns, beside their published one.

use anyhow::{Context, Result};
use vwci_report::Table;

use super::methods::{CI, DAGGER, Method};
use crate::files;
use crate::reproduce::document::Document;
use crate::reproduce::figures::{self, Figures, HEADINGS};
use crate::reproduce::preset::{Preset, Setting};

const KEYS: [&str; 5] = ["accuracy_percent", "ece", "mce", "nll", "brier"];

struct Row<'a> {
    setting: Setting<'a>,
    method: Method,
    runs: Vec<Figures>,
}

/// Ours, for the table in `data/published/NAME.csv`.
pub struct Comparison<'a> {
    name: &'static str,
    rows: Vec<Row<'a>>,
}

impl<'a> Comparison<'a> {
    pub fn new(name: &'static str) -> Self {
        Self {
            name,
            rows: Vec::new(),
        }
    }

    /// Adds the mean ± sd of `runs`, which may be none.
    pub fn push(&mut self, setting: Setting<'a>, method: Method, runs: Vec<Figures>) {
        self.rows.push(Row {
            setting,
            method,
            runs,
        });
    }

    /// The table under `heading`, with its CSV and LaTeX files.
    pub fn document(&self, preset: &Preset, heading: &str) -> Result<Document> {
        let published = Published::read(self.name)?;
        let mut table = Table::of_figures(&["Data", "Network", "Method"], &HEADINGS);
        let mut csv = csv::Writer::from_writer(Vec::new());
        csv.serialize((
            ["dataset", "model", "method"],
            KEYS,
            ["accuracy", "ece", "mce", "nll", "brier"].map(|key| format!("{key}_sd")),
            KEYS.map(|key| format!("authors_{key}")),
        ))?;
        for Row {
            setting,
            method,
            runs,
        } in &self.rows
        {
            let theirs = published.figures(preset, *setting, *method);
            let mut cells = figures::spread(runs);
            if runs.is_empty() {
                cells[0] = "not run".to_owned();
            } else {
                let labels = [setting.dataset, setting.model, method.key];
                let ours = [figures::mean(runs), figures::standard_deviation(runs)];
                csv.serialize((labels, ours, theirs.unwrap_or_default()))?;
            }
            if let Some(theirs) = theirs {
                for (cell, theirs) in cells.iter_mut().zip(figures::spread(&[theirs])) {
                    *cell += &format!(" ({theirs})");
                }
            }
            let labels = [setting.dataset, setting.model, method.label].map(String::from);
            table.row(labels.into_iter().chain(cells));
        }
        let legend = self.legend(preset, &published);
        let caption = format!(
            "{heading}. {}. {} {} {}",
            preset.title,
            preset.note,
            preset.tables.describe(),
            legend.replace('`', "")
        );
        let mut document = Document::default();
        document.files = vec![
            (
                format!("{}.csv", self.name),
                String::from_utf8(csv.into_inner()?)?,
            ),
            (format!("{}.tex", self.name), table.to_latex(&caption)),
        ];
        document.heading(heading);
        document.table(table);
        document.text(legend);
        Ok(document)
    }

    /// Describes the rows that have figures.
    fn legend(&self, preset: &Preset, published: &Published) -> String {
        let mut sentences = Vec::new();
        let theirs = |row: &Row<'_>| published.figures(preset, row.setting, row.method);
        if self.rows.iter().any(|row| theirs(row).is_some()) {
            sentences.push(Published::describe(preset));
        }
        for row in self.rows.iter().filter(|row| !row.runs.is_empty()) {
            let mut notes = vec![row.method.note.to_owned()];
            if row.method.label.ends_with('†') {
                notes.insert(0, DAGGER.to_owned());
            }
            if row.method == CI {
                let betas: Vec<_> = preset.betas.iter().map(f64::to_string).collect();
                notes.push(format!("Those are {}.", betas.join(", ")));
            } else if row.runs.len() > 1 {
                notes.push("A method with several seeds has their mean ± sd.".to_owned());
            }
            notes.retain(|note| !note.is_empty() && !sentences.contains(note));
            sentences.extend(notes);
        }
        sentences.join(" ")
    }
}

/// One of the authors' tables.
pub struct Published {
    rows: Vec<csv::StringRecord>,
}

impl Published {
    pub fn read(name: &str) -> Result<Self> {
        let path = files::root().join(format!("data/published/{name}.csv"));
        let text = files::read(&path)?;
        let mut reader = csv::Reader::from_reader(text.as_bytes());
        let rows = reader.records().collect::<csv::Result<_>>();
        Ok(Self {
            rows: rows.with_context(|| path.display().to_string())?,
        })
    }

    /// Their figures for a setting, or for the data set that the preset compares it with.
    pub fn figures(
        &self,
        preset: &Preset,
        setting: Setting<'_>,
        method: Method,
    ) -> Option<Figures> {
        let dataset = preset.compare_with.as_deref().unwrap_or(setting.dataset);
        let key = [dataset, setting.model, method.published];
        let row = self.rows.iter().find(|row| row.iter().take(3).eq(key))?;
        Some(std::array::from_fn(|column| {
            row.get(3 + column)?.parse().ok()
        }))
    }

    /// What a caption says of their figures.
    pub fn describe(preset: &Preset) -> String {
        match &preset.compare_with {
            Some(dataset) => format!(
                "The authors' figures, in brackets, are for full-size networks on {dataset}."
            ),
            None => "The authors' figures are in brackets.".to_owned(),
        }
    }
}
