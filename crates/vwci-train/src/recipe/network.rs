//! The network that a recipe describes.

use vwci_models::Spec;

use super::declarations::Recipe;
use crate::Result;

impl Recipe {
    /// The network of a resolved recipe, for these classes and channels.
    pub(crate) fn spec(&self, classes: usize, channels: usize) -> Result<Spec> {
        Ok(Spec::new(self.model().parse()?, classes)
            .channels(channels)
            .width(self.width())
            .stem(self.stem().parse()?)
            .freeze(self.freeze())
            .heads(self.heads())
            .masks_from(self.masks_from().parse()?)
            .dropout(self.dropout())
            .stochastic_depth(self.stochastic_depth())
            // After those two, since it is one of them.
            .noise(self.noise())
            .depth_per_example(self.depth_draws() == "example")
            .drop_connect(self.drop_connect())
            .input_noise(self.input_noise()))
    }
}
