use std::fs;
use std::io::{Cursor, Write};
use std::path::PathBuf;
use std::time::Duration;

use sha2::{Digest, Sha256};
use tar::EntryType;
use tempfile::{TempDir, tempdir};
use vwci_data::fetch::{Fetcher, Progress, RemoteFile};
use vwci_data::{DataDir, Result, Source};

use crate::server::{Reply, Reply::*, Server};
use crate::{assert_refused, gzip};

const CONTENT: &[u8] = b"0123456789abcdefghij";

struct Fixture {
    root: TempDir,
    server: Server,
    file: RemoteFile,
    fetcher: Fetcher,
}

impl Fixture {
    fn new(name: &str, bytes: &[u8], script: Vec<Reply>) -> Self {
        let root = tempdir().unwrap();
        let server = Server::start(bytes, script);
        let hash: String = Sha256::digest(bytes)
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        let file = RemoteFile::new(format!("{}/{name}", server.url), bytes.len() as u64, &hash);
        let fetcher = Fetcher::new(&DataDir::new(root.path().join("data")))
            .mirror(&server.url)
            .retries(2, Duration::ZERO);
        Self {
            root,
            server,
            file,
            fetcher,
        }
    }

    fn plain(script: Vec<Reply>) -> Self {
        Self::new("a.bin", CONTENT, script)
    }

    fn fetch(&self) -> Result<PathBuf> {
        self.fetcher
            .fetch_files("set", std::slice::from_ref(&self.file), |_| {})
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join("data").join(name)
    }

    #[track_caller]
    fn assert_fetched(&self, offsets: &[usize]) {
        assert_eq!(
            fs::read(self.fetch().unwrap().join("a.bin")).unwrap(),
            CONTENT
        );
        assert_eq!(self.server.offsets(), offsets);
        assert!(!self.path(".set.partial").exists());
    }
}

/// Names go straight into the header, since `tar` itself won't write a bad one.
fn tar_gz(name: &str, kind: EntryType) -> Vec<u8> {
    let mut header = tar::Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_entry_type(kind);
    header.set_link_name("..").unwrap();
    header.set_size(CONTENT.len() as u64);
    header.set_cksum();
    let mut builder = tar::Builder::new(Vec::new());
    builder.append(&header, CONTENT).unwrap();
    gzip(&builder.into_inner().unwrap())
}

fn zip(name: &str, is_link: bool) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let options = zip::write::SimpleFileOptions::default();
    if is_link {
        writer.add_symlink(name, "..", options).unwrap();
    } else {
        writer.start_file(name, options).unwrap();
        writer.write_all(CONTENT).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

#[test]
fn archives_are_unpacked_once() {
    for (name, bytes) in [
        ("set.tar.gz", tar_gz("set/a.bin", EntryType::Regular)),
        ("set.zip", zip("set/a.bin", false)),
    ] {
        let fixture = Fixture::new(name, &bytes, vec![Redirect, File]);
        fixture.assert_fetched(&[0, 0]);
        fixture.assert_fetched(&[]);
    }
}

#[test]
fn broken_transfers_resume() {
    Fixture::plain(vec![Status(503), Cut(5), Redirect, File]).assert_fetched(&[0, 0, 5, 5]);
    Fixture::plain(vec![Cut(5), IgnoreRange]).assert_fetched(&[0, 5]);
    Fixture::plain(vec![Cut(5), Status(416), File]).assert_fetched(&[0, 5, 0]);
    // More breaks than retries, but each gains a byte.
    Fixture::plain(vec![Cut(1), Cut(1), Cut(1), Cut(1), File]).assert_fetched(&[0, 1, 2, 3, 4]);
}

#[test]
fn a_silent_server_is_given_up_on() {
    let mut fixture = Fixture::plain(vec![Stall(5), File]);
    fixture.fetcher = fixture.fetcher.timeout(Duration::from_secs(1));
    fixture.assert_fetched(&[0, 5]);
}

#[test]
fn a_later_run_resumes_and_replaces_a_damaged_part() {
    for (part, offsets) in [("01234", &[5][..]), ("xxxxx", &[5, 0])] {
        let fixture = Fixture::plain(vec![Cut(5), Status(500), Status(500), File, File]);
        assert_refused(
            fixture.fetch(),
            "500 Internal Server Error; run the command again",
        );
        assert_eq!(fixture.server.offsets(), [0, 5, 5]);
        assert!(!fixture.path("set").exists());
        fs::write(fixture.path(".set.partial/a.bin"), part).unwrap();
        fixture.assert_fetched(offsets);
    }
}

#[test]
fn progress_counts_bytes_across_attempts() {
    let fixture = Fixture::plain(vec![Cut(5), File]);
    let mut counts = Vec::new();
    let mut retries = 0;
    let record = |progress: Progress| match progress {
        Progress::Downloading {
            done, total: 20, ..
        } => counts.push(done),
        Progress::Retrying { .. } => retries += 1,
        _ => {}
    };
    fixture
        .fetcher
        .fetch_files("set", &[fixture.file], record)
        .unwrap();
    assert!(counts.is_sorted() && counts.contains(&5) && counts.ends_with(&[20]));
    assert_eq!(retries, 1);
}

#[test]
fn a_copy_in_the_data_folder_needs_no_network() {
    let fixture = Fixture::plain(vec![]);
    fs::create_dir(fixture.path("")).unwrap();
    fs::write(fixture.path("a.bin"), CONTENT).unwrap();
    fixture.assert_fetched(&[]);
    assert!(fixture.path("a.bin").exists());
}

#[test]
fn fetches_that_start_together_download_once() {
    let fixture = Fixture::plain(vec![File]);
    let fetcher = &fixture.fetcher;
    let files = [fixture.file.clone()];
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| fetcher.fetch_files("set", &files, |_| {}).unwrap());
        }
    });
    fixture.assert_fetched(&[0]);
}

#[test]
fn wrong_files_are_refused_without_retrying() {
    let mut fixture = Fixture::plain(vec![Status(404), File, File]);
    assert_refused(fixture.fetch(), "404 Not Found");
    assert_refused(
        fixture.fetcher.fetch(&Source::Cifar100, |_| {}),
        "offers 20 bytes, expected 168513733",
    );
    fixture.file = RemoteFile::new(fixture.file.url(), 20, "00");
    assert_refused(fixture.fetch(), "SHA-256");
    assert!(!fixture.path("set").exists() && !fixture.path(".set.partial/a.bin").exists());
    assert_eq!(fixture.server.offsets().len(), 3);
}

#[test]
fn entries_cannot_leave_their_folder() {
    let elsewhere = tempdir().unwrap();
    let absolute = elsewhere.path().join("x");
    let absolute = absolute.to_str().unwrap();
    for (name, bytes, cause) in [
        (
            "set.tar.gz",
            tar_gz("set/../../../x", EntryType::Regular),
            "points outside",
        ),
        (
            "set.tar.gz",
            tar_gz(absolute, EntryType::Regular),
            "points outside",
        ),
        (
            "set.tar.gz",
            tar_gz("set/x", EntryType::Symlink),
            "is a link",
        ),
        ("set.tar.gz", tar_gz("set/x", EntryType::Link), "is a link"),
        ("set.zip", zip("../../x", false), "points outside"),
        ("set.zip", zip("set/x", true), "is a link"),
        ("set.zip", zip("other/x", false), "no folder called set"),
    ] {
        let fixture = Fixture::new(name, &bytes, vec![File]);
        assert_refused(fixture.fetch(), cause);
        assert!(
            !fixture.path("x").exists()
                && !fixture.path("set").exists()
                && !fs::exists(absolute).unwrap()
        );
    }
}

#[test]
fn weights_come_from_the_hub_once_and_are_checked() {
    let hash = Fixture::plain(vec![]).file.sha256().to_owned();
    let stated = |bytes: u64, hash: &str| {
        Head(format!(
            "302 Found\r\nLocation: /storage\r\nX-Linked-Size: {bytes}\r\nX-Linked-ETag: \"{hash}\""
        ))
    };
    let fetch = |fixture: &Fixture, name| fixture.fetcher.fetch_weights(name, |_| {});

    // A renamed repository redirects first.
    let whole = Fixture::plain(vec![Redirect, stated(20, &hash), Redirect, File]);
    for requests in [4, 0] {
        assert_eq!(fs::read(fetch(&whole, "a/b.c").unwrap()).unwrap(), CONTENT);
        assert_eq!(whole.server.offsets().len(), requests);
    }
    for (script, name, want) in [
        (vec![stated(20, &"0".repeat(64)), File], "a/b", "SHA-256"),
        (vec![stated(1 << 40, &hash)], "a/b", "above the limit"),
        (vec![Status(401)], "a/b", "is public"),
        (vec![Status(200)], "a/b", "without the file's size"),
        (vec![], "../b", "OWNER/NAME"),
        (vec![], "a/b/c", "OWNER/NAME"),
    ] {
        let error = fetch(&Fixture::plain(script), name).unwrap_err();
        assert!(error.to_string().contains(want), "{error}");
    }
}

#[test]
fn a_servers_wish_to_wait_is_honoured_unless_it_is_too_long() {
    let busy = |after: &str| Head(format!("429 Too Many Requests\r\nRetry-After: {after}"));
    let fixture = Fixture::plain(vec![busy("1"), File]);
    let mut reasons = Vec::new();
    let files = std::slice::from_ref(&fixture.file);
    let fetched = fixture.fetcher.fetch_files("set", files, |progress| {
        if let Progress::Retrying { reason, .. } = progress {
            reasons.push(reason.to_owned());
        }
    });
    assert_eq!(fs::read(fetched.unwrap().join("a.bin")).unwrap(), CONTENT);
    assert_eq!(
        reasons,
        ["the server answered 429 Too Many Requests and asks for a wait of 1 s"]
    );

    for after in ["3600", "Fri, 01 Jan 2100 00:00:00 GMT"] {
        assert_refused(
            Fixture::plain(vec![busy(after), File]).fetch(),
            "asks for a wait of",
        );
        let hub = Fixture::plain(vec![busy("0"), busy(after), File]);
        assert_refused(
            hub.fetcher.fetch_weights("a/b", |_| {}),
            "asks for a wait of",
        );
        assert_eq!(hub.server.offsets().len(), 2);
    }
}
