//! cuDNN's convolutions, and the choice of their algorithms.
//!
//! A layer's algorithms are timed once, when it first runs. Stochastic depth and the last batch of a
//! prediction change its number of images; each number then takes the fastest that can run it.

use std::collections::HashMap;
use std::ffi::{c_int, c_void};
use std::mem;

use candle_core::Tensor;
use cudarc::cudnn::sys::{self, cudnnHandle_t, cudnnMathType_t, cudnnStatus_t};

use super::call::{ONE, blend, check};
use super::descriptors::{self, Convolution, Filters, Map};
use crate::gpu::backend::Product;
use crate::{Error, Precision, Result};

/// A layer's workspace should stay within this and three times its tensors. That is room for padded
/// or transformed copies of them, and keeps out the FFT algorithms, which would starve the maps.
const BASE_WORKSPACE: usize = 256 << 20;
/// The factor on that budget for a layer that no algorithm can run within it.
const LAST_RESORT: usize = 16;
/// More than cuDNN has algorithms and math types.
const MOST_RESULTS: usize = 32;

/// Everything that decides which algorithms can run.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Problem {
    pub product: Product,
    pub input: [usize; 4],
    pub weights: [usize; 4],
    pub output: [usize; 4],
    pub stride: usize,
}

#[derive(Clone, Copy)]
enum Algorithm {
    Output(sys::cudnnConvolutionFwdAlgo_t),
    Input(sys::cudnnConvolutionBwdDataAlgo_t),
    Weights(sys::cudnnConvolutionBwdFilterAlgo_t),
}

/// An algorithm with what it needs.
#[derive(Clone, Copy)]
pub struct Choice {
    algorithm: Algorithm,
    math: cudnnMathType_t,
    /// In bytes.
    pub workspace: usize,
}

/// Memory that the timing of algorithms may overwrite the result and workspace of.
pub struct Trial {
    /// Of the input, the weights, the output and the workspace.
    pub addresses: [*mut c_void; 4],
    /// In bytes.
    pub workspace: usize,
    pub _tensors: [Tensor; 4],
}

/// Algorithms with their math types, fastest first.
type Ranking = Vec<(Algorithm, cudnnMathType_t)>;

struct Described {
    x: Map,
    w: Filters,
    y: Map,
    conv: Convolution,
}

pub struct Convolutions {
    precision: Precision,
    /// For problems with their number of images set to 0.
    ranked: HashMap<Problem, Ranking>,
    chosen: HashMap<Problem, Choice>,
}

impl Convolutions {
    pub fn new(precision: Precision) -> Self {
        Self {
            precision,
            ranked: HashMap::new(),
            chosen: HashMap::new(),
        }
    }

    /// # Safety
    /// `handle` must be live, and its context current on this thread, which alone uses it. `trial`
    /// is told the workspace that is wanted, and must give tensors of the problem's shapes.
    pub unsafe fn choose(
        &mut self,
        handle: cudnnHandle_t,
        problem: Problem,
        trial: impl Fn(usize) -> Result<Trial>,
    ) -> Result<Choice> {
        if let Some(&choice) = self.chosen.get(&problem) {
            return Ok(choice);
        }
        let mut layer = problem;
        layer.input[0] = 0;
        layer.output[0] = 0;
        let known = self.ranked.get(&layer).map_or(&[][..], Vec::as_slice);
        // SAFETY: the caller's, here and below.
        let mut choice = unsafe { self.best_of(handle, problem, known) }?;
        for factor in [1, LAST_RESORT] {
            if choice.is_some() {
                break;
            }
            let trial = trial(factor * self.budget(problem))?;
            let ranking = unsafe { self.time_algorithms(handle, problem, &trial) }?;
            choice = unsafe { self.best_of(handle, problem, &ranking) }?;
            self.ranked.insert(layer, ranking);
            if choice.is_none() && trial.workspace < self.budget(problem) {
                let starved = cudnnStatus_t::CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
                check("timing a convolution", starved)?;
            }
        }
        let choice = choice.ok_or_else(|| {
            Error::Gpu(format!(
                "cuDNN has no algorithm for maps of {:?} and filters of {:?}",
                problem.input, problem.weights
            ))
        })?;
        self.chosen.insert(problem, choice);
        Ok(choice)
    }

    fn budget(&self, problem: Problem) -> usize {
        let tensors = [problem.input, problem.weights, problem.output];
        let values: usize = tensors
            .iter()
            .map(|dims| dims.iter().product::<usize>())
            .sum();
        BASE_WORKSPACE + 3 * values * self.precision.dtype().size_in_bytes()
    }

    /// The fastest that can run the problem within its budget, or else the one that needs least.
    unsafe fn best_of(
        &self,
        handle: cudnnHandle_t,
        problem: Problem,
        ranking: &[(Algorithm, cudnnMathType_t)],
    ) -> Result<Option<Choice>> {
        let mut large = Vec::new();
        for &(algorithm, math) in ranking {
            let Described { x, w, y, conv } = &self.describe(problem, math)?;
            let x = x.raw;
            let w = w.raw;
            let y = y.raw;
            let conv = conv.raw;
            let mut workspace = 0;
            // SAFETY: the descriptors are live, and each call writes one size.
            let status = unsafe {
                let size = &raw mut workspace;
                match algorithm {
                    Algorithm::Output(algorithm) => sys::cudnnGetConvolutionForwardWorkspaceSize(
                        handle, x, w, conv, y, algorithm, size,
                    ),
                    Algorithm::Input(algorithm) => {
                        sys::cudnnGetConvolutionBackwardDataWorkspaceSize(
                            handle, w, y, conv, x, algorithm, size,
                        )
                    }
                    Algorithm::Weights(algorithm) => {
                        sys::cudnnGetConvolutionBackwardFilterWorkspaceSize(
                            handle, x, y, conv, w, algorithm, size,
                        )
                    }
                }
            };
            let choice = Choice {
                algorithm,
                math,
                workspace,
            };
            match status {
                cudnnStatus_t::CUDNN_STATUS_SUCCESS if workspace <= self.budget(problem) => {
                    return Ok(Some(choice));
                }
                cudnnStatus_t::CUDNN_STATUS_SUCCESS => large.push(choice),
                _ => {}
            }
        }
        Ok(large.into_iter().min_by_key(|choice| choice.workspace))
    }

    /// # Safety
    /// As for [`Convolutions::choose`], which gave `choice` for `problem`. The addresses must be
    /// those of its input, weights and output, and of a workspace of the chosen size.
    pub unsafe fn run(
        &self,
        handle: cudnnHandle_t,
        problem: Problem,
        choice: Choice,
        [input, weights, output, workspace]: [*mut c_void; 4],
        add: bool,
    ) -> Result<()> {
        let Described { x, w, y, conv } = &self.describe(problem, choice.math)?;
        let x = x.raw;
        let w = w.raw;
        let y = y.raw;
        let conv = conv.raw;
        let alpha = ONE;
        let beta = blend(add);
        let size = choice.workspace;
        // SAFETY: the caller's; and the descriptors outlive the call.
        check("a convolution", unsafe {
            match choice.algorithm {
                Algorithm::Output(algorithm) => sys::cudnnConvolutionForward(
                    handle, alpha, x, input, w, weights, conv, algorithm, workspace, size, beta, y,
                    output,
                ),
                Algorithm::Input(algorithm) => sys::cudnnConvolutionBackwardData(
                    handle, alpha, w, weights, y, output, conv, algorithm, workspace, size, beta,
                    x, input,
                ),
                Algorithm::Weights(algorithm) => sys::cudnnConvolutionBackwardFilter(
                    handle, alpha, x, input, y, output, conv, algorithm, workspace, size, beta, w,
                    weights,
                ),
            }
        })
    }

    /// cuDNN runs each on the trial's memory, and blocks until it is done.
    unsafe fn time_algorithms(
        &self,
        handle: cudnnHandle_t,
        problem: Problem,
        trial: &Trial,
    ) -> Result<Ranking> {
        // By default cuDNN rounds f32 to TF32, which only FMA_MATH forbids.
        let asked = match self.precision {
            Precision::F32 => cudnnMathType_t::CUDNN_FMA_MATH,
            Precision::Tf32 => cudnnMathType_t::CUDNN_DEFAULT_MATH,
            Precision::Bf16 => cudnnMathType_t::CUDNN_TENSOR_OP_MATH,
        };
        let Described { x, w, y, conv } = &self.describe(problem, asked)?;
        let x = x.raw;
        let w = w.raw;
        let y = y.raw;
        let conv = conv.raw;
        let [input, weights, output, workspace] = trial.addresses;
        macro_rules! find {
            ($function:ident($($argument:ident),*), $result:ident, $variant:ident) => {{
                // SAFETY: 0 is a value of each of the structure's enums.
                let mut results: [sys::$result; MOST_RESULTS] = unsafe { mem::zeroed() };
                let mut count = 0;
                // SAFETY: the caller's; and it writes at most as many results as it is told.
                check(stringify!($function), unsafe {
                    sys::$function(
                        handle,
                        $($argument,)*
                        MOST_RESULTS as c_int,
                        &mut count,
                        results.as_mut_ptr(),
                        workspace,
                        trial.workspace,
                    )
                })?;
                (results.iter().take(count as usize))
                    .filter(|found| found.status == cudnnStatus_t::CUDNN_STATUS_SUCCESS)
                    .map(|found| (Algorithm::$variant(found.algo), found.mathType))
                    .collect()
            }};
        }
        let mut ranking: Ranking = match problem.product {
            Product::Output => find!(
                cudnnFindConvolutionForwardAlgorithmEx(x, input, w, weights, conv, y, output),
                cudnnConvolutionFwdAlgoPerf_t,
                Output
            ),
            Product::Input => find!(
                cudnnFindConvolutionBackwardDataAlgorithmEx(w, weights, y, output, conv, x, input),
                cudnnConvolutionBwdDataAlgoPerf_t,
                Input
            ),
            Product::Weights => find!(
                cudnnFindConvolutionBackwardFilterAlgorithmEx(
                    x, input, y, output, conv, w, weights
                ),
                cudnnConvolutionBwdFilterAlgoPerf_t,
                Weights
            ),
        };
        // cuDNN also times other math types. In f32 those may lower the precision, so their times
        // count last, and the algorithms run with the type that was asked for.
        if self.precision == Precision::F32 {
            ranking.sort_by_key(|&(_, math)| math != asked);
        }
        if self.precision != Precision::Bf16 {
            ranking.iter_mut().for_each(|(_, math)| *math = asked);
        }
        Ok(ranking)
    }

    fn describe(&self, problem: Problem, math: cudnnMathType_t) -> Result<Described> {
        let dtype = self.precision.dtype();
        Ok(Described {
            x: descriptors::map(problem.input, dtype)?,
            w: descriptors::filters(problem.weights, dtype)?,
            y: descriptors::map(problem.output, dtype)?,
            conv: descriptors::convolution(problem.weights[1], problem.stride, math)?,
        })
    }
}
