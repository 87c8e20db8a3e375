//! `run-photos.json`: the photos that a run began with, so that a later change can be named.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};
use vwci_data::DataSet;

use crate::folder::write_atomically;
use crate::{Error, Result};

pub(crate) const PHOTO_LIST: &str = "run-photos.json";
const FORMAT: u64 = 1;

#[derive(Serialize, Deserialize)]
pub(crate) struct PhotoList {
    format: u64,
    /// By path, before any subset is taken.
    photos: BTreeMap<String, Photo>,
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
    pub fn of(data: &DataSet) -> Option<Self> {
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
                photos.insert(file.display().to_string(), photo);
            }
        }
        Some(Self {
            format: FORMAT,
            photos,
        })
    }

    /// `None` if it is missing or can't be understood, since it only explains a refusal.
    pub fn read(folder: &Path) -> Option<Self> {
        let list: Self = serde_json::from_slice(&fs::read(folder.join(PHOTO_LIST)).ok()?).ok()?;
        (list.format == FORMAT).then_some(list)
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        let path = folder.join(PHOTO_LIST);
        write_atomically(
            &path,
            serde_json::to_vec(self).map_err(Error::unwritable(&path))?,
        )
    }

    /// The first way in which `now` differs, and how many more there are.
    pub fn change_to(&self, now: &Self) -> Option<String> {
        let (mut changes, mut moves) = (Vec::new(), Vec::new());
        for (file, was) in &self.photos {
            match now.photos.get(file) {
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
        let added = now
            .photos
            .keys()
            .filter(|file| !self.photos.contains_key(*file));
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
