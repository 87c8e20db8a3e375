//! Finished runs on whole sets of images, alone and as an ensemble.

use vwci_data::ImageSet;
use vwci_metrics::Predictions;
use vwci_run::{RunFolder, Runs, Sampling, Unfamiliar};
use vwci_train::{Classifier, Rows};

use super::*;

const SMALL: &str =
    "model = 'wrn16-8'\nloss = 'ce'\nimage-size = 8\nclasses = 5\nval-fraction = 0.2";

fn runs(folder: &TempDir, changes: &[&str]) -> Vec<RunFolder> {
    let run = |(index, changes): (usize, &&str)| {
        let folder = folder.path().join(index.to_string());
        training(&format!("{SMALL}\n{changes}"), folder)
            .run()
            .unwrap()
    };
    changes.iter().enumerate().map(run).collect()
}

fn test_images(run: &RunFolder) -> ImageSet {
    run.images(Rows::Test, &DataDir::new("unused")).unwrap()
}

fn probabilities(predictions: &Predictions) -> Tensor {
    let rows = (0..predictions.rows()).map(|row| predictions.probabilities(row).unwrap());
    let rows = Tensor::new(rows.collect::<Vec<_>>(), &Device::Cpu).unwrap();
    rows.to_dtype(candle_core::DType::F32).unwrap()
}

#[test]
fn an_ensemble_predicts_the_mean_of_its_runs() {
    let folder = TempDir::new().unwrap();
    // The second has other training rows, and so another normalisation.
    let runs = runs(
        &folder,
        &["", "seed = 1\ntrain-size = 50", "test-size = 30"],
    );
    let [first, second] = [0, 1].map(|run| probabilities(&runs[run].test_predictions().unwrap()));
    assert!(largest_gap(&first, &second) > 0.01);
    let want = ((first + second).unwrap() / 2.0).unwrap();
    let stored = ensemble_predictions(&runs[..2], Rows::Test).unwrap();
    let classifier = Classifier::ensemble(&runs[..2], &Device::Cpu).unwrap();
    for found in [
        stored,
        classifier.predict_set(&test_images(&runs[0])).unwrap(),
    ] {
        assert!(largest_gap(&probabilities(&found), &want) < 1e-5);
    }
    assert_refused(
        ensemble_predictions(&runs, Rows::Test),
        "different test rows",
    );
    assert_refused(
        ensemble_predictions(&runs[..2], Rows::Validation),
        "different validation rows",
    );
    assert_refused(classifier.to_onnx(), "export each alone");
}

#[test]
fn fgsm_moves_each_byte_the_way_that_raises_the_nll() {
    let folder = TempDir::new().unwrap();
    // Wide enough that no pixel is hidden behind shut ReLUs.
    let runs = runs(
        &folder,
        &["width = 0.4", "width = 0.4\nseed = 1\ntrain-size = 50"],
    );
    let image = test_images(&runs[0]).select(&[3]).unwrap();
    for members in [1, 2] {
        let classifier = Classifier::ensemble(&runs[..members], &Device::Cpu).unwrap();
        let nll = |at: usize, byte: u8| {
            let mut pixels = image.pixels();
            pixels[at] = byte;
            let prediction = classifier.predict_pixels(&pixels).unwrap().remove(0);
            -prediction.probabilities()[image.labels()[0] as usize].ln()
        };
        let attacked = classifier.attack_set(&image, 8).unwrap().pixels();
        let mut slopes: Vec<_> = image
            .pixels()
            .into_iter()
            .enumerate()
            .map(|(at, byte)| {
                (
                    nll(at, byte.saturating_add(1)) - nll(at, byte.saturating_sub(1)),
                    byte,
                    attacked[at],
                )
            })
            .collect();
        // The flattest can turn round at a ReLU's kink.
        slopes.sort_by(|a, b| a.0.abs().total_cmp(&b.0.abs()));
        for &(slope, byte, got) in &slopes[16..] {
            assert_eq!(
                got,
                byte.saturating_add_signed(if slope > 0.0 { 8 } else { -8 })
            );
        }
    }
}

#[test]
fn unfamiliar_images_come_in_the_runs_shape() {
    let folder = TempDir::new().unwrap();
    let run = runs(&folder, &[""]).remove(0);
    let test = test_images(&run);
    let pictures = folder.path().join("pictures");
    fs::create_dir(&pictures).unwrap();
    let find = |name: &str| {
        run.unfamiliar_images(
            &name.parse::<Unfamiliar>().unwrap(),
            &test,
            &DataDir::new("unused"),
            0,
        )
    };
    assert_refused(find(pictures.to_str().unwrap()), "a folder with images");
    image::RgbImage::new(30, 20)
        .save(pictures.join("a.png"))
        .unwrap();
    for (name, rows) in [
        ("noise", 40),
        ("Unseen_Classes", 40),
        ("sample", 40),
        (pictures.to_str().unwrap(), 1),
    ] {
        let found = find(name).unwrap();
        assert_eq!((found.len(), found.shape()), (rows, test.shape()), "{name}");
    }
}

fn ensemble_predictions(
    runs: &[RunFolder],
    rows: Rows,
) -> vwci_run::Result<vwci_metrics::Predictions> {
    let folders: Vec<_> = runs.iter().map(|run| run.path().into()).collect();
    Ok(Runs::open(&folders)?
        .input(rows, Sampling::default())?
        .predictions)
}

#[test]
fn a_run_reports_the_alpha_that_its_loss_has() {
    use candle_core::{Device, Tensor};
    for rule in vwci_loss::AlphaRule::ALL {
        let folder = TempDir::new().unwrap();
        let run = training(&format!("alpha = '{rule}'"), &folder)
            .run()
            .unwrap();
        let images = run.images(Rows::Test, &DataDir::new("unused")).unwrap();
        let classifier = Classifier::new(run, &Device::Cpu).unwrap();
        let check = |row: vwci_run::MonteCarlo| {
            let logits = Tensor::new(row.passes, &Device::Cpu)
                .unwrap()
                .log()
                .unwrap();
            let want = rule
                .alpha(&logits.unsqueeze(1).unwrap())
                .unwrap()
                .to_vec1::<f64>()
                .unwrap()[0];
            assert!(
                want > 0.0 && (row.alpha - want).abs() < 1e-9,
                "{rule}: {}, not {want}",
                row.alpha
            );
        };
        classifier.sample_set(&images, 3, 0, check).unwrap();
    }
}
