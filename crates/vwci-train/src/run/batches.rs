//! Images as a trainer's batches: cropped, flipped, distorted and mixed, or as they are.

use candle_core::{Device, Tensor};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rand_distr::{Beta, Distribution};
use vwci_data::{Augmentation, Batcher, Distortion, ImageSet, Mix, Normalization, Overlay};
use vwci_loss::{CrossEntropy, MixedLabels, Mixup};
use vwci_run::images::to_tensor;

use super::on_device;
use super::resident::Resident;
use crate::trainer::{Batch, Batches, Mixed, Order};
use crate::{Recipe, Result};

pub(super) struct ImageBatches<'a> {
    pub order: Order,
    images: &'a ImageSet,
    batcher: Batcher<'a>,
    resident: Option<Resident>,
    seed: u64,
    /// One for each pass if they have their own crops, else one for all.
    views: usize,
    /// 0 for none.
    distortion: f64,
    mixing: Option<Mixing>,
}

#[derive(Clone, Copy)]
enum Mixing {
    /// The setting `mix`, with its sharpness.
    Rows(f64),
    /// The setting `mixup`, with the distribution of its shares.
    Batch(Beta<f64>),
}

impl<'a> ImageBatches<'a> {
    /// Each image once and as it is, for prediction.
    pub fn in_order(
        images: &'a ImageSet,
        normalization: &Normalization,
        batch: usize,
    ) -> Result<Self> {
        Ok(Self {
            order: Order::new(images.len(), batch),
            images,
            batcher: Batcher::new(images, normalization)?,
            resident: None,
            seed: 0,
            views: 1,
            distortion: 0.0,
            mixing: None,
        })
    }

    /// The batches to train on. With a `device`, the images stay there if they can.
    pub fn for_training(
        images: &'a ImageSet,
        normalization: &Normalization,
        recipe: &Recipe,
        augmentation: Augmentation,
        device: Option<&Device>,
    ) -> Result<Self> {
        let plain = Self::in_order(images, normalization, recipe.batch())?;
        let seed = recipe.seed();
        let batcher = plain.batcher.augment(augmentation, seed)?;
        // A setting of 0 makes no distribution.
        let mixup = Beta::new(recipe.mixup(), recipe.mixup())
            .ok()
            .map(Mixing::Batch);
        Ok(Self {
            order: plain.order.shuffled(seed, recipe.repeats()),
            images,
            // Resized crops are made on the host.
            resident: match device.filter(|_| batcher.placements(1, 0).is_some()) {
                Some(device) => Resident::new(images, normalization, device)?,
                None => None,
            },
            batcher,
            seed,
            views: if recipe.augment_passes() {
                recipe.passes()
            } else {
                1
            },
            distortion: recipe.distortion(),
            mixing: mixup.or(recipe.mix().then(|| Mixing::Rows(recipe.sharpness()))),
        })
    }

    /// A step's images with their crops and flips alone.
    pub fn cropped(&mut self, step: usize) -> Result<Tensor> {
        let rows = self.order.rows(step);
        match (
            &self.resident,
            self.batcher.placements(rows.len(), step as u64),
        ) {
            (Some(resident), Some(placements)) => resident.batch(rows, &placements),
            _ => Ok(to_tensor(self.batcher.batch(rows, step as u64)?)?),
        }
    }

    /// What each pass sees, and how its rows were mixed, which is alike in all.
    fn views(&mut self, step: usize) -> Result<(Vec<Tensor>, Option<Mixed>)> {
        let distortion = (self.distortion > 0.0)
            .then(|| Distortion::new(self.distortion, self.seed))
            .transpose()?;
        let sharpness = match self.mixing {
            Some(Mixing::Rows(sharpness)) => Some(sharpness),
            _ => None,
        };
        let mut views = Vec::new();
        let mut mixes = Vec::<Mix>::new();
        if self.views == 1 && self.resident.is_some() {
            let mut images = self.cropped(step)?;
            let step = step as u64;
            let rows = images.dim(0)?;
            if let Some(distortion) = distortion {
                images = on_device::distort(&images, &distortion.changes(rows, step, 0))?;
            }
            if sharpness.is_some() {
                let overlays = Overlay::draw(rows, self.images.shape(), self.seed, step);
                images = on_device::mix(&images, &overlays)?;
                mixes.extend(overlays.iter().map(|overlay| overlay.mix));
            }
            views.push(images);
        }
        let rows = self.order.rows(step);
        let step = step as u64;
        for pass in views.len() as u64..self.views as u64 {
            let mut batch = self.batcher.batch_for_pass(rows, step, pass)?;
            if let Some(distortion) = distortion {
                batch = distortion.apply(batch, step, pass);
            }
            if sharpness.is_some() {
                mixes = batch.mix(self.seed, step);
            }
            views.push(to_tensor(batch)?);
        }
        let shares = mixes.into_iter().map(|mix| (mix.partner, mix.own_share));
        let mixed = sharpness.map(|sharpness| MixedLabels::new(shares, sharpness));
        Ok((views, mixed.transpose()?.map(Mixed::Rows)))
    }
}

impl Batches for ImageBatches<'_> {
    fn rows(&self) -> usize {
        self.images.len()
    }

    fn classes(&self) -> usize {
        self.images.classes()
    }

    fn steps_per_epoch(&self) -> usize {
        self.order.steps_per_epoch
    }

    fn batch(&mut self, step: usize) -> Result<Batch> {
        const PURPOSE: u64 = u64::from_le_bytes(*b"vwcimixu");
        let (mut inputs, mut mixed) = self.views(step)?;
        if let Some(Mixing::Batch(shares)) = self.mixing {
            let mut random = ChaCha8Rng::seed_from_u64(self.seed ^ PURPOSE);
            random.set_stream(step as u64);
            let share = shares.sample(&mut random);
            // An image stays mostly itself, so that the training accuracy keeps its meaning.
            let own_share = share.max(1.0 - share);
            let mixup = Mixup::new(CrossEntropy::new(), own_share)?;
            inputs = inputs
                .iter()
                .map(|view| mixup.blend(view))
                .collect::<Result<_, _>>()?;
            mixed = Some(Mixed::Batch(own_share));
        }
        let rows = self.order.rows(step);
        Ok(Batch {
            inputs,
            labels: rows.iter().map(|&row| self.images.labels()[row]).collect(),
            rows: Some(rows.to_vec()),
            mixed,
        })
    }
}

#[cfg(test)]
mod tests {
    use vwci_data::Shape;

    use super::*;

    #[test]
    fn a_device_distorts_and_mixes_as_the_host_does() -> Result<()> {
        let names = vec!["a".to_owned(), "b".to_owned()];
        let shape = Shape::new(7, 10, 3);
        let pixels = (0..16 * shape.values()).map(|at| (at * 37 % 251) as u8);
        let set = ImageSet::new(shape, pixels.collect(), [0, 1].repeat(8), names)?;
        let recipe = Recipe::from_toml("loss = 'vwci-plus'\nbatch = 16")?.resolved()?;
        let [host, device] = [None, Some(&Device::Cpu)].map(|device| {
            let mut batches = ImageBatches::for_training(
                &set,
                &Normalization::fit(&set),
                &recipe,
                Augmentation::default(),
                device,
            )?;
            assert_eq!(batches.resident.is_some(), device.is_some());
            Ok::<_, crate::Error>(batches.batch(1)?.inputs.remove(0))
        });
        let gap = (host? - device?)?.abs()?.max_all()?.to_scalar::<f32>()?;
        assert!(gap < 1e-5, "{gap}");
        Ok(())
    }

    #[test]
    fn passes_share_their_images_unless_they_are_augmented_apart() -> Result<()> {
        let names = vec!["a".to_owned(), "b".to_owned()];
        let set = ImageSet::new(Shape::new(8, 8, 1), (0..128).collect(), vec![0, 1], names)?;
        let flat = |view: &Tensor| view.flatten_all()?.to_vec1::<f32>();
        for (text, views, is_mixed) in [
            ("distortion = 1", 1, false),
            ("loss = 'vwci-plus'\ndistortion = 0", 1, true),
            ("mixup = 1", 1, true),
            (
                "distortion = 1\npasses = 3\naugment-passes = true",
                3,
                false,
            ),
        ] {
            let recipe = Recipe::from_toml(text)?.resolved()?;
            let mut batches = ImageBatches::for_training(
                &set,
                &Normalization::fit(&set),
                &recipe,
                Augmentation::default(),
                None,
            )?;
            let batch = batches.batch(0)?;
            assert_eq!(
                (batch.inputs.len(), batch.mixed.is_some()),
                (views, is_mixed)
            );
            assert!(
                batch.labels.iter().map(|&label| label as usize).eq(batches
                    .order
                    .rows(0)
                    .iter()
                    .copied())
            );
            let mut earlier = vec![flat(&batches.cropped(0)?)?];
            for view in &batch.inputs {
                assert!(!earlier.contains(&flat(view)?), "{text}");
                earlier.push(flat(view)?);
            }
        }
        Ok(())
    }
}
