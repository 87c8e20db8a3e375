//! A temperature folded into the last layer.

use tempfile::TempDir;
use vwci_metrics::{Calibrator, Method};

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
fn too_few_validation_rows_leave_the_network_alone() {
    let folder = TempDir::new().unwrap();
    let [plain, asked] = [false, true].map(|folds| {
        let recipe = format!("{RECIPE}\nval-fraction = 0.2\nfold-temperature = {folds}");
        training(&recipe, folder.path().join(folds.to_string()))
            .run()
            .unwrap()
    });
    assert_eq!(asked.metrics().folded_temperature, None);
    assert!(weights(&plain) == weights(&asked));
}
