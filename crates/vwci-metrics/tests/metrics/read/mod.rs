//! Tests of the file readers. `fixtures/read/make.py` makes the saved files.

mod arrays;
mod doubts;
mod features;
mod fuzz;
mod kinds;
mod memory;
mod promises;
mod property;
mod sample;
mod tables;
mod text;

use std::fmt::Debug;
use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use vwci_metrics::read::{Loaded, Reader, Result};
use vwci_metrics::{Predictions, ScoreKind};

/// What every saved file holds.
const SCORES: [[f64; 3]; 4] = [
    [0.75, 0.1875, 0.0625],
    [0.125, 0.625, 0.25],
    [0.3125, 0.25, 0.4375],
    [0.0625, 0.0625, 0.875],
];
const LABELS: [usize; 4] = [0, 1, 1, 2];

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures/read")
        .join(name)
}

fn fixtures(folder: &str) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(fixture(folder))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    paths.sort();
    assert!(!paths.is_empty());
    paths
}

fn with_key(path: &Path, key: &str) -> PathBuf {
    format!("{}:{key}", path.display()).into()
}

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.path().join(name);
        // Overwriting makes ext4 flush to disk, which slows the fuzzer badly.
        let _ = fs::remove_file(&path);
        fs::write(&path, bytes).unwrap();
        path
    }
}

fn probabilities(scores: &Path, labels: Option<&Path>) -> Result<Loaded<Predictions>> {
    Reader::new().predictions(ScoreKind::Probabilities, scores, labels)
}

/// Reads probabilities and labels from one text.
fn table(text: impl AsRef<[u8]>) -> Result<Loaded<Predictions>> {
    probabilities(&Folder::new().write("p.csv", text), None)
}

/// Reads scores and labels from two texts.
fn pair(kind: ScoreKind, scores: &str, labels: &str) -> Result<Loaded<Predictions>> {
    let folder = Folder::new();
    Reader::new().predictions(
        kind,
        folder.write("p.csv", scores),
        Some(&folder.write("y.csv", labels)),
    )
}

#[track_caller]
fn assert_reads<const CLASSES: usize>(
    result: Result<Loaded<Predictions>>,
    scores: &[[f64; CLASSES]],
    labels: &[usize],
    case: impl Debug,
) -> Loaded<Predictions> {
    let loaded = result.unwrap_or_else(|error| panic!("{case:?}: {error}"));
    let predictions = &loaded.value;
    let rows: Vec<_> = (0..predictions.rows())
        .map(|row| predictions.probabilities(row).unwrap())
        .collect();
    assert_eq!(rows, scores, "{case:?}");
    assert_eq!(labels_of(predictions), labels, "{case:?}");
    loaded
}

fn labels_of(predictions: &Predictions) -> Vec<usize> {
    predictions
        .outcomes()
        .iter()
        .map(|outcome| outcome.label())
        .collect()
}

#[track_caller]
fn assert_refused<T: Debug>(result: Result<T>, cause: &str) {
    let message = result.expect_err(cause).to_string();
    assert!(
        message.contains(cause) && !message.contains(char::is_control),
        "expected one line with {cause:?}: {message}"
    );
}

#[test]
fn every_library_s_files_give_the_same_predictions() {
    for path in fixtures("whole") {
        assert_reads(probabilities(&path, None), &SCORES, &LABELS, &path);
    }
    for scores in fixtures("scores") {
        for labels in fixtures("labels") {
            assert_reads(
                probabilities(&scores, Some(&labels)),
                &SCORES,
                &LABELS,
                (&scores, &labels),
            );
        }
    }
}

#[test]
fn scores_are_read_without_their_labels() {
    let named = fixtures("whole")
        .into_iter()
        .filter(|path| !path.ends_with("pandas-bare.csv"));
    for path in named.chain(fixtures("scores")) {
        let rows = Reader::new()
            .scores(ScoreKind::Probabilities, &path)
            .unwrap()
            .value;
        let read = Predictions::from_probabilities(rows.scores, rows.classes, &LABELS).unwrap();
        assert_eq!(read.probabilities(2).unwrap(), SCORES[2], "{path:?}");
    }
    let path = &Folder::new();
    assert_refused(
        Reader::new().scores(ScoreKind::Logits, path.write("z.csv", "1.5,2\n0.5,nan")),
        "line 2: column 2 holds \"nan\"",
    );
}

#[test]
fn other_files_are_explained() {
    for (name, cause) in [
        (
            "list.pkl",
            "np.save(\"scores.npy\", np.asarray(pickle.load(",
        ),
        ("tensor.pt", "np.save(\"scores.npy\", torch.load(FILE)"),
        ("objects.npy", "allow_pickle=True"),
        ("passes.npy", "shape [2, 4, 3]; expected rows × classes"),
        ("complex.npy", "\"<c8\" isn't read"),
        ("records.npy", "structured array"),
        (
            "ragged.parquet",
            "column \"probs\" holds nested lists or lists of different lengths",
        ),
        ("null.parquet", "row index 1: column \"probs[1]\" is empty"),
        ("absent.npy", "absent.npy: "),
        ("", "this is a folder"),
    ] {
        assert_refused(probabilities(&fixture("refused").join(name), None), cause);
    }
    assert_refused(table(""), "the file is empty");
    assert_refused(table(b"\x1f\x8b\x08"), "gzip");
    assert_refused(table([1, 0, 2].repeat(30)), "not text");
}
