//! The default rule in a candle training loop.

use candle_core::{DType, Tensor, Var};
use vwci_metrics::{Calibrator, Method, Predictions};

use crate::{Guide, Objective, Result, terms};

/// The rows that are predicted at once.
const BATCH: usize = 256;
/// With fewer mistakes, a temperature that raises the confidence is mostly luck.
const FEWEST_MISTAKES: usize = 10;

/// VWCI with the default rule, for a model whose weights are candle variables. It keeps the [`Guide`]'s
/// teacher and steers it, so a step needs only [`loss`](Self::loss).
pub struct GuidedVwci<P> {
    /// The rule's state, to save with a checkpoint.
    pub guide: Guide,
    variables: Vec<Var>,
    predict: P,
    held_out: Tensor,
    held_out_labels: Tensor,
}

impl<P: Fn(&Tensor) -> candle_core::Result<Tensor>> GuidedVwci<P> {
    /// Takes the model's named `variables`, and its function from inputs to `rows × classes` logits with the
    /// masks off. The model must not be trained on the `held_out` rows, of which a hundred or more will do.
    pub fn new(
        variables: impl IntoIterator<Item = (String, Var)>,
        predict: P,
        held_out: &Tensor,
        held_out_labels: &Tensor,
    ) -> Result<Self> {
        // By name, so that a checkpoint's teacher has the same order in another process.
        let mut named: Vec<_> = variables.into_iter().collect();
        named.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(Self {
            guide: Guide::new(held_out.dim(0)?)?,
            variables: named.into_iter().map(|(_, variable)| variable).collect(),
            predict,
            held_out: held_out.clone(),
            held_out_labels: held_out_labels.clone(),
        })
    }

    /// The loss of one step, from its `inputs` and their `passes × rows × classes` logits.
    pub fn loss(&mut self, inputs: &Tensor, logits: &Tensor, labels: &Tensor) -> Result<Tensor> {
        if self.guide.is_due() {
            self.guide
                .steer(&self.held_out_logits()?, &self.held_out_labels)?;
        }
        let weights: Vec<_> = self.variables.iter().map(Var::as_detached_tensor).collect();
        self.guide.follow(&weights)?;
        let taught = (self.guide.level() > 0.0).then(|| self.taught(inputs, &weights));
        let objective = self
            .guide
            .objective(logits, labels, taught.transpose()?.as_ref())?;
        objective.loss(logits, labels)
    }

    /// Ends the training: divides the variables of the model's `last_layer` by the held-out rows'
    /// [temperature](held_out_temperature), and gives that.
    pub fn finish<'a>(
        self,
        last_layer: impl IntoIterator<Item = &'a Tensor>,
    ) -> Result<Option<f64>> {
        let logits = self.held_out_logits()?.to_dtype(DType::F32)?;
        let (rows, classes) = logits.dims2()?;
        let labels = terms::checked_labels(&self.held_out_labels, rows, classes)?;
        let held_out =
            Predictions::from_logits(logits.flatten_all()?.to_vec1::<f32>()?, classes, &labels)?;
        let Some(temperature) = held_out_temperature(&held_out) else {
            return Ok(None);
        };
        for tensor in last_layer {
            let variable = self
                .variables
                .iter()
                .find(|variable| variable.id() == tensor.id());
            let variable = variable.ok_or(crate::Error::Unguided(
                "the last layer is not among its variables",
            ))?;
            variable.set(&(tensor.detach() / temperature)?)?;
        }
        Ok(Some(temperature))
    }

    fn held_out_logits(&self) -> Result<Tensor> {
        let batches = self
            .held_out
            .chunk(self.held_out.dim(0)?.div_ceil(BATCH), 0)?;
        let mut logits = Vec::new();
        for batch in &batches {
            logits.push((self.predict)(batch)?.detach());
        }
        Ok(Tensor::cat(&logits, 0)?)
    }

    /// Lends the variables to the teacher, and gives them their own `weights` back before any gradient is taken.
    fn taught(&self, inputs: &Tensor, weights: &[Tensor]) -> Result<Tensor> {
        let own = weights.iter().map(Tensor::force_contiguous);
        let own = own.collect::<candle_core::Result<Vec<_>>>()?;
        self.set(self.guide.teacher())?;
        let taught = (self.predict)(inputs).and_then(|logits| logits.detach().force_contiguous());
        self.set(&own)?;
        Ok(taught?)
    }

    fn set(&self, weights: &[Tensor]) -> Result<()> {
        for (variable, weights) in self.variables.iter().zip(weights) {
            variable.set(&weights.to_device(variable.device())?)?;
        }
        Ok(())
    }
}

/// The temperature that the default rule ends with. There is none if no temperature is best, or if it would
/// raise the confidence on the evidence of under ten mistakes.
pub fn held_out_temperature(held_out: &Predictions) -> Option<f64> {
    let temperature = Calibrator::fit(Method::Temperature, held_out)
        .ok()?
        .temperature()?;
    let mistakes = held_out.outcomes().iter().filter(|row| !row.is_correct());
    (temperature > 1.0 || mistakes.count() >= FEWEST_MISTAKES).then_some(temperature)
}
