//! Downloads the official files of a data set, or a model's weights, and checks them.
//!
//! ```no_run
//! use vwci_data::fetch::{Fetcher, Progress};
//! use vwci_data::{DataDir, Source};
//!
//! let folder = Fetcher::new(&DataDir::resolve(None)?).fetch(&Source::Cifar100, |progress| {
//!     if let Progress::Downloading { file, done, total, .. } = progress {
//!         eprintln!("{file}: {done} of {total} bytes");
//!     }
//! })?;
//! # Ok::<(), vwci_data::Error>(())
//! ```

mod catalog;
mod download;
mod hub;
mod progress;
mod proxy;
mod unpack;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use catalog::RemoteFile;
pub use progress::Progress;

use self::download::{Client, lock};
use self::hub::Repository;
use crate::{DataDir, Error, Result, Source};

/// What a name begins with if it is that of a repository on the Hugging Face Hub.
pub const HUB_PREFIX: &str = "hf:";

/// Fetches data sets into a data folder.
///
/// A data set's folder appears only once it is whole. An interrupted download resumes, and an
/// official file that already lies in the data folder is used without the network.
#[derive(Clone, Debug)]
pub struct Fetcher {
    data_dir: PathBuf,
    mirror: Option<String>,
    client: Client,
}

impl Fetcher {
    /// A fetcher that writes into `data_dir`, creating it if need be.
    pub fn new(data_dir: &DataDir) -> Self {
        Self {
            data_dir: data_dir.path().to_owned(),
            mirror: None,
            client: Client {
                retries: 5,
                retry_delay: Duration::from_secs(1),
                timeout: Duration::from_secs(60),
            },
        }
    }

    /// Asks for `URL/FILE_NAME` in place of each official address. The hashes stay the same.
    #[must_use]
    pub fn mirror(mut self, url: &str) -> Self {
        self.mirror = Some(url.trim_end_matches('/').to_owned());
        self
    }

    /// How often to try again while no new bytes arrive (5), and the first wait (1 s), which doubles.
    #[must_use]
    pub fn retries(mut self, retries: u32, first_delay: Duration) -> Self {
        self.client.retries = retries;
        self.client.retry_delay = first_delay;
        self
    }

    /// How long a server may stay silent (60 s).
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.client.timeout = timeout;
        self
    }

    /// Fetches a named data set, unless it is there already, and returns its folder.
    ///
    /// The sample is embedded and has no folder, so it gives `None`.
    pub fn fetch(
        &self,
        source: &Source,
        progress: impl FnMut(Progress<'_>),
    ) -> Result<Option<PathBuf>> {
        match (source, source.folder_name()) {
            (_, Some(folder)) => self
                .fetch_files(folder, &source.remote_files(), progress)
                .map(Some),
            (Source::Folder(path), _) if path.is_dir() => Ok(Some(path.clone())),
            (Source::Folder(_), _) => Err(source.unknown()),
            _ => Ok(None),
        }
    }

    /// Fetches `model.safetensors` of a Hugging Face repository such as `timm/resnet18.a1_in1k`, unless
    /// it is here already, and returns its path. It is checked against the hub's own SHA-256.
    ///
    /// Files go into the cache that the hub's other clients use, and `HF_ENDPOINT`, `HF_HOME`,
    /// `HF_HUB_CACHE`, `HF_TOKEN` and `HF_HUB_OFFLINE` mean what they do there. With a
    /// [`mirror`](Self::mirror) they are ignored, and files go into the data folder.
    pub fn fetch_weights(
        &self,
        repository: &str,
        mut progress: impl FnMut(Progress<'_>),
    ) -> Result<PathBuf> {
        self.repository(repository)?.weights(&mut progress)
    }

    /// What [`fetch_weights`](Self::fetch_weights) would return without using the network.
    pub fn cached_weights(&self, repository: &str) -> Option<PathBuf> {
        self.repository(repository).ok()?.cached_weights()
    }

    /// Like [`fetch_weights`](Self::fetch_weights), for a file of up to 16 MiB such as `config.json`.
    /// `None` if the repository has no such file, or if only its weights can be had.
    pub fn fetch_config(
        &self,
        repository: &str,
        name: &str,
        mut progress: impl FnMut(Progress<'_>),
    ) -> Result<Option<PathBuf>> {
        let fetched = self.repository(repository)?.config(name, &mut progress);
        if fetched.is_err() && self.cached_weights(repository).is_some() {
            progress(Progress::NoConfig {
                repository,
                file: name,
            });
            return Ok(None);
        }
        fetched
    }

    fn repository<'a>(&'a self, name: &'a str) -> Result<Repository<'a>> {
        Repository::new(name, &self.client, &self.data_dir, self.mirror.as_deref())
    }

    /// Makes the data folder's subfolder `name` from any `files`, unless it is there already.
    ///
    /// A `.tar.gz` or `.zip` must hold a folder called `name`. Other files are copied into it.
    pub fn fetch_files(
        &self,
        name: &str,
        files: &[RemoteFile],
        mut progress: impl FnMut(Progress<'_>),
    ) -> Result<PathBuf> {
        for name in files.iter().map(RemoteFile::name).chain([name]) {
            if Path::new(name).file_name() != Some(name.as_ref()) {
                return Err(Error::Invalid(format!(
                    "{name:?} is not a plain file or folder name"
                )));
            }
        }
        let folder = self.data_dir.join(name);
        let is_there = || fs::read_dir(&folder).is_ok_and(|mut entries| entries.next().is_some());
        if is_there() {
            return Ok(folder);
        }
        fs::create_dir_all(&self.data_dir).map_err(Error::io(&self.data_dir))?;
        let _lock = lock(&self.data_dir.join(format!(".{name}.lock")), &mut progress)?;
        if is_there() {
            return Ok(folder);
        }

        let work = self.data_dir.join(format!(".{name}.partial"));
        let staging = work.join("unpacked");
        if staging.exists() {
            fs::remove_dir_all(&staging).map_err(Error::io(&staging))?;
        }
        let staged = staging.join(name);
        fs::create_dir_all(&staged).map_err(Error::io(&staged))?;
        for file in files {
            let path = self.obtain(file, &work, &mut progress)?;
            progress(Progress::Unpacking { file: file.name() });
            unpack::unpack(&path, &staging, name)?;
        }
        // Only an empty folder can be in the way, and Windows won't rename onto it.
        let _ = fs::remove_dir(&folder);
        fs::rename(&staged, &folder).map_err(Error::io(&folder))?;
        fs::remove_dir_all(&work).map_err(Error::io(&work))?;
        Ok(folder)
    }

    /// The path of a checked copy of `file`: the user's own, or a download in `work`.
    fn obtain(
        &self,
        file: &RemoteFile,
        work: &Path,
        progress: &mut dyn FnMut(Progress<'_>),
    ) -> Result<PathBuf> {
        let own_copy = self.data_dir.join(file.name());
        if own_copy.is_file() {
            progress(Progress::Verifying { file: file.name() });
            if download::sha256(&own_copy)? == file.sha256() {
                return Ok(own_copy);
            }
        }
        let path = work.join(file.name());
        let mirrored = |mirror| format!("{mirror}/{}", file.name());
        let url = self
            .mirror
            .as_ref()
            .map_or_else(|| file.url().to_owned(), mirrored);
        self.client.download(file, &url, None, &path, progress)?;
        Ok(path)
    }
}
