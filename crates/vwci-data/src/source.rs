//! Data sets by name, and where their files live.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::formats::{self, cifar, idx, sample, tiny_imagenet};
use crate::{DataDir, DataSet, Error, Photos, Result};

/// Where Debian's `dataset-fashion-mnist` package puts its files.
const DEBIAN_FASHION_MNIST: &str = "/usr/share/datasets/fashion-mnist";

/// A data set, as `--data` names it. Parses from its name or from a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// `sample`: part of Fashion-MNIST, embedded in the library.
    Sample,
    /// `cifar100`, with its fine labels.
    Cifar100,
    /// `cifar10`.
    Cifar10,
    /// `fashion-mnist`, padded to 32×32.
    FashionMnist,
    /// `tiny-imagenet`, at 64×64, with `val/` as the test set.
    TinyImageNet,
    /// A folder in the layout of any of the others, recognised by its file names; else the folder
    /// or CSV of some [`Photos`].
    Folder(PathBuf),
}

impl Source {
    /// Every data set that has a name.
    pub fn named() -> impl Iterator<Item = Self> {
        [
            Self::Sample,
            Self::Cifar100,
            Self::Cifar10,
            Self::FashionMnist,
            Self::TinyImageNet,
        ]
        .into_iter()
    }

    /// What the official data set holds, in a few words.
    pub fn description(&self) -> &'static str {
        match self {
            Self::Sample => "4,000 + 2,000 Fashion-MNIST images, 10 classes, 32×32 grey",
            Self::Cifar100 => "50,000 + 10,000 photos, 100 classes, 32×32 colour",
            Self::Cifar10 => "50,000 + 10,000 photos, 10 classes, 32×32 colour",
            Self::FashionMnist => "60,000 + 10,000 images of clothes, 10 classes, 32×32 grey",
            Self::TinyImageNet => "100,000 + 10,000 photos, 200 classes, 64×64 colour",
            Self::Folder(_) => "your own images, or a folder of CIFAR, IDX or Tiny ImageNet files",
        }
    }

    /// The folder that [`load`](Self::load) reads, which may not exist. The sample has none.
    pub fn location(&self, data_dir: &DataDir) -> Option<PathBuf> {
        if let Self::Folder(path) = self {
            return Some(path.clone());
        }
        let folder = data_dir.path().join(self.folder_name()?);
        let debian = Path::new(DEBIAN_FASHION_MNIST);
        let use_debian = *self == Self::FashionMnist && !folder.exists() && debian.is_dir();
        Some(if use_debian {
            debian.to_owned()
        } else {
            folder
        })
    }

    /// Whether [`load`](Self::load) has something to read. The files are not checked.
    pub fn is_available(&self, data_dir: &DataDir) -> bool {
        self.location(data_dir)
            .is_none_or(|folder| folder.is_dir() || (self.is_photos() && folder.exists()))
    }

    /// What its folder holds, such as "20 of its 200 classes", if that is less than the official data set.
    pub fn shortfall(&self, data_dir: &DataDir) -> Option<String> {
        let folder = self.location(data_dir).filter(|folder| folder.is_dir())?;
        let (found, official, what) = match self {
            Self::Cifar100 => (cifar::CIFAR_100.count_images(&folder), 60_000, "images"),
            Self::Cifar10 => (cifar::CIFAR_10.count_images(&folder), 60_000, "images"),
            Self::TinyImageNet => (tiny_imagenet::count_classes(&folder), 200, "classes"),
            _ => return None,
        };
        (found < official).then(|| format!("{found} of its {official} {what}"))
    }

    /// Whether this is a path that holds no benchmark set, and so is read as [`Photos`].
    pub fn is_photos(&self) -> bool {
        matches!(self, Self::Folder(path) if formats::loader(path).is_none())
    }

    /// Reads and checks the training and test images. Never uses the network.
    ///
    /// Your own images come at 32×32; [`Photos`] has their settings and warnings.
    pub fn load(&self, data_dir: &DataDir) -> Result<DataSet> {
        let Some(folder) = self.location(data_dir) else {
            return sample::load();
        };
        match self {
            Self::Sample | Self::Folder(_) => match formats::loader(&folder) {
                Some(load) => load(&folder),
                None => Photos::new(folder, 32).load(data_dir),
            },
            _ if !folder.exists() => Err(Error::NotFetched {
                name: self.to_string(),
                path: folder,
            }),
            Self::Cifar100 => cifar::CIFAR_100.load(&folder),
            Self::Cifar10 => cifar::CIFAR_10.load(&folder),
            Self::FashionMnist => idx::load(&folder),
            Self::TinyImageNet => tiny_imagenet::load(&folder),
        }
    }

    /// The name of its folder within the data folder: the one that its official archive makes.
    pub(crate) fn folder_name(&self) -> Option<&'static str> {
        match self {
            Self::Cifar100 => Some("cifar-100-binary"),
            Self::Cifar10 => Some("cifar-10-batches-bin"),
            Self::FashionMnist => Some("fashion-mnist"),
            Self::TinyImageNet => Some("tiny-imagenet-200"),
            Self::Sample | Self::Folder(_) => None,
        }
    }

    pub(crate) fn unknown(&self) -> Error {
        Error::unknown_source(self)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Sample => "sample",
            Self::Cifar100 => "cifar100",
            Self::Cifar10 => "cifar10",
            Self::FashionMnist => "fashion-mnist",
            Self::TinyImageNet => "tiny-imagenet",
            Self::Folder(path) => return path.display().fmt(f),
        })
    }
}

impl FromStr for Source {
    type Err = Error;

    /// Names ignore case, `-` and `_`. Anything else is a path, which [`Source::load`] checks.
    fn from_str(text: &str) -> Result<Self> {
        let plain = |name: &str| name.replace(['-', '_'], "").to_ascii_lowercase();
        let named = Self::named().find(|source| plain(&source.to_string()) == plain(text));
        match named.unwrap_or_else(|| Self::Folder(text.into())) {
            nothing if text.is_empty() => Err(nothing.unknown()),
            source => Ok(source),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_name_is_answered_with_every_known_one() {
        let known: Vec<_> = Source::named().map(|source| source.to_string()).collect();
        let message = Source::Folder("x".into()).unknown().to_string();
        assert!(message.ends_with(&known.join(", ")), "{message}");
    }
}
