//! Any number of files in bounded memory.

use std::path::Path;
use std::{slice, vec};

use rayon::prelude::*;

use super::members::{Members, Predictors};
use super::{Classifier, FileEmbedder, Prediction};
use crate::Result;
use crate::folder::content_key;

const FILES_AT_ONCE: usize = 64;
/// Listing a large cache would take longer than fewer photos do.
const FEWEST_CACHED: usize = 8;

impl Classifier {
    /// One result for each file, in order. Files are decoded in parallel, a few dozen at a time.
    ///
    /// A file that can't be read gives an [`Error::Data`](crate::Error::Data) in its place. Any other error is the last
    /// item.
    pub fn predict_files<'a, P: AsRef<Path> + Sync>(
        &'a self,
        files: &'a [P],
    ) -> Result<impl Iterator<Item = Result<Prediction>> + 'a> {
        Stream::new(self, files)
    }
}

struct Stream<'a, P> {
    classifier: &'a Classifier,
    source: Source<'a>,
    waiting: slice::Chunks<'a, P>,
    ready: vec::IntoIter<Result<Prediction>>,
}

enum Source<'a> {
    Pixels(Predictors<'a>),
    Cached(FileEmbedder<'a>),
}

impl<'a> Source<'a> {
    fn new(classifier: &'a Classifier, files: usize) -> Result<Self> {
        let records = classifier.run.backbones();
        // A fit of format 1 may have a tuned network besides, which has no cache.
        if let Some(data_dir) = &classifier.data_dir
            && let Members::Probe(backbones, _) = &classifier.members
            && !records.is_empty()
            && backbones.len() == records.len()
            && files >= FEWEST_CACHED
        {
            let levels = classifier.run.preprocessing().levels;
            let device = &classifier.device;
            return FileEmbedder::new(backbones, records, device, levels, data_dir)
                .map(Self::Cached);
        }
        classifier.members.predictors().map(Self::Pixels)
    }
}

impl<'a, P: AsRef<Path> + Sync> Stream<'a, P> {
    fn new(classifier: &'a Classifier, files: &'a [P]) -> Result<Self> {
        Ok(Self {
            classifier,
            source: Source::new(classifier, files.len())?,
            waiting: files.chunks(FILES_AT_ONCE),
            ready: Vec::new().into_iter(),
        })
    }

    fn predict(&mut self, files: &[P]) -> Result<Vec<Result<Prediction>>> {
        let classifier = self.classifier;
        let files = files.par_iter().map(AsRef::as_ref);
        match &mut self.source {
            Source::Pixels(predictors) => {
                let images = files.map(|file| classifier.framing.read(file)).collect();
                on_readable(images, |pixels| classifier.classify(predictors, pixels))
            }
            Source::Cached(embedder) => {
                let keyed: Vec<_> = files.map(|file| (file, content_key(file))).collect();
                let rows = embedder.features(&keyed)?;
                let width = rows.iter().flatten().next().map(Vec::len);
                on_readable(rows, |values| match width {
                    Some(width) => classifier.predict_features(&values, width),
                    None => Ok(Vec::new()),
                })
            }
        }
    }
}

/// Hands `classify` the `inputs` that could be read, one after another.
fn on_readable<T: Copy>(
    inputs: Vec<vwci_data::Result<Vec<T>>>,
    classify: impl FnOnce(Vec<T>) -> Result<Vec<Prediction>>,
) -> Result<Vec<Result<Prediction>>> {
    let readable: Vec<&[T]> = inputs.iter().flatten().map(Vec::as_slice).collect();
    let mut predictions = classify(readable.concat())?.into_iter();
    let results = inputs.into_iter().filter_map(|input| match input {
        Ok(_) => predictions.next().map(Ok),
        Err(error) => Some(Err(error.into())),
    });
    Ok(results.collect())
}

impl<P: AsRef<Path> + Sync> Iterator for Stream<'_, P> {
    type Item = Result<Prediction>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ready.len() == 0 {
            let files = self.waiting.next()?;
            match self.predict(files) {
                Ok(results) => self.ready = results.into_iter(),
                Err(error) => {
                    self.waiting = [].chunks(1);
                    return Some(Err(error));
                }
            }
        }
        self.ready.next()
    }
}
