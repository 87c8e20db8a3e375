//! Whole networks: their shapes, their gradients, and their agreement with PyTorch.

mod frozen;
mod gradients;
mod noise;
mod passes;
mod pytorch;
mod weights;

use candle_core::{Device, Tensor};
use rand::{Rng, SeedableRng};
use vwci_models::{Architecture, MasksFrom, Network, Spec};

fn random(shape: &[usize], seed: u64) -> Tensor {
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(seed);
    let values = (0..shape.iter().product()).map(|_| random.random_range(-1f32..1.0));
    Tensor::from_vec(values.collect(), shape, &Device::Cpu).unwrap()
}

fn flat(tensor: &Tensor) -> Vec<f32> {
    tensor.flatten_all().unwrap().to_vec1().unwrap()
}

fn norm(values: impl IntoIterator<Item = f32>) -> f64 {
    values
        .into_iter()
        .map(|value| f64::from(value).powi(2))
        .sum::<f64>()
        .sqrt()
}

/// ‖got − want‖ / ‖want‖.
fn relative_error(got: &Tensor, want: &Tensor) -> f64 {
    assert_eq!(got.dims(), want.dims());
    norm(flat(&(got - want).unwrap())) / norm(flat(want))
}

fn narrow(architecture: Architecture, seed: u64) -> Network {
    Network::new(&Spec::new(architecture, 5).width(0.1), seed, &Device::Cpu).unwrap()
}
