//! The risk–coverage curve: the error rate when only the most confident rows are answered.

use vwci_eval::number::{decimal, percent, spell_share};
use vwci_eval::{Diagnosis, RuleFigures};

use super::axes::{Axes, BOTTOM, HEIGHT, Key, LEFT, LEGEND_ROW, legend, percent_tick, round_scale};
use super::canvas::{Canvas, INK, MUTED, Pen};
use super::panel::{BELOW_TITLE, Plot};
use crate::text::shorten;

/// The models' curves on one pair of axes, with the area under each.
/// A rule adds its limit, and the point at which its threshold lies.
pub(super) fn risk_coverage(models: &[Diagnosis], rule: Option<&RuleFigures>) -> Plot {
    let noun = models.first().map_or("row", Diagnosis::noun);
    let rule = rule.filter(|rule| rule.promise.threshold.is_some());
    let limit = rule.map(|rule| rule.promise.max_error);
    let mut canvas = Canvas::default();
    let points = models.iter().flat_map(|model| model.risk_curve());
    let (step, ceiling) = round_scale(
        points
            .map(|point| point.risk)
            .chain(limit)
            .fold(0.0, f64::max),
    );
    let axes = Axes::new(BELOW_TITLE + 6.0, BOTTOM, ceiling);
    axes.y_grid(&mut canvas, step, percent_tick);
    axes.y_label(
        &mut canvas,
        &format!("Risk: error rate of the {noun}s answered"),
    );
    axes.x_axis(&mut canvas, &format!("Coverage: share of {noun}s answered"));

    let label = |model: &Diagnosis| {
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
    let promised = limit.map(|limit| {
        (
            limit,
            format!("Promised: at most {} wrong", spell_share(limit)),
        )
    });
    if let Some((limit, label)) = &promised {
        let pen = Pen::new(MUTED, 1.1).dashed("4 3");
        canvas.line(&[axes.at(0.0, *limit), axes.at(1.0, *limit)], pen);
        entries.push((Key::Line(pen), label));
    }
    let reached = rule.and_then(|rule| Some((rule.effect.coverage, rule.effect.risk?)));
    let label = reached.map(|(coverage, risk)| {
        format!(
            "The rule: {} answered, {} wrong",
            percent(coverage),
            percent(risk)
        )
    });
    if let Some(((coverage, risk), label)) = reached.zip(label.as_deref()) {
        canvas.dot(axes.at(coverage, risk), 4.2, INK);
        entries.push((Key::Dot(INK), label));
    }
    legend(&mut canvas, LEFT + 20.0, &entries);

    let height = HEIGHT + LEGEND_ROW * entries.len().saturating_sub(2) as f64;
    let description = format!("Risk against coverage: {}", labels.join(", "));
    let title = match models {
        [only] => only.name(),
        _ => "Risk–coverage",
    };
    Plot::panel(canvas, title, description, height)
}
