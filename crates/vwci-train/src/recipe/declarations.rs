//! Every setting. To add one, declare it here, and read it with the method of its name.
//!
//! A declaration is a line of help, a name, a type, a heading, and any of the words in `setting.rs`.
//! The order is that of `run.toml`.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use vwci_data::Distortion;
use vwci_kernels::Precision;
use vwci_loss::AlphaRule;
use vwci_models::{Architecture, MasksFrom, Spec, Stem};
use vwci_run::images::parse_source;

use super::alpha::Alpha;
use super::losses::{Loss, spelling};
use super::setting::Inherited::{Never, WithSame};
use super::setting::{Setting, to_value};
use crate::{Error, Result};

pub(crate) const MAX_BATCH: u32 = 65_536;
/// A temperature from fewer validation rows is mostly noise.
pub(crate) const FEWEST_ROWS_TO_FOLD: usize = 100;

macro_rules! settings {
    ($(#[doc = $help:literal] $field:ident: $type:ty = $heading:ident $(.$word:ident($($argument:expr),*))*;)*) => {
        /// What to train and how, as a user gives it: any setting may be missing, and none is checked.
        /// A key in a TOML recipe is the field's name with hyphens.
        ///
        /// [`Recipe::settings`] gives the defaults and ranges, and [`Recipe::check`] applies them.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(deny_unknown_fields, rename_all = "kebab-case")]
        pub struct Recipe {
            $(#[doc = $help] pub $field: Option<$type>,)*
        }

        #[allow(non_camel_case_types)]
        enum Place { $($field,)* }

        static SETTINGS: LazyLock<Vec<Setting<Recipe>>> = LazyLock::new(|| vec![$(
            Setting::<Recipe>::new::<$type>(
                [stringify!($field), stringify!($heading), $help],
                |recipe| recipe.$field.as_ref().map(to_value),
                |recipe, value| recipe.$field = value.and_then(|value| value.try_into().ok()),
            )$(.$word($($argument),*))*,
        )*]);

        impl Recipe {
            pub(super) fn or_else(self, fallback: Self) -> Self {
                Self { $($field: self.$field.or(fallback.$field),)* }
            }

            $(/// The given value or the default; zero, false or empty if it has neither, or no effect.
            #[allow(dead_code)]
            pub(crate) fn $field(&self) -> $type {
                let setting = &SETTINGS[Place::$field as usize];
                let default = || (setting.default_of)(self)?.try_into().ok();
                let value = self.heeds(setting).then(|| self.$field.clone().or_else(default));
                value.flatten().unwrap_or_default()
            })*
        }
    };
}

settings! {
    /// A name from `vwci data list`, a folder of photos, or a table of them.
    data: String = Data.value_name("NAME|PATH").default("sample").parsed_by(|name| Ok(parse_source(name)?.to_string()));
    /// Keep this many classes, evenly spaced.
    classes: usize = Data.range(2..).inherited(WithSame("data"));
    /// Keep this many training images, validation included, in the classes' proportions.
    train_size: usize = Data.range(2..).inherited(WithSame("data"));
    /// Keep this many test images.
    test_size: usize = Data.range(1..).inherited(WithSame("data"));
    /// The share of the training images held out for validation.
    val_fraction: f64 = Data.share().range(0..1).inherited(WithSame("data"))
        .default_from("0, or 0.1 to fold a temperature; photos: 0.125", Recipe::share_to_hold_out);
    /// The side of the square that images are resized to.
    image_size: usize = Data.step().range(1..=1024).default(32).described("32; pretrained: 128, or 224 on a GPU");
    /// Go on without the photos that can't be read.
    skip_unreadable: bool = Data.default(false).when(Recipe::has_photos).inherited(WithSame("data"));
    /// The heading or number of a photo table's column of files.
    file_column: String = Data.value_name("COLUMN").when(Recipe::has_photo_table).inherited(WithSame("data"));
    /// A photo table's column of classes.
    label_column: String = Data.value_name("COLUMN").when(Recipe::has_photo_table).inherited(WithSame("data"));
    /// A photo table's column that says train, val or test; `none` ignores it.
    split_column: String = Data.value_name("COLUMN").when(Recipe::has_photo_table).inherited(WithSame("data"));

    /// The network.
    model: String = Network.step().choices(Architecture::all()).parsed_by(spelt_as::<Architecture>).default("vgg16");
    /// The factor on every layer's channels.
    width: f64 = Network.step().range(..=16).positive().default(1.0);
    /// The rate of the network's own noise: a ResNet's stochastic depth, or the others' dropout.
    noise: f64 = Noise.step().range(0..1).default_from("0.1; the network's own if masks-from or depth-draws is given", |of| Some(of.architecture().default_noise()));
    /// The rate at which units are dropped.
    dropout: f64 = Noise.step().range(0..1).off(0.0).described("noise, or 0 in a ResNet");
    /// The rate at which the last residual branch is dropped.
    stochastic_depth: f64 = Noise.step().range(0..1).off(0.0).described("noise in a ResNet, else 0");
    /// What stochastic depth draws for.
    depth_draws: String = Noise.step().choices(["batch", "example"]).off("batch").when(Recipe::drops_branches);
    /// Where masks begin; later ones make passes cheaper.
    masks_from: String = Noise.step().choices(["start", "last-stage", "classifier"]).parsed_by(spelt_as::<MasksFrom>).off("start")
        .described("classifier; start in vgg16, or if a rate or depth-draws is given");
    /// The rate at which weights are dropped.
    drop_connect: f64 = Noise.step().range(0..1).off(0.0);
    /// The standard deviation of noise on the normalised images.
    input_noise: f64 = Noise.step().range(0..=10).off(0.0);
    /// The classifier's heads, a random half of which each step trains.
    heads: usize = Network.step().range(1..=64).off(1);
    /// A ResNet's first layers.
    stem: String = Network.step().choices(["small", "imagenet"]).parsed_by(spelt_as::<Stem>).off("small").described("small, or that of init");
    /// The run, safetensors file or hub model to start from.
    init: PathBuf = Network.value_name("RUN|FILE|hf:NAME").inherited(Never);
    /// How many of a ResNet's stages keep the weights of `init`.
    freeze: usize = Network.step().range(0..=4).off(0);
    /// The layers' arithmetic; tf32 needs a GPU, and bf16 a GPU or a CPU with AVX-512 BF16.
    precision: String = Network.step().choices(Precision::all()).off("f32").inherited(Never);

    /// The loss, or a preset.
    loss: String = Loss.step().any_model().choices(Loss::all().map(|loss| loss.name)).inherited(Never)
        .default("vwci").described("vwci; ce for a pretrained network, and to bench");
    /// The passes in each step, each with its own masks.
    passes: usize = Loss.step().any_model().value_name("T").range(1..=1000).inherited(Never)
        .default_from("5 if the loss compares passes, with under 3 heads; else 1", |of| Some(if of.needs_several_passes() { 5 } else { 1 }));
    /// The weight of the second term.
    beta: f64 = Loss.range(0..).default(0.1);
    /// How the passes' disagreement becomes the weight α.
    alpha: String = Loss.value_name("RULE").choices(Alpha::all()).parsed_by(spelt_as::<Alpha>)
        .default_from("guided; steered if pull is given; hellinger if init has seen every image", |of| Some(if of.pull.is_some() { "steered" } else { "guided" }));
    /// What a steered α pulls a row towards: its own past predictions, or equal odds.
    pull: String = Loss.any_model().choices(["past", "uniform"]).off("past").inherited(Never).when(Recipe::is_steered);
    /// The share of the label spread over all classes.
    smoothing: f64 = Loss.range(0..=1).default(0.1);
    /// How far below the top a logit may lie.
    margin: f64 = Loss.range(0..).default(10.0);
    /// The exponent.
    focal_gamma: f64 = Loss.range(0..).default(3.0);
    /// Mix each image with another.
    mix: bool = Loss.default(true);
    /// How strongly a mixed label leans to the larger part.
    sharpness: f64 = Loss.range(1..=100).default(2.0).when(Recipe::mix);
    /// Give each pass its own crop, flip and distortion.
    augment_passes: bool = Loss.step().off(false).when(|of| of.passes() > 1).inherited(Never);
    /// The strength of random warps and colour changes.
    distortion: f64 = Loss.step().range(0.0..=Distortion::STRONGEST).off(0.0);
    /// Fit a temperature on the validation images, and fold it into the last layer.
    fold_temperature: bool = Loss.off(false);
    /// Blend pairs of images and labels, in shares drawn from Beta(X, X).
    mixup: f64 = Loss.step().range(0..=100).off(0.0).described("none").inherited(Never);

    /// Hold the rate and average the weights over this last share of the steps.
    average: f64 = Optimiser.range(0..1).off(0.0).described("0.3; 0.5 for vwci-plus; 0 for a step schedule or a pretrained network");
    /// The length of the run.
    epochs: usize = Optimiser.any_model().range(1..=100_000).inherited(Never).default(40).described("40; pretrained: 10; a quarter of an init run's");
    /// How often an epoch goes through the training images.
    repeats: usize = Optimiser.range(1..=1000).off(1);
    /// The images in each step.
    batch: usize = Data.step().range(2..=MAX_BATCH).because(", since batch norm needs two images").default(64);
    /// The peak learning rate.
    lr: f64 = Optimiser.any_model().positive().default(0.1);
    /// SGD's momentum.
    momentum: f64 = Optimiser.any_model().range(0..1).default(0.9);
    /// Use Nesterov's momentum.
    nesterov: bool = Optimiser.any_model().default(true);
    /// L2 decay on every parameter.
    weight_decay: f64 = Optimiser.any_model().range(0..=1).default(5e-4);
    /// How the rate falls.
    schedule: String = Optimiser.any_model().choices(["cosine", "step"]).default("cosine").inherited(Never);
    /// The share of the steps over which the rate rises.
    warmup: f64 = Optimiser.any_model().range(0..1).inherited(Never)
        .default_from("0.15 for cosine, 0 for step", |of| Some(if of.falls_in_steps() { 0.0 } else { 0.15 }));
    /// The epochs after which a step schedule drops.
    milestones: Vec<usize> = Optimiser.any_model().when(Recipe::falls_in_steps).inherited(Never)
        .default_from("60,120,160,200,250 of 300", |of| Some([60, 120, 160, 200, 250].map(|at| of.epochs().saturating_mul(at).div_ceil(300))));
    /// The factor of each such drop.
    gamma: f64 = Optimiser.any_model().range(..=1).positive().default(0.2).when(Recipe::falls_in_steps).inherited(Never);

    /// The black pixels around a benchmark image's random crop.
    crop_padding: usize = Data.when(|of| !of.has_photos()).inherited(WithSame("image-size"))
        .default_from("an eighth of image-size", |of| Some(of.image_size() / 8));
    // Milder than ImageNet's 0.08, which needs hundreds of epochs to pay off.
    /// The least share of a photo's area in a random crop.
    crop_scale: f64 = Data.range(..=1).positive().default(0.5).when(Recipe::has_photos);
    /// The share of a photo's shorter side in the centre crop for prediction.
    crop_fraction: f64 = Data.range(0.1..=1.0).default(1.0).when(Recipe::has_photos);
    /// Mirror half of the images.
    flip: bool = Data.default(true);
    /// The seed of the weights, order, augmentation and masks.
    seed: u64 = Network.step().any_model().default(0);
}

/// What the declarations ask of a recipe.
impl Recipe {
    /// Every setting's declaration, in the order of the fields.
    pub fn settings() -> &'static [Setting<Self>] {
        &SETTINGS
    }

    /// Whether a setting has an effect beside the others.
    pub(super) fn heeds(&self, setting: &Setting<Self>) -> bool {
        (setting.losses.is_empty() || setting.losses.contains(&self.loss().as_str()))
            && (setting.condition)(self)
    }

    /// An unknown name is refused before anything asks for this.
    pub(crate) fn architecture(&self) -> Architecture {
        self.model().parse().unwrap_or(Architecture::all()[0])
    }

    /// Whether the loss compares passes, and the heads can't stand in for them.
    pub(crate) fn needs_several_passes(&self) -> bool {
        let spec = Spec::new(self.architecture(), 2).heads(self.heads());
        Loss::named(&self.loss()).is_some_and(|loss| loss.compares_passes)
            && spec.trained_heads() == 1
    }

    /// `None` for a loss that has no α.
    pub(crate) fn alpha_rule(&self) -> Option<Alpha> {
        self.alpha().parse().ok()
    }

    pub(crate) fn holds_rows_out(&self) -> bool {
        self.alpha_rule().is_some_and(Alpha::needs_held_out_rows)
    }

    pub(crate) fn has_teacher(&self) -> bool {
        self.alpha_rule().is_some_and(Alpha::has_teacher)
    }

    fn is_steered(&self) -> bool {
        self.alpha_rule() == Some(Alpha::Rule(AlphaRule::Steered))
    }

    fn has_photos(&self) -> bool {
        parse_source(&self.data()).is_ok_and(|source| source.is_photos())
    }

    fn has_photo_table(&self) -> bool {
        self.has_photos() && !Path::new(&self.data()).is_dir()
    }

    pub(crate) fn falls_in_steps(&self) -> bool {
        spelling(&self.schedule()) == "step"
    }

    fn drops_branches(&self) -> bool {
        let rate = if self.architecture().is_resnet() {
            self.noise()
        } else {
            self.stochastic_depth()
        };
        rate > 0.0 && self.masks_from() != MasksFrom::Classifier.to_string()
    }

    /// Photos may bring their own validation set, so their share is left open.
    fn share_to_hold_out(&self) -> Option<f64> {
        let is_enough = self.train_size.unwrap_or(usize::MAX) / 10 >= FEWEST_ROWS_TO_FOLD;
        let share = if self.fold_temperature() && is_enough {
            0.1
        } else {
            0.0
        };
        (!self.has_photos()).then_some(share)
    }
}

fn spelt_as<T: FromStr<Err: Into<Error>> + Display>(name: &str) -> Result<String> {
    Ok(name.parse::<T>().map_err(Into::into)?.to_string())
}
