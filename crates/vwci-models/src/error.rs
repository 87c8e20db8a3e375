//! What can go wrong in this crate.

/// A fault in a network's settings, weights or input.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The name is not that of an [`Architecture`](crate::Architecture).
    #[error("unknown model {found:?}; choose {known}")]
    UnknownArchitecture {
        /// The name given.
        found: String,
        /// The known names, separated by commas.
        known: String,
    },
    /// The name is not that of a [`Stem`](crate::Stem).
    #[error("unknown stem {0:?}; choose small or imagenet")]
    UnknownStem(String),
    /// The name is not that of a [`MasksFrom`](crate::MasksFrom).
    #[error("masks cannot begin at {0:?}; choose start, last-stage or classifier")]
    UnknownMasksFrom(String),
    /// A setting of ResNets was given for another architecture.
    #[error("{0} applies to resnet18, resnet34 and resnet50, not to {1}")]
    OnlyResNets(&'static str, &'static str),
    /// Stochastic depth was asked of a network without residual branches.
    #[error("stochastic depth drops residual branches, and {0} has none")]
    NoBranches(&'static str),
    /// The batches of images are neither one for all passes nor one for each.
    #[error("there are {views} batches of images for {passes} passes; give one, or one for each")]
    Views {
        /// The batches.
        views: usize,
        /// The passes.
        passes: usize,
    },
    /// Pretrained weights are those of a ResNet that is not built here.
    #[error("it is a ResNet with {0}; only the plain ResNet-18, -34 and -50 can be loaded")]
    OtherResNet(String),
    /// Pretrained weights are not those of a [`Backbone`](crate::Backbone).
    #[error(
        "it is {0}; a backbone is a DINOv2 as Transformers saves it, or a plain ResNet-18, -34 or -50"
    )]
    OtherBackbone(&'static str),
    /// A setting is out of range.
    #[error("{name} is {found}; it must be {expected}")]
    Setting {
        /// Which setting.
        name: &'static str,
        /// Its value.
        found: f64,
        /// Its range.
        expected: &'static str,
    },
    /// The weights lack a tensor that the network has.
    #[error("the weights have no tensor {0:?}; they are for another model")]
    MissingTensor(String),
    /// The weights have a tensor that the network lacks.
    #[error("the network has no tensor {0:?}; the weights are for another model")]
    UnknownTensor(String),
    /// The network, or something around it, can't be written as ONNX.
    #[error("cannot write the model as ONNX: {0}")]
    Onnx(String),
    /// Running the layers failed.
    #[error(transparent)]
    Kernels(#[from] vwci_kernels::Error),
    /// A candle operation failed.
    #[error(transparent)]
    Candle(#[from] candle_core::Error),
}

/// A result with this crate's [`Error`].
pub type Result<T> = std::result::Result<T, Error>;
