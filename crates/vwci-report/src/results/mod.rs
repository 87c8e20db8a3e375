//! The results of `vwci-eval` as text and as a page.

mod applied;
mod calibration;
mod classes;
mod comparison;
mod conformal;
mod evaluation;
mod fit;
mod monitoring;
mod network;
mod promise;
mod render;
mod sign_off;
mod sweep;

pub use render::{Render, RenderPage};
