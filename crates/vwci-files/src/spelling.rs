//! How people spell labels and sets, in every kind of table.

use std::collections::{BTreeSet, HashMap};
use std::fmt;

use unicode_normalization::UnicodeNormalization;

use crate::quoted;

/// The set that a row is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Split {
    /// To train on, as is every row for which no set is given.
    Train,
    /// To calibrate on.
    Validation,
    /// To report on.
    Test,
}

impl Split {
    /// The usual headings of a column of them, the likeliest first.
    pub const HEADINGS: &[&str] = &["split", "set", "subset", "partition", "splits", "sets"];

    /// The set that a folder, a cell or a flag names, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        match name.to_lowercase().as_str() {
            "train" | "training" => Some(Self::Train),
            "val" | "valid" | "validation" | "dev" => Some(Self::Validation),
            "test" | "testing" => Some(Self::Test),
            _ => None,
        }
    }
}

impl fmt::Display for Split {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Train => "training",
            Self::Validation => "validation",
            Self::Test => "test",
        })
    }
}

/// Without padding, and with accents composed: macOS spells "é" as two characters, and other systems as one.
pub fn composed(text: &str) -> String {
    text.trim().nfc().collect()
}

/// A table's cell as a class's name. pandas writes 7 as `7.0` when any of a column's numbers is missing.
pub fn label(cell: &str) -> String {
    let text = composed(cell);
    if let Some(whole) = text
        .strip_suffix(".0")
        .filter(|whole| whole.parse::<i64>().is_ok())
    {
        return whole.to_owned();
    }
    match text.parse::<f64>() {
        Ok(value) if text.contains('.') && value.fract() == 0.0 && value.abs() < 1e15 => {
            (value as i64).to_string()
        }
        _ => text,
    }
}

/// Whether this is how NumPy, pandas, R or a spreadsheet writes a missing or failed value.
pub fn is_missing(text: &str) -> bool {
    let words = [
        "", "nan", "-nan", "na", "n/a", "#n/a", "<na>", "null", "none",
    ];
    let is_spreadsheet_error = text.starts_with('#') && text.ends_with(['!', '?']);
    is_spreadsheet_error || words.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// Whether it can't be a class either, as `NA` and `null` can.
pub fn is_no_label(text: &str) -> bool {
    ["", "nan", "NaN", "<NA>", "#N/A"].contains(&text.trim())
}

/// The place of the single 1 among zeros, if the `values` are so.
pub fn place_of_one(values: impl IntoIterator<Item = f64>) -> Option<usize> {
    let mut set = values
        .into_iter()
        .enumerate()
        .filter(|&(_, value)| value != 0.0);
    match (set.next(), set.next()) {
        (Some((place, 1.0)), None) => Some(place),
        _ => None,
    }
}

/// The classes that one-hot columns stand for: their headings, without a start such as `label_` that all share.
pub fn one_hot_classes(headings: &[&str]) -> Vec<String> {
    let is_shared = |start: &&str| {
        let has_it = |heading: &&str| {
            heading.len() > start.len() && heading.to_lowercase().starts_with(start)
        };
        headings.iter().all(has_it)
    };
    let starts = ["label_", "class_", "target_", "is_", "y_"];
    let skipped = starts.into_iter().find(is_shared).map_or(0, str::len);
    let class = |(place, heading): (usize, &&str)| match heading.rsplit_once('[') {
        Some((_, index)) if index == format!("{place}]") => place.to_string(),
        _ if heading.is_empty() => place.to_string(),
        _ => label(heading.get(skipped..).unwrap_or(heading)),
    };
    headings.iter().enumerate().map(class).collect()
}

/// Names of classes. Spellings that read the same are one class.
#[derive(Clone, Debug)]
pub struct Classes {
    /// In the order of their numbers.
    pub names: Vec<String>,
    exact: HashMap<String, u32>,
    folded: HashMap<String, Vec<u32>>,
}

impl Classes {
    /// Those among the `labels`, sorted by code point, or by value if all are whole numbers.
    pub fn among<'a>(labels: impl IntoIterator<Item = &'a String>) -> Self {
        let spellings: BTreeSet<_> = labels.into_iter().collect();
        let spellings: BTreeSet<_> = spellings.into_iter().map(|text| composed(text)).collect();
        let mut seen = BTreeSet::new();
        let mut names: Vec<_> = spellings
            .into_iter()
            .filter(|name| seen.insert(reading(name)))
            .collect();
        if names.iter().all(|name| name.parse::<i64>().is_ok()) {
            names.sort_by_key(|name| name.parse::<i64>().ok());
        }
        Self::known(names)
    }

    /// A finished model's.
    pub fn known(names: Vec<String>) -> Self {
        let mut exact = HashMap::new();
        let mut folded = HashMap::<_, Vec<_>>::new();
        for (name, class) in names.iter().zip(0..) {
            exact.entry(reading(name)).or_insert(class);
            folded
                .entry(reading(name).to_lowercase())
                .or_default()
                .push(class);
        }
        exact.extend(names.iter().cloned().zip(0..));
        Self {
            names,
            exact,
            folded,
        }
    }

    /// A label's class. "A" and "a" can be two classes, so letter case is ignored only for a name that none has.
    pub fn find(&self, label: &str) -> Option<u32> {
        if let Some(&class) = self.exact.get(label) {
            return Some(class);
        }
        let label = reading(label);
        let similar = || match self.folded.get(&label.to_lowercase())?[..] {
            [class] => Some(class),
            _ => None,
        };
        self.exact.get(&label).copied().or_else(similar)
    }

    /// A line for each way in which the names may not be what was meant.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if let Some([first, second, ..]) = self
            .folded
            .values()
            .filter(|all| all.len() > 1)
            .min()
            .map(|all| &all[..])
        {
            let [first, second] = [first, second].map(|&class| quoted(&self.names[class as usize]));
            warnings.push(format!(
                "the classes {first} and {second} are kept apart, though they differ only in letter case"
            ));
        }
        let may_be_missing =
            |name: &&String| is_missing(name) && !name.eq_ignore_ascii_case("none");
        if let Some(name) = self.names.iter().find(may_be_missing) {
            warnings.push(format!(
                "the label {} is taken as a class, not as missing",
                quoted(name)
            ));
        }
        warnings
    }
}

/// What a reader sees of a name. A non-breaking space looks like any other.
fn reading(name: &str) -> String {
    label(name).split_whitespace().collect::<Vec<_>>().join(" ")
}
