//! The HTML page.

use vwci_eval::{Diagnosis, RuleFigures};

use crate::plot::{KINDS, Kind};
use crate::text::{escape, shorten};
use crate::{Plot, Table};

const STYLE: &str = include_str!("page.css");

/// A page of your own headings, text, tables and plots, in the order in which they are added.
///
/// ```
/// let mut page = vwci_report::Page::new("A <study>");
/// page.heading("Runs").text("None yet.");
/// assert!(page.to_html().contains("<h1>A &lt;study&gt;</h1>"));
/// ```
#[derive(Clone, Debug)]
pub struct Page {
    title: String,
    body: String,
}

impl Page {
    /// A page with only its title.
    pub fn new(title: impl Into<String>) -> Self {
        Self {
            title: title.into(),
            body: String::new(),
        }
    }

    /// Starts a section.
    pub fn heading(&mut self, text: &str) -> &mut Self {
        self.body += &format!("<h2>{}</h2>\n", escape(text));
        self
    }

    /// Adds a paragraph.
    pub fn text(&mut self, text: &str) -> &mut Self {
        self.body += &format!("<p>{}</p>\n", escape(text));
        self
    }

    /// Adds a table.
    pub fn table(&mut self, table: &Table) -> &mut Self {
        self.body += &table.to_html();
        self
    }

    /// Adds a plot at its own size.
    pub fn plot(&mut self, plot: &Plot) -> &mut Self {
        self.body += &format!("<div class=\"scroll\">\n{}</div>\n", plot.to_svg());
        self
    }

    /// One HTML page with no script and nothing to fetch.
    pub fn to_html(&self) -> String {
        frame(&self.title, "several", &self.body)
    }
}

pub(crate) fn frame(title: &str, layout: &str, body: &str) -> String {
    let title = escape(title);
    format!(
        r#"<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<title>{title}</title>
<style>
{STYLE}</style>
</head>
<body>
<main class="{layout}">
<h1>{title}</h1>
{body}<footer>Made with vwci {version}.</footer>
</main>
</body>
</html>
"#,
        version = env!("CARGO_PKG_VERSION"),
    )
}

pub(crate) fn note(text: &str) -> String {
    format!("<p class=\"note\">{}</p>\n", escape(text))
}

/// Terms with their meanings.
pub(crate) fn glossary<'a>(terms: impl Iterator<Item = (&'a str, String)>) -> String {
    let entry = |(term, meaning): (&str, String)| {
        format!("<dt>{}</dt><dd>{}</dd>\n", escape(term), escape(&meaning))
    };
    format!("<dl>\n{}</dl>\n", terms.map(entry).collect::<String>())
}

/// Small JPEGs, each with its name and two lines of caption.
pub(crate) fn gallery<'a>(
    cards: impl Iterator<Item = (Option<&'a [u8]>, &'a str, [String; 2])>,
) -> String {
    let mut html = String::from("<div class=\"gallery\">\n");
    for (jpeg, name, lines) in cards {
        let [first, second] = lines.map(|line| escape(&line));
        let title = escape(name);
        let image = jpeg.map(|bytes| {
            format!(
                "<img alt=\"{title}\" src=\"data:image/jpeg,{}\">",
                percent_encode(bytes)
            )
        });
        let file = escape(&shorten(
            name.rsplit(['/', '\\']).next().unwrap_or(name),
            24.0,
        ));
        html += &format!(
            "<figure title=\"{title}\">{}<figcaption><b>{first}</b><br>{second}<br>{file}</figcaption></figure>\n",
            image.unwrap_or_default()
        );
    }
    html + "</div>\n"
}

/// One model's plots share a grid; several models get a section for each kind of plot.
pub(crate) fn plots(models: &[Diagnosis], rule: Option<&RuleFigures>) -> String {
    let mut html = String::new();
    let noun = models.first().map_or("row", Diagnosis::noun);
    // With two classes, the positive class's diagram says all that a ranking of classes would.
    let is_binary = models.iter().all(|model| model.positive_class().is_some());
    let kinds = KINDS
        .iter()
        .filter(|kind| !is_binary || kind.name != "worst-classes");
    if models.len() == 1 {
        html += "<div class=\"plots\">\n";
        for kind in kinds {
            for plot in (kind.draw)(models, rule) {
                html += &figure(
                    &plot.retitled(kind.heading),
                    kind.name,
                    &kind.caption.replace("{row}", noun),
                );
            }
        }
        return html + "</div>\n";
    }
    for Kind {
        name,
        heading,
        caption,
        draw,
    } in kinds
    {
        let drawn = draw(models, rule);
        if drawn.is_empty() {
            continue;
        }
        html += &format!(
            "<h2>{heading}</h2>\n{}<div class=\"plots\">\n",
            note(&caption.replace("{row}", noun))
        );
        for (index, plot) in drawn.iter().enumerate() {
            html += &figure(plot, &format!("{name}-{}", index + 1), "");
        }
        html += "</div>\n";
    }
    html
}

/// A plot with a link that saves it. The link holds its own copy, so the page needs no script.
fn figure(plot: &Plot, file: &str, caption: &str) -> String {
    let svg = plot.to_svg();
    format!(
        "<figure>\n{svg}<figcaption>{caption} <a download=\"{file}.svg\" \
         href=\"data:image/svg+xml;charset=utf-8,{}\">Save as SVG</a></figcaption>\n</figure>\n",
        percent_encode(svg.as_bytes()),
    )
}

fn percent_encode(bytes: &[u8]) -> String {
    let mut encoded = String::with_capacity(2 * bytes.len());
    for &byte in bytes {
        if byte.is_ascii_alphanumeric() || b"-.,=/:()".contains(&byte) {
            encoded.push(byte.into());
        } else {
            encoded += &format!("%{byte:02X}");
        }
    }
    encoded
}
