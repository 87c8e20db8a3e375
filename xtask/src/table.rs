//! A table of text, as aligned Markdown that also reads well in a terminal, or as LaTeX.

/// A header and rows. The first `labels` columns are aligned left, and the figures after them right.
pub struct Table {
    labels: usize,
    rows: Vec<Vec<String>>,
}

impl Table {
    /// A table with no rows yet.
    pub fn new(labels: &[&str], figures: &[&str]) -> Self {
        let header = labels.iter().chain(figures).map(|name| name.to_string());
        Self {
            labels: labels.len(),
            rows: vec![header.collect()],
        }
    }

    /// Adds a row, which must be as long as the header.
    pub fn push(&mut self, cells: impl IntoIterator<Item = String>) {
        let row: Vec<String> = cells.into_iter().collect();
        assert_eq!(row.len(), self.rows[0].len(), "a row must fit the header");
        self.rows.push(row);
    }

    /// Whether it has only its header.
    pub fn is_empty(&self) -> bool {
        self.rows.len() == 1
    }

    /// The table for an HTML page.
    pub fn for_page(&self) -> vwci_report::Table {
        let mut table = vwci_report::Table::new(&self.rows[0]).with_labels(self.labels);
        for row in &self.rows[1..] {
            table.row(row);
        }
        table
    }

    /// The table as Markdown.
    pub fn markdown(&self) -> String {
        let mut lines = vec![String::from("|"); self.rows.len() + 1];
        for column in 0..self.rows[0].len() {
            let cells = self.rows.iter().map(|row| row[column].replace('|', "\\|"));
            let mut cells: Vec<String> = cells.collect();
            let width = cells.iter().fold(3, |w, cell| cell.chars().count().max(w));
            let left = column < self.labels;
            cells.insert(1, "-".repeat(width - 1) + if left { "-" } else { ":" });
            for (line, cell) in lines.iter_mut().zip(cells) {
                *line += &if left {
                    format!(" {cell:<width$} |")
                } else {
                    format!(" {cell:>width$} |")
                };
            }
        }
        lines.join("\n") + "\n"
    }

    /// The table as a LaTeX float that needs no package.
    pub fn latex(&self, caption: &str) -> String {
        let line = |row: &Vec<String>| {
            let cells: Vec<String> = row.iter().map(|cell| escape_latex(cell)).collect();
            format!("{} \\\\\n", cells.join(" & "))
        };
        let columns = "l".repeat(self.labels) + &"r".repeat(self.rows[0].len() - self.labels);
        format!(
            "\\begin{{table}}\n\\centering\\scriptsize\n\\caption{{{}}}\n\\begin{{tabular}}{{{columns}}}\n\
             \\hline\n{}\\hline\n{}\\hline\n\\end{{tabular}}\n\\end{{table}}\n",
            escape_latex(caption),
            line(&self.rows[0]),
            self.rows[1..].iter().map(line).collect::<String>(),
        )
    }
}

fn escape_latex(text: &str) -> String {
    let escape = |character| match character {
        '&' | '%' | '$' | '#' | '_' | '{' | '}' => format!("\\{character}"),
        '<' | '>' | '|' => format!("${character}$"),
        '\\' => "\\textbackslash{}".into(),
        '~' => "\\textasciitilde{}".into(),
        '^' => "\\textasciicircum{}".into(),
        '±' => "$\\pm$".into(),
        'β' => "$\\beta$".into(),
        'α' => "$\\alpha$".into(),
        '→' => "$\\rightarrow$".into(),
        '–' => "--".into(),
        '\n' => " ".into(),
        other => other.to_string(),
    };
    text.chars().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn example() -> Table {
        let mut table = Table::new(&["Name"], &["%"]);
        table.push(["a_b|c".into(), "1 ± 2".into()]);
        table
    }

    #[test]
    fn markdown_is_aligned_by_characters() {
        assert_eq!(
            example().markdown(),
            "| Name   |     % |\n| ------ | ----: |\n| a_b\\|c | 1 ± 2 |\n"
        );
    }

    #[test]
    fn text_stays_text_in_latex() {
        let latex = example().latex("\\input{x} & β");
        assert!(latex.contains(r"\caption{\textbackslash{}input\{x\} \& $\beta$}"));
        assert!(latex.contains("{lr}\n\\hline\nName & \\% \\\\\n"));
        assert!(latex.contains(r"a\_b$|$c & 1 $\pm$ 2 \\"));
    }
}
