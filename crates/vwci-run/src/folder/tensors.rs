//! Safetensors files that carry a format version and a checksum.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use candle_core::safetensors::Load;
use candle_core::{Device, Tensor};
use safetensors::SafeTensors;
use safetensors::tensor::{Dtype, Metadata, TensorView};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::files::{OpenFile, Version, write_atomically};
use crate::{Error, Result};

const FORMAT: u64 = 1;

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
pub struct Snapshot(BTreeMap<String, (Vec<usize>, Vec<f32>)>);

impl Snapshot {
    /// Takes f32 tensors on any device.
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

    /// Saves them with a checksum, and with a `state` that [`TensorFile::state`] gives back.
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

/// The contents of any safetensors file. One of ours has been verified.
pub struct TensorFile {
    path: PathBuf,
    bytes: Vec<u8>,
    state: Option<String>,
}

impl TensorFile {
    /// Reads the file at `path`.
    pub fn read(path: &Path) -> Result<Self> {
        Self::of(&OpenFile::open(path)?)
    }

    pub(super) fn of(file: &OpenFile) -> Result<Self> {
        let path = &file.path;
        let header = read_header(file)?;
        let bytes = file.bytes()?;
        let mut state = None;
        if let Some(stamp) = header.metadata().as_ref().and_then(|all| all.get(KEY)) {
            let version: Version = serde_json::from_str(stamp).map_err(Error::damaged(path))?;
            version.check(path, FORMAT)?;
            let stamp: Stamp = serde_json::from_str(stamp).map_err(Error::damaged(path))?;
            let tensors = SafeTensors::deserialize(&bytes).map_err(|error| broken(path, error))?;
            let mut views = tensors.tensors();
            views.sort_by(|a, b| a.0.cmp(&b.0));
            if checksum(&stamp.state, &views) != stamp.crc32 {
                return Err(Error::damaged(path)("its checksum does not match"));
            }
            state = Some(stamp.state);
        }
        Ok(Self {
            path: path.clone(),
            bytes,
            state,
        })
    }

    /// The state that a [`Snapshot`] was saved with. A file from elsewhere has none.
    pub fn state<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        let state = self.state.as_deref().map(serde_json::from_str);
        state.transpose().map_err(Error::damaged(&self.path))
    }

    /// The tensors, on the CPU. This frees the file's bytes.
    pub fn tensors(self) -> Result<HashMap<String, Tensor>> {
        self.copy_tensors()
    }

    pub(super) fn copy_tensors(&self) -> Result<HashMap<String, Tensor>> {
        candle_core::safetensors::load_buffer(&self.bytes, &Device::Cpu)
            .map_err(Error::damaged(&self.path))
    }

    /// The file that `tensors` would make. Errors name `source`.
    pub(super) fn in_memory(source: &Path, tensors: HashMap<String, Tensor>) -> Result<Self> {
        Ok(Self {
            path: source.to_owned(),
            bytes: safetensors::serialize(tensors, None).map_err(Error::unwritable(source))?,
            state: None,
        })
    }

    pub(super) fn names(&self) -> Result<Vec<String>> {
        let header = SafeTensors::read_metadata(&self.bytes);
        let (_, header) = header.map_err(|error| broken(&self.path, error))?;
        Ok(header.offset_keys())
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Of the whole file.
    pub(super) fn crc32(&self) -> u32 {
        crc32fast::hash(&self.bytes)
    }
}

/// The tensors of any safetensors file, and the checksum of all its bytes. Only one tensor is ever held twice,
/// since fresh memory takes longer than reading does.
pub(super) fn read_in_pieces(file: &OpenFile) -> Result<(HashMap<String, Tensor>, u32)> {
    let header = read_header(file)?;
    let mut infos: Vec<_> = header.tensors().into_iter().collect();
    infos.sort_by_key(|(_, info)| info.data_offsets);
    let mut tensors = HashMap::new();
    let mut hasher = crc32fast::Hasher::new();
    file.read(|mut file, length| {
        let mut piece = vec![0; length as usize - header.data_len()];
        file.read_exact(&mut piece)?;
        hasher.update(&piece);
        for (name, info) in infos {
            piece.resize(info.data_offsets.1 - info.data_offsets.0, 0);
            file.read_exact(&mut piece)?;
            hasher.update(&piece);
            let view = TensorView::new(info.dtype, info.shape.clone(), &piece);
            let tensor = view.map_err(io::Error::other)?.load(&Device::Cpu);
            tensors.insert(name, tensor.map_err(io::Error::other)?);
        }
        Ok(())
    })?;
    Ok((tensors, hasher.finalize()))
}

/// Checks the header against the file's length before anything large is read.
pub(super) fn read_header(file: &OpenFile) -> Result<Metadata> {
    let text = header_bytes(file)?;
    let header: Metadata =
        serde_json::from_slice(&text).map_err(|error| broken(&file.path, error))?;
    let bytes = file.read(|_, length| Ok(length))?;
    let whole = (8 + text.len() as u64).saturating_add(header.data_len() as u64);
    if bytes != whole {
        return Err(broken(
            &file.path,
            format_args!("{bytes} bytes, expected {whole}"),
        ));
    }
    Ok(header)
}

pub(super) fn header_bytes(file: &OpenFile) -> Result<Vec<u8>> {
    let mut start = Vec::new();
    let bytes = file.read(|file, bytes| file.take(8).read_to_end(&mut start).map(|_| bytes))?;
    let length = start
        .first_chunk()
        .copied()
        .map_or(u64::MAX, u64::from_le_bytes);
    if length > MOST_HEADER_BYTES.min(bytes) {
        return Err(match start[..] {
            [b'P', b'K', ..] | [0x80, 2..=5, ..] => Error::Pickle {
                path: file.path.clone(),
            },
            _ => broken(&file.path, "it has no header"),
        });
    }
    let mut text = Vec::new();
    file.read(|file, _| file.take(8 + length).read_to_end(&mut text))?;
    Ok(text.split_off(start.len().min(text.len())))
}

fn broken(path: &Path, why: impl Display) -> Error {
    Error::damaged(path)(format!("not a whole safetensors file ({why})"))
}
