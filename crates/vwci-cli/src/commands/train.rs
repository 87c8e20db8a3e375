//! `vwci train`: train a network into a run folder, or resume one.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;
use vwci_data::Progress;
use vwci_report::{Report, conventions, printable, summary_of};
use vwci_run::{RunFolder, RunMetrics};
use vwci_train::{Error, Event, Recipe, Settings, Training};

use crate::global::Global;
use crate::progress::TrainingProgress;
use crate::recipe_flags::{self, RecipeFlags};
use crate::{output, save, signals};

/// No merely overconfident network has this many times the NLL of guessing.
const DIVERGED_NLL_RATIO: f64 = 10.0;

const EXAMPLES: &str = "\
Examples:
  vwci train --data sample --model vgg16 --width 0.25 --out runs/first
  vwci train --data photos --init hf:timm/resnet18.a1_in1k --freeze 2 --out runs/photos
  vwci train --config recipe.toml --seed 1 --out runs/seed-1
  vwci train --init runs/baseline --loss vwci --out runs/repaired

Ctrl-C saves and stops. The same command resumes an unfinished folder, and prints the result of a
finished one.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
pub struct Args {
    /// The run folder [default: runs/DATA-MODEL-LOSS]
    #[arg(long, value_name = "RUN")]
    out: Option<PathBuf>,
    /// A TOML recipe whose keys are spelt as the flags, which override it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    flags: RecipeFlags,
}

#[derive(Serialize)]
struct Trained<'a> {
    #[serde(flatten)]
    metrics: &'a RunMetrics,
    run: String,
}

pub fn run(args: Args, global: &Global) -> Result<()> {
    let file = args.config.map(Recipe::read).transpose()?;
    let recipe = recipe_flags::to_recipe(&args.flags)?.or(file.unwrap_or_default());
    let settings = recipe_flags::check(recipe, global)?;
    let folder = args
        .out
        .unwrap_or_else(|| default_folder(settings.recipe()));
    output::status(describe(settings.in_folder(&folder)?.recipe()));
    let name = folder.display().to_string();
    let run = train_with_progress(&name, settings, &folder, global)?;
    // The figures are printed even if the report can't be saved.
    let saved = save_report(&name, &run);
    print(name, &run, global).and(saved)
}

fn print(name: String, run: &RunFolder, global: &Global) -> Result<()> {
    let metrics = run.metrics();
    if global.json {
        return output::json(&Trained { metrics, run: name });
    }
    let validation = metrics
        .validation
        .iter()
        .map(|summary| ("validation", summary));
    let rows = [("test", &metrics.test)].into_iter().chain(validation);
    let loss = Recipe::stored(run.manifest(), run.path())?
        .loss
        .unwrap_or_default();
    let folded = metrics.folded_temperature.map_or(String::new(), |temperature| {
        format!("A temperature of {temperature:.2} from held-out rows is folded into the last layer.\n")
    });
    output::text(format_args!(
        "{}\n\n{}\n\n{folded}Trained in {:.1} s at {:.0} images per second. Report: {}",
        summary_of(
            noun(run),
            rows.map(|(rows, summary)| (format!("{loss}, {rows}"), summary))
        ),
        conventions(metrics.test.bins),
        metrics.seconds,
        metrics.images_per_second,
        printable(&run.report_path().to_string_lossy()),
    ))
}

/// Trains with progress under `name`, and writes the run's report.
pub fn train(name: &str, settings: Settings, folder: &Path, global: &Global) -> Result<RunFolder> {
    let run = train_with_progress(name, settings, folder, global)?;
    save_report(name, &run).map(|()| run)
}

fn train_with_progress(
    name: &str,
    settings: Settings,
    folder: &Path,
    global: &Global,
) -> Result<RunFolder> {
    let mut progress = TrainingProgress::new(name);
    let training = Training::new(settings, folder)
        .device(global.device()?)
        .data_dir(global.data_dir.clone());
    let run = training.run_with(|event| {
        if matches!(
            event,
            Event::Loading(Progress::Working { .. }) | Event::Started { .. }
        ) {
            signals::hold();
        }
        progress.show(event);
        if signals::asked_to_stop() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    });
    drop(progress);
    match &run {
        Ok(_) => signals::release(),
        Err(
            stopped @ (Error::Stopped { .. }
            | Error::Run(vwci_run::Error::Data(vwci_data::Error::Stopped))),
        ) => {
            output::status(stopped);
            signals::release();
        }
        // A save that failed must be reported, so then the signal stays unanswered.
        Err(_) => {}
    }
    let run = run?;
    warn_if_untrained(name, &run);
    Ok(run)
}

fn noun(run: &RunFolder) -> &'static str {
    if run.is_on_photos() { "photo" } else { "row" }
}

fn save_report(name: &str, run: &RunFolder) -> Result<()> {
    if !run.report_path().exists() {
        let recipe = Recipe::stored(run.manifest(), run.path())?;
        let loss = recipe.loss.as_deref().unwrap_or_default();
        let report = Report::new(format!("Calibration of {name}"))
            .noun(noun(run))
            .note(format!(
                "Single-shot predictions on the test {}s.",
                noun(run)
            ))
            .note(describe(&recipe))
            .model(loss, &run.test_predictions()?);
        save::text(&run.report_path(), &report.to_html()?)?;
    }
    Ok(())
}

/// A run can end with finite weights that have learnt nothing, or have blown up.
fn warn_if_untrained(name: &str, run: &RunFolder) {
    let test = &run.metrics().test;
    let classes = run.class_names().len();
    let guessing = (classes as f64).ln();
    if test
        .nll
        .is_none_or(|nll| nll > DIVERGED_NLL_RATIO * guessing)
    {
        output::warn(format_args!(
            "{name}: NLL is far above that of guessing ({guessing:.2}), so training diverged; try a lower lr"
        ));
    } else if vwci_eval::is_at_chance(test, classes) {
        output::warn(format_args!(
            "{name}: accuracy is about chance, so its ECE says nothing; try more epochs or a lower lr"
        ));
    }
}

/// Every setting, on one line.
pub fn describe(recipe: &Recipe) -> String {
    let set =
        |(key, value): (String, Option<String>)| Some(format!("{key}={}", value?.replace('"', "")));
    let settings: Vec<String> = recipe.entries().into_iter().filter_map(set).collect();
    format!("Recipe: {}", settings.join(" "))
}

fn default_folder(recipe: &Recipe) -> PathBuf {
    let data = recipe
        .data
        .as_deref()
        .and_then(|data| Path::new(data).file_name()?.to_str());
    let parts = [data, recipe.model.as_deref(), recipe.loss.as_deref()];
    Path::new("runs").join(parts.into_iter().flatten().collect::<Vec<_>>().join("-"))
}
