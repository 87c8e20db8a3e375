//! A recipe as a run folder holds it.

use std::path::Path;

use serde::de::DeserializeOwned;
use vwci_models::Spec;
use vwci_run::folder::{MANIFEST, Manifest, Model, NetworkSettings};

use super::declarations::Recipe;
use crate::{Error, Result};

impl Recipe {
    /// Every setting that applied to the run in `folder`, which has this `manifest`.
    pub fn stored(manifest: &Manifest, folder: &Path) -> Result<Self> {
        match &manifest.model {
            Model::Network(recipe) => (recipe.clone().try_into::<Self>())
                .map_err(|error| Error::damaged(&folder.join(MANIFEST))(error.message())),
            Model::Probe(_) => Err(Error::Run(vwci_run::Error::Fitted {
                folder: folder.into(),
                what: "training to resume",
            })),
        }
    }

    /// A resolved recipe in a form that resolves to the same again, although what it leaves out has a default.
    pub(crate) fn spelt_out(mut self) -> Self {
        self.average.get_or_insert(0.0);
        self
    }

    /// Reads some of the settings as a stored run will, so that it opens as what was trained.
    pub(crate) fn read_as<T: DeserializeOwned>(&self) -> Result<T> {
        let fault = |problem: String| Error::Recipe {
            origin: "recipe".to_owned(),
            problem,
        };
        let table = toml::Table::try_from(self).map_err(|error| fault(error.to_string()))?;
        let settings = table.try_into::<T>();
        settings.map_err(|error| fault(error.message().to_owned()))
    }

    /// The network of a resolved recipe, for these classes and channels.
    pub(crate) fn spec(&self, classes: usize, channels: usize) -> Result<Spec> {
        Ok(self.read_as::<NetworkSettings>()?.spec(classes, channels)?)
    }
}
