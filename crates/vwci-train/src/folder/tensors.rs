//! Safetensors files that carry a format version and a checksum.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use candle_core::{Device, Tensor};
use safetensors::SafeTensors;
use safetensors::tensor::{Dtype, Metadata, TensorView};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::files::{FORMAT, Version, write_atomically};
use crate::{Error, Result};

/// All our metadata goes under one key, since several would be written in a random order.
const KEY: &str = "vwci";

const MOST_HEADER_BYTES: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
struct Stamp {
    format: u64,
    /// Of the state, then each tensor's bytes in the order of their names.
    crc32: u32,
    /// JSON, kept as text so that the checksum covers the very bytes.
    state: String,
}

/// Tensors copied to the host.
pub(crate) struct Snapshot(BTreeMap<String, (Vec<usize>, Vec<f32>)>);

impl Snapshot {
    pub fn of(tensors: BTreeMap<String, Tensor>) -> Result<Self> {
        let copy = |(name, tensor): (String, Tensor)| {
            Ok((
                name,
                (tensor.dims().to_vec(), tensor.flatten_all()?.to_vec1()?),
            ))
        };
        tensors
            .into_iter()
            .map(copy)
            .collect::<Result<_>>()
            .map(Self)
    }

    /// The name of a tensor that holds a NaN or an infinity.
    pub fn not_finite(&self) -> Option<&str> {
        // No early exit, so that the scan is vectorised.
        let finite = |values: &[f32]| values.iter().fold(true, |all, x| all & x.is_finite());
        let found = self.0.iter().find(|(_, (_, values))| !finite(values));
        found.map(|(name, _)| name.as_str())
    }

    pub fn write(&self, path: &Path, state: &impl Serialize) -> Result<()> {
        let state = serde_json::to_string(state).map_err(Error::unwritable(path))?;
        let mut views = Vec::new();
        for (name, (shape, values)) in &self.0 {
            let view = TensorView::new(Dtype::F32, shape.clone(), bytemuck::cast_slice(values));
            views.push((name.clone(), view.map_err(Error::unwritable(path))?));
        }
        let stamp = Stamp {
            format: FORMAT,
            crc32: checksum(&state, &views),
            state,
        };
        let stamp = serde_json::to_string(&stamp).map_err(Error::unwritable(path))?;
        let bytes = safetensors::serialize(views, Some(HashMap::from([(KEY.to_owned(), stamp)])));
        write_atomically(path, bytes.map_err(Error::unwritable(path))?)
    }
}

fn checksum(state: &str, sorted: &[(String, TensorView<'_>)]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(state.as_bytes());
    sorted
        .iter()
        .for_each(|(_, view)| hasher.update(view.data()));
    hasher.finalize()
}

/// The name and shape of each tensor, from the header alone.
pub(crate) fn shapes(path: &Path) -> Result<Vec<(String, Vec<usize>)>> {
    let header = read_header(path)?;
    let tensors = header.tensors().into_iter();
    Ok(tensors
        .map(|(name, info)| (name, info.shape.clone()))
        .collect())
}

/// Checks the header against the file's length before anything large is read.
fn read_header(path: &Path) -> Result<Metadata> {
    let broken =
        |why: &dyn Display| Error::damaged(path)(format!("not a whole safetensors file ({why})"));
    let mut file = File::open(path).map_err(Error::io("read", path))?;
    let bytes = file.metadata().map_err(Error::io("read", path))?.len();
    let mut start = [0; 8];
    file.read_exact(&mut start)
        .map_err(|error| broken(&error))?;
    let length = u64::from_le_bytes(start);
    if length > MOST_HEADER_BYTES.min(bytes) {
        return Err(match start {
            [b'P', b'K', ..] | [0x80, 2..=5, ..] => Error::Pickle { path: path.into() },
            _ => broken(&"it has no header"),
        });
    }
    let mut text = vec![0; length as usize];
    file.read_exact(&mut text).map_err(|error| broken(&error))?;
    let header: Metadata = serde_json::from_slice(&text).map_err(|error| broken(&error))?;
    match (8 + length).saturating_add(header.data_len() as u64) {
        whole if whole == bytes => Ok(header),
        whole => Err(broken(&format_args!("{bytes} bytes, expected {whole}"))),
    }
}

/// Reads any safetensors file. One of ours is verified, and comes with its state.
pub(crate) fn read<State: DeserializeOwned>(
    path: &Path,
) -> Result<(HashMap<String, Tensor>, Option<State>)> {
    let header = read_header(path)?;
    let bytes = fs::read(path).map_err(Error::io("read", path))?;
    let unreadable =
        |error| Error::damaged(path)(format!("not a whole safetensors file ({error})"));
    let mut state = None;
    if let Some(stamp) = header.metadata().as_ref().and_then(|all| all.get(KEY)) {
        let version: Version = serde_json::from_str(stamp).map_err(Error::damaged(path))?;
        version.check(path)?;
        let stamp: Stamp = serde_json::from_str(stamp).map_err(Error::damaged(path))?;
        let mut views = SafeTensors::deserialize(&bytes)
            .map_err(unreadable)?
            .tensors();
        views.sort_by(|a, b| a.0.cmp(&b.0));
        if checksum(&stamp.state, &views) != stamp.crc32 {
            return Err(Error::damaged(path)("its checksum does not match"));
        }
        state = Some(serde_json::from_str(&stamp.state).map_err(Error::damaged(path))?);
    }
    let tensors = candle_core::safetensors::load_buffer(&bytes, &Device::Cpu);
    Ok((tensors.map_err(Error::damaged(path))?, state))
}
