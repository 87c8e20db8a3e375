//! Reads tables and arrays as people save them, and saves files safely. It doesn't know what the
//! cells mean.
//!
//! ```
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("pets.csv");
//! vwci_files::save_bytes(&path, "\u{feff}name; legs\r\n\r\nemu; 2\r\n")?;
//! let last = vwci_files::TextFile::open(&path)?.records(b';')?.last().unwrap()?;
//! assert_eq!((last.line, last.field(0), last.field(1)), (3, "emu", "2"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod array;
mod error;
mod limits;
mod npy;
#[cfg(feature = "table")]
mod npz;
mod save;
#[cfg(feature = "table")]
pub mod table;
mod text;

pub use array::{Array, Values};
pub use error::{Error, Origin, Result, listed, quoted};
pub use limits::{is_panic_caught, memory_capacity};
pub use npy::{NpyElement, read_npy, read_npy_from, write_npy};
#[cfg(feature = "table")]
pub use npz::write_npz;
pub use save::{check_writable, remove_partial_files, save, save_bytes};
pub use text::{Record, TextFile, spreadsheet_text};
