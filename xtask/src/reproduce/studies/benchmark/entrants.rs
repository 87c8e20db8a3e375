//! The methods in the benchmark, and the settings that each is tuned over.

use crate::reproduce::preset::Setting;
use crate::reproduce::run::{FittedOn, Measures, Run, Source};

const PASSES: i64 = 5;
/// A run of vwci-plus in plain runs: six times the steps, and a margin for mixing and averaging.
const COST_OF_PLUS: f64 = 6.5;
const ENSEMBLE: usize = 5;
const SAMPLED_PASSES: usize = 20;

/// A method, with a run for each of the settings that it is tuned over.
pub struct Entrant {
    pub label: &'static str,
    pub candidates: Vec<Run>,
}

/// The setting's run with this loss, and all that the benchmark measures.
pub fn run(setting: Setting<'_>, loss: &str) -> Run {
    Run::new(setting, loss).of("benchmark").measuring(Measures {
        temperature: Some(FittedOn::Validation),
        strange: Some(vec![setting.unfamiliar()]),
        ..Measures::default()
    })
}

/// The cross-entropy, for as long as `vwci-plus` takes.
pub fn for_the_same_time(setting: Setting<'_>) -> Run {
    let plain = run(setting, "ce");
    let epochs = plain.integer("epochs").expect("a preset gives the epochs");
    plain.with("epochs", (COST_OF_PLUS * epochs as f64).round() as i64)
}

pub fn plus(setting: Setting<'_>) -> Entrant {
    Entrant {
        label: "vwci-plus",
        candidates: vec![run(setting, "vwci-plus")],
    }
}

/// The rivals that predict with one pass of one network.
pub fn rivals(setting: Setting<'_>) -> Vec<Entrant> {
    let one = |label, run| Entrant {
        label,
        candidates: vec![run],
    };
    let tuned = |label, loss, key, values: &[f64]| {
        let candidates = values
            .iter()
            .map(|&value| run(setting, loss).with(key, value));
        Entrant {
            label,
            candidates: candidates.collect(),
        }
    };
    let plain = || run(setting, "ce");
    vec![
        one("Cross-entropy", plain()),
        one("… for the same time", for_the_same_time(setting)),
        one("… over five passes", plain().with("passes", PASSES)),
        one(
            "… with a crop for each pass",
            plain().with("passes", PASSES).with("augment-passes", true),
        ),
        tuned(
            "Label smoothing",
            "label-smoothing",
            "smoothing",
            &[0.05, 0.1, 0.2],
        ),
        tuned(
            "Margin-based smoothing",
            "margin-smoothing",
            "margin",
            &[6.0, 10.0],
        ),
        tuned("Focal", "focal", "focal-gamma", &[1.0, 3.0]),
        one("Focal, sample-dependent", run(setting, "focal-adaptive")),
        tuned(
            "Confidence penalty",
            "confidence-penalty",
            "beta",
            &[0.1, 0.5],
        ),
        tuned("Mixup", "ce", "mixup", &[0.2, 1.0]),
        tuned("Weight averaging", "ce", "average", &[0.25, 0.5]),
        tuned("CI", "ci", "beta", &[0.1, 0.01]),
        one(
            "VWCI, normalized α",
            run(setting, "vwci").with("alpha", "normalized"),
        ),
    ]
}

/// The rivals that cost more to predict with: Monte Carlo dropout, then the ensemble.
pub fn costly(setting: Setting<'_>) -> [Entrant; 2] {
    let plain = run(setting, "ce");
    let of = |label, suffix: &str, members, passes| {
        let runs = (0..members).map(|seed| plain.reseeded(seed)).collect();
        let name = format!("{}-{suffix}", plain.name);
        Entrant {
            label,
            candidates: vec![Run {
                name,
                source: Source::Members { runs, passes },
                ..plain.clone()
            }],
        }
    };
    [
        of("Monte Carlo, 20 passes", "sampled", 1, Some(SAMPLED_PASSES)),
        of("Ensemble of five", "ensemble", ENSEMBLE, None),
    ]
}
