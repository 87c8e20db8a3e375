//! Sixty predictions of three classes, of which 45 are right, to be saved in many ways.

use fastrand::Rng;
use vwci_metrics::Predictions;
use vwci_metrics::ScoreKind::Logits;
use vwci_metrics::read::{Loaded, Reader, Result};

use super::Folder;

pub const PETS: [&str; 3] = ["cat", "dog", "fox"];

pub struct Row {
    pub id: usize,
    pub label: usize,
    pub top: usize,
    pub logits: [f64; 3],
}

impl Row {
    pub fn joined(&self, separator: &str) -> String {
        self.logits
            .map(|logit| format!("{logit:.3}"))
            .join(separator)
    }

    pub fn scores(&self) -> String {
        self.joined(",")
    }

    pub fn pet(&self) -> &str {
        PETS[self.label]
    }
}

pub fn rows() -> Vec<Row> {
    let mut rng = Rng::with_seed(1);
    let row = |id| {
        let label = rng.usize(..3);
        let top = (label + if id % 4 == 3 { rng.usize(1..3) } else { 0 }) % 3;
        let logits = [0, 1, 2].map(|class| 2.0 * rng.f64() + if class == top { 1.1 } else { -1.0 });
        Row {
            id,
            label,
            top,
            logits,
        }
    };
    (0..60).map(row).collect()
}

pub fn csv(header: &str, line: impl Fn(&Row) -> String) -> String {
    csv_of(header, rows(), line)
}

pub fn csv_of(
    header: &str,
    rows: impl IntoIterator<Item = Row>,
    line: impl Fn(&Row) -> String,
) -> String {
    let lines = rows.into_iter().map(|row| line(&row) + "\n");
    format!("{header}\n{}", lines.collect::<String>())
}

pub fn read_with(
    reader: Reader,
    scores: &str,
    labels: Option<&str>,
) -> Result<Loaded<Predictions>> {
    let folder = Folder::new();
    let labels = labels.map(|labels| folder.write("y.csv", labels));
    reader.predictions(Logits, folder.write("z.csv", scores), labels.as_deref())
}

pub fn logits(scores: &str, labels: Option<&str>) -> Result<Loaded<Predictions>> {
    read_with(Reader::new(), scores, labels)
}

pub fn confidences(text: &str) -> Result<Loaded<Predictions>> {
    Reader::new().confidences(Folder::new().write("c.csv", text))
}

#[track_caller]
pub fn assert_right(result: Result<Loaded<Predictions>>, case: &str) -> Loaded<Predictions> {
    let loaded = result.unwrap_or_else(|error| panic!("{case}: {error}"));
    let value = &loaded.value;
    let summary = loaded.value.summary(15).unwrap();
    assert_eq!(
        (value.rows(), value.classes(), summary.accuracy),
        (60, 3, 0.75),
        "{case}"
    );
    assert_eq!(loaded.warnings, [""; 0], "{case}");
    loaded
}
