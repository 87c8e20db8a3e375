//! `vwci bench`: time training steps or inference.

use anyhow::Result;
use serde_json::{Map, Value, json};
use vwci_eval::number::{count, percent};
use vwci_report::Table;
use vwci_run::BackboneFile;
use vwci_train::{Bench, Recipe, Timing};

use crate::global::Global;
use crate::output;
use crate::recipe_flags::{self, StepFlags};

const EXAMPLES: &str = "\
Examples:
  vwci bench --model resnet34 --width 0.25 --loss vwci
  vwci bench --model vgg16 --inference --batch 1 --steps 200
  vwci bench --model resnet18 --inference --stem imagenet --image-size 224 --batch 16
  vwci bench --inference --backbone hf:facebook/dinov2-small --image-size 224

The images are random, in colour, and of 100 classes. VWCI_KERNELS forces a set of kernels.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
pub struct Args {
    /// Timed steps
    #[arg(long, value_name = "N", default_value_t = 10)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    steps: u32,
    /// Steps before the timed ones; a GPU needs more, to try its algorithms
    #[arg(long, value_name = "N", default_value_t = 2)]
    untimed: u16,
    /// Time single-shot prediction instead of training
    #[arg(long)]
    inference: bool,
    /// Time this backbone of `vwci fit` instead of a network, as hf:NAME or a file, at 224 pixels and by default at batch 16; may be repeated
    #[arg(long, value_name = "hf:NAME|FILE", requires = "inference", conflicts_with_all = ["profile", "model"])]
    backbone: Vec<String>,
    /// Also give the time in each kind of layer
    #[arg(long)]
    profile: bool,
    /// Measure only the processor's peak rate of multiply-adds
    #[arg(long, conflicts_with_all = ["inference", "profile", "steps"])]
    peak: bool,
    #[command(flatten)]
    flags: StepFlags,
}

pub fn run(args: Args, global: &Global) -> Result<()> {
    let mut recipe = recipe_flags::to_recipe(&args.flags)?;
    if args.peak {
        if recipe != Recipe::default() {
            output::warn("--peak measures f32, and a step's settings have no effect on it");
        }
        return peak(global);
    }
    if !args.backbone.is_empty() {
        return backbones(args, &recipe, global);
    }
    if args.inference && (recipe.loss.is_some() || recipe.passes.is_some()) {
        output::warn("--loss and --passes have no effect with --inference");
    }
    recipe.loss.get_or_insert_with(|| "ce".to_owned());
    // Prediction, unlike training, works on a single image.
    let inference_batch = args.inference.then(|| recipe.batch.take().unwrap_or(64));
    let settings = recipe_flags::check(recipe, global)?;
    let recipe = settings.recipe().clone();
    let bench = Bench::new(settings)
        .steps(args.steps as usize)
        .untimed(args.untimed.into())
        .device(global.device()?)
        .profile(args.profile);
    let timing = match inference_batch {
        Some(batch) => bench.inference(batch)?,
        None => bench.training()?,
    };
    if args.profile && timing.profile.is_empty() {
        let kernels = timing.kernels;
        output::warn(format_args!("the {kernels} kernels keep no profile"));
    }
    let device = vwci_kernels::device::name(&global.device()?);
    if !global.json {
        return output::text(describe(&timing, &device));
    }
    let seconds =
        |&(kind, time): &(&str, std::time::Duration)| (kind.to_owned(), json!(time.as_secs_f64()));
    let profile: Map<String, Value> = timing.profile.iter().map(seconds).collect();
    output::json(&json!({
        "model": recipe.model,
        "width": recipe.width,
        "loss": recipe.loss.filter(|_| !args.inference),
        "passes": if args.inference { Some(1) } else { recipe.passes },
        "batch": timing.batch,
        "steps": timing.steps,
        "threads": rayon::current_num_threads(),
        "device": device,
        "precision": timing.precision.to_string(),
        "kernels": timing.kernels.to_string(),
        "parameters": timing.parameters,
        // Of one pass. Training takes three products for each of the forward pass's.
        "flops_per_image": 2 * timing.multiply_adds * if args.inference { 1 } else { 3 },
        "seconds": timing.elapsed.as_secs_f64(),
        "images_per_second": timing.images_per_second(),
        "idle_memory_bytes": timing.idle_memory_bytes,
        "peak_memory_bytes": timing.peak_memory_bytes,
        "profile": args.profile.then_some(profile),
    }))
}

fn backbones(args: Args, recipe: &Recipe, global: &Global) -> Result<()> {
    let side = BackboneFile::SIDE;
    let batch = recipe.batch.unwrap_or(16);
    let steps = args.steps as usize;
    if recipe.image_size.is_some_and(|given| given != side) || !(1..=1024).contains(&batch) {
        return Err(output::usage(format_args!(
            "a backbone takes --image-size {side}, and a --batch from 1 to 1024"
        )));
    }
    let mut others = recipe.clone();
    others.batch = None;
    others.image_size = None;
    others.precision = None;
    if others != Recipe::default() {
        output::warn(
            "of a step's settings, only --batch and --precision have an effect with --backbone",
        );
    }
    let embed = vwci_fit::Embed {
        backbones: args.backbone,
        data_dir: global.data_dir.clone(),
        device: global.device()?,
        precision: recipe.precision.as_deref().map(str::parse).transpose()?,
        ..vwci_fit::Embed::default()
    };
    let speed = embed.images_per_second(batch, steps)?;
    let device = vwci_kernels::device::name(&embed.device);
    let threads = rayon::current_num_threads();
    if !global.json {
        return output::text(format_args!(
            "{speed:.1} images per second in batches of {batch}, on {device}, threads: {threads}"
        ));
    }
    output::json(&json!({
        "backbones": embed.backbones,
        "batch": batch,
        "steps": steps,
        "threads": threads,
        "device": device,
        "precision": embed.chosen_precision()?,
        "seconds": (batch * steps) as f64 / speed,
        "images_per_second": speed,
    }))
}

fn describe(timing: &Timing, device: &str) -> String {
    let total = timing.elapsed.as_secs_f64();
    let per_step = |seconds: f64| format!("{:.3}", 1e3 * seconds / timing.steps as f64);
    let mut text = format!(
        "{:.1} images per second, {} ms per step of {}\n{} parameters, {} kernels in {} on {device}, threads: {}",
        timing.images_per_second(),
        per_step(total),
        timing.batch,
        count(timing.parameters),
        timing.kernels,
        timing.precision,
        rayon::current_num_threads(),
    );
    if let (Some(idle), Some(peak)) = (timing.idle_memory_bytes, timing.peak_memory_bytes) {
        text += &format!(
            "\n{} MB resident at the peak, {} MB idle",
            peak / 1_000_000,
            idle / 1_000_000
        );
    }
    if !timing.profile.is_empty() {
        let mut kinds: Vec<_> = timing
            .profile
            .iter()
            .map(|&(kind, time)| (kind, time.as_secs_f64()))
            .collect();
        kinds.sort_by(|a, b| b.1.total_cmp(&a.1));
        let in_layers: f64 = kinds.iter().map(|(_, seconds)| seconds).sum();
        kinds.push(("outside the layers", (total - in_layers).max(0.0)));
        let mut table = Table::new(["Work", "ms per step", "Share"]);
        for (kind, seconds) in kinds {
            table.row([kind.to_owned(), per_step(seconds), percent(seconds / total)]);
        }
        text += &format!("\n\n{table}");
    }
    text
}

fn peak(global: &Global) -> Result<()> {
    let kernels = vwci_kernels::Path::from_env()?;
    let gflops = vwci_kernels::fma_peak_gflops(kernels);
    let threads = rayon::current_num_threads();
    if global.json {
        output::json(
            &json!({"fma_gflops": gflops, "kernels": kernels.to_string(), "threads": threads}),
        )
    } else {
        output::text(format_args!(
            "{gflops:.1} GFLOP/s, {kernels} kernels, threads: {threads}"
        ))
    }
}
