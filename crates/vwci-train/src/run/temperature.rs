//! Folding a temperature into the last layer, so that the stored network needs no calibrator.

use std::collections::HashMap;

use candle_core::Tensor;
use vwci_metrics::{Calibrator, Method, Predictions};
use vwci_models::{CLASSIFIER_PREFIX, Network};

use crate::event::Observer;
use crate::recipe::FEWEST_ROWS_TO_FOLD;
use crate::{Event, Result};

/// Why no temperature can be folded in, as far as is known before training.
pub(crate) fn obstacle(heads: usize, validation_rows: usize) -> Option<String> {
    if heads > 1 {
        return Some("several heads have no one last layer; use `vwci calibrate`".to_owned());
    }
    (validation_rows < FEWEST_ROWS_TO_FOLD).then(|| {
        format!(
            "that needs {FEWEST_ROWS_TO_FOLD} validation rows, and there are {validation_rows}. Without one, training on mixed images is \
             usually underconfident; add images, raise val-fraction, or choose the loss ce"
        )
    })
}

/// Fits a temperature on `held_out`, and divides the logits by it. Changes nothing if none is best.
pub(crate) fn fold(
    network: &mut Network,
    held_out: &Predictions,
    observer: &mut Observer<'_>,
) -> Result<Option<f64>> {
    let fitted = Calibrator::fit(Method::Temperature, held_out).inspect_err(|error| {
        let _ = observer(Event::NotFolding(&format!(
            "on the validation rows, {error}"
        )));
    });
    let Some(temperature) = fitted.ok().and_then(|fitted| fitted.temperature()) else {
        return Ok(None);
    };
    divide_logits(network, temperature)?;
    Ok(Some(temperature))
}

pub(crate) fn divide_logits(network: &mut Network, temperature: f64) -> Result<()> {
    let mut tensors: HashMap<_, _> = network.tensors()?.into_iter().collect();
    scale_logits(&mut tensors, 1.0 / temperature)?;
    Ok(network.load(&tensors)?)
}

/// Multiplies the logits of a network with one head and these tensors by `factor`.
pub(crate) fn scale_logits(tensors: &mut HashMap<String, Tensor>, factor: f64) -> Result<()> {
    for (name, tensor) in tensors {
        if name.starts_with(CLASSIFIER_PREFIX) {
            *tensor = (&*tensor * factor)?;
        }
    }
    Ok(())
}
