//! The trainer that checked settings stand for, which both training and the benchmark run.

use vwci_data::{ImageSet, Normalization};

use super::batches::ImageBatches;
use super::compute::Compute;
use super::memory;
use super::model::NetworkModel;
use super::settings::Settings;
use crate::Result;
use crate::trainer::Trainer;

pub(super) type NetworkTrainer<'a> = Trainer<'a, NetworkModel, ImageBatches<'a>>;

impl Settings {
    pub(super) fn trainer<'a>(
        &self,
        images: &'a ImageSet,
        normalization: &Normalization,
        compute: &Compute,
    ) -> Result<NetworkTrainer<'a>> {
        let recipe = &self.recipe;
        let stays_on_device = compute.stays_on_device();
        let spec = recipe.spec(images.classes(), images.shape().channels)?;
        memory::check_step(
            recipe,
            &spec,
            recipe.batch().min(images.len()),
            &compute.device,
        )?;
        let model = NetworkModel::new(spec, recipe.seed(), compute)?;
        let device = Some(&compute.device).filter(|_| stays_on_device);
        let batches =
            ImageBatches::for_training(images, normalization, recipe, self.augmentation, device)?;
        Trainer::of_resolved(model, batches, recipe.clone())
    }
}

#[cfg(test)]
mod tests {
    use candle_core::{Device, Tensor};
    use vwci_data::Shape;
    use vwci_kernels::Precision;

    use super::*;
    use crate::Recipe;

    #[test]
    fn the_average_is_the_mean_of_the_last_steps_weights() -> Result<()> {
        let recipe =
            "loss = 'ce'\nwidth = 0.05\nimage-size = 8\nbatch = 4\nepochs = 4\naverage = 0.75";
        let settings = Recipe::from_toml(recipe)?.check()?;
        let names = vec!["a".to_owned(), "b".to_owned()];
        let images = ImageSet::new(
            Shape::new(8, 8, 1),
            (0..=255).collect(),
            vec![0, 1, 0, 1],
            names,
        )?;
        let compute = Compute::new(&Device::Cpu, None, Precision::F32)?;
        let mut trainer = settings.trainer(&images, &Normalization::fit(&images), &compute)?;
        let mut weights = Vec::new();
        for step in 0..4 {
            trainer.step(step, 0.1)?;
            weights.push(
                trainer
                    .model
                    .network
                    .parameters()
                    .as_detached_tensor()
                    .copy()?,
            );
        }
        trainer.model.adopt_average(&mut trainer.batches, 0, 4)?;
        let gap = |other: &Tensor| {
            (trainer.model.network.parameters().as_tensor() - other)?
                .abs()?
                .max(0)?
                .to_scalar::<f32>()
        };
        assert!(gap(&Tensor::stack(&weights[1..], 0)?.mean(0)?)? < 1e-5);
        assert!(gap(&weights[3])? > 1e-3);
        Ok(())
    }
}
