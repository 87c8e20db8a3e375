//! The settings that decide a network's shape.

use vwci_kernels::{Builder, Graph};

use crate::heads::Heads;
use crate::noise::Noise;
use crate::{Architecture, Error, MasksFrom, Result, Stem};

const MOST_WIDTH: f64 = 16.0;
const MOST_HEADS: usize = 64;

/// An architecture at a size. Checked by [`Network::new`](crate::Network::new).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spec {
    architecture: Architecture,
    classes: usize,
    channels: usize,
    width: f64,
    pub(crate) noise: Noise,
    pub(crate) heads: Heads,
    pub(crate) stem: Stem,
    pub(crate) freeze: usize,
    /// A ResNet then gives the mean of every stage's channels, in place of logits.
    pub(crate) stage_means: bool,
}

impl Spec {
    /// Full width, colour images and the architecture's own noise.
    pub fn new(architecture: Architecture, classes: usize) -> Self {
        Self {
            architecture,
            classes,
            channels: 3,
            width: 1.0,
            noise: Noise::default(),
            heads: Heads(1),
            stem: Stem::Small,
            freeze: 0,
            stage_means: false,
        }
        .noise(architecture.default_noise())
    }

    /// Sets how many classes there are.
    pub fn classes(self, classes: usize) -> Self {
        Self { classes, ..self }
    }

    /// Multiplies every layer's channels by `width`, which is above 0 and at most 16.
    pub fn width(self, width: f64) -> Self {
        Self { width, ..self }
    }

    /// Sets how many channels the images have.
    pub fn channels(self, channels: usize) -> Self {
        Self { channels, ..self }
    }

    /// Sets the rate of the architecture's own kind of noise: [`Spec::stochastic_depth`] for a
    /// ResNet, and [`Spec::dropout`] for the others. Every rate is at least 0 and below 1.
    pub fn noise(self, rate: f64) -> Self {
        match self.architecture.is_resnet() {
            true => self.stochastic_depth(rate),
            false => self.dropout(rate),
        }
    }

    /// Sets the rate at which units are dropped. A ResNet drops them between a block's convolutions.
    pub fn dropout(mut self, rate: f64) -> Self {
        self.noise.dropout = rate;
        self
    }

    /// Sets the chance that the last residual branch is dropped, which earlier ones rise to linearly.
    pub fn stochastic_depth(mut self, rate: f64) -> Self {
        self.noise.stochastic_depth = rate;
        self
    }

    /// Whether stochastic depth draws for each example. By default it draws for the whole batch,
    /// and never computes a dropped branch.
    pub fn depth_per_example(mut self, per_example: bool) -> Self {
        self.noise.depth_per_example = per_example;
        self
    }

    /// Sets where dropout and stochastic depth begin.
    pub fn masks_from(mut self, place: MasksFrom) -> Self {
        self.noise.masks_from = place;
        self
    }

    /// Sets the rate at which the weights of trained convolutions and linear layers are dropped, with
    /// one mask for each pass.
    pub fn drop_connect(mut self, rate: f64) -> Self {
        self.noise.drop_connect = rate;
        self
    }

    /// Sets the standard deviation of the normal noise that each pass adds to the images.
    pub fn input_noise(mut self, deviation: f64) -> Self {
        self.noise.input = deviation;
        self
    }

    /// Makes the classifier a stochastic branch ensemble of up to 64 heads. Each training step has the
    /// logits of a random half of them, which count as passes. They predict by their mean.
    pub fn heads(mut self, heads: usize) -> Self {
        self.heads = Heads(heads);
        self
    }

    /// How many sets of logits each pass gives in training.
    pub fn trained_heads(&self) -> usize {
        self.heads.trained_at_once()
    }

    /// Whether each pass runs alone and whole, as DropConnect and input noise need.
    pub fn separates_passes(&self) -> bool {
        self.noise.separates_passes()
    }

    /// Sets the first layers of a ResNet.
    pub fn stem(self, stem: Stem) -> Self {
        Self { stem, ..self }
    }

    /// Fixes the stem and the first `stages` of a ResNet's four. They keep their weights and running
    /// statistics, have no masks, and run once for all passes.
    pub fn freeze(self, stages: usize) -> Self {
        Self {
            freeze: stages,
            ..self
        }
    }

    /// The layers, without any weights: cheap even for a network too large to make.
    pub fn graph(&self) -> Result<Graph> {
        let rate = |name, rate: f64| {
            let valid = (0.0..1.0).contains(&(rate as f32));
            (name, rate, valid, "at least 0 and below 1")
        };
        let checks = [
            (
                "width",
                self.width,
                self.width > 0.0 && self.width <= MOST_WIDTH,
                "above 0 and at most 16",
            ),
            rate("the rate of dropout", self.noise.dropout),
            rate("the rate of stochastic depth", self.noise.stochastic_depth),
            rate("the rate of DropConnect", self.noise.drop_connect),
            (
                "the input noise",
                self.noise.input,
                (0.0..=10.0).contains(&self.noise.input),
                "from 0 to 10",
            ),
            (
                "heads",
                self.heads.0 as f64,
                (1..=MOST_HEADS).contains(&self.heads.0),
                "from 1 to 64",
            ),
            (
                "the number of classes",
                self.classes as f64,
                self.classes >= 2,
                "at least 2",
            ),
            (
                "the number of channels",
                self.channels as f64,
                self.channels >= 1,
                "at least 1",
            ),
            ("freeze", self.freeze as f64, self.freeze <= 4, "at most 4"),
        ];
        if let Some((name, found, _, expected)) = checks.into_iter().find(|check| !check.2) {
            return Err(Error::Setting {
                name,
                found,
                expected,
            });
        }
        let asked = [
            ("stem", self.stem != Stem::Small),
            ("freeze", self.freeze > 0),
        ];
        if let Some((setting, _)) = asked.into_iter().find(|&(_, asked)| asked)
            && !self.architecture.is_resnet()
        {
            return Err(Error::OnlyResNets(setting, self.architecture));
        }
        if self.noise.stochastic_depth > 0.0 && !self.architecture.is_residual() {
            return Err(Error::NoBranches(self.architecture));
        }
        let (mut net, images) = Builder::new(self.channels);
        let features = self.architecture.features(&mut net, images, self);
        if self.stage_means {
            return Ok(net.finish(features)?);
        }
        let logits = self.heads.build(&mut net, features, self.classes);
        Ok(net.finish(logits)?)
    }

    /// A layer's channels at this width. Halves go to the even side, as in Python.
    pub(crate) fn scaled(&self, channels: usize) -> usize {
        ((channels as f64 * self.width).round_ties_even() as usize).max(1)
    }
}
