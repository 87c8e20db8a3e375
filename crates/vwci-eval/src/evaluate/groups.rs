//! How each group of rows fares.

use serde::{Deserialize, Serialize};
use vwci_metrics::{Error, Predictions, Result, Rule, RuleEffect, Summary};

/// The figures of one group.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GroupFigures {
    /// The group.
    pub name: String,
    /// Its basic figures.
    #[serde(flatten)]
    pub summary: Summary,
    /// Wilson's 95% interval for its accuracy.
    pub accuracy_interval: Option<(f64, f64)>,
    /// What the rule does on it.
    pub rule: Option<RuleEffect>,
}

/// Each group that has any weight, from the lowest accuracy up; of equals, the larger first.
pub(super) fn measure(
    rows: &Predictions,
    bins: usize,
    rule: Option<&Rule>,
) -> Result<Vec<GroupFigures>> {
    let mut groups = Vec::new();
    if !rows.has_named_groups() {
        return Ok(groups);
    }
    for (name, members) in rows.groups() {
        let own = rows.select(members)?;
        let summary = match own.summary(bins) {
            Err(Error::NoWeight) => continue,
            found => found?,
        };
        groups.push(GroupFigures {
            name: name.into(),
            summary,
            accuracy_interval: own.reliability(1)?.bins()[0].accuracy_interval(),
            rule: rule.map(|rule| rule.effect(&own)),
        });
    }
    groups.sort_by(|a, b| {
        (a.summary.accuracy.total_cmp(&b.summary.accuracy))
            .then(b.summary.rows.cmp(&a.summary.rows))
    });
    Ok(groups)
}
