//! The backend on an NVIDIA GPU.
//!
//! cuDNN, our kernels and candle all queue their work on the device's one stream, and so does
//! candle's allocator. Work therefore runs in the order of the calls, and a tensor may be dropped as
//! soon as its last use is queued: its memory is only reused by later work.

mod conv;
mod descriptor;

use std::collections::{HashMap, HashSet};
use std::ffi::c_void;
use std::ptr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use candle_core::cuda::{CudaStorageSlice, WrapErr};
use candle_core::{DType, Device, Shape, Storage, Tensor};
use cudarc::cudnn::sys::{self, cudnnHandle_t};
use cudarc::driver::sys::CUevent_flags::CU_EVENT_DEFAULT;
use cudarc::driver::{
    CudaFunction, CudaModule, CudaStream, DevicePtr, LaunchConfig, PushKernelArg,
};
use cudarc::nvrtc::Ptx;

use self::conv::{Plan, Problem};
use self::descriptor::check;
use super::backend::{ALIGNMENT, BLOCK_SIZE, Backend, Conv, Product, Word};
use crate::{Error, Precision, Result};

const F32_KERNELS: &str = include_str!(concat!(env!("OUT_DIR"), "/f32.ptx"));
const BF16_KERNELS: &str = include_str!(concat!(env!("OUT_DIR"), "/bf16.ptx"));

/// The oldest that our kernels are compiled for.
const LEAST_CAPABILITY: (i32, i32) = (7, 5);
/// cuDNN 9.0. The structures of version 8 have other layouts.
const LEAST_VERSION: usize = 90_000;

/// How many of cuDNN's suggestions for a layer are timed, and how often. Another process may
/// interrupt a timing, so the shortest counts.
const TIMED_PLANS: usize = 12;
const TIMINGS: usize = 3;
/// A layer with fewer multiply-adds takes no longer than its launch, by any plan.
const LEAST_TIMED_WORK: usize = 10_000_000;

pub struct Cudnn {
    device: Device,
    precision: Precision,
    stream: Arc<CudaStream>,
    module: Arc<CudaModule>,
    state: Mutex<State>,
}

struct State {
    handle: cudnnHandle_t,
    plans: HashMap<Problem, Plan>,
    /// The problems whose plans were timed, with their number of images set to 0.
    timed: HashSet<Problem>,
    kernels: HashMap<&'static str, CudaFunction>,
}

// SAFETY: a cuDNN handle and its plans may move between threads as long as one uses them at a time,
// which the mutex around this state ensures.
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
            plans: HashMap::new(),
            timed: HashSet::new(),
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

    /// The address of a tensor that cuDNN can take.
    fn pointer(&self, tensor: &Tensor) -> Result<*mut c_void> {
        let address = self.address(tensor)?;
        let packed = tensor.is_contiguous() && address.is_multiple_of(ALIGNMENT);
        if !packed || tensor.dtype() != self.dtype() {
            let found = (tensor.dtype(), tensor.layout());
            let expected = format!("{:?}, packed and aligned", self.dtype());
            return Err(Error::argument("a tensor for cuDNN", found, expected));
        }
        Ok(address as *mut c_void)
    }

    /// Takes the `tensors` of the plan's problem.
    fn run(&self, state: &State, plan: &Plan, tensors: [&Tensor; 3]) -> Result<()> {
        let [x, w, y] = tensors.map(|tensor| self.pointer(tensor));
        let workspace = self.allocate(plan.workspace.max(1).into(), DType::U8)?;
        let address = self.address(&workspace)? as *mut c_void;
        // SAFETY: `enter` gave the state, and the problem was made from these tensors' shapes.
        unsafe { plan.run(state.handle, &[x?, w?, y?], address) }
    }

    /// A layer's plans are timed when it first runs. Stochastic depth and the last batch of a prediction
    /// change its number of images, and those take cuDNN's first suggestion.
    fn choose(&self, state: &mut State, problem: Problem, tensors: [&Tensor; 3]) -> Result<Plan> {
        let mut layer = problem;
        layer.dims[0][0] = 0;
        layer.dims[2][0] = 0;
        let work = tensors[1].elem_count() * problem.dims[2][..3].iter().product::<usize>();
        let is_timed = work >= LEAST_TIMED_WORK && state.timed.insert(layer);
        let most = if is_timed { TIMED_PLANS } else { 1 };
        let mut plans = problem.plans(state.handle, self.precision, most)?;
        if plans.len() == 1 {
            return Ok(plans.remove(0));
        }

        // The real result may hold a gradient.
        let result = match problem.product {
            Product::Input => 0,
            Product::Weights => 1,
            Product::Output => 2,
        };
        let spare = tensors[result].zeros_like()?;
        let mut tensors = tensors;
        tensors[result] = &spare;
        let mut timings = Vec::new();
        for _ in 0..TIMINGS {
            for (index, plan) in plans.iter().enumerate() {
                let start = self.stream.record_event(Some(CU_EVENT_DEFAULT)).w()?;
                // A plan may lack memory, or fail only when it runs.
                if self.run(state, plan, tensors).is_ok() {
                    let end = self.stream.record_event(Some(CU_EVENT_DEFAULT)).w()?;
                    timings.push((index, start, end));
                }
            }
        }
        let mut fastest = 0;
        let mut shortest = f32::INFINITY;
        for (index, start, end) in timings {
            let time = start.elapsed_ms(&end).w()?;
            if time < shortest {
                fastest = index;
                shortest = time;
            }
        }
        Ok(plans.swap_remove(fastest))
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
        let tensors = [conv.input, conv.weights, conv.output];
        let [x, w, y] = tensors.map(Tensor::dims4);
        let problem = Problem {
            product,
            add,
            dims: [x?, w?, y?].map(Into::into),
            stride: conv.stride,
        };
        let state = &mut *self.enter()?;
        if !state.plans.contains_key(&problem) {
            let plan = self.choose(state, problem, tensors)?;
            state.plans.insert(problem, plan);
        }
        self.run(state, &state.plans[&problem], tensors)
    }
}
