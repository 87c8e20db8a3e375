//! Classes and splits from the names of folders.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use vwci_files::spelling::composed;

use super::listing::{Entry, Split, split_of};
use super::progress::{Warn, some_of};
use super::walk::Tree;
use crate::{Error, Result};

pub(super) struct SetFolder<'a> {
    pub split: Split,
    pub folder: PathBuf,
    pub table: Option<&'a PathBuf>,
}

/// The one table in each set's folder, if the training photos are in no class folders and have such a table.
pub(super) fn tables_of_sets<'a>(root: &Path, tree: &'a Tree) -> Option<Vec<SetFolder<'a>>> {
    let top = Level::of(&tree.images, root)
        .unwrapped(|_, inner| inner.folders.keys().any(|name| split_of(name).is_some()));
    let mut sets = Vec::new();
    for name in top.folders.keys() {
        let Some(split) = split_of(name) else {
            continue;
        };
        let folder = top.path.join(name);
        let mut tables = tree
            .other_files
            .iter()
            .filter(|path| is_table(path) && path.parent() == Some(&folder));
        let table = tables.next().filter(|_| tables.next().is_none());
        if split == Split::Train && (table.is_none() || top.set(name).folders.len() > 1) {
            return None;
        }
        sets.push(SetFolder {
            split,
            table,
            folder,
        });
    }
    sets.iter()
        .any(|set| set.split == Split::Train)
        .then_some(sets)
}

fn is_table(path: &Path) -> bool {
    let is_known = |found: &OsStr| {
        ["csv", "tsv", "jsonl", "xlsx"]
            .iter()
            .any(|known| found.eq_ignore_ascii_case(known))
    };
    path.extension().is_some_and(is_known)
}

pub(super) fn list(root: &Path, tree: &Tree, warn: &mut Warn<'_>) -> Result<Vec<Entry>> {
    let refuse = |problem: String| Error::format(root, problem);
    // An archive is often unpacked into a folder of its own name.
    let top = Level::of(&tree.images, root).unwrapped(|outer, inner| {
        outer.path.file_name() == inner.path.file_name()
            || inner
                .folders
                .keys()
                .any(|name| split_of(name) == Some(Split::Train))
    });
    if top.folders.is_empty() {
        return Err(refuse(without_classes(tree)));
    }
    let mut reader = Reader {
        tree,
        entries: Vec::new(),
        warn,
    };
    match split_folders(&top).map_err(refuse)? {
        Some(splits) => reader.read_splits(&top, &splits)?,
        None => {
            reader.warn_if_classes_look_like_sets(&top);
            reader.read_classes(&top, Split::Train)?;
        }
    }
    reader.warn_of("files that aren't photos are left out", &tree.other_files);
    reader.warn_of(
        "links that lead in a circle, or to a folder read already, aren't followed",
        &tree.loops,
    );
    Ok(reader.entries)
}

/// The images under one folder, by the folder in it that holds them.
struct Level<'a> {
    path: PathBuf,
    folders: BTreeMap<&'a OsStr, Vec<&'a PathBuf>>,
    loose: Vec<&'a PathBuf>,
}

impl<'a> Level<'a> {
    fn of(images: impl IntoIterator<Item = &'a PathBuf>, folder: &Path) -> Self {
        let mut folders = BTreeMap::<_, Vec<_>>::new();
        let mut loose = Vec::new();
        for image in images {
            let mut parts = image.strip_prefix(folder).unwrap_or(image).iter();
            match (parts.next(), parts.next()) {
                (Some(name), Some(_)) => folders.entry(name).or_default().push(image),
                _ => loose.push(image),
            }
        }
        Self {
            path: folder.to_owned(),
            folders,
            loose,
        }
    }

    fn inside(&self, name: &OsStr) -> Self {
        Self::of(self.folders[name].iter().copied(), &self.path.join(name))
    }

    /// Goes down for as long as there is one folder alone, which holds folders and `is_wrapper`.
    fn unwrapped(mut self, is_wrapper: impl Fn(&Self, &Self) -> bool) -> Self {
        while let [only] = self.folders.keys().copied().collect::<Vec<_>>()[..] {
            let mut inner = self.inside(only);
            if inner.folders.is_empty() || !is_wrapper(&self, &inner) {
                break;
            }
            inner.loose.append(&mut self.loose);
            self = inner;
        }
        self
    }

    /// The level of classes in a set's folder, as in `train/` or `train/train/`.
    fn set(&self, name: &OsStr) -> Self {
        self.inside(name).unwrapped(|_, _| true)
    }

    fn class_keys(&self) -> BTreeSet<String> {
        self.folders.keys().map(|name| class_key(name)).collect()
    }
}

fn class_key(name: &OsStr) -> String {
    composed(&name.to_string_lossy()).to_lowercase()
}

/// The folder of each split, or `None` if the folders are classes, one of which may well be "train".
fn split_folders<'a>(top: &Level<'a>) -> Result<Option<BTreeMap<Split, &'a OsStr>>, String> {
    let names = || top.folders.keys().copied();
    let (named, others): (Vec<_>, Vec<_>) = names().partition(|name| split_of(name).is_some());
    let holds_classes = |name: &&OsStr| top.set(name).folders.len() > 1;
    if !others.is_empty() && !named.iter().any(holds_classes) {
        return Ok(None);
    }
    let mut splits = BTreeMap::new();
    for (split, name) in names().filter_map(|name| Some((split_of(name)?, name))) {
        if let Some(other) = splits.insert(split, name) {
            return Err(format!(
                "both {other:?} and {name:?} hold {split} photos; keep one"
            ));
        }
    }
    let Some(train) = splits.get(&Split::Train) else {
        return Err(format!(
            "there is {} but no \"train\"; give that name to the folder of training classes",
            some_of(named)
        ));
    };
    if top.set(train).folders.is_empty() {
        return Err(format!(
            "{train:?} has no class folders; put each class in a folder, or give a CSV of paths and labels"
        ));
    }
    if splits.len() == 1 && !others.is_empty() {
        return Err(format!(
            "{train:?} may be a class beside {}, or the training set; give {:?} if it holds the classes, else empty its subfolders into it",
            some_of(others),
            top.set(train).path
        ));
    }
    Ok(Some(splits))
}

fn without_classes(tree: &Tree) -> String {
    match tree.other_files.iter().find(|path| is_table(path)) {
        Some(table) => format!("no class folders with photos here; if {table:?} has the labels, give that"),
        None if tree.images.is_empty() => "no data set here; expected a folder of photos for each class, \
             or the files of CIFAR, IDX or Tiny ImageNet"
            .into(),
        None => "the photos here have no labels; put each class in a folder, or give a CSV of paths and labels".into(),
    }
}

struct Reader<'a, 'w> {
    tree: &'a Tree,
    entries: Vec<Entry>,
    warn: &'a mut Warn<'w>,
}

impl Reader<'_, '_> {
    fn read_splits(&mut self, top: &Level<'_>, splits: &BTreeMap<Split, &OsStr>) -> Result<()> {
        self.warn_of("photos outside the class folders are left out", &top.loose);
        let others = top.folders.keys().filter(|name| split_of(name).is_none());
        let others: Vec<_> = others.map(|name| top.path.join(name)).collect();
        self.warn_of(
            "folders that aren't train, val or test are left out",
            &others,
        );
        self.warn_of_empty_folders(top);

        let classes = top.set(splits[&Split::Train]).class_keys();
        let is_class = |level: &Level<'_>| {
            (level.path.file_name()).is_some_and(|name| classes.contains(&class_key(name)))
        };
        for (&split, name) in splits {
            let level = match split {
                Split::Train => top.set(name),
                _ => top.inside(name).unwrapped(|_, inner| !is_class(inner)),
            };
            let folder = &level.path;
            // Competitions keep such photos loose, or in one folder such as `unknown`.
            if level.folders.len() > 1 || !level.class_keys().is_disjoint(&classes) {
                self.read_classes(&level, split)?;
            } else {
                (self.warn)(format!(
                    "{folder:?} has no class folders, so its photos are left out, and the {split} set is split from the training photos"
                ));
            }
        }
        Ok(())
    }

    fn read_classes(&mut self, level: &Level<'_>, split: Split) -> Result<()> {
        let mut nested = BTreeSet::new();
        for (name, images) in &level.folders {
            let class_folder = level.path.join(name);
            let class = name.to_str().ok_or_else(|| {
                Error::format(
                    &class_folder,
                    "a class's name must be UTF-8; rename the folder",
                )
            })?;
            let parents = images.iter().filter_map(|image| image.parent());
            nested.extend(parents.filter(|&parent| parent != class_folder));
            self.entries.extend(images.iter().map(|&path| Entry {
                path: path.clone(),
                class: composed(class),
                split,
                line: None,
            }));
        }
        self.warn_of(
            "photos outside the class folders are left out",
            &level.loose,
        );
        self.warn_of(
            "subfolders count for the class above them",
            &nested.into_iter().collect::<Vec<_>>(),
        );
        self.warn_of_empty_folders(level);
        Ok(())
    }

    /// Sets under other names, such as `fit` and `holdout`, hold the same folders as each other.
    fn warn_if_classes_look_like_sets(&mut self, top: &Level<'_>) {
        let inner: Vec<_> = top
            .folders
            .keys()
            .map(|name| top.set(name).class_keys())
            .collect();
        if inner.len() > 1 && inner[0].len() > 1 && inner.iter().all(|keys| *keys == inner[0]) {
            (self.warn)(format!(
                "{} are taken as classes, but each holds the folders {}; if those are the classes, name the outer folders train, val and test",
                some_of(top.folders.keys()),
                some_of(&inner[0])
            ));
        }
    }

    fn warn_of_empty_folders(&mut self, level: &Level<'_>) {
        let is_empty = |path: &&PathBuf| {
            path.parent() == Some(&level.path)
                && path
                    .file_name()
                    .is_some_and(|name| !level.folders.contains_key(name))
        };
        let empty: Vec<_> = self.tree.folders.iter().filter(is_empty).collect();
        self.warn_of("folders without photos are left out", &empty);
    }

    fn warn_of(&mut self, what: &str, paths: &[impl AsRef<Path>]) {
        if !paths.is_empty() {
            (self.warn)(format!(
                "{what}: {}",
                some_of(paths.iter().map(AsRef::as_ref))
            ));
        }
    }
}
