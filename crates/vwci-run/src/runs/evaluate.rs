//! Evaluating runs, with their masks on or on damaged and unfamiliar images.

use std::time::Instant;

use vwci_data::{Corruption, ImageSet, Split};
use vwci_eval::{Detection, EvaluateRequest, Evaluation, Input, MonteCarloFigures, NetworkFigures};

use super::moments::Moments;
use super::open::Runs;
use super::predictions::Sampling;
use crate::Result;
use crate::classifier::Disagreement;
use crate::images::Unfamiliar;

/// What to add to an evaluation by running the networks again.
#[derive(Clone, Debug, Default)]
pub struct NetworkRequest {
    /// Measures the mean of so many passes with the masks on.
    pub passes: Option<usize>,
    /// Keeps each row's [`Moments`] over those passes. Their covariances may take up to 2 GiB.
    pub keep_moments: bool,
    /// Adds the figures under each of these, at five strengths.
    pub corruptions: Vec<Corruption>,
    /// Adds the figures under the fast gradient sign method, at each of these levels out of 255.
    pub fgsm: Vec<u8>,
    /// Adds how well each of these is told from the runs' own images.
    pub unfamiliar: Vec<Unfamiliar>,
}

impl NetworkRequest {
    /// Whether it asks for nothing.
    pub fn is_empty(&self) -> bool {
        self.passes.is_none()
            && self.corruptions.len() + self.fgsm.len() + self.unfamiliar.len() == 0
    }
}

impl Runs {
    /// Evaluates some of the rows. `prepare` may first change their input, to name it or to add groups.
    pub fn evaluate(
        &self,
        split: Split,
        prepare: impl FnOnce(&mut Input) -> vwci_eval::Result<()>,
        request: &EvaluateRequest,
        more: &NetworkRequest,
    ) -> Result<(Evaluation, Option<Moments>)> {
        let seed = request.measuring.seed;
        let bins = request.measuring.bins;
        let passes = more.passes;
        let sampling = Sampling { passes, seed };
        let evaluate = |mut input: Input| {
            prepare(&mut input)?;
            request.run(&input)
        };
        if more.is_empty() {
            return Ok((evaluate(self.input(split, sampling)?)?, None));
        }
        // What can be refused comes before the long work.
        let images = self.images(split)?;
        let data_dir = self.resolved_data_dir()?;
        let load = |which| {
            self.first()
                .unfamiliar_images(which, &images, &data_dir, seed)
        };
        let unfamiliar = more
            .unfamiliar
            .iter()
            .map(load)
            .collect::<Result<Vec<_>>>()?;
        let keeps = more.keep_moments && passes.is_some();
        let ours = keeps.then(|| Moments::with_covariances(&images));
        let mut ours = ours.transpose()?.unwrap_or_default();

        let classifier = self.classifier()?;
        let start = Instant::now();
        let clean = self.predict(&classifier, &images, sampling, |row| ours.push(row))?;
        let mut figures = NetworkFigures {
            inference_seconds: Some(start.elapsed().as_secs_f64()),
            ..NetworkFigures::default()
        };
        if let Some(passes) = passes {
            let statistics = [
                &ours.alpha[..],
                &ours.entropy,
                &ours.mutual_information,
                &ours.total_variance,
            ];
            let single_shot = classifier.predict_set(&images)?;
            let mut sampled = MonteCarloFigures::new(passes, statistics, &single_shot, bins)?;
            sampled.alpha_rule = Some(Disagreement::of(self.first())?.name());
            figures.monte_carlo = Some(sampled);
        }
        for (which, images) in more.unfamiliar.iter().zip(&unfamiliar) {
            let mut theirs = Moments::default();
            let found = self.predict(&classifier, images, sampling, |row| theirs.push(row))?;
            let mut set = request.unfamiliar(&clean, &Input::new(which.to_string(), found))?;
            if passes.is_some() {
                set.ood.extend([
                    Detection::new("normalised-variance", &ours.alpha, &theirs.alpha)?,
                    Detection::new(
                        "mutual-information",
                        &ours.mutual_information,
                        &theirs.mutual_information,
                    )?,
                ]);
            }
            figures.unfamiliar.push(set);
        }

        let mut done = 0;
        let sets = more.corruptions.len() * Corruption::STRONGEST + more.fgsm.len();
        let mut measure = |images: ImageSet| -> Result<_> {
            self.report("damaging", done, sets);
            let found = self.predict(&classifier, &images, sampling, |_| {})?;
            done += 1;
            self.report("damaging", done, sets);
            Ok(request.calibrated(&found)?.summary(bins)?)
        };
        for &kind in &more.corruptions {
            for strength in 1..=Corruption::STRONGEST {
                let summary = measure(images.corrupt(kind, strength, seed)?)?;
                figures.add_corrupted(kind.to_string(), strength, summary);
            }
        }
        for &levels in &more.fgsm {
            figures.add_attacked(levels, measure(classifier.attack_set(&images, levels)?)?);
        }
        let mut evaluation = evaluate(self.describe(clean, split, passes))?;
        evaluation.network = figures;
        Ok((evaluation, keeps.then_some(ours)))
    }
}
