//! What to fit, and gathering its rows from photos or files.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Instant;

use vwci_data::{Framing, Photos, Split};
use vwci_eval::{NO_GROUPS, ThresholdRequest};
use vwci_files::{listed, quoted};
use vwci_metrics::read::{Identifier, Pairing, Reader};
use vwci_run::folder::{FitFolder, OwnPhotos, Role};
use vwci_run::{BackbonePrecision, RunFolder};
use vwci_train::{Recipe, Training};

use crate::error::require;
use crate::event::Observer;
use crate::matrix::{Matrix, spaced};
use crate::outcome::Terms;
use crate::probe::{Destination, Rows, Source};
use crate::{
    Embed, Event, FeatureFiles, Features, FitResult, Labelled, Result, collection, groups,
};

/// The name of the backbone that asks for a network trained from scratch.
const NO_BACKBONE: &str = "none";
/// The most photos like those to come that get features.
const MOST_LIKE: usize = 512;

/// Makes a run folder with a calibrated classifier. It needs no settings: start from `default()`, and
/// assign those that you want.
#[derive(Clone, Debug, Default)]
pub struct Fit {
    /// How photos become features. The one backbone `none` trains a network from scratch instead.
    pub embed: Embed,
    /// Adds a rule that abstains where need be, so that at most this share of the answers are wrong.
    pub max_error: Option<f64>,
    /// Makes that promise for each predicted class by itself, with a threshold of its own.
    pub per_class: bool,
    /// The class whose examples are "none of these". The classifier abstains on what it takes for that class.
    pub other: Option<String>,
    /// Unlabelled photos like those to come, or a file of their features.
    pub like: Option<PathBuf>,
    /// What keeps rows in one fold: a column of the table that is fitted, a file, or `FILE:COLUMN`. By default it
    /// is any column such as `patient`, and `none` is none.
    pub groups: Option<String>,
    /// Replaces an earlier fit with a sound rule even if the new rule answers nothing, or is broken on the
    /// test photos. Otherwise that is an [`Error::EarlierKept`](crate::Error::EarlierKept).
    pub replace: bool,
    /// A table's column of files.
    pub file_column: Option<String>,
    /// A table's column of classes.
    pub label_column: Option<String>,
    /// A table's column that says `train`, `val` or `test`.
    pub split_column: Option<String>,
}

impl Fit {
    /// Fits on a folder or a table of photos. Any `test` photos serve only to report on.
    pub fn photos(
        &self,
        photos: impl AsRef<Path>,
        out: impl AsRef<Path>,
        mut observer: impl FnMut(Event<'_>) -> ControlFlow<()> + Send,
    ) -> Result<FitResult> {
        let path = photos.as_ref();
        let out = out.as_ref();
        let start = Instant::now();
        let observer = &mut Observer(&mut observer);
        self.check()?;
        require(path.exists(), || {
            format!("there is no folder or table {}", path.display())
        })?;
        if self
            .embed
            .backbones
            .iter()
            .any(|name| name.eq_ignore_ascii_case(NO_BACKBONE))
        {
            return self.train_from_scratch(path, out, observer);
        }
        let table = Photos::new(path, 1)
            .file_column(self.file_column.clone())
            .label_column(self.label_column.clone());
        let listing = table
            .split_column(self.split_column.clone())
            .files(|progress| observer.listing(progress))?;
        let other = self.other_among(&listing.classes)?;
        let photos = &listing.photos;
        let mut files: Vec<_> = listing
            .photos
            .iter()
            .map(|photo| photo.path.clone())
            .collect();
        let names: Vec<_> = files
            .iter()
            .map(|file| file.display().to_string())
            .collect();
        let reader = Reader::new().only_joins(true);
        let by_file = [Identifier::new("file".into(), names.clone())];
        let pairing = Pairing {
            rows: names.len(),
            identifiers: &by_file,
            ..Pairing::default()
        };
        let groups = groups::location(self.groups.as_deref(), path, Some(path), observer)
            .map(|location| reader.groups(location, pairing))
            .transpose()?
            .map(|loaded| observer.read(loaded).value);
        let levels = Framing::levels_of(&files);
        if let Some([low, high]) = levels {
            observer.warn(&format!("the 16-bit photos use only the values from {low} to {high}, so that range is stretched"));
        }
        if let Some(like) = &self.like {
            require(like.exists(), || {
                format!("there is no folder or table {}", like.display())
            })?;
            files.extend(spaced(&collection::list(like, observer)?.0, MOST_LIKE));
        }

        let destination = self.claim(out, self.embed.names().len(), observer)?;
        let embedding = self.embed.observed(&files, levels, observer)?;
        let kept = &embedding.kept;
        let rows_of = |sets: &[Option<Split>]| {
            (0..kept.len())
                .filter(|&row| sets.contains(&photos.get(kept[row]).map(|photo| photo.split)))
                .collect::<Vec<_>>()
        };
        let labelled = kept.iter().take_while(|&&photo| photo < photos.len());
        let seen = |(&photo, key): (&usize, &Option<_>)| match photos.get(photo)?.split {
            Split::Test => Some(((*key)?, Role::Measured)),
            _ => Some(((*key)?, Role::Trained)),
        };
        let contents: OwnPhotos = kept.iter().zip(&embedding.keys).filter_map(seen).collect();
        let rows = Rows {
            other,
            classes: listing.classes.clone(),
            labels: labelled.clone().map(|&photo| photos[photo].label).collect(),
            names: labelled
                .clone()
                .map(|&photo| names[photo].clone())
                .collect(),
            groups: groups.map(|groups| labelled.map(|&photo| groups[photo].clone()).collect()),
            fitted: rows_of(&[Some(Split::Train), Some(Split::Validation)]),
            validation: rows_of(&[Some(Split::Validation)]),
            test: rows_of(&[Some(Split::Test)]),
            like: rows_of(&[None]),
            features: Matrix {
                width: embedding.width(),
                values: embedding.values,
            },
        };
        let source = Source::Photos {
            path,
            contents: &contents,
            levels,
            backbones: &embedding.backbones,
            blocks: &embedding.blocks,
        };
        rows.fit(&source, destination, start, observer)
    }

    /// Fits on a file of features, given as `PATH` or `PATH:KEY`. With no file of `labels`, they are
    /// looked for beside the features.
    pub fn feature_file(
        &self,
        file: &str,
        labels: Option<&str>,
        out: impl AsRef<Path>,
        mut observer: impl FnMut(Event<'_>) -> ControlFlow<()> + Send,
    ) -> Result<FitResult> {
        let files = FeatureFiles {
            features: file,
            labels: labels.or(self.label_column.as_deref()),
            groups: self.groups.as_deref(),
        };
        let reader = Reader::new().split_column(self.split_column.clone());
        let mut labelled = Labelled::read(reader, files, &mut observer)?;
        if let Some(like) = &self.like {
            let reader = Features::reader_like(labelled.features.headings.as_deref());
            labelled.like = Some(Features::read(&reader, like, &mut Observer(&mut observer))?);
        }
        self.features(labelled, out, observer)
    }

    /// Fits on features that are in memory.
    pub fn features(
        &self,
        mut labelled: Labelled,
        out: impl AsRef<Path>,
        mut observer: impl FnMut(Event<'_>) -> ControlFlow<()> + Send,
    ) -> Result<FitResult> {
        self.check()?;
        let observer = &mut Observer(&mut observer);
        if self.groups.as_deref() == Some(NO_GROUPS) {
            labelled.features.families = None;
        }
        let (mut rows, headings, contents) = labelled.into_rows(observer)?;
        rows.other = self.other_among(&rows.classes)?;
        let source = Source::Features {
            headings: headings.as_deref(),
            contents: &contents,
        };
        let destination = self.claim(out.as_ref(), 0, observer)?;
        rows.fit(&source, destination, Instant::now(), observer)
    }

    /// Refuses now what would otherwise fail after the features are made.
    fn check(&self) -> Result<()> {
        self.embed.chosen_precision()?;
        require(
            self.max_error
                .is_none_or(|share| share > 0.0 && share < 1.0),
            || "the error rate must be above 0 and below 1".into(),
        )?;
        require(self.max_error.is_some() || !self.per_class, || {
            "--per-class needs an error rate; add --max-error".into()
        })
    }

    /// The class that `other` names, in any letter case that leaves no doubt.
    fn other_among(&self, classes: &[String]) -> Result<Option<String>> {
        let Some(other) = &self.other else {
            return Ok(None);
        };
        let mut found: Vec<&String> = classes.iter().collect();
        if classes.contains(other) {
            found.retain(|&name| name == other);
        } else {
            found.retain(|name| name.to_lowercase() == other.to_lowercase());
        }
        require(found.len() == 1, || {
            let classes = listed(classes.iter().map(|name| quoted(name)));
            format!(
                "--other is {}, which is none of the classes {classes}",
                quoted(other)
            )
        })?;
        Ok(Some(found[0].clone()))
    }

    fn claim(
        &self,
        out: &Path,
        backbones: usize,
        observer: &mut Observer<'_>,
    ) -> Result<Destination> {
        let folder = FitFolder::claim(out, backbones, self.max_error.is_some())?;
        let terms = self.terms(folder.earlier().as_ref(), observer);
        Ok(Destination { folder, terms })
    }

    fn terms(&self, earlier: Option<&RunFolder>, observer: &mut Observer<'_>) -> Terms {
        let is_sound = earlier.is_some_and(RunFolder::has_sound_rule);
        if is_sound && self.max_error.is_none() {
            observer.warn("the earlier fit promised an error rate, and without --max-error this one drops that promise");
        }
        Terms {
            promise: self.max_error.map(|max_error| ThresholdRequest {
                max_error,
                per_class: self.per_class,
                ..ThresholdRequest::default()
            }),
            guards_earlier: is_sound && !self.replace,
        }
    }

    fn train_from_scratch(
        &self,
        photos: &Path,
        out: &Path,
        observer: &mut Observer<'_>,
    ) -> Result<FitResult> {
        let is_plain = self.like.is_none() && self.groups.is_none() && self.other.is_none();
        require(is_plain && self.embed.backbones.len() == 1, || {
            "--like, --groups, --other and further backbones need features, and --backbone none makes none"
                .into()
        })?;
        let precision = self.embed.precision;
        require(precision != Some(BackbonePrecision::Int8), || {
            "--backbone none trains in f32 or bf16, and not in int8".into()
        })?;
        let recipe = Recipe {
            precision: precision.map(|precision| precision.to_string()),
            // A folder may be called what a benchmark set is.
            data: Some(Path::new(".").join(photos).display().to_string()),
            fold_temperature: Some(true),
            skip_unreadable: Some(self.embed.skip_unreadable),
            file_column: self.file_column.clone(),
            label_column: self.label_column.clone(),
            split_column: self.split_column.clone(),
            ..Recipe::default()
        };
        let training = Training::new(recipe.check()?, out).device(self.embed.device.clone());
        let run = training
            .data_dir(self.embed.data_dir.clone())
            .run_with(|event| observer.0(Event::Training(event)))?;
        let terms = self.terms(Some(&run), observer);
        terms.conclude(&run, None, |findings| run.replace_findings(findings))
    }
}
