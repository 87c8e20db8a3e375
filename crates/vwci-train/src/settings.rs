//! A recipe with its defaults filled in and every value checked.

use std::fmt::Debug;
use std::ops::{Bound, RangeBounds};

use candle_core::Device;
use vwci_kernels::{Precision, SgdStep};

use crate::data_settings::DataSettings;
use crate::init::Init;
use crate::loss::Loss;
use crate::network_settings::{NetworkSettings, unless};
use crate::schedule::Schedule;
use crate::{Error, Recipe, Result, plus};

pub(crate) const MAX_BATCH: usize = 65_536;
const MAX_EPOCHS: usize = 100_000;
const MAX_REPEATS: usize = 1000;

/// Checked settings, made by [`Recipe::check`].
#[derive(Clone, Debug)]
pub struct Settings {
    recipe: Recipe,
    /// Whether the rule for α was left to the default, which a stored run may have had another of.
    alpha_is_default: bool,
    unused: Vec<String>,
    pub(crate) data: DataSettings,
    pub(crate) network: NetworkSettings,
    pub(crate) precision: Precision,
    pub(crate) init: Option<Init>,
    pub(crate) loss: Loss,
    pub(crate) epochs: usize,
    pub(crate) repeats: usize,
    pub(crate) batch: usize,
    pub(crate) schedule: Schedule,
    /// Everything but the rate, which the schedule gives.
    pub(crate) sgd: SgdStep,
    pub(crate) seed: u64,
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
        let mut recipe = self;
        // Their defaults are left out of the resolved recipe, which doesn't make them unused.
        let given = Recipe {
            stem: None,
            freeze: None,
            precision: None,
            dropout: None,
            stochastic_depth: None,
            masks_from: None,
            drop_connect: None,
            input_noise: None,
            heads: None,
            mixup: None,
            average: None,
            depth_draws: (recipe.depth_draws.clone())
                .filter(|draws| !draws.eq_ignore_ascii_case("batch")),
            augment_passes: recipe.augment_passes.filter(|&own| own),
            repeats: None,
            distortion: None,
            fold_temperature: None,
            ..recipe.clone()
        }
        .entries();
        let given_noise = recipe.noise;
        let alpha_is_default = recipe.alpha.is_none();
        let init = Init::resolve(&mut recipe, device)?;
        // Our own earlier weights may have memorised the rows that steering would hold out.
        if matches!(init, Some(Init::Run(_) | Init::Own(_))) {
            recipe.alpha.get_or_insert_with(|| "hellinger".to_owned());
        }
        let mut recipe = plus::fill_in(recipe);
        let data = DataSettings::resolve(&mut recipe)?;
        let network = NetworkSettings::resolve(&mut recipe)?;
        let precision = resolve_precision(&mut recipe)?;
        let loss = Loss::resolve(&mut recipe, network)?;
        let epochs = within("epochs", *recipe.epochs.get_or_insert(40), 1..=MAX_EPOCHS)?;
        let repeats = within("repeats", unless(1, &mut recipe.repeats), 1..=MAX_REPEATS)?;
        let batch = *recipe.batch.get_or_insert(64);
        if batch == 1 {
            return Err(Error::setting(
                "batch",
                &batch,
                "at least 2, for batch norm's statistics",
            ));
        }
        within("batch", batch, 2..=MAX_BATCH)?;
        let schedule = Schedule::resolve(&mut recipe, epochs)?;
        let sgd = resolve_sgd(&mut recipe)?;
        // TOML's integers are signed.
        let seed = within("seed", *recipe.seed.get_or_insert(0), 0..=i64::MAX as u64)?;
        unless(false, &mut recipe.fold_temperature);

        let dropped = given.into_iter().zip(recipe.entries());
        let dropped = dropped.filter(|((_, given), (_, kept))| given.is_some() && kept.is_none());
        let mut unused = Vec::from_iter(dropped.map(|((key, _), _)| key));
        if given_noise.is_some() && given_noise != recipe.noise {
            unused.push("noise".to_owned());
        }
        Ok(Settings {
            recipe: plus::keep_off(recipe),
            alpha_is_default,
            unused,
            data,
            network,
            precision,
            init,
            loss,
            epochs,
            repeats,
            batch,
            schedule,
            sgd,
            seed,
        })
    }
}

impl Settings {
    /// The recipe with every setting that applies.
    pub fn recipe(&self) -> &Recipe {
        &self.recipe
    }

    /// These settings with the rule for α of a `stored` run, unless a rule was asked for. So a run
    /// goes on under the command that made it, whichever rule was the default then.
    pub fn continuing(&self, stored: &Recipe) -> Result<Self> {
        let mut settings = self.clone();
        if self.alpha_is_default && self.recipe.alpha.is_some() && stored.alpha.is_some() {
            settings.recipe.alpha.clone_from(&stored.alpha);
            settings.loss = Loss::resolve(&mut settings.recipe, self.network)?;
        }
        Ok(settings)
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
        self.schedule.late_milestones()
    }
}

/// The default isn't spelt out, so an f32 run's recipe is the same on every device.
fn resolve_precision(recipe: &mut Recipe) -> Result<Precision> {
    let name = recipe.precision.as_deref().unwrap_or("f32");
    let precision = name.parse::<Precision>();
    let precision =
        precision.map_err(|_| Error::setting("precision", &name, "f32, tf32 or bf16"))?;
    recipe.precision = (precision != Precision::F32).then(|| precision.to_string());
    Ok(precision)
}

fn resolve_sgd(recipe: &mut Recipe) -> Result<SgdStep> {
    let decay = *recipe.weight_decay.get_or_insert(5e-4);
    Ok(SgdStep {
        rate: 0.0,
        momentum: within("momentum", *recipe.momentum.get_or_insert(0.9), 0.0..1.0)? as f32,
        weight_decay: within("weight-decay", decay, 0.0..=1.0)? as f32,
        nesterov: *recipe.nesterov.get_or_insert(true),
    })
}

/// Passes on a value inside the range. NaN is inside none.
pub(crate) fn within<T>(key: &'static str, value: T, range: impl RangeBounds<T>) -> Result<T>
where
    T: PartialOrd + Debug,
{
    if range.contains(&value) {
        return Ok(value);
    }
    let side = |bound: Bound<&T>, closed: &str, open: &str| match bound {
        Bound::Included(edge) => Some(format!("{closed} {edge:?}")),
        Bound::Excluded(edge) => Some(format!("{open} {edge:?}")),
        Bound::Unbounded => None,
    };
    let low = side(range.start_bound(), "at least", "above");
    let high = side(range.end_bound(), "at most", "below");
    let expected = low
        .into_iter()
        .chain(high)
        .collect::<Vec<_>>()
        .join(" and ");
    Err(Error::setting(key, &value, expected))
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
        let spelt = "model = 'VGG16'\nloss = 'VWCI'\npasses = 5\nalpha = 'Steered'\nwidth = 1\nprecision = 'F32'";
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
            ("input-noise = -1", "input noise is -1"),
            ("heads = 100000000000", "from 1 to 64"),
            ("heads = 2\nnoise = 0", "passes that differ"),
            ("loss = 'ci'\nbeta = -1", "beta is -1"),
            ("alpha = 'big'", "normalized or raw"),
            ("model = 'alexnet'", "alexnet"),
            ("precision = 'f16'", "f32, tf32 or bf16"),
            ("stem = 'deep'", "small or imagenet"),
            ("stem = 'imagenet'", "stem applies to resnet18"),
            ("freeze = 1", "not to vgg16"),
            ("model = 'resnet18'\nfreeze = 5", "freeze is 5"),
            ("model = 'resnet18'\nfreeze = 4", "frozen stages"),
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
