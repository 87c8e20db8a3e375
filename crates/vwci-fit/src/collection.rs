//! The features of a folder or a table of photos, to be saved.

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use vwci_data::{Framing, Listing, Photos, Split, image_files};

use crate::error::require;
use crate::event::Observer;
use crate::{Embed, Embedding, Event, Result, Shard};

/// Photos with their features, and with their classes and sets if they have any.
#[derive(Debug)]
pub struct Collection {
    /// The features.
    pub embedding: Embedding,
    columns: Vec<(&'static str, Vec<String>)>,
}

impl Collection {
    /// Embeds one `shard` of the photos in a table, or of all those under a folder.
    pub fn embed(
        photos: &Path,
        shard: Shard,
        embed: &Embed,
        mut observer: impl FnMut(Event<'_>) -> ControlFlow<()> + Send,
    ) -> Result<Self> {
        let observer = &mut Observer(&mut observer);
        let (files, listing) = list(photos, observer)?;
        let levels = Framing::levels_of(&files);
        let files = shard.take(files);
        let embedding = embed.observed(&files, levels, observer)?;
        let column = |cells: Vec<String>| {
            embedding
                .kept
                .iter()
                .map(|&row| cells[row].clone())
                .collect::<Vec<_>>()
        };
        let mut columns = vec![(
            "files",
            column(
                files
                    .iter()
                    .map(|file| file.display().to_string())
                    .collect(),
            ),
        )];
        if let Some(Listing {
            classes, photos, ..
        }) = listing
        {
            let set = |split| match split {
                Split::Train => "train",
                Split::Validation => "val",
                Split::Test => "test",
            };
            let labels = shard.take(
                photos
                    .iter()
                    .map(|photo| classes[photo.label as usize].clone()),
            );
            let sets = shard.take(photos.iter().map(|photo| set(photo.split).to_owned()));
            columns.extend([("labels", column(labels)), ("sets", column(sets))]);
        }
        Ok(Self { embedding, columns })
    }

    /// Writes NumPy's archive of `features` and `files`, and of any `labels` and `sets`.
    pub fn write_npz(&self, out: impl Write) -> io::Result<()> {
        vwci_files::write_npz(
            out,
            "features",
            &self.embedding.values,
            self.embedding.width(),
            &self.columns,
        )
    }
}

/// The files, and their listing if every one of them has a class.
pub(crate) fn list(
    photos: &Path,
    observer: &mut Observer<'_>,
) -> Result<(Vec<PathBuf>, Option<Listing>)> {
    let listing = if photos.is_dir() {
        let files = image_files(photos)?;
        require(!files.is_empty(), || {
            format!("{} holds no image file", photos.display())
        })?;
        match Photos::new(photos, 1).files(|_| ControlFlow::Continue(())) {
            Ok(listing) if listing.photos.len() == files.len() => listing,
            _ => return Ok((files, None)),
        }
    } else {
        Photos::new(photos, 1).files(|progress| observer.listing(progress))?
    };
    Ok((
        listing
            .photos
            .iter()
            .map(|photo| photo.path.clone())
            .collect(),
        Some(listing),
    ))
}
