//! The classes whose confidence is furthest from their accuracy.

use vwci_eval::Diagnosis;
use vwci_eval::number::{counted, percent};

use super::axes::{Axes, BOTTOM, HEIGHT, Key, TICK, compact, legend};
use super::canvas::{BLUE, Canvas, Font, GRID, INK, MUTED, ORANGE, Pen};
use super::panel::{BELOW_TITLE, Plot};
use crate::text::{drawn_width, shorten};

const INTERVAL: Pen = Pen::new(BLUE, 1.4);

/// Mean confidence against accuracy for each of [`Diagnosis::worst_classes`], in a plot for each model.
pub(super) fn on_one_scale(models: &[Diagnosis]) -> Vec<Plot> {
    let start = models.iter().map(axis_start).fold(1.0, f64::min);
    models
        .iter()
        .map(|model| classes_from(model, start))
        .collect()
}

/// Zooms in on an accurate model, to a start that gives round ticks.
fn axis_start(model: &Diagnosis) -> f64 {
    let classes = model.worst_classes().iter();
    let lowest = classes
        .map(|class| class.accuracy_interval.0.min(class.confidence))
        .fold(1.0, f64::min);
    [0.95, 0.9, 0.75, 0.5]
        .into_iter()
        .find(|&start| start <= lowest)
        .unwrap_or(0.0)
}

fn classes_from(model: &Diagnosis, start: f64) -> Plot {
    let mut canvas = Canvas::default();
    let classes = model.worst_classes();
    let names: Vec<String> = classes
        .iter()
        .map(|class| shorten(&class.name, 19.0))
        .collect();
    let widest = names
        .iter()
        .map(|name| drawn_width(name))
        .fold(drawn_width("Class"), f64::max);
    let mut axes = Axes::new(BELOW_TITLE + 16.0, BOTTOM, 1.0);
    axes.start = start;
    let spacing = (axes.bottom - axes.top) / classes.len() as f64;
    axes.left = axes.left.max(44.0 + 6.2 * widest);

    for x in axes.x_ticks() {
        canvas.line(&[axes.at(x, 0.0), axes.at(x, 1.0)], Pen::new(GRID, 0.8));
    }
    let name_end = axes.left - 40.0;
    let rows_end = axes.left - 9.0;
    canvas.text((name_end, axes.top - 2.0), "Class", TICK.right());
    canvas.text((rows_end + 3.0, axes.top - 2.0), "No.", TICK.right());
    for (place, (class, name)) in classes.iter().zip(&names).enumerate() {
        let y = axes.top + spacing * (place as f64 + 0.5);
        let at = |value| (axes.x(value), y);
        let tip = format!(
            "{}, predicted in {}: confidence {}, accuracy {}",
            class.name,
            counted(class.rows, model.noun()),
            percent(class.confidence),
            percent(class.accuracy),
        );
        canvas.with_tip(&tip, 1.0, |canvas| {
            canvas.text((name_end, y + 3.8), name, Font::new(11.0, INK).right());
            canvas.text(
                (rows_end, y + 3.8),
                &compact(class.rows),
                Font::new(10.0, MUTED).right(),
            );
            let band = |value, offset| (axes.x(value), y + offset);
            canvas.rectangle(
                band(class.accuracy, -4.0),
                band(class.confidence, 4.0),
                ORANGE,
                0.25,
            );
            canvas.line(
                &[at(class.accuracy_interval.0), at(class.accuracy_interval.1)],
                INTERVAL,
            );
            canvas.dot(at(class.accuracy), 3.8, BLUE);
            canvas.dot(at(class.confidence), 3.8, ORANGE);
        });
    }
    axes.x_axis(&mut canvas, "Accuracy or confidence");
    let entries = [
        (Key::Dot(BLUE), "Accuracy, with its 95% interval"),
        (Key::Dot(ORANGE), "Mean confidence"),
    ];
    legend(&mut canvas, axes.middle() - 85.0, &entries);

    let description = format!(
        "Worst calibrated classes of {}: {}",
        model.name(),
        names.join(", ")
    );
    Plot::panel(canvas, model.name(), description, HEIGHT)
}
