//! Any number of files in bounded memory.

use std::path::Path;
use std::{slice, vec};

use rayon::prelude::*;

use super::members::Predictors;
use super::{Classifier, Prediction};
use crate::Result;

const FILES_AT_ONCE: usize = 64;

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
    predictors: Predictors<'a>,
    waiting: slice::Chunks<'a, P>,
    ready: vec::IntoIter<Result<Prediction>>,
}

impl<'a, P: AsRef<Path> + Sync> Stream<'a, P> {
    fn new(classifier: &'a Classifier, files: &'a [P]) -> Result<Self> {
        Ok(Self {
            classifier,
            predictors: classifier.members.predictors()?,
            waiting: files.chunks(FILES_AT_ONCE),
            ready: Vec::new().into_iter(),
        })
    }

    fn predict(&self, files: &[P]) -> Result<Vec<Result<Prediction>>> {
        let framing = &self.classifier.framing;
        let decoded = files.par_iter().map(|file| framing.read(file.as_ref()));
        let decoded: Vec<_> = decoded.collect();
        let readable: Vec<&[u8]> = decoded.iter().flatten().map(Vec::as_slice).collect();
        let predictions = (self.classifier).classify(&self.predictors, readable.concat())?;
        let mut predictions = predictions.into_iter();
        let results = decoded.into_iter().filter_map(|image| match image {
            Ok(_) => predictions.next().map(Ok),
            Err(error) => Some(Err(error.into())),
        });
        Ok(results.collect())
    }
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
