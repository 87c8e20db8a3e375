//! Input checks, and the terms that the losses are made of, as differentiable tensor operations.

use candle_core::{DType, Tensor};

use crate::{Error, Result};

/// The logits' passes, rows and classes.
pub(crate) fn checked_shape(logits: &Tensor) -> Result<[usize; 3]> {
    if !logits.dtype().is_float() {
        return Err(Error::LogitsType(logits.dtype()));
    }
    match *logits.dims() {
        [passes, rows, classes] if logits.elem_count() > 0 => Ok([passes, rows, classes]),
        ref dims => Err(Error::LogitsShape(dims.to_vec())),
    }
}

pub(crate) fn checked_labels(labels: &Tensor, rows: usize, classes: usize) -> Result<Vec<u32>> {
    if !labels.dtype().is_int() {
        return Err(Error::LabelsType(labels.dtype()));
    }
    if labels.dims() != [rows] {
        let found = labels.dims().to_vec();
        return Err(Error::LabelsShape { found, rows });
    }
    let in_range = |(row, label): (usize, i64)| {
        let class = u32::try_from(label).ok();
        let error = || Error::Label {
            row,
            label,
            classes,
        };
        class
            .filter(|&class| (class as usize) < classes)
            .ok_or_else(error)
    };
    let labels = labels.to_dtype(DType::I64)?.to_vec1()?;
    labels.into_iter().enumerate().map(in_range).collect()
}

/// `ln p`, in at least `f32`: α is a small difference from 1, which half precision would lose.
pub(crate) fn log_probabilities(logits: &Tensor) -> Result<Tensor> {
    checked_shape(logits)?;
    let logits = match logits.dtype() {
        DType::F64 => logits.clone(),
        _ => logits.to_dtype(DType::F32)?,
    };
    Ok(candle_nn::ops::log_softmax(&logits, 2)?)
}

/// `−ln p_y`, as passes × rows.
pub(crate) fn nll(log_p: &Tensor, labels: &Tensor) -> Result<Tensor> {
    let (passes, rows, classes) = log_p.dims3()?;
    let labels = checked_labels(labels, rows, classes)?.repeat(passes);
    let labels = Tensor::from_vec(labels, (passes, rows, 1), log_p.device())?;
    Ok(log_p.contiguous()?.gather(&labels, 2)?.squeeze(2)?.neg()?)
}

/// `KL(U‖p)`, as passes × rows.
pub(crate) fn kl_from_uniform(log_p: &Tensor) -> Result<Tensor> {
    let classes = log_p
        .gt(f64::NEG_INFINITY)?
        .to_dtype(log_p.dtype())?
        .sum(2)?;
    let mean = (unmasked(log_p)?.sum(2)? / &classes)?;
    Ok((mean + classes.log()?)?.neg()?)
}

/// `ln p`, with 0 for the classes that a logit of −∞ masks.
fn unmasked(log_p: &Tensor) -> Result<Tensor> {
    Ok(log_p
        .eq(f64::NEG_INFINITY)?
        .where_cond(&log_p.zeros_like()?, log_p)?)
}

/// `KL(q‖p)` for `rows × classes` targets `q`, as passes × rows.
pub(crate) fn kl_from(targets: &Tensor, log_p: &Tensor) -> Result<Tensor> {
    let (_, rows, classes) = log_p.dims3()?;
    if targets.dims() != [rows, classes] {
        return Err(Error::TargetsShape(targets.dims().to_vec()));
    }
    let q = targets.detach().to_dtype(log_p.dtype())?;
    // 0 ln 0 is 0.
    let log_q = q.maximum(f64::from(f32::MIN_POSITIVE))?.log()?;
    Ok(log_q
        .broadcast_sub(&unmasked(log_p)?)?
        .broadcast_mul(&q)?
        .sum(2)?)
}
