//! The default rule for α, which is ours. [`GuidedVwci`](crate::GuidedVwci) runs it in a candle loop.

use std::collections::{BTreeMap, HashMap};

use candle_core::{DType, Device, Tensor};

use crate::error::share;
use crate::pulled::{Pulled, Weighing};
use crate::{Error, Objective, Result, running_mean, terms};

/// The weights join the teacher once in so many steps.
const STEPS_PER_JOIN: usize = 8;
/// How far one step moves the training accuracy, and one measurement the gap.
const ACCURACY_RATE: f64 = 0.05;
const GAP_RATE: f64 = 0.5;
/// At a smaller gap the network still learns from its labels, and a pull would cost accuracy.
const LEAST_GAP: f64 = 0.6;
/// Training sees so many rows for each held-out row that is predicted, and takes at least so many steps.
const ROWS_PER_HELD_OUT_ROW: usize = 8;
const FEWEST_STEPS_PER_STEER: usize = 16;

const COUNTERS: &str = "loss.counters";
const TEACHER: &str = "loss.teacher.";
const TEACHER_MASS: &str = "loss.teacher_mass";

/// The whole state of the rule `guided`: VWCI that pulls each row towards a teacher, as far as the
/// network memorises and the row's passes disagree.
///
/// - The *gap* is the share of the held-out error rate that the training rows lack.
/// - The *level* is 0 until the gap reaches 0.6, and then its square.
/// - The *teacher* is the network with a mean of its weights so far, in which each counts (gap × (1 − gap))³.
/// - A row's α is the level times its passes' Hellinger distance over the batch's mean distance, up to 1.
///
/// This type is for a trainer. In each step, call [`follow`](Self::follow), then
/// [`objective`](Self::objective), and [`steer`](Self::steer) when it [is due](Self::is_due).
#[derive(Debug)]
pub struct Guide {
    held_out_rows: usize,
    is_flat: bool,
    teacher: Vec<Tensor>,
    /// How much all the weights that have joined the teacher count.
    teacher_mass: f32,
    /// A scalar that stays on the logits' device, so that no step waits for a GPU.
    accuracy: Tensor,
    gap: f64,
    steps: usize,
    /// The steps and the rows since it was last steered.
    unsteered: [usize; 2],
}

impl Guide {
    /// For a network that is not trained on so many held-out rows. A hundred or more will do.
    pub fn new(held_out_rows: usize) -> Result<Self> {
        if held_out_rows == 0 {
            return Err(Error::Setting {
                name: "the number of held-out rows",
                found: 0.0,
                expected: "at least 1",
            });
        }
        Ok(Self {
            held_out_rows,
            is_flat: false,
            teacher: Vec::new(),
            teacher_mass: 0.0,
            accuracy: Tensor::new(0f32, &Device::Cpu)?,
            gap: 0.0,
            steps: 0,
            unsteered: [0; 2],
        })
    }

    /// Gives every row the level as its α: the control that shows what the variance adds.
    #[must_use]
    pub fn flat(self) -> Self {
        Self {
            is_flat: true,
            ..self
        }
    }

    /// Starts from this gap, from 0 to 1, and not from 0.
    pub fn with_gap(self, gap: f64) -> Result<Self> {
        let gap = share("the gap", gap)?;
        Ok(Self { gap, ..self })
    }

    /// The mean α that it aims for, from 0 to 1.
    pub fn level(&self) -> f64 {
        if self.gap < LEAST_GAP {
            return 0.0;
        }
        self.gap.powi(2)
    }

    /// The teacher's weights, in the order that [`follow`](Self::follow) was given them.
    pub fn teacher(&self) -> &[Tensor] {
        &self.teacher
    }

    /// Begins a step with the network's `weights`, and says whether the teacher has changed.
    pub fn follow(&mut self, weights: &[Tensor]) -> Result<bool> {
        if !self.steps.is_multiple_of(STEPS_PER_JOIN) {
            return Ok(false);
        }
        // Weights at a small gap have yet to learn, and those at a large one only repeat the labels.
        let mass = (self.gap * (1.0 - self.gap)).powi(3) as f32;
        let is_first = self.teacher_mass == 0.0;
        self.teacher_mass += mass;
        if is_first {
            let copies = weights
                .iter()
                .map(|weights| weights.detach().force_contiguous());
            self.teacher = copies.collect::<candle_core::Result<_>>()?;
        } else {
            let share = f64::from(mass / self.teacher_mass);
            for (mean, weights) in self.teacher.iter_mut().zip(weights) {
                *mean = mean.to_device(weights.device())?;
                running_mean::join(mean, &weights.detach(), share)?;
            }
        }
        Ok(true)
    }

    /// The objective of a step with these `passes × rows × classes` logits. `taught` holds the teacher's
    /// `rows × classes` logits for the same inputs, which aren't needed while the [level](Self::level) is 0.
    ///
    /// It refuses to go on if it was due to be steered, and wasn't.
    pub fn objective(
        &mut self,
        logits: &Tensor,
        labels: &Tensor,
        taught: Option<&Tensor>,
    ) -> Result<impl Objective + use<>> {
        if self.is_due() {
            return Err(Error::Unguided("it was due to be steered by held-out rows"));
        }
        let mean = terms::log_probabilities(&logits.detach())?.exp()?.mean(0)?;
        let targets = match taught {
            Some(taught) => terms::log_probabilities(&taught.detach().unsqueeze(0)?)?
                .exp()?
                .squeeze(0)?,
            None if self.level() == 0.0 => mean.clone(),
            None => return Err(Error::Unguided("it needs the teacher's logits")),
        };
        let (accuracy, is_finite) = accuracy(&mean, labels)?;
        let before = self.accuracy.to_device(logits.device())?;
        let change = (((accuracy - &before)? * is_finite)? * ACCURACY_RATE)?;
        self.accuracy = (before + change)?;
        self.steps += 1;
        self.unsteered[0] += 1;
        self.unsteered[1] += labels.elem_count();

        let level = self.level();
        Ok(Pulled {
            weighing: if self.is_flat {
                Weighing::Flat(level)
            } else {
                Weighing::Relative(level)
            },
            targets: Some(targets),
        })
    }

    /// Whether it must be [steered](Self::steer) before the next step.
    pub fn is_due(&self) -> bool {
        let [steps, rows] = self.unsteered;
        steps >= FEWEST_STEPS_PER_STEER && rows >= ROWS_PER_HELD_OUT_ROW * self.held_out_rows
    }

    /// Measures the gap by the held-out rows' `rows × classes` logits, from one pass with the masks off. A
    /// NaN among them changes nothing.
    pub fn steer(&mut self, logits: &Tensor, labels: &Tensor) -> Result<()> {
        let probabilities = terms::log_probabilities(&logits.detach().unsqueeze(0)?)?.exp()?;
        let (held_out, is_finite) = accuracy(&probabilities.squeeze(0)?, labels)?;
        self.unsteered = [0; 2];
        if is_finite.to_scalar::<f32>()? > 0.0 {
            let held_out = f64::from(held_out.to_scalar::<f32>()?);
            let trained = f64::from(self.accuracy.to_scalar::<f32>()?);
            let gap = ((trained - held_out) / (1.001 - held_out)).max(0.0);
            // In f32, as a checkpoint holds it.
            self.gap = f64::from((self.gap + GAP_RATE * (gap - self.gap)) as f32);
        }
        Ok(())
    }

    /// All that a checkpoint must hold of it. The names begin with `loss.`, and later steps change the tensors.
    pub fn state(&self) -> Result<BTreeMap<String, Tensor>> {
        let mut counters = vec![self.accuracy.to_scalar::<f32>()?, self.gap as f32];
        // In halves, which f32 holds exactly.
        for count in [self.steps, self.unsteered[0], self.unsteered[1]] {
            counters.extend([(count >> 20) as f32, (count & 0xf_ffff) as f32]);
        }
        let mass = Tensor::new(&[self.teacher_mass], &Device::Cpu)?;
        let mut state = BTreeMap::from([
            (COUNTERS.to_owned(), Tensor::new(counters, &Device::Cpu)?),
            (TEACHER_MASS.to_owned(), mass),
        ]);
        for (place, weights) in self.teacher.iter().enumerate() {
            state.insert(format!("{TEACHER}{place}"), weights.clone());
        }
        Ok(state)
    }

    /// Takes what [`state`](Self::state) gave out of a checkpoint's `tensors`.
    pub fn restore(&mut self, tensors: &mut HashMap<String, Tensor>) -> Result<()> {
        let counters = tensors
            .remove(COUNTERS)
            .map(|counters| counters.to_vec1::<f32>());
        let counters = counters.transpose()?.unwrap_or_default();
        let Ok([accuracy, gap, counts @ ..]) = <[f32; 8]>::try_from(counters) else {
            return Err(Error::Unguided("the checkpoint lacks its state"));
        };
        let count =
            |place: usize| (counts[2 * place] as usize) << 20 | counts[2 * place + 1] as usize;
        self.accuracy = Tensor::new(accuracy, &Device::Cpu)?;
        self.gap = gap.into();
        self.steps = count(0);
        self.unsteered = [count(1), count(2)];
        // Without a mass, the teacher begins again at the next join.
        self.teacher_mass = match tensors.remove(TEACHER_MASS) {
            Some(mass) => mass.sum_all()?.to_scalar()?,
            None => 0.0,
        };
        self.teacher.clear();
        while let Some(weights) = tensors.remove(&format!("{TEACHER}{}", self.teacher.len())) {
            self.teacher.push(weights.force_contiguous()?);
        }
        Ok(())
    }
}

/// Scalars for `rows × classes` probabilities: the share that are right, and 1 if none is NaN or else 0.
fn accuracy(probabilities: &Tensor, labels: &Tensor) -> Result<(Tensor, Tensor)> {
    let (rows, classes) = probabilities.dims2()?;
    let labels = Tensor::new(
        terms::checked_labels(labels, rows, classes)?,
        probabilities.device(),
    )?;
    let right = probabilities.argmax(1)?.eq(&labels)?.to_dtype(DType::F32)?;
    let is_finite = probabilities.sum_all()?.ge(0.0)?.to_dtype(DType::F32)?;
    Ok((right.mean_all()?, is_finite))
}
