//! From files with class names, however they were found, to numbered classes and an order of rows.

use std::collections::{BTreeSet, HashMap, hash_map};
use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;
use vwci_files::spelling::Classes;
pub use vwci_files::spelling::Split;

use super::progress::{Warn, some_of};

/// A file as a folder or a table gives it. Where no split is given, it is `Train`.
pub(super) struct Entry {
    pub path: PathBuf,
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
        entries: Vec<Entry>,
        known: Option<&[String]>,
        warn: &mut Warn<'_>,
    ) -> Result<Self, String> {
        let classes = known.map_or_else(
            || training_classes(&entries),
            |known| Ok(Classes::known(known.to_vec())),
        )?;
        classes.warnings().into_iter().for_each(&mut *warn);
        let labels = entries.iter().map(|entry| label(entry, &classes));
        let labels = labels.collect::<Result<Vec<_>, _>>()?;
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
        Ok(Self {
            classes: classes.names,
            photos,
        })
    }
}

fn training_classes(entries: &[Entry]) -> Result<Classes, String> {
    let training = entries.iter().filter(|entry| entry.split == Split::Train);
    let classes = Classes::among(training.map(|entry| &entry.class));
    match &classes.names[..] {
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

fn label(entry: &Entry, classes: &Classes) -> Result<u32, String> {
    classes.find(&entry.class).ok_or_else(|| {
        let place = match entry.split {
            Split::Train => String::new(),
            split => format!(" is in the {split} set but"),
        };
        format!(
            "the class {:?} of {entry}{place} has no training photos; rename or remove it",
            entry.class
        )
    })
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
