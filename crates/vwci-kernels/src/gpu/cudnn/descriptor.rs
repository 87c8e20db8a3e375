//! cuDNN's graph interface, in which everything is a descriptor with typed attributes.

use std::ffi::{CStr, c_void};
use std::ptr;

use cudarc::cudnn::sys::{
    self, cudnnBackendAttributeName_t as Name, cudnnBackendAttributeType_t as Type,
    cudnnBackendDescriptorType_t as Kind, cudnnStatus_t,
};

use crate::{Error, Result};

pub fn check(what: impl std::fmt::Debug, status: cudnnStatus_t) -> Result<()> {
    if status == cudnnStatus_t::CUDNN_STATUS_SUCCESS {
        return Ok(());
    }
    let mut text = [0u8; 512];
    // SAFETY: it writes no more bytes than it is told.
    unsafe { sys::cudnnGetLastErrorString(text.as_mut_ptr().cast(), text.len()) };
    let reason = CStr::from_bytes_until_nul(&text).unwrap_or_default();
    Err(Error::Gpu(format!(
        "cuDNN answered {what:?} with {status:?}: {}",
        reason.to_string_lossy()
    )))
}

/// What an attribute can hold.
///
/// # Safety
/// It must have the layout of the C type that `TYPE` stands for.
pub unsafe trait Value {
    const TYPE: Type;
}

macro_rules! values {
    ($($value:ty => $name:ident,)*) => {$(
        // SAFETY: cuDNN's manual pairs these.
        unsafe impl Value for $value {
            const TYPE: Type = Type::$name;
        }
    )*};
}

values! {
    i64 => CUDNN_TYPE_INT64,
    f32 => CUDNN_TYPE_FLOAT,
    *mut c_void => CUDNN_TYPE_VOID_PTR,
    sys::cudnnHandle_t => CUDNN_TYPE_HANDLE,
    sys::cudnnDataType_t => CUDNN_TYPE_DATA_TYPE,
    sys::cudnnConvolutionMode_t => CUDNN_TYPE_CONVOLUTION_MODE,
    sys::cudnnBackendHeurMode_t => CUDNN_TYPE_HEUR_MODE,
    NumericalNote => CUDNN_TYPE_NUMERICAL_NOTE,
    BehaviorNote => CUDNN_TYPE_BEHAVIOR_NOTE,
    Descriptor => CUDNN_TYPE_BACKEND_DESCRIPTOR,
}

/// Notes are plain numbers, since a later cuDNN may know more than the enums do.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(transparent)]
pub struct NumericalNote(pub u32);

#[derive(Clone, Copy, Default, PartialEq)]
#[repr(transparent)]
pub struct BehaviorNote(pub u32);

/// It is destroyed when dropped.
#[repr(transparent)]
pub struct Descriptor(sys::cudnnBackendDescriptor_t);

impl Descriptor {
    pub fn new(kind: Kind) -> Result<Self> {
        let mut raw = ptr::null_mut();
        // SAFETY: it writes one pointer.
        check(kind, unsafe {
            sys::cudnnBackendCreateDescriptor(kind, &mut raw)
        })?;
        Ok(Self(raw))
    }

    pub fn raw(&self) -> sys::cudnnBackendDescriptor_t {
        self.0
    }

    pub fn with<V: Value>(self, name: Name, value: &V) -> Result<Self> {
        self.with_all(name, std::slice::from_ref(value))
    }

    pub fn with_all<V: Value>(self, name: Name, values: &[V]) -> Result<Self> {
        let count = values.len() as i64;
        // SAFETY: the descriptor is live, and cuDNN reads so many values of their own type.
        check(name, unsafe {
            sys::cudnnBackendSetAttribute(self.0, name, V::TYPE, count, values.as_ptr().cast())
        })?;
        Ok(self)
    }

    /// Has cuDNN check the attributes, after which they can be read.
    pub fn finish(self) -> Result<Self> {
        // SAFETY: the descriptor is live.
        check("a description", unsafe {
            sys::cudnnBackendFinalize(self.0)
        })?;
        Ok(self)
    }

    /// Overwrites the first of `values` with the attribute's, and drops the rest.
    pub fn read<V: Value>(&self, name: Name, mut values: Vec<V>) -> Result<Vec<V>> {
        let room = values.len() as i64;
        let into = values.as_mut_ptr().cast();
        let mut count = 0;
        // SAFETY: the descriptor is live, and cuDNN writes at most so many values of their own type.
        check(name, unsafe {
            sys::cudnnBackendGetAttribute(self.0, name, V::TYPE, room, &mut count, into)
        })?;
        values.truncate(count as usize);
        Ok(values)
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: `new` made it, and nothing else destroys it.
        unsafe { sys::cudnnBackendDestroyDescriptor(self.0) };
    }
}
