//! A CPU tensor's memory as a slice.

use std::cell::Cell;

use candle_core::{CpuStorage, InplaceOp1, Layout, Storage, Tensor, Var};

use crate::{Error, Result};

const EXPECTED: &str = "contiguous f32 on the CPU";

/// Calls `visit` with the elements of `tensor`.
pub(crate) fn read<R>(tensor: &Tensor, visit: impl FnOnce(&[f32]) -> Result<R>) -> Result<R> {
    let (storage, layout) = tensor.storage_and_layout();
    match (&*storage, layout.contiguous_offsets()) {
        (Storage::Cpu(CpuStorage::F32(values)), Some((start, end))) => visit(&values[start..end]),
        _ => Err(Error::argument("tensor", tensor.dtype(), EXPECTED)),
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
