//! Which parts of `vwci-plus` matter, on the validation rows.

use toml::Value;

use super::entrants::{for_the_same_time, run};
use crate::reproduce::figures::number;
use crate::reproduce::ledger::Ledger;
use crate::reproduce::preset::{Scale, Setting};
use crate::reproduce::record::Record;
use crate::reproduce::run::{Measures, Run};
use crate::table::Table;

/// `vwci-plus` without each of its parts, with α, and as a recipe with none of its loss.
fn variants(setting: Setting<'_>) -> Vec<(&'static str, Run)> {
    let quiet = |run: Run| {
        let temperature = run.measures.temperature;
        run.measuring(Measures {
            temperature,
            ..Measures::default()
        })
    };
    let plus = |key, value: Value| quiet(run(setting, "vwci-plus").with(key, value));
    let with_recipe = |run: Run| quiet(run.with("distortion", 1.0).with("average", 0.5));
    let with_alpha = run(setting, "vwci")
        .with("augment-passes", true)
        .with("mixed-passes", 3)
        .with("agreement", 1.0);
    vec![
        ("vwci-plus", run(setting, "vwci-plus")),
        ("… without agreement", plus("agreement", 0.0.into())),
        ("… without mixed passes", plus("mixed-passes", 0.into())),
        ("… without distortion", plus("distortion", 0.0.into())),
        ("… without averaging", plus("average", 0.0.into())),
        ("… with α on the plain passes", with_recipe(with_alpha)),
        (
            "Mixup 1 for the same time, with distortion and averaging",
            with_recipe(for_the_same_time(setting).with("mixup", 1.0)),
        ),
    ]
}

fn cells(record: &Record) -> Option<[String; 4]> {
    let scaled = record.scaled.as_ref()?;
    let fitted = scaled.fitted.as_ref()?;
    let temperature = scaled.temperature * record.folded_temperature.unwrap_or(1.0);
    Some([
        number(100.0 * fitted.accuracy, 2),
        number(fitted.ece, 3),
        number(fitted.nll, 3),
        number(temperature, 2),
    ])
}

/// For the networks on the scale's first data set.
pub fn table(scale: &Scale, ledger: &Ledger) -> Table {
    let mut table = Table::new(
        &["Setting", "Variant"],
        &["Accuracy %", "Scaled: ECE", "NLL", "Temperature"],
    );
    let first = scale.settings().next().map(|setting| setting.dataset);
    for setting in scale
        .settings()
        .filter(|setting| Some(setting.dataset) == first)
    {
        for (label, run) in variants(setting) {
            if let Some(cells) = ledger.get(&run).and_then(cells) {
                table.push([setting.name(), label.to_owned()].into_iter().chain(cells));
            }
        }
    }
    table
}
