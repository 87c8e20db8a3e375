//! Is one model really better than another?

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use vwci_metrics::{Intervals, Summary};

use crate::diagnosis::symptoms;
use crate::error::Result;
use crate::input::{Context, Input};
use crate::options::{Bootstrap, Measuring};

/// Compares each model with the first by a paired bootstrap. Rows are paired by their identifiers, if
/// both have the same ones, and otherwise in order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CompareRequest {
    /// The bins and the seed.
    #[serde(flatten)]
    pub measuring: Measuring,
    /// The resamples and the level.
    #[serde(flatten)]
    pub bootstrap: Bootstrap,
}

/// Models side by side: the JSON of `vwci compare`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Comparison {
    /// The models, in the order given.
    pub models: Vec<Compared>,
    /// The resamples behind each interval.
    pub resamples: usize,
    /// What is not in the JSON.
    #[serde(skip)]
    pub context: Context,
}

/// One model of a [`Comparison`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compared {
    /// Its name.
    pub name: String,
    /// Its basic figures.
    #[serde(flatten)]
    pub summary: Summary,
    /// Its figures minus the first model's; absent unless the two share their rows.
    pub difference: Option<Intervals>,
}

impl CompareRequest {
    /// Compares one or more models.
    pub fn run(&self, inputs: &[Input]) -> Result<Comparison> {
        let first = inputs.first().ok_or(vwci_metrics::Error::NoRows)?;
        let (resampling, resamples) = self
            .bootstrap
            .plan(self.measuring, first.predictions.rows());
        let mut models = Vec::new();
        let mut context = Context::default();
        for input in inputs {
            let name = input.name.clone();
            let rows = &input.predictions;
            let summary = rows.summary(self.measuring.bins)?;
            context.notes.push(input.description.clone());
            context
                .warnings
                .extend(symptoms(&name, &summary, rows.classes()));
            context.plot(&name, rows);
            let joined = order_like(first, input)
                .map(|order| rows.select(order))
                .transpose()?;
            let paired = joined.as_ref().unwrap_or(rows);
            let difference =
                (!models.is_empty()).then(|| resampling.compare(paired, &first.predictions));
            if let Some(Err(error)) = &difference {
                let cause = match rows.class_names().zip(first.predictions.class_names()) {
                    Some((own, first)) if own != first => {
                        ", and their classes differ in name or order"
                    }
                    _ => "",
                };
                let warning = format!("{name} is not paired with {}: {error}{cause}", first.name);
                context.warnings.push(warning);
            }
            let difference = difference.and_then(Result::ok);
            models.push(Compared {
                name,
                summary,
                difference,
            });
        }
        Ok(Comparison {
            models,
            resamples,
            context,
        })
    }
}

/// For each row of `first`, the row of `other` with the same identifier, if they are in another order.
fn order_like(first: &Input, other: &Input) -> Option<Vec<usize>> {
    // An index with no heading may merely count each file's rows.
    let columns = first
        .identifiers
        .iter()
        .filter(|(name, _)| !name.is_empty());
    let mut pairs = columns.flat_map(|ours| {
        other
            .identifiers
            .iter()
            .map(move |theirs| (&ours.1, &theirs.1))
    });
    pairs.find_map(|(ours, theirs)| {
        let mut places: HashMap<&String, usize> = theirs.iter().zip(0..).collect();
        let order: Vec<usize> = ours
            .iter()
            .map(|cell| places.remove(cell))
            .collect::<Option<_>>()?;
        (ours.len() == theirs.len() && !order.is_sorted()).then_some(order)
    })
}
