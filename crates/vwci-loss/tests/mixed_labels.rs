//! The loss of `vwci-plus` against plain loops and their finite differences.

use candle_core::{Device, Tensor};
use vwci_loss::{MixedLabels, Objective};

const SHAPE: (usize, usize, usize) = (2, 4, 5);
const LABELS: [u32; 4] = [4, 0, 2, 0];
/// Each row's partner and own share. The last row's partner is of its own class.
const MIXES: [(usize, f32); 4] = [(1, 0.5), (2, 0.75), (0, 1.0), (1, 0.625)];

fn scattered() -> Vec<f64> {
    (0..40)
        .map(|index| 3.0 * (1.1 * f64::from(index)).sin())
        .collect()
}

fn inputs(logits: &[f64]) -> (Tensor, Tensor) {
    let logits = Tensor::from_slice(logits, SHAPE, &Device::Cpu).unwrap();
    (logits, Tensor::new(&LABELS, &Device::Cpu).unwrap())
}

fn by_loops(logits: &[f64], weights: [f64; 4]) -> f64 {
    let mut total = 0.0;
    for (index, logits) in logits.chunks(SHAPE.2).enumerate() {
        let row = index % SHAPE.1;
        let log_sum = logits.iter().map(|logit| logit.exp()).sum::<f64>().ln();
        let nll = |row: usize| log_sum - logits[LABELS[row] as usize];
        total += weights[row] * nll(row) + (1.0 - weights[row]) * nll(MIXES[row].0);
    }
    total / (SHAPE.0 * SHAPE.1) as f64
}

fn flat(tensor: &Tensor) -> Vec<f64> {
    tensor.flatten_all().unwrap().to_vec1().unwrap()
}

#[test]
fn the_value_and_gradient_match_plain_loops() {
    for (sharpness, weights) in [
        (1.0, [0.5, 0.75, 1.0, 0.625]),
        (2.0, [0.5, 9.0 / 10.0, 1.0, 25.0 / 34.0]),
        (1e6, [0.5, 1.0, 1.0, 1.0]),
    ] {
        let objective = MixedLabels::new(MIXES, sharpness).unwrap();
        let (logits, labels) = inputs(&scattered());
        let found = objective.evaluate(&logits, &labels).unwrap();
        let want = by_loops(&scattered(), weights);
        assert!((found.loss - want).abs() < 1e-9, "{found:?}, not {want}");
        for (index, got) in flat(&found.gradient).into_iter().enumerate() {
            let loss_at = |shift: f64| {
                let mut moved = scattered();
                moved[index] += shift;
                by_loops(&moved, weights)
            };
            let want = (loss_at(1e-5) - loss_at(-1e-5)) / 2e-5;
            assert!((got - want).abs() < 1e-8, "{index}: {got}, not {want}");
        }
    }
}

#[test]
fn mixes_that_do_not_fit_are_refused() {
    let (logits, labels) = inputs(&scattered());
    for (rows, sharpness, want) in [
        ([(2, 1.0), (0, 1.0)], 2.0, "partner is 2"),
        ([(1, f32::NAN), (0, 1.0)], 2.0, "share is NaN"),
        ([(1, 1.0), (0, 1.0)], -1.0, "sharpness is -1"),
        ([(1, 1.0), (0, 1.0)], 2.0, "2 rows have a partner"),
    ] {
        let outcome = MixedLabels::new(rows, sharpness).and_then(|of| of.loss(&logits, &labels));
        let error = outcome.unwrap_err().to_string();
        assert!(error.contains(want), "{error}");
    }
}
