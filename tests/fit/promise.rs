//! The promise on rows whose truth is known: independent ones, groups, near-copies and rare classes.

use std::ops::ControlFlow;

use rayon::prelude::*;
use vwci_eval::{ConformalRequest, MonitorRequest};
use vwci_fit::{Features, Fit, FitResult, Labelled};
use vwci_run::{Classifier, RunFolder, Runs, Sampling, Split};

use super::normal;

const MAX_ERROR: f64 = 0.1;
const NEW_ROWS: usize = 4000;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Independent,
    /// 150 things with eight rows each, which are named as groups.
    Groups,
    /// The same, with nothing said.
    NearCopies,
    /// 6% of the rows are in classes of one.
    RareClasses,
}

struct World {
    centres: Vec<Vec<f32>>,
    draw: Box<dyn FnMut() -> f32>,
}

impl World {
    /// Three classes so far `apart`, and 24 rare ones beside them.
    fn new(width: usize, apart: f32, seed: u64) -> Self {
        let mut draw = normal(seed);
        let mut centres = vec![vec![0.0; width]; 27];
        for (class, centre) in centres.iter_mut().enumerate() {
            if class >= 3 {
                centre.fill_with(|| 0.3 * draw());
            }
            centre[class % 3] += apart;
        }
        let draw = Box::new(draw);
        Self { centres, draw }
    }

    /// A thing for each label, as so many rows.
    fn rows(&mut self, labels: &[usize], shots: usize) -> Labelled {
        let mut values = Vec::new();
        for &label in labels {
            let centre = self.centres[label].iter();
            let thing: Vec<f32> = centre.map(|value| value + (self.draw)()).collect();
            for _ in 0..shots {
                values.extend(thing.iter().map(|value| value + 0.1 * (self.draw)()));
            }
        }
        let features = Features::new(values, self.centres[0].len()).unwrap();
        Labelled::new(features, labels.iter().flat_map(|label| vec![label; shots]))
    }
}

fn labels(common: usize, rare: usize) -> Vec<usize> {
    (0..3).cycle().take(common).chain(3..3 + rare).collect()
}

fn fit(request: Fit, rows: Labelled) -> (FitResult, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let result = request.features(rows, &folder, |_| ControlFlow::Continue(()));
    (result.unwrap(), folder)
}

fn promising() -> Fit {
    Fit {
        max_error: Some(MAX_ERROR),
        ..Fit::default()
    }
}

/// On new rows: the share that the rule answers, the share of those that are wrong, and that of 90% sets
/// which hold the label.
fn simulate(kind: Kind, seed: u64) -> [f64; 3] {
    let mut world = World::new(32, 2.4, seed);
    let (known, shots) = match kind {
        Kind::Independent => (labels(400, 0), 1),
        Kind::Groups | Kind::NearCopies => (labels(150, 0), 8),
        Kind::RareClasses => (labels(376, 24), 1),
    };
    let mut rows = world.rows(&known, shots);
    if kind == Kind::Groups {
        rows.groups = Some((0..1200).map(|row| (row / 8).to_string()).collect());
    }
    let (_, folder) = fit(promising(), rows);
    let runs = Runs::from(RunFolder::open(&folder).unwrap());
    let held_out = runs.input(Split::Validation, Sampling::default()).unwrap();
    let (sets, _) = ConformalRequest::default().run(&held_out, None).unwrap();
    let classifier = Classifier::open(&folder).unwrap();
    let classifier = classifier.with_conformal(sets.value).unwrap();

    let new = world.rows(&known.repeat(NEW_ROWS / known.len()), 1);
    let found = classifier.predict_features(&new.features.values, 32);
    let mut answered = 0.0;
    let mut wrong = 0.0;
    let mut covered = 0.0;
    for (row, label) in found.unwrap().iter().zip(&new.labels) {
        answered += f64::from(row.is_answered());
        wrong += f64::from(row.is_answered() && row.class_name() != label);
        let mut set = row.set().unwrap().iter();
        covered += f64::from(set.any(|&class| classifier.class_names()[class] == *label));
    }
    let rows = new.labels.len() as f64;
    [answered / rows, wrong / answered.max(1.0), covered / rows]
}

fn check_promises(fits: u64, most_broken: usize, least_covered: f64) {
    for kind in [
        Kind::Independent,
        Kind::Groups,
        Kind::NearCopies,
        Kind::RareClasses,
    ] {
        let seeds = (0..fits).into_par_iter();
        let found: Vec<_> = seeds.map(|seed| simulate(kind, seed)).collect();
        let mean = |figure: usize| found.iter().map(|fit| fit[figure]).sum::<f64>() / fits as f64;
        let broken = found.iter().filter(|fit| fit[1] > MAX_ERROR).count();
        let report = format!(
            "{kind:?}: {broken} of {fits} rules break, {:.3} answered, sets cover {:.3}",
            mean(0),
            mean(2)
        );
        println!("{report}");
        assert!(broken <= most_broken, "{report}");
        assert!(mean(0) > 0.05 && mean(2) >= least_covered, "{report}");
    }
}

#[test]
fn rules_and_sets_hold_on_every_kind_of_row() {
    check_promises(8, 2, 0.88);
}

#[test]
#[ignore = "slow"]
fn slow_rules_and_sets_break_no_more_often_than_their_level_allows() {
    // The mean coverage of 200 predictors has a standard error of 0.0015.
    check_promises(200, 20, 0.897);
}

/// The share of batches from the training source that `monitor` calls shifted.
fn false_alarms(width: usize, fits: u64) -> f64 {
    let alarms = |seed: u64| {
        let mut world = World::new(width, 2.0, seed);
        let (_, folder) = fit(Fit::default(), world.rows(&labels(300, 0), 1));
        let runs = Runs::from(RunFolder::open(&folder).unwrap());
        let held_out = runs.input(Split::Validation, Sampling::default()).unwrap();
        let is_alarm = |_: &usize| {
            let new = world.rows(&labels(300, 0), 1).features.values;
            let new = runs.unlabelled_features("new", &new, width).unwrap();
            let found = MonitorRequest::default().run(&held_out, &new);
            found.unwrap().shifted
        };
        (0..5).filter(is_alarm).count()
    };
    let alarms: usize = (0..fits).into_par_iter().map(alarms).sum();
    alarms as f64 / (5 * fits) as f64
}

#[test]
fn monitor_is_calm_in_many_dimensions() {
    assert!(false_alarms(384, 4) <= 0.1);
}

#[test]
#[ignore = "slow"]
fn slow_monitor_keeps_its_rate_of_false_alarms_on_features() {
    let rates = [16, 128, 384, 1000, 3000].map(|width| false_alarms(width, 40));
    println!("false alarms: {rates:?}");
    assert!(rates.iter().all(|&rate| rate <= 0.05), "{rates:?}");
}

#[test]
fn flipped_labels_are_listed() {
    let mut rows = World::new(16, 5.0, 0).rows(&labels(600, 0), 1);
    for row in (0..600).step_by(20) {
        rows.labels[row] = ((row + 1) % 3).to_string();
    }
    let (result, folder) = fit(promising(), rows);
    let mut table = csv::Reader::from_path(folder.path().join("doubtful-labels.csv")).unwrap();
    let row_of = |record: csv::Result<csv::StringRecord>| record.unwrap()[0].parse().unwrap();
    let listed: Vec<usize> = table.records().map(row_of).collect();
    let flipped = listed.iter().filter(|&row| row % 20 == 0).count();
    assert_eq!(result.doubtful_labels, listed.len());
    assert!(flipped >= 28 && listed.len() <= 32, "{listed:?}");
}

#[test]
fn the_other_class_is_never_an_answer() {
    let mut world = World::new(16, 5.0, 0);
    let request = Fit {
        other: Some("2".into()),
        ..promising()
    };
    let (_, folder) = fit(request, world.rows(&labels(300, 0), 1));
    let new = world.rows(&labels(300, 0), 1).features.values;
    let classifier = Classifier::open(&folder).unwrap();
    let found = classifier.predict_features(&new, 16).unwrap();
    let others = found.iter().filter(|row| row.is_other());
    assert!(others.clone().all(|row| !row.is_answered()));
    assert!((95..=105).contains(&others.count()));
    assert!(found.iter().filter(|row| row.is_answered()).count() > 190);
}
