//! `vwci demo`: the baseline with and without a temperature, CI, VWCI and `vwci-plus` on the embedded sample, side by side.

mod reading;

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;
use vwci_report::{Report, conventions, printable, summary_table};
use vwci_run::{RunFolder, RunMetrics};
use vwci_train::Recipe;

use super::train;
use crate::global::Global;
use crate::{output, recipe_flags, save};

const EXAMPLES: &str = "\
Examples:
  vwci demo
  vwci demo --out my-demo --json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The folder for the runs and the report; an interrupted demo resumes there
    #[arg(long, value_name = "DIR", default_value = "runs/demo")]
    out: PathBuf,
    /// A TOML recipe that overrides the settings which the methods share
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Plan {
    shared: Recipe,
    methods: Vec<Method>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Method {
    name: String,
    recipe: Recipe,
    /// What a reader of the table must know about it.
    note: Option<String>,
}

#[derive(Serialize)]
struct Row<'a> {
    name: &'a str,
    run: String,
    #[serde(flatten)]
    metrics: &'a RunMetrics,
}

pub fn run(args: Args, global: &Global) -> Result<()> {
    let Plan { shared, methods } = toml::from_str(include_str!("recipe.toml"))?;
    let overrides = args
        .config
        .as_ref()
        .map(Recipe::read)
        .transpose()?
        .unwrap_or_default();
    let own_keys = methods
        .iter()
        .flat_map(|method| method.recipe.entries().into_iter().zip(overrides.entries()));
    if let Some(((key, _), _)) = own_keys
        .into_iter()
        .find(|((_, own), (_, given))| own.is_some() && given.is_some())
    {
        return Err(output::usage(format_args!(
            "the demo sets {key} for each method; use `vwci train` to choose it"
        )));
    }
    let shared = overrides.or(shared);
    let check =
        |method: &Method| recipe_flags::check(method.recipe.clone().or(shared.clone()), global);
    let all_settings = methods.iter().map(check).collect::<Result<Vec<_>>>()?;

    let mut runs = Vec::new();
    for (index, (Method { name, .. }, settings)) in methods.iter().zip(all_settings).enumerate() {
        output::status(format_args!(
            "Training {name} ({} of {})",
            index + 1,
            methods.len()
        ));
        let folder = args.out.join(name.to_lowercase().replace(' ', "-"));
        runs.push((
            name.as_str(),
            train::train(name, settings, &folder, global)?,
        ));
    }
    let mut recipes = vec![train::describe(&shared)];
    recipes.extend(methods.iter().filter_map(|method| method.note.clone()));
    present(&runs, &recipes, &args, global)
}

fn present(
    runs: &[(&str, RunFolder)],
    recipes: &[String],
    args: &Args,
    global: &Global,
) -> Result<()> {
    let scale = "Small networks, one seed each, predicting the test rows from a single pass.";
    let report = Report::new("VWCI against its baselines").note(scale);
    let mut report = recipes.iter().fold(report, Report::note);
    let mut predictions = Vec::new();
    for (name, run) in runs {
        let test = run.test_predictions()?;
        report = report.model(*name, &test);
        predictions.push((*name, test));
    }
    let reading = reading::of(&predictions)?;
    // The page has its own sentence on each model alone.
    report = reading.iter().skip(1).fold(report, Report::finding);
    let page = args.out.join("report.html");
    let picture = args.out.join("reliability.svg");
    // The figures are printed even if this fails.
    let saved = save::text(&page, &report.to_html()?).and(save::text(
        &picture,
        &report.reliability_diagrams()?.to_svg(),
    ));

    let page = page.to_string_lossy();
    let picture = picture.to_string_lossy();
    if global.json {
        let rows = runs.iter().map(|(name, run)| Row {
            name,
            run: run.path().display().to_string(),
            metrics: run.metrics(),
        });
        let methods: Vec<_> = rows.collect();
        return output::json(
            &json!({"methods": methods, "reading": reading, "report": page, "diagrams": picture}),
        )
        .and(saved);
    }
    output::text(format_args!(
        "{scale}\n{}\n\n{}\n\n{}\n\n{}\n\nReport:   {}\nDiagrams: {}",
        recipes
            .iter()
            .map(|line| printable(line))
            .collect::<Vec<_>>()
            .join("\n"),
        summary_table(runs.iter().map(|(name, run)| (*name, &run.metrics().test))),
        conventions(vwci_metrics::DEFAULT_BINS),
        reading.join("\n"),
        printable(&page),
        printable(&picture),
    ))
    .and(saved)
}
