//! Gathers models, notes and tables into a report.

use vwci_eval::{Diagnosis, RuleFigures};
use vwci_metrics::{DEFAULT_BINS, Predictions, Result};

use crate::page::{frame, note, plots};
use crate::summary::summary_of;
use crate::text::escape;
use crate::{Plot, Table, conventions, plot};

/// Beyond this many diagrams in a row, their text is too small to read on a page.
const MOST_COLUMNS: usize = 4;

/// A report on one model, or on several side by side. The crate's first example builds one.
#[derive(Clone, Debug)]
#[must_use]
pub struct Report {
    title: String,
    notes: Vec<String>,
    findings: Vec<String>,
    /// Each with its heading, as markup.
    sections: Vec<(String, String)>,
    bins: usize,
    models: Vec<(String, Predictions)>,
    /// What can be promised, which comes before all else.
    pub(crate) verdict: Option<String>,
    /// What stands behind that, which is folded away.
    pub(crate) grounds: Vec<String>,
    /// How many of the sections come before the plots.
    early: usize,
    /// What the risk curve marks.
    pub(crate) rule: Option<RuleFigures>,
    noun: &'static str,
}

impl Report {
    /// A report with no models yet.
    pub fn new(title: impl Into<String>) -> Self {
        Self {
            title: title.into(),
            notes: Vec::new(),
            findings: Vec::new(),
            sections: Vec::new(),
            verdict: None,
            grounds: Vec::new(),
            early: 0,
            rule: None,
            noun: "row",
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

    /// Calls a row something else, such as "photo".
    pub fn noun(mut self, noun: &'static str) -> Self {
        self.noun = noun;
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
    pub fn table(self, heading: impl Into<String>, table: Table) -> Self {
        self.section(heading, table.to_html())
    }

    /// Puts the plots after the sections so far.
    pub(crate) fn then_plots(mut self) -> Self {
        self.early = self.sections.len();
        self
    }

    pub(crate) fn section(mut self, heading: impl Into<String>, markup: String) -> Self {
        self.sections.push((heading.into(), markup));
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
    /// `reliability`, `confidence`, `risk-coverage`, `worst-classes` and, for two classes, `positive-class`.
    pub fn plots(&self) -> Result<Vec<(&'static str, Plot)>> {
        let models = self.measure()?;
        let drawn = plot::KINDS
            .iter()
            .map(|kind| (kind.name, (kind.draw)(&models, self.rule.as_ref())));
        let drawn = drawn.filter(|(_, plots)| !plots.is_empty());
        Ok(drawn
            .map(|(name, plots)| (name, side_by_side(plots)))
            .collect())
    }

    fn measure(&self) -> Result<Vec<Diagnosis>> {
        if self.models.is_empty() {
            return Err(vwci_metrics::Error::NoRows);
        }
        let models = self.models.iter();
        models
            .map(|(name, predictions)| {
                Ok(Diagnosis::new(name, predictions, self.bins)?.with_noun(self.noun))
            })
            .collect()
    }
}

fn side_by_side(plots: Vec<Plot>) -> Plot {
    let rows = plots.len().div_ceil(MOST_COLUMNS).max(1);
    let columns = plots.len().div_ceil(rows);
    Plot::grid(plots, columns)
}

fn render(report: &Report, models: &[Diagnosis]) -> String {
    let mut body = String::new();
    if let Some(verdict) = &report.verdict {
        let paragraph = |line: &String| format!("<p>{}</p>\n", escape(line));
        let grounds: String = report.grounds.iter().map(paragraph).collect();
        body += &format!(
            "<div class=\"verdict promise\">\n{}<details><summary>Why</summary>\n{grounds}</details>\n</div>\n",
            paragraph(verdict)
        );
    }
    body.extend(report.notes.iter().map(|text| note(text)));
    if report.verdict.is_some() {
        body += "<h2>Can its confidence be believed?</h2>\n";
    }
    body += &verdicts(report, models);
    body += &summary_of(
        report.noun,
        models.iter().map(|model| (model.name(), model.summary())),
    )
    .to_html();
    body += &note(&conventions(report.bins).replace('\n', " "));
    let section =
        |(heading, markup): &(String, String)| format!("<h2>{}</h2>\n{markup}", escape(heading));
    let (early, late) = report.sections.split_at(report.early);
    body.extend(early.iter().map(section));
    body += &plots(models, report.rule.as_ref());
    body.extend(late.iter().map(section));
    let layout = match models.len() {
        1 => "single",
        2 => "pair",
        4 => "four",
        _ => "several",
    };
    frame(&report.title, layout, &body)
}

fn verdicts(report: &Report, models: &[Diagnosis]) -> String {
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
