//! `vwci-plus`: the cross-entropy, with these defaults for settings that any loss may have.

use crate::Recipe;
use crate::loss::{DEFAULT_PASSES, spelling};

pub(crate) const NAME: &str = "vwci-plus";

pub(crate) fn is_chosen(recipe: &Recipe) -> bool {
    (recipe.loss.as_deref()).is_some_and(|name| spelling(name) == NAME)
}

/// Fills in the parts that a recipe of `vwci-plus` leaves open.
pub(crate) fn fill_in(recipe: Recipe) -> Recipe {
    if !is_chosen(&recipe) {
        return recipe;
    }
    let passes = recipe.passes.unwrap_or(DEFAULT_PASSES);
    recipe.or(Recipe {
        passes: Some(passes),
        augment_passes: Some(true),
        mixed_passes: Some(passes.saturating_mul(3) / 5),
        distortion: Some(1.0),
        agreement: Some(1.0),
        average: Some(0.5),
        fold_temperature: Some(true),
        ..Recipe::default()
    })
}

/// Spells out the parts that are off in a resolved recipe, which would else be filled in again.
pub(crate) fn keep_off(recipe: Recipe) -> Recipe {
    if !is_chosen(&recipe) {
        return recipe;
    }
    recipe.or(Recipe {
        augment_passes: Some(false),
        mixed_passes: Some(0),
        distortion: Some(0.0),
        agreement: Some(0.0),
        average: Some(0.0),
        fold_temperature: Some(false),
        ..Recipe::default()
    })
}

/// The recipe with all that [`fill_in`] sets left open.
pub(crate) fn without_parts(recipe: Recipe) -> Recipe {
    Recipe {
        passes: None,
        augment_passes: None,
        mixed_passes: None,
        distortion: None,
        agreement: None,
        average: None,
        fold_temperature: None,
        ..recipe
    }
}
