//! The reliability diagram: accuracy against confidence, over a strip of counts.

use vwci_eval::Diagnosis;
use vwci_eval::number::{counted, decimal, percent};
use vwci_metrics::Bin;

use super::axes::{Axes, BOTTOM, HEIGHT, Key, compact, legend, whisker};
use super::canvas::{BLUE, Canvas, Font, GREY, INK, MUTED, NAVY, ORANGE, Pen};
use super::panel::{BELOW_TITLE, Plot};
use crate::text::{plural_heading, shorten};

pub(super) const DIAGONAL: Pen = Pen::new(INK, 0.9).dashed("4 3");
const BAR_OPACITY: f64 = 0.6;
const GAP_OPACITY: f64 = 0.7;
/// Bins with fewer rows are drawn faint: their bars are mostly noise.
const FEW_ROWS: usize = 10;
const FAINT: f64 = 0.3;
/// With more bins than this, the counts would run into each other.
const MOST_LABELLED_BINS: usize = 20;

/// Each bin's accuracy with its 95% interval, its gap to the bin's mean confidence and its number
/// of rows, headed by the model's accuracy, ECE and NLL.
pub fn reliability_diagram(model: &Diagnosis) -> Plot {
    let summary = model.summary();
    let mut figures = format!(
        "Accuracy {} · ECE {}",
        percent(summary.accuracy),
        decimal(summary.ece)
    );
    if let Some(nll) = summary.nll {
        figures += &format!(" · NLL {}", decimal(nll));
    }
    let words = ["Confidence", "Accuracy", "Overconfident", "Underconfident"];
    diagram(model, model.name(), figures, words)
}

/// For two classes, the same for the positive class's probability against how often it is the label.
pub(super) fn positive_class_diagram(model: &Diagnosis) -> Option<Plot> {
    let positive = model.positive_class()?;
    let summary = positive.summary();
    let [said, found] = [summary.mean_confidence, summary.accuracy].map(percent);
    let figures = format!(
        "Predicted {said} · True {found} · ECE {}",
        decimal(summary.ece)
    );
    let probability = format!("Probability of class {}", shorten(positive.name(), 24.0));
    Some(diagram(
        positive,
        model.name(),
        figures,
        [&probability, "Frequency", "Too high", "Too low"],
    ))
}

/// `words` name the two axes, and the gaps below and above the diagonal.
fn diagram(model: &Diagnosis, title: &str, figures: String, words: [&str; 4]) -> Plot {
    let mut canvas = Canvas::default();
    let axes = Axes::new(BELOW_TITLE + 20.0, BOTTOM - 58.0, 1.0);
    let bins = model.reliability().bins();
    let noun = model.noun();
    canvas.text(
        (axes.middle(), BELOW_TITLE + 8.0),
        &figures,
        Font::new(11.5, INK).centred(),
    );

    axes.y_grid(&mut canvas, 0.2, |value| format!("{value:.1}"));
    axes.y_label(&mut canvas, words[1]);
    for bin in bins {
        draw_bin(&mut canvas, axes, bin, noun, words);
    }
    canvas.line(&[axes.at(0.0, 0.0), axes.at(1.0, 1.0)], DIAGONAL);
    axes.baseline(&mut canvas);
    draw_legend(&mut canvas, noun, words);

    let fullest = bins.iter().map(|bin| bin.rows).max().unwrap_or(1);
    let strip = Axes::new(axes.bottom + 18.0, BOTTOM, fullest as f64);
    draw_counts(&mut canvas, strip, bins);
    strip.y_label(&mut canvas, &plural_heading(noun));
    strip.x_axis(&mut canvas, words[0]);

    let description = format!("Reliability diagram of {title}: {figures}");
    Plot::panel(canvas, title, description, HEIGHT)
}

fn draw_bin(canvas: &mut Canvas, axes: Axes, bin: &Bin, noun: &str, [across, up, ..]: [&str; 4]) {
    let (Some(accuracy), Some(confidence), Some((low, high))) =
        (bin.accuracy, bin.confidence, bin.accuracy_interval())
    else {
        return;
    };
    let tip = format!(
        "{}: {} {}, {} {} ({} to {})",
        counted(bin.rows, noun),
        across.to_lowercase(),
        percent(confidence),
        up.to_lowercase(),
        percent(accuracy),
        percent(low),
        percent(high),
    );
    let (left, right) = axes.bar(bin.lower, bin.upper);
    let weight = if bin.rows < FEW_ROWS { FAINT } else { 1.0 };
    let gap = if confidence < accuracy { NAVY } else { ORANGE };
    let foot = axes.y(accuracy.min(confidence));
    let head = axes.y(accuracy.max(confidence));
    canvas.with_tip(&tip, weight, |canvas| {
        canvas.rectangle((left, foot), (right, axes.bottom), BLUE, BAR_OPACITY);
        canvas.rectangle((left, foot), (right, head), gap, GAP_OPACITY);
        whisker(
            canvas,
            axes.at(confidence, accuracy),
            axes.y(low),
            axes.y(high),
        );
    });
}

fn draw_legend(canvas: &mut Canvas, noun: &str, [_, up, over, under]: [&str; 4]) {
    let bars = [
        (Key::Patch(BLUE, BAR_OPACITY), up),
        (Key::Whisker, "95% interval"),
    ];
    let gaps = [
        (Key::Patch(ORANGE, GAP_OPACITY), over),
        (Key::Patch(NAVY, GAP_OPACITY), under),
    ];
    let few = format!("Under {FEW_ROWS} {noun}s");
    let others = [
        (Key::Line(DIAGONAL), "Perfect"),
        (Key::Patch(BLUE, BAR_OPACITY * FAINT), &*few),
    ];
    legend(canvas, 46.0, &bars);
    legend(canvas, 141.0, &gaps);
    legend(canvas, 250.0, &others);
}

fn draw_counts(canvas: &mut Canvas, strip: Axes, bins: &[Bin]) {
    let font = Font::new((130.0 / bins.len() as f64).min(10.0), MUTED).centred();
    for bin in bins.iter().filter(|bin| bin.rows > 0) {
        let (left, right) = strip.bar(bin.lower, bin.upper);
        // A bin of a few rows must not look empty.
        let top = strip.y(bin.rows as f64).min(strip.bottom - 1.2);
        canvas.rectangle((left, top), (right, strip.bottom), GREY, 1.0);
        if bins.len() <= MOST_LABELLED_BINS {
            canvas.text(((left + right) / 2.0, top - 3.0), &compact(bin.rows), font);
        }
    }
    if bins.len() > MOST_LABELLED_BINS {
        strip.y_grid(canvas, strip.ceiling, |rows| compact(rows as usize));
    }
}
