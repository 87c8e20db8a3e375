//! The default rule, against hand arithmetic and finite differences.

use std::collections::HashMap;
use std::ops::Range;

use candle_core::{DType, Device, Tensor, Var};
use vwci_loss::{AlphaRule, Guide, GuidedVwci, Objective, Vwci};

const CPU: &Device = &Device::Cpu;

fn labels(labels: &[u32]) -> Tensor {
    Tensor::new(labels, CPU).unwrap()
}

fn scalar(tensor: Tensor) -> f64 {
    tensor.to_dtype(DType::F64).unwrap().to_scalar().unwrap()
}

/// The passes disagree about the first row, and agree about the second.
fn passes() -> Tensor {
    let probabilities = [[[0.8, 0.2], [0.5, 0.5]], [[0.4, 0.6], [0.5, 0.5]]];
    Tensor::new(&probabilities, CPU).unwrap().log().unwrap()
}

fn taught() -> Tensor {
    let probabilities = [[0.5, 0.5], [0.25, 0.75]];
    Tensor::new(&probabilities, CPU).unwrap().log().unwrap()
}

fn at_gap(gap: f64) -> Guide {
    Guide::new(2).unwrap().with_gap(gap).unwrap()
}

fn state(guide: &Guide) -> Vec<(String, Vec<f32>)> {
    let state = guide.state().unwrap().into_iter();
    state
        .map(|(name, tensor)| (name, tensor.to_vec1().unwrap()))
        .collect()
}

#[test]
fn the_level_is_zero_until_the_gap_reaches_six_tenths() {
    let levels = [0.0, 0.59, 0.6, 0.75, 1.0].map(|gap| at_gap(gap).level());
    assert_eq!(levels, [0.0, 0.0, 0.36, 0.5625, 1.0]);
}

#[test]
fn the_level_goes_to_the_rows_whose_passes_disagree() {
    let labels = labels(&[0, 1]);
    let ln = f64::ln;
    let fit = [-(ln(0.8) + ln(0.4)) / 2.0, ln(2.0)];
    let pull = [
        (ln(0.5 / 0.8) + ln(0.5 / 0.2) + ln(0.5 / 0.4) + ln(0.5 / 0.6)) / 4.0,
        0.25 * ln(0.5) + 0.75 * ln(1.5),
    ];
    for (mut guide, alphas) in [
        (at_gap(0.7), [0.98, 0.0]),
        (at_gap(0.7).flat(), [0.49, 0.49]),
    ] {
        let objective = guide.objective(&passes(), &labels, Some(&taught()));
        let loss = scalar(objective.unwrap().loss(&passes(), &labels).unwrap());
        let row = |row: usize| (1.0 - alphas[row]) * fit[row] + alphas[row] * pull[row];
        assert!((loss - (row(0) + row(1)) / 2.0).abs() < 1e-6, "{loss}");
    }
}

/// α takes no gradient, and the flat rule's stays put when the logits move.
#[test]
fn the_gradient_agrees_with_finite_differences() {
    let labels = labels(&[0, 1]);
    let mut guide = at_gap(0.7).flat();
    let objective = guide.objective(&passes(), &labels, Some(&taught()));
    let objective = objective.unwrap();
    let logits = Var::from_tensor(&passes()).unwrap();
    let gradients = objective.loss(&logits, &labels).unwrap().backward();
    let gradient = gradients.unwrap().get(&logits).unwrap().flatten_all();
    let gradient: Vec<f64> = gradient.unwrap().to_vec1().unwrap();
    for (place, found) in gradient.into_iter().enumerate() {
        let loss_at = |step: f64| {
            let mut values: Vec<f64> = passes().flatten_all().unwrap().to_vec1().unwrap();
            values[place] += step;
            let moved = Tensor::from_vec(values, (2, 2, 2), CPU).unwrap();
            scalar(objective.loss(&moved, &labels).unwrap())
        };
        let slope = (loss_at(1e-5) - loss_at(-1e-5)) / 2e-5;
        assert!((found - slope).abs() < 1e-7, "{found}, not {slope}");
    }
}

#[test]
fn the_gap_follows_the_held_out_rows_and_cannot_be_left_unsteered() {
    let logits = Tensor::new(&[[[1f32, 0.0], [1.0, 0.0]]; 2], CPU).unwrap();
    let right = labels(&[0, 0]);
    let mut guide = Guide::new(2).unwrap();
    let mut gap = 0.0;
    // The gap goes to 0.28, 0.54 and 0.73, so the teacher isn't needed before the end.
    for steps in [16, 32, 48] {
        for _ in 0..16 {
            guide.objective(&logits, &right, None).unwrap();
        }
        let refusal = guide.objective(&logits, &right, None).err().unwrap();
        assert!(refusal.to_string().contains("due to be steered"));

        guide
            .steer(&logits.get(0).unwrap(), &labels(&[1, 1]))
            .unwrap();
        gap = (gap + (1.0 - 0.95f64.powi(steps)) / 1.001) / 2.0;
    }
    assert!((guide.level() - gap * gap).abs() < 1e-6);
    assert!(guide.objective(&logits, &right, None).is_err());
}

/// Takes these `steps` at this `gap`, each with its number as the network's only weight.
fn followed(guide: Guide, gap: f64, steps: Range<u8>) -> Guide {
    let mut guide = guide.with_gap(gap).unwrap();
    for step in steps {
        let weights = Tensor::new(&[f32::from(step)], CPU).unwrap();
        guide.follow(&[weights]).unwrap();
        guide
            .objective(&passes(), &labels(&[0, 1]), Some(&taught()))
            .unwrap();
    }
    guide
}

fn teacher(guide: &Guide) -> f32 {
    guide.teacher()[0].to_vec1().unwrap()[0]
}

#[test]
fn weights_count_in_the_teacher_by_how_near_their_gap_is_to_a_half() {
    let guide = followed(Guide::new(100).unwrap(), 0.0, 0..16);
    assert_eq!(teacher(&guide), 8.0);
    let guide = followed(guide, 0.5, 16..32);
    assert_eq!(teacher(&guide), 20.0);

    // Steps 16 and 24 count (4/16)³ each, and step 32 counts (3/16)³.
    let expected = (64.0 * 16.0 + 64.0 * 24.0 + 27.0 * 32.0) / 155.0;
    let guide = followed(guide, 0.75, 32..40);
    assert!((teacher(&guide) - expected).abs() < 1e-5);
    let guide = followed(guide, 1.0, 40..56);
    assert!((teacher(&guide) - expected).abs() < 1e-5);
}

#[test]
fn the_teacher_goes_on_from_a_checkpoint() {
    let guide = followed(Guide::new(100).unwrap(), 0.5, 0..20);
    let mut saved: HashMap<_, _> = guide.state().unwrap().into_iter().collect();
    let mut massless = saved.clone();
    massless.remove("loss.teacher_mass").unwrap();

    let mut restored = Guide::new(100).unwrap();
    restored.restore(&mut saved).unwrap();
    assert_eq!(state(&restored), state(&guide));
    assert!(saved.is_empty() && restored.restore(&mut saved).is_err());
    // Of 0, 8, 16 and 24.
    assert_eq!(teacher(&followed(restored, 0.5, 20..30)), 12.0);

    let mut restored = Guide::new(100).unwrap();
    restored.restore(&mut massless).unwrap();
    assert_eq!(teacher(&restored), 8.0);
    assert_eq!(teacher(&followed(restored, 0.5, 20..30)), 24.0);
}

#[test]
fn an_overflow_changes_neither_the_accuracy_nor_the_gap() {
    let labels = labels(&[0, 1]);
    let mut guide = at_gap(0.7);
    guide
        .objective(&passes(), &labels, Some(&taught()))
        .unwrap();
    let before = state(&guide);
    let overflown = (passes() * f64::NEG_INFINITY).unwrap();
    guide
        .objective(&overflown, &labels, Some(&taught()))
        .unwrap();
    guide.steer(&overflown.get(0).unwrap(), &labels).unwrap();
    assert_eq!(state(&guide)[0].1[..2], before[0].1[..2]);
}

#[test]
fn a_class_with_a_logit_of_minus_infinity_is_as_if_absent() {
    let labels = labels(&[0, 1]);
    let masked = |logits: Tensor| {
        let last = logits.rank() - 1;
        let column = logits.narrow(last, 0, 1).unwrap().ones_like().unwrap();
        Tensor::cat(&[logits, (column * f64::NEG_INFINITY).unwrap()], last).unwrap()
    };
    let losses = |logits: Tensor, taught: Tensor| {
        let guided = at_gap(0.7).objective(&logits, &labels, Some(&taught));
        let authors = Vwci::new(AlphaRule::Hellinger);
        let logits = Var::from_tensor(&logits).unwrap();
        [&guided.unwrap() as &dyn Objective, &authors].map(|objective| {
            let loss = objective.loss(&logits, &labels).unwrap();
            let gradients = loss.backward().unwrap();
            assert!(scalar(gradients.get(&logits).unwrap().sum_all().unwrap()).is_finite());
            scalar(loss)
        })
    };
    let with = losses(masked(passes()), masked(taught()));
    for (with, without) in with.into_iter().zip(losses(passes(), taught())) {
        assert!((with - without).abs() < 1e-6, "{with}, not {without}");
    }
}

#[test]
fn a_candle_loop_keeps_its_weights_and_ends_with_a_temperature() {
    let weight = Var::new(&[[4f32, 0.0]], CPU).unwrap();
    let predict = |inputs: &Tensor| inputs.matmul(&weight);
    let inputs = Tensor::ones((4, 1), DType::F32, CPU).unwrap();
    let variables = [("weight".to_owned(), weight.clone())];
    let held_out = labels(&[0, 0, 0, 1]);
    let mut vwci = GuidedVwci::new(variables, predict, &inputs, &held_out).unwrap();
    for step in 0..100u8 {
        let own = [[f32::from(step + 1) / 25.0, 0.0]];
        weight.set(&Tensor::new(&own, CPU).unwrap()).unwrap();
        let logits = Tensor::stack(&[0, 1].map(|_| predict(&inputs).unwrap()), 0).unwrap();
        vwci.loss(&inputs, &logits, &labels(&[0; 4])).unwrap();
        assert_eq!(weight.to_vec2::<f32>().unwrap(), own);
    }
    assert!(vwci.guide.level() > 0.0);

    // Three in four are right, so the best logit is ln 3.
    let temperature = vwci.finish([weight.as_tensor()]).unwrap().unwrap();
    assert!((temperature - 4.0 / 3f64.ln()).abs() < 1e-4);
    assert!((weight.to_vec2::<f32>().unwrap()[0][0] - 3f32.ln()).abs() < 1e-4);
}
