//! `run-photos.json`: the photos that a run began with, so that a later change can be named.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use vwci_data::{DataSet, Source};

use crate::folder::{OwnPhotos, PHOTO_LIST, Role, write_atomically};
use crate::{Error, Result};

const FORMAT: u64 = 2;

#[derive(Serialize, Deserialize)]
pub(super) struct PhotoList {
    format: u64,
    /// By path from `folder`, before any subset is taken. In format 1 the paths begin with that folder.
    photos: BTreeMap<String, Photo>,
    #[serde(default)]
    pub contents: Option<OwnPhotos>,
    /// The folder of the photos, or of their table. It follows from the recipe.
    #[serde(skip)]
    folder: PathBuf,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Photo {
    class: String,
    set: String,
    /// Of the pixels at the network's size.
    crc32: u32,
}

impl PhotoList {
    /// `None` for a benchmark set.
    pub fn of(data: &DataSet, source: &Source) -> Option<Self> {
        let Source::Folder(path) = source else {
            return None;
        };
        let folder = if path.is_dir() { path } else { path.parent()? };
        let sets = [
            ("training", Some(&data.train)),
            ("validation", data.validation.as_ref()),
            ("test", Some(&data.test)),
        ];
        let mut photos = BTreeMap::new();
        for (set, images) in sets
            .into_iter()
            .filter_map(|(set, images)| Some((set, images?)))
        {
            for ((file, pixels), &label) in images
                .files()?
                .into_iter()
                .zip(images.images())
                .zip(images.labels())
            {
                let photo = Photo {
                    class: images.class_names()[label as usize].clone(),
                    set: set.to_owned(),
                    crc32: crc32fast::hash(&pixels),
                };
                let name = file.strip_prefix(folder).unwrap_or(file);
                photos.insert(name.display().to_string(), photo);
            }
        }
        Some(Self {
            format: FORMAT,
            photos,
            contents: None,
            folder: folder.into(),
        })
    }

    /// `None` if it is missing or can't be understood, since it only explains a refusal.
    pub fn read(folder: &Path) -> Option<Self> {
        let list: Self = serde_json::from_slice(&fs::read(folder.join(PHOTO_LIST)).ok()?).ok()?;
        (list.format <= FORMAT).then_some(list)
    }

    pub fn write(mut self, folder: &Path) -> Result<()> {
        let paths: Vec<PathBuf> = self
            .photos
            .keys()
            .map(|name| self.folder.join(name))
            .collect();
        let role = |photo: &Photo| match &*photo.set {
            "training" => Role::Trained,
            _ => Role::Measured,
        };
        let files = paths
            .iter()
            .map(PathBuf::as_path)
            .zip(self.photos.values().map(role));
        self.contents = Some(OwnPhotos::of_files(&files.collect::<Vec<_>>()));

        let path = folder.join(PHOTO_LIST);
        // One of ours is left where a training was killed before it wrote its manifest.
        if path.exists() && Self::read(folder).is_none() {
            return Err(Error::Occupied { path });
        }
        write_atomically(
            &path,
            serde_json::to_vec(&self).map_err(Error::unwritable(&path))?,
        )
    }

    fn by_path(&self, folder: &Path) -> BTreeMap<PathBuf, &Photo> {
        let folder = if self.format == 1 {
            Path::new("")
        } else {
            folder
        };
        let photos = self.photos.iter();
        photos
            .map(|(name, photo)| (folder.join(name), photo))
            .collect()
    }

    /// The first way in which `now` differs, and how many more there are.
    pub fn change_to(&self, now: &Self) -> Option<String> {
        let mut changes = Vec::new();
        let mut moves = Vec::new();
        let photos_then = self.by_path(&now.folder);
        let photos_now = now.by_path(&now.folder);
        for (file, was) in &photos_then {
            match photos_now.get(file) {
                None => changes.push(format!("{file:?} is gone")),
                Some(is) if is.class != was.class => {
                    changes.push(format!(
                        "{file:?} had the class {:?}, and has {:?}",
                        was.class, is.class
                    ));
                }
                Some(is) if is.crc32 != was.crc32 => {
                    changes.push(format!("{file:?} has other pixels"))
                }
                Some(is) if is != was => {
                    moves.push(format!(
                        "{file:?} was in the {} set, and is in the {} set",
                        was.set, is.set
                    ));
                }
                Some(_) => {}
            }
        }
        let added = photos_now
            .keys()
            .filter(|file| !photos_then.contains_key(*file));
        changes.extend(added.map(|file| format!("{file:?} is new")));
        // Any other change moves a few innocent photos between the sets.
        let changes = if changes.is_empty() { moves } else { changes };
        let (first, others) = changes.split_first()?;
        Some(match others {
            [] => first.clone(),
            [second] => format!("{first} and {second}"),
            _ => format!(
                "{first}, and {} more files differ from its {PHOTO_LIST}",
                others.len()
            ),
        })
    }
}
