//! Features with their labels: reading them, and checking that they can be fitted on.

use std::ops::ControlFlow;
use std::path::Path;

use vwci_data::Split;
use vwci_eval::files::PredictionFile;
use vwci_files::spelling::{self, Classes};
use vwci_files::{check_memory, listed, locate, quoted};
use vwci_metrics::read::{Pairing, Reader};
use vwci_run::folder::{OwnPhotos, Role, features_key};

use crate::error::require;
use crate::event::Observer;
use crate::matrix::Matrix;
use crate::probe::Rows;
use crate::{Error, Event, Features, Result, groups, heads};

/// With fewer rows, a class may have one value of a feature by chance.
const ROWS_FOR_A_GIVEAWAY: usize = 8;
/// The most bytes that a fit takes for each row, and for each of its features, main directions and classes.
const ROW_BYTES: u64 = 1200;
const FEATURE_BYTES: u64 = 8;
const DIRECTION_BYTES: u64 = 16;
const CLASS_BYTES: u64 = 130;

/// Labelled features that are already in memory.
#[derive(Clone, Debug)]
pub struct Labelled {
    /// The rows.
    pub features: Features,
    /// Each row's class.
    pub labels: Vec<String>,
    /// Each row's group, in place of [`Fit::groups`](crate::Fit::groups).
    pub groups: Option<Vec<String>>,
    /// Rows like those to come, in place of [`Fit::like`](crate::Fit::like).
    pub like: Option<Features>,
}

/// Where labelled features are. Each is `PATH` or `PATH:KEY`, and the last two may be a column beside the features.
#[derive(Clone, Copy, Debug)]
pub struct FeatureFiles<'a> {
    /// The features.
    pub features: &'a str,
    /// Their labels, which are otherwise looked for beside them.
    pub labels: Option<&'a str>,
    /// Their groups.
    pub groups: Option<&'a str>,
}

impl Labelled {
    /// Rows that stand alone.
    pub fn new(features: Features, labels: impl IntoIterator<Item = impl ToString>) -> Self {
        Self {
            features,
            labels: labels.into_iter().map(|label| label.to_string()).collect(),
            groups: None,
            like: None,
        }
    }

    /// Reads the `files`, and pairs their rows.
    pub fn read(
        reader: Reader,
        files: FeatureFiles<'_>,
        mut observer: impl FnMut(Event<'_>) -> ControlFlow<()> + Send,
    ) -> Result<Self> {
        let observer = &mut Observer(&mut observer);
        let own = locate(files.features).0;
        let is_array = own
            .extension()
            .is_some_and(|ending| ending.eq_ignore_ascii_case("npy"));
        require(files.labels.is_some() || !is_array, || {
            format!(
                "{} holds no labels; give them with --labels F",
                files.features
            )
        })?;
        let in_full = |given| PredictionFile::in_full(given, &own);
        let labels = files.labels.map_or(own.display().to_string(), in_full);
        let labels_file = locate(&labels).0;
        let searched = Some(labels_file.as_path()).filter(|&file| file != own);
        let groups = groups::location(files.groups, &own, searched, observer);
        let reader = reader.set_aside(PredictionFile::columns_of(
            &own,
            groups.iter().chain([&labels]),
        ));
        let mut loaded = observer.read(reader.features(Path::new(files.features))?);
        let mut features = Features::take(&mut loaded)?;
        let pairing = Pairing {
            rows: features.names.len(),
            identifiers: &loaded.identifiers,
            others: &loaded.others,
            ignored: &[],
            headings: loaded.headings.as_deref(),
        };
        let reader = if features.splits.is_some() {
            reader.split_column("none".to_owned())
        } else {
            reader
        };
        let labels = observer.read(reader.labels(labels, pairing)?).value;
        features.splits = features.splits.or(labels.splits);
        let groups = groups
            .map(|groups| reader.groups(groups, pairing))
            .transpose()?;
        Ok(Self {
            features,
            labels: labels.labels,
            groups: groups.map(|groups| observer.read(groups).value),
            like: None,
        })
    }

    /// The rows to fit, with the headings of their features and their contents.
    pub(crate) fn into_rows(
        self,
        observer: &mut Observer<'_>,
    ) -> Result<(Rows, Option<Vec<String>>, OwnPhotos)> {
        self.check_lengths()?;
        let Self {
            mut features,
            labels,
            groups,
            mut like,
        } = self;
        let groups = groups.or_else(|| {
            let families = features.families.take()?;
            groups::announce(&families.name, observer);
            Some(families.cells)
        });
        let count = labels.len();
        let splits = features
            .splits
            .take()
            .unwrap_or_else(|| vec![Split::Train; count]);
        let rows_of = |sets: &[Split]| {
            (0..count)
                .filter(|&row| sets.contains(&splits[row]))
                .collect::<Vec<_>>()
        };
        let fitted = rows_of(&[Split::Train, Split::Validation]);
        let (classes, labels) = number_classes(&labels, &fitted, observer)?;
        let directions = features.width.min(heads::directions(classes.len()));
        let row_bytes = ROW_BYTES
            + FEATURE_BYTES * features.width as u64
            + DIRECTION_BYTES * directions as u64
            + CLASS_BYTES * classes.len() as u64;
        check_memory(count as u64 * row_bytes, &format!("a fit on {count} rows"))
            .map_err(|cause| Error::Invalid(cause.to_string()))?;
        if let Some(kept) = without_giveaways(&features, &labels, classes.len(), observer)? {
            like.iter_mut()
                .chain([&mut features])
                .for_each(|rows| rows.keep(&kept));
        }
        let role = |split: &Split| {
            if *split == Split::Test {
                Role::Measured
            } else {
                Role::Trained
            }
        };
        let keys = features.values.chunks(features.width).map(features_key);
        let contents = keys.zip(splits.iter().map(role)).collect();
        let mut matrix = Matrix {
            values: features.values,
            width: features.width,
        };
        matrix
            .values
            .extend(like.into_iter().flat_map(|like| like.values));
        let rows = Rows {
            like: (count..matrix.len()).collect(),
            features: matrix,
            other: None,
            classes,
            labels,
            names: features.names,
            groups,
            fitted,
            validation: rows_of(&[Split::Validation]),
            test: rows_of(&[Split::Test]),
        };
        Ok((rows, features.headings, contents))
    }

    fn check_lengths(&self) -> Result<()> {
        let features = &self.features;
        let count = features.values.len() / features.width.max(1);
        for (what, found) in [
            ("labels", self.labels.len()),
            ("names", features.names.len()),
            ("groups", self.groups.as_ref().map_or(count, Vec::len)),
            ("sets", features.splits.as_ref().map_or(count, Vec::len)),
        ] {
            require(found == count, || {
                format!("there are {found} {what} for {count} rows of features")
            })?;
        }
        let Some(like) = &self.like else {
            return Ok(());
        };
        require(like.width == features.width, || {
            format!(
                "the rows to come have {} features, and the others {}",
                like.width, features.width
            )
        })?;
        let both = like.headings.as_ref().zip(features.headings.as_ref());
        require(
            both.is_none_or(|(theirs, ours)| {
                theirs
                    .iter()
                    .zip(ours)
                    .all(|(a, b)| a.eq_ignore_ascii_case(b))
            }),
            || "the rows to come have other headings than the rows to fit on".into(),
        )
    }
}

/// The classes of the `fitted` rows, and each label's place among them.
fn number_classes(
    labels: &[String],
    fitted: &[usize],
    observer: &mut Observer<'_>,
) -> Result<(Vec<String>, Vec<u32>)> {
    if let Some(row) = labels.iter().position(|label| spelling::is_no_label(label)) {
        return Err(Error::Invalid(format!(
            "row index {row} has no label; leave that row out"
        )));
    }
    let classes = Classes::among(fitted.iter().map(|&row| &labels[row]));
    let names = &classes.names;
    require(names.len() >= 2, || {
        "at least 2 classes are needed, and the labels to train on have fewer".into()
    })?;
    let is_fraction = |name: &&String| {
        name.replace(',', ".")
            .parse::<f64>()
            .is_ok_and(|value| value.fract() != 0.0)
    };
    require(
        names.len() <= 20 || names.iter().filter(is_fraction).count() < names.len() / 2,
        || {
            format!(
                "the labels are {} different numbers such as {}, and not classes",
                names.len(),
                names[1]
            )
        },
    )?;
    classes
        .warnings()
        .iter()
        .for_each(|warning| observer.warn(warning));
    let class = |label: &String| {
        let problem = || {
            format!(
                "the class {} is in the test set, but has no training rows",
                quoted(label)
            )
        };
        classes.find(label).ok_or_else(|| Error::Invalid(problem()))
    };
    let labels = labels.iter().map(class).collect::<Result<_>>()?;
    Ok((classes.names, labels))
}

/// The columns to keep, if others have one value for each class. Those are the label in another form, and
/// held-out figures wouldn't show it.
fn without_giveaways(
    features: &Features,
    labels: &[u32],
    classes: usize,
    observer: &mut Observer<'_>,
) -> Result<Option<Vec<usize>>> {
    let mut sizes = vec![0; classes];
    labels.iter().for_each(|&label| sizes[label as usize] += 1);
    let follows_label = |&place: &usize| {
        let mut values = vec![None; classes];
        let mut cells = features
            .values
            .iter()
            .skip(place)
            .step_by(features.width)
            .zip(labels);
        let is_constant =
            cells.all(|(&cell, &label)| *values[label as usize].get_or_insert(cell) == cell);
        let mut attested = (0..classes)
            .filter(|&class| sizes[class] >= ROWS_FOR_A_GIVEAWAY)
            .map(|class| values[class]);
        is_constant
            && attested
                .next()
                .is_some_and(|first| attested.any(|other| other != first))
    };
    let (giveaways, kept): (Vec<_>, Vec<_>) = (0..features.width).partition(follows_label);
    if giveaways.is_empty() || kept.is_empty() || features.are_chosen {
        return Ok(None);
    }
    let Some(headings) = &features.headings else {
        return Err(Error::Invalid(format!(
            "column index {} of the features has one value for each class, so it gives the label away; remove it",
            giveaways[0]
        )));
    };
    observer.warn(&format!(
        "left out of the features, since it has one value for each class and so gives the label away: column {}",
        listed(giveaways.iter().map(|&place| quoted(&headings[place])))
    ));
    Ok(Some(kept))
}
