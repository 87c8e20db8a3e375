//! A recipe with its defaults filled in and every value checked.

use std::path::Path;

use candle_core::Device;
use vwci_data::Augmentation;
use vwci_run::folder::Manifest;
use vwci_run::images::DataSettings;

use super::init::Init;
use crate::error::within;
use crate::recipe::Schedule;
use crate::{Error, Recipe, Result};

/// The default masks: dropout before the classifier at this rate, which costs a step almost nothing.
const DEFAULT_DROPOUT: f64 = 0.1;
/// The default share of the steps whose weights are averaged.
const DEFAULT_AVERAGE: f64 = 0.3;

/// Which of those two a recipe was given.
#[derive(Clone, Copy, Debug)]
struct Defaulted {
    masks: bool,
    average: bool,
}

/// Checked settings, made by [`Recipe::check`].
#[derive(Clone, Debug)]
pub struct Settings {
    pub(super) recipe: Recipe,
    /// Before any defaults.
    pub(crate) given: Recipe,
    defaulted: Defaulted,
    unused: Vec<String>,
    late_milestones: Vec<usize>,
    pub(super) data: DataSettings,
    pub(super) augmentation: Augmentation,
    pub(super) init: Option<Init>,
}

impl Recipe {
    /// Fills in the defaults and checks every setting. If `init` names a run folder, that run's
    /// data, network and optimiser are the defaults. Pretrained weights bring defaults for
    /// fine-tuning on a CPU.
    pub fn check(self) -> Result<Settings> {
        self.check_for(&Device::Cpu)
    }

    /// Like [`Recipe::check`], with the default image size that `device` can afford.
    pub fn check_for(self, device: &Device) -> Result<Settings> {
        let mut recipe = self.clone();
        let init = Init::resolve(&mut recipe, device)?;
        if init
            .as_ref()
            .is_some_and(|init| init.has_seen_every_row(&recipe))
        {
            recipe.alpha.get_or_insert_with(|| "hellinger".to_owned());
        }
        let defaulted = recipe.fill_in_defaults();
        let recipe = recipe.resolved()?;
        recipe.check_together()?;
        let data: DataSettings = recipe.read_as()?;
        let flipping = Augmentation::default().flip(recipe.flip());
        let augmentation = if data.has_photos() {
            flipping.crop_scale(recipe.crop_scale())
        } else {
            flipping.crop_padding(within(
                "crop-padding",
                recipe.crop_padding(),
                0..recipe.image_size(),
            )?)
        };
        Ok(Settings {
            unused: self.unused_keys(&recipe),
            late_milestones: Schedule::new(&recipe, 1)?.late_milestones(),
            data,
            augmentation,
            given: self,
            defaulted,
            recipe,
            init,
        })
    }

    /// A stored recipe leaves out masks from the start and an average of 0, so these defaults are not
    /// those of the declarations.
    fn fill_in_defaults(&mut self) -> Defaulted {
        let rates = [self.noise, self.dropout, self.stochastic_depth];
        let says_where = self.masks_from.is_some() || self.depth_draws.is_some();
        let defaulted = Defaulted {
            masks: rates == [None; 3] && !says_where,
            average: self.average.is_none() && !self.has_preset() && !self.falls_in_steps(),
        };
        if defaulted.masks {
            // VGG-16's own masks are cheap already.
            if self.architecture().name() != "vgg16" {
                self.masks_from = Some("classifier".to_owned());
            }
            self.noise = Some(DEFAULT_DROPOUT);
        }
        if defaulted.average {
            self.average = Some(DEFAULT_AVERAGE);
        }
        defaulted
    }

    /// Refuses settings that are each in range, but don't go together.
    fn check_together(&self) -> Result<()> {
        let spec = self.spec(2, 3)?;
        let loss = self.loss();
        let has_masks = spec.graph()?.is_stochastic() || spec.separates_passes();
        self.objective()?;
        if self.mixup() > 0.0 && self.mix() {
            let expected =
                format!("0 with {loss}, since both mix the images; for mixup, choose the loss ce");
            return Err(Error::setting("mixup", &self.mixup(), expected));
        }
        let augments = self.flip()
            || self.crop_padding() > 0
            || self.crop_scale.is_some_and(|scale| scale < 1.0)
            || self.distortion() > 0.0;
        if !self.needs_several_passes() || has_masks || (self.augment_passes() && augments) {
            return Ok(());
        }
        Err(match self.noise() {
            0.0 => Error::setting(
                "noise",
                &0.0,
                format!("more than 0, since {loss} needs passes that differ"),
            ),
            _ => Error::setting(
                "freeze",
                &self.freeze(),
                format!("less, since {loss} needs masks, which frozen stages don't have"),
            ),
        })
    }
}

impl Settings {
    /// The recipe with every setting that applies.
    pub fn recipe(&self) -> &Recipe {
        &self.recipe
    }

    /// These settings, with the defaults that a `stored` run had in place of today's. So a run goes on
    /// under the command that made it.
    pub fn continuing(&self, stored: &Recipe) -> Self {
        let former = self.with_former_defaults(stored.alpha.as_deref());
        if former.recipe == *stored {
            return former;
        }
        self.with_default_alpha(stored.alpha.as_deref())
    }

    /// With a network's own masks, no averaging and the rule `alpha`, wherever nothing else was asked for.
    pub(crate) fn with_former_defaults(&self, alpha: Option<&str>) -> Self {
        let mut settings = self.with_default_alpha(alpha);
        if self.defaulted.masks {
            settings.recipe.masks_from = None;
            settings.recipe.noise = Some(self.recipe.architecture().default_noise());
        }
        if self.defaulted.average {
            settings.recipe.average = None;
        }
        settings
    }

    fn with_default_alpha(&self, alpha: Option<&str>) -> Self {
        let mut settings = self.clone();
        if self.given.alpha.is_none() && self.recipe.alpha.is_some() && alpha.is_some() {
            settings.recipe.alpha = alpha.map(String::from);
        }
        settings
    }

    /// The settings that training into `folder` would have: these, [continuing](Self::continuing) any run there.
    pub fn in_folder(&self, folder: &Path) -> Result<Self> {
        match Manifest::read(folder)? {
            Some(stored) => Ok(self.continuing(&Recipe::stored(&stored, folder)?)),
            None => Ok(self.clone()),
        }
    }

    /// The keys that were given but have no effect beside the others.
    pub fn unused_keys(&self) -> &[String] {
        &self.unused
    }

    /// Whether the run that `init` names may have been trained on this one's validation rows.
    pub fn validation_may_leak(&self) -> bool {
        (self.init.as_ref()).is_some_and(|init| init.may_know_validation_rows(&self.recipe))
    }

    /// The milestones that never lower the rate, since the run ends or averaging begins before them.
    pub fn late_milestones(&self) -> Vec<usize> {
        self.late_milestones.clone()
    }

    /// What may not go as the user expects, in words for them.
    pub fn warnings(&self) -> Vec<String> {
        let loss = self.recipe.loss();
        let all = Recipe::settings();
        let unused = self.unused.iter().map(|key| {
            let similar = all
                .iter()
                .find(|it| it.key.ends_with(&format!("-{key}")) && it.losses.contains(&&*loss));
            let hint = match similar {
                Some(similar) => format!("; the {loss} loss takes {}", similar.key),
                None if all.iter().any(|it| it.key == *key && !it.losses.is_empty()) => {
                    format!(" (the loss is {loss})")
                }
                None => String::new(),
            };
            format!("{key} has no effect beside the other settings{hint}")
        });
        let mut warnings: Vec<_> = unused.collect();
        if self.validation_may_leak() {
            warnings.push(
                "the run in init was split otherwise, so it may have been trained on these validation rows; \
                 their figures, and a temperature from them, would then mislead".to_owned());
        }
        if (self.init.as_ref()).is_some_and(|init| init.may_know_steering_rows(&self.recipe)) {
            warnings.push(
                "the run in init may have been trained on the rows that would steer alpha, \
                 which would leave this one overconfident; leave alpha out, or make it hellinger"
                    .to_owned(),
            );
        }
        let given = &self.given;
        if given.alpha.is_none() && self.recipe.alpha.as_deref() == Some("hellinger") {
            warnings.push(
                "the weights in init may have been trained on every image, so the rule is hellinger, \
                 which can end underconfident; a first run with val-fraction 0.1 avoids that"
                    .to_owned(),
            );
        }
        if given.fold_temperature == Some(false) && self.recipe.has_teacher() {
            warnings.push(
                "fold-temperature false has no effect: this rule for alpha ends with its own temperature"
                    .to_owned(),
            );
        }
        let late = &self.late_milestones;
        if (given.milestones.is_some() || given.average.is_some()) && !late.is_empty() {
            warnings.push(format!(
                "the milestones {late:?} have no effect: the run ends, or averaging holds the rate, before them"
            ));
        }
        warnings
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(text: &str) -> Result<Settings> {
        Recipe::from_toml(text)?.check()
    }

    #[test]
    fn rows_are_held_out_only_where_they_give_a_temperature() {
        for (text, want) in [
            ("", 0.0),
            ("fold-temperature = true", 0.1),
            ("loss = 'vwci-plus'\ntrain-size = 1000", 0.1),
            ("loss = 'vwci-plus'\ntrain-size = 999", 0.0),
            ("loss = 'vwci-plus'\nval-fraction = 0", 0.0),
            ("loss = 'vwci-plus'\nfold-temperature = false", 0.0),
            ("loss = 'vwci-plus'\nheads = 2", 0.1),
        ] {
            let found = check(text).unwrap().recipe().val_fraction;
            assert_eq!(found, Some(want), "{text}");
        }
    }

    #[test]
    fn a_pretrained_network_takes_the_cross_entropy() {
        let settings = check("init = 'hf:timm/resnet18.a1_in1k'").unwrap();
        assert_eq!(settings.recipe().loss.as_deref(), Some("ce"));
    }

    #[test]
    fn spelling_out_the_defaults_changes_nothing() {
        let spelt = "model = 'VGG16'\nloss = 'VWCI'\npasses = 5\nalpha = 'Guided'\naverage = 0.3\nwidth = 1\nprecision = 'F32'";
        let settings = check("").unwrap();
        assert_eq!(check(spelt).unwrap().recipe(), settings.recipe());
        assert_eq!(
            settings.recipe().clone().check().unwrap().recipe(),
            settings.recipe()
        );
    }

    #[test]
    fn settings_that_do_not_apply_are_named_and_left_out() {
        let settings = check("loss = 'ce'\nbeta = 1\ngamma = 0.5").unwrap();
        assert_eq!(settings.unused_keys(), ["beta", "gamma"]);
        assert_eq!(settings.recipe(), check("loss = 'ce'").unwrap().recipe());
    }

    #[test]
    fn a_kind_of_noise_by_name_is_the_networks_own_or_joins_it() {
        let same = |first, second| {
            assert_eq!(
                check(first).unwrap().recipe(),
                check(second).unwrap().recipe()
            )
        };
        same("dropout = 0.1\ndrop-connect = 0\nheads = 1", "noise = 0.1");
        same(
            "model = 'resnet18'\nstochastic-depth = 0.1",
            "model = 'resnet18'\nnoise = 0.1",
        );
        let mixed = check("model = 'resnet18'\ndropout = 0.1\ndepth-draws = 'Example'").unwrap();
        assert_eq!(
            (mixed.recipe().noise, mixed.recipe().dropout),
            (Some(0.5), Some(0.1))
        );
        assert!(mixed.unused_keys().is_empty());
        let idle = check("noise = 0.2\ndropout = 0.1\ndepth-draws = 'example'").unwrap();
        assert_eq!(idle.unused_keys(), ["depth-draws", "noise"]);
    }

    #[test]
    fn anything_that_makes_passes_differ_serves_vwci() {
        for (text, passes) in [
            ("drop-connect = 0.1", 5),
            ("input-noise = 0.1", 5),
            ("augment-passes = true", 5),
            ("heads = 6", 1),
        ] {
            let settings = check(&format!("noise = 0\n{text}")).unwrap();
            assert_eq!(settings.recipe().passes, Some(passes));
        }
    }

    #[test]
    fn a_resolved_recipe_resolves_to_itself() {
        for text in [
            "loss = 'vwci-plus'",
            "loss = 'vwci-plus'\nsharpness = 1\nrepeats = 1\naverage = 0",
            "loss = 'vwci-plus'\nmix = false\ndistortion = 0",
            "loss = 'vwci-plus'\nval-fraction = 0.1\nfold-temperature = false",
            "loss = 'margin-smoothing'\nmixup = 1\naverage = 0.5",
        ] {
            let first = check(text).unwrap().recipe().clone();
            assert_eq!(first.clone().check().unwrap().recipe(), &first);
        }
    }

    #[test]
    fn a_hub_name_implies_its_network() {
        let settings = check("init = 'hf:timm/resnet50.a1_in1k'\nfreeze = 0").unwrap();
        let recipe = settings.recipe();
        assert_eq!(recipe.model.as_deref(), Some("resnet50"));
        assert_eq!(recipe.stem.as_deref(), Some("imagenet"));
        assert_eq!(recipe.image_size, Some(128));
        assert!(settings.unused_keys().is_empty());
    }

    #[test]
    fn impossible_settings_are_named() {
        for (text, want) in [
            (
                "width = 0",
                "width is 0.0; expected above 0.0 and at most 16.0",
            ),
            ("width = nan", "width is NaN"),
            ("width = 1e9", "width is 1000000000.0"),
            ("batch = 1", "batch norm"),
            ("batch = 0", "batch is 0"),
            ("batch = 1000000000", "batch is 1000000000"),
            ("passes = 1", "vwci compares the passes"),
            ("passes = 1\nloss = 'iw'", "iw compares the passes"),
            ("noise = 0\nloss = 'iw'", "iw needs passes that differ"),
            ("passes = 0\nloss = 'ce'", "passes is 0"),
            ("passes = 1000000", "at most 1000"),
            ("noise = 0", "passes that differ"),
            ("noise = 1", "noise is 1.0"),
            ("epochs = 0", "epochs is 0"),
            ("lr = -0.1", "lr is -0.1"),
            ("lr = inf", "lr is inf"),
            ("momentum = 1", "momentum is 1.0"),
            ("weight-decay = -1", "weight-decay is -1.0"),
            ("warmup = 5", "warmup is 5.0"),
            ("loss = 'hinge'", "one of ce, ci, vwci, "),
            ("loss = 'focal'\nfocal-gamma = -1", "focal-gamma is -1"),
            ("loss = 'label-smoothing'\nsmoothing = 2", "smoothing is 2"),
            ("loss = 'vwci-plus'\nsharpness = 0", "sharpness is 0"),
            ("repeats = 0", "repeats is 0"),
            ("distortion = 4", "distortion is 4.0"),
            ("loss = 'vwci-plus'\nmixup = 1", "both mix the images"),
            ("mixup = -1", "mixup is -1.0"),
            ("average = 1", "average is 1.0"),
            ("stochastic-depth = 0.1", "vgg16 has none"),
            ("depth-draws = 'row'", "batch or example"),
            ("drop-connect = 1", "drop-connect is 1.0"),
            ("input-noise = -1", "input-noise is -1"),
            ("heads = 100000000000", "at least 1 and at most 64"),
            ("heads = 2\nnoise = 0", "passes that differ"),
            ("loss = 'ci'\nbeta = -1", "beta is -1"),
            ("alpha = 'big'", "normalized or raw"),
            ("model = 'alexnet'", "alexnet"),
            ("precision = 'f16'", "f32, tf32 or bf16"),
            ("stem = 'deep'", "small or imagenet"),
            ("stem = 'imagenet'", "stem applies to resnet18"),
            ("freeze = 1", "not to vgg16"),
            ("model = 'resnet18'\nfreeze = 5", "freeze is 5"),
            (
                "model = 'resnet18'\nfreeze = 4\nnoise = 0.2",
                "frozen stages",
            ),
            (
                "init = 'hf:timm/vit_tiny'",
                "resnet18, resnet34 or resnet50",
            ),
            ("init = 'timm/resnet18'", "hf:timm/resnet18"),
            ("schedule = 'linear'", "cosine or step"),
            (
                "schedule = 'step'\nmilestones = [9, 3]",
                "milestones is [9, 3]",
            ),
            ("schedule = 'step'\ngamma = 0", "gamma is 0.0"),
            ("classes = 1", "classes is 1"),
            ("val-fraction = 1", "val-fraction is 1.0"),
            ("image-size = 100000", "image-size is 100000"),
            ("crop-padding = 32", "below 32"),
        ] {
            let error = check(text).unwrap_err().to_string();
            assert!(error.contains(want), "{text}: {error}");
        }
    }
}
