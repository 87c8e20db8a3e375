//! The result of applying. Field names are JSON keys.

use serde::{Deserialize, Serialize};
use serde_json::json;
use vwci_metrics::Predictions;

use crate::input::{Column, Context};

/// What was done: the JSON of `vwci apply`, with each row's results beside it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Applied {
    /// The number of rows.
    pub rows: usize,
    /// The number of classes.
    pub classes: usize,
    /// The class shares that the probabilities were adjusted to.
    pub prior: Option<Vec<f64>>,
    /// The class shares that they assumed before.
    pub old_prior: Option<Vec<f64>>,
    /// The number of rows that the rule did not answer.
    pub abstained: Option<usize>,
    /// The mean expected cost of the decisions.
    pub expected_cost: Option<f64>,
    /// The mean number of classes in a set.
    pub mean_size: Option<f64>,
    /// Where the caller saved the rows.
    pub out: Option<String>,
    /// What is not in the JSON. Its one plotted entry has the final probabilities.
    #[serde(skip)]
    pub context: Context,
    /// Each row's decision, by the rule or by the costs; `None` where the rule abstains.
    #[serde(skip)]
    pub decisions: Vec<Option<String>>,
    /// Each decision's expected cost.
    #[serde(skip)]
    pub expected_costs: Vec<f64>,
    /// Each row's set, likeliest class first.
    #[serde(skip)]
    pub sets: Vec<Vec<usize>>,
}

impl Applied {
    /// What was decided for each row, as the columns `decision`, `expected_cost`, `set_size` and `set`.
    /// A set is a JSON list of the classes of `named`, since a name can hold any separator.
    pub fn columns(&self, named: &Predictions) -> Vec<Column> {
        let names = |set: &Vec<usize>| {
            let names: Vec<_> = set.iter().map(|&class| named.class_name(class)).collect();
            json!(names).to_string()
        };
        let columns: [(_, Vec<String>); 4] = [
            (
                "decision",
                self.decisions
                    .iter()
                    .cloned()
                    .map(Option::unwrap_or_default)
                    .collect(),
            ),
            (
                "expected_cost",
                self.expected_costs.iter().map(f64::to_string).collect(),
            ),
            (
                "set_size",
                self.sets.iter().map(|set| set.len().to_string()).collect(),
            ),
            ("set", self.sets.iter().map(names).collect()),
        ];
        let filled = columns.into_iter().filter(|(_, cells)| !cells.is_empty());
        filled
            .map(|(heading, cells)| (heading.into(), cells))
            .collect()
    }
}
