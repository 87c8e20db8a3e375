//! Rows that are all in one tensor.

use candle_core::Tensor;

use super::batches::{Batch, Batches};
use super::order::Order;
use crate::error::within;
use crate::{Error, Result};

/// Feature vectors, or any other inputs that fit in one tensor, with their labels.
#[derive(Clone, Debug)]
pub struct Features {
    inputs: Tensor,
    labels: Vec<u32>,
    order: Order,
}

impl Features {
    /// Takes inputs whose first dimension is the rows, and each row's class, counted from 0. They come
    /// in order, `batch` at a time, as suits prediction.
    pub fn new(inputs: Tensor, labels: Vec<u32>, batch: usize) -> Result<Self> {
        let rows = within("the number of rows", inputs.dim(0)?, 1..=u32::MAX as usize)?;
        if labels.len() != rows {
            let expected = format!("one for each of the {rows} rows");
            return Err(Error::setting(
                "the number of labels",
                &labels.len(),
                expected,
            ));
        }
        Ok(Self {
            inputs: inputs.detach().contiguous()?,
            labels,
            order: Order::new(rows, within("batch", batch, 1..)?),
        })
    }

    /// Gives each epoch a random order of its own, as suits training. Every batch is then full.
    #[must_use]
    pub fn shuffled(mut self, seed: u64) -> Self {
        self.order = self.order.shuffled(seed, 1);
        self
    }
}

impl Batches for Features {
    fn rows(&self) -> usize {
        self.labels.len()
    }

    fn classes(&self) -> usize {
        self.labels
            .iter()
            .max()
            .map_or(0, |&last| last as usize + 1)
    }

    fn steps_per_epoch(&self) -> usize {
        self.order.steps_per_epoch
    }

    fn batch(&mut self, step: usize) -> Result<Batch> {
        let rows = self.order.rows(step);
        let places = Tensor::from_iter(rows.iter().map(|&row| row as u32), self.inputs.device())?;
        let labels = rows.iter().map(|&row| self.labels[row]).collect();
        Ok(Batch::new(self.inputs.index_select(&places, 0)?, labels).of_rows(rows))
    }
}
