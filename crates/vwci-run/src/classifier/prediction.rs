//! What a classifier says of one image.

use std::sync::Arc;

use super::MonteCarlo;

/// One image's result. A class is an index into
/// [`Classifier::class_names`](super::Classifier::class_names).
#[derive(Clone, Debug, PartialEq)]
pub struct Prediction {
    pub(super) class_names: Arc<[String]>,
    pub(super) logits: Vec<f32>,
    pub(super) probabilities: Vec<f64>,
    pub(super) set: Option<Vec<usize>>,
    pub(super) monte_carlo: Option<MonteCarlo>,
    pub(super) is_answered: bool,
    pub(super) other_class: Option<usize>,
    pub(super) distance: Option<f32>,
}

impl Prediction {
    /// The likeliest class; of equals, the lowest.
    pub fn class(&self) -> usize {
        let classes = 0..self.probabilities.len();
        classes.min_by(|&a, &b| self.rank(a, b)).unwrap_or(0)
    }

    /// That class's name.
    pub fn class_name(&self) -> &str {
        &self.class_names[self.class()]
    }

    /// That class's probability.
    pub fn confidence(&self) -> f64 {
        self.probabilities[self.class()]
    }

    /// Whether the classifier answers: any rule lets it, and the image is no stranger and of one of its classes.
    pub fn is_answered(&self) -> bool {
        self.is_answered && !self.is_stranger() && !self.is_other()
    }

    /// Whether the likeliest class is the one that stands for "none of these".
    pub fn is_other(&self) -> bool {
        self.other_class == Some(self.class())
    }

    /// For a run that `vwci fit` made: how far the image is from the training images, in a
    /// unit that makes 1 the limit.
    pub fn distance(&self) -> Option<f32> {
        self.distance
    }

    /// Whether it is beyond that limit, so that its probabilities can't be believed.
    pub fn is_stranger(&self) -> bool {
        self.distance.is_some_and(|distance| distance > 1.0)
    }

    /// Up to `count` classes, from the likeliest down.
    pub fn top(&self, count: usize) -> Vec<usize> {
        let mut classes: Vec<_> = (0..self.probabilities.len()).collect();
        classes.sort_by(|&a, &b| self.rank(a, b));
        classes.truncate(count);
        classes
    }

    /// Each class's single-shot probability, after any calibrator.
    pub fn probabilities(&self) -> &[f64] {
        &self.probabilities
    }

    /// Each class's single-shot logit, before any calibrator.
    pub fn logits(&self) -> &[f32] {
        &self.logits
    }

    /// The conformal set, likeliest class first, if the classifier has a conformal predictor. A stranger's
    /// holds every class.
    pub fn set(&self) -> Option<&[usize]> {
        self.set.as_deref()
    }

    /// The statistics of the stochastic passes, if the classifier makes any.
    pub fn monte_carlo(&self) -> Option<&MonteCarlo> {
        self.monte_carlo.as_ref()
    }

    fn rank(&self, first: usize, second: usize) -> std::cmp::Ordering {
        self.probabilities[second].total_cmp(&self.probabilities[first])
    }
}
