//! Each step's loss, accuracy and α, which stay on the device until they are asked for.

use candle_core::{DType, Device, Tensor};
use vwci_loss::Objective;

use crate::Result;

/// Reading makes the host wait for the device, and the device then wait for the host.
const STEPS_PER_READ: usize = 50;

#[derive(Clone, Copy, Debug)]
pub(crate) struct StepMetrics {
    pub loss: f64,
    /// Of the first pass.
    pub accuracy: f64,
    pub mean_alpha: Option<f64>,
}

/// The figures of the steps since the last [`PendingMetrics::read`].
pub(crate) struct PendingMetrics {
    on_device: bool,
    known: Vec<StepMetrics>,
    /// For each step, the loss, the accuracy and any α.
    unread: Vec<Tensor>,
    read_before: bool,
}

impl PendingMetrics {
    pub fn new(on_device: bool) -> Self {
        Self {
            on_device,
            known: Vec::new(),
            unread: Vec::new(),
            read_before: false,
        }
    }

    /// Notes a step's figures, and gives its loss's gradient by the logits.
    pub fn evaluate(
        &mut self,
        objective: &dyn Objective,
        logits: &Tensor,
        labels: &[u32],
    ) -> Result<Tensor> {
        let predicted = logits.get(0)?.argmax(1)?;
        let on_host = Tensor::new(labels, &Device::Cpu)?;
        if self.on_device {
            let evaluation = objective.evaluate_on_device(logits, &on_host)?;
            let right = predicted.eq(&on_host.to_device(logits.device())?)?;
            let mut figures = vec![evaluation.loss, right.to_dtype(DType::F32)?.mean_all()?];
            figures.extend(evaluation.mean_alpha);
            self.unread.push(Tensor::stack(&figures, 0)?);
            return Ok(evaluation.gradient);
        }
        let evaluation = objective.evaluate(logits, &on_host)?;
        let predicted: Vec<u32> = predicted.to_vec1()?;
        let right = predicted.iter().zip(labels).filter(|(a, b)| a == b).count();
        self.known.push(StepMetrics {
            loss: evaluation.loss,
            accuracy: right as f64 / labels.len() as f64,
            mean_alpha: evaluation.mean_alpha,
        });
        Ok(evaluation.gradient)
    }

    /// Whether reading costs nothing, or is worth its cost: after the first step and at intervals.
    pub fn are_due(&self) -> bool {
        !self.on_device || !self.read_before || self.unread.len() >= STEPS_PER_READ
    }

    /// Takes the figures, oldest first. It waits for all the work that the device has been given.
    pub fn read(&mut self) -> Result<Vec<StepMetrics>> {
        if !self.unread.is_empty() {
            let rows = Tensor::stack(&self.unread, 0)?.to_vec2::<f32>()?;
            self.known.extend(rows.iter().map(|row| StepMetrics {
                loss: row[0].into(),
                accuracy: row[1].into(),
                mean_alpha: row.get(2).map(|&alpha| alpha.into()),
            }));
            self.unread.clear();
            self.read_before = true;
        }
        Ok(std::mem::take(&mut self.known))
    }
}

#[cfg(test)]
mod tests {
    use vwci_loss::CrossEntropy;

    use super::*;

    #[test]
    fn a_device_is_read_after_the_first_step_and_then_at_intervals() {
        let mut figures = PendingMetrics::new(true);
        let mut reads = Vec::new();
        let mut all = Vec::new();
        for step in 0..120 {
            // The first row is right, and its loss of ln(1 + e^−step) soon vanishes.
            let logits = Tensor::new(&[[[step as f32, 0.], [1., 0.]]], &Device::Cpu).unwrap();
            figures
                .evaluate(&CrossEntropy::new(), &logits, &[0, 1])
                .unwrap();
            if figures.are_due() {
                reads.push(step);
                all.extend(figures.read().unwrap());
            }
        }
        assert_eq!(reads, [0, 50, 100]);
        all.extend(figures.read().unwrap());
        assert_eq!(all.len(), 120);
        for (step, found) in all.iter().enumerate().skip(1) {
            let loss = ((-(step as f64)).exp().ln_1p() + 1f64.exp().ln_1p()) / 2.0;
            assert!((found.loss - loss).abs() < 1e-6, "{step}: {found:?}");
            assert_eq!((found.accuracy, found.mean_alpha), (0.5, None));
        }
    }
}
