//! What every call into cuDNN takes and gives.

use std::ffi::c_void;
use std::ptr;

use cudarc::cudnn::sys::cudnnStatus_t;

use crate::{Error, Result};

/// cuDNN writes alpha × result + beta × old. Both are f32 on the host, for bf16 tensors too.
pub const ONE: *const c_void = ptr::from_ref(&1f32).cast();
pub const ZERO: *const c_void = ptr::from_ref(&0f32).cast();

/// The beta that adds to the old values, or that doesn't read them.
pub fn blend(add: bool) -> *const c_void {
    if add { ONE } else { ZERO }
}

pub fn check(what: &str, status: cudnnStatus_t) -> Result<()> {
    match status {
        cudnnStatus_t::CUDNN_STATUS_SUCCESS => Ok(()),
        _ => Err(Error::Gpu(format!("cuDNN answered {what} with {status:?}"))),
    }
}
