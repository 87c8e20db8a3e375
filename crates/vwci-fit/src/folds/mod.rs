//! Which rows belong together, and folds that keep them so.

mod clumps;
mod clusters;
mod deal;
mod sets;

pub(crate) use clumps::Clumps;
pub(crate) use clusters::Tree;
pub(crate) use deal::{Fold, Folds};
