//! A temperature folded into the last layer.

use std::ops::ControlFlow;

use tempfile::TempDir;
use vwci_metrics::{Calibrator, Method};
use vwci_train::Event;

use super::{training, weights};

const RECIPE: &str = "loss = 'ce'\nmodel = 'wrn16-8'\nimage-size = 8\ncrop-padding = 0\ntrain-size = 400\nepochs = 3";

#[test]
fn folding_equals_a_calibrator_from_the_validation_rows() {
    let folder = TempDir::new().unwrap();
    let [plain, folded] = [false, true].map(|folds| {
        let recipe = format!("{RECIPE}\nval-fraction = 0.25\nfold-temperature = {folds}");
        training(&recipe, folder.path().join(folds.to_string()))
            .run()
            .unwrap()
    });
    let held_out = plain.validation_predictions().unwrap().unwrap();
    let calibrator = Calibrator::fit(Method::Temperature, &held_out).unwrap();
    let temperature = calibrator.temperature().unwrap();
    assert!((temperature - 1.0).abs() > 0.01, "{temperature}");
    assert_eq!(plain.metrics().folded_temperature, None);
    assert_eq!(folded.metrics().folded_temperature, Some(temperature));

    let scaled = calibrator
        .apply(&plain.test_predictions().unwrap())
        .unwrap();
    let want = scaled.summary(15).unwrap().nll.unwrap();
    assert!((folded.metrics().test.nll.unwrap() - want).abs() < 1e-5);

    // Further training starts from the network as it was before.
    let recipe = format!("init = '{}'\n{RECIPE}\nlr = 1e-12", folded.path().display());
    let further = training(&recipe, folder.path().join("further"))
        .run()
        .unwrap();
    let [before, after] = [&plain, &further].map(|run| run.network().unwrap());
    assert!(super::largest_gap(before.parameters(), after.parameters()) < 1e-5);

    let [plain, folded] = [plain, folded].map(|run| run.network().unwrap().tensors().unwrap());
    for (name, before) in plain {
        let divisor = if name.starts_with("classifier.") {
            temperature
        } else {
            1.0
        };
        assert!(
            super::largest_gap(&(before / divisor).unwrap(), &folded[&name]) < 1e-6,
            "{name}"
        );
    }
}

#[test]
fn what_prevents_folding_is_told_before_training_and_changes_nothing() {
    for (changes, want) in [
        ("", "there are 0"),
        ("val-fraction = 0.2", "there are 80"),
        ("val-fraction = 0.25\nheads = 2", "several heads"),
    ] {
        let folder = TempDir::new().unwrap();
        let run = |folds: bool| {
            let recipe = format!("{RECIPE}\n{changes}\nfold-temperature = {folds}");
            let mut told = Vec::new();
            let run = training(&recipe, folder.path().join(folds.to_string())).run_with(|event| {
                match event {
                    Event::NotFolding(reason) => told.push(reason.to_owned()),
                    Event::Started { .. } => told.push("started".to_owned()),
                    _ => {}
                }
                ControlFlow::Continue(())
            });
            (run.unwrap(), told)
        };
        let (plain, untold) = run(false);
        let (asked, told) = run(true);
        assert_eq!(untold, ["started"]);
        assert!(told.len() == 2 && told[0].contains(want), "{told:?}");
        assert_eq!(asked.metrics().folded_temperature, None);
        assert!(weights(&plain) == weights(&asked));
    }
}
