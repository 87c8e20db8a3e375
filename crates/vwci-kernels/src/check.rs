//! The outcome of comparing some kernels' results with the CPU's.

use std::fmt;

use candle_core::{Device, Tensor};

use crate::{Path, Precision};

/// The outcome of one comparison.
#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    /// What was computed.
    pub name: String,
    /// The kernels that computed it.
    pub path: Path,
    /// Their precision.
    pub precision: Precision,
    /// The largest relative distance of any result from the CPU's, or why there is none.
    pub error: Result<f64, String>,
    /// The largest that passes.
    pub tolerance: f64,
}

impl Check {
    /// Runs `compare`, which gives each result beside the expected one. Distances are Euclidean.
    pub fn run<E: ToString>(
        name: impl Into<String>,
        path: Path,
        precision: Precision,
        tolerance: f64,
        compare: impl FnOnce() -> Result<Vec<[Tensor; 2]>, E>,
    ) -> Self {
        let largest = |pairs: Vec<[Tensor; 2]>| {
            pairs
                .iter()
                .try_fold(0.0, |largest: f64, [found, expected]| {
                    let distance = distance(found, expected).map_err(|error| error.to_string())?;
                    Ok(if distance > largest || distance.is_nan() {
                        distance
                    } else {
                        largest
                    })
                })
        };
        Self {
            name: name.into(),
            path,
            precision,
            error: compare()
                .map_err(|error| error.to_string())
                .and_then(largest),
            tolerance,
        }
    }

    /// Whether the results agree. A NaN never does.
    pub fn passed(&self) -> bool {
        matches!(self.error, Ok(error) if error <= self.tolerance)
    }
}

impl fmt::Display for Check {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            name,
            path,
            precision,
            tolerance,
            ..
        } = self;
        write!(formatter, "{name} by the {path} kernels in {precision} ")?;
        match &self.error {
            Ok(error) => write!(
                formatter,
                "differs from the CPU's by {error:.1e}, where {tolerance:e} is allowed"
            ),
            Err(reason) => write!(formatter, "failed: {reason}"),
        }
    }
}

fn distance(found: &Tensor, expected: &Tensor) -> candle_core::Result<f64> {
    if found.dims() != expected.dims() {
        return Ok(f64::INFINITY);
    }
    if expected.elem_count() == 0 {
        return Ok(0.0);
    }
    let values = |tensor: &Tensor| {
        tensor
            .to_device(&Device::Cpu)?
            .flatten_all()?
            .to_vec1::<f32>()
    };
    let mut difference = 0.0;
    let mut size = 0.0;
    for (found, expected) in values(found)?.into_iter().zip(values(expected)?) {
        difference += f64::from(found - expected).powi(2);
        size += f64::from(expected).powi(2);
    }
    Ok(if difference == 0.0 {
        0.0
    } else {
        (difference / size).sqrt()
    })
}
