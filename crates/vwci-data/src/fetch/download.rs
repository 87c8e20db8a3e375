//! One file over HTTP: redirects, retries, resuming and the hash.

use std::fs::{self, File, TryLockError};
use std::io::{Read, Write};
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};
use ureq::config::RedirectAuthHeaders;
use ureq::http::Response;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, RequestBuilder};

use super::catalog::RemoteFile;
use super::progress::Progress;
use super::proxy;
use crate::{Error, Result};

const CHUNK: usize = 1 << 16;
/// The hub counts requests over five minutes.
const LONGEST_WAIT: Duration = Duration::from_secs(300);

/// The system's certificates, which include those of a company's proxy, or else Mozilla's.
static ROOTS: LazyLock<RootCerts> = LazyLock::new(|| {
    let found = rustls_native_certs::load_native_certs().certs;
    if found.is_empty() {
        RootCerts::WebPki
    } else {
        RootCerts::from(
            found
                .iter()
                .map(|der| Certificate::from_der(der).to_owned()),
        )
    }
});

enum Failure {
    /// Another attempt may succeed, after the wait that the server asks for.
    Temporary(String, Option<Duration>),
    Final(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Client {
    pub retries: u32,
    pub retry_delay: Duration,
    pub timeout: Duration,
}

struct Transfer<'a> {
    agent: Agent,
    url: &'a str,
    token: Option<&'a str>,
    file: &'a RemoteFile,
    path: &'a Path,
}

impl Client {
    /// Completes `path`, which may hold the start of the file already, and checks it.
    pub(super) fn download(
        &self,
        file: &RemoteFile,
        url: &str,
        token: Option<&str>,
        path: &Path,
        progress: &mut dyn FnMut(Progress<'_>),
    ) -> Result<()> {
        let name = file.name();
        let transfer = Transfer {
            agent: self.agent(url),
            url,
            token,
            file,
            path,
        };
        loop {
            let resumed = transfer.bytes_on_disk() > 0;
            self.complete(&transfer, progress)?;
            progress(Progress::Verifying { file: name });
            let found = sha256(path)?;
            if found == file.sha256() {
                return Ok(());
            }
            fs::remove_file(path).map_err(Error::io(path))?;
            if !resumed {
                return Err(Error::Checksum {
                    url: url.to_owned(),
                    found,
                    expected: file.sha256().to_owned(),
                });
            }
            progress(Progress::Retrying {
                file: name,
                reason: "the part from an earlier run was damaged",
            });
        }
    }

    fn complete(&self, transfer: &Transfer, progress: &mut dyn FnMut(Progress<'_>)) -> Result<()> {
        let mut furthest = transfer.bytes_on_disk();
        let mut failures = 0;
        loop {
            let (reason, asked) = match transfer.attempt(progress) {
                Ok(()) => return Ok(()),
                Err(Failure::Final(error)) => return Err(error),
                Err(Failure::Temporary(reason, asked)) => (reason, asked),
            };
            // A slow host may drop many connections, so only attempts that gain nothing count.
            if transfer.bytes_on_disk() > furthest {
                furthest = transfer.bytes_on_disk();
                failures = 0;
            }
            self.wait(failures, reason, asked, transfer.file.name(), progress)
                .map_err(|reason| {
                    transfer.error(format!("{reason}; run the command again to resume"))
                })?;
            failures += 1;
        }
    }

    /// Waits before another attempt, or gives the reason to give up.
    pub(super) fn wait(
        &self,
        failures: u32,
        mut reason: String,
        asked: Option<Duration>,
        file: &str,
        progress: &mut dyn FnMut(Progress<'_>),
    ) -> Result<(), String> {
        if let Some(asked) = asked {
            reason += &format!(" and asks for a wait of {} s", asked.as_secs());
        }
        if failures >= self.retries || asked > Some(LONGEST_WAIT) {
            return Err(reason);
        }
        progress(Progress::Retrying {
            file,
            reason: &reason,
        });
        let doubling = self.retry_delay.saturating_mul(1 << failures.min(6));
        std::thread::sleep(doubling.max(asked.unwrap_or_default()));
        Ok(())
    }

    pub(super) fn agent(&self, url: &str) -> Agent {
        #[allow(
            deprecated,
            reason = "ring lacks only post-quantum secrecy, and these files are public"
        )]
        let crypto = Arc::new(rustls::crypto::ring::default_provider());
        Agent::config_builder()
            .tls_config(
                TlsConfig::builder()
                    .unversioned_rustls_crypto_provider(crypto)
                    .root_certs(ROOTS.clone())
                    .build(),
            )
            .user_agent(concat!("vwci/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .timeout_connect(Some(self.timeout))
            .timeout_recv_response(Some(self.timeout))
            .timeout_per_read(Some(self.timeout))
            .redirect_auth_headers(RedirectAuthHeaders::SameHost)
            .proxy(proxy::for_url(url, |name| std::env::var(name).ok()))
            .build()
            .new_agent()
    }
}

impl Transfer<'_> {
    fn bytes_on_disk(&self) -> u64 {
        fs::metadata(self.path).map_or(0, |metadata| metadata.len())
    }

    fn error(&self, problem: String) -> Error {
        Error::Download {
            url: self.url.to_owned(),
            problem,
        }
    }

    fn attempt(&self, progress: &mut dyn FnMut(Progress<'_>)) -> Result<(), Failure> {
        let total = self.file.bytes();
        let on_disk = self.bytes_on_disk();
        if on_disk >= total && self.path.exists() {
            return Ok(());
        }
        let (mut body, mut done) = self.request(on_disk)?;
        let mut out = File::options()
            .create(true)
            .write(true)
            .append(done > 0)
            .truncate(done == 0)
            .open(self.path)
            .map_err(Error::io(self.path))?;
        let mut chunk = vec![0; CHUNK];
        while done < total {
            progress(Progress::Downloading {
                file: self.file.name(),
                done,
                total,
            });
            let broken = |cause: &str| {
                Failure::Temporary(
                    format!("the connection broke after {done} of {total} bytes ({cause})"),
                    None,
                )
            };
            let wanted = (total - done).min(CHUNK as u64) as usize;
            match body.read(&mut chunk[..wanted]) {
                Ok(0) => return Err(broken("closed by the server")),
                Ok(read) => {
                    out.write_all(&chunk[..read])
                        .map_err(Error::io(self.path))?;
                    done += read as u64;
                }
                Err(cause) => return Err(broken(&cause.to_string())),
            }
        }
        progress(Progress::Downloading {
            file: self.file.name(),
            done,
            total,
        });
        Ok(())
    }

    /// Asks for the bytes from `offset` on. Returns the body and the offset that it really starts at.
    fn request(&self, offset: u64) -> Result<(impl Read + use<>, u64), Failure> {
        let mut request = authorised(self.agent.get(self.url), self.token);
        if offset > 0 {
            request = request.header("Range", format!("bytes={offset}-"));
        }
        let response = request.call().map_err(|cause| match cause {
            ureq::Error::BadUri(_) | ureq::Error::Http(_) | ureq::Error::TooManyRedirects => {
                self.error(cause.to_string()).into()
            }
            _ => Failure::Temporary(cause.to_string(), None),
        })?;
        let answer = format!("the server answered {}", response.status());
        let start = match response.status().as_u16() {
            200 => 0,
            206 if range_start(&response) == Some(offset) => offset,
            206 | 416 if offset > 0 => {
                fs::remove_file(self.path).map_err(Error::io(self.path))?;
                return Err(Failure::Temporary(
                    "the server can't resume, so the download starts again".into(),
                    None,
                ));
            }
            _ if is_busy(&response) => {
                return Err(Failure::Temporary(answer, retry_after(&response)));
            }
            _ => return Err(self.error(answer).into()),
        };
        let expected = self.file.bytes() - start;
        match response.body().content_length() {
            Some(offered) if offered != expected => Err(self
                .error(format!("the server offers {offered} bytes, expected {expected}; it may be a login page or another file"))
                .into()),
            _ => Ok((response.into_body().into_reader(), start)),
        }
    }
}

pub(super) fn authorised<B>(request: RequestBuilder<B>, token: Option<&str>) -> RequestBuilder<B> {
    match token {
        Some(token) => request.header("Authorization", format!("Bearer {token}")),
        None => request,
    }
}

pub(super) fn header<'a, B>(response: &'a Response<B>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

pub(super) fn is_busy<B>(response: &Response<B>) -> bool {
    matches!(response.status().as_u16(), 408 | 429 | 500..)
}

/// `Retry-After` holds seconds or a date, and the hub's `RateLimit` seconds as `t=55`.
pub(super) fn retry_after<B>(response: &Response<B>) -> Option<Duration> {
    let until_reset = || {
        let limit = header(response, "ratelimit").filter(|_| response.status() == 429)?;
        limit
            .split([';', ','])
            .find_map(|part| part.trim().strip_prefix("t="))
    };
    let value = header(response, "retry-after").or_else(until_reset)?;
    let until_date = || {
        httpdate::parse_http_date(value)
            .ok()?
            .duration_since(SystemTime::now())
            .ok()
    };
    value
        .parse()
        .ok()
        .map(Duration::from_secs)
        .or_else(until_date)
}

fn range_start<B>(response: &Response<B>) -> Option<u64> {
    let range = header(response, "content-range")?.strip_prefix("bytes ")?;
    range.split_once('-')?.0.parse().ok()
}

/// Jobs that start together would otherwise append to the same partial file.
pub(super) fn lock(path: &Path, progress: &mut dyn FnMut(Progress<'_>)) -> Result<File> {
    let file = File::create(path).map_err(Error::io(path))?;
    // Some network file systems have no locks. The hash still guards the result there.
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        progress(Progress::Waiting);
        file.lock().map_err(Error::io(path))?;
    }
    Ok(file)
}

pub(super) fn sha256(path: &Path) -> Result<String> {
    let mut file = File::open(path).map_err(Error::io(path))?;
    let mut hash = Sha256::new();
    let mut chunk = vec![0; CHUNK];
    loop {
        match file.read(&mut chunk).map_err(Error::io(path))? {
            0 => {
                return Ok(hash
                    .finalize()
                    .iter()
                    .map(|byte| format!("{byte:02x}"))
                    .collect());
            }
            read => hash.update(&chunk[..read]),
        }
    }
}
