//! What can be wrong with an input or a setting.

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a figure could not be computed. Rows and classes are counted from 0.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum Error {
    /// The input is empty.
    #[error("there are no rows to measure")]
    NoRows,
    /// Every row has the label that is to be ignored.
    #[error("no rows are left after ignoring label {label}")]
    AllRowsIgnored { label: i64 },
    /// A row must hold at least two scores.
    #[error("found {classes} score(s) per row; give one for each class, and at least 2")]
    TooFewClasses { classes: usize },
    /// The scores do not fill a whole number of rows.
    #[error("{scores} scores do not divide into rows of {classes} classes")]
    RaggedScores { scores: usize, classes: usize },
    /// Two inputs that go together have different lengths.
    #[error("found {left} {left_name} but {right} {right_name}; they must match one for one")]
    LengthMismatch {
        left: usize,
        left_name: &'static str,
        right: usize,
        right_name: &'static str,
    },
    /// A label is not the index of a class.
    #[error(
        "row index {row} has label {label}, but the classes are 0 to {}; \
         number labels from 0, or declare it as the label to ignore", classes - 1
    )]
    BadLabel {
        row: usize,
        label: i64,
        classes: usize,
    },
    /// A logit is NaN or +∞.
    #[error(
        "row index {row} has the score {value} for class {class}; scores must be finite numbers"
    )]
    BadScore {
        row: usize,
        class: usize,
        value: f64,
    },
    /// Every logit of a row is −∞.
    #[error("row index {row} has -inf for every class; at least one logit must be finite")]
    NoFiniteLogit { row: usize },
    /// A probability or confidence is not between 0 and 1.
    #[error(
        "row index {row} has the value {value}, outside [0, 1]; \
         if these are logits, give them as logits; if percentages, divide by 100"
    )]
    BadProbability { row: usize, value: f64 },
    /// A row of probabilities misses a sum of 1 by more than rounding explains.
    #[error(
        "row index {row} sums to {}, not 1; give the probability of every class, or give logits",
        (sum * 1e6).round() / 1e6
    )]
    BadRowSum { row: usize, sum: f64 },
    /// A row was asked for that is not there.
    #[error("row index {row} was asked for, but there are {rows} rows")]
    NoSuchRow { row: usize, rows: usize },
    /// The figure needs more than the top label's confidence.
    #[error(
        "{what} needs a score for every class, and these predictions hold only the top label's confidence"
    )]
    NeedsAllScores { what: &'static str },
    /// The energy score was asked of something other than logits.
    #[error(
        "the energy score needs logits, since a softmax discards it; use entropy or max-probability"
    )]
    EnergyNeedsLogits,
    /// One of a plain list of scores is NaN.
    #[error("the score at row index {row} is NaN")]
    NanScore { row: usize },
    /// Two models that are to be compared were not run on the same rows.
    #[error(
        "row index {row} has label {first} for one model and {second} for the other; a paired comparison \
         needs the same rows in the same order"
    )]
    Unpaired {
        row: usize,
        first: usize,
        second: usize,
    },
    /// NLL keeps falling as the temperature grows.
    #[error(
        "the fit has no finite optimum: the temperature grows without bound, since the scores are no better \
         than uniform; check that the labels belong to these rows and classes"
    )]
    TemperatureUnbounded,
    /// NLL keeps falling as the temperature shrinks.
    #[error(
        "the fit has no finite optimum: the temperature goes to 0, since every prediction is correct; \
         calibrate on more rows, which the model was not trained on"
    )]
    TemperatureVanishes,
    /// NLL is infinite at every temperature.
    #[error(
        "the fit has no finite optimum: {rows} row(s) give the true class a probability of 0, which no \
         temperature changes; give logits, or use the vector or isotonic method"
    )]
    ImpossibleLabels { rows: usize },
    /// An optimiser gave up.
    #[error("the fit did not converge in {steps} steps; use a simpler method or a larger penalty")]
    NotConverged { steps: usize },
    /// A calibrator could not be fitted without one fold, which is counted from 0.
    #[error("without fold {} of {folds}, {cause}", fold + 1)]
    Fold {
        fold: usize,
        folds: usize,
        cause: Box<Error>,
    },
    /// A stored calibrator, conformal predictor or rule is malformed.
    #[error("not a valid {what}: {reason}; give a file that `vwci {command}` wrote")]
    BadStored {
        what: &'static str,
        command: &'static str,
        reason: String,
    },
    /// One of those has a format version that this release does not know.
    #[error(
        "the {what} has format version {found}, and this release reads version {supported}; upgrade vwci"
    )]
    UnknownVersion {
        what: &'static str,
        found: u64,
        supported: u64,
    },
    /// The classes are in another order than when the calibrator was fitted.
    #[error(
        "class {name:?} has index {found} here, but had index {expected} in the rows that were fitted or \
         measured; put the columns in the same order"
    )]
    ClassOrder {
        name: String,
        expected: usize,
        found: usize,
    },
    /// A name is not one of those on offer.
    #[error("there is no {what} called {found:?}; choose from {choices}")]
    UnknownName {
        what: &'static str,
        found: String,
        choices: String,
    },
    /// A setting is out of its range.
    #[error("{name} is {value}, but must be {expected}")]
    BadSetting {
        name: &'static str,
        value: f64,
        expected: String,
    },
    /// The classes are not those that were expected.
    #[error(
        "there is a class {found:?} where {expected:?} was expected; give the same model's scores, under the \
         same class names"
    )]
    OtherClass { found: String, expected: String },
    /// A weight is negative or not finite.
    #[error("row index {row} has the weight {weight}; weights must be finite numbers, 0 or more")]
    BadWeight { row: usize, weight: f64 },
    /// Every row has a weight of 0.
    #[error("every weight is 0; at least one row must count")]
    NoWeight,
    /// A guarantee was asked of weighted rows.
    #[error("{what} needs rows that count alike; leave out the weights")]
    Weighted { what: &'static str },
}

impl Error {
    /// The index of the input row at fault, for a reader that wants to name a line of its file.
    pub fn row(&self) -> Option<usize> {
        self.clone().row_mut().copied()
    }

    pub(crate) fn row_mut(&mut self) -> Option<&mut usize> {
        match self {
            Self::BadLabel { row, .. }
            | Self::BadScore { row, .. }
            | Self::NoFiniteLogit { row }
            | Self::BadProbability { row, .. }
            | Self::BadRowSum { row, .. } => Some(row),
            _ => None,
        }
    }
}

/// Refuses a setting unless it is `valid`.
pub(crate) fn check_setting(
    valid: bool,
    name: &'static str,
    value: f64,
    expected: impl std::fmt::Display,
) -> Result<()> {
    if valid {
        return Ok(());
    }
    let expected = expected.to_string();
    Err(Error::BadSetting {
        name,
        value,
        expected,
    })
}

/// Refuses two counts, each with its plural noun, unless they are equal.
pub(crate) fn check_lengths(
    left: usize,
    left_name: &'static str,
    right: usize,
    right_name: &'static str,
) -> Result<()> {
    if left == right {
        return Ok(());
    }
    Err(Error::LengthMismatch {
        left,
        left_name,
        right,
        right_name,
    })
}

pub(crate) fn check_no_nan(scores: &[f64]) -> Result<()> {
    match scores.iter().position(|score| score.is_nan()) {
        Some(row) => Err(Error::NanScore { row }),
        None => Ok(()),
    }
}

/// The one of `choices` that is called `text`, in any letter case.
pub(crate) fn find_by_name<T: Copy>(
    what: &'static str,
    text: &str,
    choices: &[T],
    name: fn(T) -> &'static str,
) -> Result<T> {
    let found = choices
        .iter()
        .find(|&&choice| name(choice).eq_ignore_ascii_case(text));
    found.copied().ok_or_else(|| Error::UnknownName {
        what,
        found: text.to_owned(),
        choices: choices
            .iter()
            .copied()
            .map(name)
            .collect::<Vec<_>>()
            .join(", "),
    })
}
