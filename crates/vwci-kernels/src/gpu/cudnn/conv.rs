//! A convolution as cuDNN's graph of one operation, and the plans that can run it.

use std::ffi::c_void;
use std::rc::Rc;

use cudarc::cudnn::sys::cudnnBackendAttributeName_t::*;
use cudarc::cudnn::sys::cudnnBackendBehaviorNote_t::CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION;
use cudarc::cudnn::sys::cudnnBackendDescriptorType_t::*;
use cudarc::cudnn::sys::cudnnBackendHeurMode_t::{CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK};
use cudarc::cudnn::sys::cudnnBackendNumericalNote_t::*;
use cudarc::cudnn::sys::cudnnConvolutionMode_t::CUDNN_CROSS_CORRELATION;
use cudarc::cudnn::sys::cudnnDataType_t::{CUDNN_DATA_BFLOAT16, CUDNN_DATA_FLOAT};
use cudarc::cudnn::sys::{self, cudnnHandle_t};

use super::descriptor::{BehaviorNote, Descriptor, NumericalNote, check};
use crate::gpu::backend::{ALIGNMENT, Product};
use crate::{Error, Precision, Result};

/// A plan's workspace must stay within this and three times its tensors. That is room for
/// transformed copies of them, and keeps out the FFTs, which would starve the maps.
const BASE_WORKSPACE: usize = 256 << 20;
/// More than cuDNN suggests engines, or has notes on one.
const MOST_RESULTS: usize = 128;
/// The input, the weights and the output.
const IDS: [i64; 3] = [0, 1, 2];

/// Everything that decides which engines can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    pub product: Product,
    pub add: bool,
    /// Of the input, the weights and the output, with the channels last.
    pub dims: [[usize; 4]; 3],
    pub stride: usize,
}

/// One engine, prepared for one problem.
pub struct Plan {
    plan: Descriptor,
    /// In bytes.
    pub workspace: usize,
    /// cuDNN doesn't promise to copy what the plan was made from.
    _config: Descriptor,
    _graph: Rc<[Descriptor]>,
}

impl Problem {
    /// At least one plan and at most so many, in the order that cuDNN expects their speeds to have.
    pub fn plans(
        self,
        handle: cudnnHandle_t,
        precision: Precision,
        most: usize,
    ) -> Result<Vec<Plan>> {
        let graph = self.describe(handle, precision)?;
        let values: usize = self
            .dims
            .iter()
            .map(|dims| dims.iter().product::<usize>())
            .sum();
        let budget = BASE_WORKSPACE + 3 * values * precision.dtype().size_in_bytes();
        for mode in [CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK] {
            let heuristic = Descriptor::new(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)?
                .with(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, &graph[0])?
                .with(CUDNN_ATTR_ENGINEHEUR_MODE, &mode)?
                .finish()?;
            let blanks =
                (0..MOST_RESULTS).map(|_| Descriptor::new(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR));
            let configs = heuristic.read(
                CUDNN_ATTR_ENGINEHEUR_RESULTS,
                blanks.collect::<Result<_>>()?,
            )?;
            let mut plans = Vec::new();
            for config in configs {
                // cuDNN suggests engines that turn out not to support the problem.
                if plans.len() < most
                    && suits(&config, precision)?
                    && let Ok(plan) = Plan::new(handle, config, &graph)
                    && plan.workspace <= budget
                {
                    plans.push(plan);
                }
            }
            if !plans.is_empty() {
                return Ok(plans);
            }
        }
        Err(Error::Gpu(format!(
            "cuDNN has no engine for maps of {:?} and filters of {:?}",
            self.dims[0], self.dims[1]
        )))
    }

    /// The graph, and then its parts.
    fn describe(self, handle: cudnnHandle_t, precision: Precision) -> Result<Rc<[Descriptor]>> {
        let [x, w, y] = [0, 1, 2].map(|index| tensor(IDS[index], self.dims[index], precision));
        let [x, w, y] = [x?, w?, y?];
        let padding = [self.dims[1][1] as i64 / 2; 2];
        let conv = Descriptor::new(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)?
            .with(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, &CUDNN_DATA_FLOAT)?
            .with(CUDNN_ATTR_CONVOLUTION_CONV_MODE, &CUDNN_CROSS_CORRELATION)?
            .with(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, &2)?
            .with_all(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, &padding)?
            .with_all(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, &padding)?
            .with_all(CUDNN_ATTR_CONVOLUTION_DILATIONS, &[1; 2])?
            .with_all(
                CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES,
                &[self.stride as i64; 2],
            )?
            .finish()?;
        // cuDNN writes alpha × result + beta × old.
        let alpha = 1f32;
        let beta = f32::from(self.add);
        let operation = match self.product {
            Product::Output => {
                Descriptor::new(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)?
                    .with(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, &x)?
                    .with(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, &w)?
                    .with(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, &y)?
                    .with(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, &conv)?
                    .with(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, &alpha)?
                    .with(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, &beta)?
            }
            Product::Input => {
                Descriptor::new(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR)?
                    .with(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, &x)?
                    .with(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, &w)?
                    .with(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, &y)?
                    .with(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, &conv)?
                    .with(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, &alpha)?
                    .with(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA, &beta)?
            }
            Product::Weights => {
                Descriptor::new(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR)?
                    .with(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, &x)?
                    .with(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, &w)?
                    .with(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, &y)?
                    .with(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, &conv)?
                    .with(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, &alpha)?
                    .with(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA, &beta)?
            }
        };
        let operation = operation.finish()?;
        let graph = Descriptor::new(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)?
            .with(CUDNN_ATTR_OPERATIONGRAPH_OPS, &operation)?
            .with(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, &handle)?
            .finish()?;
        Ok(Rc::new([graph, operation, conv, x, w, y]))
    }
}

/// cuDNN takes sizes and strides with the channels second, wherever they lie.
fn tensor(id: i64, dims: [usize; 4], precision: Precision) -> Result<Descriptor> {
    let [images, height, width, channels] = dims.map(|size| size as i64);
    let strides = [height * width * channels, 1, width * channels, channels];
    let data_type = match precision {
        Precision::Bf16 => CUDNN_DATA_BFLOAT16,
        _ => CUDNN_DATA_FLOAT,
    };
    Descriptor::new(CUDNN_BACKEND_TENSOR_DESCRIPTOR)?
        .with(CUDNN_ATTR_TENSOR_DATA_TYPE, &data_type)?
        .with_all(
            CUDNN_ATTR_TENSOR_DIMENSIONS,
            &[images, channels, height, width],
        )?
        .with_all(CUDNN_ATTR_TENSOR_STRIDES, &strides)?
        .with(CUDNN_ATTR_TENSOR_UNIQUE_ID, &id)?
        .with(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, &(ALIGNMENT as i64))?
        .finish()
}

/// Whether an engine keeps the precision, and is ready without seconds of compiling.
fn suits(config: &Descriptor, precision: Precision) -> Result<bool> {
    let blank = Descriptor::new(CUDNN_BACKEND_ENGINE_DESCRIPTOR)?;
    let engines = config.read(CUDNN_ATTR_ENGINECFG_ENGINE, vec![blank])?;
    let Some(engine) = engines.first() else {
        return Ok(false);
    };
    let numerics = vec![NumericalNote::default(); MOST_RESULTS];
    let numerics = engine.read(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, numerics)?;
    let behaviors = vec![BehaviorNote::default(); MOST_RESULTS];
    let behaviors = engine.read(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, behaviors)?;
    let has = |note| numerics.contains(&NumericalNote(note as u32));
    // Tensor cores round f32 to TF32.
    let rounds = has(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS)
        || precision == Precision::F32 && has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
    let compiles = behaviors.contains(&BehaviorNote(
        CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION as u32,
    ));
    Ok(!rounds && !compiles)
}

impl Plan {
    fn new(handle: cudnnHandle_t, config: Descriptor, graph: &Rc<[Descriptor]>) -> Result<Self> {
        let plan = Descriptor::new(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)?
            .with(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, &handle)?
            .with(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, &config)?
            .finish()?;
        let sizes = plan.read(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, vec![0i64])?;
        Ok(Self {
            plan,
            workspace: sizes.first().map_or(0, |&bytes| bytes as usize),
            _config: config,
            _graph: Rc::clone(graph),
        })
    }

    /// # Safety
    /// `handle` must be the plan's, with its context current on this thread, which alone uses it. The
    /// addresses must be those of the problem's three tensors, and of a workspace of the plan's size.
    pub unsafe fn run(
        &self,
        handle: cudnnHandle_t,
        tensors: &[*mut c_void; 3],
        workspace: *mut c_void,
    ) -> Result<()> {
        let addresses = Descriptor::new(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)?
            .with_all(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, tensors)?
            .with_all(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, &IDS)?
            .with(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, &workspace)?
            .finish()?;
        // SAFETY: the caller's.
        check("a convolution", unsafe {
            sys::cudnnBackendExecute(handle, self.plan.raw(), addresses.raw())
        })
    }
}
