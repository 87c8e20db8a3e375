//! The runs that several of the authors' studies share.

use crate::reproduce::preset::{AUTHORS_FORM, FINE_TUNING, Preset, Scale, Setting};
use crate::reproduce::run::{FittedOn, Measures, Run};

const DEFAULT_PASSES: i64 = 5;
const HELD_OUT: f64 = 0.1;
/// The best rule for α that holds no rows out, as the authors' method holds none.
pub const RULE: &str = "hellinger";
/// The authors' length of fine-tuning, as a share of the baseline's.
pub const QUARTER: f64 = 0.25;

/// One setting's runs.
#[derive(Clone, Copy)]
pub struct Runs<'a> {
    preset: &'a Preset,
    pub setting: Setting<'a>,
}

impl<'a> Runs<'a> {
    pub fn of(preset: &'a Preset, scale: &'a Scale) -> impl Iterator<Item = Self> {
        scale
            .settings()
            .map(move |setting| Self { preset, setting })
    }

    pub fn of_tables(preset: &'a Preset) -> impl Iterator<Item = Self> {
        Self::of(preset, &preset.tables)
    }

    pub fn in_focus(preset: &'a Preset, models: &'a [String]) -> impl Iterator<Item = Self> {
        preset
            .focused(models)
            .map(move |setting| Self { preset, setting })
    }

    /// Cross-entropy with vwci's defaults.
    pub fn baseline(self) -> Run {
        Run::by_default(self.setting, "ce", "baseline").measuring(Measures {
            temperature: Some(FittedOn::Test),
            ..Measures::default()
        })
    }

    /// The default rule. This and the baseline are the only runs that aren't in the authors' form.
    pub fn vwci(self) -> Run {
        Run::by_default(self.setting, "vwci", "default-rule")
    }

    pub fn authors_baseline(self) -> Run {
        Run::new(self.setting, "ce").measuring(Measures {
            variance: self.preset.is_focused(self.setting),
            temperature: Some(FittedOn::Training),
        })
    }

    pub fn authors_vwci(self) -> Run {
        let measures = Measures {
            variance: self.preset.is_focused(self.setting),
            temperature: None,
        };
        Run::new(self.setting, "vwci")
            .with("alpha", RULE)
            .measuring(measures)
    }

    fn passes(self) -> i64 {
        self.authors_vwci()
            .integer("passes")
            .unwrap_or(DEFAULT_PASSES)
    }

    /// Cross-entropy over VWCI's passes.
    pub fn control(self) -> Run {
        Run::new(self.setting, "ce").with("passes", self.passes())
    }

    pub fn ci(self) -> Vec<Run> {
        let run = |&beta: &f64| Run::new(self.setting, "ci").with("beta", beta);
        self.preset.betas.iter().map(run).collect()
    }

    /// The baseline without a tenth of its rows, which its temperature is fitted on.
    pub fn held_out(self) -> Run {
        let measures = Measures {
            temperature: Some(FittedOn::Validation),
            ..Measures::default()
        };
        Run::new(self.setting, "ce")
            .with("val-fraction", HELD_OUT)
            .measuring(measures)
    }

    /// Those of the baseline in the authors' form.
    pub fn epochs(self) -> i64 {
        self.authors_baseline()
            .integer("epochs")
            .expect("a preset gives the epochs")
    }

    /// The baseline, and then VWCI for this share of its epochs.
    pub fn fine_tuned(self, share: f64) -> Run {
        let mut run = Run::new(self.setting, "ce-then-vwci");
        run.recipe = self.setting.recipe(&[AUTHORS_FORM, "vwci", FINE_TUNING]);
        run.recipe.insert("loss".into(), "vwci".into());
        run.parent = Some(Box::new(self.authors_baseline()));
        run.with("alpha", RULE).with(
            "epochs",
            (share * self.epochs() as f64 - 1e-9).ceil() as i64,
        )
    }

    /// VWCI with other passes or another rule.
    pub fn with_passes(self, passes: usize, rule: &str) -> Run {
        Run::new(self.setting, "vwci")
            .with("passes", passes as i64)
            .with("alpha", rule)
    }

    /// `run` with each of this setting's seeds.
    pub fn seeds(self, run: &Run) -> Vec<Run> {
        let count = if self.preset.is_focused(self.setting) {
            self.preset.focus.seeds
        } else {
            1
        };
        (0..count).map(|seed| run.clone().seed(seed)).collect()
    }
}
