/// What a fetch is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress<'a> {
    /// Another process is fetching the same files.
    Waiting,
    /// More bytes have arrived. Reported for every read, so callers should thin it out.
    Downloading {
        /// The file's name.
        file: &'a str,
        /// Bytes on disk, including those of earlier attempts.
        done: u64,
        /// The file's size.
        total: u64,
    },
    /// An attempt failed, and another follows.
    Retrying {
        /// The file's name.
        file: &'a str,
        /// What went wrong.
        reason: &'a str,
    },
    /// The file's SHA-256 is being checked.
    Verifying {
        /// The file's name.
        file: &'a str,
    },
    /// An archive is being unpacked.
    Unpacking {
        /// The file's name.
        file: &'a str,
    },
    /// A file that describes some cached weights can't be fetched, so the work goes on without it.
    NoConfig {
        /// The model.
        repository: &'a str,
        /// The file's name.
        file: &'a str,
    },
}
