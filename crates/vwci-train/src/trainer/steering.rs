//! The rules for α that have a state, which held-out rows steer.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use candle_core::Tensor;
use vwci_loss::{AlphaRule, Guide, PastPredictions, Vwci};

use super::model::Model;
use crate::recipe::{Alpha, SharedObjective};
use crate::{Recipe, Result};

/// The checkpoint's name for the rows' past predictions.
const PAST: &str = "loss.past_predictions";
/// A model needs some steps to follow a new gain on α.
const FEWEST_STEPS_PER_STEER: usize = 16;

pub(super) enum Steering {
    Guided {
        guide: Guide,
        /// Whether the model has yet to see the teacher's latest weights.
        has_new_teacher: bool,
        /// The teacher's logits for the step under way.
        taught: Option<Tensor>,
    },
    Steered {
        vwci: Vwci,
        /// What it pulls towards, unless that is the uniform distribution.
        past: Option<PastPredictions>,
        held_out_rows: usize,
    },
}

impl Steering {
    /// `None` if the recipe's rule needs no held-out rows.
    pub fn new(
        recipe: &Recipe,
        training_rows: usize,
        held_out_rows: usize,
    ) -> Result<Option<Self>> {
        Ok(match recipe.alpha_rule() {
            Some(Alpha::Guided) => Some(Self::guided(Guide::new(held_out_rows)?)),
            Some(Alpha::Flat) => Some(Self::guided(Guide::new(held_out_rows)?.flat())),
            Some(Alpha::Rule(AlphaRule::Steered)) => Some(Self::Steered {
                vwci: Vwci::new(AlphaRule::Steered),
                past: (recipe.pull() == "past").then(|| PastPredictions::new(training_rows)),
                held_out_rows,
            }),
            _ => None,
        })
    }

    pub fn guided(guide: Guide) -> Self {
        Self::Guided {
            guide,
            has_new_teacher: true,
            taught: None,
        }
    }

    /// Does what must come before the model makes its passes over `inputs`.
    pub fn begin_step(&mut self, model: &mut impl Model, inputs: &Tensor) -> Result<()> {
        if let Self::Guided {
            guide,
            has_new_teacher,
            taught,
        } = self
        {
            *has_new_teacher |= guide.follow(&model.weights()?)?;
            *taught = None;
            if guide.level() > 0.0 {
                *taught = Some(model.teacher_logits(guide.teacher(), *has_new_teacher, inputs)?);
                *has_new_teacher = false;
            }
        }
        Ok(())
    }

    /// `rows` are the batch's places in its source, where those are known.
    pub fn objective(
        &mut self,
        logits: &Tensor,
        labels: &[u32],
        rows: Option<&[usize]>,
    ) -> Result<SharedObjective> {
        Ok(match self {
            Self::Guided { guide, taught, .. } => {
                let labels = Tensor::new(labels, &candle_core::Device::Cpu)?;
                Arc::new(guide.objective(logits, &labels, taught.as_ref())?)
            }
            Self::Steered { vwci, past, .. } => match past.as_mut().zip(rows) {
                Some((past, rows)) => Arc::new(vwci.towards(past.update(rows, logits)?)),
                None => Arc::new(*vwci),
            },
        })
    }

    pub fn is_due(&self, steps_done: usize, batch: usize) -> bool {
        match self {
            Self::Guided { guide, .. } => guide.is_due(),
            // Training sees four rows for each that is predicted, which keeps the cost under a tenth.
            Self::Steered { held_out_rows, .. } => {
                steps_done.is_multiple_of((4 * held_out_rows / batch).max(FEWEST_STEPS_PER_STEER))
            }
        }
    }

    pub fn steer(&mut self, logits: &Tensor, labels: &Tensor) -> Result<()> {
        match self {
            Self::Guided { guide, .. } => guide.steer(logits, labels)?,
            Self::Steered { vwci, .. } => vwci.steer(logits, labels)?,
        }
        Ok(())
    }

    /// Adds its tensors to a checkpoint's, and gives any gain.
    pub fn save(&self, tensors: &mut BTreeMap<String, Tensor>) -> Result<Option<f64>> {
        match self {
            Self::Guided { guide, .. } => {
                tensors.extend(guide.state()?);
                Ok(None)
            }
            Self::Steered { vwci, past, .. } => {
                let sums = past.as_ref().and_then(PastPredictions::sums);
                tensors.extend(sums.map(|sums| (PAST.to_owned(), sums.clone())));
                Ok(Some(vwci.gain()))
            }
        }
    }

    /// Takes back what [`save`](Self::save) gave.
    pub fn restore(
        &mut self,
        tensors: &mut HashMap<String, Tensor>,
        gain: Option<f64>,
    ) -> vwci_loss::Result<()> {
        match self {
            Self::Guided {
                guide,
                has_new_teacher,
                ..
            } => {
                guide.restore(tensors)?;
                *has_new_teacher = true;
            }
            Self::Steered { vwci, past, .. } => {
                if let Some(sums) = tensors.remove(PAST) {
                    *past = Some(PastPredictions::from_sums(&sums)?);
                }
                *vwci = vwci.with_gain(gain.unwrap_or(1.0))?;
            }
        }
        Ok(())
    }
}

/// Leaves only the model's own tensors in a checkpoint's.
pub(crate) fn remove_rule_state(tensors: &mut HashMap<String, Tensor>) {
    tensors.retain(|name, _| !name.starts_with("loss."));
}
