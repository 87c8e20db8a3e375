//! The losses that a recipe can name.

use std::sync::Arc;

use toml::{Table, Value};
use vwci_loss::{self as loss, Objective};

use super::alpha::Alpha;
use super::presets::PRESETS;

pub(crate) type SharedObjective = Arc<dyn Objective>;

type Make = fn(Arguments<'_>) -> loss::Result<SharedObjective>;

/// Each loss's name, the settings that it takes, and how to make it from them.
#[rustfmt::skip]
const LOSSES: &[Loss] = &[
    Loss::new("ce", &[], |_| shared(loss::CrossEntropy::new())),
    Loss::new("ci", &["beta"], |of| shared(loss::ConfidenceIntegrated::new(of.number("beta"))?)),
    Loss::new("vwci", &["alpha"], |of| shared(loss::Vwci::new(of.alpha().alone()))).comparing_passes(),
    Loss::new("iw", &[], |_| shared(loss::ImportanceWeighted::new())).comparing_passes(),
    Loss::new("label-smoothing", &["smoothing"], |of| shared(loss::LabelSmoothing::new(of.number("smoothing"))?)),
    Loss::new("margin-smoothing", &["margin", "beta"], |of| shared(loss::MarginSmoothing::new(of.number("margin"), of.number("beta"))?)),
    Loss::new("focal", &["focal-gamma"], |of| shared(loss::Focal::new(of.number("focal-gamma"))?)),
    Loss::new("focal-adaptive", &[], |_| shared(loss::Focal::sample_dependent())),
    Loss::new("confidence-penalty", &["beta"], |of| shared(loss::ConfidencePenalty::new(of.number("beta"))?)),
];

/// A loss, or a preset on top of one.
#[derive(Clone, Copy)]
pub(super) struct Loss {
    pub name: &'static str,
    /// The settings that have no effect unless the loss lists them.
    pub takes: &'static [&'static str],
    /// Whether it is merely the cross-entropy where the passes are alike.
    pub compares_passes: bool,
    /// A preset's defaults, as a recipe.
    pub preset: Option<&'static str>,
    pub make: Make,
}

impl Loss {
    const fn new(name: &'static str, takes: &'static [&'static str], make: Make) -> Self {
        let compares_passes = false;
        let preset = None;
        Self {
            name,
            takes,
            compares_passes,
            preset,
            make,
        }
    }

    const fn comparing_passes(mut self) -> Self {
        self.compares_passes = true;
        self
    }

    /// Every loss, and then every preset.
    pub fn all() -> impl Iterator<Item = Self> {
        let presets = PRESETS.iter().filter_map(|preset| {
            Some(Self {
                name: preset.name,
                takes: preset.takes,
                preset: Some(preset.defaults),
                ..*LOSSES.iter().find(|loss| loss.name == preset.loss)?
            })
        });
        LOSSES.iter().copied().chain(presets)
    }

    pub fn named(name: &str) -> Option<Self> {
        let name = spelling(name);
        Self::all().find(|loss| loss.name == name)
    }

    /// A preset's default for a setting.
    pub fn default_of(&self, key: &str) -> Option<Value> {
        self.preset?.parse::<Table>().ok()?.remove(key)
    }
}

/// Letter case and underscores make no other name.
pub(super) fn spelling(name: &str) -> String {
    name.trim().to_ascii_lowercase().replace('_', "-")
}

/// A resolved recipe's settings, by their keys.
#[derive(Clone, Copy)]
pub(super) struct Arguments<'a>(pub &'a dyn Fn(&str) -> Option<Value>);

impl Arguments<'_> {
    /// NaN, which no loss accepts, for a key that the loss doesn't take.
    fn number(self, key: &str) -> f64 {
        (self.0(key).and_then(|value| value.as_float())).unwrap_or(f64::NAN)
    }

    fn alpha(self) -> Alpha {
        let name = self.0("alpha");
        let alpha = name.and_then(|name| name.as_str()?.parse().ok());
        alpha.unwrap_or(Alpha::Guided)
    }
}

fn shared(objective: impl Objective + 'static) -> loss::Result<SharedObjective> {
    Ok(Arc::new(objective))
}
