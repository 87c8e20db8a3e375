//! Both forms of every loss, against PyTorch's values and against finite differences.

use candle_core::{DType, Device, Tensor};
use serde_json::Value;
use vwci_loss::{
    AlphaRule, ConfidenceIntegrated, ConfidencePenalty, CrossEntropy, Focal, ImportanceWeighted,
    LabelSmoothing, MarginSmoothing, Mixup, Objective, PastPredictions, Result, Vwci,
};

/// Hides an objective's closed form, so that `evaluate` goes through autograd.
struct ByAutograd<'a>(&'a dyn Objective);

impl Objective for ByAutograd<'_> {
    fn loss(&self, logits: &Tensor, labels: &Tensor) -> Result<Tensor> {
        self.0.loss(logits, labels)
    }
}

/// Each objective, under its key in `losses.json`.
fn objectives() -> [(&'static str, Box<dyn Objective>); 5] {
    [
        ("cross_entropy", Box::new(CrossEntropy::new())),
        (
            "ci_beta_0.1",
            Box::new(ConfidenceIntegrated::new(0.1).unwrap()),
        ),
        ("importance_weighted", Box::new(ImportanceWeighted::new())),
        ("vwci_raw", Box::new(Vwci::new(AlphaRule::Raw))),
        (
            "vwci_normalized",
            Box::new(Vwci::new(AlphaRule::Normalized)),
        ),
    ]
}

fn values(tensor: &Tensor) -> Vec<f64> {
    let flat = tensor.to_dtype(DType::F64).unwrap().flatten_all();
    flat.unwrap().to_vec1().unwrap()
}

fn numbers(value: &Value) -> Vec<f64> {
    match value {
        Value::Array(items) => items.iter().flat_map(numbers).collect(),
        number => vec![number.as_f64().unwrap()],
    }
}

#[track_caller]
fn assert_close(got: &[f64], want: &[f64], tolerance: f64, what: &str) {
    assert_eq!(got.len(), want.len(), "{what}");
    for (got, want) in got.iter().zip(want) {
        let close = (got - want).abs() <= tolerance * (1.0 + want.abs());
        assert!(close, "{what}: got {got}, want {want}");
    }
}

/// The cases hold nine decimals; the closed form works in f32.
const F64: f64 = 2e-9;
const F32: f64 = 1e-6;

#[test]
fn values_and_gradients_match_pytorch() {
    let cases: Vec<Value> = serde_json::from_str(include_str!("losses.json")).unwrap();
    for case in cases {
        let logits: Vec<Vec<Vec<f64>>> = serde_json::from_value(case["logits"].clone()).unwrap();
        let labels: Vec<i64> = serde_json::from_value(case["labels"].clone()).unwrap();
        let logits = Tensor::new(logits, &Device::Cpu).unwrap();
        let labels = Tensor::new(labels, &Device::Cpu).unwrap();
        let check = |got: &[f64], key: &str, tolerance| {
            let what = format!("{} {key}", case["id"]);
            assert_close(got, &numbers(&case["expect"][key]), tolerance, &what);
        };
        for (key, objective) in objectives() {
            let forms: [(&dyn Objective, _); 2] =
                [(&ByAutograd(&*objective), F64), (&*objective, F32)];
            for (form, tolerance) in forms {
                let evaluation = form.evaluate(&logits, &labels).unwrap();
                check(&[evaluation.loss], key, tolerance);
                if key == "vwci_normalized" {
                    check(
                        &values(&evaluation.gradient),
                        "vwci_normalized_gradient",
                        tolerance,
                    );
                }
            }
        }
        for rule in [AlphaRule::Raw, AlphaRule::Normalized] {
            let alpha = rule.alpha(&logits).unwrap();
            check(&values(&alpha), &format!("alpha_{rule}"), F64);
            let mean = Vwci::new(rule)
                .evaluate(&logits, &labels)
                .unwrap()
                .mean_alpha;
            let want = values(&alpha.mean_all().unwrap());
            assert_close(&[mean.unwrap()], &want, F32, "mean alpha");
            let kept = Vwci::new(rule)
                .evaluate_on_device(&logits, &labels)
                .unwrap();
            check(&values(&kept.loss), &format!("vwci_{rule}"), F64);
            assert_close(&values(&kept.mean_alpha.unwrap()), &want, F64, "kept alpha");
            if rule == AlphaRule::Normalized {
                check(&values(&kept.gradient), "vwci_normalized_gradient", F64);
            }
        }
    }
}

#[test]
fn the_hellinger_rule_is_the_root_of_pytorchs_raw_alpha() {
    let cases: Vec<Value> = serde_json::from_str(include_str!("losses.json")).unwrap();
    for case in cases {
        let logits: Vec<Vec<Vec<f64>>> = serde_json::from_value(case["logits"].clone()).unwrap();
        let alpha = AlphaRule::Hellinger.alpha(&Tensor::new(logits, &Device::Cpu).unwrap());
        let squares = values(&alpha.unwrap().sqr().unwrap());
        assert_close(
            &squares,
            &numbers(&case["expect"]["alpha_raw"]),
            F64,
            "alpha",
        );
    }
}

#[test]
fn passes_that_agree_have_no_hellinger_distance_in_f32() {
    let one = Tensor::new(scattered(100), &Device::Cpu).unwrap();
    let one = one.narrow(0, 0, 200).unwrap().reshape((1, 2, 100)).unwrap();
    let logits = one.to_dtype(DType::F32).unwrap().repeat((5, 1, 1)).unwrap();
    let closed = Vwci::new(AlphaRule::Hellinger).evaluate(&logits, &labels());
    assert_close(
        &[closed.unwrap().mean_alpha.unwrap()],
        &[0.0],
        F32,
        "closed",
    );
    let alpha = values(&AlphaRule::Hellinger.alpha(&logits).unwrap());
    assert_close(&alpha, &[0.0; 2], F32, "tensors");
}

#[test]
fn a_gain_multiplies_alpha_up_to_one() {
    let logits = scattered(7);
    let distances = values(&AlphaRule::Hellinger.alpha(&tensor(&logits)).unwrap());
    for gain in [0.0, 0.5, 1.0, 4.0] {
        let alpha: Vec<_> = distances
            .iter()
            .map(|distance| (gain * distance).min(1.0))
            .collect();
        assert_eq!(alpha.contains(&1.0), gain == 4.0);
        let loss_at = |index: usize, shift: f64| {
            let mut moved = logits.clone();
            moved[index] += shift;
            vwci_at(&moved, 7, &alpha)
        };
        let slope = |index| (loss_at(index, 1e-5) - loss_at(index, -1e-5)) / 2e-5;
        let want: Vec<_> = (0..logits.len()).map(slope).collect();
        let objective = Vwci::new(AlphaRule::Steered).with_gain(gain).unwrap();
        for form in [&ByAutograd(&objective) as &dyn Objective, &objective] {
            let got = form.evaluate(&tensor(&logits), &labels()).unwrap();
            assert_close(&[got.loss], &[loss_at(0, 0.0)], F32, "loss");
            assert_close(&values(&got.gradient), &want, F32, "gradient");
        }
    }
    assert!(Vwci::default().with_gain(f64::NAN).is_err());
}

#[test]
fn steering_adds_the_confidence_gap_within_bounds() {
    // Both rows give class 0 a probability of 0.75.
    let logits = Tensor::new(&[[3f64.ln(), 0.0]; 2], &Device::Cpu).unwrap();
    let gain_after = |rule, logits: &Tensor, labels: [u32; 2], times| {
        let mut objective = Vwci::new(rule);
        let labels = Tensor::new(&labels, &Device::Cpu).unwrap();
        (0..times).for_each(|_| objective.steer(logits, &labels).unwrap());
        objective.gain()
    };
    let steered = [([0, 1], 1), ([0, 0], 1), ([0, 0], 9), ([1, 1], 9)]
        .map(|(labels, times)| gain_after(AlphaRule::Steered, &logits, labels, times));
    assert_close(&steered, &[1.75, 0.25, 0.0, 16.0], F64, "gain");
    assert_eq!(gain_after(AlphaRule::Hellinger, &logits, [1, 1], 1), 1.0);
    let broken = (logits * f64::NAN).unwrap();
    assert_eq!(gain_after(AlphaRule::Steered, &broken, [1, 1], 1), 1.0);
}

#[test]
fn past_predictions_are_each_rows_mean_over_its_passes() {
    let logits =
        |passes: [[[f32; 2]; 2]; 2]| Tensor::new(&passes, &Device::Cpu).unwrap().log().unwrap();
    let first = logits([[[0.9, 0.1], [0.2, 0.8]], [[0.7, 0.3], [0.4, 0.6]]]);
    let second = logits([[[0.5, 0.5], [0.1, 0.9]], [[0.5, 0.5], [0.3, 0.7]]]);
    let mut past = PastPredictions::new(3);
    let means = past.update(&[2, 0], &first).unwrap();
    assert_close(&values(&means), &[0.8, 0.2, 0.3, 0.7], F32, "first");
    let restored = PastPredictions::from_sums(past.sums().unwrap()).unwrap();
    for mut past in [past, restored] {
        // Row 1 is new, and row 2 has (0.8 + 0.2) / 2.
        let means = past.update(&[1, 2], &second).unwrap();
        assert_close(&values(&means), &[0.5; 4], F32, "second");
        for (rows, want) in [(&[0, 3][..], "place is 3"), (&[0], "rows named is 1")] {
            assert!(
                past.update(rows, &first)
                    .unwrap_err()
                    .to_string()
                    .contains(want)
            );
        }
    }
    let error = PastPredictions::new(usize::MAX)
        .update(&[0, 1], &first)
        .unwrap_err();
    assert!(error.to_string().contains("at most 268435456"));
}

#[test]
fn a_pull_towards_targets_matches_plain_arithmetic_and_finite_differences() {
    let logits = scattered(3);
    let targets = [[0.5, 0.5, 0.0], [0.1, 0.2, 0.7f64]];
    let alpha = values(&AlphaRule::Hellinger.alpha(&tensor(&logits)).unwrap());
    let loss_at = |index: usize, shift: f64| {
        let mut moved = logits.clone();
        moved[index] += shift;
        let term = |(place, logits): (usize, &[f64])| {
            let row = place % LABELS.len();
            let log_total = logits.iter().map(|z| z.exp()).sum::<f64>().ln();
            let pairs = targets[row].iter().zip(logits).filter(|(q, _)| **q > 0.0);
            let kl: f64 = pairs.map(|(q, z)| q * (q.ln() - z + log_total)).sum();
            (1.0 - alpha[row]) * (log_total - logits[LABELS[row] as usize]) + alpha[row] * kl
        };
        moved.chunks(3).enumerate().map(term).sum::<f64>() / (PASSES * LABELS.len()) as f64
    };
    let slope = |index| (loss_at(index, 1e-5) - loss_at(index, -1e-5)) / 2e-5;
    let targets = Tensor::new(&targets, &Device::Cpu).unwrap();
    let towards = |targets| Vwci::new(AlphaRule::Hellinger).towards(targets);
    let got = towards(targets.clone())
        .evaluate(&tensor(&logits), &labels())
        .unwrap();
    assert_close(&[got.loss], &[loss_at(0, 0.0)], F64, "loss");
    assert_close(
        &values(&got.gradient),
        &(0..logits.len()).map(slope).collect::<Vec<_>>(),
        F32,
        "gradient",
    );
    let error = towards(targets.t().unwrap())
        .loss(&tensor(&logits), &labels())
        .unwrap_err();
    assert!(error.to_string().contains("targets have shape [3, 2]"));
}

const PASSES: usize = 3;
const LABELS: [u32; 2] = [1, 0];

fn scattered(classes: usize) -> Vec<f64> {
    let count = PASSES * LABELS.len() * classes;
    (0..count).map(|i| 3.0 * ((i * i) as f64).sin()).collect()
}

fn tensor(logits: &[f64]) -> Tensor {
    let flat = Tensor::new(logits, &Device::Cpu).unwrap();
    flat.reshape((PASSES, LABELS.len(), ())).unwrap()
}

fn labels() -> Tensor {
    Tensor::new(&LABELS, &Device::Cpu).unwrap()
}

/// VWCI in plain arithmetic with α given, since no gradient flows through α.
fn vwci_at(logits: &[f64], classes: usize, alpha: &[f64]) -> f64 {
    let term = |(index, logits): (usize, &[f64])| {
        let row = index % LABELS.len();
        let log_total = logits.iter().map(|z| z.exp()).sum::<f64>().ln();
        let mean = logits.iter().sum::<f64>() / classes as f64;
        let nll = log_total - logits[LABELS[row] as usize];
        (1.0 - alpha[row]) * nll + alpha[row] * (log_total - mean - (classes as f64).ln())
    };
    logits.chunks(classes).enumerate().map(term).sum::<f64>() / (PASSES * LABELS.len()) as f64
}

#[test]
fn gradients_match_finite_differences() {
    // Around the eight lanes of the closed form.
    for classes in [2, 7, 8, 9, 19] {
        let logits = scattered(classes);
        for (key, objective) in objectives() {
            let alpha = key.strip_prefix("vwci_").map(|rule| {
                let rule: AlphaRule = rule.parse().unwrap();
                values(&rule.alpha(&tensor(&logits)).unwrap())
            });
            let loss_at = |index: usize, shift: f64| {
                let mut moved = logits.clone();
                moved[index] += shift;
                match &alpha {
                    Some(alpha) => vwci_at(&moved, classes, alpha),
                    None => values(&objective.loss(&tensor(&moved), &labels()).unwrap())[0],
                }
            };
            let slope = |index| (loss_at(index, 1e-5) - loss_at(index, -1e-5)) / 2e-5;
            let want: Vec<f64> = (0..logits.len()).map(slope).collect();
            for form in [&ByAutograd(&*objective), &*objective] {
                let got = form.evaluate(&tensor(&logits), &labels()).unwrap();
                assert_close(&values(&got.gradient), &want, F32, key);
                assert_close(&[got.loss], &[loss_at(0, 0.0)], F32, key);
            }
        }
    }
}

/// Each with its value, worked by hand, where two rows have p = (0.8, 0.1, 0.1) in one pass and
/// (0.4, 0.3, 0.3) in another, and the labels are 1 and 0.
fn rivals() -> [(&'static str, Box<dyn Objective>, f64); 6] {
    let ln = f64::ln;
    let mean = |term: &dyn Fn(f64) -> f64| [0.1, 0.3, 0.8, 0.4].map(term).iter().sum::<f64>() / 4.0;
    let nll = mean(&|p| -ln(p));
    let spread = -(ln(0.8) + 2.0 * ln(0.1) + ln(0.4) + 2.0 * ln(0.3)) / 6.0;
    let entropy = -(0.8 * ln(0.8) + 0.2 * ln(0.1) + 0.4 * ln(0.4) + 0.6 * ln(0.3)) / 2.0;
    let gamma = |p| if p < 0.2 { 5 } else { 3 };
    let plain = CrossEntropy::new();
    [
        (
            "smoothing",
            Box::new(LabelSmoothing::new(0.1).unwrap()),
            0.9 * nll + 0.1 * spread,
        ),
        (
            "focal",
            Box::new(Focal::new(2.0).unwrap()),
            mean(&|p| -(1.0 - p).powi(2) * ln(p)),
        ),
        (
            "flsd",
            Box::new(Focal::sample_dependent()),
            mean(&|p| -(1.0 - p).powi(gamma(p)) * ln(p)),
        ),
        (
            "penalty",
            Box::new(ConfidencePenalty::new(0.5).unwrap()),
            nll - 0.5 * entropy,
        ),
        // Only the first pass has classes, two of three, more than 1 below the top.
        (
            "margin",
            Box::new(MarginSmoothing::new(1.0, 0.3).unwrap()),
            nll + 0.3 * (ln(8.0) - 1.0) / 3.0,
        ),
        // The rows are alike, so trading their labels changes nothing.
        ("mixup", Box::new(Mixup::new(plain, 0.3).unwrap()), nll),
    ]
}

#[test]
fn rivals_match_hand_arithmetic() {
    let passes = [[[0.8, 0.1, 0.1]; 2], [[0.4, 0.3, 0.3f64]; 2]];
    let logits = (Tensor::new(&passes, &Device::Cpu).unwrap().log().unwrap() + 5.0).unwrap();
    for (key, objective, want) in rivals() {
        let loss = objective.loss(&logits, &labels()).unwrap();
        assert_close(&values(&loss), &[want], F64, key);
        assert_close(
            &[objective.evaluate(&logits, &labels()).unwrap().loss],
            &[want],
            F32,
            key,
        );
        let kept = objective.evaluate_on_device(&logits, &labels()).unwrap();
        assert_close(&values(&kept.loss), &[want], F64, key);
    }
}

#[test]
fn rivals_gradients_match_finite_differences() {
    let logits = scattered(7);
    for (key, objective, _) in rivals() {
        let loss_at = |index: usize, shift: f64| {
            let mut moved = logits.clone();
            moved[index] += shift;
            values(&objective.loss(&tensor(&moved), &labels()).unwrap())[0]
        };
        let slope = |index| (loss_at(index, 1e-5) - loss_at(index, -1e-5)) / 2e-5;
        let want: Vec<f64> = (0..logits.len()).map(slope).collect();
        for form in [&ByAutograd(&*objective), &*objective] {
            let got = form.evaluate(&tensor(&logits), &labels()).unwrap();
            assert_close(&values(&got.gradient), &want, F32, key);
        }
    }
}

#[test]
fn rivals_stay_finite_on_a_certain_row() {
    let logits = Tensor::new(&[[[0f32, 200.0], [0.0, 200.0]]; 2], &Device::Cpu).unwrap();
    let gentle: Box<dyn Objective> = Box::new(Focal::new(0.5).unwrap());
    for (key, objective, _) in rivals().into_iter().chain([("gentle", gentle, 0.0)]) {
        let found = objective.evaluate(&logits, &labels()).unwrap();
        assert!(
            found.loss.is_finite() && values(&found.gradient).iter().all(|g| g.is_finite()),
            "{key}"
        );
    }
}

#[test]
fn mixup_pairs_images_and_labels_alike() {
    let mixup = Mixup::new(CrossEntropy::new(), 0.75).unwrap();
    let images = Tensor::new(&[[4f64], [8.], [16.]], &Device::Cpu).unwrap();
    assert_eq!(values(&mixup.blend(&images).unwrap()), [7.0, 7.0, 14.0]);
    let p = [[[0.5f64, 0.3, 0.2], [0.1, 0.6, 0.3], [0.15, 0.05, 0.8]]];
    let logits = Tensor::new(&p, &Device::Cpu).unwrap().log().unwrap();
    let loss = mixup.loss(&logits, &Tensor::new(&[0u32, 1, 2], &Device::Cpu).unwrap());
    let want = -(0.75 * (0.5f64 * 0.6 * 0.8).ln() + 0.25 * (0.2f64 * 0.1 * 0.05).ln()) / 3.0;
    assert_close(&values(&loss.unwrap()), &[want], F64, "mixup");

    let logits = tensor(&scattered(4));
    let alpha = |objective: &dyn Objective| {
        objective
            .evaluate(&logits, &labels())
            .unwrap()
            .mean_alpha
            .unwrap()
    };
    assert_close(
        &[alpha(&Mixup::new(Vwci::default(), 0.75).unwrap())],
        &[alpha(&Vwci::default())],
        F32,
        "alpha",
    );
}

#[test]
fn strides_and_half_precision_are_respected() {
    let plain = tensor(&scattered(5)).to_dtype(DType::BF16).unwrap();
    let strided = plain.t().unwrap().contiguous().unwrap().t().unwrap();
    for (key, objective) in objectives() {
        let want = values(
            &objective
                .loss(&plain.to_dtype(DType::F64).unwrap(), &labels())
                .unwrap(),
        );
        assert_close(
            &values(&objective.loss(&strided, &labels()).unwrap()),
            &want,
            F32,
            key,
        );
        let evaluation = objective.evaluate(&strided, &labels()).unwrap();
        assert_close(&[evaluation.loss], &want, F32, key);
        assert_eq!(evaluation.gradient.dtype(), DType::BF16);
    }
}

#[test]
fn a_nan_logit_gives_a_nan_loss() {
    let mut logits = scattered(4);
    logits[3] = f64::NAN;
    for (key, objective) in objectives() {
        let evaluation = objective.evaluate(&tensor(&logits), &labels()).unwrap();
        assert!(evaluation.loss.is_nan(), "{key}");
    }
}

#[test]
fn bad_input_is_named() {
    let zeros = |shape: &[usize]| Tensor::zeros(shape, DType::F32, &Device::Cpu).unwrap();
    let labels = |labels: &[i64]| Tensor::new(labels, &Device::Cpu).unwrap();
    let cases = [
        (zeros(&[2, 3]), labels(&[0, 0]), "shape [2, 3]"),
        (zeros(&[2, 0, 3]), labels(&[]), "shape [2, 0, 3]"),
        (zeros(&[2, 2, 3]), labels(&[0]), "each of the 2 rows"),
        (zeros(&[2, 2, 3]), labels(&[0, 3]), "row 1 has label 3"),
        (zeros(&[2, 2, 3]), labels(&[-1, 0]), "row 0 has label -1"),
        (zeros(&[2, 2, 3]), zeros(&[2]), "labels are F32"),
    ];
    for (logits, labels, want) in cases {
        for (_, objective) in objectives() {
            let slow = objective.loss(&logits, &labels).unwrap_err().to_string();
            let fast = objective
                .evaluate(&logits, &labels)
                .unwrap_err()
                .to_string();
            assert!(slow.contains(want) && fast == slow, "{slow}; {fast}");
        }
    }
    let one_pass = Vwci::default().loss(&zeros(&[1, 1, 3]), &labels(&[0]));
    assert!(one_pass.unwrap_err().to_string().contains("at least 2"));
    for beta in [-0.1, f64::NAN, f64::INFINITY] {
        assert!(ConfidenceIntegrated::new(beta).is_err());
    }
}
