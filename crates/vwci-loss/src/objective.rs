use std::sync::Arc;

use candle_core::{DType, Tensor, Var};

use crate::Result;

/// A training loss over the logits of one or more stochastic passes.
///
/// `logits` is `passes × rows × classes`, of any floating-point type and on any device. `labels`
/// holds one integer class index for each row.
pub trait Objective: Send + Sync {
    /// The mean loss over the rows, as a scalar in candle's autograd graph.
    fn loss(&self, logits: &Tensor, labels: &Tensor) -> Result<Tensor>;

    /// The same loss with its gradient in the logits, for a network with its own backward pass.
    ///
    /// This differentiates [`loss`](Self::loss). Cross-entropy, CI, VWCI and the importance-weighted loss
    /// use a closed form instead, computed on the host in `f32`, which builds no graph.
    fn evaluate(&self, logits: &Tensor, labels: &Tensor) -> Result<Evaluation> {
        self.evaluate_on_device(logits, labels)?.read()
    }

    /// Like [`evaluate`](Self::evaluate), but all of it stays on the logits' device, so that a GPU
    /// is not waited for. Give `labels` on the CPU, where they are checked.
    fn evaluate_on_device(&self, logits: &Tensor, labels: &Tensor) -> Result<DeviceEvaluation> {
        DeviceEvaluation::of(logits, |logits| self.loss(logits, labels))
    }
}

impl<O: Objective + ?Sized> Objective for Arc<O> {
    fn loss(&self, logits: &Tensor, labels: &Tensor) -> Result<Tensor> {
        O::loss(self, logits, labels)
    }

    fn evaluate(&self, logits: &Tensor, labels: &Tensor) -> Result<Evaluation> {
        O::evaluate(self, logits, labels)
    }

    fn evaluate_on_device(&self, logits: &Tensor, labels: &Tensor) -> Result<DeviceEvaluation> {
        O::evaluate_on_device(self, logits, labels)
    }
}

/// A loss and its gradient as tensors, outside candle's autograd.
#[derive(Clone, Debug)]
pub struct DeviceEvaluation {
    /// The mean loss over the rows, as a scalar.
    pub loss: Tensor,
    /// Its gradient, with the logits' shape, type and device.
    pub gradient: Tensor,
    /// The mean α over the rows, as a scalar, for an objective that has one.
    pub mean_alpha: Option<Tensor>,
}

impl DeviceEvaluation {
    /// Differentiates `loss` at `logits`. The result has no α.
    pub fn of(logits: &Tensor, loss: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Self> {
        let logits = Var::from_tensor(&logits.detach())?;
        let loss = loss(&logits)?;
        let gradient = match loss.backward()?.remove(&logits) {
            Some(gradient) => gradient.detach(),
            None => logits.zeros_like()?,
        };
        Ok(Self {
            loss: loss.detach(),
            gradient,
            mean_alpha: None,
        })
    }

    pub(crate) fn read(self) -> Result<Evaluation> {
        let number = |scalar: Tensor| scalar.to_dtype(DType::F64)?.to_scalar::<f64>();
        Ok(Evaluation {
            loss: number(self.loss)?,
            gradient: self.gradient,
            mean_alpha: self.mean_alpha.map(number).transpose()?,
        })
    }
}

/// A loss and its gradient.
#[derive(Clone, Debug)]
pub struct Evaluation {
    /// The mean loss over the rows.
    pub loss: f64,
    /// Its gradient, with the logits' shape, type and device.
    pub gradient: Tensor,
    /// The mean α over the rows, for an objective that has one.
    pub mean_alpha: Option<f64>,
}

impl Evaluation {
    /// An evaluation with no α.
    pub fn new(loss: f64, gradient: Tensor) -> Self {
        Self {
            loss,
            gradient,
            mean_alpha: None,
        }
    }
}
