//! Runs a dense matrix product at the context's precision.

use super::product::{Product, Right};
use super::{Context, bf16, tiles};

/// With more weights than this, a panel has left the near caches when it is next needed.
const NEAR_WEIGHTS: usize = 1 << 15;

impl Product<'_> {
    pub fn run(&self, context: Context<'_>) {
        self.run_on(context, Right::Values);
    }

    /// For a `right` that `Window::fill` wrote, among so many `weights`. If they are many, each tile fetches
    /// a share of the next panel while it multiplies. After the last comes the one that is `next` values
    /// from the first, or else the one beside it.
    pub fn run_on_weights(&self, context: Context<'_>, weights: usize, next: Option<usize>) {
        let beside = || self.columns.div_ceil(context.isa.panel()) * self.right.panel_stride;
        let next = (weights > NEAR_WEIGHTS).then(|| next.unwrap_or_else(beside));
        self.run_on(context, Right::Weights(next));
    }

    fn run_on(&self, context: Context<'_>, right: Right) {
        if context.isa.has_bf16() {
            bf16::multiply(context, self, right)
        } else {
            // SAFETY: `multiply_with` checks every bound.
            unsafe { tiles::multiply(context.isa, self, right.next()) }
        }
    }
}
