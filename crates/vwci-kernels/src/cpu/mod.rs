//! The tuned CPU paths.
//!
//! [`plan`] turns a graph into stages, and [`forward`] and [`backward`] run them. Maps are channels
//! last. A stage sees its maps only a row at a time, through a [`stream::Source`] and a
//! [`stream::Sink`], which apply batch norm, ReLU and dropout on the way: those layers never get a
//! sweep over memory, or a buffer, of their own.
//!
//! Every SIMD kernel checks its bounds on entry, through [`rows::Rows`]. The types can't check that
//! tasks which run at once write to different rows or channels, so each stage vouches for that where
//! it calls [`Context::split_writing`].

mod arena;
mod backward;
mod bf16;
mod buffer;
mod context;
mod conv;
mod direct;
mod elementwise;
mod executor;
mod filter;
mod footprint;
mod forward;
mod gemm;
mod int8;
mod nearest;
mod overlapping_pool;
mod packed;
mod patches;
mod peak;
mod plan;
mod pool;
mod product;
mod row_kernels;
mod rows;
mod simd;
mod sparse;
mod stored;
mod stream;
mod sum;
mod tiles;
mod token_kernels;
mod transformer;
mod winograd;

pub(crate) use context::Shape;
use context::{Context, PRODUCTS_PER_VALUE, pieces};
pub(crate) use conv::PackedWeights;
pub(crate) use elementwise::sgd_step;
pub(crate) use executor::Executor;
pub(crate) use forward::{Inputs, Output, Tape};
pub use nearest::{Nearest, Points};
pub use peak::fma_peak_gflops;
pub(crate) use simd::Isa;
pub(crate) use transformer::PackedTransformer;
