//! The networks. Each file builds the layers up to the classifier; `ALL` registers them.

mod densenet;
mod resnet;
mod vgg;
mod wide_resnet;

use std::{fmt, str::FromStr};

use vwci_kernels::{Builder, Node};

use crate::{Error, Result, Spec};

const ALL: &[Architecture] = &[
    Architecture {
        name: "resnet34",
        noise: 0.5,
        features: resnet::resnet34,
    },
    Architecture {
        name: "vgg16",
        noise: 0.5,
        features: vgg::vgg16,
    },
    Architecture {
        name: "wrn16-8",
        noise: 0.3,
        features: wide_resnet::wrn16_8,
    },
    Architecture {
        name: "densenet40-12",
        noise: 0.2,
        features: densenet::densenet40_12,
    },
    Architecture {
        name: "resnet18",
        noise: 0.5,
        features: resnet::resnet18,
    },
    Architecture {
        name: "resnet50",
        noise: 0.5,
        features: resnet::resnet50,
    },
];

/// A family of networks, named as on the command line. Get one by parsing its name.
#[derive(Clone, Copy)]
pub struct Architecture {
    name: &'static str,
    noise: f64,
    features: fn(&mut Builder, Node, &Spec) -> Node,
}

impl Architecture {
    /// Every architecture.
    pub fn all() -> &'static [Self] {
        ALL
    }

    /// Its name, such as `resnet34`.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// Its drop rate unless [`Spec::noise`] sets another.
    pub fn default_noise(self) -> f64 {
        self.noise
    }

    /// Whether it takes a [`Stem`](crate::Stem), frozen stages and pretrained weights.
    pub fn is_resnet(self) -> bool {
        self.name.starts_with("resnet")
    }

    /// Whether it has residual branches, which stochastic depth can drop.
    pub fn is_residual(self) -> bool {
        self.is_resnet() || self.name.starts_with("wrn")
    }

    pub(crate) fn names() -> String {
        ALL.iter()
            .map(|known| known.name)
            .collect::<Vec<_>>()
            .join(", ")
    }

    pub(crate) fn features(self, net: &mut Builder, images: Node, spec: &Spec) -> Node {
        (self.features)(net, images, spec)
    }
}

impl FromStr for Architecture {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let known = ALL
            .iter()
            .find(|known| known.name.eq_ignore_ascii_case(text.trim()));
        known
            .copied()
            .ok_or_else(|| Error::UnknownArchitecture(text.to_owned()))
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
