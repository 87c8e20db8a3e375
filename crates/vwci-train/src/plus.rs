//! `vwci-plus`: the cross-entropy of mixed images, with these defaults for settings that any loss may have.

use crate::Recipe;
use crate::loss::spelling;

pub(crate) const NAME: &str = "vwci-plus";

pub(crate) fn is_chosen(recipe: &Recipe) -> bool {
    (recipe.loss.as_deref()).is_some_and(|name| spelling(name) == NAME)
}

/// Takes each part with its default, and the value that turns it off.
macro_rules! parts {
    ($($part:ident: $default:expr, $off:expr;)*) => {
        fn defaults() -> Recipe {
            Recipe { $($part: Some($default),)* ..Recipe::default() }
        }

        fn all_off() -> Recipe {
            Recipe { $($part: Some($off),)* ..Recipe::default() }
        }

        /// The recipe with all that [`fill_in`] sets left open.
        pub(crate) fn without_parts(recipe: Recipe) -> Recipe {
            Recipe { $($part: None,)* mix: None, sharpness: None, passes: None, ..recipe }
        }
    };
}

parts! {
    repeats: 6, 1;
    distortion: 1.0, 0.0;
    average: 0.5, 0.0;
    fold_temperature: true, false;
}

/// Fills in the parts that a recipe of `vwci-plus` leaves open.
pub(crate) fn fill_in(recipe: Recipe) -> Recipe {
    match is_chosen(&recipe) {
        true => recipe.or(defaults()),
        false => recipe,
    }
}

/// Spells out the parts that are off in a resolved recipe, which would else be filled in again.
pub(crate) fn keep_off(recipe: Recipe) -> Recipe {
    match is_chosen(&recipe) {
        true => recipe.or(all_off()),
        false => recipe,
    }
}
