//! A CPU tensor's memory as a slice.

use std::cell::Cell;

use candle_core::{
    CpuStorage, D, DType, Device, InplaceOp1, Layout, Storage, Tensor, Var, WithDType,
};

use crate::{Error, Result};

const EXPECTED: &str = "contiguous f32 on the CPU";

/// Calls `visit` with the elements of `tensor`.
pub(crate) fn read<T: WithDType, R>(
    tensor: &Tensor,
    visit: impl FnOnce(&[T]) -> Result<R>,
) -> Result<R> {
    let (storage, layout) = tensor.storage_and_layout();
    match (&*storage, layout.contiguous_offsets()) {
        (Storage::Cpu(values), Some((start, end))) if tensor.dtype() == T::DTYPE => {
            visit(&values.as_slice()?[start..end])
        }
        _ => {
            let expected = format!("contiguous {} on the CPU", T::DTYPE.as_str());
            Err(Error::argument("tensor", tensor.dtype(), expected))
        }
    }
}

/// Calls `visit` with the elements of `variable`, to change them in place.
pub(crate) fn write<R>(variable: &Var, visit: impl FnOnce(&mut [f32]) -> Result<R>) -> Result<R> {
    let op = Visit {
        visit: Cell::new(Some(visit)),
        outcome: Cell::new(None),
    };
    variable.inplace_op1(&op)?;
    let outcome = op.outcome.into_inner();
    outcome.unwrap_or_else(|| Err(Error::argument("variable", variable.dtype(), EXPECTED)))
}

/// Refuses tensors that share memory: one is about to be written while the others are read.
pub(crate) fn check_distinct(what: &str, tensors: &[&Tensor]) -> Result<()> {
    let address = |tensor: &&Tensor| std::ptr::from_ref(&*tensor.storage_and_layout().0);
    let addresses: Vec<*const Storage> = tensors.iter().map(address).collect();
    if (1..addresses.len()).any(|index| addresses[..index].contains(&addresses[index])) {
        Err(Error::argument(
            what,
            format_args!("shared memory"),
            "distinct tensors",
        ))
    } else {
        Ok(())
    }
}

struct Visit<F, R> {
    visit: Cell<Option<F>>,
    outcome: Cell<Option<R>>,
}

impl<R, F: FnOnce(&mut [f32]) -> R> InplaceOp1 for Visit<F, R> {
    fn name(&self) -> &'static str {
        "vwci-in-place"
    }

    fn cpu_fwd(&self, storage: &mut CpuStorage, layout: &Layout) -> candle_core::Result<()> {
        if let (CpuStorage::F32(values), Some((start, end)), Some(visit)) =
            (storage, layout.contiguous_offsets(), self.visit.take())
        {
            self.outcome.set(Some(visit(&mut values[start..end])));
        }
        Ok(())
    }
}

/// A contiguous copy with the last two axes swapped. For f32 on the CPU that needs no gradient, it is many times
/// as fast as candle's.
pub fn transposed(tensor: &Tensor) -> Result<Tensor> {
    // So many rows fill a cache line of each row of the copy.
    const BAND: usize = 16;
    let swapped = tensor.t()?;
    let is_plain = tensor.device().is_cpu() && tensor.dtype() == DType::F32 && !tensor.track_op();
    if !is_plain || !tensor.is_contiguous() || tensor.elem_count() == 0 {
        return Ok(swapped.contiguous()?);
    }
    let rows = tensor.dim(D::Minus2)?;
    let columns = tensor.dim(D::Minus1)?;
    let mut copy = vec![0f32; tensor.elem_count()];
    read(tensor, |values: &[f32]| {
        let size = rows * columns;
        for (from, to) in values.chunks(size).zip(copy.chunks_mut(size)) {
            for (number, band) in from.chunks(BAND * columns).enumerate() {
                for (column, row) in to.chunks_mut(rows).enumerate() {
                    let values = band[column..].iter().step_by(columns);
                    for (place, &value) in row[number * BAND..].iter_mut().zip(values) {
                        *place = value;
                    }
                }
            }
        }
        Ok(())
    })?;
    Ok(Tensor::from_vec(copy, swapped.shape(), &Device::Cpu)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_transposed_copy_is_candles() -> Result<()> {
        for rows in [1, 16, 35] {
            let tensor = Tensor::arange(0f32, (6 * rows) as f32, &Device::Cpu)?;
            let tensor = tensor.reshape((2, rows, 3))?;
            let want = tensor.t()?.to_vec3::<f32>()?;
            assert_eq!(transposed(&tensor)?.to_vec3::<f32>()?, want);
        }
        Ok(())
    }
}
