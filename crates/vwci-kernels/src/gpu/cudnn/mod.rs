//! The backend on an NVIDIA GPU. It compiles, and has not yet run on one.
//!
//! cuDNN, our kernels and candle all queue their work on the device's one stream, and so does
//! candle's allocator. Work therefore runs in the order of the calls, and a tensor may be dropped as
//! soon as its last use is queued: its memory is only reused by later work.

mod call;
mod conv;
mod descriptors;

use std::collections::HashMap;
use std::ffi::c_void;
use std::ptr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use candle_core::cuda::{CudaStorageSlice, WrapErr};
use candle_core::{DType, Device, Shape, Storage, Tensor};
use cudarc::cudnn::sys::{self, cudnnHandle_t};
use cudarc::driver::{
    CudaFunction, CudaModule, CudaStream, DevicePtr, LaunchConfig, PushKernelArg,
};
use cudarc::nvrtc::Ptx;

use self::call::{ONE, ZERO, blend, check};
use self::conv::{Convolutions, Problem, Trial};
use self::descriptors::Map;
use super::backend::{ALIGNMENT, BLOCK_SIZE, Backend, Conv, Product, Target, Window, Word};
use crate::device::is_out_of_memory;
use crate::{Error, Precision, Result};

const F32_KERNELS: &str = include_str!(concat!(env!("OUT_DIR"), "/f32.ptx"));
const BF16_KERNELS: &str = include_str!(concat!(env!("OUT_DIR"), "/bf16.ptx"));

/// The oldest that our kernels are compiled for.
const LEAST_CAPABILITY: (i32, i32) = (7, 5);
/// cuDNN 9.0. The structures of version 8 have other layouts.
const LEAST_VERSION: usize = 90_000;

/// With less free memory than this, the step won't fit anyway.
const LEAST_WORKSPACE: usize = 32 << 20;

pub struct Cudnn {
    device: Device,
    precision: Precision,
    stream: Arc<CudaStream>,
    module: Arc<CudaModule>,
    state: Mutex<State>,
}

struct State {
    handle: cudnnHandle_t,
    convolutions: Convolutions,
    kernels: HashMap<&'static str, CudaFunction>,
}

// SAFETY: a cuDNN handle may move between threads as long as one uses it at a time, which the mutex
// around this state ensures.
unsafe impl Send for State {}

impl Cudnn {
    /// The backend of a device at a precision, made on first use and kept until the process ends.
    pub fn of(device: &Device, precision: Precision) -> Result<&'static Self> {
        static ALL: Mutex<Vec<&'static Cudnn>> = Mutex::new(Vec::new());
        let mut all = ALL.lock().unwrap_or_else(PoisonError::into_inner);
        let same = |known: &&Self| known.device.same_device(device) && known.precision == precision;
        if let Some(known) = all.iter().copied().find(same) {
            return Ok(known);
        }
        let new = &*Box::leak(Box::new(Self::new(device, precision)?));
        all.push(new);
        Ok(new)
    }

    fn new(device: &Device, precision: Precision) -> Result<Self> {
        let stream = device.as_cuda_device()?.cuda_stream();
        let context = stream.context();
        let (major, minor) = context.compute_capability().w()?;
        // SAFETY: it takes nothing, and is the same in every version.
        let version = unsafe { sys::cudnnGetVersion() };
        if version < LEAST_VERSION {
            return Err(Error::Gpu(format!(
                "the cudnn kernels need cuDNN 9, and the library that was loaded is version {version}"
            )));
        }
        if (major, minor) < LEAST_CAPABILITY {
            return Err(Error::Gpu(format!(
                "the cudnn kernels need compute capability 7.5, and this GPU has {major}.{minor}"
            )));
        }
        if precision != Precision::F32 && major < 8 {
            return Err(Error::Gpu(format!(
                "{precision} needs compute capability 8.0, and this GPU has {major}.{minor}"
            )));
        }
        let kernels = match precision {
            Precision::Bf16 => BF16_KERNELS,
            _ => F32_KERNELS,
        };
        let module = context.load_module(Ptx::from_src(kernels)).w()?;
        context.bind_to_thread().w()?;
        let mut handle = ptr::null_mut();
        // SAFETY: the handle is tied to the context that is now current, and to a stream that
        // `self` keeps alive. The driver's streams and the runtime's are the same type.
        unsafe {
            check("cudnnCreate", sys::cudnnCreate(&mut handle))?;
            check(
                "cudnnSetStream",
                sys::cudnnSetStream(handle, stream.cu_stream().cast()),
            )?;
        }
        let state = Mutex::new(State {
            handle,
            convolutions: Convolutions::new(precision),
            kernels: HashMap::new(),
        });
        Ok(Self {
            device: device.clone(),
            precision,
            stream,
            module,
            state,
        })
    }

    /// Takes the handle, with its context made current on this thread.
    fn enter(&self) -> Result<MutexGuard<'_, State>> {
        self.stream.context().bind_to_thread().w()?;
        Ok(self.state.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// The address of a tensor that is packed, aligned, and of this type and shape.
    fn pointer(&self, tensor: &Tensor, dtype: DType, dims: &[usize]) -> Result<*mut c_void> {
        let address = self.address(tensor)?;
        let packed = tensor.is_contiguous() && address.is_multiple_of(ALIGNMENT);
        if !packed || tensor.dtype() != dtype || tensor.dims() != dims {
            let found = (tensor.dtype(), tensor.layout());
            let expected = format!("{dtype:?} {dims:?}");
            return Err(Error::argument("a tensor for cuDNN", found, expected));
        }
        Ok(address as *mut c_void)
    }

    /// The addresses of maps of one shape, and that shape.
    fn maps<const N: usize>(&self, maps: [&Tensor; N]) -> Result<([*mut c_void; N], [usize; 4])> {
        let dims: [usize; 4] = maps[0].dims4()?.into();
        let mut pointers = [ptr::null_mut(); N];
        for (pointer, map) in pointers.iter_mut().zip(maps) {
            *pointer = self.pointer(map, self.dtype(), &dims)?;
        }
        Ok((pointers, dims))
    }

    /// Room to time a convolution's algorithms: its own tensors but for a spare result, since the
    /// real one may hold a gradient, and as much of the workspace `bytes` as there is memory for.
    fn trial(&self, product: Product, conv: Conv<'_>, mut bytes: usize) -> Result<Trial> {
        let mut tensors = [conv.input, conv.weights, conv.output].map(Tensor::clone);
        let result = match product {
            Product::Input => &mut tensors[0],
            Product::Weights => &mut tensors[1],
            Product::Output => &mut tensors[2],
        };
        *result = self.allocate(result.shape().clone(), self.dtype())?;
        let workspace = loop {
            match self.allocate(bytes.into(), DType::U8) {
                Err(error) if bytes > LEAST_WORKSPACE && is_out_of_memory(&error) => bytes /= 2,
                other => break other?,
            }
        };
        let [x, w, y] = tensors;
        let tensors = [x, w, y, workspace];
        let mut addresses = [ptr::null_mut(); 4];
        for (address, tensor) in addresses.iter_mut().zip(&tensors) {
            *address = self.address(tensor)? as *mut c_void;
        }
        Ok(Trial {
            addresses,
            workspace: bytes,
            _tensors: tensors,
        })
    }

    fn describe(&self, dims: [usize; 4]) -> Result<Map> {
        descriptors::map(dims, self.dtype())
    }
}

impl Backend for Cudnn {
    fn dtype(&self) -> DType {
        self.precision.dtype()
    }

    fn allocate(&self, shape: Shape, dtype: DType) -> Result<Tensor> {
        // SAFETY: any bits are a number, and the host sees them only after they are written.
        Ok(unsafe { Tensor::empty(shape, dtype, &self.device) }?)
    }

    fn address(&self, tensor: &Tensor) -> Result<u64> {
        let (storage, layout) = tensor.storage_and_layout();
        let slice = match &*storage {
            Storage::Cuda(storage) if tensor.device().same_device(&self.device) => {
                Some(&storage.slice)
            }
            _ => None,
        };
        // The guard that comes with an address orders uses on other streams, and there are none.
        let start = match slice {
            Some(CudaStorageSlice::F32(slice)) => slice.device_ptr(&self.stream).0,
            Some(CudaStorageSlice::BF16(slice)) => slice.device_ptr(&self.stream).0,
            Some(CudaStorageSlice::U8(slice)) => slice.device_ptr(&self.stream).0,
            _ => {
                let found = (tensor.dtype(), tensor.device().location());
                return Err(Error::argument(
                    "a tensor",
                    found,
                    "f32 on the network's device",
                ));
            }
        };
        Ok(start + (layout.start_offset() * tensor.dtype().size_in_bytes()) as u64)
    }

    unsafe fn launch(&self, kernel: &'static str, blocks: u32, words: &[Word]) -> Result<()> {
        let mut state = self.enter()?;
        if !state.kernels.contains_key(kernel) {
            let function = self.module.load_function(kernel).w()?;
            state.kernels.insert(kernel, function);
        }
        // The driver copies each parameter from its address during the launch.
        let bits: Vec<u64> = words.iter().map(|word| word.bits()).collect();
        let mut launch = self.stream.launch_builder(&state.kernels[kernel]);
        for word in &bits {
            launch.arg(word);
        }
        let config = LaunchConfig {
            grid_dim: (blocks, 1, 1),
            block_dim: (BLOCK_SIZE, 1, 1),
            shared_mem_bytes: 0,
        };
        // SAFETY: the caller vouches for the words.
        unsafe { launch.launch(config) }.w()?;
        Ok(())
    }

    fn conv(&self, product: Product, conv: Conv<'_>, add: bool) -> Result<()> {
        let ([x], input) = self.maps([conv.input])?;
        let ([w], weights) = self.maps([conv.weights])?;
        let ([y], output) = self.maps([conv.output])?;
        let problem = Problem {
            product,
            input,
            weights,
            output,
            stride: conv.stride,
        };
        let state = &mut *self.enter()?;
        let trial = |bytes| self.trial(product, conv, bytes);
        // SAFETY: `enter` gives the handle, and the trial has tensors of the problem's shapes.
        let choice = unsafe { state.convolutions.choose(state.handle, problem, trial) }?;
        let workspace = self.allocate(choice.workspace.max(1).into(), DType::U8)?;
        let addresses = [x, w, y, self.address(&workspace)? as *mut c_void];
        // SAFETY: likewise; and the problem has the shapes of the tensors at these addresses.
        unsafe { (state.convolutions).run(state.handle, problem, choice, addresses, add) }
    }

    fn pool(&self, window: Window, x: &Tensor, y: &Tensor) -> Result<()> {
        let ([x], input) = self.maps([x])?;
        let ([y], output) = self.maps([y])?;
        let input = self.describe(input)?;
        let output = self.describe(output)?;
        let pooling = descriptors::pooling(window)?;
        let state = self.enter()?;
        // SAFETY: `enter` gives the handle, and each address is of a tensor that fits its descriptor.
        check("cudnnPoolingForward", unsafe {
            sys::cudnnPoolingForward(
                state.handle,
                pooling.raw,
                ONE,
                input.raw,
                x,
                ZERO,
                output.raw,
                y,
            )
        })
    }

    fn pool_backward(
        &self,
        window: Window,
        [x, y]: [&Tensor; 2],
        dy: &Tensor,
        dx: Target<&Tensor>,
    ) -> Result<()> {
        let ([x, by_x], input) = self.maps([x, dx.into])?;
        let ([y, dy], output) = self.maps([y, dy])?;
        let input = self.describe(input)?;
        let output = self.describe(output)?;
        let pooling = descriptors::pooling(window)?;
        let state = self.enter()?;
        // SAFETY: as in `pool`.
        check("cudnnPoolingBackward", unsafe {
            sys::cudnnPoolingBackward(
                state.handle,
                pooling.raw,
                ONE,
                output.raw,
                y,
                output.raw,
                dy,
                input.raw,
                x,
                blend(dx.add),
                input.raw,
                by_x,
            )
        })
    }
}
