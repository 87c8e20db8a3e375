//! One network to train or to reuse, and what to measure on it.

use toml::{Table, Value};

use super::preset::{AUTHORS_FORM, Setting};

/// Studies that need the same run give it the same name, and so share it.
#[derive(Clone, Debug)]
pub struct Run {
    pub name: String,
    pub recipe: Table,
    /// Whether it has a network's own masks and no averaging, in place of our defaults.
    pub in_authors_form: bool,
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
    /// Each fifth of them is scaled by a fit on the others.
    Test,
}

impl Run {
    /// The setting's run with this loss, in the authors' form.
    pub fn new(setting: Setting<'_>, loss: &str) -> Self {
        Self {
            name: format!("{}-{loss}", setting.name()),
            recipe: with_loss(setting.recipe(&[AUTHORS_FORM, loss]), loss),
            in_authors_form: true,
            parent: None,
            measures: Measures::default(),
        }
    }

    /// The setting's run with this loss and vwci's defaults, named for its `method`.
    pub fn by_default(setting: Setting<'_>, loss: &str, method: &str) -> Self {
        Self {
            name: format!("{}-{method}", setting.name()),
            recipe: with_loss(setting.recipe(&[loss]), loss),
            in_authors_form: false,
            ..Self::new(setting, loss)
        }
    }

    /// The same run with one more setting, which becomes part of its name.
    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        let value = value.into();
        self.name += &format!("-{key}-{}", value.to_string().trim_matches('"'));
        self.recipe.insert(key.into(), value);
        self
    }

    /// The same run with another seed. Only the first gets the measures that take its network.
    pub fn seed(self, seed: usize) -> Self {
        match seed {
            0 => self,
            _ => Self {
                measures: Measures {
                    variance: false,
                    temperature: self
                        .measures
                        .temperature
                        .filter(|&rows| rows == FittedOn::Test),
                },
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

fn with_loss(mut recipe: Table, loss: &str) -> Table {
    recipe.insert("loss".into(), loss.into());
    recipe
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reproduce::preset::Preset;
    use crate::reproduce::preset::tests::EXAMPLE;

    #[test]
    fn the_authors_form_can_have_a_recipe_of_its_own() {
        let text = EXAMPLE.replace("vwci.batch = 64", "authors-form.epochs = 100");
        let preset = Preset::parse(&text).unwrap();
        let setting = preset.tables.settings().next().unwrap();
        assert_eq!(Run::new(setting, "ce").integer("epochs"), Some(100));
        let baseline = Run::by_default(setting, "ce", "baseline");
        assert_eq!(baseline.integer("epochs"), Some(8));
    }
}
