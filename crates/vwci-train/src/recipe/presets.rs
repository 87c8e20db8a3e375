//! Named bundles of settings, which `loss` can name as it does a loss.

pub(super) struct Preset {
    pub name: &'static str,
    /// The loss underneath.
    pub loss: &'static str,
    /// Settings that have an effect only with this preset.
    pub takes: &'static [&'static str],
    /// Its defaults for settings that any loss may have, as a recipe.
    pub defaults: &'static str,
}

pub(super) const PRESETS: &[Preset] = &[Preset {
    name: "vwci-plus",
    loss: "ce",
    takes: &["mix", "sharpness"],
    defaults: "
        repeats = 6
        distortion = 1.0
        average = 0.5
        fold-temperature = true",
}];
