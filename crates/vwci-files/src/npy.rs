//! NumPy's `.npy`.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use npyz::{DType, NpyHeader, Order};

use crate::array::Description;
use crate::limits::without_panic;
use crate::{Array, Origin, Result};

pub(crate) const MAGIC: &[u8] = b"\x93NUMPY";

/// Reads a `.npy` file of numbers or strings.
pub fn read_npy(path: impl AsRef<Path>) -> Result<Array> {
    let origin = Origin::new(path.as_ref().display());
    let file = File::open(path).map_err(|cause| origin.io(cause))?;
    let size = file.metadata().map_err(|cause| origin.io(cause))?.len();
    read_npy_from(&origin, file, size)
}

/// Reads an array from the `size` bytes of `reader`.
pub fn read_npy_from(origin: &Origin, reader: impl Read, size: u64) -> Result<Array> {
    let mut reader = reader.take(size);
    let header = read_header(&mut reader).map_err(|cause| origin.damaged(".npy", cause))?;
    if header.uses_pickled_array() {
        return Err(origin.pickle("np.array(np.load(FILE, allow_pickle=True).tolist())"));
    }
    let DType::Plain(element) = header.dtype() else {
        return Err(origin.error(
            "this is a structured array; save one field of it: np.save(\"scores.npy\", a[FIELD])",
        ));
    };
    let column_major = header.order() == Order::Fortran;
    let shape = header.shape().to_vec();
    let available = reader.limit();
    let description = Description {
        element,
        column_major,
        shape,
    };
    description.read(origin, reader.into_inner(), available)
}

/// `npyz` allocates whatever length a header claims, and takes exponential time on nested braces.
fn read_header(reader: &mut impl Read) -> io::Result<NpyHeader> {
    let mut bytes = vec![0; 12];
    reader.read_exact(&mut bytes)?;
    let (start, length) = match bytes[6..] {
        [1, _, a, b, ..] => (10, u32::from_le_bytes([a, b, 0, 0])),
        _ => (
            12,
            u32::from_le_bytes([bytes[8], bytes[9], bytes[10], bytes[11]]),
        ),
    };
    if length > 1 << 16 {
        return Err(io::Error::other(format!(
            "its header claims to be {length} bytes long"
        )));
    }
    bytes.resize((start + length as usize).max(12), 0);
    reader.read_exact(&mut bytes[12..])?;
    let count = |marks: &[u8]| {
        bytes[start..]
            .iter()
            .filter(|byte| marks.contains(byte))
            .count()
    };
    if count(b"{") > 1 || count(b"([") > 16 {
        return Err(io::Error::other("its header describes no plain array"));
    }
    // Python 2 wrote the shape as `(3L,)`.
    bytes[start..]
        .iter_mut()
        .filter(|byte| **byte == b'L')
        .for_each(|byte| *byte = b' ');
    let header = without_panic(|| NpyHeader::from_reader(&bytes[..]));
    header
        .and_then(io::Result::ok)
        .ok_or(io::Error::other("its header isn't valid"))
}

/// A type that [`write_npy`] can write: `f32`, `f64` or `i64`.
pub trait NpyElement: npyz::AutoSerialize + Copy {}
impl NpyElement for f32 {}
impl NpyElement for f64 {}
impl NpyElement for i64 {}

/// Writes `values`, row after row, as a `.npy` array of one or two dimensions. The bytes are NumPy's
/// own, whereas `npyz` spells the header another way.
///
/// It is an error if they don't fill `shape` exactly, and `out` then holds an unusable file.
pub fn write_npy<T: NpyElement>(
    out: impl Write,
    shape: &[usize],
    values: impl IntoIterator<Item = T>,
) -> io::Result<()> {
    let problem = format!("the values are not a vector or matrix of shape {shape:?}");
    let mismatch = || io::Error::new(io::ErrorKind::InvalidInput, problem.as_str());
    let (sides, count) = match *shape {
        [rows] => (format!("{rows},"), rows),
        [rows, width] => (format!("{rows}, {width}"), rows.saturating_mul(width)),
        _ => return Err(mismatch()),
    };
    let mut out = BufWriter::new(out);
    let mut values = values.into_iter();
    let descr = T::default_dtype().descr();
    let writer = T::writer(&T::default_dtype());
    let header = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': ({sides}), }}");
    // Version 1.0, with the header padded so that the values start at byte 128.
    out.write_all(&[MAGIC, &[1, 0, 118, 0]].concat())?;
    writeln!(out, "{header:<117}")?;
    let writer = writer.map_err(io::Error::other)?;
    for _ in 0..count {
        npyz::TypeWrite::write_one(&writer, &mut out, &values.next().ok_or_else(mismatch)?)?;
    }
    values
        .next()
        .map_or_else(|| out.flush(), |_| Err(mismatch()))
}
