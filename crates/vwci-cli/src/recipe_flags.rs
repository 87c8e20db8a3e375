//! One flag for each key of a recipe.

use std::path::PathBuf;

use anyhow::Result;
use clap::ArgAction;
use serde::Serialize;
use vwci_train::{Error, Recipe, Settings};

use crate::global::Global;
use crate::output;

/// The flags that decide what one step computes.
#[derive(clap::Args, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct StepFlags {
    /// resnet18, resnet34, resnet50, vgg16, wrn16-8 or densenet40-12 [default: vgg16]
    #[arg(long, help_heading = "Network")]
    model: Option<String>,
    /// Factor on every layer's channels [default: 1]
    #[arg(long, value_name = "X", help_heading = "Network")]
    width: Option<f64>,
    /// A ResNet's first layers: small or imagenet [default: small, or that of --init]
    #[arg(long, help_heading = "Network")]
    stem: Option<String>,
    /// Keep the stem and this many of a ResNet's four stages as --init has them [default: 0]
    #[arg(long, value_name = "N", help_heading = "Network")]
    freeze: Option<usize>,
    /// The layers' arithmetic: f32, or on a GPU tf32 or bf16 [default: f32]
    #[arg(long, help_heading = "Network")]
    precision: Option<String>,

    /// Heads of a stochastic branch ensemble, a random half of which each step trains [default: 1]
    #[arg(long, value_name = "N", help_heading = "Network")]
    heads: Option<usize>,

    /// Rate of the network's own noise: a ResNet's stochastic depth, the others' dropout
    #[arg(long, value_name = "X", help_heading = "Noise")]
    noise: Option<f64>,
    /// Rate at which units are dropped [default: the network's own]
    #[arg(long, value_name = "X", help_heading = "Noise")]
    dropout: Option<f64>,
    /// Rate at which the last residual branch is dropped [default: the network's own]
    #[arg(long, value_name = "X", help_heading = "Noise")]
    stochastic_depth: Option<f64>,
    /// What stochastic depth draws for: the batch or each example [default: batch]
    #[arg(long, value_name = "batch|example", help_heading = "Noise")]
    depth_draws: Option<String>,
    /// Where masks begin; later ones make several passes cheaper [default: start]
    #[arg(
        long,
        value_name = "start|last-stage|classifier",
        help_heading = "Noise"
    )]
    masks_from: Option<String>,
    /// Rate at which weights are dropped [default: 0]
    #[arg(long, value_name = "X", help_heading = "Noise")]
    drop_connect: Option<f64>,
    /// Standard deviation of the noise on the normalised images [default: 0]
    #[arg(long, value_name = "X", help_heading = "Noise")]
    input_noise: Option<f64>,

    /// vwci-plus, vwci, ce, ci, iw, label-smoothing, margin-smoothing, focal, focal-adaptive or
    /// confidence-penalty [default: vwci; ce for a pretrained network, and to bench]
    #[arg(long, help_heading = "Loss")]
    loss: Option<String>,
    /// Stochastic passes in each step [default: 5 for vwci and iw with under 3 heads; else 1]
    #[arg(long, value_name = "T", help_heading = "Loss")]
    passes: Option<usize>,
    /// For ci, confidence-penalty and margin-smoothing: weight of the second term [default: 0.1]
    #[arg(long, value_name = "X", help_heading = "Loss")]
    beta: Option<f64>,
    /// For vwci: steered, hellinger, normalized or raw [default: steered; hellinger when --init is a run]
    #[arg(long, value_name = "RULE", help_heading = "Loss")]
    alpha: Option<String>,
    /// For label-smoothing: share of the label that is spread over all classes [default: 0.1]
    #[arg(long, value_name = "X", help_heading = "Loss")]
    smoothing: Option<f64>,
    /// For margin-smoothing: how far below the top a logit may lie [default: 10]
    #[arg(long, value_name = "X", help_heading = "Loss")]
    margin: Option<f64>,
    /// For focal: the exponent [default: 3]
    #[arg(long, value_name = "X", help_heading = "Loss")]
    focal_gamma: Option<f64>,
    /// For vwci-plus: mix each image with another [default: true]
    #[arg(long, value_name = "BOOL", help_heading = "Loss")]
    #[arg(num_args = 0..=1, default_missing_value = "true")]
    mix: Option<bool>,
    /// For vwci-plus: how strongly a mixed label leans to the larger part; 1 is in proportion [default: 2]
    #[arg(long, value_name = "X", help_heading = "Loss")]
    sharpness: Option<f64>,
    /// Give each pass its own crop, flip and distortion [default: false]
    #[arg(long, value_name = "BOOL", help_heading = "Loss")]
    #[arg(num_args = 0..=1, default_missing_value = "true")]
    augment_passes: Option<bool>,
    /// Strength of random warps and colour changes [default: 1 for vwci-plus, else 0]
    #[arg(long, value_name = "X", help_heading = "Loss")]
    distortion: Option<f64>,
    /// Mix pairs of images and labels, in shares drawn from Beta(X, X), such as 0.2 [default: none]
    #[arg(long, value_name = "X", help_heading = "Loss")]
    mixup: Option<f64>,

    /// Images in each step [default: 64]
    #[arg(long, value_name = "N", help_heading = "Data")]
    batch: Option<usize>,
    /// Side to which images are resized [default: 32; pretrained: 128, or 224 on a GPU]
    #[arg(long, value_name = "N", help_heading = "Data")]
    image_size: Option<usize>,
    /// Seed of the weights, order, augmentation and masks [default: 0]
    #[arg(long, value_name = "N", help_heading = "Network")]
    #[arg(value_parser = clap::value_parser!(u64).range(..=i64::MAX as u64))]
    seed: Option<u64>,
}

/// Every flag of a recipe.
#[derive(clap::Args, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct RecipeFlags {
    /// sample, cifar100, cifar10, fashion-mnist, tiny-imagenet, a folder or a CSV [default: sample]
    #[arg(long, value_name = "NAME|PATH", help_heading = "Data")]
    data: Option<String>,
    /// Keep this many classes, evenly spaced
    #[arg(long, value_name = "N", help_heading = "Data")]
    classes: Option<usize>,
    /// Use a stratified subset of the training set
    #[arg(long, value_name = "N", help_heading = "Data")]
    train_size: Option<usize>,
    /// Use a stratified subset of the test set
    #[arg(long, value_name = "N", help_heading = "Data")]
    test_size: Option<usize>,
    /// Share of the training rows to hold out for validation [default: 0, or 0.1 to fold a temperature; your own images: 0.125, a tenth of all]
    #[arg(long, value_name = "X", help_heading = "Data", value_parser = crate::input::flags::share)]
    val_fraction: Option<f64>,
    /// Pixels of padding around each random crop [default: an eighth of the image size]
    #[arg(long, value_name = "N", help_heading = "Data")]
    crop_padding: Option<usize>,
    /// For your own images: least share of the area in a random crop [default: 0.5]
    #[arg(long, value_name = "X", help_heading = "Data")]
    crop_scale: Option<f64>,
    /// For your own images: share of the shorter side in a prediction's centre crop [default: 1]
    #[arg(long, value_name = "X", help_heading = "Data")]
    crop_fraction: Option<f64>,
    /// Go on without those of your own images that can't be read
    #[arg(long, value_name = "BOOL", help_heading = "Data")]
    #[arg(num_args = 0..=1, default_missing_value = "true")]
    skip_unreadable: Option<bool>,
    /// Mirror half of the images [default: true]
    #[arg(long, value_name = "BOOL", help_heading = "Data")]
    #[arg(num_args = 0..=1, default_missing_value = "true")]
    flip: Option<bool>,

    #[command(flatten)]
    #[serde(flatten)]
    step: StepFlags,
    /// Start from a run, a .safetensors file or a hub model; each brings its own defaults
    #[arg(long, value_name = "RUN|FILE|hf:NAME", help_heading = "Network")]
    init: Option<PathBuf>,

    /// Epochs, each of --repeats rounds through the training set [default: 40; pretrained: 10; a quarter of an --init run's]
    #[arg(long, value_name = "N", help_heading = "Optimiser")]
    epochs: Option<usize>,
    /// How often an epoch goes through the training images [default: 6 for vwci-plus, else 1]
    #[arg(long, value_name = "N", help_heading = "Optimiser")]
    repeats: Option<usize>,
    /// Peak learning rate [default: 0.1]
    #[arg(long, value_name = "X", help_heading = "Optimiser")]
    lr: Option<f64>,
    /// SGD's momentum [default: 0.9]
    #[arg(long, value_name = "X", help_heading = "Optimiser")]
    momentum: Option<f64>,
    /// Use Nesterov's momentum [default: true]
    #[arg(long, value_name = "BOOL", help_heading = "Optimiser")]
    #[arg(num_args = 0..=1, default_missing_value = "true")]
    nesterov: Option<bool>,
    /// L2 decay on every parameter [default: 0.0005]
    #[arg(long, value_name = "X", help_heading = "Optimiser")]
    weight_decay: Option<f64>,
    /// cosine or step [default: cosine]
    #[arg(long, help_heading = "Optimiser")]
    schedule: Option<String>,
    /// Share of the steps over which the rate rises [default: 0.15 for cosine, 0 for step]
    #[arg(long, value_name = "X", help_heading = "Optimiser")]
    warmup: Option<f64>,
    /// For step: epochs after which the rate drops [default: 60,120,160,200,250 of 300]
    #[arg(long, value_name = "N,N", help_heading = "Optimiser")]
    #[arg(value_delimiter = ',', action = ArgAction::Set)]
    milestones: Option<Vec<usize>>,
    /// Hold the rate and average the weights over this last share of the steps [default: 0.5 for vwci-plus, else 0]
    #[arg(long, value_name = "X", help_heading = "Optimiser")]
    average: Option<f64>,
    /// For step: factor of each drop [default: 0.2]
    #[arg(long, value_name = "X", help_heading = "Optimiser")]
    gamma: Option<f64>,
    /// Fit a temperature on the validation rows, and fold it into the last layer [default: true for vwci-plus, else false]
    #[arg(long, value_name = "BOOL", help_heading = "Loss")]
    #[arg(num_args = 0..=1, default_missing_value = "true")]
    fold_temperature: Option<bool>,
}

/// The recipe that these flags spell.
pub fn to_recipe(flags: &impl Serialize) -> Result<Recipe> {
    let text = toml::to_string(flags).map_err(output::usage)?;
    Recipe::from_toml(&text).map_err(output::usage)
}

/// Checks a recipe, and warns of settings that will have no effect.
pub fn check(recipe: Recipe, global: &Global) -> Result<Settings> {
    let chose_milestones = recipe.milestones.is_some() || recipe.average.is_some();
    let settings = recipe
        .check_for(&global.device()?)
        .map_err(|error| match error {
            Error::Setting { .. } | Error::Loss(_) | Error::Model(_) => output::usage(error),
            other => other.into(),
        })?;
    let loss = settings.recipe().loss.as_deref().unwrap_or_default();
    for key in settings.unused_keys() {
        let hint = match key.as_str() {
            "gamma" if loss == "focal" => "; the focal loss takes focal-gamma".to_owned(),
            "beta" | "alpha" | "smoothing" | "margin" | "focal-gamma" | "mix" | "sharpness" => {
                format!(" (the loss is {loss})")
            }
            _ => String::new(),
        };
        output::warn(format_args!(
            "{key} has no effect beside the other settings{hint}"
        ));
    }
    if settings.validation_may_leak() {
        output::warn(
            "the run in init was split otherwise, so it may have been trained on these validation rows; \
             their figures, and a temperature from them, would then mislead",
        );
    }
    let late = settings.late_milestones();
    if chose_milestones && !late.is_empty() {
        output::warn(format_args!(
            "the milestones {late:?} have no effect: the run ends, or averaging holds the rate, before them"
        ));
    }
    Ok(settings)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use clap::Args;

    use super::*;

    #[test]
    fn every_recipe_key_is_a_flag_and_every_flag_a_key() {
        let command = RecipeFlags::augment_args(clap::Command::new("train"));
        let flags = command.get_arguments().filter_map(|flag| flag.get_long());
        let keys = Recipe::default().entries().into_iter().map(|(key, _)| key);
        assert_eq!(
            flags.map(String::from).collect::<BTreeSet<_>>(),
            keys.collect()
        );
    }
}
