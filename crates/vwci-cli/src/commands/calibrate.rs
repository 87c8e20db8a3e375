//! `vwci calibrate`: fit a calibrator on held-out rows, and save it.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use vwci_metrics::{Calibration, CalibrationPlan, Candidate, Method, Summary};
use vwci_report::number::{counted, decimal, percent};
use vwci_report::{Report, Table, change, conventions, printable, summary_table, wrap};

use crate::global::Global;
use crate::input::flags::{Measuring, between, positive};
use crate::input::{Input, Sampling, Split, describe_calibrator};
use crate::output;
use crate::save::{self, ReportFlags};

const EXAMPLES: &str = "\
Examples:
  vwci calibrate --logits val.npy --labels val-labels.npy --out calibrator.json
  vwci calibrate runs/first --method auto --out calibrator.json

Give rows that the model was not trained on. A run folder is fitted on its validation rows.
Give the result to `predict`, `export`, `evaluate` or `apply` as --calibrator.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
pub struct Args {
    #[command(flatten)]
    input: Input,
    /// temperature, vector, matrix (Dirichlet), isotonic, histogram, or auto for the lowest
    /// cross-validated NLL [default: temperature; auto for --confidences]
    #[arg(long)]
    method: Option<Method>,
    /// Where to save the calibrator; without this, its effect is only shown
    #[arg(long, value_name = "FILE.json")]
    out: Option<PathBuf>,
    /// Fit on a run's training rows, which makes it worse, and is there to show just that
    #[arg(long)]
    on_training_rows: bool,
    /// Calibrate the mean of this many passes with a run's masks on, for `evaluate --passes`
    #[arg(long, value_name = "T", value_parser = between(2, 1000))]
    passes: Option<usize>,
    /// Folds of cross-validation
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = between(2, 100))]
    folds: usize,
    /// How firmly vector and matrix scaling are held near temperature scaling [default: 1]
    #[arg(long, value_name = "X", value_parser = positive)]
    penalty: Option<f64>,
    #[command(flatten)]
    measuring: Measuring,
    #[command(flatten)]
    report: ReportFlags,
}

impl Args {
    fn plan(&self, method: Method) -> CalibrationPlan {
        let Measuring { bins, seed } = self.measuring;
        let plan = CalibrationPlan::new(method)
            .bins(bins)
            .seed(seed)
            .folds(self.folds);
        self.penalty.map_or(plan, |penalty| plan.penalty(penalty))
    }
}

pub fn run(args: Args, global: &Global) -> Result<()> {
    save::check_outputs(
        &[args.out.as_deref(), args.report.page()],
        &args.input.files(),
    )?;
    let source = args.input.source()?;
    let split = if args.on_training_rows {
        Split::Train
    } else {
        Split::Validation
    };
    let (held_out, test) = if args.on_training_rows || args.passes.is_some() {
        let flag = if args.on_training_rows {
            "--on-training-rows"
        } else {
            "--passes"
        };
        let runs = args.input.runs(flag, global)?;
        let sampling = Sampling {
            passes: args.passes,
            seed: args.measuring.seed,
        };
        (
            runs.predict_split(split, sampling)?,
            Some(runs.predict_split(Split::Test, sampling)?),
        )
    } else {
        args.input.read_held_out(&source)?
    };
    let default = if held_out.has_all_scores() {
        Method::Temperature
    } else {
        Method::Auto
    };
    let method = args.method.unwrap_or(default);
    let calibration = args.plan(method).run(&held_out);
    if calibration.is_err() && test.is_some() && split == Split::Validation {
        output::status(
            "A run works without a calibrator: leave out --calibrator. For more validation rows, \
             add images or train with a larger --val-fraction.",
        );
    }
    let calibration = calibration.with_context(|| format!("cannot calibrate {}", source.name()))?;
    let Calibration {
        calibrator,
        before,
        after,
        folds,
        candidates,
        ..
    } = &calibration;
    match &args.out {
        Some(path) => save::text(
            path,
            &args
                .input
                .averaging(args.passes)
                .stamp(calibrator.to_json())?,
        )?,
        None => output::status("Nothing is saved without --out FILE.json."),
    }
    if let Err(error) = after {
        output::warn(format_args!(
            "the before-and-after figures are left out for the rows that it was fitted on: {error}"
        ));
    }
    let on_test = match &test {
        Some(test) => Some([
            test.summary(before.bins)?,
            calibrator.apply(test)?.summary(before.bins)?,
        ]),
        None => None,
    };

    let note = source.describe_rows(&held_out, split, args.passes);
    let findings = findings(&calibration, method, on_test.as_ref());
    args.report.write(|| {
        let report = Report::new(format!("Calibrating {}", source.short_name())).bins(before.bins);
        let mut report = report.note(&note).model("Before", &held_out);
        if after.is_ok() {
            let calibrated = args.plan(calibrator.method()).cross_validate(&held_out)?;
            report = report.model("After, cross-validated", &calibrated);
        }
        if method == Method::Auto {
            report = report.table("Methods tried", candidate_table(&calibration));
        }
        Ok(findings.iter().fold(report, Report::finding))
    })?;

    if global.json {
        return output::json(&json!({
            "method": calibrator.method(),
            "temperature": calibrator.temperature(),
            "rows": before.rows,
            "folds": folds,
            "before": after.is_ok().then_some(before),
            "after": after.as_ref().ok(),
            "test": on_test.map(|[before, after]| json!({"before": before, "after": after})),
            "candidates": candidates.iter().map(candidate_json).collect::<Vec<_>>(),
            "out": args.out.as_ref().map(|path| path.to_string_lossy()),
        }));
    }
    let mut parts = vec![printable(&note).into_owned()];
    if method == Method::Auto {
        parts.push(candidate_table(&calibration).to_string());
    }
    let validated = after
        .iter()
        .flat_map(|after| [("before", before), ("after, cross-validated", after)]);
    let tested = on_test
        .iter()
        .flat_map(|[before, after]| [("test rows, before", before), ("test rows, after", after)]);
    let rows: Vec<_> = validated.chain(tested).collect();
    if !rows.is_empty() {
        parts.extend([summary_table(rows).to_string(), conventions(before.bins)]);
    }
    parts.push(wrap(&findings.join(" ")));
    output::text(parts.join("\n\n"))
}

fn findings(
    calibration: &Calibration,
    asked: Method,
    on_test: Option<&[Summary; 2]>,
) -> Vec<String> {
    let Calibration {
        calibrator,
        before,
        folds,
        ..
    } = calibration;
    let fitted = describe_calibrator(calibrator);
    let mut findings = vec![match asked {
        Method::Auto => format!("Chose {fitted}, fitted on all the rows."),
        _ => format!("Fitted {fitted} on all the rows."),
    }];
    if let Ok(after) = &calibration.after {
        findings.push(format!(
            "In {folds}-fold cross-validation it takes {}.",
            change(before, after)
        ));
        findings.extend(harm(before, after));
    } else {
        findings.push(format!(
            "It could not be cross-validated on {}, so it may do harm: don't rely on it without more.",
            counted(before.rows, "row")
        ));
    }
    let others = calibration.candidates.iter();
    let others = others.filter(|candidate| candidate.method != calibrator.method());
    findings.extend(others.filter_map(|candidate| {
        let error = candidate.summary.as_ref().err()?;
        Some(format!(
            "The {} calibrator was not fitted: {error}.",
            candidate.method
        ))
    }));
    if let Some([before, after]) = on_test {
        findings.push(format!(
            "On the test rows it takes {}.",
            change(before, after)
        ));
        findings.extend(harm(before, after).filter(|_| calibration.after.is_err()));
    }
    findings
}

fn harm(before: &Summary, after: &Summary) -> Option<String> {
    let figure = if after.nll.is_some() { "NLL" } else { "ECE" };
    let is_worse = after.nll.unwrap_or(after.ece) > before.nll.unwrap_or(before.ece);
    is_worse.then(|| format!("By {figure}, the model is better without it."))
}

fn candidate_table(calibration: &Calibration) -> Table {
    let loss = if calibration.before.nll.is_some() {
        "NLL"
    } else {
        "Top-label NLL"
    };
    let mut table = Table::new(["Cross-validated", "Accuracy", "ECE", loss, ""]).with_remarks();
    for Candidate {
        method,
        summary,
        loss,
        ..
    } in &calibration.candidates
    {
        let chosen = if *method == calibration.calibrator.method() {
            "chosen"
        } else {
            ""
        };
        let cells = match summary {
            Ok(summary) => [
                percent(summary.accuracy),
                decimal(summary.ece),
                decimal(*loss),
                chosen.into(),
            ],
            Err(_) => [
                decimal(None),
                decimal(None),
                decimal(None),
                "not fitted".into(),
            ],
        };
        table.row([method.to_string()].into_iter().chain(cells));
    }
    table
}

fn candidate_json(candidate: &Candidate) -> Value {
    json!({
        "method": candidate.method,
        "loss": candidate.loss,
        "after": candidate.summary.as_ref().ok(),
        "error": candidate.summary.as_ref().err().map(ToString::to_string),
    })
}
