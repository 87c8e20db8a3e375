//! `vwci fit` and `vwci embed`, and the other commands on what they make.

mod features;
mod photos;
mod refit;
mod shipping;
mod tiny;

use serde_json::Value;

fn number(value: &Value) -> f64 {
    value
        .as_f64()
        .unwrap_or_else(|| panic!("{value} is no number"))
}

fn predictions(found: Value) -> Vec<Value> {
    found["predictions"].as_array().unwrap().clone()
}
