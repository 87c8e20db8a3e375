//! The images of the last run, kept for the next.

use vwci_data::{DataDir, Normalization};
use vwci_run::images::{Data, DataSettings};

use crate::event::Observer;
use crate::{Event, Result};

/// For runs that share a data folder. Decoding Tiny ImageNet takes far longer than a dry run's steps.
#[derive(Default)]
pub(crate) struct LastData(Option<(DataSettings, Option<Normalization>, Data)>);

impl LastData {
    pub(super) fn load(
        &mut self,
        settings: &DataSettings,
        data_dir: &DataDir,
        normalization: Option<Normalization>,
        observer: &mut Observer<'_>,
    ) -> Result<&Data> {
        let kept = self.0.take();
        let kept = kept.filter(|kept| kept.0 == *settings && kept.1 == normalization);
        let data = match kept {
            Some((_, _, data)) => data,
            None => Data::load(settings, data_dir, normalization.clone(), |progress| {
                observer(Event::Loading(progress))
            })?,
        };
        Ok(&self.0.insert((settings.clone(), normalization, data)).2)
    }
}
