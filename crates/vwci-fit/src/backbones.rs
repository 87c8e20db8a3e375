//! Finding a backbone's weights.

use std::path::PathBuf;

use vwci_data::DataDir;
use vwci_data::fetch::{Fetcher, HUB_PREFIX};
use vwci_models::Pretrained;
use vwci_run::BackboneFile;
use vwci_run::folder::{MODEL, normalization_beside, recognise, stated_normalization};

use crate::event::{Event, Observer};
use crate::{Error, Result};

/// Takes `hf:OWNER/MODEL`, which is downloaded if need be, a file, or a folder with a `model.safetensors`.
pub(crate) fn find(
    name: &str,
    data_dir: &DataDir,
    observer: &mut Observer<'_>,
) -> Result<BackboneFile> {
    checked(name, data_dir, observer).map_err(|error| match error {
        vwci_run::Error::Data(source) => Error::NoBackbone {
            name: name.into(),
            source,
        },
        other => other.into(),
    })
}

fn checked(
    name: &str,
    data_dir: &DataDir,
    observer: &mut Observer<'_>,
) -> vwci_run::Result<BackboneFile> {
    let repository = name.strip_prefix(HUB_PREFIX);
    let mut show =
        |progress: vwci_data::fetch::Progress<'_>| _ = observer.0(Event::Fetching(progress));
    let given = PathBuf::from(name);
    let path = if let Some(repository) = repository {
        Fetcher::new(data_dir).fetch_weights(repository, &mut show)?
    } else if given.is_dir() {
        given.join(MODEL)
    } else if given.exists() {
        given
    } else {
        let expected = "hf:OWNER/MODEL, or a file that exists";
        return Err(vwci_run::Error::setting("backbone", &name, expected));
    };
    // Only its configuration tells a plain ResNet from some others.
    if recognise(&path)?.is_some() {
        let stated = match repository {
            Some(repository) => stated_normalization(|file| {
                Ok(Fetcher::new(data_dir).fetch_config(repository, file, &mut show)?)
            })?,
            None => normalization_beside(&path)?,
        };
        if stated
            .is_some_and(|stated| stated.mean != Pretrained::MEAN || stated.sd != Pretrained::SD)
        {
            let problem = "a backbone must expect ImageNet's normalisation";
            return Err(vwci_run::Error::weights(&path)(problem));
        }
    }
    BackboneFile::new(name, path)
}
