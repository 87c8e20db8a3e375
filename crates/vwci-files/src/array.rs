//! Typed bytes to one buffer of values. Shared by NumPy and safetensors.

use std::io::{self, BufReader, Read};

use half::{bf16, f16};
use npyz::{DType, TypeChar, TypeRead, TypeStr};

use crate::limits::check_size;
use crate::{Origin, Result};

/// An array's values. Half precision becomes `F32`, and truth values become `Integers`.
#[derive(Clone, Debug, PartialEq)]
pub enum Values {
    /// Single precision.
    F32(Vec<f32>),
    /// Double precision.
    F64(Vec<f64>),
    /// Integers of any size.
    Integers(Vec<i64>),
    /// Strings.
    Text(Vec<String>),
}

/// A vector or a matrix. Further dimensions of size 1 are dropped.
#[derive(Clone, Debug)]
pub struct Array {
    /// The number of rows: at least 1.
    pub rows: usize,
    /// The length of a row, which is 1 for a vector.
    pub width: usize,
    /// Row after row.
    pub values: Values,
}

/// What a header says about the bytes that follow it.
pub(crate) struct Description {
    /// As NumPy spells it. `V2` stands for bfloat16, as it does in JAX's files.
    pub element: TypeStr,
    pub column_major: bool,
    pub shape: Vec<u64>,
}

impl Description {
    /// Reads exactly `available` bytes. Nothing is allocated until they match the shape and fit.
    pub fn read(&self, origin: &Origin, reader: impl Read, available: u64) -> Result<Array> {
        let shape = &self.shape;
        let size = self.element.num_bytes().unwrap_or(0) as u64;
        let count = shape.iter().copied().fold(1, u64::saturating_mul);
        let claimed = count.saturating_mul(size);
        let refuse =
            |problem| Err(origin.error(format!("the array has the shape {shape:?}{problem}")));
        let sizes = format!(", which takes {claimed} bytes, but the file holds {available}");
        if claimed > available {
            return refuse(sizes + "; it is truncated or damaged");
        } else if claimed < available {
            return refuse(sizes + "; save one array in each file");
        } else if count == 0 || shape.is_empty() {
            return refuse(", so there are no rows".into());
        } else if size == 0 {
            return refuse(", but values of 0 bytes aren't supported".into());
        } else if shape[1..].iter().filter(|&&side| side > 1).count() > 1 {
            return refuse("; expected rows × classes, so reshape it with the classes last: a.reshape(-1, classes)".into());
        }
        let unpacked = match self.element.type_char() {
            TypeChar::Float | TypeChar::RawData => size.max(4),
            TypeChar::ByteStr | TypeChar::UnicodeStr => size + 96,
            // Integers may be copied into floats.
            _ => 16,
        };
        check_size(origin, count, count.saturating_mul(unpacked))?;
        let rows = shape[0] as usize;
        let width = (count / shape[0]) as usize;
        match self.decode(&mut BufReader::with_capacity(1 << 16, reader)) {
            Ok(values) => Ok(Array {
                rows,
                width,
                values,
            }),
            Err(cause) if cause.kind() == io::ErrorKind::OutOfMemory => Err(origin.io(cause)),
            Err(cause) if cause.kind() == io::ErrorKind::Unsupported => Err(origin.error(format!(
                "the type \"{}\" isn't read; save floats or integers",
                self.element
            ))),
            Err(cause) => Err(origin.damaged("array", cause)),
        }
    }

    fn decode(&self, bytes: &mut impl Read) -> io::Result<Values> {
        use TypeChar::{Bool, ByteStr, Float, Int, RawData, Uint, UnicodeStr};
        use Values::{F32, F64, Integers, Text};
        let brain = |raw: npyz::FixedSizeBytes<2>| bf16::from_le_bytes(raw.0).to_f32();
        let text = |raw: Vec<u8>| String::from_utf8_lossy(&raw).into_owned();
        Ok(
            match (self.element.type_char(), self.element.size_field()) {
                (RawData, 2) => F32(self.all(bytes, brain)?),
                (Float, 2) => F32(self.all(bytes, f16::to_f32)?),
                (Float, 4) => F32(self.all(bytes, |value: f32| value)?),
                (Float, 8) => F64(self.all(bytes, |value: f64| value)?),
                (Bool, 1) => Integers(self.all::<bool, _>(bytes, i64::from)?),
                (Int, 1) => Integers(self.all::<i8, _>(bytes, i64::from)?),
                (Int, 2) => Integers(self.all::<i16, _>(bytes, i64::from)?),
                (Int, 4) => Integers(self.all::<i32, _>(bytes, i64::from)?),
                (Int, 8) => Integers(self.all::<i64, _>(bytes, i64::from)?),
                (Uint, 1) => Integers(self.all::<u8, _>(bytes, i64::from)?),
                (Uint, 2) => Integers(self.all::<u16, _>(bytes, i64::from)?),
                (Uint, 4) => Integers(self.all::<u32, _>(bytes, i64::from)?),
                (Uint, 8) => Integers(self.all(bytes, |v: u64| v.try_into().unwrap_or(i64::MAX))?),
                (UnicodeStr, _) => Text(self.all(bytes, |value: String| value)?),
                (ByteStr, _) => Text(self.all(bytes, text)?),
                _ => return Err(io::ErrorKind::Unsupported.into()),
            },
        )
    }

    fn all<Stored: npyz::Deserialize, T: Clone + Default>(
        &self,
        bytes: &mut impl Read,
        widen: impl Fn(Stored) -> T,
    ) -> io::Result<Vec<T>> {
        let reader =
            Stored::reader(&DType::Plain(self.element.clone())).map_err(io::Error::other)?;
        let rows = self.shape[0] as usize;
        let count = self.shape.iter().product::<u64>() as usize;
        let mut values = Vec::new();
        values.try_reserve_exact(count)?;
        values.resize(count, T::default());
        let step = if self.column_major { count / rows } else { 1 };
        for first in 0..step {
            for value in values[first..].iter_mut().step_by(step) {
                *value = widen(reader.read_one(&mut *bytes)?);
            }
        }
        // A zip entry checks its CRC only on reaching its end.
        match bytes.read(&mut [0])? {
            0 => Ok(values),
            _ => Err(io::Error::other("bytes follow the array")),
        }
    }
}
