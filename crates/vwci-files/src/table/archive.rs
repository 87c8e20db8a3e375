//! Files of named arrays: NumPy's `.npz` and safetensors. Only the chosen array is read.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};

use safetensors::tensor::{Dtype, Metadata};

use super::grid::{Hints, Table};
use crate::array::Description;
use crate::{Origin, Result, listed, npy, quoted};

pub(super) const TORCH_TO_NUMPY: &str = "torch.load(FILE).detach().float().cpu().numpy()";

/// Whether a zip archive is NumPy's or PyTorch's, and so no workbook.
pub(super) fn holds_arrays(file: &File) -> bool {
    zip::ZipArchive::new(BufReader::new(file)).is_ok_and(|archive| {
        let mut names = archive.file_names().flatten();
        names.any(|name| name.ends_with(".npy") || name.ends_with("data.pkl"))
    })
}

pub(super) fn npz(origin: &Origin, file: File, key: Option<&str>, hints: &Hints) -> Result<Table> {
    let damaged = |cause| origin.damaged(".npz", cause);
    let mut archive = zip::ZipArchive::new(BufReader::new(file)).map_err(damaged)?;
    let entries: Vec<_> = archive.file_names().flatten().map(String::from).collect();
    let names: Vec<_> = entries
        .iter()
        .filter_map(|name| name.strip_suffix(".npy"))
        .collect();
    if entries.iter().any(|name| name.ends_with("data.pkl")) {
        return Err(origin.pickle(TORCH_TO_NUMPY));
    } else if names.is_empty() {
        return Err(origin.error("this zip archive holds no .npy arrays; unpack it"));
    }
    let (name, origin) = choose(origin, &names, key, hints)?;
    let entry = archive.by_name(&format!("{name}.npy")).map_err(damaged)?;
    let size = entry.size();
    let mut table = Table::from_array(npy::read_npy_from(&origin, entry, size)?, origin)?;
    table.archived = names.into_iter().map(String::from).collect();
    Ok(table)
}

pub(super) fn safetensors(
    origin: &Origin,
    mut file: File,
    size: u64,
    key: Option<&str>,
    hints: &Hints,
) -> Result<Table> {
    let metadata = read_header(&mut file, size).map_err(|e| origin.damaged("safetensors", e))?;
    let tensors = metadata.tensors();
    let mut names: Vec<_> = tensors.keys().map(String::as_str).collect();
    names.sort_unstable();
    let (name, origin) = choose(origin, &names, key, hints)?;
    let dtype = tensors[name].dtype;
    let (start, end) = tensors[name].data_offsets;
    let letter = match dtype {
        Dtype::F16 | Dtype::F32 | Dtype::F64 => 'f',
        Dtype::BF16 => 'V',
        Dtype::I8 | Dtype::I16 | Dtype::I32 | Dtype::I64 => 'i',
        Dtype::BOOL | Dtype::U8 | Dtype::U16 | Dtype::U32 | Dtype::U64 => 'u',
        _ => '?',
    };
    let unknown = |_| origin.error(format!("the type {dtype:?} isn't read; save it as float32"));
    let description = Description {
        element: (format!("<{letter}{}", dtype.bitsize() / 8).parse()).map_err(unknown)?,
        column_major: false,
        shape: tensors[name]
            .shape
            .iter()
            .map(|&side| side as u64)
            .collect(),
    };
    let bytes = (end - start) as u64;
    (file.seek(SeekFrom::Current(start as i64))).map_err(|cause| origin.io(cause))?;
    Table::from_array(description.read(&origin, file.take(bytes), bytes)?, origin)
}

/// The header, which the library checks against itself. The format limits it to 100 MB.
fn read_header(file: &mut File, size: u64) -> io::Result<Metadata> {
    let mut length = [0; 8];
    file.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    let claims = |what| {
        Err(io::Error::other(format!(
            "its header claims {what}, in a file of {size}"
        )))
    };
    if length > 100_000_000 || 8 + length > size {
        return claims(format!("to be {length} bytes long"));
    }
    let metadata: Metadata = serde_json::from_reader(BufReader::new(file.take(length)))?;
    match metadata.data_len() as u64 {
        claimed if claimed == size - 8 - length => Ok(metadata),
        claimed => claims(format!("{claimed} bytes of tensors")),
    }
}

/// The array that the key names, else the only one, else the one with a usual name.
fn choose<'a>(
    origin: &Origin,
    names: &[&'a str],
    key: Option<&str>,
    hints: &Hints,
) -> Result<(&'a str, Origin)> {
    let is_wanted = |name: &&str| match key {
        Some(key) => *name == key || key.strip_suffix(".npy") == Some(name),
        None => names.len() == 1 || (hints.is_wanted_array)(name),
    };
    let problem = match (
        &names.iter().copied().filter(is_wanted).collect::<Vec<_>>()[..],
        key,
    ) {
        (&[name], _) => return Ok((name, Origin::new(format!("{}:{name}", origin.file)))),
        (_, Some(key)) => format!("there is no array {}", quoted(key)),
        (_, None) => "choose an array with FILE:KEY".to_owned(),
    };
    let all = listed(names.iter().map(|name| quoted(name)));
    Err(origin.error(format!("{problem}; the arrays are {all}")))
}
