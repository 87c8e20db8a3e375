//! A classifier on whole sets of labelled images: single-shot, sampled and under attack.

use candle_core::{DType, Device, Tensor};
use vwci_data::ImageSet;
use vwci_metrics::Predictions;

use super::members::{self, Members};
use super::monte_carlo::Sampler;
use super::{Classifier, MonteCarlo};
use crate::{Error, Result};

impl Classifier {
    /// Single-shot predictions, before any calibrator, on images of the network's size such as
    /// [`RunFolder::images`](crate::RunFolder::images) gives.
    pub fn predict_set(&self, images: &ImageSet) -> Result<Predictions> {
        self.check_set(images)?;
        let predictors = self.members.predictors()?;
        let mut logits = Vec::new();
        let mut distances = Vec::new();
        for rows in predictors.batches(images) {
            let (batch, found) =
                predictors.logits(&members::inputs(&self.normalizations, images, &rows)?)?;
            distances.extend(found);
            logits.extend(batch.flatten_all()?.to_vec1::<f32>()?);
        }
        self.run.labelled(logits, images.labels(), &distances)
    }

    /// Monte Carlo inference: hands `each` the statistics of 2 to 1,000 passes over each image, in
    /// order. Images go in batches, so an image's masks depend on its row as well as on `seed`.
    pub fn sample_set(
        &self,
        images: &ImageSet,
        passes: usize,
        seed: u64,
        mut each: impl FnMut(MonteCarlo),
    ) -> Result<()> {
        self.check_set(images)?;
        let sampler = Sampler::new(&self.run, self.members.networks(), passes, seed)?;
        for (batch, rows) in members::small_batches(images).enumerate() {
            let inputs = members::inputs(&self.normalizations, images, &rows)?;
            sampler
                .run(self.members.networks(), &inputs, batch)?
                .into_iter()
                .for_each(&mut each);
        }
        Ok(())
    }

    /// The fast gradient sign method (Goodfellow et al., 2015): moves every byte by `levels`, within
    /// 0 to 255, the way that raises the single-shot NLL.
    pub fn attack_set(&self, images: &ImageSet, levels: u8) -> Result<ImageSet> {
        self.check_set(images)?;
        let Members::Networks(networks) = &self.members else {
            return Err(self.run.probe_has_no("gradient to attack it by"));
        };
        let predictors = members::each_predictor(networks)?;
        let mut slopes = Vec::new();
        let mut pixels = images.pixels();
        let mut bytes = pixels.iter_mut();
        for rows in members::small_batches(images) {
            let inputs = members::inputs(&self.normalizations, images, &rows)?;
            let labels: Vec<_> = rows.iter().map(|&row| images.labels()[row]).collect();
            let shares = likelihood_shares(&members::each_logits(&predictors, &inputs)?, &labels)?;
            slopes.clear();
            for (member, network) in networks.iter().enumerate() {
                let deviations = Tensor::new(&self.normalizations[member].sd[..], &Device::Cpu)?;
                let gradient = network
                    .nll_gradient(&inputs[member], &labels)?
                    .to_device(&Device::Cpu)?;
                let by_bytes = gradient.permute((0, 2, 3, 1))?.broadcast_div(&deviations)?;
                slopes.push(
                    by_bytes
                        .flatten_from(1)?
                        .broadcast_mul(&shares.get(member)?)?,
                );
            }
            let slope: Vec<f32> = Tensor::stack(&slopes, 0)?
                .sum(0)?
                .flatten_all()?
                .to_vec1()?;
            for (slope, byte) in slope.into_iter().zip(&mut bytes) {
                if slope > 0.0 {
                    *byte = byte.saturating_add(levels);
                } else if slope < 0.0 {
                    *byte = byte.saturating_sub(levels);
                }
            }
        }
        let labels = images.labels().to_vec();
        let names = images.class_names().to_vec();
        Ok(ImageSet::new(images.shape(), pixels, labels, names)?)
    }

    fn check_set(&self, images: &ImageSet) -> Result<()> {
        let describe = |shape, classes| format!("{shape}, in {classes} classes");
        let found = describe(images.shape(), images.classes());
        let expected = describe(self.framing.shape(), self.class_names.len());
        if found == expected {
            Ok(())
        } else {
            Err(Error::setting(
                "the images' shape",
                &format_args!("{found}"),
                expected,
            ))
        }
    }
}

/// Each network's part in the mean probability of the label, which weighs its gradient in the
/// ensemble's: networks × batch × 1.
fn likelihood_shares(logits: &Tensor, labels: &[u32]) -> Result<Tensor> {
    let logits = logits
        .to_device(&Device::Cpu)?
        .to_dtype(DType::F64)?
        .contiguous()?;
    let labels = Tensor::new(labels, &Device::Cpu)?.reshape((1, (), 1))?;
    let labels = labels.repeat((logits.dim(0)?, 1, 1))?.contiguous()?;
    let log_p = (logits.gather(&labels, 2)? - logits.log_sum_exp(2)?.unsqueeze(2)?)?;
    Ok(log_p
        .broadcast_sub(&log_p.log_sum_exp(0)?)?
        .exp()?
        .to_dtype(DType::F32)?)
}
