//! `vwci._native`, the native part of the Python package. It passes arrays to `vwci-eval` and
//! `vwci-fit`, and hands back each result's JSON, text and plots. The package in `python/` is what users call:
//!
//! ```python
//! import vwci
//!
//! # 90% sure, and right three times in four.
//! result = vwci.evaluate(probabilities=[[0.9, 0.1]] * 200, labels=[0, 0, 0, 1] * 50)
//! assert result.miscalibrated and round(result.ece, 9) == 0.15
//! ```
//!
//! Each item that Python sees is also declared in `python/vwci/_native.pyi`.
#![cfg(feature = "extension")]

mod answer;
mod apply;
mod arrays;
mod classifier;
mod command;
mod error;
mod fit;
mod fitted;
mod frame;
mod loss;
mod questions;
mod work;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        answer::Answer,
        apply::apply,
        arrays::{Rows, read, summary},
        classifier::{Classifier, Predictions},
        command::command,
        error::NoOptimum,
        fit::fit,
        fitted::{Fitted, save},
        frame::score_columns,
        loss::{held_out_temperature, reference_guide, reference_loss},
        questions::{calibrate, compare, conformal, evaluate, fit_calibrator, monitor, threshold},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    #[allow(unsafe_code)]
    fn start(_module: &pyo3::Bound<'_, pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        // SAFETY: the GIL is held, which is all that guards Python's own `os.environ` too.
        unsafe { vwci_kernels::stop_candle_threads() };
        Ok(())
    }
}
