//! The steps of reading scores and labels, in order.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use vwci_files::table::{Column, Table};

use super::classes::{Classes, NAME_THEM, refuse_negative};
use super::columns::{self, ROWS_FOR_A_PATTERN, is_called, role, titles};
use super::doubt::Found;
use super::error::{Result, invalid};
use super::labels::{self, IGNORED, Labels};
use super::loaded::{Loaded, Remarks, ScoreRows};
use super::location::Location;
use super::settings::Reader;
use super::{doubt, identifiers, names, scores};
use crate::{Error, Predictions, ScoreKind, Scores};

impl Reader {
    /// Reads scores of the given `kind` and their labels.
    ///
    /// With no `labels`, they are looked for in the file of scores. A single column of scores is
    /// the positive class's, of two classes.
    pub fn predictions(
        &self,
        kind: ScoreKind,
        scores: impl AsRef<Path>,
        labels: Option<&Path>,
    ) -> Result<Loaded<Predictions>> {
        let at = Location::parse(scores.as_ref(), self.score_columns.as_deref());
        let labels_at = Location::parse(labels.unwrap_or(&at.path), self.label_column.as_deref());
        let mut reading = Reading::start(self, kind, &at, labels_at.key.as_deref())?;
        let (labels, source) = if at.is_same_file(&labels_at) && !reading.table.is_array {
            reading.labels_among_scores(labels_at.key.as_deref())?
        } else {
            reading.labels_apart(&labels_at)?
        };
        let chosen = reading.choose_scores(Some(&labels))?;
        let (value, _) = reading.check_scores(&chosen, Some(&labels))?;
        let mut remarks = reading.remarks;
        remarks.roles.push(format!("labels {source}"));
        doubt::pairing(&value, &labels.origin, &mut remarks);
        doubt::labels(&value, &labels.origin, &reading.found, &mut remarks);
        if value.ignored_rows() > 0
            && value.rows() >= ROWS_FOR_A_PATTERN
            && labels.distinct.len() == 1
        {
            remarks.doubts.push(labels.origin.note(format!(
                "only one class is left without the ignored label; if that is a class too, {NAME_THEM}"
            )));
        }
        remarks.finish(value, &reading.table.origin, self.insists)
    }

    /// Reads and checks scores that have no labels, or whose labels don't matter.
    pub fn scores(&self, kind: ScoreKind, file: impl AsRef<Path>) -> Result<Loaded<ScoreRows>> {
        let at = Location::parse(file.as_ref(), self.score_columns.as_deref());
        let mut reading = Reading::start(self, kind, &at, None)?;
        scores::refuse_labels(&reading.table)?;
        // The file may hold labels all the same.
        let label = columns::single(&reading.table, self.label_column.as_deref(), |_| false);
        reading.label = label.unwrap_or(None);
        let chosen = reading.choose_scores(None)?;
        let (checked, scores) = reading.check_scores(&chosen, None)?;
        let classes = checked.classes();
        let class_names = checked.class_names().map(<[_]>::to_vec);
        // Once the checked predictions are gone, the scores can be handed on without a copy.
        drop(checked);
        let scores = Arc::unwrap_or_clone(scores);
        let remarks = reading.remarks;
        let identifiers = remarks.identifiers.clone();
        let rows = ScoreRows {
            scores,
            classes,
            class_names,
            identifiers,
        };
        remarks.finish(rows, &reading.table.origin, self.insists)
    }
}

/// A table of scores, with the roles that its columns have been given so far.
struct Reading<'a> {
    reader: &'a Reader,
    kind: ScoreKind,
    table: Table,
    /// The scores' columns, where the user listed them.
    key: Option<&'a str>,
    id: Option<usize>,
    label: Option<usize>,
    aside: Vec<usize>,
    found: Found,
    /// The columns that have no role, in words.
    left_out: Option<String>,
    remarks: Remarks,
}

impl<'a> Reading<'a> {
    fn start(
        reader: &'a Reader,
        kind: ScoreKind,
        at: &'a Location,
        label: Option<&str>,
    ) -> Result<Self> {
        let arrays = match kind {
            ScoreKind::Logits => "logits logit scores",
            ScoreKind::Probabilities => "probabilities probs prob proba probas yprob yproba scores",
        };
        let table = reader.open(at, arrays, label)?;
        super::check_room(table.rows, table.columns.len())
            .map_err(|cause| table.origin.error(cause))?;
        let remarks = Remarks::on(&table);
        let aside = reader.aside.iter().filter(|_| !table.is_array);
        let aside = aside.flat_map(|key| columns::select(&table, key).unwrap_or_default());
        Ok(Self {
            id: identifiers::named(&table, reader.id_column.as_deref(), false)?,
            aside: aside.collect(),
            reader,
            kind,
            table,
            key: at.key.as_deref(),
            label: None,
            found: Found::Named,
            left_out: None,
            remarks,
        })
    }

    /// The labels, and where they were found.
    fn labels_among_scores(&mut self, key: Option<&str>) -> Result<(Labels, String)> {
        let (place, is_guess) = labels::among_scores(&self.table, key, self.id)?;
        let table = &self.table;
        let rows: Vec<_> = (0..self.table.rows).collect();
        self.label = Some(place);
        self.found = match labels::rival(table, place).filter(|_| key.is_none()) {
            _ if is_guess => Found::Guessed,
            Some((other, share)) => Found::Beside(titles(table, &[other]), share),
            None => Found::Named,
        };
        let labels = Labels::read(table, &[place], &rows, self.reader.ignore_label)?;
        Ok((labels, role(table, &[place])))
    }

    /// The same from a file or array of their own, put in the order of the scores.
    fn labels_apart(&mut self, at: &Location) -> Result<(Labels, String)> {
        let table = self.reader.open(at, names::LABELS, Some("*"))?;
        let both = [&self.table, &table];
        let remarks = &mut self.remarks;
        remarks.notes.extend_from_slice(&table.notes);
        if table.is_array && table.origin.file == self.table.origin.file {
            let problem =
                "this one array can't be both scores and labels; give the labels' file too";
            return Err(table.origin.error(problem).into());
        }
        scores::refuse_labels(&self.table)?;
        let key = at.key.as_deref().filter(|_| !table.is_array);
        let keyed = key.map(|key| columns::select(&table, key)).transpose()?;
        let flag = self.reader.id_column.as_deref();
        let join = identifiers::join(both, flag, keyed.as_deref().unwrap_or_default(), remarks)?;
        let keys = join.as_ref().map_or(&[][..], |join| &join.columns[1]);
        let places = keyed.map_or_else(|| labels::alone(&table, keys), Ok)?;
        let (rows, paired) = match join {
            Some(identifiers::Join { columns, rows }) => {
                self.id = Some(columns[0][0]);
                self.aside.extend(&columns[0][1..]);
                (rows, format!("joined on {}", titles(&table, &columns[1])))
            }
            None => (
                labels::rows_in_order(both, places[0], remarks)?,
                "in row order".into(),
            ),
        };
        let labels = Labels::read(&table, &places, &rows, self.reader.ignore_label)?;
        let place = role(&table, &places);
        let file = &table.origin.file;
        Ok((labels, format!("{place} of {file}, {paired}")))
    }

    /// Gives every other column its role, and returns the scores'.
    fn choose_scores(&mut self, labels: Option<&Labels>) -> Result<Vec<usize>> {
        let table = &self.table;
        let remarks = &mut self.remarks;
        let predicted = columns::single(table, self.reader.predicted_column.as_deref(), |_| false)?;
        let mut taken: Vec<_> = [self.id, self.label, predicted]
            .into_iter()
            .flatten()
            .collect();
        taken.extend(&self.aside);
        let mut chosen = scores::choose(table, self.key, self.kind, &taken, labels)?;
        let expected = self.reader.expected_headings.as_deref().unwrap_or_default();
        if let Ok(ordered) = columns::by_headings(table, &chosen, expected)
            && ordered.len() == chosen.len()
        {
            chosen = ordered;
        } else if labels.is_none() && self.reader.class_names.is_some() {
            doubt::numbering(table, &chosen, remarks);
        }
        let mut used: HashSet<_> = chosen.iter().copied().chain(self.label).collect();
        identifiers::collect(table, self.id, &mut used, labels, remarks);
        used.extend(&self.aside);
        let others = table.find(|c| !used.contains(&c.place) && !is_called(c, names::LABELS));
        if self.key.is_none() && !others.is_empty() {
            let note = format!("left out of the scores: column {}", titles(table, &others));
            remarks.notes.push(table.origin.note(&note));
            self.left_out = Some(note);
        }
        let is_predicted = |column: &Column| is_called(column, names::PREDICTED);
        if let (&[score], Some(predicted)) =
            (&chosen[..], predicted.or(table.find(is_predicted).pop()))
        {
            doubt::lone_score(table, self.kind, [score, predicted], remarks);
        }
        Ok(chosen)
    }

    /// Narrows the table to the scores, and matches them to the labels. With no `labels`, every row
    /// gets class 0 as a placeholder.
    fn check_scores(
        &mut self,
        chosen: &[usize],
        labels: Option<&Labels>,
    ) -> Result<(Predictions, Arc<Scores>)> {
        let table = &mut self.table;
        let remarks = &mut self.remarks;
        let kind = self.kind;
        let what = if chosen.len() == 1 {
            "the positive class's score"
        } else {
            "scores"
        };
        let mut phrase = format!("{what} {}", role(table, chosen));
        table.keep(chosen);
        let given = self.reader.class_names.as_deref();
        let headings: Vec<_> = table
            .columns
            .iter()
            .map(|column| column.name.clone())
            .collect();
        refuse_negative(
            &headings,
            &table.origin,
            given.or(self.reader.expected_classes.as_deref()),
        )?;
        remarks.headings = table.has_header().then(|| headings.clone());
        let mut classes = Classes::of(headings, &table.origin, given)?;
        let mut labelled = Vec::new();
        let mut indices = vec![0; table.rows];
        if let Some(labels) = labels {
            // A cell that is no number may be why the columns aren't what the labels name.
            labelled = classes
                .find(labels)
                .map_err(|error| scores::first_word(table).unwrap_or(error))?;
            indices = labels.indices(&labelled);
            let how = if classes.is_by_name { "name" } else { "place" };
            phrase += &format!(", matched to labels by {how}");
        }
        remarks.roles.push(phrase);
        if kind == ScoreKind::Logits && !table.is_array && self.key.is_none() && given.is_none() {
            doubt::several_models(table, &labelled, remarks);
            doubt::strays(table, &labelled, classes.is_by_name, remarks);
        }
        let scores = Arc::new(scores::take(table, kind, remarks));
        let builder = Predictions::builder().ignore_label(IGNORED);
        let built = (builder.class_names(classes.names)).shared_scores(
            kind,
            scores.clone(),
            classes.count,
            &indices,
        );
        let value = built.map_err(|cause| match (&cause, labels) {
            (&Error::BadScore { row, class, value }, _) if value.is_nan() && !table.is_array => {
                columns::bad_cell(table, row, class.min(chosen.len() - 1), "a number").into()
            }
            (Error::BadLabel { .. }, Some(labels)) => invalid(&labels.origin, cause),
            _ => invalid(&table.origin, cause),
        })?;
        doubt::order(
            &value,
            &table.origin,
            &self.left_out,
            labels.is_some(),
            remarks,
        );
        Ok((value, scores))
    }
}
