//! Trains a plain candle model of your own on feature vectors with the VWCI loss, stops it midway,
//! and resumes it to the very weights of a run that was left alone.

use std::ops::ControlFlow;
use std::path::Path;

use candle_core::{DType, Device, Tensor};
use candle_nn::{Module, VarBuilder, VarMap};
use vwci_train::trainer::{CandleModel, Features, Masks, Trainer};
use vwci_train::{Error, Event, Recipe};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const FEATURES: usize = 8;
const RECIPE: &str = "loss = 'vwci'\nalpha = 'hellinger'\npasses = 5\nepochs = 6\nlr = 0.05";

/// Two layers with dropout between them. They start from the weights in `first`.
fn model(
    weights: &mut VarMap,
    first: &Path,
) -> Result<impl Fn(&Tensor, &mut Masks) -> candle_core::Result<Tensor> + use<>> {
    let builder = VarBuilder::from_varmap(weights, DType::F32, &Device::Cpu);
    let hidden = candle_nn::linear(FEATURES, 32, builder.pp("hidden"))?;
    let head = candle_nn::linear(32, 2, builder.pp("head"))?;
    // candle's generator can't be seeded, so the runs share their first weights through a file.
    if first.exists() {
        weights.load(first)?;
    } else {
        weights.save(first)?;
    }
    Ok(move |features: &Tensor, masks: &mut Masks| {
        head.forward(&masks.dropout(&hidden.forward(features)?.relu()?, 0.3)?)
    })
}

/// Two clouds of points, which overlap so that no model can be right more than 92% of the time.
fn clouds(rows: u32) -> Result<Features> {
    let labels: Vec<_> = (0..rows).map(|row| row % 2).collect();
    let centres = (Tensor::new(&labels[..], &Device::Cpu)?.to_dtype(DType::F32)? - 0.5)?;
    let noise = Tensor::randn(0f32, 1.0, (labels.len(), FEATURES), &Device::Cpu)?;
    Ok(Features::new(
        noise.broadcast_add(&centres.unsqueeze(1)?)?,
        labels,
        32,
    )?)
}

/// Trains in `folder`, or goes on there, until the end or the step `stop_at`. A program would answer
/// `Break` on Ctrl-C. Returns the last layer's weights and the validation accuracy.
fn train(
    folder: &Path,
    [train, validation]: &[Features; 2],
    stop_at: Option<usize>,
) -> Result<(Vec<Vec<f32>>, f64)> {
    let mut weights = VarMap::new();
    let forward = model(&mut weights, &folder.with_file_name("first.safetensors"))?;
    let variables = weights
        .data()
        .lock()
        .expect("no other thread has it")
        .clone();
    let model = CandleModel::new(variables.clone(), forward)?;

    let mut trainer = Trainer::new(
        model,
        train.clone().shuffled(0),
        &Recipe::from_toml(RECIPE)?,
    )?
    .validation(validation.clone());
    trainer.run_with(folder, |event| {
        match event {
            Event::Started { steps_done, .. } => println!("from step {steps_done}"),
            Event::Epoch(epoch) => println!("epoch {}: loss {:.3}", epoch.epoch, epoch.loss),
            Event::Step { steps_done, .. } if Some(steps_done) == stop_at => {
                return ControlFlow::Break(());
            }
            _ => {}
        }
        ControlFlow::Continue(())
    })?;
    let summary = trainer.predict(&mut validation.clone())?.summary(15)?;
    println!("accuracy {:.3}, ECE {:.3}", summary.accuracy, summary.ece);
    Ok((variables["head.weight"].to_vec2()?, summary.accuracy))
}

fn main() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let rows = [clouds(500)?, clouds(1000)?];
    let (alone, accuracy) = train(&scratch.path().join("alone"), &rows, None)?;
    // The points are random, so the bound is far outside the spread of runs.
    assert!(accuracy > 0.8);

    let folder = scratch.path().join("interrupted");
    let stopped = train(&folder, &rows, Some(40)).expect_err("it was asked to stop");
    assert!(matches!(
        stopped.downcast_ref(),
        Some(Error::Stopped { steps_done: 40, .. })
    ));
    let (resumed, _) = train(&folder, &rows, None)?;
    assert_eq!(resumed, alone);
    assert_eq!(
        std::fs::read_to_string(folder.join("history.csv"))?
            .lines()
            .count(),
        1 + 6
    );
    println!("The resumed run has the same weights.");
    Ok(())
}

#[test]
fn an_interrupted_run_resumes_to_the_same_weights() -> Result<()> {
    main()
}
