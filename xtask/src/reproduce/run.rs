//! One network to train or to reuse, and what to measure on it.

use toml::{Table, Value};

use super::preset::Setting;

/// Studies that need the same run give it the same name, and so share it.
#[derive(Clone, Debug)]
pub struct Run {
    pub name: String,
    pub recipe: Table,
    pub source: Source,
    pub measures: Measures,
}

/// Where a run's weights come from.
#[derive(Clone, Debug)]
pub enum Source {
    Scratch,
    /// More training, from this run's weights.
    After(Box<Run>),
    /// These runs' own, averaged as an ensemble, and over `passes` with the masks on.
    Members {
        runs: Vec<Run>,
        passes: Option<usize>,
    },
}

/// What is measured beyond the test figures. All of it is measured as soon as a run ends, since
/// only its figures are kept.
#[derive(Clone, Debug, Default)]
pub struct Measures {
    pub variance: bool,
    pub temperature: Option<FittedOn>,
    /// Corruptions, FGSM and these unfamiliar images.
    pub strange: Option<Vec<String>>,
    pub fgsm: bool,
}

/// The rows that a temperature is fitted on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FittedOn {
    Training,
    Validation,
}

impl Run {
    /// The setting's run with this loss.
    pub fn new(setting: Setting<'_>, loss: &str) -> Self {
        let mut recipe = setting.recipe(&[loss]);
        recipe.insert("loss".into(), loss.into());
        Self {
            name: format!("{}-{loss}", setting.name()),
            recipe,
            source: Source::Scratch,
            measures: Measures::default(),
        }
    }

    /// The same run with one more setting, which becomes part of its name.
    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        let value = value.into();
        self.name += &format!("-{key}-{}", value.to_string().trim_matches('"'));
        self.recipe.insert(key.into(), value);
        self
    }

    /// The same run with another seed. Only the first gets the further measures.
    pub fn seed(self, seed: usize) -> Self {
        match seed {
            0 => self,
            _ => Self {
                measures: Measures::default(),
                ..self.with("seed", seed as i64)
            },
        }
    }

    /// The same run with another seed, and all its measures.
    pub fn reseeded(&self, seed: usize) -> Self {
        self.clone().seed(seed).measuring(self.measures.clone())
    }

    /// The same run under a name that starts with `study`, whose recipe is not the tables'.
    pub fn of(mut self, study: &str) -> Self {
        self.name = format!("{study}-{}", self.name);
        self
    }

    /// The same run with these measures.
    pub fn measuring(self, measures: Measures) -> Self {
        Self { measures, ..self }
    }

    /// A whole-number setting.
    pub fn integer(&self, key: &str) -> Option<i64> {
        self.recipe.get(key)?.as_integer()
    }

    /// The run whose weights it goes on from.
    pub fn parent(&self) -> Option<&Self> {
        match &self.source {
            Source::After(parent) => Some(parent),
            _ => None,
        }
    }

    /// The trained runs whose folders it is measured from.
    pub fn members(&self) -> &[Self] {
        match &self.source {
            Source::Members { runs, .. } => runs,
            _ => std::slice::from_ref(self),
        }
    }
}
