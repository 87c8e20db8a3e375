//! The risk–coverage curve: the error rate when only the most confident rows are answered.

use super::axes::{Axes, BOTTOM, HEIGHT, Key, LEFT, LEGEND_ROW, legend, percent_tick, round_scale};
use super::canvas::{Canvas, Pen};
use super::panel::{BELOW_TITLE, Plot};
use crate::Model;
use crate::number::decimal;
use crate::text::shorten;

/// The models' curves on one pair of axes, with the area under each.
pub fn risk_coverage(models: &[Model]) -> Plot {
    let mut canvas = Canvas::default();
    let points = models.iter().flat_map(|model| model.risk_curve());
    let (step, ceiling) = round_scale(points.map(|point| point.risk).fold(0.0, f64::max));
    let axes = Axes::new(BELOW_TITLE + 6.0, BOTTOM, ceiling);
    axes.y_grid(&mut canvas, step, percent_tick);
    axes.y_label(&mut canvas, "Risk: error rate of the rows answered");
    axes.x_axis(&mut canvas, "Coverage: share of rows answered");

    let label = |model: &Model| {
        format!(
            "{} · AURC {}",
            shorten(model.name(), 30.0),
            decimal(model.aurc())
        )
    };
    let labels: Vec<String> = models.iter().map(label).collect();
    let mut entries = Vec::new();
    for (index, (model, label)) in models.iter().zip(&labels).enumerate() {
        let pen = Pen::of_series(index);
        // Rows that tie for the top confidence share one risk, back to a coverage of 0.
        let start = model
            .risk_curve()
            .first()
            .map(|point| axes.at(0.0, point.risk));
        let rest = model
            .risk_curve()
            .iter()
            .map(|point| axes.at(point.coverage, point.risk));
        let line: Vec<_> = start.into_iter().chain(rest).collect();
        canvas.with_tip(model.name(), 1.0, |canvas| canvas.line(&line, pen));
        entries.push((Key::Line(pen), label.as_str()));
    }
    legend(&mut canvas, LEFT + 20.0, &entries);

    let height = HEIGHT + LEGEND_ROW * models.len().saturating_sub(2) as f64;
    let description = format!("Risk against coverage: {}", labels.join(", "));
    let title = match models {
        [only] => only.name(),
        _ => "Risk–coverage",
    };
    Plot::panel(canvas, title, description, height)
}
