/// The result of every fallible call in this crate.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a loss could not be computed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The logits have the wrong number of dimensions, or an empty one.
    #[error("logits have shape {0:?}; expected passes × rows × classes, none of them 0")]
    LogitsShape(Vec<usize>),
    /// The logits are integers.
    #[error("logits are {0:?}; expected floating-point numbers")]
    LogitsType(candle_core::DType),
    /// The labels are not one per row.
    #[error("labels have shape {found:?}; expected one for each of the {rows} rows")]
    LabelsShape {
        /// The labels' shape.
        found: Vec<usize>,
        /// The logits' rows.
        rows: usize,
    },
    /// The labels are not integers.
    #[error("labels are {0:?}; expected integer class indices")]
    LabelsType(candle_core::DType),
    /// A label names no class.
    #[error("row {row} has label {label}; expected 0 or more and below {classes}")]
    Label {
        /// The row, counted from 0.
        row: usize,
        /// Its label.
        label: i64,
        /// The number of classes.
        classes: usize,
    },
    /// The targets of a pull are not one distribution for each row.
    #[error("targets have shape {0:?}; expected the logits' rows × classes")]
    TargetsShape(Vec<usize>),
    /// One pass has no variance to measure.
    #[error("VWCI measures the variance between passes, so it needs at least 2; found 1")]
    OnePass,
    /// A [`MixedLabels`](crate::MixedLabels) was made for another batch.
    #[error("{found} rows have a partner; expected all {rows} rows of the logits")]
    Partners {
        /// The rows that it was made for.
        found: usize,
        /// The logits' rows.
        rows: usize,
    },
    /// A loss's setting is out of range.
    #[error("{name} is {found}; expected {expected}")]
    Setting {
        /// Which setting.
        name: &'static str,
        /// Its value.
        found: f64,
        /// Its range.
        expected: &'static str,
    },
    /// A name is not that of an [`AlphaRule`](crate::AlphaRule).
    #[error("unknown alpha rule {0:?}; expected steered, hellinger, normalized or raw")]
    UnknownAlphaRule(String),
    /// A [`Guide`](crate::Guide) was not given what it needs.
    #[error("the rule guided can't go on: {0}")]
    Unguided(&'static str),
    /// The held-out rows' logits can't be measured.
    #[error(transparent)]
    Metrics(#[from] vwci_metrics::Error),
    /// A tensor operation failed.
    #[error(transparent)]
    Candle(#[from] candle_core::Error),
}

pub(crate) fn non_negative(name: &'static str, found: f64) -> Result<f64> {
    let valid = found.is_finite() && found >= 0.0;
    checked(valid, name, found, "a finite number of 0 or more")
}

pub(crate) fn share(name: &'static str, found: f64) -> Result<f64> {
    checked((0.0..=1.0).contains(&found), name, found, "0 to 1")
}

fn checked(valid: bool, name: &'static str, found: f64, expected: &'static str) -> Result<f64> {
    if valid {
        Ok(found)
    } else {
        Err(Error::Setting {
            name,
            found,
            expected,
        })
    }
}
