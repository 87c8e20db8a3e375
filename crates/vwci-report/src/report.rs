//! Gathers models, notes and tables into a report.

use vwci_metrics::{DEFAULT_BINS, Predictions, Result};

use crate::page::{frame, note, plots};
use crate::text::escape;
use crate::{Model, Plot, Table, conventions, plot, summary_table};

/// Beyond this many diagrams in a row, their text is too small to read on a page.
const MOST_COLUMNS: usize = 4;

/// A report on one model, or on several side by side. The crate's first example builds one.
#[derive(Clone, Debug)]
#[must_use]
pub struct Report {
    title: String,
    notes: Vec<String>,
    findings: Vec<String>,
    tables: Vec<(String, Table)>,
    bins: usize,
    models: Vec<(String, Predictions)>,
}

impl Report {
    /// A report with no models yet.
    pub fn new(title: impl Into<String>) -> Self {
        Self {
            title: title.into(),
            notes: Vec::new(),
            findings: Vec::new(),
            tables: Vec::new(),
            bins: DEFAULT_BINS,
            models: Vec::new(),
        }
    }

    /// Adds a line under the title, such as where the rows came from.
    pub fn note(mut self, text: impl Into<String>) -> Self {
        self.notes.push(text.into());
        self
    }

    /// Sets the number of equal-width bins; 15 by default.
    pub fn bins(mut self, bins: usize) -> Self {
        self.bins = bins;
        self
    }

    /// Adds a model. Its scores are shared, not copied.
    pub fn model(mut self, name: impl Into<String>, predictions: &Predictions) -> Self {
        self.models.push((name.into(), predictions.clone()));
        self
    }

    /// Adds a sentence after the models' verdicts.
    pub fn finding(mut self, text: impl Into<String>) -> Self {
        self.findings.push(text.into());
        self
    }

    /// Adds a table under its own heading, after the plots.
    pub fn table(mut self, heading: impl Into<String>, table: Table) -> Self {
        self.tables.push((heading.into(), table));
        self
    }

    /// One HTML page with no script and nothing to fetch.
    pub fn to_html(&self) -> Result<String> {
        Ok(render(self, &self.measure()?))
    }

    /// Every model's reliability diagram in one picture, up to four to a row.
    pub fn reliability_diagrams(&self) -> Result<Plot> {
        Ok(side_by_side(
            self.measure()?
                .iter()
                .map(plot::reliability_diagram)
                .collect(),
        ))
    }

    /// Each kind of plot as one picture of all the models, with a name fit for a file:
    /// `reliability`, `confidence`, `risk-coverage` and `worst-classes`.
    pub fn plots(&self) -> Result<Vec<(&'static str, Plot)>> {
        let models = self.measure()?;
        let draw = |kind: &plot::Kind| (kind.name, side_by_side((kind.draw)(&models)));
        Ok(plot::KINDS.iter().map(draw).collect())
    }

    fn measure(&self) -> Result<Vec<Model>> {
        if self.models.is_empty() {
            return Err(vwci_metrics::Error::NoRows);
        }
        let models = self.models.iter();
        models
            .map(|(name, predictions)| Model::new(name, predictions, self.bins))
            .collect()
    }
}

fn side_by_side(plots: Vec<Plot>) -> Plot {
    let rows = plots.len().div_ceil(MOST_COLUMNS).max(1);
    let columns = plots.len().div_ceil(rows);
    Plot::grid(plots, columns)
}

fn render(report: &Report, models: &[Model]) -> String {
    let mut body = String::from_iter(report.notes.iter().map(|text| note(text)));
    body += &verdicts(report, models);
    body += &summary_table(models.iter().map(|model| (model.name(), model.summary()))).to_html();
    body += &note(&conventions(report.bins).replace('\n', " "));
    body += &plots(models);
    for (heading, table) in &report.tables {
        body += &format!("<h2>{}</h2>\n{}", escape(heading), table.to_html());
    }
    let layout = match models.len() {
        1 => "single",
        2 => "pair",
        4 => "four",
        _ => "several",
    };
    frame(&report.title, layout, &body)
}

fn verdicts(report: &Report, models: &[Model]) -> String {
    let mut lines = String::new();
    for model in models {
        let name = match models {
            [_] => String::new(),
            _ => format!("<b>{}.</b> ", escape(model.name())),
        };
        lines += &format!("<p>{name}{}</p>\n", escape(&model.verdict()));
    }
    for finding in &report.findings {
        lines += &format!("<p>{}</p>\n", escape(finding));
    }
    format!("<div class=\"verdict\">\n{lines}</div>\n")
}
