//! Distortion and mixing as tensor operations, so that only their draws go to a GPU.
//!
//! Images are batch × channels × height × width, as views of channels-last tensors.

use candle_core::{DType, Result, Tensor};
use vwci_data::{Overlay, Tint, Warp};

/// What [`Distortion::apply`](vwci_data::Distortion::apply) makes of the images.
pub(super) fn distort(images: &Tensor, changes: &[(Option<Warp>, Tint)]) -> Result<Tensor> {
    let (rows, channels, height, width) = images.dims4()?;
    let device = images.device();
    let draws = changes.iter().flat_map(|(warp, tint)| {
        let [down, across] = warp.map_or([[1.0, 0.0], [0.0, 1.0]], |warp| [warp.down, warp.across]);
        [
            down[0],
            down[1],
            across[0],
            across[1],
            tint.saturation,
            tint.contrast,
            tint.brightness,
        ]
    });
    let draws = Tensor::from_iter(draws, device)?.reshape((rows, 1, 1, ()))?;
    let draw = |index| draws.narrow(3, index, 1);
    let centre = |side: usize| (side - 1) as f64 / 2.0;
    let axis = |side: usize| Tensor::arange(0f32, side as f32, device)? - centre(side);
    let y = axis(height)?.reshape((1, (), 1, 1))?;
    let x = axis(width)?.reshape((1, 1, (), 1))?;
    let nearest = |first: usize, side: usize| {
        let offset = (draw(first)?.broadcast_mul(&y)?)
            .broadcast_add(&draw(first + 1)?.broadcast_mul(&x)?)?;
        ((offset + centre(side))? + 0.5)?
            .clamp(0f32, (side - 1) as f32)?
            .floor()
    };
    let within =
        ((nearest(0, height)? * width as f64)? + nearest(2, width)?)?.to_dtype(DType::U32)?;
    let starts = Tensor::from_iter((0..rows).map(|row| (row * height * width) as u32), device)?;
    let places = within.broadcast_add(&starts.reshape((rows, 1, 1, 1))?)?;
    let pixels = images.permute((0, 2, 3, 1))?.reshape(((), channels))?;
    let warped = pixels
        .index_select(&places.flatten_all()?, 0)?
        .reshape((rows, height, width, channels))?;

    let grey = warped.mean_keepdim(3)?;
    let saturated = warped
        .broadcast_sub(&grey)?
        .broadcast_mul(&draw(4)?)?
        .broadcast_add(&grey)?;
    saturated
        .broadcast_mul(&draw(5)?)?
        .broadcast_add(&draw(6)?)?
        .permute((0, 3, 1, 2))
}

/// What [`Batch::mix`](vwci_data::Batch::mix) makes of them.
pub(super) fn mix(images: &Tensor, overlays: &[Overlay]) -> Result<Tensor> {
    let (rows, _, height, width) = images.dims4()?;
    let device = images.device();
    let along = |axis: usize, side: usize, value: fn(&Overlay) -> f32| {
        let values = overlays.iter().flat_map(|overlay| {
            (0..side).map(move |at| value(overlay) * f32::from(overlay.region[axis].contains(&at)))
        });
        Tensor::from_iter(values, device)
    };
    let down = along(0, height, |overlay| overlay.share)?.reshape((rows, height, 1, 1))?;
    let across = along(1, width, |_| 1.0)?.reshape((rows, 1, width, 1))?;
    let partners = Tensor::from_iter(
        overlays.iter().map(|overlay| overlay.mix.partner as u32),
        device,
    )?;
    let own = images.permute((0, 2, 3, 1))?.contiguous()?;
    let change =
        (own.index_select(&partners, 0)? - &own)?.broadcast_mul(&down.broadcast_mul(&across)?)?;
    (own + change)?.permute((0, 3, 1, 2))
}
