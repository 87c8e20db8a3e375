//! A classifier from photos or features.

use std::ops::ControlFlow;
use std::path::PathBuf;

use numpy::PyReadonlyArray2;
use pyo3::prelude::*;
use vwci_data::Progress;
use vwci_fit::{Embed, Event, Features, Fit, Labelled};
use vwci_metrics::read::FeatureRows;
use vwci_report::Render;

use crate::answer::Answer;
use crate::error::{Refusal, Result, in_keywords};
use crate::work::{interruptible, stop_if_abandoned};

/// Rows × features, and their headings if they have any.
pub type Matrix<'py> = (PyReadonlyArray2<'py, f32>, Option<Vec<String>>);

pub fn features((values, headings): Matrix<'_>) -> Result<Features> {
    let values = values.as_array();
    let mut features = Features::new(values.iter().copied().collect(), values.ncols())?;
    features.headings = headings;
    Ok(features)
}

/// A row's number or label gives the answer away, and the held-out figures wouldn't show it.
fn refuse_identifiers(rows: &Features) -> Result<()> {
    for (place, heading) in rows.headings.iter().flatten().enumerate() {
        let cells = || rows.values.iter().skip(place).step_by(rows.width);
        let counts_from = |first: u32| {
            (first..)
                .zip(cells())
                .all(|(count, &cell)| cell == count as f32)
        };
        let is_telling =
            FeatureRows::leaves_out(heading) && cells().all(|cell| cell.fract() == 0.0);
        if is_telling || counts_from(0) || counts_from(1) {
            return Err(Refusal::new(format!(
                "features: column {heading:?} identifies or labels the rows; drop it, or give an array if it is a feature"
            )));
        }
    }
    Ok(())
}

/// The attributes of `vwci._fit.Request`.
#[derive(FromPyObject)]
pub struct Request<'py> {
    out: PathBuf,
    max_error: Option<f64>,
    per_class: bool,
    other: Option<String>,
    progress: bool,
    photos: Option<PathBuf>,
    like_photos: Option<PathBuf>,
    group_column: Option<String>,
    backbones: Vec<String>,
    replace: bool,
    skip_unreadable: bool,
    data_dir: Option<PathBuf>,
    columns: [Option<String>; 3],
    features: Option<Matrix<'py>>,
    like: Option<Matrix<'py>>,
    labels: Vec<String>,
    groups: Option<Vec<String>>,
}

/// Fits on the features, if there are any, and else on the photos. Gives the model's digest too.
#[pyfunction]
pub fn fit(py: Python<'_>, request: Request<'_>) -> PyResult<(Answer, Option<String>)> {
    let [file_column, label_column, split_column] = request.columns;
    let fit = Fit {
        embed: Embed {
            backbones: request.backbones,
            skip_unreadable: request.skip_unreadable,
            data_dir: request.data_dir,
            ..Embed::default()
        },
        max_error: request.max_error,
        per_class: request.per_class,
        other: request.other,
        like: request.like_photos,
        groups: request.group_column,
        replace: request.replace,
        file_column,
        label_column,
        split_column,
    };
    let rows = request.features.map(features).transpose()?;
    rows.as_ref().map(refuse_identifiers).transpose()?;
    let like = request.like.map(features).transpose()?;
    let labels = request.labels;
    let groups = request.groups;
    let photos = request.photos;
    let out = request.out;
    let progress = request.progress;
    interruptible(py, move || {
        let mut warnings = Vec::new();
        let mut show = vwci_cli::fitting("fit");
        let observer = |event: Event<'_>| {
            stop_if_abandoned();
            match event {
                Event::Progress(Progress::Warning(warning)) => warnings.push(warning.to_owned()),
                _ if progress => return show(event),
                _ => {}
            }
            ControlFlow::Continue(())
        };
        let result = match rows {
            Some(rows) => {
                let mut labelled = Labelled::new(rows, labels);
                labelled.groups = groups;
                labelled.like = like;
                fit.features(labelled, out, observer)?
            }
            None => fit.photos(photos.unwrap_or_default(), out, observer)?,
        };
        let digest = result.digest.clone();
        let answer = Answer::new(&result, in_keywords(&result.to_text()), &warnings)?;
        Ok((answer.with_page(result), digest))
    })
}
