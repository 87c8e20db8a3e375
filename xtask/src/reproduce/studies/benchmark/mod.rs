//! `vwci-plus` against its rivals. Every choice is made on the validation rows.

mod ablation;
mod entrants;

use anyhow::{Context, Result, ensure};
use vwci_report::Table;

use self::entrants::Entrant;
use super::methods::mean_of;
use crate::reproduce::document::Document;
use crate::reproduce::figures::{self, ACCURACY, BRIER, ECE, Figures, NLL, number};
use crate::reproduce::ledger::Ledger;
use crate::reproduce::preset::{Preset, Scale, Setting, list};
use crate::reproduce::record::Record;
use crate::reproduce::run::Run;
use crate::statistics;

const SEEDS: usize = 3;
const FINALISTS: usize = 3;

const HEADINGS: [&str; 14] = [
    "Seeds",
    "Accuracy %",
    "ECE",
    "NLL",
    "Scaled: ECE",
    "NLL",
    "Brier",
    "AURC",
    "Corrupted: accuracy %",
    "ECE",
    "NLL",
    "OOD AUROC",
    "Training s",
    "Inference ms",
];

/// A method at its best setting, with each seed that has been trained.
struct Tuned<'a> {
    label: String,
    run: Run,
    records: Vec<&'a Record>,
}

/// The cross-validated NLL on the validation rows, after temperature scaling.
fn merit(record: &Record) -> f64 {
    let fitted = record
        .scaled
        .as_ref()
        .and_then(|scaled| scaled.fitted.as_ref()?.nll);
    fitted.unwrap_or(f64::INFINITY)
}

impl<'a> Tuned<'a> {
    /// `None` until all its candidates are trained.
    fn of(entrant: &Entrant, ledger: &'a Ledger) -> Option<Self> {
        let tried = entrant
            .candidates
            .iter()
            .zip(ledger.all(&entrant.candidates));
        let (run, record) = tried.min_by(|a, b| merit(a.1).total_cmp(&merit(b.1)))?;
        let mut chosen = run.recipe.clone();
        chosen.retain(|key, value| {
            entrant
                .candidates
                .iter()
                .any(|other| other.recipe.get(key) != Some(value))
        });
        let label = match chosen.is_empty() {
            true => entrant.label.to_owned(),
            false => format!("{} ({})", entrant.label, list(&chosen)),
        };
        Some(Self {
            label,
            run: run.clone(),
            records: vec![record],
        })
    }

    fn add_seeds(&mut self, seeds: usize, ledger: &'a Ledger) {
        self.records = ledger.some(&Vec::from_iter(
            (0..seeds).map(|seed| self.run.reseeded(seed)),
        ));
    }

    fn scaled(&self) -> Vec<Figures> {
        let scaled = |record: &&Record| {
            record
                .scaled
                .as_ref()
                .map_or([None; 5], |scaled| scaled.test.figures())
        };
        self.records.iter().map(scaled).collect()
    }

    fn cells(&self) -> Vec<String> {
        let mean = |figure: &dyn Fn(&Record) -> Option<f64>| {
            statistics::mean(
                &self
                    .records
                    .iter()
                    .map(|record| figure(record))
                    .collect::<Option<Vec<_>>>()?,
            )
        };
        let (plain, scaled) = (
            figures::spread(&figures::of(&self.records)),
            figures::spread(&self.scaled()),
        );
        let damaged = self
            .records
            .iter()
            .flat_map(|record| &record.strange)
            .flat_map(|strange| strange.corruptions.clone());
        let mut cells = vec![self.label.clone(), self.records.len().to_string()];
        cells.extend([ACCURACY, ECE, NLL].map(|figure| plain[figure].clone()));
        cells.extend([ECE, NLL, BRIER].map(|figure| scaled[figure].clone()));
        cells.push(number(mean(&|record| record.scaled.as_ref()?.test.aurc), 3));
        cells.extend(mean_of(&Vec::from_iter(damaged)));
        cells.push(number(
            mean(&|record| record.strange.as_ref()?.unfamiliar.first()?.auroc()),
            3,
        ));
        cells.push(number(mean(&|record| Some(record.training_seconds)), 0));
        cells.push(number(
            mean(&|record| {
                Some(1e3 * record.strange.as_ref()?.inference_seconds / record.test.rows as f64)
            }),
            2,
        ));
        cells
    }
}

fn contest(setting: Setting<'_>, seeds: usize, ledger: &Ledger, document: &mut Document) {
    let entrants = entrants::rivals(setting);
    let mut plus = Tuned::of(&entrants::plus(setting), ledger);
    let mut rivals = Vec::from_iter(
        entrants
            .iter()
            .filter_map(|entrant| Tuned::of(entrant, ledger)),
    );
    let [sampled, ensemble] = entrants::costly(setting).map(|entrant| Tuned::of(&entrant, ledger));
    let is_screened = rivals.len() == entrants.len();
    if is_screened {
        let mut ranked = Vec::from_iter(&mut rivals);
        ranked.sort_by(|a, b| merit(a.records[0]).total_cmp(&merit(b.records[0])));
        ranked
            .into_iter()
            .take(FINALISTS)
            .chain(&mut plus)
            .for_each(|finalist| finalist.add_seeds(seeds, ledger));
    }
    let mut table = Table::of_figures(&[&setting.name()], &HEADINGS);
    rivals
        .iter()
        .chain(&plus)
        .chain(&sampled)
        .chain(&ensemble)
        .for_each(|entrant| _ = table.row(entrant.cells()));
    if table.is_empty() {
        return document.text(format!("{} has not been run yet.", setting.name()));
    }
    document.table(table);
    if let Some(text) = plus
        .filter(|_| is_screened)
        .and_then(|plus| standing(&plus, &rivals, ensemble.as_ref()))
    {
        document.text(text);
    }
}

/// Unscaled `vwci-plus` against the best scaled rival in each figure, picked on the test rows.
fn standing(
    plus: &Tuned<'_>,
    rivals: &[Tuned<'_>],
    ensemble: Option<&Tuned<'_>>,
) -> Option<String> {
    let ours = figures::mean(&figures::of(&plus.records));
    let best = figures::oracle(&Vec::from_iter(
        rivals.iter().map(|rival| figures::mean(&rival.scaled())),
    ));
    let change = |nll: f64| Some(100.0 * (ours[NLL]? / nll - 1.0));
    let mut text = format!(
        "With no calibrator, vwci-plus differs from the best figure of any scaled single-network rival by {:+.1}% in NLL, {:+.3} in ECE \
         and {:+.2} points in accuracy.",
        change(best[NLL]?)?,
        ours[ECE]? - best[ECE]?,
        ours[ACCURACY]? - best[ACCURACY]?,
    );
    if let Some(ensemble) = ensemble {
        text += &format!(
            " Its NLL differs from the ensemble's by {:+.1}%, and from the scaled ensemble's by {:+.1}%.",
            change(ensemble.records[0].test.nll?)?,
            change(ensemble.scaled()[0][NLL]?)?,
        );
    }
    Some(text)
}

pub fn study(preset: &Preset, ledger: &Ledger) -> Result<Document> {
    let scale = preset
        .benchmark
        .as_ref()
        .context("this preset has no [benchmark]; the presets quick and cpu do")?;
    let scales = [&preset.benchmark, &preset.unseen, &preset.larger];
    for setting in scales.into_iter().flatten().flat_map(Scale::settings) {
        ensure!(
            setting.recipe(&[]).contains_key("val-fraction"),
            "the benchmark tunes on validation rows, so {} needs a `val-fraction`",
            setting.name()
        );
    }
    let mut document = Document::default();
    document.heading("The benchmark");
    document.text(format!(
        "{} Every method holds out the same validation rows. They give its temperature, its setting, and the {FINALISTS} rivals \
         that get {SEEDS} seeds, by cross-validated NLL. From \"Scaled\" on, the figures are after that temperature. \
         \"Corrupted\" is the mean over four corruptions at five strengths. The unfamiliar images are the unseen classes, or \
         noise where there are none. Times are as the runs met them: other work on the machine can stretch them several times. Inference is for each image.",
        scale.describe()
    ));
    scale
        .settings()
        .for_each(|setting| contest(setting, SEEDS, ledger, &mut document));
    document.heading("The ablation of vwci-plus");
    document.text("One seed each, after the temperature that was folded in or fitted.");
    document.table(ablation::table(scale, ledger));
    // These wait for the rest, so that nothing can be decided on them.
    let missing = ledger.missing();
    let must_wait = missing.iter().any(|run| run.name.starts_with("benchmark-"));
    for (heading, scale, seeds) in [
        (
            "A setting that played no part in the design",
            &preset.unseen,
            1,
        ),
        ("The benchmark at a larger size", &preset.larger, SEEDS),
    ] {
        let Some(scale) = scale else { continue };
        document.heading(heading);
        document.text(scale.describe());
        match must_wait {
            true => document.text("It is run once the benchmark and its ablation are finished."),
            false => scale
                .settings()
                .for_each(|setting| contest(setting, seeds, ledger, &mut document)),
        }
    }
    Ok(document)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reproduce::preset::tests::EXAMPLE;
    use crate::reproduce::record::{Measured, Scaled};

    #[test]
    fn the_larger_size_waits_and_has_runs_of_its_own() {
        let larger = "[larger]\ndatasets = ['sample']\nmodels = ['vgg16']\n\
                      recipe = { epochs = 3, val-fraction = 0.5 }\n\
                      overrides = { sample-vgg16.epochs = 77 }";
        let preset = Preset::parse(&format!("{EXAMPLE}\n{larger}")).unwrap();
        let epochs = |ledger: &Ledger| {
            let mut runs = ledger.wanted().into_iter();
            let run = runs.find(|run| run.name == "benchmark-larger-sample-vgg16-ce");
            run?.integer("epochs")
        };
        let empty = Ledger::default();
        study(&preset, &empty).unwrap();
        assert_eq!(epochs(&empty), None);
        let full = Ledger::invented(|ledger| study(&preset, ledger), |_| Record::default());
        assert_eq!(epochs(&full), Some(77));
    }

    #[test]
    fn a_round_may_name_its_unfamiliar_images() {
        for (more, want) in [
            ("}", "noise"),
            (", classes = 2 }", "unseen-classes"),
            (", classes = 2 }\nunfamiliar = 'cifar100'", "cifar100"),
        ] {
            let round =
                "[larger]\ndatasets = ['sample']\nmodels = ['vgg16']\nrecipe = { epochs = 3";
            let preset = Preset::parse(&format!("{EXAMPLE}\n{round}{more}")).unwrap();
            let setting = preset.larger.iter().flat_map(Scale::settings).next();
            let run = entrants::run(setting.unwrap(), "ce");
            assert_eq!(run.measures.strange.unwrap(), [want]);
        }
    }

    #[test]
    fn settings_and_finalists_are_chosen_on_the_validation_rows() {
        let preset = Preset::parse(EXAMPLE).unwrap();
        let record = |run: &Run| {
            let is_good = ["smoothing-0.2", "mixup-1.0", "focal-adaptive"]
                .iter()
                .any(|good| run.name.contains(good));
            let measured = |nll| Measured {
                nll: Some(nll),
                ..Measured::default()
            };
            // The test rows say the opposite.
            let (fitted, test) = if is_good { (1.0, 4.0) } else { (2.0, 2.0) };
            let scaled = Some(Scaled {
                temperature: 1.0,
                fitted: Some(measured(fitted)),
                test: measured(test),
            });
            Record {
                test: measured(1.5),
                scaled,
                ..Record::default()
            }
        };
        let ledger = Ledger::invented(|ledger| study(&preset, ledger), record);
        let third_seeds = ledger.wanted().into_iter().filter_map(|run| {
            Some(
                run.name
                    .strip_prefix("benchmark-sample-vgg16-")?
                    .strip_suffix("-seed-2")?
                    .to_owned(),
            )
        });
        assert_eq!(
            Vec::from_iter(third_seeds),
            [
                "label-smoothing-smoothing-0.2",
                "focal-adaptive",
                "ce-mixup-1.0",
                "vwci-plus"
            ]
        );
        let page = study(&preset, &ledger).unwrap().markdown("");
        assert!(
            page.contains("Label smoothing (smoothing 0.2)") && page.contains("-25.0% in NLL"),
            "{page}"
        );
    }
}
