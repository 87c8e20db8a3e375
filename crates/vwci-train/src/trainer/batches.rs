//! Where a trainer's rows come from.

use std::sync::Arc;

use candle_core::Tensor;
use vwci_loss::{MixedLabels, Mixup};

use crate::Result;
use crate::recipe::SharedObjective;

/// Labelled rows, a batch at a time.
///
/// One epoch of a source that is only predicted, such as validation rows, must hold each row once.
pub trait Batches {
    /// How many rows there are.
    fn rows(&self) -> usize;

    /// How many classes there are.
    fn classes(&self) -> usize;

    /// How many batches make an epoch.
    fn steps_per_epoch(&self) -> usize;

    /// The batch of a step, counted from 0 through all epochs. It must depend on `step` alone, or a
    /// resumed run won't see what it would have seen.
    fn batch(&mut self, step: usize) -> Result<Batch>;
}

/// The inputs and labels of one step.
#[derive(Clone, Debug)]
pub struct Batch {
    /// One tensor for all passes, or one for each.
    pub(crate) inputs: Vec<Tensor>,
    pub(crate) labels: Vec<u32>,
    /// The rows' places in their source.
    pub(crate) rows: Option<Vec<usize>>,
    pub(crate) mixed: Option<Mixed>,
}

impl Batch {
    /// Takes inputs whose first dimension is the rows, and each row's class.
    pub fn new(inputs: Tensor, labels: Vec<u32>) -> Self {
        let inputs = vec![inputs];
        let mixed = None;
        Self {
            inputs,
            labels,
            rows: None,
            mixed,
        }
    }

    /// Says which of the source's rows these are, counted from 0. Only the rule `steered` needs that to pull
    /// each towards its past predictions, and otherwise pulls towards the uniform distribution.
    #[must_use]
    pub fn of_rows(mut self, rows: &[usize]) -> Self {
        self.rows = Some(rows.to_vec());
        self
    }
}

/// How a batch's inputs were mixed, which their labels must follow.
#[derive(Clone, Debug)]
pub(crate) enum Mixed {
    /// Each row with a partner, in a share of its own.
    Rows(MixedLabels),
    /// Each row with the one before it, all keeping this share.
    Batch(f64),
}

impl Mixed {
    pub fn objective(self, unmixed: SharedObjective) -> Result<SharedObjective> {
        Ok(match self {
            Self::Rows(labels) => Arc::new(labels),
            Self::Batch(own_share) => Arc::new(Mixup::new(unmixed, own_share)?),
        })
    }
}
