//! Comparing a whole training step on a device with the CPU's.

use candle_core::{Device, Tensor};
use vwci_data::Normalization;
use vwci_kernels::Precision;
use vwci_kernels::device::Check;
use vwci_models::Path;

use super::batches::ImageBatches;
use super::bench::random_images;
use super::compute::{Compute, on_worker};
use crate::{Recipe, Result};

const NETWORKS: [&str; 4] = ["resnet34", "vgg16", "wrn16-8", "densenet40-12"];
const RECIPE: &str = "width = 0.125\nbatch = 6\nloss = 'vwci'\npasses = 3\nmasks-from = 'start'";

/// f32 rounding through up to forty layers.
const FORWARD_TOLERANCE: f64 = 1e-3;
/// Rounding opens or shuts the odd ReLU, and each one moves every earlier gradient a little.
const GRADIENT_TOLERANCE: f64 = 3e-2;

/// For each of the method's four networks, compares one VWCI step in f32 by `kernels` on `device`
/// with one by the CPU's fastest kernels: the augmented batch, the masks, the loss, α, the running
/// statistics and the gradient.
pub fn check_networks(device: &Device, kernels: Path) -> Vec<Check> {
    let mut checks = Vec::new();
    for network in NETWORKS {
        let both = on_worker(|| {
            let expected = step(network, &Device::Cpu, Path::fastest())?;
            Ok([step(network, device, kernels)?, expected])
        });
        let both = both.map_err(|error: crate::Error| error.to_string());
        for (what, tolerance, results) in [
            ("loss and prediction", FORWARD_TOLERANCE, 0..2),
            ("gradient", GRADIENT_TOLERANCE, 2..3),
        ] {
            let pairs = |both: &[[Tensor; 3]; 2]| {
                let pair = |index: usize| both.each_ref().map(|side| side[index].clone());
                results.map(pair).collect()
            };
            let name = format!("{network}'s {what}");
            checks.push(Check::run(name, kernels, Precision::F32, tolerance, || {
                both.as_ref().map(pairs)
            }));
        }
    }
    checks
}

/// The loss with α, the single-shot logits by the moved statistics, and the velocity.
fn step(network: &str, device: &Device, kernels: Path) -> Result<[Tensor; 3]> {
    let settings = Recipe::from_toml(&format!("{RECIPE}\nmodel = '{network}'"))?.check()?;
    let images = random_images(&settings, settings.recipe.batch())?;
    let normalization = Normalization::fit(&images);
    let compute = Compute::new(device, Some(kernels), Precision::F32)?;
    let mut trainer = settings.trainer(&images, &normalization, &compute)?;
    // At a rate of 0 the weights stay, so the gradient's wider error doesn't reach the prediction.
    trainer.step(0, 0.0)?;
    let figures = trainer.metrics.read()?[0];
    let figures = [figures.loss, figures.mean_alpha.unwrap_or(f64::NAN)].map(|value| value as f32);
    let mut rows = ImageBatches::in_order(&images, &normalization, images.len())?;
    Ok([
        Tensor::new(&figures, &Device::Cpu)?,
        Tensor::new(trainer.finite_logits(&mut rows, 1)?.values, &Device::Cpu)?,
        trainer.model.velocity.as_detached_tensor(),
    ])
}
