//! The networks. Each file builds the layers up to the classifier; `ALL` registers them.

mod densenet;
mod resnet;
mod vgg;
mod wide_resnet;

use std::{fmt, str::FromStr};

use vwci_kernels::{Builder, Node};

use crate::trunk::Trunk;
use crate::{Error, Result};

/// Each network's name, the default rate of its noise, its layers and what it can do.
#[rustfmt::skip]
const ALL: &[Architecture] = &[
    Architecture::new("resnet34", 0.5, resnet::resnet34, Blocks::ResNet),
    Architecture::new("vgg16", 0.5, vgg::vgg16, Blocks::Plain),
    Architecture::new("wrn16-8", 0.3, wide_resnet::wrn16_8, Blocks::Residual),
    Architecture::new("densenet40-12", 0.2, densenet::densenet40_12, Blocks::Plain),
    Architecture::new("resnet18", 0.5, resnet::resnet18, Blocks::ResNet),
    Architecture::new("resnet50", 0.5, resnet::resnet50, Blocks::ResNet),
];

/// What a network is made of, which decides the settings that it can heed.
#[derive(Clone, Copy, PartialEq)]
enum Blocks {
    /// Its noise is dropout.
    Plain,
    /// It also has residual branches.
    Residual,
    /// Its noise is stochastic depth, and it has a stem and four stages that can be frozen.
    ResNet,
}

type Features = fn(&mut Builder, Node, &Trunk) -> Node;

/// A family of networks, named as on the command line. Get one by parsing its name.
#[derive(Clone, Copy)]
pub struct Architecture {
    name: &'static str,
    noise: f64,
    features: Features,
    blocks: Blocks,
}

impl Architecture {
    const fn new(name: &'static str, noise: f64, features: Features, blocks: Blocks) -> Self {
        Self {
            name,
            noise,
            features,
            blocks,
        }
    }

    /// Every architecture.
    pub fn all() -> &'static [Self] {
        ALL
    }

    /// Its name, such as `resnet34`.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// Its drop rate unless [`Spec::noise`](crate::Spec::noise) sets another.
    pub fn default_noise(self) -> f64 {
        self.noise
    }

    /// Whether it takes a [`Stem`](crate::Stem), frozen stages and pretrained weights.
    pub fn is_resnet(self) -> bool {
        self.blocks == Blocks::ResNet
    }

    /// Whether it has residual branches, which stochastic depth can drop.
    pub fn is_residual(self) -> bool {
        self.blocks != Blocks::Plain
    }

    fn names() -> String {
        ALL.iter()
            .map(|known| known.name)
            .collect::<Vec<_>>()
            .join(", ")
    }

    pub(crate) fn features(self, net: &mut Builder, images: Node, trunk: &Trunk) -> Node {
        (self.features)(net, images, trunk)
    }
}

impl FromStr for Architecture {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let known = ALL
            .iter()
            .find(|known| known.name.eq_ignore_ascii_case(text.trim()));
        known.copied().ok_or_else(|| Error::UnknownArchitecture {
            found: text.to_owned(),
            known: Self::names(),
        })
    }
}

impl PartialEq for Architecture {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Architecture {}

impl fmt::Display for Architecture {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name)
    }
}

impl fmt::Debug for Architecture {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
