//! What can go wrong in this crate.

use crate::check::Check;
use crate::{Path, Precision};

/// A fault in a graph, in the tensors given to it, or in the choice of kernels.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The name is not that of a [`Path`].
    #[error("unknown kernels {0:?}; choose portable, scalar, neon, avx2, avx512 or cudnn")]
    UnknownPath(String),
    /// This CPU lacks the instructions of the path.
    #[error("this CPU can't run the {0} kernels; its fastest are {best}", best = Path::fastest())]
    UnsupportedPath(Path),
    /// The name is not that of a [`Precision`].
    #[error("unknown precision {0:?}; choose f32, tf32 or bf16")]
    UnknownPrecision(String),
    /// The kernels lack the precision: see [`Path::has_precision`].
    #[error(
        "precision {precision} needs an NVIDIA GPU and a build with the cudnn kernels{}, and these are the {path} kernels; {}use --precision f32",
        if *.precision == Precision::Bf16 { ", or the avx512 kernels on a CPU that has the feature avx512_bf16" } else { "" },
        if Path::fastest().has_precision(*.precision) { "unset VWCI_KERNELS, or " } else { "" }
    )]
    UnsupportedPrecision {
        /// What was asked for.
        precision: Precision,
        /// The kernels that would run.
        path: Path,
    },
    /// The name is not that of a [`DeviceChoice`](crate::DeviceChoice).
    #[error("unknown device {0:?}; expected auto, cpu, cuda or cuda:N")]
    UnknownDevice(String),
    /// A GPU was asked of a build without the feature `cuda`.
    #[error(
        "this build has no CUDA support; make one with `cargo build --release --features cudnn`, or the same flag to `cargo install` (see docs/gpu.md), or use --device cpu"
    )]
    NoCuda,
    /// There are fewer GPUs than that.
    #[error("there is no cuda:{ordinal}: NVIDIA's driver finds {count} GPUs, numbered from 0")]
    NoSuchGpu {
        /// The GPU that was asked for.
        ordinal: usize,
        /// How many there are.
        count: usize,
    },
    /// No kernels on the device agree with the CPU.
    #[error("{device} failed its self-check: {check}; {advice}")]
    SelfCheck {
        /// The device's name.
        device: String,
        /// The first comparison that failed.
        check: Box<Check>,
        /// What to do instead.
        advice: &'static str,
    },
    /// A layer's output over all passes, or its patches, have 2³¹ values or more.
    #[error("a layer has {0} values, more than a GPU can index")]
    MapTooLarge(usize),
    /// The system refused the CPU's kernels a buffer of this many bytes.
    #[error("out of memory for {0} more bytes; lower the batch, the passes or the image size")]
    OutOfMemory(u64),
    /// NVIDIA's driver or cuDNN refused a call.
    #[error("{0}")]
    Gpu(String),
    /// The layers don't fit together.
    #[error("invalid network: {0}")]
    Graph(String),
    /// An argument has the wrong shape, type or device.
    #[error("{what}: found {found}, expected {expected}")]
    Argument {
        /// Which argument.
        what: String,
        /// What it is.
        found: String,
        /// What it must be.
        expected: String,
    },
    /// A candle operation failed.
    #[error(transparent)]
    Candle(#[from] candle_core::Error),
}

impl Error {
    pub(crate) fn argument(
        what: impl ToString,
        found: impl std::fmt::Debug,
        expected: impl ToString,
    ) -> Self {
        Self::Argument {
            what: what.to_string(),
            found: format!("{found:?}"),
            expected: expected.to_string(),
        }
    }
}

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;
