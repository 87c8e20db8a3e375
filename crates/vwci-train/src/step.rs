//! One training step, which both training and the benchmark run, and single-shot prediction.

use std::sync::Arc;

use candle_core::{Tensor, Var};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rand_distr::{Beta, Distribution};
use vwci_data::{Batcher, ImageSet, Normalization};
use vwci_kernels::{SgdStep, sgd_step};
use vwci_loss::Mixup;
use vwci_models::{Draw, Mode, Network};

use crate::compute::Compute;
use crate::data::{Order, to_tensor};
use crate::figures::Figures;
use crate::loss::Shared;
use crate::resident::Resident;
use crate::steering::Steering;
use crate::views::Seen;
use crate::{Result, Settings, memory, running_mean};

/// After this many batches, running statistics keep under 1% of their old values.
const SETTLING_STEPS: usize = 50;

/// A network with everything that its next step needs.
pub(crate) struct Learner<'a> {
    pub network: Network,
    pub velocity: Var,
    /// The mean of the weights so far, once averaging has begun.
    pub average: Option<Tensor>,
    pub steering: Option<Steering<'a>>,
    pub order: Order,
    pub figures: Figures,
    batcher: Batcher<'a>,
    labels: &'a [u32],
    resident: Option<Resident>,
    settings: &'a Settings,
}

impl<'a> Learner<'a> {
    pub fn new(
        settings: &'a Settings,
        images: &'a ImageSet,
        normalization: &Normalization,
        compute: Compute,
    ) -> Result<Self> {
        let order = Order::new(
            images.len(),
            settings.batch,
            settings.repeats,
            settings.seed,
        );
        let spec = settings
            .network
            .spec(images.classes(), images.shape().channels);
        memory::check_step(settings, &spec, order.batch, &compute.device)?;
        let network = compute.network(&spec, settings.seed)?;
        let batcher = Batcher::new(images, normalization)?;
        let batcher = batcher.augment(settings.data.augmentation, settings.seed)?;
        // Resized crops are made on the host.
        let resident = match compute.stays_on_device() && batcher.placements(1, 0).is_some() {
            true => Resident::new(images, normalization, &compute.device)?,
            false => None,
        };
        Ok(Self {
            velocity: Var::from_tensor(&network.parameters().zeros_like()?)?,
            network,
            average: None,
            steering: None,
            order,
            figures: Figures::new(compute.stays_on_device()),
            batcher,
            labels: images.labels(),
            resident,
            settings,
        })
    }

    /// Makes the batch of `step`, and moves the weights down its gradient. It reads nothing back
    /// from a GPU, except to steer, so that may still be at work when it returns.
    pub fn step(&mut self, step: usize, rate: f64) -> Result<()> {
        let Seen {
            images: mut views,
            labels,
            mixes,
        } = self.seen(step)?;
        let mut objective: Shared = match &self.steering {
            Some(steering) => Arc::new(steering.objective),
            None => self.settings.loss.objective(mixes.as_deref())?,
        };
        if let Some(mixup) = self.mixup(step, &objective)? {
            let blended = views.iter().map(|images| mixup.blend(images));
            views = blended.collect::<Result<_, _>>()?;
            objective = Arc::new(mixup);
        }
        let draw = self.draw(step, self.settings.loss.passes);
        let forward = self.network.forward_views(&views, Mode::Train, draw)?;
        let by_logits = (self.figures).evaluate(&*objective, forward.logits(), &labels)?;
        let gradient = self.network.backward(forward, &by_logits)?;
        let sgd = SgdStep {
            rate: rate as f32,
            ..self.settings.sgd
        };
        let (kernels, parameters) = (self.network.path(), self.network.parameters());
        sgd_step(kernels, parameters, &self.velocity, &gradient, &sgd)?;
        self.join_average(step)?;
        self.steer(step + 1)
    }

    fn steer(&mut self, steps_done: usize) -> Result<()> {
        let is_due = |steering: &mut Steering| steering.is_due(steps_done, self.order.batch);
        if let Some(mut steering) = self.steering.take_if(is_due) {
            steering.steer(self.predict(steering.images, steering.normalization)?)?;
            self.steering = Some(steering);
        }
        Ok(())
    }

    /// Takes the averaged weights, if there are any, and lets the batch norms get used to them.
    pub fn adopt_average(&mut self, steps_done: usize) -> Result<()> {
        let Some(average) = self.average.take() else {
            return Ok(());
        };
        self.network.parameters().set(&average)?;
        for step in steps_done..steps_done + SETTLING_STEPS {
            let ((images, _), draw) = (self.batch(step)?, self.draw(step, 1));
            self.network.forward(&images, Mode::Train, draw)?;
        }
        Ok(())
    }

    fn join_average(&mut self, step: usize) -> Result<()> {
        let first = (self.settings.schedule).first_averaged(self.order.steps_per_epoch);
        if let Some(earlier) = first.and_then(|first| step.checked_sub(first)) {
            let weights = self.network.parameters().as_detached_tensor();
            match &mut self.average {
                Some(mean) => running_mean::join(mean, &weights, earlier)?,
                None => self.average = Some(weights.copy()?),
            }
        }
        Ok(())
    }

    fn draw(&self, step: usize, passes: usize) -> Draw {
        Draw {
            seed: self.settings.seed,
            step: step as u64,
            passes,
        }
    }

    fn mixup(&self, step: usize, objective: &Shared) -> Result<Option<Mixup<Shared>>> {
        const PURPOSE: u64 = u64::from_le_bytes(*b"vwcimixu");
        let loss = &self.settings.loss;
        // A setting of 0 makes no distribution.
        let Ok(shares) = Beta::new(loss.mixup, loss.mixup) else {
            return Ok(None);
        };
        let mut random = ChaCha8Rng::seed_from_u64(self.settings.seed ^ PURPOSE);
        random.set_stream(step as u64);
        let share: f64 = shares.sample(&mut random);
        // An image stays mostly itself, so that the training accuracy keeps its meaning.
        Ok(Some(Mixup::new(
            Arc::clone(objective),
            share.max(1.0 - share),
        )?))
    }

    fn seen(&mut self, step: usize) -> Result<Seen> {
        let views = self.settings.loss.views;
        if !views.are_plain() {
            let rows = self.order.rows(step);
            return views.make(&self.batcher, rows, self.settings.seed, step as u64);
        }
        let (images, labels) = self.batch(step)?;
        Ok(Seen {
            images: vec![images],
            labels,
            mixes: None,
        })
    }

    fn batch(&mut self, step: usize) -> Result<(Tensor, Vec<u32>)> {
        let rows = self.order.rows(step);
        if let Some(resident) = &self.resident
            && let Some(placements) = self.batcher.placements(rows.len(), step as u64)
        {
            let labels = rows.iter().map(|&row| self.labels[row]).collect();
            return Ok((resident.batch(rows, &placements)?, labels));
        }
        to_tensor(self.batcher.batch(rows, step as u64)?)
    }

    /// Single-shot logits, rows × classes, in batches no larger than a step's.
    pub fn predict(&self, images: &ImageSet, normalization: &Normalization) -> Result<Vec<f32>> {
        let batcher = Batcher::new(images, normalization)?;
        let predictor = self.network.predictor()?;
        let rows: Vec<usize> = (0..images.len()).collect();
        let mut logits = Vec::with_capacity(images.len() * images.classes());
        for rows in rows.chunks(self.order.batch) {
            let (batch, _) = to_tensor(batcher.batch(rows, 0)?)?;
            logits.extend(predictor.logits(&batch)?.flatten_all()?.to_vec1::<f32>()?);
        }
        Ok(logits)
    }
}

/// Runs `work` on one of rayon's threads, from where a parallel layer starts without waking and
/// waiting for another thread.
pub(crate) fn on_worker<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    rayon::scope(|_| work())
}

#[cfg(test)]
mod tests {
    use candle_core::Device;
    use vwci_data::Shape;
    use vwci_kernels::Precision;

    use super::*;
    use crate::Recipe;

    #[test]
    fn the_average_is_the_mean_of_the_last_steps_weights() -> Result<()> {
        let recipe =
            "loss = 'ce'\nwidth = 0.05\nimage-size = 8\nbatch = 4\nepochs = 4\naverage = 0.75";
        let settings = Recipe::from_toml(recipe)?.check()?;
        let names = vec!["a".to_owned(), "b".to_owned()];
        let images = ImageSet::new(
            Shape::new(8, 8, 1),
            (0..=255).collect(),
            vec![0, 1, 0, 1],
            names,
        )?;
        let compute = Compute::new(&Device::Cpu, None, Precision::F32)?;
        let mut learner = Learner::new(&settings, &images, &Normalization::fit(&images), compute)?;
        let mut weights = Vec::new();
        for step in 0..4 {
            learner.step(step, 0.1)?;
            weights.push(learner.network.parameters().as_detached_tensor().copy()?);
        }
        learner.adopt_average(4)?;
        let gap = |other: &Tensor| {
            (learner.network.parameters().as_tensor() - other)?
                .abs()?
                .max(0)?
                .to_scalar::<f32>()
        };
        assert!(gap(&Tensor::stack(&weights[1..], 0)?.mean(0)?)? < 1e-5);
        assert!(gap(&weights[3])? > 1e-3);
        Ok(())
    }
}
