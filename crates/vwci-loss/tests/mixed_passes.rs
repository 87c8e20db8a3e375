//! The loss of `vwci-plus` against plain loops and their finite differences.

use candle_core::{Device, Tensor};
use vwci_loss::{Agreement, CrossEntropy, MixedPasses, Mixture, Objective, Vwci};

const SHAPE: (usize, usize, usize) = (4, 3, 5);
const PLAIN: usize = 2;
const LABELS: [u32; 3] = [4, 0, 2];
/// For each mixed pass and row, the partner and the row's own share.
const MIXES: [[(usize, f32); 3]; 2] = [
    [(1, 0.5), (2, 0.75), (0, 1.0)],
    [(2, 0.625), (0, 0.875), (1, 0.5)],
];
const WEIGHT: f64 = 1.5;

fn scattered() -> Vec<f64> {
    Vec::from_iter((0..60).map(|index| 3.0 * (1.1 * f64::from(index)).sin()))
}

fn inputs(logits: &[f64]) -> (Tensor, Tensor) {
    let logits = Tensor::from_slice(logits, SHAPE, &Device::Cpu).unwrap();
    (logits, Tensor::new(&LABELS, &Device::Cpu).unwrap())
}

fn mixtures() -> Vec<Mixture> {
    MIXES.map(|rows| Mixture::new(rows).unwrap()).to_vec()
}

fn probability(logits: &[f64], pass: usize, row: usize, class: usize) -> f64 {
    let logits = &logits[(pass * SHAPE.1 + row) * SHAPE.2..][..SHAPE.2];
    logits[class].exp() / logits.iter().map(|logit| logit.exp()).sum::<f64>()
}

/// The mean that the passes are pulled towards comes from `held`.
fn by_loops(logits: &[f64], held: &[f64]) -> f64 {
    let (passes, rows, classes) = SHAPE;
    let mut total = 0.0;
    for (pass, row) in (0..passes * rows).map(|index| (index / rows, index % rows)) {
        let mix = pass.checked_sub(PLAIN).map(|mixed| MIXES[mixed][row]);
        let (partner, own) = mix.map_or((row, 1.0), |(partner, own)| (partner, f64::from(own)));
        let mixed = |of: &dyn Fn(usize) -> f64| own * of(row) + (1.0 - own) * of(partner);
        for class in 0..classes {
            let label = mixed(&|row| f64::from(LABELS[row] as usize == class));
            let mean = mixed(&|row| {
                (probability(held, 0, row, class) + probability(held, 1, row, class)) / 2.0
            });
            let p = probability(logits, pass, row, class);
            total += -label * p.ln() + WEIGHT * mean * (mean / p).ln();
        }
    }
    total / (passes * rows) as f64
}

fn flat(tensor: &Tensor) -> Vec<f64> {
    tensor.flatten_all().unwrap().to_vec1().unwrap()
}

#[test]
fn the_value_and_gradient_match_plain_loops() {
    let fit = MixedPasses::new(CrossEntropy::new(), mixtures());
    let plus = Agreement::new(fit, WEIGHT).unwrap().mixed(mixtures());
    let held = scattered();
    let (logits, labels) = inputs(&held);
    let on_host = plus.evaluate(&logits, &labels).unwrap();
    let on_device = plus.evaluate_on_device(&logits, &labels).unwrap();
    let in_graph = flat(&plus.loss(&logits, &labels).unwrap())[0];
    for loss in [on_host.loss, flat(&on_device.loss)[0], in_graph] {
        assert!((loss - by_loops(&held, &held)).abs() < 1e-9, "{loss}");
    }
    for gradient in [on_host.gradient, on_device.gradient] {
        for (index, got) in flat(&gradient).into_iter().enumerate() {
            let loss_at = |shift: f64| {
                let mut moved = held.clone();
                moved[index] += shift;
                by_loops(&moved, &held)
            };
            let want = (loss_at(1e-5) - loss_at(-1e-5)) / 2e-5;
            assert!((got - want).abs() < 1e-8, "{index}: {got}, not {want}");
        }
    }
}

#[test]
fn alpha_comes_from_the_plain_passes() {
    let (logits, labels) = inputs(&scattered());
    let mixed = MixedPasses::new(Vwci::default(), mixtures()).evaluate(&logits, &labels);
    let plain = Vwci::default().evaluate(&logits.narrow(0, 0, PLAIN).unwrap(), &labels);
    let [mixed, plain] = [mixed, plain].map(|found| found.unwrap().mean_alpha.unwrap());
    assert!((mixed - plain).abs() < 1e-6 && plain > 0.1);
}

#[test]
fn mixtures_that_do_not_fit_are_refused() {
    let refusal = |rows: [(usize, f32); 2]| Mixture::new(rows).unwrap_err().to_string();
    assert!(refusal([(2, 1.0), (0, 1.0)]).contains("partner is 2"));
    assert!(refusal([(1, f32::NAN), (0, 1.0)]).contains("share is NaN"));
    let (logits, labels) = inputs(&scattered());
    let too_few_rows = vec![Mixture::new([(0, 1.0)]).unwrap()];
    for mixtures in [too_few_rows, [mixtures(), mixtures()].concat()] {
        let outcome = MixedPasses::new(CrossEntropy::new(), mixtures).loss(&logits, &labels);
        assert!(
            outcome
                .unwrap_err()
                .to_string()
                .contains("4 passes of 3 rows")
        );
    }
}
