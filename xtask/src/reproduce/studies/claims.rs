//! A verdict on each of the authors' claims, by fixed rules.

use anyhow::Result;

use super::evidence::{Answer, CLEAR, CLEAR_RANGE, ECE_MARGIN, Finding, NLL_MARGIN, Noise};
use super::passes::RULES;
use super::runs::{QUARTER, Runs};
use super::tables::{once, over_seeds, scaled};
use crate::reproduce::document::Document;
use crate::reproduce::figures::{self, ACCURACY, BRIER, ECE, HEADINGS, NLL};
use crate::reproduce::ledger::Ledger;
use crate::reproduce::preset::Preset;
use crate::reproduce::record::Group;
use crate::table::Table;

/// The accuracy, confidence and standard error of the accuracy of some groups of rows.
fn pool(groups: &[Group]) -> (f64, f64, f64) {
    let rows: f64 = groups.iter().map(|group| group.rows as f64).sum();
    let mean = |share: fn(&Group) -> f64| {
        groups
            .iter()
            .map(|group| share(group) * group.rows as f64)
            .sum::<f64>()
            / rows
    };
    let accuracy = mean(|group| group.accuracy);
    (
        accuracy,
        mean(|group| group.confidence),
        (accuracy * (1.0 - accuracy) / rows).sqrt(),
    )
}

fn by_variance(runs: Runs<'_>, ledger: &Ledger) -> Option<[(Answer, String); 2]> {
    let groups = &ledger
        .get(&runs.baseline())?
        .sampled
        .as_ref()?
        .monte_carlo
        .by_variance;
    let (steady, unsteady) = groups.split_at(groups.len() / 2);
    let ((easy, _, easy_error), (hard, confidence, error)) = (pool(steady), pool(unsteady));
    let evidence =
        |first: f64, second: f64| format!("{:.1}% against {:.1}%", 100.0 * first, 100.0 * second);
    Some([
        (
            Answer::of(easy - hard, Some(error.hypot(easy_error))),
            evidence(hard, easy),
        ),
        (
            Answer::of(confidence - hard, Some(error)),
            evidence(confidence, hard),
        ),
    ])
}

/// A claim's number, one testable part of it, and its finding in each setting.
type Part = (&'static str, String, Vec<(String, Finding)>);

fn parts(preset: &Preset, ledger: &Ledger, noise: &Noise) -> Vec<Part> {
    let everywhere = Vec::from_iter(Runs::of_tables(preset));
    let focus = Vec::from_iter(Runs::in_focus(preset, &preset.focus.models));
    let with_passes = Vec::from_iter(Runs::in_focus(preset, &preset.focus.passes_models));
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
            &|runs| noise.beats(figure, &vwci(runs), &baseline(runs)),
        );
    }
    for (figure, name) in [named[1], named[3]] {
        let text = format!("VWCI's {name} is about as good as the best β's");
        part("3", &text, &everywhere, &|runs| {
            noise.matches(figure, &vwci(runs), &[figures::oracle(&ci(runs))])
        });
    }
    part("3", "CI's ECE depends on β", &everywhere, &|runs| {
        noise.varies(&ci(runs))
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
                noise.varies(&figures::of(&ledger.all(&all)))
            },
        );
    }
    part(
        "5",
        "A quarter more epochs of VWCI lower the baseline's ECE",
        &focus,
        &|runs| {
            noise.beats(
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
            noise.beats(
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
        &|runs| noise.beats(ACCURACY, &baseline(runs), &scaled(&runs.held_out(), ledger)),
    );
    part(
        "6",
        "A held-out temperature beats VWCI on ECE",
        &everywhere,
        &|runs| noise.beats(ECE, &scaled(&runs.held_out(), ledger), &vwci(runs)),
    );
    for (figure, name) in [named[0], named[1], named[3]] {
        part(
            "ours",
            &format!("VWCI beats the control on {name}"),
            &everywhere,
            &|runs| noise.beats(figure, &vwci(runs), &control(runs)),
        );
    }
    parts
}

pub fn study(preset: &Preset, ledger: &Ledger) -> Result<Document> {
    let seeded = Runs::in_focus(preset, &preset.focus.models).flat_map(|runs| {
        [runs.baseline(), runs.control(), runs.vwci()].map(|run| over_seeds(runs, &run, ledger))
    });
    let noise = Noise::pooled(&Vec::from_iter(seeded));
    let mut table = Table::new(&["Claim", "Part", "Setting", "Answer", "Evidence"], &[]);
    let mut verdicts = Table::new(&["Claim", "Verdict"], &["Settings judged"]);
    for claim in parts(preset, ledger, &noise).chunk_by(|a, b| a.0 == b.0) {
        let (number, mut answers) = (claim[0].0, Vec::new());
        for (_, text, findings) in claim {
            let mut labels = [number.to_owned(), text.clone()];
            for (setting, (answer, evidence)) in findings
                .iter()
                .filter_map(|(setting, found)| Some((setting, found.as_ref()?)))
            {
                answers.push(*answer);
                let cells = [
                    setting.clone(),
                    format!("{answer:?}").to_lowercase(),
                    evidence.clone(),
                ];
                table.push(std::mem::take(&mut labels).into_iter().chain(cells));
            }
        }
        let counts = claim
            .iter()
            .map(|part| part.2.iter().filter(|found| found.1.is_some()).count());
        let judged = counts.min().unwrap_or(0);
        answers.extend((judged == 0).then_some(Answer::Unclear));
        if number != "ours" {
            verdicts.push([
                number.to_owned(),
                Answer::verdict(&answers).to_owned(),
                format!("{judged} of {}", claim[0].2.len()),
            ]);
        }
    }
    let mut document = Document::default();
    document.heading("The authors' claims");
    document.text("The claims are numbered as in `docs/method.md`. One holds if every part does in every setting judged, and doesn't if any clearly goes the other way.");
    document.table(verdicts);
    document.table(table);
    let [accuracy, ece, _, nll, brier] = figures::cells(&noise.0, &[None; 5]);
    document.text(format!(
        "A difference is clear at {CLEAR} standard errors, and a range at {CLEAR_RANGE} standard deviations. Claim 1 takes \
         them from the number of rows. The others take the standard deviation over seeds, pooled over the runs that have \
         several: {accuracy} points of accuracy, {ece} of ECE, {nll} of NLL and {brier} of Brier. \
         About as good means at most {ECE_MARGIN} more ECE, or {}% more NLL.",
        100.0 * NLL_MARGIN
    ));
    document.append(in_pytorch(ledger));
    Ok(document)
}

fn in_pytorch(ledger: &Ledger) -> Document {
    let (mut document, mut table) = (
        Document::default(),
        Table::new(&["Run", "Trained by"], &HEADINGS),
    );
    for (name, [ours, theirs]) in ledger.repeated() {
        for (labels, record) in [([name, "vwci"], ours), (["", &theirs.machine], theirs)] {
            table.push(
                labels
                    .map(String::from)
                    .into_iter()
                    .chain(figures::spread(&[record.test.figures()])),
            );
        }
    }
    if !table.is_empty() {
        document.text("To rule out a fault of ours, `scripts/peer/repeat.py` repeated these runs with its own training subset, code and random draws. No others were repeated.");
        document.table(table);
    }
    document
}
