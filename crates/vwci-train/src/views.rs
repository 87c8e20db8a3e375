//! What each pass of a step sees.

use candle_core::Tensor;
use vwci_data::{Batcher, Distortion};
use vwci_loss::Mixture;

use crate::data::to_tensor;
use crate::network_settings::unless;
use crate::settings::within;
use crate::{Error, Recipe, Result};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Views {
    passes: usize,
    pub own_crops: bool,
    /// How many of the last passes are mixed.
    pub mixed: usize,
    /// For the mixed passes, or for all if none is mixed. 0 for none.
    pub distortion: f64,
}

/// One step's images, for all passes or for each.
pub(crate) struct Seen {
    pub images: Vec<Tensor>,
    pub labels: Vec<u32>,
    pub mixtures: Vec<Mixture>,
}

impl Views {
    /// Leaves out of the recipe what is off, or has no effect.
    pub fn resolve(recipe: &mut Recipe, passes: usize, fewest_plain: usize) -> Result<Self> {
        recipe.augment_passes = recipe.augment_passes.filter(|_| passes > 1);
        let mixed = unless(0, &mut recipe.mixed_passes);
        if mixed > passes.saturating_sub(fewest_plain) {
            let expected = format!("at least {fewest_plain} below passes, which is {passes}");
            return Err(Error::setting("mixed-passes", &mixed, expected));
        }
        let distortion = unless(0.0, &mut recipe.distortion);
        Ok(Self {
            passes,
            own_crops: unless(false, &mut recipe.augment_passes),
            mixed,
            distortion: within("distortion", distortion, 0.0..=Distortion::STRONGEST)?,
        })
    }

    /// Whether all passes see the batch as it is.
    pub fn are_plain(self) -> bool {
        !self.own_crops && self.mixed == 0 && self.distortion == 0.0
    }

    /// A batch for each pass.
    pub fn make(self, batcher: &Batcher, rows: &[usize], seed: u64, step: u64) -> Result<Seen> {
        let (mut images, mut labels, mut mixtures) = (Vec::new(), Vec::new(), Vec::new());
        for pass in 0..self.passes as u64 {
            let is_mixed = pass >= (self.passes - self.mixed) as u64;
            let crops = if self.own_crops { pass } else { 0 };
            let mut batch = batcher.batch_for_pass(rows, step, crops)?;
            if self.distortion > 0.0 && (is_mixed || self.mixed == 0) {
                batch = Distortion::new(self.distortion, seed)?.apply(batch, step, pass);
            }
            if is_mixed {
                let mixes = batch.mix(seed, step, pass).into_iter();
                mixtures.push(Mixture::new(mixes.map(|mix| (mix.partner, mix.own_share)))?);
            }
            let view;
            (view, labels) = to_tensor(batch)?;
            images.push(view);
        }
        Ok(Seen {
            images,
            labels,
            mixtures,
        })
    }
}

#[cfg(test)]
mod tests {
    use vwci_data::{ImageSet, Normalization, Shape};

    use super::*;

    #[test]
    fn only_the_mixed_passes_are_distorted_unless_there_are_none() -> Result<()> {
        let names = vec!["a".to_owned(), "b".to_owned()];
        let set = ImageSet::new(Shape::new(8, 8, 1), (0..128).collect(), vec![0, 1], names)?;
        let batcher = Batcher::new(&set, &Normalization::fit(&set))?;
        let plain = batcher.batch(&[0, 1], 0)?.pixels;
        for (recipe, want, mixtures) in [
            ("mixed-passes = 2\ndistortion = 1", [true, false, false], 2),
            ("mixed-passes = 1", [true, true, false], 1),
            ("distortion = 1", [false; 3], 0),
        ] {
            let views = Views::resolve(&mut Recipe::from_toml(recipe)?, 3, 1)?;
            let seen = views.make(&batcher, &[0, 1], 0, 0)?;
            assert_eq!((seen.labels, seen.mixtures.len()), (vec![0, 1], mixtures));
            for (view, want) in seen.images.iter().zip(want) {
                assert_eq!(
                    view.flatten_all()?.to_vec1::<f32>()? == plain,
                    want,
                    "{recipe}"
                );
            }
        }
        Ok(())
    }
}
