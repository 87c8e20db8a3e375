//! One network to train or to reuse, and what to measure on it.

use toml::{Table, Value};

use super::preset::Setting;

/// Studies that need the same run give it the same name, and so share it.
#[derive(Clone, Debug)]
pub struct Run {
    pub name: String,
    pub recipe: Table,
    /// The run whose weights it goes on from.
    pub parent: Option<Box<Run>>,
    pub measures: Measures,
}

/// What is measured beyond the test figures. All of it is measured as soon as a run ends, since
/// only its figures are kept.
#[derive(Clone, Debug, Default)]
pub struct Measures {
    pub variance: bool,
    pub temperature: Option<FittedOn>,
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
            parent: None,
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
        self.parent.as_deref()
    }
}
