//! A table of methods in the authors' columns, beside their published one.

use anyhow::{Context, Result, ensure};
use vwci_report::Table;

use crate::files;
use crate::reproduce::document::Document;
use crate::reproduce::figures::{self, Figures, HEADINGS};
use crate::reproduce::preset::{Preset, Setting};

/// A method's name in the CSV files, and for people.
pub type Method = (&'static str, &'static str);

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

    /// Adds the mean ± sd of `runs`, if there are any.
    pub fn push(&mut self, setting: Setting<'a>, method: Method, runs: Vec<Figures>) {
        if !runs.is_empty() {
            self.rows.push(Row {
                setting,
                method,
                runs,
            });
        }
    }

    /// The table under `heading`, with its CSV and LaTeX files, which hold only our figures.
    pub fn document(&self, preset: &Preset, heading: &str, legend: &str) -> Result<Document> {
        let published = Published::read(self.name)?;
        if let Some(dataset) = &preset.compare_with {
            ensure!(
                ["cifar100", "tiny-imagenet"].contains(&dataset.as_str()),
                "`compare-with` is {dataset:?}, but the authors give figures for cifar100 and tiny-imagenet only"
            );
        }
        let mut both = Table::of_figures(&["Data", "Network", "Method", "Source"], &HEADINGS);
        let mut ours = Table::of_figures(&["Data", "Network", "Method"], &HEADINGS);
        let mut csv = csv::Writer::from_writer(Vec::new());
        csv.write_record(&published.header)?;
        for Row {
            setting,
            method,
            runs,
        } in &self.rows
        {
            let labels = [setting.dataset, setting.model, method.1].map(String::from);
            let source = if runs.len() > 1 {
                format!("ours, {} runs", runs.len())
            } else {
                "ours".into()
            };
            both.row(
                labels
                    .clone()
                    .into_iter()
                    .chain([source])
                    .chain(figures::spread(runs)),
            );
            ours.row(labels.into_iter().chain(figures::spread(runs)));
            let dataset = preset.compare_with.as_deref().unwrap_or(setting.dataset);
            if let Some([mean, sd]) = published.figures([dataset, setting.model, method.0]) {
                let shown = if dataset == setting.dataset {
                    ""
                } else {
                    dataset
                };
                both.row(
                    [shown, "", "", "authors"]
                        .map(String::from)
                        .into_iter()
                        .chain(figures::cells(&mean, &sd)),
                );
            }
            let values = [figures::mean(runs), figures::standard_deviation(runs)].concat();
            csv.serialize((
                (setting.dataset, setting.model, method.0),
                &values[..published.header.len() - 3],
            ))?;
        }
        let mut document = Document::default();
        document.heading(heading);
        document.table(both);
        document.text(format!(
            "{legend} The authors' published figures are for full-size networks on whole data sets."
        ));
        let caption = format!(
            "{heading}. {}. {} {} {legend}",
            preset.title,
            preset.note,
            preset.tables.describe()
        );
        document.files = vec![
            (
                format!("{}.csv", self.name),
                String::from_utf8(csv.into_inner()?)?,
            ),
            (format!("{}.tex", self.name), ours.to_latex(&caption)),
        ];
        Ok(document)
    }
}

/// One of the authors' tables.
pub struct Published {
    header: csv::StringRecord,
    rows: Vec<csv::StringRecord>,
}

impl Published {
    pub fn read(name: &str) -> Result<Self> {
        let path = files::root().join(format!("data/published/{name}.csv"));
        let text = files::read(&path)?;
        let mut reader = csv::Reader::from_reader(text.as_bytes());
        let header = reader.headers()?.clone();
        let rows = reader.records().collect::<csv::Result<_>>();
        Ok(Self {
            header,
            rows: rows.with_context(|| path.display().to_string())?,
        })
    }

    /// The means and deviations for a data set, network and method.
    pub fn figures(&self, key: [&str; 3]) -> Option<[Figures; 2]> {
        let row = self.rows.iter().find(|row| row.iter().take(3).eq(key))?;
        let from =
            |first: usize| std::array::from_fn(|column| row.get(first + column)?.parse().ok());
        Some([from(3), from(8)])
    }
}
