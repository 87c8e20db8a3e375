//! Rows and named columns, from a [`TextFile`], or a `.npy`, `.npz`, safetensors or Parquet file.
//!
//! The format is told from the first bytes. A new format is a module and a line in [`open`].

mod archive;
mod cell;
mod delimited;
mod frame;
mod grid;
mod header;
mod parquet;
mod separator;

use std::path::Path;

pub use cell::{normalise, number};
pub use frame::Cells;
pub use grid::{Column, Floats, Hints, Table};

use crate::{Origin, Result, TextFile, input, npy, quoted};

/// Formats that people try, with what to do about each.
const FOREIGN: [(&[u8], &str); 5] = [
    (b"X\n\0\0\0", "R's .rds; save the table as CSV"),
    (b"\x89HDF", "an HDF5 file; save the array with np.save"),
    (b"MATLAB", "a MATLAB file; save the array with writematrix"),
    (b"ARROW1", "an Arrow or Feather file; save it as Parquet"),
    (
        b"version https://git",
        "a Git LFS pointer; run git lfs pull",
    ),
];

/// Reads a whole table. `key` names the array of an archive, and other tables ignore it.
pub fn open(path: &Path, key: Option<&str>, hints: &Hints) -> Result<Table> {
    let origin = Origin::new(path.display());
    let mut file = input::open(&origin, path)?;
    let start = input::first_bytes(&origin, &mut file)?;
    let size = file.metadata().map_err(|cause| origin.io(cause))?.len();
    if let Some((_, what)) = FOREIGN.iter().find(|(magic, _)| start.starts_with(magic)) {
        return Err(origin.error(format!("this is {what}")));
    }
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let pickle = || origin.pickle("np.asarray(pickle.load(open(FILE, \"rb\")))");
    match (&start[..], extension.to_str().unwrap_or_default()) {
        ([], _) => Err(origin.error("the file is empty")),
        _ if start.starts_with(npy::MAGIC) => match key.map(quoted) {
            Some(key) => Err(origin.error(format!(
                "a .npy file holds one array, so leave out the key {key}"
            ))),
            None => Table::from_array(npy::read_npy_from(&origin, file, size)?, origin),
        },
        ([b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..], ending)
            if ending == "npz" || archive::holds_arrays(&file) =>
        {
            archive::npz(&origin, file, key, hints)
        }
        ([b'P', b'A', b'R', b'1', ..b' ', ..], _) => parquet::read(&origin, file, hints),
        ([_, _, _, _, _, _, 0, 0, b'{', ..], _) => {
            archive::safetensors(&origin, file, size, key, hints)
        }
        ([0x80, 2, 0x8a, 0x0a, 0x6c, 0xfc, ..], _) => Err(origin.pickle(archive::TORCH_TO_NUMPY)),
        ([0x80, 2..=5, ..], _) | (_, "pkl" | "pickle" | "joblib") => Err(pickle()),
        (_, format @ ("npy" | "npz" | "safetensors" | "parquet")) => {
            Err(origin.damaged(&format!(".{format}"), "it doesn't start like one"))
        }
        _ => delimited::read(origin.clone(), &TextFile::of(origin, file)?, hints),
    }
}
