//! The rows that the rule `steered` holds out of training, and when it looks at them.

use candle_core::{Device, Tensor};
use vwci_data::{ImageSet, Normalization};
use vwci_loss::{AlphaRule, Vwci};

use crate::Result;

/// The confidence gap on fewer rows is mostly noise.
const FEWEST_ROWS: usize = 50;
/// These give the gap to about a point.
const MOST_ROWS: usize = 1000;
/// The network needs some steps to follow a new gain.
const FEWEST_STEPS: usize = 16;

/// The rows to train on and the rows to steer by, if a tenth of `images` is enough for that.
/// They are not the validation rows, which a calibrator needs untouched.
pub(crate) fn hold_out(images: &ImageSet) -> Result<Option<(ImageSet, ImageSet)>> {
    let rows = (images.len() / 10).min(MOST_ROWS);
    let split = || images.split_validation(rows as f64 / images.len() as f64);
    Ok((rows >= FEWEST_ROWS).then(split).transpose()?)
}

pub(crate) struct Steering<'a> {
    pub objective: Vwci,
    pub images: &'a ImageSet,
    pub normalization: &'a Normalization,
}

impl<'a> Steering<'a> {
    pub fn new(images: &'a ImageSet, normalization: &'a Normalization) -> Self {
        Self {
            objective: Vwci::new(AlphaRule::Steered),
            images,
            normalization,
        }
    }

    /// Training sees four images for each that is predicted here, which keeps the cost under a tenth.
    pub fn is_due(&self, steps_done: usize, batch: usize) -> bool {
        steps_done.is_multiple_of((4 * self.images.len() / batch).max(FEWEST_STEPS))
    }

    /// Takes the single-shot logits of the held-out rows.
    pub fn steer(&mut self, logits: Vec<f32>) -> Result<()> {
        let logits = Tensor::from_vec(logits, (self.images.len(), ()), &Device::Cpu)?;
        let labels = Tensor::new(self.images.labels(), &Device::Cpu)?;
        Ok(self.objective.steer(&logits, &labels)?)
    }
}
