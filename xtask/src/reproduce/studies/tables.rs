//! The authors' three tables.

use anyhow::Result;
use vwci_report::plot::Lines;

use super::comparison::Comparison;
use super::methods::{self, Method};
use super::reliability;
use super::runs::{QUARTER, Runs};
use crate::reproduce::document::Document;
use crate::reproduce::figures::{self, ACCURACY, ECE, Figures, HEADINGS, NLL};
use crate::reproduce::ledger::Ledger;
use crate::reproduce::preset::Preset;
use crate::reproduce::record::Record;
use crate::reproduce::run::Run;

/// The test figures of `run` with each seed that has been trained.
fn over_seeds(runs: Runs<'_>, run: &Run, ledger: &Ledger) -> Vec<Figures> {
    figures::of(&ledger.some(&runs.seeds(run)))
}

/// The test figures after temperature scaling.
fn scaled(records: &[&Record]) -> Vec<Figures> {
    records
        .iter()
        .filter_map(|record| Some(record.scaled.as_ref()?.test.figures()))
        .collect()
}

/// The rows that every setting has, of these runs of its baseline and of VWCI.
pub fn main_rows(baselines: &[&Record], vwci: &[&Record]) -> [(Method, Vec<Figures>); 3] {
    [
        (methods::BASELINE, figures::of(baselines)),
        (methods::TEMPERATURE, scaled(baselines)),
        (methods::VWCI, figures::of(vwci)),
    ]
}

/// Table 1, with its reliability diagrams.
pub fn first(preset: &Preset, ledger: &Ledger) -> Result<Document> {
    // Runs are trained in the order that they are first asked for, and these matter most.
    let diagrams = reliability::diagrams(Runs::of_tables(preset), ledger);
    let mut table = Comparison::new("table1");
    for runs in Runs::of_tables(preset) {
        let mut push = |method, figures| table.push(runs.setting, method, figures);
        let baselines = ledger.some(&runs.seeds(&runs.baseline()));
        let vwci = ledger.some(&runs.seeds(&runs.vwci()));
        for (method, figures) in main_rows(&baselines, &vwci) {
            push(method, figures);
        }
        if !preset.has_authors_form(runs.setting) {
            continue;
        }
        for (method, run) in [
            (methods::AUTHORS_BASELINE, runs.authors_baseline()),
            (methods::AUTHORS_VWCI, runs.authors_vwci()),
            (methods::CONTROL, runs.control()),
        ] {
            push(method, over_seeds(runs, &run, ledger));
        }
        let ci = figures::of(&ledger.all(&runs.ci()));
        let oracle = (!ci.is_empty()).then(|| figures::oracle(&ci));
        push(methods::CI, ci);
        push(methods::CI_ORACLE, oracle.into_iter().collect());
    }
    let mut document = table.document(preset, "Table 1: VWCI against the baseline")?;
    document.plot(reliability::NAME, diagrams);
    Ok(document)
}

/// Table 2, and calibration against the length of fine-tuning.
pub fn second(preset: &Preset, ledger: &Ledger) -> Result<Document> {
    let mut table = Comparison::new("table2");
    let mut curves = Vec::new();
    for runs in Runs::in_focus(preset, &preset.focus.models) {
        for (method, run) in [
            (methods::AUTHORS_BASELINE, runs.authors_baseline()),
            (methods::AUTHORS_VWCI, runs.authors_vwci()),
        ] {
            table.push(runs.setting, method, over_seeds(runs, &run, ledger));
        }
        let tuned = ledger.some(&[runs.fine_tuned(QUARTER)]);
        table.push(runs.setting, methods::FINE_TUNED, figures::of(&tuned));
        let mut points: Vec<_> = ledger
            .get(&runs.authors_baseline())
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
        if points.len() > 2 {
            curves.push((runs.setting.model.to_owned(), points));
        }
    }
    let mut document = table.document(preset, "Table 2: fine-tuning a baseline with VWCI")?;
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
    for runs in Runs::of_tables(preset).filter(|runs| preset.has_authors_form(runs.setting)) {
        for (method, run) in [
            (methods::TEMPERATURE_ON_TRAINING, runs.authors_baseline()),
            (methods::TEMPERATURE_HELD_OUT, runs.held_out()),
        ] {
            let record = ledger.get(&run);
            table.push(runs.setting, method, scaled(record.as_slice()));
            if record.is_some_and(|record| record.scaled.is_none()) {
                unfitted.push(run.name);
            }
        }
        let vwci = over_seeds(runs, &runs.authors_vwci(), ledger);
        table.push(runs.setting, methods::AUTHORS_VWCI, vwci);
    }
    let mut document = table.document(preset, "Table 3: VWCI against temperature scaling")?;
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
    use crate::reproduce::preset::tests::EXAMPLE;
    use crate::reproduce::record::Measured;

    #[test]
    fn text_csv_and_latex_have_the_authors_figures_beside_ours() {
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
        assert_eq!(
            document.files[0].1.lines().collect::<Vec<_>>(),
            [
                "dataset,model,method,accuracy_percent,ece,mce,nll,brier,accuracy_sd,ece_sd,mce_sd,nll_sd,brier_sd,\
                 authors_accuracy_percent,authors_ece,authors_mce,authors_nll,authors_brier",
                "sample,vgg16,baseline,60.0,0.25,0.5,2.0,1.0,10.0,0.0,0.0,0.0,0.0,73.78,0.187,0.486,1.667,0.437",
                "sample,vgg16,vwci,60.0,0.25,0.5,2.0,1.0,10.0,0.0,0.0,0.0,0.0,73.87,0.098,0.309,1.277,0.391",
                "sample,vgg16,baseline-authors-form,60.0,0.25,0.5,2.0,1.0,10.0,0.0,0.0,0.0,0.0,73.78,0.187,0.486,1.667,0.437",
                "sample,vgg16,vwci-authors-form,60.0,0.25,0.5,,1.0,10.0,0.0,0.0,,0.0,73.87,0.098,0.309,1.277,0.391",
                "sample,vgg16,control,60.0,0.25,0.5,2.0,1.0,10.0,0.0,0.0,0.0,0.0,,,,,",
                "sample,vgg16,ci,60.0,0.25,0.5,2.0,1.0,10.0,0.0,0.0,0.0,0.0,73.75,0.183,0.489,1.526,0.436",
                "sample,vgg16,ci-oracle,70.0,0.25,0.5,2.0,1.0,,,,,,73.78,0.083,0.285,1.289,0.396",
            ]
        );
        let page = document.markdown();
        assert!(page.contains(" 70.00 (73.78) |"), "{page}");
        assert!(page.contains(" not run |"), "{page}");
        let latex = &document.files[1].1;
        assert!(latex.contains("70.00 (73.78) & 0.250 (0.083)"), "{latex}");
    }

    #[test]
    fn a_caption_describes_only_the_rows_that_have_figures() {
        let preset = Preset::parse(&format!("authors-form = []\n{EXAMPLE}")).unwrap();
        let ledger = Ledger::invented(|ledger| first(&preset, ledger), |_| Record::default());
        let latex = &first(&preset, &ledger).unwrap().files[1].1;
        assert!(latex.contains("our default rule"), "{latex}");
        for absent in ["cross-validated", "Oracle", "hellinger"] {
            assert!(!latex.contains(absent), "{latex}");
        }
    }
}
