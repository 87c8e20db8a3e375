//! Reads tables and arrays as people save them, and saves files safely. It doesn't know what the
//! columns are for.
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
mod input;
mod json;
mod limits;
mod memory;
mod npy;
#[cfg(feature = "table")]
mod npz;
mod save;
pub mod spelling;
#[cfg(feature = "table")]
pub mod table;
mod text;
mod workbook;

pub use array::{Array, Values};
pub use error::{Error, Origin, Result, listed, quoted};
pub use input::{is_input, locate};
pub use limits::is_panic_caught;
pub use memory::{Memory, OutOfMemory, check_memory, memory_capacity};
pub use npy::{NpyElement, read_npy, read_npy_from, write_npy};
#[cfg(feature = "table")]
pub use npz::write_npz;
pub use save::{check_writable, remove_partial_files, save, save_bytes};
pub use text::{Record, TextFile, spreadsheet_text};
