//! Random draws that depend only on their coordinates, never on threads or on earlier draws.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};

/// Keeps the draws of different jobs apart. The numbers fix every subset, so they never change.
#[derive(Clone, Copy)]
#[repr(u64)]
pub(crate) enum Purpose {
    Subset = 0xda7a_0001,
    Validation = 0xda7a_0002,
    Order = 0xda7a_0003,
    Augmentation = 0xda7a_0004,
    Split = 0xda7a_0005,
    Corruption = 0xda7a_0006,
    PureNoise = 0xda7a_0007,
    Distortion = 0xda7a_0008,
    Mixing = 0xda7a_0009,
}

/// Only ChaCha's raw output is used: `rand`'s shuffles and ranges may change between its versions.
pub(crate) struct Stream(ChaCha8Rng);

impl Stream {
    pub(crate) fn new(seed: u64, purpose: Purpose, step: u64, pass: u64) -> Self {
        let mut key = [0; 32];
        for (bytes, word) in key
            .chunks_exact_mut(8)
            .zip([seed, purpose as u64, step, pass])
        {
            bytes.copy_from_slice(&word.to_le_bytes());
        }
        Self(ChaCha8Rng::from_seed(key))
    }

    /// A number in `0..bound`, with a bias below `bound` / 2⁶⁴.
    pub(crate) fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.0.next_u64()) * bound as u128) >> 64) as usize
    }

    /// A number from 0 up to, but not including, 1.
    pub(crate) fn unit(&mut self) -> f64 {
        (self.0.next_u64() >> 11) as f64 / (1_u64 << 53) as f64
    }

    /// A standard normal number, by the Box–Muller transform.
    pub(crate) fn normal(&mut self) -> f64 {
        let radius = (-2.0 * (1.0 - self.unit()).ln()).sqrt();
        radius * (std::f64::consts::TAU * self.unit()).cos()
    }

    pub(crate) fn permutation(mut self, len: usize) -> Vec<usize> {
        let mut order: Vec<usize> = (0..len).collect();
        for last in (1..len).rev() {
            order.swap(last, self.below(last + 1));
        }
        order
    }
}

/// The order in which to visit `len` images in one epoch: a shuffle of `0..len`.
pub fn epoch_order(len: usize, seed: u64, epoch: u64) -> Vec<usize> {
    Stream::new(seed, Purpose::Order, epoch, 0).permutation(len)
}
