//! From files with class names, however they were found, to numbered classes and an order of rows.

use std::collections::{BTreeSet, HashMap, hash_map};
use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

use super::progress::{Warn, some_of};

/// The set that a photo is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Split {
    /// To train on, as is every photo for which no set is given.
    Train,
    /// To calibrate on.
    Validation,
    /// To report on.
    Test,
}

impl Split {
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

/// A file as a folder or a table gives it. Where no split is given, it is `Train`.
pub(super) struct Entry {
    pub path: PathBuf,
    /// Made by [`class_name`].
    pub class: String,
    pub split: Split,
    pub line: Option<u64>,
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.path)?;
        self.line
            .map_or(Ok(()), |line| write!(f, " on line {line}"))
    }
}

/// The split that a name such as `Test`, `seg_train` or `trainingSet` stands for.
pub(super) fn split_of(name: &OsStr) -> Option<Split> {
    let name = name.to_string_lossy().to_lowercase();
    let split = |word: &str| {
        let mut endings = ["", "set", "data", "dataset", "images"].iter();
        endings.find_map(|ending| Split::named(word.strip_suffix(ending)?))
    };
    let mut splits = name.split(|c: char| !c.is_alphabetic()).filter_map(split);
    splits.next().filter(|_| splits.next().is_none())
}

/// macOS spells "é" as two characters in file names, and other systems as one.
pub(super) fn class_name(text: &str) -> String {
    text.trim().nfc().collect()
}

/// A file's name, spelt alike on every system.
pub(super) fn file_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default();
    name.to_string_lossy().nfc().collect()
}

/// A labelled image file.
#[derive(Clone, Debug)]
pub struct Photo {
    /// The file.
    pub path: PathBuf,
    /// Its place among the [classes](Listing::classes).
    pub label: u32,
    /// Its set.
    pub split: Split,
}

/// Each file once, sorted by class and file name.
#[derive(Clone, Debug)]
pub struct Listing {
    /// The names of the classes.
    pub classes: Vec<String>,
    /// The files.
    pub photos: Vec<Photo>,
}

impl Listing {
    /// The classes are the `known` ones, or else those of the training photos.
    pub(super) fn new(
        mut entries: Vec<Entry>,
        known: Option<&[String]>,
        warn: &mut Warn<'_>,
    ) -> Result<Self, String> {
        unify_spaces(&mut entries);
        let classes =
            known.map_or_else(|| training_classes(&entries), |known| Ok(known.to_vec()))?;
        let labels = labels(&entries, &classes, warn)?;
        let repeats = repeats(&entries, &labels)?;
        if !repeats.is_empty() {
            let paths = some_of(repeats.iter().map(|&row| &entries[row].path));
            warn(format!("files that appear twice are used once: {paths}"));
        }
        let rows = entries.into_iter().zip(labels).enumerate();
        let mut photos: Vec<_> = rows
            .filter(|(row, _)| !repeats.contains(row))
            .map(|(_, (Entry { path, split, .. }, label))| Photo { path, label, split })
            .collect();
        photos
            .sort_by_cached_key(|photo| (photo.label, file_name(&photo.path), photo.path.clone()));
        Ok(Self { classes, photos })
    }
}

/// Names that differ only in their spaces, such as a non-breaking one, look alike and are one class.
fn unify_spaces(entries: &mut [Entry]) {
    let words = |name: &str| name.split_whitespace().collect::<Vec<_>>().join(" ");
    let names: BTreeSet<_> = entries.iter().map(|entry| &entry.class).collect();
    // The last to be entered wins, and a plain space sorts before the others.
    let spellings: HashMap<_, _> = names
        .into_iter()
        .rev()
        .map(|name| (words(name), name.clone()))
        .collect();
    for entry in entries {
        entry.class.clone_from(&spellings[&words(&entry.class)]);
    }
}

/// Sorted by code point, or by value if all are whole numbers.
fn training_classes(entries: &[Entry]) -> Result<Vec<String>, String> {
    let training = entries.iter().filter(|entry| entry.split == Split::Train);
    let names: BTreeSet<&String> = training.map(|entry| &entry.class).collect();
    let mut classes: Vec<String> = names.into_iter().cloned().collect();
    if classes.iter().all(|name| name.parse::<i64>().is_ok()) {
        classes.sort_by_key(|name| name.parse::<i64>().ok());
    }
    match &classes[..] {
        [] => Err("there are no training photos".into()),
        [only] if entries[0].line.is_none() => Err(format!(
            "the only class is {only:?}, and at least 2 are needed; if the class folders are inside it, give \
             that folder"
        )),
        [only] => Err(format!(
            "the only class is {only:?}, and at least 2 are needed"
        )),
        _ => Ok(classes),
    }
}

/// "A" and "a" can be two classes, so letter case is ignored only for a name that no class has.
fn labels(entries: &[Entry], classes: &[String], warn: &mut Warn<'_>) -> Result<Vec<u32>, String> {
    let exact: HashMap<&String, u32> = classes.iter().zip(0..).collect();
    let mut folded = HashMap::<String, Vec<u32>>::new();
    for (class, label) in classes.iter().zip(0..) {
        folded.entry(class.to_lowercase()).or_default().push(label);
    }
    let alike = classes
        .iter()
        .filter(|class| folded[&class.to_lowercase()].len() > 1);
    let mut alike: Vec<_> = alike.collect();
    if !alike.is_empty() {
        alike.sort_by_key(|class| class.to_lowercase());
        warn(format!(
            "classes that differ only in letter case are kept apart: {}",
            some_of(alike)
        ));
    }
    let label = |entry: &Entry| {
        let similar = || match folded.get(&entry.class.to_lowercase())?[..] {
            [label] => Some(label),
            _ => None,
        };
        exact
            .get(&entry.class)
            .copied()
            .or_else(similar)
            .ok_or_else(|| {
                format!(
                    "the class {:?} of {entry}{} has no training photos; rename or remove it",
                    entry.class,
                    match entry.split {
                        Split::Train => String::new(),
                        split => format!(" is in the {split} set but"),
                    }
                )
            })
    };
    entries.iter().map(label).collect()
}

/// The rows that name an earlier row's file, whether by its path or through a link.
fn repeats(entries: &[Entry], labels: &[u32]) -> Result<BTreeSet<usize>, String> {
    let mut seen = HashMap::new();
    let mut repeats = BTreeSet::new();
    for (row, entry) in entries.iter().enumerate() {
        let file = entry
            .path
            .canonicalize()
            .unwrap_or_else(|_| entry.path.clone());
        let earlier = match seen.entry(file) {
            hash_map::Entry::Occupied(earlier) => *earlier.get(),
            hash_map::Entry::Vacant(place) => {
                place.insert(row);
                continue;
            }
        };
        let first = &entries[earlier];
        let conflict = if labels[earlier] != labels[row] {
            format!("the classes {:?} and {:?}", first.class, entry.class)
        } else if first.split != entry.split {
            format!("the {} and {} sets", first.split, entry.split)
        } else {
            repeats.insert(row);
            continue;
        };
        return Err(format!(
            "{first} and {entry} are one file, in {conflict}; keep one"
        ));
    }
    Ok(repeats)
}
