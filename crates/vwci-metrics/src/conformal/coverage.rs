//! How conformal sets did on labelled rows.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// One row's set.
pub(super) struct Measured {
    pub label: usize,
    pub size: usize,
    pub holds_label: bool,
}

/// How conformal sets did on labelled rows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConformalSummary {
    /// The number of rows measured.
    pub rows: usize,
    /// The share of sets that hold the label.
    pub coverage: f64,
    /// The mean number of classes in a set.
    pub mean_size: f64,
    /// Whether too few held-out rows made sets hold every class. Tell the user when this is so.
    pub trivial: bool,
}

/// How the sets did on the rows of one class.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ClassCoverage {
    /// The index of the class.
    pub class: usize,
    /// The figures of the rows that have it as their label.
    pub summary: ConformalSummary,
}

impl ConformalSummary {
    fn new<'a>(sets: impl Iterator<Item = &'a Measured> + Clone, trivial: bool) -> Self {
        let rows = sets.clone().count();
        Self {
            rows,
            coverage: sets.clone().filter(|set| set.holds_label).count() as f64 / rows as f64,
            mean_size: sets.map(|set| set.size).sum::<usize>() as f64 / rows as f64,
            trivial,
        }
    }
}

/// The figures of all the sets, and of each class's.
pub(super) fn summarise(
    sets: &[Measured],
    trivial: bool,
) -> (ConformalSummary, Vec<ClassCoverage>) {
    let mut by_label = BTreeMap::<usize, Vec<&Measured>>::new();
    sets.iter()
        .for_each(|set| by_label.entry(set.label).or_default().push(set));
    let cover = |(class, sets): (usize, Vec<_>)| ClassCoverage {
        class,
        summary: ConformalSummary::new(sets.into_iter(), trivial),
    };
    (
        ConformalSummary::new(sets.iter(), trivial),
        by_label.into_iter().map(cover).collect(),
    )
}
