//! Finding a backbone's weights, as a run finds its first ones.

use std::ops::ControlFlow;
use std::path::PathBuf;

use vwci_data::DataDir;
use vwci_data::fetch::Fetcher;
use vwci_models::Pretrained;

use super::init::{HUB_PREFIX, Init, recognise};
use crate::folder::MODEL;
use crate::{BackboneFile, Error, Event, Result};

impl BackboneFile {
    /// Takes `hf:OWNER/MODEL`, which is downloaded if need be, a file, or a folder with a `model.safetensors`.
    pub fn find(
        name: &str,
        data_dir: &DataDir,
        mut observer: impl FnMut(Event<'_>) -> ControlFlow<()> + Send,
    ) -> Result<Self> {
        let repository = name.strip_prefix(HUB_PREFIX);
        let path = match (repository, PathBuf::from(name)) {
            (Some(repository), _) => Fetcher::new(data_dir)
                .fetch_weights(repository, |progress| {
                    _ = observer(Event::Fetching(progress))
                })?,
            (None, path) if path.is_dir() => path.join(MODEL),
            (None, path) if path.exists() => path,
            _ => {
                return Err(Error::setting(
                    "backbone",
                    &name,
                    "hf:OWNER/MODEL, or a file that exists",
                ));
            }
        };
        // Only its configuration tells a plain ResNet from some others.
        if let Some(network) = recognise(&path)? {
            let init = repository.map_or(Init::Pretrained(path.clone(), network), |name| {
                Init::Hub(name.into())
            });
            let stated = init.normalization(data_dir, &mut observer)?;
            if stated.is_some_and(|stated| {
                stated.mean != Pretrained::MEAN || stated.sd != Pretrained::SD
            }) {
                return Err(Error::weights(&path)(
                    "a backbone must expect ImageNet's normalisation",
                ));
            }
        }
        Self::new(name, path)
    }

    /// Whether it is a ResNet, which can also be fine-tuned.
    pub fn is_resnet(&self) -> bool {
        matches!(recognise(self.path()), Ok(Some(_)))
    }
}
