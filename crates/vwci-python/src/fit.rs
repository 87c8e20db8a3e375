//! A classifier from photos or features.

use std::ops::ControlFlow;
use std::path::PathBuf;

use pyo3::prelude::*;
use vwci_data::Progress;
use vwci_fit::{Embed, Event, Features, Fit, Labelled};
use vwci_metrics::read::Reader;
use vwci_report::Render;

use crate::answer::Answer;
use crate::error::{Refusal, in_keywords};
use crate::frame::{Matrix, Rows};
use crate::work::{interruptible, stop_if_abandoned};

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
    precision: Option<String>,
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
    let precision = request.precision.as_deref().map(str::parse).transpose();
    let fit = Fit {
        embed: Embed {
            backbones: request.backbones,
            skip_unreadable: request.skip_unreadable,
            data_dir: request.data_dir,
            precision: precision.map_err(Refusal::from)?,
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
    let rows = request
        .features
        .map(|rows| Rows::copy(rows, "features"))
        .transpose()?;
    let like = request
        .like
        .map(|rows| Rows::copy(rows, "like"))
        .transpose()?;
    let labels = request.labels;
    let groups = request.groups;
    let photos = request.photos;
    let out = request.out;
    let progress = request.progress;
    interruptible(py, move || {
        let mut warnings = Vec::new();
        let mut show = vwci_cli::fitting("fit");
        let mut observer = |event: Event<'_>| {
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
                let reader = Reader::new().split_column(fit.split_column.clone());
                let rows = rows.read(&reader, &mut observer)?;
                let reader = Features::reader_like(rows.headings.as_deref());
                let mut labelled = Labelled::new(rows, labels);
                labelled.groups = groups;
                labelled.like = like
                    .map(|like| like.read(&reader, &mut observer))
                    .transpose()?;
                fit.features(labelled, out, observer)?
            }
            None => fit.photos(photos.unwrap_or_default(), out, observer)?,
        };
        let digest = result.digest.clone();
        let answer = Answer::new(&result, in_keywords(&result.to_text()), &warnings)?;
        Ok((answer.with_page(result), digest))
    })
}
