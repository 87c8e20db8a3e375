//! `vwci fit` and `vwci embed`, and the other commands on what they make.

mod features;
mod photos;
mod precision;
mod promise;
mod refit;
mod shipping;
mod tables;
mod tiny;

use serde_json::Value;

/// Seeded values with mean 0 and variance 1, nearly normal.
fn normal(seed: u64) -> impl FnMut() -> f32 {
    let mut random = fastrand::Rng::with_seed(seed);
    move || (0..12).map(|_| random.f32()).sum::<f32>() - 6.0
}

fn number(value: &Value) -> f64 {
    value
        .as_f64()
        .unwrap_or_else(|| panic!("{value} is no number"))
}

fn predictions(found: Value) -> Vec<Value> {
    found["predictions"].as_array().unwrap().clone()
}
