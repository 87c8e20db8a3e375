//! What a trainer asks of a model.

use std::collections::{BTreeMap, HashMap};

use candle_core::{Device, Tensor};
use vwci_kernels::{Draw, SgdStep};

use crate::Result;

/// Gives a batch's single-shot logits, with the masks off: rows × classes, in f32.
pub type Predictor<'a> = Box<dyn Fn(&Tensor) -> Result<Tensor> + 'a>;

/// A model with its optimiser. [`CandleModel`](super::CandleModel) makes one of any candle function.
pub trait Model {
    /// Makes the step's passes, asks [`Step::gradient`] once for the loss's gradient by their logits,
    /// and moves the weights down it. To resume exactly, draw all randomness from [`Step::draw`].
    fn train(&mut self, step: Step<'_>) -> Result<()>;

    /// Prepares to predict any number of batches with the weights as they are.
    fn predictor(&self) -> Result<Predictor<'_>>;

    /// All that a checkpoint must hold, the optimiser's state included, as f32 tensors.
    fn state(&self) -> Result<BTreeMap<String, Tensor>>;

    /// Takes back what [`Model::state`] gave, on the CPU.
    fn restore(&mut self, state: HashMap<String, Tensor>) -> Result<()>;

    /// How many numbers are trained.
    fn parameter_count(&self) -> usize;

    /// Whether reading a step's loss would make the host wait, as on a GPU. It is then read every
    /// 50 steps, and an epoch that ends within 30 seconds of a checkpoint gets none.
    fn stays_on_device(&self) -> bool {
        false
    }

    /// What the teacher of the rule `guided` is the mean of.
    fn weights(&self) -> Result<Vec<Tensor>> {
        Ok(self.state()?.into_values().collect())
    }

    /// The logits of `inputs` under the teacher's `weights`, with the masks off. `are_new` is false if
    /// they are those of the last call. The model must end as it was.
    fn teacher_logits(
        &mut self,
        weights: &[Tensor],
        are_new: bool,
        inputs: &Tensor,
    ) -> Result<Tensor> {
        let _ = are_new;
        let copy = |tensor: &Tensor| tensor.to_device(&Device::Cpu)?.force_contiguous();
        let mut own = HashMap::new();
        let mut lent = HashMap::new();
        for ((name, tensor), weights) in self.state()?.into_iter().zip(weights) {
            own.insert(name.clone(), copy(&tensor)?);
            lent.insert(name, copy(weights)?);
        }
        self.restore(lent)?;
        let logits = self.predictor().and_then(|predict| predict(inputs));
        self.restore(own)?;
        logits
    }
}

/// One step of training.
pub struct Step<'a> {
    /// The batch: one tensor for all passes, or one for each.
    pub inputs: &'a [Tensor],
    /// The number of passes, and the seed and step that decide their masks.
    pub draw: Draw,
    /// This step's learning rate, with the recipe's momentum and weight decay.
    pub sgd: SgdStep,
    /// How many earlier steps' weights have been averaged, once averaging has begun.
    pub(crate) averaged: Option<usize>,
    pub(super) loss: &'a mut dyn FnMut(&Tensor) -> Result<Tensor>,
}

impl Step<'_> {
    /// The loss's gradient by passes × rows × classes logits, in their shape.
    pub fn gradient(self, logits: &Tensor) -> Result<Tensor> {
        (self.loss)(&logits.detach())
    }
}
