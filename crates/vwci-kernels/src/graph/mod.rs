//! A network as a list of layers, apart from any device, image size or memory layout.

mod builder;
mod layers;
mod separate;
mod slot;
mod split;
mod view;

pub use builder::{Builder, Conv, Node};
pub use layers::Graph;
pub(crate) use layers::{Dropout, Layer, NORM_EPSILON, NORM_MOMENTUM, Norm, Op, Pool};
pub use slot::{Role, Slot};
pub use view::{LayerKind, LayerView};
