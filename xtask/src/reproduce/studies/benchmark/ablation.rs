//! Which parts of `vwci-plus` matter.

use toml::Value;
use vwci_report::Table;

use super::entrants::{for_the_same_time, run};
use crate::reproduce::figures::number;
use crate::reproduce::ledger::Ledger;
use crate::reproduce::preset::{Scale, Setting};
use crate::reproduce::record::Record;
use crate::reproduce::run::{Measures, Run};

/// `vwci-plus` without each of its parts, and with plain mixup for its own mixing.
fn variants(setting: Setting<'_>) -> Vec<(&'static str, Run)> {
    let quiet = |run: Run| {
        let temperature = run.measures.temperature;
        run.measuring(Measures {
            temperature,
            ..Measures::default()
        })
    };
    let plus = |key, value: Value| quiet(run(setting, "vwci-plus").with(key, value));
    let mixup = for_the_same_time(setting)
        .with("mixup", 1.0)
        .with("distortion", 1.0)
        .with("average", 0.5);
    vec![
        ("vwci-plus", run(setting, "vwci-plus")),
        ("… without repeats", plus("repeats", 1.into())),
        ("… without mixing", plus("mix", false.into())),
        ("… with labels in proportion", plus("sharpness", 1.0.into())),
        ("… without distortion", plus("distortion", 0.0.into())),
        ("… without averaging", plus("average", 0.0.into())),
        ("… with mixup 1 for its mixing", quiet(mixup)),
    ]
}

fn cells(record: &Record) -> Option<Vec<String>> {
    let scaled = record.scaled.as_ref()?;
    let temperature = scaled.temperature * record.folded_temperature.unwrap_or(1.0);
    let mut cells = vec![number(temperature, 2)];
    for rows in [scaled.fitted.as_ref()?, &scaled.test] {
        cells.extend([
            number(100.0 * rows.accuracy, 2),
            number(rows.ece, 3),
            number(rows.nll, 3),
        ]);
    }
    Some(cells)
}

pub fn table(scale: &Scale, ledger: &Ledger) -> Table {
    let mut table = Table::of_figures(
        &["Setting", "Variant"],
        &[
            "Temperature",
            "Validation: accuracy %",
            "ECE",
            "NLL",
            "Test: accuracy %",
            "ECE",
            "NLL",
        ],
    );
    for setting in scale.settings() {
        for (label, run) in variants(setting) {
            if let Some(cells) = ledger.get(&run).and_then(cells) {
                table.row([setting.name(), label.to_owned()].into_iter().chain(cells));
            }
        }
    }
    table
}
