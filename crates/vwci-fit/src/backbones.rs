//! Finding a backbone's weights.

use std::path::PathBuf;

use vwci_data::DataDir;
use vwci_data::fetch::{Fetcher, HUB_PREFIX};
use vwci_run::folder::{MODEL, check_backbone, file_beside};
use vwci_run::{BackboneFile, BackbonePrecision};

use crate::event::{Event, Observer};
use crate::{Error, Result};

/// Takes `hf:OWNER/MODEL`, which is downloaded if need be, a file, or a folder with a `model.safetensors`.
pub(crate) fn find(
    name: &str,
    data_dir: &DataDir,
    precision: BackbonePrecision,
    observer: &mut Observer<'_>,
) -> Result<BackboneFile> {
    checked(name, data_dir, precision, observer).map_err(|error| match error {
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
    precision: BackbonePrecision,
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
    check_backbone(&path, |file| match repository {
        Some(repository) => Ok(Fetcher::new(data_dir).fetch_config(repository, file, &mut show)?),
        None => Ok(file_beside(&path, file)),
    })?;
    BackboneFile::new(name, path, precision)
}
