//! What each pass of a step sees.

use candle_core::Tensor;
use vwci_data::{Batcher, Distortion, Mix};

use crate::data::to_tensor;
use crate::network_settings::unless;
use crate::settings::within;
use crate::{Recipe, Result};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Views {
    /// One for each pass if they have their own crops, else one for all.
    pub count: usize,
    pub are_mixed: bool,
    /// 0 for none.
    pub distortion: f64,
}

/// One step's images, for all passes or for each.
pub(crate) struct Seen {
    pub images: Vec<Tensor>,
    pub labels: Vec<u32>,
    /// How the rows were mixed, which is alike in all passes.
    pub mixes: Option<Vec<Mix>>,
}

impl Views {
    /// Leaves out of the recipe what is off, or has no effect.
    pub fn resolve(recipe: &mut Recipe, passes: usize) -> Result<Self> {
        recipe.augment_passes = recipe.augment_passes.filter(|_| passes > 1);
        let own_crops = unless(false, &mut recipe.augment_passes);
        let distortion = unless(0.0, &mut recipe.distortion);
        Ok(Self {
            count: if own_crops { passes } else { 1 },
            are_mixed: recipe.mix == Some(true),
            distortion: within("distortion", distortion, 0.0..=Distortion::STRONGEST)?,
        })
    }

    /// Whether all passes see the batch as it is.
    pub fn are_plain(self) -> bool {
        self.count == 1 && !self.are_mixed && self.distortion == 0.0
    }

    pub fn make(self, batcher: &Batcher, rows: &[usize], seed: u64, step: u64) -> Result<Seen> {
        let (mut images, mut labels, mut mixes) = (Vec::new(), Vec::new(), None);
        for pass in 0..self.count as u64 {
            let mut batch = batcher.batch_for_pass(rows, step, pass)?;
            if self.distortion > 0.0 {
                batch = Distortion::new(self.distortion, seed)?.apply(batch, step, pass);
            }
            mixes = self.are_mixed.then(|| batch.mix(seed, step));
            let view;
            (view, labels) = to_tensor(batch)?;
            images.push(view);
        }
        Ok(Seen {
            images,
            labels,
            mixes,
        })
    }
}

#[cfg(test)]
mod tests {
    use vwci_data::{ImageSet, Normalization, Shape};

    use super::*;

    #[test]
    fn passes_share_their_images_unless_they_are_augmented_apart() -> Result<()> {
        let names = vec!["a".to_owned(), "b".to_owned()];
        let set = ImageSet::new(Shape::new(8, 8, 1), (0..128).collect(), vec![0, 1], names)?;
        let batcher = Batcher::new(&set, &Normalization::fit(&set))?;
        for (recipe, views, partners) in [
            ("distortion = 1", 1, None),
            ("mix = true", 1, Some(vec![1, 0])),
            ("distortion = 1\naugment-passes = true", 3, None),
        ] {
            let seen = Views::resolve(&mut Recipe::from_toml(recipe)?, 3)?;
            let seen = seen.make(&batcher, &[0, 1], 0, 0)?;
            assert_eq!((seen.labels, seen.images.len()), (vec![0, 1], views));
            let found = (seen.mixes).map(|all| Vec::from_iter(all.iter().map(|mix| mix.partner)));
            assert_eq!(found, partners);
            let mut earlier = vec![batcher.batch(&[0, 1], 0)?.pixels];
            for view in seen.images {
                let pixels = view.flatten_all()?.to_vec1::<f32>()?;
                assert!(!earlier.contains(&pixels), "{recipe}");
                earlier.push(pixels);
            }
        }
        Ok(())
    }
}
