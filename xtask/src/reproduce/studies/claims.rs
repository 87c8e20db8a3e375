//! A verdict on each of the authors' claims, by fixed rules.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use vwci_report::Table;

use super::evidence::{Answer, CLEAR, CLEAR_RANGE, ECE_MARGIN, Finding, NLL_MARGIN, Noise};
use super::passes::RULES;
use super::runs::{QUARTER, Runs};
use super::tables::{once, over_seeds, scaled};
use super::{repeats, variance};
use crate::reproduce::document::Document;
use crate::reproduce::figures::{self, ACCURACY, BRIER, ECE, NLL};
use crate::reproduce::ledger::Ledger;
use crate::reproduce::preset::Preset;

/// In place of a number, for the comparison with the control, which the authors didn't make.
const OURS: &str = "ours";

const CLAIMS: [&str; 6] = [
    "1. Images with more variance are more often wrong, and the baseline is too sure of them",
    "2. VWCI beats the baseline on accuracy, NLL, Brier score and ECE",
    "3. VWCI is about as good as CI with its best β, and CI depends on β",
    "4. Calibration depends on the number of training passes",
    "5. A quarter more epochs of VWCI calibrate a trained baseline",
    "6. A temperature from training images harms; a held-out one costs accuracy, but beats VWCI's ECE",
];

fn by_variance(runs: Runs<'_>, ledger: &Ledger) -> Option<[(Answer, String); 2]> {
    let sampled = ledger.get(&runs.baseline())?.sampled.as_ref()?;
    let [easy, hard] = variance::halves(sampled);
    let evidence = |first: f64, second: f64| {
        [first, second]
            .map(|share| figures::percent(100.0 * share))
            .join(" against ")
    };
    Some([
        (
            Answer::of(
                easy.accuracy - hard.accuracy,
                Some(hard.error.hypot(easy.error)),
            ),
            evidence(hard.accuracy, easy.accuracy),
        ),
        (
            Answer::of(hard.confidence - hard.accuracy, Some(hard.error)),
            evidence(hard.confidence, hard.accuracy),
        ),
    ])
}

/// A claim's number, one testable part of it, and its finding in each setting.
type Part = (&'static str, String, Vec<(String, Finding)>);

fn noise_of(settings: &[Runs<'_>], ledger: &Ledger) -> Noise {
    let seeded = settings.iter().flat_map(|&runs| {
        [runs.baseline(), runs.control(), runs.vwci()].map(|run| over_seeds(runs, &run, ledger))
    });
    Noise::pooled(&Vec::from_iter(seeded))
}

/// For settings with one seed: the noise of those in focus, in this preset or the one that it names.
fn borrowed_noise(preset: &Preset, ledger: &Ledger) -> Result<Noise> {
    let in_focus = |preset: &Preset, ledger: &Ledger| {
        noise_of(
            &Vec::from_iter(Runs::in_focus(preset, &preset.focus.models)),
            ledger,
        )
    };
    let Some(name) = &preset.seed_noise_from else {
        return Ok(in_focus(preset, ledger));
    };
    let lender = Preset::load(Path::new(name)).context("`seed-noise-from` is at fault")?;
    let noise = in_focus(&lender, &Ledger::ours(name)?);
    ensure!(
        noise.0[ECE].is_some(),
        "`seed-noise-from` names {name}, of which data/results has no runs with several seeds; use cpu"
    );
    Ok(noise)
}

fn parts(preset: &Preset, ledger: &Ledger) -> Result<Vec<Part>> {
    let everywhere = Vec::from_iter(Runs::of_tables(preset));
    let focus = Vec::from_iter(Runs::in_focus(preset, &preset.focus.models));
    let with_passes = Vec::from_iter(Runs::in_focus(preset, &preset.focus.passes_models));
    // Networks differ severalfold in how much a seed moves them.
    let borrowed = borrowed_noise(preset, ledger)?;
    let noise = |runs: Runs<'_>| match preset.is_focused(runs.setting) && preset.focus.seeds > 1 {
        true => noise_of(&[runs], ledger),
        false => borrowed,
    };
    let mut parts = Vec::new();
    let mut part =
        |claim, text: &str, settings: &[Runs<'_>], find: &dyn Fn(Runs<'_>) -> Finding| {
            parts.push((
                claim,
                text.to_owned(),
                settings
                    .iter()
                    .map(|&runs| (runs.setting.name(), find(runs)))
                    .collect(),
            ));
        };
    let baseline = |runs: Runs<'_>| over_seeds(runs, &runs.baseline(), ledger);
    let vwci = |runs: Runs<'_>| over_seeds(runs, &runs.vwci(), ledger);
    let control = |runs: Runs<'_>| over_seeds(runs, &runs.control(), ledger);
    let ci = |runs: Runs<'_>| figures::of(&ledger.all(&runs.ci()));
    let named = [
        (ACCURACY, "accuracy"),
        (NLL, "NLL"),
        (BRIER, "Brier"),
        (ECE, "ECE"),
    ];

    for (index, text) in [
        "The half of the rows with more variance is less accurate",
        "There the baseline's confidence is above its accuracy",
    ]
    .into_iter()
    .enumerate()
    {
        part("1", text, &focus, &|runs| {
            Some(by_variance(runs, ledger)?[index].clone())
        });
    }
    for (figure, name) in named {
        part(
            "2",
            &format!("VWCI beats the baseline on {name}"),
            &everywhere,
            &|runs| noise(runs).beats(figure, &vwci(runs), &baseline(runs)),
        );
    }
    for (figure, name) in [named[1], named[3]] {
        let text = format!("VWCI's {name} is about as good as the best β's");
        part("3", &text, &everywhere, &|runs| {
            noise(runs).matches(figure, &vwci(runs), &[figures::oracle(&ci(runs))])
        });
    }
    part("3", "CI's ECE depends on β", &everywhere, &|runs| {
        noise(runs).varies(&ci(runs))
    });
    for rule in RULES {
        part(
            "4",
            &format!("ECE depends on T, with {rule} α"),
            &with_passes,
            &|runs| {
                let all = Vec::from_iter(
                    preset
                        .focus
                        .passes
                        .iter()
                        .map(|&passes| runs.with_passes(passes, rule)),
                );
                noise(runs).varies(&figures::of(&ledger.all(&all)))
            },
        );
    }
    part(
        "5",
        "A quarter more epochs of VWCI lower the baseline's ECE",
        &focus,
        &|runs| {
            noise(runs).beats(
                ECE,
                &once(&runs.fine_tuned(QUARTER), ledger),
                &once(&runs.baseline(), ledger),
            )
        },
    );
    part(
        "6",
        "ECE is lower without a temperature from the training rows",
        &everywhere,
        &|runs| {
            noise(runs).beats(
                ECE,
                &once(&runs.baseline(), ledger),
                &scaled(&runs.baseline(), ledger),
            )
        },
    );
    part(
        "6",
        "Accuracy is higher with no rows held out",
        &everywhere,
        &|runs| noise(runs).beats(ACCURACY, &baseline(runs), &scaled(&runs.held_out(), ledger)),
    );
    part(
        "6",
        "A held-out temperature beats VWCI on ECE",
        &everywhere,
        &|runs| noise(runs).beats(ECE, &scaled(&runs.held_out(), ledger), &vwci(runs)),
    );
    for (figure, name) in [named[0], named[1], named[3]] {
        part(
            OURS,
            &format!("VWCI beats the control on {name}"),
            &everywhere,
            &|runs| noise(runs).beats(figure, &vwci(runs), &control(runs)),
        );
    }
    Ok(parts)
}

/// How often each answer was given, and where it was no.
fn tally(findings: &[&(String, Finding)]) -> String {
    let with = |answer| {
        let found = findings
            .iter()
            .filter(|(_, found)| found.as_ref().is_some_and(|found| found.0 == answer));
        Vec::from_iter(found.map(|(setting, _)| setting.as_str()))
    };
    let counts = [Answer::Yes, Answer::Unclear, Answer::No].map(|answer| match with(answer) {
        settings if settings.is_empty() => None,
        settings if answer == Answer::No => Some(format!("no for {}", settings.join(", "))),
        settings => Some(format!("{} {answer}", settings.len())),
    });
    Vec::from_iter(counts.into_iter().flatten()).join("; ")
}

/// Each part's figures in the settings in focus, and its answers in the rest.
fn evidence(parts: &[Part], focus: &[String]) -> Table {
    let headings = ["Claim", "Part"]
        .into_iter()
        .chain(focus.iter().map(String::as_str));
    let mut table = Table::of_figures(&Vec::from_iter(headings.chain(["Other settings"])), &[]);
    for (claim, text, findings) in parts {
        let cell = |name: &String| {
            let (answer, figures) = findings.iter().find(|found| found.0 == *name)?.1.as_ref()?;
            Some(format!("{answer}: {figures}"))
        };
        let others = Vec::from_iter(findings.iter().filter(|found| !focus.contains(&found.0)));
        let cells = focus.iter().map(|name| cell(name).unwrap_or_default());
        table.row(
            [claim.to_string(), text.clone()]
                .into_iter()
                .chain(cells)
                .chain([tally(&others)]),
        );
    }
    table
}

/// The verdict on `claim`, with the number of settings in which all its parts could be judged.
fn verdict(claim: &str, parts: &[Part]) -> String {
    let parts = Vec::from_iter(parts.iter().filter(|part| claim.starts_with(part.0)));
    let answers =
        |part: &&Part| Vec::from_iter(part.2.iter().filter_map(|found| Some(found.1.as_ref()?.0)));
    let by_part = Vec::from_iter(parts.iter().map(answers));
    match by_part.iter().map(Vec::len).min() {
        None | Some(0) => "not run".to_owned(),
        Some(judged) => {
            let verdict = Answer::verdict(&by_part.concat());
            format!("{verdict} (judged in {judged} of {})", parts[0].2.len())
        }
    }
}

/// The verdicts alone, in a column for each scale.
pub fn digest(scales: &[(&Preset, &Ledger)]) -> Result<Document> {
    let judged = scales
        .iter()
        .map(|&(preset, ledger)| Ok((preset, parts(preset, ledger)?)));
    Ok(verdicts(&judged.collect::<Result<Vec<_>>>()?))
}

fn verdicts(scales: &[(&Preset, Vec<Part>)]) -> Document {
    let titles = scales.iter().map(|(preset, _)| preset.title.as_str());
    let mut table = Table::of_figures(&Vec::from_iter(["Claim"].into_iter().chain(titles)), &[]);
    for claim in CLAIMS {
        let verdicts = scales.iter().map(|(_, parts)| verdict(claim, parts));
        table.row([claim.to_owned()].into_iter().chain(verdicts));
    }
    let mut document = Document::default();
    document.heading("The authors' claims");
    document.text(
        "A claim holds if every part of it does in every setting judged, and doesn't if any clearly goes the other way. \
         A verdict speaks only for the scale of its runs. A setting is judged once every part has its runs. \
         VWCI has the rule `hellinger` here, except that claim 4 is judged under `normalized` and `raw`.",
    );
    document.table(table);
    for (preset, _) in scales {
        if let Some(name) = &preset.seed_noise_from {
            document.text(format!(
                "The column \"{}\" has one seed, so it takes the spread over seeds from the preset `{name}`.",
                preset.title
            ));
        }
    }
    document
}

pub fn study(preset: &Preset, ledger: &Ledger) -> Result<Document> {
    let focus = Vec::from_iter(Runs::in_focus(preset, &preset.focus.models));
    let names = Vec::from_iter(focus.iter().map(|runs| runs.setting.name()));
    let parts = parts(preset, ledger)?;
    let evidence = evidence(&parts, &names);
    let mut document = verdicts(&[(preset, parts)]);
    document.table(evidence);
    let [accuracy, ece, _, nll, brier] =
        figures::cells(&borrowed_noise(preset, ledger)?.0, &[None; 5]);
    document.text(format!(
        "A difference is clear at {CLEAR} standard errors, and a range at {CLEAR_RANGE} standard deviations. Claim 1 takes \
         them from the number of rows. The others take the setting's standard deviation over seeds, pooled over its methods. \
         A setting with one seed borrows that of those with several: {accuracy} points of accuracy, {ece} of ECE, {nll} of NLL and {brier} of Brier. \
         About as good means at most {ECE_MARGIN} more ECE, or {}% more NLL.",
        100.0 * NLL_MARGIN
    ));
    document.append(repeats::in_pytorch(ledger));
    Ok(document)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reproduce::preset::tests::EXAMPLE;
    use crate::reproduce::record::{Measured, Record};
    use crate::reproduce::run::Run;

    #[test]
    fn one_no_outside_the_focus_is_named_and_decides() {
        let answers = [Some(Answer::Yes), Some(Answer::Yes), Some(Answer::No), None];
        let findings = ["a", "b", "c", "d"]
            .into_iter()
            .zip(answers)
            .map(|(name, answer)| {
                (
                    name.to_owned(),
                    answer.map(|answer| (answer, "2 against 1".to_owned())),
                )
            });
        let parts = [("2", "Better".to_owned(), findings.collect())];
        let shown = evidence(&parts, &["a".to_owned()]).to_markdown();
        assert!(
            shown.contains("| yes: 2 against 1 | 1 yes; no for c |"),
            "{shown}"
        );
        assert_eq!(
            verdict(CLAIMS[1], &parts),
            "doesn't hold (judged in 3 of 4)"
        );
        assert_eq!(verdict(CLAIMS[2], &parts), "not run");
    }

    #[test]
    fn one_seed_is_judged_only_with_borrowed_noise() {
        let judged = |keys: &str, tuned_ece: f64| {
            let text = EXAMPLE.replace("seeds = 3", "seeds = 1");
            let preset = Preset::parse(&format!("{keys}\n{text}"))?;
            let make = |run: &Run| {
                let ece = if run.name.contains("then") {
                    tuned_ece
                } else {
                    0.5
                };
                let test = Measured {
                    ece,
                    ..Measured::default()
                };
                Record {
                    test,
                    ..Record::default()
                }
            };
            let ledger = Ledger::invented(|ledger| parts(&preset, ledger), make);
            anyhow::Ok(verdict(CLAIMS[4], &parts(&preset, &ledger)?))
        };
        let borrowing = "seed-noise-from = 'cpu'";
        assert_eq!(judged("", 0.1).unwrap(), "can't tell (judged in 1 of 1)");
        assert_eq!(judged(borrowing, 0.1).unwrap(), "holds (judged in 1 of 1)");
        assert_eq!(
            judged(borrowing, 0.499).unwrap(),
            "can't tell (judged in 1 of 1)"
        );
        let error = judged("seed-noise-from = 'cpus'", 0.1).unwrap_err();
        assert!(format!("{error:#}").contains("no preset cpus"), "{error:#}");
        let error = judged("seed-noise-from = 'quick'", 0.1).unwrap_err();
        assert!(error.to_string().contains("several seeds"), "{error}");
    }
}
