//! The authors' three tables.

use anyhow::Result;
use vwci_report::plot::Lines;

use super::comparison::{Comparison, Method};
use super::runs::{QUARTER, RULE, Runs};
use crate::reproduce::document::Document;
use crate::reproduce::figures::{self, ACCURACY, ECE, Figures, HEADINGS, NLL};
use crate::reproduce::ledger::Ledger;
use crate::reproduce::preset::Preset;
use crate::reproduce::record::Record;
use crate::reproduce::run::Run;

const BASELINE: Method = ("baseline", "Baseline");
const VWCI: Method = ("vwci", "VWCI");

/// The test figures of `run` with each seed that has been trained.
fn over_seeds(runs: Runs<'_>, run: &Run, ledger: &Ledger) -> Vec<Figures> {
    figures::of(&ledger.some(&runs.seeds(run)))
}

/// The test figures of `run`, if it has been trained.
pub fn once(run: &Run, ledger: &Ledger) -> Vec<Figures> {
    ledger
        .get(run)
        .map(|record| record.test.figures())
        .into_iter()
        .collect()
}

/// Its test figures after temperature scaling.
pub fn scaled(run: &Run, ledger: &Ledger) -> Vec<Figures> {
    ledger
        .get(run)
        .and_then(|record| Some(record.scaled.as_ref()?.test.figures()))
        .into_iter()
        .collect()
}

/// Table 1.
pub fn first(preset: &Preset, ledger: &Ledger) -> Result<Document> {
    let mut table = Comparison::new("table1");
    let mut gaps = Vec::new();
    for runs in Runs::of_tables(preset) {
        let mut push = |method, figures| table.push(runs.setting, method, figures);
        push(BASELINE, over_seeds(runs, &runs.baseline(), ledger));
        push(
            ("control", "Control"),
            over_seeds(runs, &runs.control(), ledger),
        );
        let vwci = over_seeds(runs, &runs.vwci(), ledger);
        let ci = figures::of(&ledger.all(&runs.ci()));
        let oracle: Vec<_> = (!ci.is_empty())
            .then(|| figures::oracle(&ci))
            .into_iter()
            .collect();
        push(("ci", "CI"), ci);
        push(VWCI, vwci);
        push(("ci-oracle", "CI[Oracle]"), oracle);
        let baselines = ledger.some(&runs.seeds(&runs.baseline()));
        let excess: Vec<_> = baselines
            .iter()
            .map(|run| run.test.mean_confidence - run.test.accuracy)
            .collect();
        gaps.extend(
            crate::statistics::mean(&excess)
                .map(|gap| format!("{gap:.3} for {}", runs.setting.name())),
        );
    }
    let legend = format!(
        "VWCI has the rule `{RULE}`. Control is cross-entropy over VWCI's passes. CI is the mean ± sd over β = {}; any other ± is the sd over seeds. \
         CI[Oracle] is the best β in each column, chosen on the test set: a bound, not a method.",
        preset
            .betas
            .iter()
            .map(f64::to_string)
            .collect::<Vec<_>>()
            .join(", ")
    );
    let mut document =
        table.document(preset, "Table 1: VWCI against the baseline and CI", &legend)?;
    if !gaps.is_empty() {
        document.text(format!(
            "The baseline's mean confidence less its accuracy is {}.",
            gaps.join(", ")
        ));
    }
    Ok(document)
}

/// Table 2, and calibration against the length of fine-tuning.
pub fn second(preset: &Preset, ledger: &Ledger) -> Result<Document> {
    let mut table = Comparison::new("table2");
    let mut curves = Vec::new();
    for runs in Runs::in_focus(preset, &preset.focus.models) {
        table.push(
            runs.setting,
            BASELINE,
            over_seeds(runs, &runs.baseline(), ledger),
        );
        table.push(runs.setting, VWCI, over_seeds(runs, &runs.vwci(), ledger));
        table.push(
            runs.setting,
            ("baseline-then-vwci", "Baseline → VWCI"),
            once(&runs.fine_tuned(QUARTER), ledger),
        );
        let mut points: Vec<_> = ledger
            .get(&runs.baseline())
            .map(|record| (0.0, record))
            .into_iter()
            .collect();
        for run in preset
            .focus
            .fine_tuning
            .iter()
            .map(|&share| runs.fine_tuned(share))
        {
            let share = 100.0 * run.integer("epochs").unwrap_or(0) as f64 / runs.epochs() as f64;
            points.extend(ledger.get(&run).map(|record| (share, record)));
        }
        if points.len() > 1 {
            curves.push((runs.setting.model.to_owned(), points));
        }
    }
    let legend =
        "Baseline → VWCI goes on from the first seed's baseline for a quarter of its epochs.";
    let mut document =
        table.document(preset, "Table 2: fine-tuning a baseline with VWCI", legend)?;
    document.plot(
        "fine-tuning",
        panels("Fine-tuning", "Further epochs, % of the baseline's", curves),
    );
    Ok(document)
}

/// A name, and runs by their place on the x axis.
pub type Curve<'a> = (String, Vec<(f64, &'a Record)>);

/// ECE, NLL and accuracy along each curve; nothing if there is none.
pub fn panels(title: &str, x_label: &str, mut curves: Vec<Curve<'_>>) -> Vec<vwci_report::Plot> {
    curves
        .iter_mut()
        .for_each(|(_, points)| points.sort_by(|a, b| a.0.total_cmp(&b.0)));
    let panel = |figure: usize| {
        let line = |lines: Lines, (name, points): &Curve<'_>| {
            lines.line(
                name,
                points
                    .iter()
                    .filter_map(|(x, record)| Some((*x, record.test.figures()[figure]?))),
            )
        };
        curves
            .iter()
            .fold(Lines::new(title, x_label, HEADINGS[figure]), line)
            .plot()
    };
    [ECE, NLL, ACCURACY]
        .into_iter()
        .filter(|_| !curves.is_empty())
        .map(panel)
        .collect()
}

/// Table 3.
pub fn third(preset: &Preset, ledger: &Ledger) -> Result<Document> {
    let mut table = Comparison::new("table3");
    let mut unfitted = Vec::new();
    for runs in Runs::of_tables(preset) {
        for (run, method) in [
            (
                runs.baseline(),
                ("temperature-on-train", "Temperature, case 1"),
            ),
            (
                runs.held_out(),
                ("temperature-held-out", "Temperature, case 2"),
            ),
        ] {
            table.push(runs.setting, method, scaled(&run, ledger));
            if ledger
                .get(&run)
                .is_some_and(|record| record.scaled.is_none())
            {
                unfitted.push(run.name);
            }
        }
        table.push(runs.setting, VWCI, over_seeds(runs, &runs.vwci(), ledger));
    }
    let legend = "In case 1 the baseline's temperature is fitted on its training rows. In case 2 it is trained on 90% of them, and scaled on the rest.";
    let mut document =
        table.document(preset, "Table 3: VWCI against temperature scaling", legend)?;
    if !unfitted.is_empty() {
        document.text(format!(
            "No temperature is best for {}, as happens when every row is right.",
            unfitted.join(", ")
        ));
    }
    Ok(document)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files;
    use crate::reproduce::preset::tests::EXAMPLE;
    use crate::reproduce::record::Measured;

    #[test]
    fn the_files_hold_our_figures_and_the_page_marks_the_authors() {
        let preset = Preset::parse(EXAMPLE).unwrap();
        // Accuracy is 50, 60 and 70% over the seeds or the β.
        let record = |run: &Run| {
            let beta = run.recipe.get("beta").and_then(toml::Value::as_float);
            let rank = beta.map_or(run.integer("seed").unwrap_or(0) as f64, |beta| {
                -beta.log10().round()
            });
            let nll = Some(2.0).filter(|_| run.name != "sample-vgg16-vwci-alpha-hellinger");
            let test = Measured {
                accuracy: 0.5 + rank / 10.0,
                ece: 0.25,
                mce: 0.5,
                nll,
                brier: Some(1.0),
                ..Measured::default()
            };
            Record {
                test,
                ..Record::default()
            }
        };
        let document = first(
            &preset,
            &Ledger::invented(|ledger| first(&preset, ledger), record),
        )
        .unwrap();
        let published = files::read(&files::root().join("data/published/table1.csv")).unwrap();
        assert_eq!(
            document.files[0].1.lines().collect::<Vec<_>>(),
            [
                published.lines().next().unwrap(),
                "sample,vgg16,baseline,60.0,0.25,0.5,2.0,1.0,10.0,0.0,0.0,0.0,0.0",
                "sample,vgg16,control,60.0,0.25,0.5,2.0,1.0,10.0,0.0,0.0,0.0,0.0",
                "sample,vgg16,ci,60.0,0.25,0.5,2.0,1.0,10.0,0.0,0.0,0.0,0.0",
                "sample,vgg16,vwci,60.0,0.25,0.5,,1.0,10.0,0.0,0.0,,0.0",
                "sample,vgg16,ci-oracle,70.0,0.25,0.5,2.0,1.0,,,,,",
            ]
        );
        let page = document
            .markdown()
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        assert!(
            page.contains("| cifar100 | | | authors | 73.78 | 0.187 | 0.486 | 1.667 | 0.437 |"),
            "{page}"
        );
        assert!(!document.files[1].1.contains("73.78"));
    }
}
