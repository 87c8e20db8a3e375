//! The confidence histogram, split into right and wrong predictions.

use vwci_eval::Diagnosis;
use vwci_eval::number::{count, percent};
use vwci_metrics::Bin;

use super::axes::{Axes, BOTTOM, HEIGHT, Key, legend, percent_tick, round_scale};
use super::canvas::{BLUE, Canvas, INK, ORANGE, Pen};
use super::panel::{BELOW_TITLE, Plot};

const ACCURACY: Pen = Pen::new(INK, 1.1);
const CONFIDENCE: Pen = ACCURACY.dashed("4 3");
const OPACITY: f64 = 0.8;

/// The share of rows in each bin of confidence, with the accuracy and the mean confidence marked.
pub(super) fn on_one_scale(models: &[Diagnosis]) -> Vec<Plot> {
    let tallest = models.iter().map(tallest_bar).fold(0.0, f64::max);
    models
        .iter()
        .map(|model| histogram_up_to(model, tallest))
        .collect()
}

fn tallest_bar(model: &Diagnosis) -> f64 {
    let masses = model.reliability().bins().iter().map(Bin::mass);
    masses.clone().fold(0.0, f64::max) / masses.sum::<f64>()
}

fn histogram_up_to(model: &Diagnosis, tallest: f64) -> Plot {
    let mut canvas = Canvas::default();
    let summary = model.summary();
    let (step, ceiling) = round_scale(tallest);
    let axes = Axes::new(BELOW_TITLE + 6.0, BOTTOM, ceiling);
    axes.y_grid(&mut canvas, step, percent_tick);
    axes.y_label(&mut canvas, &format!("Share of {}s", model.noun()));

    let all: f64 = model.reliability().bins().iter().map(Bin::mass).sum();
    for bin in model.reliability().bins().iter().filter(|bin| bin.rows > 0) {
        let (left, right) = axes.bar(bin.lower, bin.upper);
        let wrong = bin.rows - bin.correct;
        let tip = format!("{} right, {} wrong", count(bin.correct), count(wrong));
        let [top, middle] =
            [1.0, 1.0 - bin.accuracy.unwrap_or(1.0)].map(|share| axes.y(share * bin.mass() / all));
        canvas.with_tip(&tip, 1.0, |canvas| {
            canvas.rectangle((left, middle), (right, axes.bottom), ORANGE, OPACITY);
            canvas.rectangle((left, top), (right, middle), BLUE, OPACITY);
        });
    }
    for (value, pen) in [
        (summary.accuracy, ACCURACY),
        (summary.mean_confidence, CONFIDENCE),
    ] {
        canvas.line(&[axes.at(value, 0.0), axes.at(value, ceiling)], pen);
    }
    axes.x_axis(&mut canvas, "Confidence");

    let accuracy = format!("Accuracy {}", percent(summary.accuracy));
    let confidence = format!("Mean confidence {}", percent(summary.mean_confidence));
    let bars = [
        (Key::Patch(BLUE, OPACITY), "Right"),
        (Key::Patch(ORANGE, OPACITY), "Wrong"),
    ];
    let lines = [
        (Key::Line(ACCURACY), &*accuracy),
        (Key::Line(CONFIDENCE), &*confidence),
    ];
    legend(&mut canvas, 84.0, &bars);
    legend(&mut canvas, 170.0, &lines);

    let description = format!(
        "Confidence histogram of {}: {accuracy}, {confidence}",
        model.name()
    );
    Plot::panel(canvas, model.name(), description, HEIGHT)
}
