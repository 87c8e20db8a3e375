//! Timing the training step, or single-shot inference, on random images.

use std::ops::Range;
use std::time::{Duration, Instant};

use candle_core::Device;
use rand::{Rng, RngCore, SeedableRng};
use rand_chacha::ChaCha8Rng;
use vwci_data::{Batcher, ImageSet, Normalization, Shape};
use vwci_files::Memory;
use vwci_models::{Network, Path as Kernels, Precision};
use vwci_run::images::to_tensor;

use super::assemble::NetworkTrainer;
use super::compute::{Compute, explain_memory, on_worker};
use super::memory;
use super::settings::Settings;
use crate::error::within;
use crate::recipe::MAX_BATCH;
use crate::{Error, Result};

const CLASSES: u32 = 100;
const CHANNELS: usize = 3;
const MAX_STEPS: usize = 10_000_000;
/// Low enough that no network diverges on random labels.
const RATE: f64 = 0.01;

/// A timing of the network that some [`Settings`] describe, on colour images of 100 classes.
#[derive(Clone, Debug)]
#[must_use]
pub struct Bench {
    settings: Settings,
    steps: usize,
    untimed: usize,
    profile: bool,
    device: Device,
    kernels: Option<Kernels>,
}

/// What a [`Bench`] measured.
#[derive(Clone, Debug)]
pub struct Timing {
    /// The network's trainable parameters.
    pub parameters: usize,
    /// The multiply-adds of one image's forward pass by direct convolution, with no block dropped.
    pub multiply_adds: u64,
    /// The images in each step.
    pub batch: usize,
    /// The timed steps, which follow the untimed ones.
    pub steps: usize,
    /// Their time in all.
    pub elapsed: Duration,
    /// The kernels that ran.
    pub kernels: Kernels,
    /// Their precision.
    pub precision: Precision,
    /// The time in each kind of layer, if it was asked for.
    pub profile: Vec<(&'static str, Duration)>,
    /// The process's resident memory before the network was made, where the system tells.
    pub idle_memory_bytes: Option<u64>,
    /// Its highest resident memory.
    pub peak_memory_bytes: Option<u64>,
}

impl Timing {
    /// Images per second. An image's passes count as one.
    pub fn images_per_second(&self) -> f64 {
        self.steps as f64 * self.batch as f64 / self.elapsed.as_secs_f64()
    }
}

impl Bench {
    /// A timing on the CPU of ten steps, after two untimed ones.
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            steps: 10,
            untimed: 2,
            profile: false,
            device: Device::Cpu,
            kernels: None,
        }
    }

    /// The number of timed steps.
    pub fn steps(mut self, steps: usize) -> Self {
        self.steps = steps;
        self
    }

    /// The number of steps before the timed ones.
    pub fn untimed(mut self, steps: usize) -> Self {
        self.untimed = steps;
        self
    }

    /// Where to compute.
    pub fn device(mut self, device: Device) -> Self {
        self.device = device;
        self
    }

    /// Whether to time each kind of layer too, which the portable kernels can't.
    pub fn profile(mut self, profile: bool) -> Self {
        self.profile = profile;
        self
    }

    /// The kernels to use. Default: those that `VWCI_KERNELS` names, else the fastest.
    pub fn kernels(mut self, kernels: Kernels) -> Self {
        self.kernels = Some(kernels);
        self
    }

    /// Times the step that [`Training`](crate::Training) runs: augmentation, forward, loss,
    /// backward and the optimiser.
    pub fn training(&self) -> Result<Timing> {
        on_worker(|| self.time_training())
            .map_err(explain_memory(&self.device, self.settings.recipe.batch()))
    }

    /// Times single-shot prediction of `batch` images, which may be one.
    pub fn inference(&self, batch: usize) -> Result<Timing> {
        on_worker(|| self.time_inference(batch)).map_err(explain_memory(&self.device, batch))
    }

    fn time_training(&self) -> Result<Timing> {
        let (mut timing, compute) = self.start(self.settings.recipe.batch())?;
        let spec = self.settings.recipe.spec(CLASSES as usize, CHANNELS)?;
        memory::check_step(&self.settings.recipe, &spec, timing.batch, &self.device)?;
        let images = random_images(&self.settings, timing.batch)?;
        let normalization = Normalization::fit(&images);
        let mut trainer = self.settings.trainer(&images, &normalization, &compute)?;
        trainer.teach_every_step()?;
        take_steps(&mut trainer, 0..self.untimed)?;
        trainer.model.network.set_profiling(self.profile);
        let start = Instant::now();
        take_steps(&mut trainer, self.untimed..self.untimed + self.steps)?;
        timing.elapsed = start.elapsed();
        Ok(self.finish(timing, &trainer.model.network))
    }

    fn time_inference(&self, batch: usize) -> Result<Timing> {
        let (mut timing, compute) = self.start(within("batch", batch, 1..=MAX_BATCH as usize)?)?;
        let spec = self.settings.recipe.spec(CLASSES as usize, CHANNELS)?;
        memory::check_inference(&self.settings.recipe, &spec, batch)?;
        let images = random_images(&self.settings, batch)?;
        let batcher = Batcher::new(&images, &Normalization::fit(&images))?;
        let images = to_tensor(batcher.batch(&(0..batch).collect::<Vec<_>>(), 0)?)?;
        let images = images.to_device(&self.device)?;
        let mut network = compute.network(&spec, self.settings.recipe.seed())?;
        // The predictor borrows the network, so the untimed steps are profiled and subtracted.
        network.set_profiling(self.profile);
        let predictor = network.predictor()?;
        let repeat = |steps| -> Result<()> {
            (0..steps).try_for_each(|_| predictor.logits(&images).map(drop))?;
            Ok(self.device.synchronize()?)
        };
        repeat(self.untimed)?;
        let untimed = network.profile();
        let start = Instant::now();
        repeat(self.steps)?;
        timing.elapsed = start.elapsed();
        let mut timing = self.finish(timing, &network);
        for (kind, time) in &mut timing.profile {
            let before = untimed.iter().find(|(other, _)| other == kind);
            *time = time.saturating_sub(before.map_or(Duration::ZERO, |&(_, time)| time));
        }
        Ok(timing)
    }

    fn start(&self, batch: usize) -> Result<(Timing, Compute)> {
        within("untimed", self.untimed, 0..=MAX_STEPS)?;
        let compute = Compute::new(
            &self.device,
            self.kernels,
            self.settings.recipe.precision().parse()?,
        )?;
        let timing = Timing {
            parameters: 0,
            multiply_adds: 0,
            batch,
            steps: within("steps", self.steps, 1..=MAX_STEPS)?,
            elapsed: Duration::ZERO,
            kernels: compute.kernels,
            precision: compute.precision,
            profile: Vec::new(),
            idle_memory_bytes: Memory::resident(),
            peak_memory_bytes: None,
        };
        Ok((timing, compute))
    }

    fn finish(&self, timing: Timing, network: &Network) -> Timing {
        let side = self.settings.recipe.image_size();
        Timing {
            parameters: network.parameter_count(),
            multiply_adds: network.multiply_adds(side, side),
            profile: network.profile(),
            peak_memory_bytes: Memory::peak_resident(),
            ..timing
        }
    }
}

/// Reads the figures as training does, and after the last step, which waits for the device.
fn take_steps(trainer: &mut NetworkTrainer<'_>, steps: Range<usize>) -> Result<()> {
    for step in steps.clone() {
        trainer.step(step, RATE)?;
        if !trainer.metrics.are_due() && step + 1 < steps.end {
            continue;
        }
        let mut losses = trainer.metrics.read()?.into_iter().map(|step| step.loss);
        if let Some(loss) = losses.find(|loss| !loss.is_finite()) {
            return Err(Error::Diverged {
                epoch: 1,
                what: format!("the loss is {loss} by step {}", step + 1),
                lr: RATE,
            });
        }
    }
    Ok(())
}

pub(crate) fn random_images(settings: &Settings, rows: usize) -> Result<ImageSet> {
    let side = settings.recipe.image_size();
    let shape = Shape::new(side, side, CHANNELS);
    let mut random = ChaCha8Rng::seed_from_u64(settings.recipe.seed());
    let mut pixels = vec![0; rows * shape.values()];
    random.fill_bytes(&mut pixels);
    let labels = (0..rows).map(|_| random.random_range(0..CLASSES)).collect();
    let names = (0..CLASSES).map(|class| class.to_string()).collect();
    Ok(ImageSet::new(shape, pixels, labels, names)?)
}
