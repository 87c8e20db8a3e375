//! A user's own images. Each test picture is one flat colour, whose red says which file it was.

mod cache;
mod copies;
mod crops;
mod folders;
mod pictures;
mod tables;

use std::fs;
use std::io::Cursor;
use std::ops::ControlFlow;
use std::path::PathBuf;

use image::{ImageFormat, Rgb, RgbImage};
use tempfile::TempDir;
use vwci_data::{DataDir, DataSet, ImageSet, Photos, Progress, Result};

fn png(picture: &RgbImage) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    picture.write_to(&mut bytes, ImageFormat::Png).unwrap();
    bytes.into_inner()
}

/// The red of each image.
fn reds(images: &ImageSet) -> Vec<u8> {
    images.images().map(|image| image[0]).collect()
}

/// The size of each class in the training, validation and test sets.
fn counts(data: &DataSet) -> [Vec<usize>; 3] {
    let validation = data.validation.as_ref().map(ImageSet::class_counts);
    [
        data.train.class_counts(),
        validation.unwrap_or_default(),
        data.test.class_counts(),
    ]
}

/// A folder of photos, and a data folder beside it.
struct Album(TempDir);

struct Loaded {
    data: Result<DataSet>,
    warnings: Vec<String>,
    note: String,
    unreadable: Vec<String>,
    decoded: usize,
}

impl Album {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// Folders of so many pictures each, with reds that count up from 0.
    fn of(folders: &[(&str, u8)]) -> Self {
        let album = Self::new();
        let mut reds = 0..;
        for &(folder, count) in folders {
            for red in reds.by_ref().take(count.into()) {
                album.add(&format!("{folder}/{red:03}.png"), red);
            }
        }
        album
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join("photos").join(name)
    }

    fn data_dir(&self) -> DataDir {
        DataDir::new(self.0.path().join("data"))
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    fn add(&self, name: &str, red: u8) {
        self.write(name, png(&RgbImage::from_pixel(7, 5, Rgb([red, 1, 2]))));
    }

    fn photos(&self, name: &str) -> Photos {
        Photos::new(self.path(name), 4)
    }

    fn load(&self) -> Loaded {
        self.load_as(self.photos(""))
    }

    fn load_as(&self, photos: Photos) -> Loaded {
        let mut warnings = Vec::new();
        let mut unreadable = Vec::new();
        let mut decoded = 0;
        let mut note = String::new();
        let data = photos.load_with(&self.data_dir(), |progress| {
            match progress {
                Progress::Warning(warning) => warnings.push(warning.to_owned()),
                Progress::Note(text) => note = text.to_owned(),
                Progress::Working { done, .. } => decoded = done,
                Progress::Unreadable { path, problem, .. } => {
                    unreadable.push(format!(
                        "{}: {problem}",
                        path.file_name().unwrap().display()
                    ));
                }
                _ => {}
            }
            ControlFlow::Continue(())
        });
        Loaded {
            data,
            warnings,
            note,
            unreadable,
            decoded,
        }
    }
}

impl Loaded {
    /// The data, given that there is one warning for each fragment, in that order.
    #[track_caller]
    fn warns(self, fragments: &[&str]) -> DataSet {
        let data = self.data.unwrap();
        let warnings = self.warnings;
        let fits = |(warning, fragment): (&String, &&str)| warning.contains(fragment);
        assert!(
            warnings.len() == fragments.len() && warnings.iter().zip(fragments).all(fits),
            "expected {fragments:?}: {warnings:#?}"
        );
        data
    }
}
