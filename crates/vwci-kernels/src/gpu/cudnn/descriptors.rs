//! cuDNN's descriptions of tensors and layers. They live on the host, and cuDNN has read them by the
//! time a call returns, so each is made for one call from the shapes of that call's tensors.

use std::ffi::c_int;
use std::ptr;

use candle_core::DType;
use cudarc::cudnn::sys::{self, cudnnDataType_t, cudnnStatus_t, cudnnTensorFormat_t};

use super::call::check;
use crate::gpu::backend::Window;
use crate::{Error, Result};

const CHANNELS_LAST: cudnnTensorFormat_t = cudnnTensorFormat_t::CUDNN_TENSOR_NHWC;

/// Destroys its descriptor when dropped.
pub struct Descriptor<T> {
    pub raw: *mut T,
    destroy: unsafe fn(*mut T) -> cudnnStatus_t,
}

impl<T> Descriptor<T> {
    fn new(
        create: unsafe fn(*mut *mut T) -> cudnnStatus_t,
        destroy: unsafe fn(*mut T) -> cudnnStatus_t,
    ) -> Result<Self> {
        let mut raw = ptr::null_mut();
        // SAFETY: `create` writes one pointer.
        check("creating a descriptor", unsafe { create(&mut raw) })?;
        Ok(Self { raw, destroy })
    }
}

impl<T> Drop for Descriptor<T> {
    fn drop(&mut self) {
        // SAFETY: the matching `create` made it, and nothing else destroys it.
        unsafe { (self.destroy)(self.raw) };
    }
}

pub type Map = Descriptor<sys::cudnnTensorStruct>;
pub type Filters = Descriptor<sys::cudnnFilterStruct>;
pub type Convolution = Descriptor<sys::cudnnConvolutionStruct>;
pub type Pooling = Descriptor<sys::cudnnPoolingStruct>;

fn data_type(dtype: DType) -> Result<cudnnDataType_t> {
    match dtype {
        DType::F32 => Ok(cudnnDataType_t::CUDNN_DATA_FLOAT),
        DType::BF16 => Ok(cudnnDataType_t::CUDNN_DATA_BFLOAT16),
        _ => Err(Error::argument("a tensor for cuDNN", dtype, "f32 or bf16")),
    }
}

fn integers<const N: usize>(sizes: [usize; N]) -> Result<[c_int; N]> {
    if sizes.iter().all(|&size| c_int::try_from(size).is_ok()) {
        Ok(sizes.map(|size| size as c_int))
    } else {
        Err(Error::argument("sizes for cuDNN", sizes, "below 2³¹"))
    }
}

/// Packed images × height × width × channels. cuDNN takes sizes as N, C, H, W in any format.
pub fn map(dims: [usize; 4], dtype: DType) -> Result<Map> {
    let [n, h, w, c] = integers(dims)?;
    let data = data_type(dtype)?;
    let map = Map::new(
        sys::cudnnCreateTensorDescriptor,
        sys::cudnnDestroyTensorDescriptor,
    )?;
    // SAFETY: the descriptor is live.
    check("cudnnSetTensor4dDescriptor", unsafe {
        sys::cudnnSetTensor4dDescriptor(map.raw, CHANNELS_LAST, data, n, c, h, w)
    })?;
    Ok(map)
}

/// Packed outputs × height × width × inputs, which is what NHWC means for filters (KRSC).
pub fn filters(dims: [usize; 4], dtype: DType) -> Result<Filters> {
    let [k, h, w, c] = integers(dims)?;
    let data = data_type(dtype)?;
    let filters = Filters::new(
        sys::cudnnCreateFilterDescriptor,
        sys::cudnnDestroyFilterDescriptor,
    )?;
    // SAFETY: the descriptor is live.
    check("cudnnSetFilter4dDescriptor", unsafe {
        sys::cudnnSetFilter4dDescriptor(filters.raw, data, CHANNELS_LAST, k, c, h, w)
    })?;
    Ok(filters)
}

/// A cross-correlation padded by half its size, summed in f32 whatever the tensors' type.
pub fn convolution(size: usize, stride: usize, math: sys::cudnnMathType_t) -> Result<Convolution> {
    let [padding, stride] = integers([size / 2, stride])?;
    let convolution = Convolution::new(
        sys::cudnnCreateConvolutionDescriptor,
        sys::cudnnDestroyConvolutionDescriptor,
    )?;
    // SAFETY: the descriptor is live.
    check("cudnnSetConvolution2dDescriptor", unsafe {
        sys::cudnnSetConvolution2dDescriptor(
            convolution.raw,
            padding,
            padding,
            stride,
            stride,
            1,
            1,
            sys::cudnnConvolutionMode_t::CUDNN_CROSS_CORRELATION,
            cudnnDataType_t::CUDNN_DATA_FLOAT,
        )
    })?;
    // SAFETY: likewise.
    check("cudnnSetConvolutionMathType", unsafe {
        sys::cudnnSetConvolutionMathType(convolution.raw, math)
    })?;
    Ok(convolution)
}

pub fn pooling(window: Window) -> Result<Pooling> {
    let [size, padding, stride] = integers([window.size, window.padding, Window::STRIDE])?;
    let mode = if window.is_max {
        sys::cudnnPoolingMode_t::CUDNN_POOLING_MAX_DETERMINISTIC
    } else {
        sys::cudnnPoolingMode_t::CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING
    };
    let pooling = Pooling::new(
        sys::cudnnCreatePoolingDescriptor,
        sys::cudnnDestroyPoolingDescriptor,
    )?;
    // SAFETY: the descriptor is live.
    check("cudnnSetPooling2dDescriptor", unsafe {
        sys::cudnnSetPooling2dDescriptor(
            pooling.raw,
            mode,
            sys::cudnnNanPropagation_t::CUDNN_PROPAGATE_NAN,
            size,
            size,
            padding,
            padding,
            stride,
            stride,
        )
    })?;
    Ok(pooling)
}
