//! The losses that a recipe can name, and the passes that they are taken over.

use std::fmt;
use std::sync::Arc;

use vwci_data::Mix;
use vwci_loss::{
    AlphaRule, ConfidenceIntegrated, ConfidencePenalty, CrossEntropy, Focal, ImportanceWeighted,
    LabelSmoothing, MarginSmoothing, MixedLabels, Objective, Vwci,
};

use crate::network_settings::{NetworkSettings, unless};
use crate::settings::within;
use crate::views::Views;
use crate::{Error, Recipe, Result, plus};

const MAX_PASSES: usize = 1000;
const DEFAULT_PASSES: usize = 5;

pub(crate) type Shared = Arc<dyn Objective>;

/// Makes a loss from the given settings, and puts those that it uses into the recipe.
type Make = fn(&Own, &mut Recipe) -> Result<Shared>;

const LOSSES: [(&str, Make); 10] = [
    ("ce", |_, _| Ok(Arc::new(CrossEntropy::new()))),
    ("ci", |own, kept| {
        Ok(Arc::new(ConfidenceIntegrated::new(
            *kept.beta.insert(own.beta),
        )?))
    }),
    ("vwci", |own, kept| {
        kept.alpha = Some(own.rule.to_string());
        Ok(Arc::new(Vwci::new(own.rule)))
    }),
    (plus::NAME, |own, kept| {
        kept.mix = Some(own.mix);
        if own.mix {
            kept.sharpness = Some(within("sharpness", own.sharpness, 1.0..=100.0)?);
        }
        Ok(Arc::new(CrossEntropy::new()))
    }),
    ("iw", |_, _| Ok(Arc::new(ImportanceWeighted::new()))),
    ("label-smoothing", |own, kept| {
        Ok(Arc::new(LabelSmoothing::new(
            *kept.smoothing.insert(own.smoothing),
        )?))
    }),
    ("margin-smoothing", |own, kept| {
        (kept.margin, kept.beta) = (Some(own.margin), Some(own.beta));
        Ok(Arc::new(MarginSmoothing::new(own.margin, own.beta)?))
    }),
    ("focal", |own, kept| {
        Ok(Arc::new(Focal::new(
            *kept.focal_gamma.insert(own.focal_gamma),
        )?))
    }),
    ("focal-adaptive", |_, _| {
        Ok(Arc::new(Focal::sample_dependent()))
    }),
    ("confidence-penalty", |own, kept| {
        Ok(Arc::new(ConfidencePenalty::new(
            *kept.beta.insert(own.beta),
        )?))
    }),
];

pub(crate) fn spelling(name: &str) -> String {
    name.to_ascii_lowercase().replace('_', "-")
}

/// The settings that only some losses have.
struct Own {
    beta: f64,
    rule: AlphaRule,
    smoothing: f64,
    margin: f64,
    focal_gamma: f64,
    mix: bool,
    sharpness: f64,
}

impl Own {
    fn take(recipe: &mut Recipe) -> Result<Self> {
        let rule = recipe.alpha.take().map(|name| name.parse());
        Ok(Self {
            beta: recipe.beta.take().unwrap_or(0.1),
            rule: rule.transpose()?.unwrap_or(AlphaRule::Steered),
            smoothing: recipe.smoothing.take().unwrap_or(0.1),
            margin: recipe.margin.take().unwrap_or(10.0),
            focal_gamma: recipe.focal_gamma.take().unwrap_or(3.0),
            mix: recipe.mix.take().unwrap_or(true),
            sharpness: recipe.sharpness.take().unwrap_or(2.0),
        })
    }
}

#[derive(Clone)]
pub(crate) struct Loss {
    base: Shared,
    /// Whether α's gain follows held-out rows.
    pub is_steered: bool,
    pub passes: usize,
    pub views: Views,
    sharpness: f64,
    /// 0 for none.
    pub mixup: f64,
}

impl Loss {
    /// Reads the loss from a recipe, filling in its defaults and removing other losses' settings.
    pub fn resolve(recipe: &mut Recipe, network: NetworkSettings) -> Result<Self> {
        let own = Own::take(recipe)?;
        let typed = recipe.loss.take().unwrap_or_else(|| "vwci".to_owned());
        let spelt = spelling(&typed);
        let Some((name, make)) = LOSSES.into_iter().find(|(name, _)| *name == spelt) else {
            let names = LOSSES.map(|(name, _)| name).join(", ");
            return Err(Error::setting(
                "loss",
                &typed,
                format_args!("one of {names}"),
            ));
        };
        recipe.loss = Some(spelt);
        let base = make(&own, recipe)?;

        // With passes that are alike, these are the cross-entropy.
        let compares_passes = recipe.alpha.is_some() || name == "iw";
        // Each head that a step trains counts as a pass.
        let needs_several = compares_passes && network.template.trained_heads() == 1;
        let passes = *recipe
            .passes
            .get_or_insert(if needs_several { DEFAULT_PASSES } else { 1 });
        within("passes", passes, 1..=MAX_PASSES)?;
        if passes == 1 && needs_several {
            let expected = format_args!("at least 2, since {name} compares the passes");
            return Err(Error::setting("passes", &passes, expected));
        }
        let views = Views::resolve(recipe, passes)?;
        let mixup = within("mixup", unless(0.0, &mut recipe.mixup), 0.0..=100.0)?;
        if mixup > 0.0 && views.are_mixed {
            let expected =
                "0 with vwci-plus, since both mix the images; for mixup, choose the loss ce";
            return Err(Error::setting("mixup", &mixup, expected));
        }
        let loss = Self {
            base,
            is_steered: recipe.alpha.is_some() && own.rule == AlphaRule::Steered,
            passes,
            views,
            sharpness: own.sharpness,
            mixup,
        };
        if needs_several {
            loss.check_passes_differ(name, recipe, network)?;
        }
        Ok(loss)
    }

    /// The objective of a step whose images were mixed like this.
    pub fn objective(&self, mixes: Option<&[Mix]>) -> Result<Shared> {
        let Some(mixes) = mixes else {
            return Ok(Arc::clone(&self.base));
        };
        let rows = mixes.iter().map(|mix| (mix.partner, mix.own_share));
        Ok(Arc::new(MixedLabels::new(rows, self.sharpness)?))
    }

    fn check_passes_differ(
        &self,
        name: &str,
        recipe: &Recipe,
        network: NetworkSettings,
    ) -> Result<()> {
        let augments = recipe.flip == Some(true)
            || recipe.crop_padding.is_some_and(|pixels| pixels > 0)
            || recipe.crop_scale.is_some_and(|scale| scale < 1.0);
        let spec = network.template;
        if (self.views.count > 1 && (augments || self.views.distortion > 0.0))
            || spec.separates_passes()
            || spec.graph()?.is_stochastic()
        {
            return Ok(());
        }
        Err(match recipe.noise {
            Some(0.0) => Error::setting(
                "noise",
                &0.0,
                format_args!("more than 0, since {name} needs passes that differ"),
            ),
            _ => Error::setting(
                "freeze",
                &network.freeze,
                format_args!("less, since {name} needs masks, which frozen stages don't have"),
            ),
        })
    }
}

impl fmt::Debug for Loss {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Loss")
            .field("passes", &self.passes)
            .finish_non_exhaustive()
    }
}
