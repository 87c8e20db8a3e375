//! What a study has to show, as Markdown, as one HTML page and as files of its own.

use std::path::Path;

use anyhow::Result;
use vwci_report::{Page, Plot, Table};

use crate::files;

const LINE_LENGTH: usize = 120;

enum Block {
    Heading(String),
    Text(String),
    Table(Table),
    /// With its file's name.
    Plot(String, Plot),
}

/// Sections in order, and files such as `table1.csv`.
#[derive(Default)]
pub struct Document {
    pub title: String,
    blocks: Vec<Block>,
    pub files: Vec<(String, String)>,
}

impl Document {
    /// Starts a section.
    pub fn heading(&mut self, text: impl Into<String>) {
        self.blocks.push(Block::Heading(text.into()));
    }

    /// Adds a paragraph.
    pub fn text(&mut self, text: impl Into<String>) {
        self.blocks.push(Block::Text(text.into()));
    }

    /// Adds a table, or says that it is empty.
    pub fn table(&mut self, table: Table) {
        if table.is_empty() {
            self.text("There are no figures for this yet.")
        } else {
            self.blocks.push(Block::Table(table))
        }
    }

    /// Adds panels side by side, which are also saved as `NAME.svg`.
    pub fn plot(&mut self, name: &str, panels: Vec<Plot>) {
        if !panels.is_empty() {
            self.blocks
                .push(Block::Plot(format!("{name}.svg"), Plot::grid(panels, 4)));
        }
    }

    /// Adds all of `other` but its title.
    pub fn append(&mut self, other: Self) {
        self.blocks.extend(other.blocks);
        self.files.extend(other.files);
    }

    /// Each plot's file name and contents.
    pub fn plots(&self) -> impl Iterator<Item = (&str, String)> {
        self.blocks.iter().filter_map(|block| match block {
            Block::Plot(name, plot) => Some((name.as_str(), plot.to_svg())),
            _ => None,
        })
    }

    /// As Markdown, which links to plots in its own folder.
    pub fn markdown(&self) -> String {
        format!("# {}\n\n{}", self.title, self.sections())
    }

    /// That without its title.
    pub fn sections(&self) -> String {
        let blocks = self.blocks.iter().map(|block| match block {
            Block::Heading(text) => format!("## {text}\n"),
            Block::Text(text) => wrap(text),
            Block::Table(table) => table.to_markdown(),
            Block::Plot(name, _) => {
                format!("![{}]({name})\n", name.trim_end_matches(".svg"))
            }
        });
        blocks.collect::<Vec<_>>().join("\n")
    }

    fn html(&self) -> String {
        let mut page = Page::new(&self.title);
        for block in &self.blocks {
            match block {
                Block::Heading(text) => page.heading(text),
                Block::Text(text) => page.text(&text.replace('`', "")),
                Block::Table(table) => page.table(table),
                Block::Plot(_, plot) => page.plot(plot),
            };
        }
        page.to_html()
    }

    /// Writes `NAME.md`, `NAME.html`, the plots and the other files.
    pub fn save(&self, out: &Path, name: &str) -> Result<()> {
        files::write(&out.join(format!("{name}.md")), self.markdown())?;
        files::write(&out.join(format!("{name}.html")), self.html())?;
        self.plots()
            .try_for_each(|(name, svg)| files::write(&out.join(name), svg))?;
        self.files
            .iter()
            .try_for_each(|(name, text)| files::write(&out.join(name), text))
    }
}

fn wrap(text: &str) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.chars().count() + word.chars().count() < LINE_LENGTH => {
                *line += &format!(" {word}")
            }
            _ => lines.push(word.to_owned()),
        }
    }
    lines.join("\n") + "\n"
}
