//! A built-in network as a trainer's model.

use std::collections::{BTreeMap, HashMap};

use candle_core::{Tensor, Var};
use vwci_kernels::sgd_step;
use vwci_loss::running_mean;
use vwci_models::{Draw, Mode, Network, Spec, mean_logits};

use super::batches::ImageBatches;
use super::compute::Compute;
use crate::Result;
use crate::trainer::{Model, Predictor, Step};

/// The optimiser's tensors in a checkpoint.
pub(super) const VELOCITY: &str = "optimiser.velocity";
pub(super) const AVERAGE: &str = "optimiser.average";

/// After this many batches, running statistics keep under 1% of their old values.
const SETTLING_STEPS: usize = 50;

pub(super) struct NetworkModel {
    pub network: Network,
    pub velocity: Var,
    /// The mean of the weights so far, once averaging has begun.
    average: Option<Tensor>,
    /// The same network without masks, which is made when a teacher first needs it.
    teacher: Option<Network>,
    spec: Spec,
    compute: Compute,
}

impl NetworkModel {
    pub fn new(spec: Spec, seed: u64, compute: &Compute) -> Result<Self> {
        let network = compute.network(&spec, seed)?;
        let velocity = Var::from_tensor(&network.parameters().zeros_like()?)?;
        let average = None;
        Ok(Self {
            network,
            velocity,
            average,
            teacher: None,
            spec,
            compute: compute.clone(),
        })
    }

    /// Takes the averaged weights, if there are any, and lets the batch norms get used to them.
    pub fn adopt_average(
        &mut self,
        batches: &mut ImageBatches<'_>,
        seed: u64,
        steps_done: usize,
    ) -> Result<()> {
        let Some(average) = self.average.take() else {
            return Ok(());
        };
        self.network.parameters().set(&average)?;
        for step in steps_done..steps_done + SETTLING_STEPS {
            let draw = Draw {
                seed,
                step: step as u64,
                passes: 1,
            };
            self.network
                .forward(&batches.cropped(step)?, Mode::Train, draw)?;
        }
        Ok(())
    }
}

impl Model for NetworkModel {
    fn train(&mut self, step: Step<'_>) -> Result<()> {
        let network = &mut self.network;
        let sgd = step.sgd;
        let averaged = step.averaged;
        let forward = network.forward_views(step.inputs, Mode::Train, step.draw)?;
        let by_logits = step.gradient(forward.logits())?;
        let gradient = network.backward(forward, &by_logits)?;
        network.balance_heads(&gradient)?;
        sgd_step(
            network.path(),
            network.parameters(),
            &self.velocity,
            &gradient,
            &sgd,
        )?;
        if let Some(earlier) = averaged {
            let weights = network.parameters().as_detached_tensor();
            match &mut self.average {
                Some(mean) => running_mean::join(mean, &weights, 1.0 / (earlier + 1) as f64)?,
                None => self.average = Some(weights.copy()?),
            }
        }
        Ok(())
    }

    fn predictor(&self) -> Result<Predictor<'_>> {
        let predictor = self.network.predictor()?;
        Ok(Box::new(move |images| Ok(predictor.logits(images)?)))
    }

    fn state(&self) -> Result<BTreeMap<String, Tensor>> {
        let mut state = self.network.tensors()?;
        state.insert(VELOCITY.to_owned(), self.velocity.as_detached_tensor());
        state.extend((self.average.clone()).map(|average| (AVERAGE.to_owned(), average)));
        Ok(state)
    }

    fn restore(&mut self, mut state: HashMap<String, Tensor>) -> Result<()> {
        let mut take = |name| {
            (state
                .remove(name)
                .map(|tensor| tensor.to_device(self.network.device())))
            .transpose()
        };
        let missing = || vwci_models::Error::MissingTensor(VELOCITY.to_owned());
        self.velocity.set(&take(VELOCITY)?.ok_or_else(missing)?)?;
        self.average = take(AVERAGE)?;
        Ok(self.network.load(&state)?)
    }

    fn parameter_count(&self) -> usize {
        self.network.parameter_count()
    }

    fn stays_on_device(&self) -> bool {
        self.compute.stays_on_device()
    }

    fn weights(&self) -> Result<Vec<Tensor>> {
        Ok(vec![self.network.parameters().as_detached_tensor()])
    }

    /// With the batch's own statistics, since no running ones suit a mean of weights.
    fn teacher_logits(
        &mut self,
        weights: &[Tensor],
        are_new: bool,
        inputs: &Tensor,
    ) -> Result<Tensor> {
        let teacher = match &mut self.teacher {
            Some(teacher) => teacher,
            none => {
                let unmasked = self.spec.dropout(0.0).stochastic_depth(0.0);
                let mut teacher = self
                    .compute
                    .network(&unmasked.drop_connect(0.0).input_noise(0.0), 0)?;
                // For the frozen stages.
                teacher.load(&self.network.tensors()?.into_iter().collect())?;
                none.insert(teacher)
            }
        };
        if are_new && let [parameters] = weights {
            teacher
                .parameters()
                .set(&parameters.to_device(teacher.device())?)?;
        }
        let forward = teacher.forward(inputs, Mode::Train, Draw::SINGLE)?;
        Ok(mean_logits(forward.logits())?)
    }
}
