//! Settings as a user gives them: any of them may be missing, and none is checked yet.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::loss::spelling;
use crate::{Error, Result, plus};

const MAX_FILE_BYTES: u64 = 1 << 20;

macro_rules! recipe {
    ($($(#[$doc:meta])* $field:ident: $kind:ty,)*) => {
        /// What to train and how. A key in a TOML recipe is the field's name with hyphens.
        ///
        /// [`Recipe::check`] fills in the defaults.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(deny_unknown_fields, rename_all = "kebab-case")]
        #[non_exhaustive]
        pub struct Recipe {
            $($(#[$doc])* pub $field: Option<$kind>,)*
        }

        impl Recipe {
            /// Takes from `fallback` each setting that this recipe leaves open. What makes
            /// `fallback`'s loss `vwci-plus` is not taken for another loss, nor are passes that
            /// don't suit the new loss.
            #[must_use]
            pub fn or(self, fallback: Self) -> Self {
                let fallback = fallback.for_loss_of(&self);
                Self { $($field: self.$field.or(fallback.$field),)* }
            }

            /// Every key, with its value as it is spelt in TOML.
            pub fn entries(&self) -> Vec<(String, Option<String>)> {
                vec![$((stringify!($field).replace('_', "-"), self.$field.as_ref().map(spell)),)*]
            }
        }
    };
}

recipe! {
    /// The data set's name. Default: `sample`.
    data: String,
    /// How many classes to keep, evenly spaced. Default: all.
    classes: usize,
    /// Rows in a stratified subset of the training set, validation rows included. Default: all.
    train_size: usize,
    /// Rows in a stratified subset of the test set. Default: all.
    test_size: usize,
    /// The share of the training rows held out for validation. Default: 0, or 0.1 to fold a
    /// temperature; for your own images, 0.125.
    val_fraction: f64,
    /// The side to which images are resized. Default: 32.
    image_size: usize,
    /// Whether to go on without those of your own images that can't be read. Default: false.
    skip_unreadable: bool,
    /// The architecture's name. Default: `vgg16`.
    model: String,
    /// The factor on every layer's channels. Default: 1.
    width: f64,
    /// The rate of the network's own kind of noise. Default: the architecture's own.
    noise: f64,
    /// The rate of dropout, which wins over `noise` where that is the same thing. Default: 0.
    dropout: f64,
    /// The last residual branch's drop rate, which likewise wins over `noise`. Default: 0.
    stochastic_depth: f64,
    /// Whether stochastic depth draws for the `batch` (the default) or for each `example`.
    depth_draws: String,
    /// Where dropout and stochastic depth begin: `start` (the default), `last-stage` or `classifier`.
    masks_from: String,
    /// The rate at which weights are dropped. Default: 0.
    drop_connect: f64,
    /// The standard deviation of the noise on the normalised images. Default: 0.
    input_noise: f64,
    /// The heads of a stochastic branch ensemble. Default: 1, a plain classifier.
    heads: usize,
    /// A ResNet's first layers: `small` or `imagenet`. Default: `small`, or that of the `init`.
    stem: String,
    /// The first weights: a finished run folder, a safetensors file, or `hf:OWNER/NAME`.
    init: PathBuf,
    /// How many of a ResNet's four stages keep the `init`'s weights, with the stem. Default: 0.
    freeze: usize,
    /// The layers' arithmetic: `f32` (the default), or on a GPU `tf32` or `bf16`.
    precision: String,
    /// `vwci-plus`, `vwci`, `ce`, `ci`, `iw`, `label-smoothing`, `margin-smoothing`, `focal`,
    /// `focal-adaptive` or `confidence-penalty`. Default: `vwci`, or `ce` with pretrained weights.
    loss: String,
    /// Stochastic passes in each step. Default: 5 for `vwci` and `iw`, unless the heads can
    /// stand in for them; else 1.
    passes: usize,
    /// The weight of the second term of `ci`, `confidence-penalty` and `margin-smoothing`. Default: 0.1.
    beta: f64,
    /// The rule for α of `vwci`: `steered`, `hellinger`, `normalized` or `raw`. Default: `steered`,
    /// or `hellinger` when `init` is an earlier run or its weights.
    alpha: String,
    /// The share of the label that `label-smoothing` spreads over all classes. Default: 0.1.
    smoothing: f64,
    /// How far below the top `margin-smoothing` lets a logit lie. Default: 10.
    margin: f64,
    /// The exponent of `focal`. Default: 3.
    focal_gamma: f64,
    /// Whether `vwci-plus` mixes each image with another. Default: true.
    mix: bool,
    /// How strongly the label of an image that `vwci-plus` mixed leans to its larger part. Default: 2.
    sharpness: f64,
    /// Whether each pass has its own crop, flip and distortion. Default: false.
    augment_passes: bool,
    /// The strength of random warps and changes of colour. Default: 1 for `vwci-plus`, else 0.
    distortion: f64,
    /// Whether a temperature from the validation rows is folded into the last layer. Default: true
    /// for `vwci-plus`, else false.
    fold_temperature: bool,
    /// Mixup, with λ drawn from Beta(this, this). Default: 0, which is none.
    mixup: f64,
    /// The last share of the steps, over which the rate is held and the weights are averaged.
    /// Default: 0.5 for `vwci-plus`, else 0.
    average: f64,
    /// The length of the run. Default: 40, or a quarter of the `init` run's.
    epochs: usize,
    /// How often an epoch goes through the training set. Default: 6 for `vwci-plus`, else 1.
    repeats: usize,
    /// Images in each step. Default: 64.
    batch: usize,
    /// The peak learning rate. Default: 0.1.
    lr: f64,
    /// SGD's momentum. Default: 0.9.
    momentum: f64,
    /// Whether the momentum is Nesterov's. Default: true.
    nesterov: bool,
    /// L2 decay on every parameter. Default: 0.0005.
    weight_decay: f64,
    /// `cosine` (the default) or `step`.
    schedule: String,
    /// The share of the steps over which the rate rises. Default: 0.15 for `cosine`, 0 for `step`.
    warmup: f64,
    /// The epochs after which a `step` schedule drops. Default: 60, 120, 160, 200 and 250 of 300.
    milestones: Vec<usize>,
    /// The factor of each drop. Default: 0.2.
    gamma: f64,
    /// Pixels of padding around each random crop. Default: an eighth of the image size.
    crop_padding: usize,
    /// For your own images: the least share of the area that a random crop covers.
    crop_scale: f64,
    /// For your own images: the share of the shorter side that a prediction's centre crop covers.
    crop_fraction: f64,
    /// Whether half of the images are mirrored. Default: true.
    flip: bool,
    /// The seed of the weights, the order, the augmentation and the masks. Default: 0.
    seed: u64,
}

fn spell(value: &impl Serialize) -> String {
    toml::Value::try_from(value).map_or_else(|error| error.to_string(), |value| value.to_string())
}

impl Recipe {
    /// Reads a TOML file. One with no settings is refused, since it was likely never saved.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let has_settings = |recipe| match recipe == Self::default() {
            true => Err("it holds no settings".to_owned()),
            false => Ok(recipe),
        };
        let recipe = parse(&Self::read_text(path)?).and_then(has_settings);
        recipe.map_err(fault_in(path.display()))
    }

    /// The text of a recipe, or of a file like one: UTF-8, and at most 1 MiB.
    pub fn read_text(path: impl AsRef<Path>) -> Result<String> {
        let path = path.as_ref();
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .map_err(Error::io("read", path))?;
        let text = if bytes.len() as u64 > MAX_FILE_BYTES {
            Err("larger than the 1 MiB that a recipe may be".to_owned())
        } else {
            decode(bytes)
        };
        text.map_err(fault_in(path.display()))
    }

    /// Parses TOML text.
    pub fn from_toml(text: &str) -> Result<Self> {
        parse(text).map_err(fault_in("recipe"))
    }

    /// A recipe of one setting, whose `value` is spelt as in TOML.
    pub fn from_setting(key: &str, value: &str) -> Result<Self> {
        toml::from_str(&format!("{} = {value}", spell(&key)))
            .map_err(|error| fault_in(format_args!("{key} = {value}"))(explain(&error)))
    }

    /// Leaves open what belongs to this recipe's loss, if `other` names another.
    fn for_loss_of(self, other: &Self) -> Self {
        let [own, new] = [&self, other].map(|recipe| recipe.loss.as_deref().map(spelling));
        if own.is_none() || new.is_none() || own == new {
            self
        } else if plus::is_chosen(&self) {
            plus::without_parts(self)
        } else {
            let passes = (self.passes).filter(|&passes| passes != 1 && !plus::is_chosen(other));
            Self { passes, ..self }
        }
    }
}

fn fault_in(origin: impl Display) -> impl Fn(String) -> Error {
    move |problem| Error::Recipe {
        origin: origin.to_string(),
        problem,
    }
}

fn decode(bytes: Vec<u8>) -> Result<String, String> {
    let text = String::from_utf8(bytes)
        .ok()
        .filter(|text| !text.contains('\0'));
    text.ok_or_else(|| "not UTF-8 text; save it with that encoding".to_owned())
}

/// A run's `run.toml`, which serves as a recipe too.
#[derive(Deserialize)]
struct Stored {
    #[serde(rename = "format")]
    _format: u64,
    recipe: Recipe,
}

fn parse(text: &str) -> Result<Recipe, String> {
    if let Ok(Stored { recipe, .. }) = toml::from_str(text) {
        return Ok(recipe);
    }
    toml::from_str(text).map_err(|error| locate(text, &error, &explain(&error)))
}

fn explain(error: &toml::de::Error) -> String {
    let unknown = error.message().strip_prefix("unknown field `");
    match unknown.and_then(|rest| rest.split_once("`, expected")) {
        Some((key, _)) => unknown_key(key),
        None => (error.message())
            .replace("expected usize", "expected a whole number of 0 or more")
            .replace("expected u64", "expected a whole number of 0 or more")
            .replace("expected f64", "expected a number"),
    }
}

fn unknown_key(key: &str) -> String {
    let known: Vec<String> = Recipe::default()
        .entries()
        .into_iter()
        .map(|(key, _)| key)
        .collect();
    let typed = key.to_lowercase().replace('_', "-");
    let distance = |known: &&String| strsim::damerau_levenshtein(known, &typed);
    let close = |known: &&String| typed.len() < 40 && distance(known) <= 2;
    match known.iter().filter(close).min_by_key(distance) {
        Some(nearest) => format!("unknown key; did you mean `{nearest}`?"),
        None => format!("unknown key; expected one of {}", known.join(", ")),
    }
}

/// Puts the line at which TOML failed to parse before the problem.
pub(crate) fn locate(text: &str, error: &toml::de::Error, problem: &str) -> String {
    let problem = problem.trim().replace('\n', "; ");
    let Some(before) = error.span().and_then(|span| text.get(..span.start)) else {
        return problem;
    };
    let index = before.matches('\n').count();
    let line = text.lines().nth(index).unwrap_or_default();
    let excerpt: String = line
        .trim_start_matches('\u{feff}')
        .trim()
        .chars()
        .take(60)
        .collect();
    format!("line {} (`{excerpt}`): {problem}", index + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_recipe_wins() {
        let flags = Recipe::from_toml("epochs = 3\nflip = false").unwrap();
        let file = Recipe::from_toml("epochs = 9\nflip = true\nwidth = 2").unwrap();
        let want = Recipe::from_toml("epochs = 3\nflip = false\nwidth = 2.0").unwrap();
        assert_eq!(flags.or(file), want);
    }

    #[test]
    fn another_loss_keeps_only_passes_that_suit_it() {
        for (stored, loss, want) in [
            ("loss = 'ce'\npasses = 1", "vwci", None),
            ("loss = 'vwci'\npasses = 5", "vwci-plus", None),
            ("loss = 'vwci'\npasses = 5", "ce", Some(5)),
            ("passes = 5", "vwci-plus", Some(5)),
            ("passes = 1", "vwci", Some(1)),
        ] {
            let flags = Recipe::from_toml(&format!("loss = '{loss}'")).unwrap();
            let recipe = flags.or(Recipe::from_toml(stored).unwrap());
            assert_eq!(recipe.passes, want, "{stored}, {loss}");
        }
    }

    #[test]
    fn another_loss_leaves_the_parts_of_vwci_plus_behind() {
        let stored = Recipe::from_toml("loss = 'vwci-plus'\nsharpness = 2\nrepeats = 3").unwrap();
        let parts = |flags| {
            let recipe = Recipe::from_toml(flags).unwrap().or(stored.clone());
            (recipe.sharpness, recipe.repeats)
        };
        assert_eq!(parts("loss = 'vwci'"), (None, None));
        assert_eq!(
            [parts("seed = 1"), parts("loss = 'VWCI_plus'")],
            [(Some(2.0), Some(3)); 2]
        );
    }

    #[test]
    fn a_byte_order_mark_and_windows_line_ends_change_nothing() {
        let recipe = Recipe::from_toml("\u{feff}epochs = 3\r\n\r\nlr = 0.5\r\n").unwrap();
        assert_eq!((recipe.epochs, recipe.lr), (Some(3), Some(0.5)));
    }

    #[test]
    fn a_runs_own_settings_are_a_recipe() {
        let recipe = Recipe::from_toml("format = 1\n[recipe]\nepochs = 3\n[data]\ncrc32 = 1");
        assert_eq!(recipe.unwrap().epochs, Some(3));
    }

    #[test]
    fn a_fault_is_placed_on_one_line() {
        for (text, want) in [
            (
                "lr = 1\nepohcs = 3",
                "line 2 (`epohcs = 3`): unknown key; did you mean `epochs`?",
            ),
            ("Weight_Decay = 0", "did you mean `weight-decay`?"),
            ("optimiser = 'adam'", "expected one of data, classes,"),
            ("epochs = -1", "line 1 (`epochs = -1`): invalid value"),
            (
                "\nmodel = vgg16",
                "line 2 (`model = vgg16`): string values must be quoted",
            ),
            ("epochs = 1.5", "expected a whole number"),
            ("lr = '0.1'", "expected a number"),
            ("lr = 1\nlr = 2", "line 2 (`lr = 2`): duplicate key"),
        ] {
            let error = Recipe::from_toml(text).unwrap_err().to_string();
            assert!(error.contains(want) && !error.contains('\n'), "{error}");
        }
    }
}
