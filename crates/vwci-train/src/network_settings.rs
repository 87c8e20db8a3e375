//! The part of a recipe that says which network to train, and with what noise.

use std::ops::Bound;

use vwci_models::{Architecture, MasksFrom, Spec, Stem};

use crate::settings::within;
use crate::{Error, Recipe, Result};

const MAX_WIDTH: f64 = 16.0;

#[derive(Clone, Copy, Debug)]
pub(crate) struct NetworkSettings {
    /// Its classes and channels are placeholders.
    pub template: Spec,
    pub width: f64,
    pub freeze: usize,
}

impl NetworkSettings {
    /// What most networks don't have is left out of the recipe unless it is on.
    pub fn resolve(recipe: &mut Recipe) -> Result<Self> {
        let architecture: Architecture = recipe.model.as_deref().unwrap_or("vgg16").parse()?;
        recipe.model = Some(architecture.to_string());
        let widths = (Bound::Excluded(0.0), Bound::Included(MAX_WIDTH));
        let width = within("width", *recipe.width.get_or_insert(1.0), widths)?;
        let stem: Stem = recipe.stem.as_deref().unwrap_or("small").parse()?;
        recipe.stem = (stem != Stem::Small).then(|| stem.to_string());
        let (freeze, heads) = (unless(0, &mut recipe.freeze), unless(1, &mut recipe.heads));
        let spec = Spec::new(architecture, 2).width(width).stem(stem);
        let template = with_noise(spec.freeze(freeze).heads(heads), architecture, recipe)?;
        template.graph()?;
        Ok(Self {
            template,
            width,
            freeze,
        })
    }

    pub fn spec(self, classes: usize, channels: usize) -> Spec {
        self.template.classes(classes).channels(channels)
    }
}

/// The network's own kind of noise is always spelt `noise`, so that one run has one recipe.
fn with_noise(spec: Spec, architecture: Architecture, recipe: &mut Recipe) -> Result<Spec> {
    for (key, rate) in [
        ("noise", recipe.noise),
        ("dropout", recipe.dropout),
        ("stochastic-depth", recipe.stochastic_depth),
        ("drop-connect", recipe.drop_connect),
    ] {
        within(key, rate.unwrap_or(0.0), 0.0..1.0)?;
    }
    let by_name = match architecture.is_resnet() {
        true => recipe.stochastic_depth.take(),
        false => recipe.dropout.take(),
    };
    let own = by_name
        .or(recipe.noise)
        .unwrap_or(architecture.default_noise());
    recipe.noise = Some(own);
    let draws = recipe.depth_draws.take().unwrap_or_else(|| "batch".into());
    let per_example = match draws.to_ascii_lowercase().as_str() {
        "batch" => false,
        "example" => true,
        _ => return Err(Error::setting("depth-draws", &draws, "batch or example")),
    };
    let added_depth = unless(0.0, &mut recipe.stochastic_depth);
    let depth = if architecture.is_resnet() {
        own
    } else {
        added_depth
    };
    let masks_from: MasksFrom = recipe.masks_from.as_deref().unwrap_or("start").parse()?;
    recipe.masks_from = (masks_from != MasksFrom::Start).then(|| masks_from.to_string());
    let drops_branches = depth > 0.0 && masks_from != MasksFrom::Classifier;
    recipe.depth_draws = (per_example && drops_branches).then(|| "example".to_owned());
    Ok(spec
        .masks_from(masks_from)
        .dropout(unless(0.0, &mut recipe.dropout))
        .stochastic_depth(depth)
        .noise(own)
        .depth_per_example(per_example)
        .drop_connect(unless(0.0, &mut recipe.drop_connect))
        .input_noise(unless(0.0, &mut recipe.input_noise)))
}

/// A setting's value, which is removed from the recipe if it is `off`.
pub(crate) fn unless<T: Copy + PartialEq>(off: T, setting: &mut Option<T>) -> T {
    *setting = setting.filter(|&value| value != off);
    setting.unwrap_or(off)
}
