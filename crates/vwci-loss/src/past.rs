use candle_core::{DType, Tensor};

use crate::{Error, Result, terms};

/// 1 GiB of `f32`.
const MOST_VALUES: usize = 1 << 28;

/// Each training row's mean prediction over all of its passes since training began.
///
/// The mean remembers which classes a row was taken for before the network had memorised it. As
/// the target of [`Vwci::towards`](crate::Vwci::towards), it keeps doubt on those classes, where the
/// uniform distribution spreads it over absurd ones too. It holds up to 2²⁸ rows × classes numbers.
///
/// ```
/// use candle_core::{Device, Tensor};
/// use vwci_loss::{AlphaRule, Objective, PastPredictions, Vwci};
///
/// let mut past = PastPredictions::new(1000);
/// // A step of five passes over the rows 17 and 4.
/// let logits = Tensor::randn(0f32, 1., (5, 2, 10), &Device::Cpu)?;
/// let objective = Vwci::new(AlphaRule::Steered).towards(past.update(&[17, 4], &logits)?);
/// let loss = objective.loss(&logits, &Tensor::new(&[3u32, 7], &Device::Cpu)?)?;
/// assert!(loss.to_scalar::<f32>()? > 0.0);
/// # Ok::<(), vwci_loss::Error>(())
/// ```
#[derive(Debug)]
pub struct PastPredictions {
    rows: usize,
    sums: Option<Tensor>,
}

impl PastPredictions {
    /// For a training set of so many rows.
    pub fn new(rows: usize) -> Self {
        Self { rows, sums: None }
    }

    /// Goes on from what [`sums`](Self::sums) gave.
    pub fn from_sums(sums: &Tensor) -> Result<Self> {
        Ok(Self {
            rows: sums.dims2()?.0,
            sums: Some(sums.to_dtype(DType::F32)?.force_contiguous()?),
        })
    }

    /// The `rows × classes` tensor to save with a checkpoint, once there has been an update. Later
    /// updates change it in place.
    pub fn sums(&self) -> Option<&Tensor> {
        self.sums.as_ref()
    }

    /// Adds a step's `passes × batch × classes` logits, and gives the mean so far of each of its
    /// `rows`, which are places in the training set.
    pub fn update(&mut self, rows: &[usize], logits: &Tensor) -> Result<Tensor> {
        let [_, batch, classes] = terms::checked_shape(logits)?;
        let refuse = |name, found: usize, expected| Error::Setting {
            name,
            found: found as f64,
            expected,
        };
        let values = self.rows.saturating_mul(classes);
        if values > MOST_VALUES {
            let expected = "at most 268435456 to keep past predictions; choose the pull uniform";
            return Err(refuse("rows × classes", values, expected));
        }
        if rows.len() != batch {
            return Err(refuse(
                "the number of rows named",
                rows.len(),
                "one for each row of the logits",
            ));
        }
        if let Some(&row) = rows.iter().find(|&&row| row >= self.rows) {
            return Err(refuse("a row's place", row, "a place in the training set"));
        }
        let device = logits.device();
        let sums = match &self.sums {
            Some(sums) => sums.to_device(device)?,
            None => Tensor::zeros((self.rows, classes), DType::F32, device)?,
        };
        let sums = self.sums.insert(sums);
        let mean = terms::log_probabilities(&logits.detach())?.exp()?.mean(0)?;
        // A step that overflowed adds nothing.
        let mean = mean.ge(0.0)?.where_cond(&mean, &mean.zeros_like()?)?;
        let places = Tensor::from_iter(rows.iter().map(|&row| row as u32), device)?;
        let spread = places
            .unsqueeze(1)?
            .broadcast_as(mean.shape())?
            .contiguous()?;
        sums.scatter_add_set(&spread, &mean.to_dtype(DType::F32)?, 0)?;
        let own = sums.index_select(&places, 0)?;
        Ok(own.broadcast_div(&own.sum_keepdim(1)?)?)
    }
}
