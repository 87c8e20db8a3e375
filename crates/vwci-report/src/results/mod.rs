//! The results of `vwci-eval` as text and as a page.

mod calibration;
mod comparison;
mod conformal;
mod evaluation;
mod network;
mod render;
mod sweep;

pub use render::{Render, RenderPage};
