//! Saving and restoring an unfinished run.

use std::path::Path;

use super::tensors::{self, Snapshot};
use crate::history::Progress;
use crate::step::Learner;
use crate::{Error, Result};

pub(crate) const VELOCITY: &str = "optimiser.velocity";
pub(crate) const AVERAGE: &str = "optimiser.average";

pub(crate) fn snapshot(learner: &Learner) -> Result<Snapshot> {
    let mut tensors = learner.network.tensors()?;
    tensors.insert(VELOCITY.to_owned(), learner.velocity.as_detached_tensor());
    tensors.extend(
        learner
            .average
            .clone()
            .map(|average| (AVERAGE.to_owned(), average)),
    );
    Snapshot::of(tensors)
}

pub(crate) fn restore(learner: &mut Learner, path: &Path) -> Result<Progress> {
    let (mut weights, progress) = tensors::read::<Progress>(path)?;
    let (Some(velocity), Some(progress)) = (weights.remove(VELOCITY), progress) else {
        return Err(Error::damaged(path)("it holds no training state"));
    };
    if let Some((steering, gain)) = learner.steering.as_mut().zip(progress.gain) {
        steering.objective = (steering.objective.with_gain(gain)).map_err(Error::damaged(path))?;
    }
    let average = weights
        .remove(AVERAGE)
        .map(|average| average.to_device(learner.network.device()));
    learner.average = average.transpose()?;
    learner
        .network
        .load(&weights)
        .map_err(Error::damaged(path))?;
    let velocity = velocity.to_device(learner.network.device())?;
    learner
        .velocity
        .set(&velocity)
        .map_err(Error::damaged(path))?;
    Ok(progress)
}
