//! One table, for the terminal, the page, Markdown and LaTeX.

use std::fmt;

use unicode_width::UnicodeWidthStr;

use crate::text::{escape, escape_latex, printable};

/// Rows of text under a header. `Display` aligns it for a terminal: names on the left, figures on
/// the right. Cells are always text, never markup or escape codes.
///
/// ```
/// let mut table = vwci_report::Table::new(["Method", "NLL"]);
/// table.row(["temperature", "0.2231"]);
/// assert_eq!(table.to_string().lines().last(), Some("temperature  0.2231"));
/// ```
#[derive(Clone, Debug)]
pub struct Table {
    header: Vec<String>,
    rows: Vec<Vec<String>>,
    remarks: bool,
    labels: usize,
}

impl Table {
    /// A table with these column names and no rows.
    pub fn new(header: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            header: header.into_iter().map(Into::into).collect(),
            rows: Vec::new(),
            remarks: false,
            labels: 1,
        }
    }

    /// A table whose columns are `labels`, aligned on the left, and then `figures`.
    pub fn of_figures(labels: &[&str], figures: &[&str]) -> Self {
        Self::new(labels.iter().chain(figures).copied()).with_labels(labels.len())
    }

    /// Treats the last column as prose, aligned on the left.
    #[must_use]
    pub fn with_remarks(mut self) -> Self {
        self.remarks = true;
        self
    }

    /// Aligns this many of the first columns on the left, not just one.
    #[must_use]
    pub fn with_labels(mut self, columns: usize) -> Self {
        self.labels = columns;
        self
    }

    /// Adds a row, cut or padded with blanks to the header's length.
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl Into<String>>) -> &mut Self {
        let mut cells: Vec<String> = cells.into_iter().map(Into::into).collect();
        cells.resize(self.header.len(), String::new());
        self.rows.push(cells);
        self
    }

    /// Whether it has only its header.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The table as aligned Markdown.
    pub fn to_markdown(&self) -> String {
        let mut lines = vec![String::from("|"); self.rows.len() + 2];
        for column in 0..self.header.len() {
            let rows = [&self.header].into_iter().chain(&self.rows);
            let mut cells: Vec<_> = rows
                .map(|row| printable(&row[column]).replace('|', "\\|"))
                .collect();
            let width = cells.iter().fold(3, |w, cell| cell.chars().count().max(w));
            let left = self.is_left(column);
            cells.insert(1, "-".repeat(width - 1) + if left { "-" } else { ":" });
            for (line, cell) in lines.iter_mut().zip(cells) {
                let padded = if left {
                    format!(" {cell:<width$} |")
                } else {
                    format!(" {cell:>width$} |")
                };
                *line += &padded;
            }
        }
        lines.join("\n") + "\n"
    }

    /// The table as a LaTeX float that needs no package.
    pub fn to_latex(&self, caption: &str) -> String {
        let line = |row: &Vec<String>| {
            let cells: Vec<_> = row.iter().map(|cell| escape_latex(cell)).collect();
            cells.join(" & ") + " \\\\\n"
        };
        let side = |column| if self.is_left(column) { 'l' } else { 'r' };
        let columns: String = (0..self.header.len()).map(side).collect();
        format!(
            "\\begin{{table}}\n\\centering\\scriptsize\n\\caption{{{}}}\n\\begin{{tabular}}{{{columns}}}\n\
             \\hline\n{}\\hline\n{}\\hline\n\\end{{tabular}}\n\\end{{table}}\n",
            escape_latex(caption),
            line(&self.header),
            self.rows.iter().map(line).collect::<String>(),
        )
    }

    fn is_left(&self, column: usize) -> bool {
        column < self.labels || self.is_remark(column)
    }

    fn is_remark(&self, column: usize) -> bool {
        self.remarks && column + 1 == self.header.len()
    }

    pub(crate) fn to_html(&self) -> String {
        let row = |cells: &[String], tag: &str| {
            let mut html = String::from("<tr>");
            for (column, cell) in cells.iter().enumerate() {
                let class = if self.is_remark(column) {
                    r#" class="remark""#
                } else if (1..self.labels).contains(&column) {
                    r#" class="label""#
                } else {
                    ""
                };
                html += &format!("<{tag}{class}>{}</{tag}>", escape(cell));
            }
            html + "</tr>\n"
        };
        let body: String = self.rows.iter().map(|cells| row(cells, "td")).collect();
        format!(
            "<div class=\"scroll\" tabindex=\"0\"><table>\n<thead>{}</thead>\n<tbody>\n{body}</tbody></table></div>\n",
            row(&self.header, "th"),
        )
    }
}

impl fmt::Display for Table {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widths: Vec<usize> = (0..self.header.len())
            .map(|column| {
                let cells = self.rows.iter().chain([&self.header]);
                let widths = cells.map(|cells| printable(&cells[column]).width());
                widths.max().unwrap_or(0)
            })
            .collect();
        let rule: Vec<String> = widths.iter().map(|&width| "-".repeat(width)).collect();
        for (index, cells) in [&self.header, &rule]
            .into_iter()
            .chain(&self.rows)
            .enumerate()
        {
            let mut line = String::new();
            for (column, (cell, width)) in cells.iter().zip(&widths).enumerate() {
                let cell = printable(cell);
                let padding = " ".repeat(width - cell.width());
                line += &if self.is_left(column) {
                    format!("{cell}{padding}  ")
                } else {
                    format!("{padding}{cell}  ")
                };
            }
            let separator = if index == 0 { "" } else { "\n" };
            write!(formatter, "{separator}{}", line.trim_end())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_align_around_wide_and_control_characters() {
        let mut table = Table::new(["Class", "Rows", "Note"]).with_remarks();
        table.row(["猫", "5", "few"]).row(["a\nb", "12"]);
        let lines = [
            "Class  Rows  Note",
            "-----  ----  ----",
            "猫        5  few",
            r"a\nb     12",
        ];
        assert_eq!(table.to_string(), lines.join("\n"));
    }

    fn example() -> Table {
        let mut table = Table::of_figures(&["Name"], &["%"]);
        table.row(["a_b|c", "1 ± 2"]);
        table
    }

    #[test]
    fn markdown_is_aligned_by_characters() {
        assert_eq!(
            example().to_markdown(),
            "| Name   |     % |\n| ------ | ----: |\n| a_b\\|c | 1 ± 2 |\n"
        );
    }

    #[test]
    fn text_stays_text_in_latex() {
        let latex = example().to_latex("\\input{x} & β");
        assert!(latex.contains(r"\caption{\textbackslash{}input\{x\} \& $\beta$}"));
        assert!(latex.contains("{lr}\n\\hline\nName & \\% \\\\\n"));
        assert!(latex.contains(r"a\_b$|$c & 1 $\pm$ 2 \\"));
    }
}
