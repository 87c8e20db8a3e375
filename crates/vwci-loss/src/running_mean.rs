//! The mean of the weights over the steps.

use candle_core::{CpuStorage, DType, InplaceOp2, Layout, Result, Tensor, bail};

/// Gives `weights` that `share` of the `mean`, which may be changed in place.
pub fn join(mean: &mut Tensor, weights: &Tensor, share: f64) -> Result<()> {
    if mean.device().is_cpu() && mean.dtype() == DType::F32 && weights.is_contiguous() {
        // Three new tensors of this size would take a good part of a small batch's step.
        return mean.inplace_op2(weights, &Approach(share as f32));
    }
    *mean = (&*mean + ((weights - &*mean)? * share)?)?;
    Ok(())
}

/// Moves the first tensor this share of the way to the second.
struct Approach(f32);

impl InplaceOp2 for Approach {
    fn name(&self) -> &'static str {
        "approach"
    }

    fn cpu_fwd(
        &self,
        mean: &mut CpuStorage,
        mean_layout: &Layout,
        weights: &CpuStorage,
        layout: &Layout,
    ) -> Result<()> {
        let spans = (mean_layout.contiguous_offsets()).zip(layout.contiguous_offsets());
        let (CpuStorage::F32(mean), Some((into, from))) = (mean, spans) else {
            bail!("weights are averaged as contiguous f32");
        };
        let weights = &weights.as_slice::<f32>()?[from.0..from.1];
        for (mean, weight) in mean[into.0..into.1].iter_mut().zip(weights) {
            *mean += (weight - *mean) * self.0;
        }
        Ok(())
    }
}
