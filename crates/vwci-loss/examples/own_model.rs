//! Trains a candle model of your own with the VWCI loss.

use candle_core::{DType, Device, Tensor};
use candle_nn::{AdamW, Dropout, Linear, Module, Optimizer, VarBuilder, VarMap};
use vwci_loss::{AlphaRule, GuidedVwci, Result};

const PASSES: usize = 5;

struct Model {
    hidden: Linear,
    dropout: Dropout,
    head: Linear,
}

impl Model {
    fn new(weights: VarBuilder) -> Result<Self> {
        Ok(Self {
            hidden: candle_nn::linear(2, 32, weights.pp("hidden"))?,
            dropout: Dropout::new(0.3),
            head: candle_nn::linear(32, 2, weights.pp("head"))?,
        })
    }

    /// The single-shot logits, with dropout off: rows × classes.
    fn predict(&self, points: &Tensor) -> candle_core::Result<Tensor> {
        self.head.forward(&self.hidden.forward(points)?.relu()?)
    }

    /// Several passes, each with its own mask: passes × rows × classes.
    fn sample(&self, points: &Tensor) -> Result<Tensor> {
        let features = self.hidden.forward(points)?.relu()?;
        let pass = |_| self.head.forward(&self.dropout.forward(&features, true)?);
        let passes: candle_core::Result<Vec<_>> = (0..PASSES).map(pass).collect();
        Ok(Tensor::stack(&passes?, 0)?)
    }
}

fn train(points: &Tensor, labels: &Tensor, held_out: &(Tensor, Tensor)) -> Result<Model> {
    let weights = VarMap::new();
    let builder = VarBuilder::from_varmap(&weights, DType::F32, points.device());
    let model = Model::new(builder)?;
    let mut optimiser = AdamW::new_lr(weights.all_vars(), 0.02)?;
    let variables = weights.data().lock().unwrap().clone();
    let predict = |points: &Tensor| model.predict(points);
    let mut vwci = GuidedVwci::new(variables, predict, &held_out.0, &held_out.1)?;
    for _ in 0..200 {
        let loss = vwci.loss(points, &model.sample(points)?, labels)?;
        optimiser.backward_step(&loss)?;
    }
    vwci.finish(model.head.bias().into_iter().chain([model.head.weight()]))?;
    Ok(model)
}

/// The accuracy, the mean confidence and the mean α.
fn measure(model: &Model, points: &Tensor, labels: &Tensor) -> Result<[f32; 3]> {
    let probabilities = candle_nn::ops::softmax(&model.predict(points)?, 1)?;
    let right = probabilities.argmax(1)?.eq(labels)?;
    let alpha = AlphaRule::Hellinger.alpha(&model.sample(points)?)?;
    let mean = |values: Tensor| values.to_dtype(DType::F32)?.mean_all()?.to_scalar();
    Ok([mean(right)?, mean(probabilities.max(1)?)?, mean(alpha)?])
}

/// Two clouds of points, which overlap so that no model can be right more than 92% of the time.
fn clouds(rows: u32) -> Result<(Tensor, Tensor)> {
    let labels = Tensor::from_iter((0..rows).map(|row| row % 2), &Device::Cpu)?;
    let centres = labels.to_dtype(DType::F32)?.affine(2.0, -1.0)?;
    let noise = Tensor::randn(0f32, 1.0, (rows as usize, 2), &Device::Cpu)?;
    Ok((noise.broadcast_add(&centres.unsqueeze(1)?)?, labels))
}

fn experiment() -> Result<[f32; 3]> {
    let (points, labels) = clouds(256)?;
    let model = train(&points, &labels, &clouds(200)?)?;
    let (points, labels) = clouds(4000)?;
    measure(&model, &points, &labels)
}

fn main() -> Result<()> {
    let [accuracy, confidence, alpha] = experiment()?;
    println!("accuracy {accuracy:.3}, mean confidence {confidence:.3}, mean alpha {alpha:.3}");
    Ok(())
}

/// candle's CPU generator can't be seeded, so the bounds are far outside the spread of runs.
#[test]
fn the_model_learns() {
    let [accuracy, confidence, alpha] = experiment().unwrap();
    assert!(accuracy > 0.85, "{accuracy}");
    assert!((confidence - accuracy).abs() < 0.15, "{confidence}");
    assert!(alpha > 0.0 && alpha < 0.5, "{alpha}");
}
