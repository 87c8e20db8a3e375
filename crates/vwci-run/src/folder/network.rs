//! The keys of a stored recipe that say what its network is.

use serde::{Deserialize, Serialize};
use vwci_models::{Architecture, Spec};

use crate::Result;

/// A run's own account of its network. It ignores the recipe's other keys, and what an absent key
/// means never changes, so a run opens whatever has become of the trainer's settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct NetworkSettings {
    model: String,
    width: f64,
    stem: String,
    freeze: usize,
    heads: usize,
    masks_from: String,
    noise: Option<f64>,
    dropout: f64,
    stochastic_depth: f64,
    depth_draws: String,
    drop_connect: f64,
    input_noise: f64,
}

impl Default for NetworkSettings {
    fn default() -> Self {
        Self {
            model: "vgg16".to_owned(),
            width: 1.0,
            stem: "small".to_owned(),
            freeze: 0,
            heads: 1,
            masks_from: "start".to_owned(),
            noise: None,
            dropout: 0.0,
            stochastic_depth: 0.0,
            depth_draws: "batch".to_owned(),
            drop_connect: 0.0,
            input_noise: 0.0,
        }
    }
}

impl NetworkSettings {
    /// The network, for these classes and channels.
    pub fn spec(&self, classes: usize, channels: usize) -> Result<Spec> {
        let architecture: Architecture = self.model.parse()?;
        Ok(Spec::new(architecture, classes)
            .channels(channels)
            .width(self.width)
            .stem(self.stem.parse()?)
            .freeze(self.freeze)
            .heads(self.heads)
            .masks_from(self.masks_from.parse()?)
            .dropout(self.dropout)
            .stochastic_depth(self.stochastic_depth)
            // After those two, since it is one of them.
            .noise(self.noise.unwrap_or(architecture.default_noise()))
            .depth_per_example(self.depth_draws == "example")
            .drop_connect(self.drop_connect)
            .input_noise(self.input_noise))
    }
}
