//! The settings that decide a network's shape.

use vwci_kernels::{Builder, Graph};

use crate::heads::Heads;
use crate::trunk::Trunk;
use crate::{Architecture, Error, MasksFrom, Result, Stem};

const MOST_WIDTH: f64 = 16.0;
const MOST_HEADS: usize = 64;

/// An architecture at a size. Checked by [`Network::new`](crate::Network::new).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spec {
    architecture: Architecture,
    classes: usize,
    channels: usize,
    pub(crate) trunk: Trunk,
    pub(crate) heads: Heads,
}

impl Spec {
    /// Full width, colour images and the architecture's own noise.
    pub fn new(architecture: Architecture, classes: usize) -> Self {
        Self {
            architecture,
            classes,
            channels: 3,
            trunk: Trunk::default(),
            heads: Heads(1),
        }
        .noise(architecture.default_noise())
    }

    /// Sets how many classes there are.
    pub fn classes(self, classes: usize) -> Self {
        Self { classes, ..self }
    }

    /// Multiplies every layer's channels by `width`, which is above 0 and at most 16.
    pub fn width(mut self, width: f64) -> Self {
        self.trunk.width = width;
        self
    }

    /// Sets how many channels the images have.
    pub fn channels(self, channels: usize) -> Self {
        Self { channels, ..self }
    }

    /// Sets the rate of the architecture's own kind of noise: [`Spec::stochastic_depth`] for a
    /// ResNet, and [`Spec::dropout`] for the others. Every rate is at least 0 and below 1.
    pub fn noise(self, rate: f64) -> Self {
        if self.architecture.is_resnet() {
            self.stochastic_depth(rate)
        } else {
            self.dropout(rate)
        }
    }

    /// Sets the rate at which units are dropped. A ResNet drops them between a block's convolutions.
    pub fn dropout(mut self, rate: f64) -> Self {
        self.trunk.noise.dropout = rate;
        self
    }

    /// Sets the chance that the last residual branch is dropped, which earlier ones rise to linearly.
    pub fn stochastic_depth(mut self, rate: f64) -> Self {
        self.trunk.noise.stochastic_depth = rate;
        self
    }

    /// Whether stochastic depth draws for each example. By default it draws for the whole batch,
    /// and never computes a dropped branch.
    pub fn depth_per_example(mut self, per_example: bool) -> Self {
        self.trunk.noise.depth_per_example = per_example;
        self
    }

    /// Sets where dropout and stochastic depth begin.
    pub fn masks_from(mut self, place: MasksFrom) -> Self {
        self.trunk.noise.masks_from = place;
        self
    }

    /// Sets the rate at which the weights of trained convolutions and linear layers are dropped, with
    /// one mask for each pass.
    pub fn drop_connect(mut self, rate: f64) -> Self {
        self.trunk.noise.drop_connect = rate;
        self
    }

    /// Sets the standard deviation of the normal noise that each pass adds to the images.
    pub fn input_noise(mut self, deviation: f64) -> Self {
        self.trunk.noise.input = deviation;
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
        self.trunk.noise.separates_passes()
    }

    /// Sets the first layers of a ResNet.
    pub fn stem(mut self, stem: Stem) -> Self {
        self.trunk.stem = stem;
        self
    }

    /// Fixes the stem and the first `stages` of a ResNet's four. They keep their weights and running
    /// statistics, have no masks, and run once for all passes.
    pub fn freeze(mut self, stages: usize) -> Self {
        self.trunk.freeze = stages;
        self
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
                self.trunk.width,
                self.trunk.width > 0.0 && self.trunk.width <= MOST_WIDTH,
                "above 0 and at most 16",
            ),
            rate("the rate of dropout", self.trunk.noise.dropout),
            rate(
                "the rate of stochastic depth",
                self.trunk.noise.stochastic_depth,
            ),
            rate("the rate of DropConnect", self.trunk.noise.drop_connect),
            (
                "the input noise",
                self.trunk.noise.input,
                (0.0..=10.0).contains(&self.trunk.noise.input),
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
            (
                "freeze",
                self.trunk.freeze as f64,
                self.trunk.freeze <= 4,
                "at most 4",
            ),
        ];
        if let Some((name, found, _, expected)) = checks.into_iter().find(|check| !check.2) {
            return Err(Error::Setting {
                name,
                found,
                expected,
            });
        }
        let asked = [
            ("stem", self.trunk.stem != Stem::Small),
            ("freeze", self.trunk.freeze > 0),
        ];
        if let Some((setting, _)) = asked.into_iter().find(|&(_, asked)| asked)
            && !self.architecture.is_resnet()
        {
            return Err(Error::OnlyResNets(setting, self.architecture.name()));
        }
        if self.trunk.noise.stochastic_depth > 0.0 && !self.architecture.is_residual() {
            return Err(Error::NoBranches(self.architecture.name()));
        }
        let (mut net, images) = Builder::new(self.channels);
        let features = self.architecture.features(&mut net, images, &self.trunk);
        if self.trunk.stage_means {
            return Ok(net.finish(features)?);
        }
        let logits = self.heads.build(&mut net, features, self.classes);
        Ok(net.finish(logits)?)
    }
}
