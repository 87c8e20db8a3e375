//! The losses that a recipe can name, and the passes that they are taken over.

use std::fmt;
use std::sync::Arc;

use vwci_loss::{
    Agreement, AlphaRule, ConfidenceIntegrated, ConfidencePenalty, CrossEntropy, Focal,
    ImportanceWeighted, LabelSmoothing, MarginSmoothing, MixedPasses, Mixture, Objective, Vwci,
};

use crate::network_settings::{NetworkSettings, unless};
use crate::settings::within;
use crate::views::Views;
use crate::{Error, Recipe, Result, plus};

const MAX_PASSES: usize = 1000;
pub(crate) const DEFAULT_PASSES: usize = 5;

pub(crate) type Shared = Arc<dyn Objective>;

/// Makes a loss from the given settings, and puts those that it uses into the recipe.
type Make = fn(&Own, &mut Recipe) -> Result<Shared>;

const LOSSES: [(&str, Make); 10] = [
    ("ce", cross_entropy),
    ("ci", |own, kept| {
        Ok(Arc::new(ConfidenceIntegrated::new(
            *kept.beta.insert(own.beta),
        )?))
    }),
    ("vwci", |own, kept| {
        kept.alpha = Some(own.rule.to_string());
        Ok(Arc::new(Vwci::new(own.rule)))
    }),
    (plus::NAME, cross_entropy),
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

fn cross_entropy(_: &Own, _: &mut Recipe) -> Result<Shared> {
    Ok(Arc::new(CrossEntropy::new()))
}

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
}

impl Own {
    fn take(recipe: &mut Recipe) -> Result<Self> {
        let rule = recipe.alpha.take().map(|name| name.parse());
        Ok(Self {
            beta: recipe.beta.take().unwrap_or(0.1),
            rule: rule.transpose()?.unwrap_or_default(),
            smoothing: recipe.smoothing.take().unwrap_or(0.1),
            margin: recipe.margin.take().unwrap_or(10.0),
            focal_gamma: recipe.focal_gamma.take().unwrap_or(3.0),
        })
    }
}

#[derive(Clone)]
pub(crate) struct Loss {
    base: Shared,
    pub passes: usize,
    pub views: Views,
    agreement: f64,
    /// Those that a step trains, each of which counts as a pass.
    heads: usize,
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
        let heads = network.template.trained_heads();
        let needs_several = compares_passes && heads == 1;
        let passes = *recipe
            .passes
            .get_or_insert(if needs_several { DEFAULT_PASSES } else { 1 });
        within("passes", passes, 1..=MAX_PASSES)?;
        if passes == 1 && (needs_several || name == plus::NAME) {
            let expected = format_args!("at least 2, since {name} compares the passes");
            return Err(Error::setting("passes", &passes, expected));
        }
        let views = Views::resolve(recipe, passes, if needs_several { 2 } else { 1 })?;
        let mixup = within("mixup", unless(0.0, &mut recipe.mixup), 0.0..=100.0)?;
        if mixup > 0.0 && views.mixed > 0 {
            let expected = "0, or else mixed-passes 0, since both mix the images";
            return Err(Error::setting("mixup", &mixup, expected));
        }
        let agreement = unless(0.0, &mut recipe.agreement);
        Agreement::new(CrossEntropy::new(), agreement)?;
        recipe.agreement = recipe.agreement.filter(|_| passes * heads > 1);
        let loss = Self {
            base,
            passes,
            views,
            agreement: recipe.agreement.unwrap_or(0.0),
            heads,
            mixup,
        };
        if needs_several || (name == plus::NAME && heads == 1 && views.mixed == 0) {
            loss.check_passes_differ(name, recipe, network)?;
        }
        Ok(loss)
    }

    /// The objective of a step whose last passes are mixed like this.
    pub fn objective(&self, mixtures: &[Mixture]) -> Result<Shared> {
        let for_each_head = |mixture: &Mixture| vec![mixture.clone(); self.heads];
        let mixtures = Vec::from_iter(mixtures.iter().flat_map(for_each_head));
        let mut objective = Arc::clone(&self.base);
        if !mixtures.is_empty() {
            objective = Arc::new(MixedPasses::new(objective, mixtures.clone()));
        }
        if self.agreement > 0.0 {
            let pull = Agreement::new(objective, self.agreement)?;
            objective = Arc::new(pull.mixed(mixtures));
        }
        Ok(objective)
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
        if (self.views.own_crops && augments)
            || (self.views.distortion > 0.0 && self.views.mixed == 0)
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
