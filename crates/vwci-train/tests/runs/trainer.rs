//! The trainer on a model and rows of a user's own.

use candle_core::{DType, Var};
use vwci_train::trainer::{Batches, CandleModel, Features, Model, Trainer};

use super::*;

/// Row `r` is the unit vector `r % 2`, and of that class.
fn unit_rows(rows: u32, batch: usize) -> Features {
    let labels: Vec<_> = (0..rows).map(|row| row % 2).collect();
    let values = labels
        .iter()
        .flat_map(|&label| [1.0 - label as f32, label as f32]);
    let inputs = Tensor::from_vec(values.collect(), (labels.len(), 2), &Device::Cpu).unwrap();
    Features::new(inputs, labels, batch).unwrap()
}

/// A linear layer from zero, after dropout at `rate`.
fn linear(
    recipe: &str,
    rate: f32,
    rows: Features,
) -> vwci_train::Result<Trainer<'static, impl Model + use<>, Features>> {
    let weights = Var::zeros((2, 2), DType::F32, &Device::Cpu)?;
    let model = CandleModel::new([("w".to_owned(), weights.clone())], move |inputs, masks| {
        masks.dropout(inputs, rate)?.matmul(&weights)
    })?;
    Trainer::new(model, rows, &Recipe::from_toml(recipe)?)
}

fn weights_of(trainer: Trainer<'_, impl Model, Features>) -> Vec<Vec<f32>> {
    trainer.into_model().state().unwrap()["w"]
        .to_vec2()
        .unwrap()
}

#[test]
fn one_step_is_as_worked_by_hand() {
    let recipe = "loss = 'ce'\nepochs = 1\nlr = 2\nmomentum = 0.5";
    let mut trainer = linear(recipe, 0.0, unit_rows(2, 2)).unwrap();
    let history = trainer.run(TempDir::new().unwrap()).unwrap();
    assert!((history[0].loss - 2f64.ln()).abs() < 1e-6);
    // The gradient is (p − y) / 2 = ∓0.25, and Nesterov's first step is 2 × (1 + 0.5) times that.
    assert_eq!(weights_of(trainer), [[0.75, -0.75], [-0.75, 0.75]]);
}

#[test]
fn a_steered_run_resumes_with_its_gain() {
    let folder = TempDir::new().unwrap();
    let trainer = || linear("epochs = 10\nlr = 0.01", 0.5, unit_rows(10, 2).shuffled(0)).unwrap();
    let steered = || trainer().steer_by(unit_rows(4, 3));
    let finish = |mut trainer: Trainer<'_, _, _>, name| {
        trainer.run(folder.path().join(name)).unwrap();
        weights_of(trainer)
    };
    let stopped = steered().run_with(folder.path().join("broken"), |event| match event {
        Event::Step { steps_done: 22, .. } => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    assert_refused(stopped, "stopped after step 22");
    let whole = finish(steered(), "whole");
    assert_eq!(finish(steered(), "broken"), whole);
    assert_ne!(finish(trainer(), "unsteered"), whole);
}

#[test]
fn another_run_and_settings_of_our_own_networks_are_refused() {
    let folder = TempDir::new().unwrap();
    let run = |recipe, rows| linear(recipe, 0.1, unit_rows(rows, 2))?.run(&folder);
    assert_eq!(run("epochs = 2", 4).unwrap().len(), 2);
    assert_refused(run("epochs = 3", 4), "epochs is 2 there, not 3");
    assert_refused(
        run("epochs = 2", 6),
        "4 rows in 2 steps there, not 6 rows in 3",
    );
    assert_refused(run("width = 2", 4), "width is 2.0");
    assert_refused(run("loss = 'vwci-plus'", 4), "built-in networks");
    let inputs = Tensor::zeros((3, 2), DType::F32, &Device::Cpu).unwrap();
    assert_refused(
        Features::new(inputs.clone(), vec![0, 1], 2),
        "each of the 3 rows",
    );
    assert_refused(Features::new(inputs, vec![0, 1, 0], 0), "batch is 0");
}

#[test]
fn rows_in_order_are_each_predicted_once() {
    let mut rows = unit_rows(5, 2);
    assert_eq!((rows.steps_per_epoch(), rows.classes()), (3, 2));
    let trainer = linear("", 0.1, rows.clone()).unwrap();
    assert_eq!(trainer.predict(&mut rows).unwrap().rows(), 5);
}

/// The folder was written by the trainer's first release. Never regenerate it.
#[test]
fn a_stored_checkpoint_of_a_users_model_still_opens() {
    let folder = TempDir::new().unwrap();
    let stored = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/trainer-format-1.safetensors"
    );
    fs::copy(stored, folder.path().join("checkpoint.safetensors")).unwrap();
    let mut trainer = linear(
        "loss = 'ce'\nepochs = 1\nlr = 2\nmomentum = 0.5",
        0.9,
        unit_rows(2, 2),
    )
    .unwrap();
    assert_eq!(trainer.run(&folder).unwrap().len(), 1);
    assert_eq!(weights_of(trainer), [[0.75, -0.75], [-0.75, 0.75]]);
}
