//! How much memory the tuned paths need for their maps.

use super::plan::Plan;
use super::stored::StoredMut;
use crate::{Graph, Precision, Result};

/// A stage's input and output, or their gradients, live beside what is kept.
const MAPS_IN_FLIGHT: u64 = 2;

impl Graph {
    /// About the most floats for each image that a training step holds in maps, on a tuned CPU path
    /// and with no block dropped. The layers before a [`cut`](crate::Builder::cut) keep none.
    pub fn training_floats(
        &self,
        height: usize,
        width: usize,
        passes: usize,
        precision: Precision,
    ) -> Result<u64> {
        let sizes = self.sizes(height, width)?;
        let mut kept = 0;
        let mut largest = 0;
        for value in Plan::new(self, passes > 1).values {
            let (height, width) = sizes[value.layer];
            let copies = if value.per_pass { passes } else { 1 };
            let is_rounded = precision == Precision::Bf16 && value.roundable;
            let pixel = StoredMut::room(value.channels, is_rounded);
            let floats = (height * width) as u64 * pixel as u64 * copies as u64;
            largest = floats.max(largest);
            if value.kept && !value.recomputed && value.layer >= self.cut_layer() {
                kept += floats;
            }
        }
        Ok(kept + MAPS_IN_FLIGHT * largest)
    }
}
