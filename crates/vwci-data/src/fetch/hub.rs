//! A model's files from the Hugging Face Hub, in the cache that the hub's own clients use.
//!
//! `hf-hub` keeps that cache and reads the stored token. Its transports aren't used. Neither 0.5's nor 1.0's
//! checks a plain download's hash, heeds `RateLimit` or `HF_HUB_OFFLINE`, or can go on without a stale token.

use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};

use hf_hub::{Cache, CacheRepo};
use ureq::http::{Response, Uri};

use super::catalog::RemoteFile;
use super::download::{Client, authorised, header, is_busy, lock, retry_after};
use super::progress::Progress;
use crate::{Error, Result};

const ENDPOINT: &str = "https://huggingface.co";
const MAIN: &str = "main";
const WEIGHTS: &str = "model.safetensors";
const MAX_WEIGHTS_BYTES: u64 = 4 << 30;
const MAX_CONFIG_BYTES: u64 = 16 << 20;
const MAX_REDIRECTS: usize = 5;

pub(super) struct Repository<'a> {
    name: &'a str,
    client: &'a Client,
    endpoint: String,
    token: Option<String>,
    is_token_refused: Cell<bool>,
    is_offline: bool,
    cache: CacheRepo,
}

/// What the hub says of a file.
struct Metadata {
    url: String,
    commit: String,
    /// The size and SHA-256, which it states for large files.
    stated: Option<(u64, String)>,
}

impl<'a> Repository<'a> {
    pub fn new(
        name: &'a str,
        client: &'a Client,
        data_dir: &Path,
        mirror: Option<&str>,
    ) -> Result<Self> {
        let parts = name.split_once('/');
        if !parts.is_some_and(|(owner, model)| is_plain(owner) && is_plain(model)) {
            return Err(Error::Invalid(format!(
                "{name:?} is not a hub name; expected OWNER/NAME, such as timm/resnet18.a1_in1k"
            )));
        }
        let variable = |name| {
            std::env::var(name)
                .ok()
                .filter(|value| mirror.is_none() && !value.is_empty())
        };
        // No shell expands the `~` in a Dockerfile or a `.env`.
        let folder = |name| variable(name).map(|path| PathBuf::from(&*shellexpand::tilde(&path)));
        let user_cache =
            || folder("XDG_CACHE_HOME").or_else(|| Some(dirs::home_dir()?.join(".cache")));
        let home = folder("HF_HOME").or_else(|| Some(user_cache()?.join("huggingface")));
        let home = home
            .filter(|_| mirror.is_none())
            .unwrap_or_else(|| data_dir.join("huggingface"));
        let usual = Cache::new(home.join("hub"));
        let token = variable("HF_TOKEN")
            .map(|token| token.trim().to_owned())
            .or_else(|| usual.token());
        let cache = folder("HF_HUB_CACHE").map_or(usual, Cache::new);
        let endpoint = mirror
            .map(str::to_owned)
            .or_else(|| variable("HF_ENDPOINT"));
        let is_on = |value: String| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase());
        Ok(Self {
            name,
            client,
            endpoint: endpoint
                .as_deref()
                .unwrap_or(ENDPOINT)
                .trim_end_matches('/')
                .to_owned(),
            token,
            is_token_refused: Cell::new(false),
            is_offline: variable("HF_HUB_OFFLINE").is_some_and(is_on),
            cache: cache.model(name.to_owned()),
        })
    }

    pub fn cached_weights(&self) -> Option<PathBuf> {
        self.cache.get(WEIGHTS)
    }

    fn cached_commit(&self) -> Option<String> {
        let commit = self
            .cached_weights()?
            .parent()?
            .file_name()?
            .to_str()?
            .to_owned();
        Some(commit).filter(|commit| is_plain(commit))
    }

    pub fn weights(&self, progress: &mut dyn FnMut(Progress<'_>)) -> Result<PathBuf> {
        if let Some(path) = self.cached_weights() {
            return Ok(path);
        }
        let fail = |problem: String| Err(self.error(WEIGHTS, problem));
        let Some(Metadata {
            url,
            commit,
            stated,
        }) = self.look_up(WEIGHTS, MAIN, progress)?
        else {
            return fail(format!(
                "the hub answered 404; check that the model is public and has a {WEIGHTS}"
            ));
        };
        let file = match stated {
            None => {
                return fail("the hub answered without the file's size and hash; try again".into());
            }
            Some((bytes, _)) if bytes > MAX_WEIGHTS_BYTES => {
                return fail(format!("its {bytes} bytes are above the limit of 4 GiB"));
            }
            Some((bytes, hash)) => RemoteFile::new(self.url(WEIGHTS, MAIN), bytes, &hash),
        };
        self.store(WEIGHTS, &commit, progress, |partial, progress| {
            self.client
                .download(&file, &url, self.token_for(&url), partial, progress)
        })
    }

    pub fn config(
        &self,
        name: &str,
        progress: &mut dyn FnMut(Progress<'_>),
    ) -> Result<Option<PathBuf>> {
        if !is_plain(name) {
            return Err(Error::Invalid(format!("{name:?} is not a plain file name")));
        }
        if let Some(path) = self.cache.get(name) {
            return Ok(Some(path));
        }
        let mut found = self.look_up(name, MAIN, progress)?;
        // Cached weights are described by the files of their own commit.
        if let Some(own) = self.cached_commit()
            && found.as_ref().is_some_and(|latest| latest.commit != own)
        {
            found = self.look_up(name, &own, progress)?.or(found);
        }
        let Some(Metadata { url, commit, .. }) = found else {
            return Ok(None);
        };
        let request = authorised(self.client.agent(&url).get(&url), self.token_for(&url));
        let response = request.config().http_status_as_error(true).build().call();
        let bytes = response
            .and_then(|response| {
                response
                    .into_body()
                    .into_with_config()
                    .limit(MAX_CONFIG_BYTES)
                    .read_to_vec()
            })
            .map_err(|cause| self.error(name, format!("{cause}; try again")))?;
        let write = |partial: &Path, _: &mut dyn FnMut(Progress<'_>)| {
            fs::write(partial, bytes).map_err(Error::io(partial))
        };
        self.store(name, &commit, progress, write).map(Some)
    }

    /// Has `write` complete a partial file, which survives an interruption, and enters it in the cache.
    fn store(
        &self,
        name: &str,
        commit: &str,
        progress: &mut dyn FnMut(Progress<'_>),
        write: impl FnOnce(&Path, &mut dyn FnMut(Progress<'_>)) -> Result<()>,
    ) -> Result<PathBuf> {
        let folder = self.cache.pointer_path(commit);
        fs::create_dir_all(&folder).map_err(Error::io(&folder))?;
        let path = folder.join(name);
        let partial = folder.join(format!(".{name}.partial"));
        let _lock = lock(&folder.with_file_name("../.vwci.lock"), progress)?;
        if !path.is_file() {
            write(&partial, progress)?;
            fs::rename(&partial, &path).map_err(Error::io(&path))?;
        }
        if self.cached_weights().is_none() {
            self.cache.create_ref(commit).map_err(Error::io(&folder))?;
        }
        Ok(path)
    }

    /// `None` if there is no such file. The hub states size and hash as it redirects to its
    /// storage, so redirects are followed one by one.
    fn look_up(
        &self,
        name: &str,
        revision: &str,
        progress: &mut dyn FnMut(Progress<'_>),
    ) -> Result<Option<Metadata>> {
        let fail = |problem: String| self.error(name, problem);
        if self.is_offline {
            return Err(fail(
                "it is not in the cache, and HF_HUB_OFFLINE is set".into(),
            ));
        }
        let mut url = self.url(name, revision);
        let mut commit = None;
        let mut redirects = 0;
        let mut failures = 0;
        loop {
            let request = authorised(self.client.agent(&url).head(&url), self.token_for(&url));
            let response = request.config().max_redirects(0).build().call();
            let response = response.map_err(|cause| fail(format!("{cause}; try again")))?;
            let status = response.status();
            let stated = stated(&response);
            let answer = format!("the hub answered {status}");
            commit = commit.or(header(&response, "x-repo-commit")
                .filter(|commit| is_plain(commit))
                .map(str::to_owned));
            if is_busy(&response) {
                let waited =
                    self.client
                        .wait(failures, answer, retry_after(&response), name, progress);
                waited.map_err(|reason| fail(format!("{reason}; try again later")))?;
                failures += 1;
            } else if status == 404 {
                return Ok(None);
            } else if status == 401 && self.token_for(&url).is_some() {
                // A public model needs none.
                self.is_token_refused.set(true);
            } else if status.is_client_error() {
                return Err(fail(format!(
                    "{answer}; check that the model is public, or that HF_TOKEN gives access to it"
                )));
            } else if status.is_success() || stated.is_some() {
                // Some mirrors name no commit.
                let commit = commit.unwrap_or_else(|| revision.into());
                return Ok(Some(Metadata {
                    url,
                    commit,
                    stated,
                }));
            } else if let Some(location) =
                header(&response, "location").filter(|_| redirects < MAX_REDIRECTS)
            {
                url = join(&url, location);
                redirects += 1;
            } else {
                return Err(fail(format!("{answer}, and its redirects lead to no file")));
            }
        }
    }

    fn url(&self, file: &str, revision: &str) -> String {
        format!("{}/{}/resolve/{revision}/{file}", self.endpoint, self.name)
    }

    /// The token is for the hub alone, wherever that redirects to.
    fn token_for(&self, url: &str) -> Option<&str> {
        self.token
            .as_deref()
            .filter(|_| !self.is_token_refused.get() && origin(url) == origin(&self.endpoint))
    }

    fn error(&self, file: &str, problem: String) -> Error {
        Error::Download {
            url: self.url(file, MAIN),
            problem: format!("{problem}; or download the weights yourself, and give their path"),
        }
    }
}

/// Whether a name is safe in a URL and as a file's.
fn is_plain(name: &str) -> bool {
    let allowed = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
    name.starts_with(|first: char| first != '.') && name.chars().all(allowed)
}

/// The scheme, host and port.
fn origin(url: &str) -> Option<String> {
    let uri: Uri = url.parse().ok()?;
    Some(format!("{}://{}", uri.scheme()?, uri.authority()?))
}

/// Where a `Location` header leads from `url`.
fn join(url: &str, location: &str) -> String {
    let start = match location {
        _ if origin(location).is_some() => String::new(),
        _ if location.starts_with("//") => url.split_inclusive(':').take(1).collect(),
        _ if location.starts_with('/') => origin(url).unwrap_or_default(),
        _ => url.trim_end_matches(|letter| letter != '/').to_owned(),
    };
    start + location
}

/// The file's size and SHA-256.
fn stated<B>(response: &Response<B>) -> Option<(u64, String)> {
    let read = |size, hash| {
        let hash = header(response, hash)?
            .trim_start_matches("W/")
            .trim_matches('"');
        (hash.len() == 64).then_some((header(response, size)?.parse().ok()?, hash.to_owned()))
    };
    let own = || read("content-length", "etag").filter(|_| response.status().is_success());
    read("x-linked-size", "x-linked-etag").or_else(own)
}
