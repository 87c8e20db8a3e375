//! The kinds of linear head, on rows of a few hundred features.

use candle_core::{Device, Tensor};
use vwci_loss::{AlphaRule, CrossEntropy, Objective, Vwci};

use crate::Result;
use crate::matrix::{Matrix, add_scaled, product, residuals, square};

/// What [`fit_each`] gives, in order.
pub(super) const KINDS: [&str; 4] = [
    "linear discriminant",
    "shrunken discriminant",
    "logistic regression",
    "VWCI",
];

/// What is added to the covariance within classes, in units of a feature's variance. Many rows for each
/// class suit the first, and few the second.
const RIDGES: [f32; 2] = [0.3, 5.0];
/// The same for a [quick](Head::quick) head, on far fewer features.
const QUICK_RIDGE: f32 = 0.05;
/// The same for the whitening that lets descent converge in few steps.
const WHITENING_RIDGE: f32 = 1.0;
const DROPOUT: f32 = 0.3;
const PASSES: usize = 5;
const BATCH: usize = 64;
const EPOCHS: usize = 10;
const STEPS: [usize; 2] = [100, 2000];
const MOMENTUM: f32 = 0.9;
/// For rows of length 1. With fewer classes than this, the loss curves more, so their number is the rate.
const RATE: usize = 20;
/// The bias learns as the weight of a constant feature of this square would.
const BIAS_RATE: f32 = 0.01;

#[derive(Clone)]
pub(crate) struct Head {
    /// features × classes.
    pub weight: Matrix,
    pub bias: Vec<f32>,
}

impl Head {
    pub fn zeros(features: usize, classes: usize) -> Self {
        Self {
            weight: Matrix::zeros(features, classes),
            bias: vec![0.0; classes],
        }
    }

    /// One linear discriminant, where a rough head will do.
    pub fn quick(rows: &Matrix, labels: &[u32], classes: usize) -> Result<Self> {
        let variance = rows.mean_square().max(f32::EPSILON) / rows.width as f32;
        let (means, covariance) = moments(rows, labels, classes);
        discriminant(&means, &covariance, QUICK_RIDGE * variance)
    }

    pub fn logits(&self, rows: &Matrix) -> Matrix {
        let mut logits = product(rows.view(), self.weight.view());
        logits
            .rows_mut()
            .for_each(|row| add_scaled(row, 1.0, &self.bias));
        logits
    }

    pub fn add_scaled(&mut self, factor: f32, other: &Self) {
        add_scaled(&mut self.weight.values, factor, &other.weight.values);
        add_scaled(&mut self.bias, factor, &other.bias);
    }

    /// The same head on rows that have not yet been multiplied by `map`.
    pub fn after(self, map: &Matrix) -> Self {
        Self {
            weight: product(map.view(), self.weight.view()),
            ..self
        }
    }
}

/// A head of each of the [`KINDS`]. A feature has about this `variance`.
pub(super) fn fit_each(
    rows: &Matrix,
    labels: &[u32],
    classes: usize,
    variance: f32,
) -> Result<[Head; 4]> {
    let (means, covariance) = moments(rows, labels, classes);
    let whitener = covariance.whitener(WHITENING_RIDGE * variance)?;
    let whitened = product(rows.view(), whitener.view());
    let factor = whitened.mean_square().max(f32::EPSILON).sqrt().recip();
    let whitened = whitened.scaled(factor);
    let whitener = whitener.scaled(factor);
    let descended = |objective: &dyn Objective, passes| {
        Ok::<_, crate::Error>(
            descend(&whitened, labels, classes, objective, passes)?.after(&whitener),
        )
    };
    Ok([
        discriminant(&means, &covariance, RIDGES[0] * variance)?,
        discriminant(&means, &covariance, RIDGES[1] * variance)?,
        descended(&CrossEntropy::new(), 1)?,
        descended(&Vwci::new(AlphaRule::Hellinger), PASSES)?,
    ])
}

/// Each class's mean, and the covariance within classes.
fn moments(rows: &Matrix, labels: &[u32], classes: usize) -> (Matrix, Matrix) {
    let (means, residuals) = residuals(rows, labels, classes);
    let sums = residuals.gram();
    (means, sums.scaled(1.0 / rows.len() as f32))
}

fn discriminant(means: &Matrix, covariance: &Matrix, ridge: f32) -> Result<Head> {
    let whitener = covariance.whitener(ridge)?;
    let means = product(means.view(), whitener.view());
    Ok(Head {
        weight: product(whitener.view(), means.t()),
        bias: means.rows().map(|mean| -0.5 * square(mean)).collect(),
    })
}

/// A head knows nothing of a class that its `labels` lack, so that class gets a logit below the others' mean.
pub(crate) fn hide_absent(logits: &mut Matrix, labels: &[u32]) {
    let mut is_present = vec![false; logits.width];
    labels
        .iter()
        .for_each(|&label| is_present[label as usize] = true);
    let (present, absent): (Vec<usize>, Vec<usize>) =
        (0..logits.width).partition(|&class| is_present[class]);
    for row in logits.rows_mut().filter(|_| !absent.is_empty()) {
        let mean = present.iter().map(|&class| row[class]).sum::<f32>() / present.len() as f32;
        absent.iter().for_each(|&class| row[class] = mean - 1.0);
    }
}

/// Stochastic gradient descent with dropout on the features, at a rate that falls to 0.
fn descend(
    rows: &Matrix,
    labels: &[u32],
    classes: usize,
    objective: &dyn Objective,
    passes: usize,
) -> Result<Head> {
    let mut head = Head::zeros(rows.width, classes);
    let mut velocity = Head::zeros(rows.width, classes);
    let steps = (EPOCHS * rows.len() / BATCH).clamp(STEPS[0], STEPS[1]);
    let mut random = fastrand::Rng::with_seed(0);
    // Among a few features, none has another to stand in for it.
    let dropout = DROPOUT * (rows.width as f32 / 100.0).min(1.0);
    let least_kept = (256.0 * dropout).ceil() as u8;
    let gain = 1.0 / (1.0 - dropout);
    let mut draws = vec![0; passes * BATCH * rows.width];
    let mut inputs = Matrix::zeros(passes * BATCH, rows.width);
    for step in 0..steps {
        let batch: Vec<_> = (0..BATCH).map(|_| random.usize(..rows.len())).collect();
        random.fill(&mut draws);
        let masks = inputs.rows_mut().zip(draws.chunks(rows.width));
        for ((input, draws), &row) in masks.zip(batch.iter().cycle()) {
            drop_out(rows.row(row), draws, least_kept, gain, input);
        }
        let mut gradient = gradient(
            &head,
            &inputs,
            &batch.iter().map(|&row| labels[row]).collect::<Vec<_>>(),
            objective,
        )?;
        gradient
            .bias
            .iter_mut()
            .for_each(|value| *value *= BIAS_RATE);
        gradient.add_scaled(MOMENTUM, &velocity);
        velocity = gradient;
        head.add_scaled(
            RATE.min(classes) as f32 * (step as f32 / steps as f32 - 1.0),
            &velocity,
        );
    }
    Ok(head)
}

/// Multiplies by `gain` the values whose draw is at least `least_kept`, and the others by 0.
fn drop_out(values: &[f32], draws: &[u8], least_kept: u8, gain: f32, out: &mut [f32]) {
    pulp::Arch::new().dispatch(
        #[inline(always)]
        move || {
            for ((out, &draw), value) in out.iter_mut().zip(draws).zip(values) {
                *out = value * if draw >= least_kept { gain } else { 0.0 };
            }
        },
    );
}

/// `inputs` holds the rows of one pass after those of the last.
fn gradient(
    head: &Head,
    inputs: &Matrix,
    labels: &[u32],
    objective: &dyn Objective,
) -> Result<Head> {
    let logits = head
        .logits(inputs)
        .into_tensor()?
        .reshape(((), labels.len(), head.bias.len()))?;
    let by_logits = objective
        .evaluate(&logits, &Tensor::new(labels, &Device::Cpu)?)?
        .gradient;
    let by_logits = Matrix::of(&by_logits.flatten_to(1)?)?;
    let mut bias = vec![0.0; head.bias.len()];
    by_logits
        .rows()
        .for_each(|row| add_scaled(&mut bias, 1.0, row));
    Ok(Head {
        weight: product(inputs.t(), by_logits.view()),
        bias,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_discriminant_is_as_worked_by_hand() -> Result<()> {
        // The means are (1, 0) and (4, 2), and the covariance within classes is all ones. With a ridge
        // of 1 its inverse is [[2, −1], [−1, 2]] / 3, which maps the means to (2, −1) / 3 and (2, 0).
        let rows = Matrix {
            values: vec![0.0, -1.0, 2.0, 1.0, 3.0, 1.0, 5.0, 3.0],
            width: 2,
        };
        let [head, ..] = fit_each(&rows, &[0, 0, 1, 1], 2, RIDGES[0].recip())?;
        let want = [2.0 / 3.0, 2.0, -1.0 / 3.0, 0.0, -1.0 / 3.0, -4.0];
        for (got, want) in head.weight.values.iter().chain(&head.bias).zip(want) {
            assert!((got - want).abs() < 1e-5, "{got}, not {want}");
        }
        Ok(())
    }

    #[test]
    fn the_gradient_agrees_with_finite_differences() -> Result<()> {
        let mut random = fastrand::Rng::with_seed(1);
        let mut matrix =
            |rows, width| Matrix::from_fn(rows, width, |_, _| 2.0 * random.f32() - 1.0);
        let mut head = || Head {
            weight: matrix(4, 3),
            bias: matrix(1, 3).values,
        };
        let (head, way, inputs, labels) = (head(), head(), matrix(4, 4), [2, 0]);
        let loss = |step: f32| {
            let mut moved = head.clone();
            moved.add_scaled(step, &way);
            let logits = moved.logits(&inputs);
            let nll = |(row, label): (&[f32], u32)| {
                row.iter().map(|x| x.exp()).sum::<f32>().ln() - row[label as usize]
            };
            logits.rows().zip(labels.repeat(2)).map(nll).sum::<f32>() / 4.0
        };
        let found = gradient(&head, &inputs, &labels, &CrossEntropy::new())?;
        let flat = |head: &Head| [&head.weight.values[..], &head.bias].concat();
        let slope: f32 = flat(&found)
            .iter()
            .zip(flat(&way))
            .map(|(a, b)| a * b)
            .sum();
        let numerical = (loss(0.01) - loss(-0.01)) / 0.02;
        assert!(
            (slope - numerical).abs() < 1e-3 && slope.abs() > 0.01,
            "{slope}, {numerical}"
        );
        Ok(())
    }
}
