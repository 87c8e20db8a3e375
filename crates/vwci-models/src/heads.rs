//! The classifier on top of a trunk: one linear layer, or a stochastic branch ensemble.

use candle_core::Tensor;
use rand::seq::SliceRandom;
use vwci_kernels::{Builder, Draw, Mode, Node};

use crate::Result;
use crate::noise::generator;

/// What the names of the classifier's tensors start with.
pub const CLASSIFIER_PREFIX: &str = "classifier.";

/// The logits of the mean prediction, from members × batch × classes logits. Their log-sum-exp is
/// the mean of the members', so that the energy score keeps its meaning.
pub fn mean_logits(members: &Tensor) -> Result<Tensor> {
    let count = members.dims3()?.0;
    if count == 1 {
        return Ok(members.squeeze(0)?);
    }
    let log_sums = members.log_sum_exp(2)?.unsqueeze(2)?;
    let log_mean = (members.broadcast_sub(&log_sums)?.log_sum_exp(0)? - (count as f64).ln())?;
    Ok(log_mean.broadcast_add(&log_sums.mean(0)?)?)
}

/// How many heads there are. The graph's output holds their logits side by side.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Heads(pub usize);

impl Heads {
    /// Each of several heads has a hidden layer, without which they would all learn the same map.
    pub fn build(self, net: &mut Builder, features: Node, classes: usize) -> Node {
        if self.0 == 1 {
            return net.linear("classifier", features, classes);
        }
        let head = |index| {
            let x = net.linear(
                &format!("{CLASSIFIER_PREFIX}{index}.hidden"),
                features,
                features.channels(),
            );
            let x = net.relu(x);
            net.linear(&format!("{CLASSIFIER_PREFIX}{index}.output"), x, classes)
        };
        let heads: Vec<_> = (0..self.0).map(head).collect();
        heads[1..]
            .iter()
            .fold(heads[0], |all, &head| net.concat(all, head))
    }

    pub fn trained_at_once(self) -> usize {
        self.0.div_ceil(2)
    }

    /// The heads that give logits: in training a random half, and otherwise all.
    pub fn choose(self, mode: Mode, draw: Draw) -> Vec<u32> {
        let mut heads: Vec<_> = (0..self.0 as u32).collect();
        if mode == Mode::Train {
            heads.shuffle(&mut generator(draw, *b"vwcihead"));
            heads.truncate(self.trained_at_once());
        }
        heads
    }

    /// From a graph's output to (passes × chosen heads) × batch × classes.
    pub fn logits(self, output: &Tensor, chosen: &[u32]) -> Result<Tensor> {
        let output = output.flatten_from(2)?;
        if self.0 == 1 {
            return Ok(output);
        }
        let (passes, batch, _) = output.dims3()?;
        let all = output.reshape((passes, batch, self.0, ()))?;
        let chosen = all.index_select(&Tensor::new(chosen, output.device())?, 2)?;
        Ok(chosen.transpose(1, 2)?.flatten_to(1)?)
    }

    /// The way back through [`Heads::logits`].
    pub fn by_output(self, by_logits: &Tensor, chosen: &[u32]) -> Result<Tensor> {
        let (_, batch, classes) = by_logits.dims3()?;
        let mut gradient = by_logits.clone();
        if self.0 > 1 {
            let dtype = gradient.dtype();
            let device = gradient.device();
            let own = gradient.reshape(((), chosen.len(), batch, classes))?;
            let all = Tensor::zeros((own.dim(0)?, batch, self.0, classes), dtype, device)?;
            let own = own.transpose(1, 2)?.contiguous()?;
            gradient = all
                .index_add(&Tensor::new(chosen, device)?, &own, 2)?
                .flatten_from(2)?;
        }
        Ok(gradient.unsqueeze(3)?.unsqueeze(4)?)
    }

    /// From the output of one pass without masks to batch × classes.
    pub fn single_shot(self, output: &Tensor) -> Result<Tensor> {
        let all = self.choose(Mode::Eval, Draw::SINGLE);
        mean_logits(&self.logits(&output.unsqueeze(0)?, &all)?)
    }
}
