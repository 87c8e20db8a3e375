//! `vwci predict`, mostly with the run folder that is kept from format 1.

use std::fs;

use image::{GrayImage, Rgb, RgbImage};
use serde_json::{Value, json};
use vwci_data::{DataDir, Source};
use vwci_metrics::{ConformalMethod, ConformalPlan, Predictions};
use vwci_train::{Classifier, RunFolder};

use crate::evaluate::says;
use crate::stored::with_fixture;
use crate::support::{Outcome, Sandbox};

/// The stored run as `run`, and its hundred test images as `images/000.png` and so on.
pub fn stored_run() -> Sandbox {
    let sandbox = with_fixture("network-1");
    fs::create_dir(sandbox.path("images")).unwrap();
    let test = Source::Sample.load(&DataDir::new("unused")).unwrap().test;
    let test = test.stratified(100).unwrap();
    for row in 0..test.len() {
        let image = GrayImage::from_raw(32, 32, test.image(row).unwrap().to_vec()).unwrap();
        let file = sandbox.path(&format!("images/{row:03}.png"));
        image.save(file).unwrap();
    }
    sandbox
}

/// JPEGs of many sizes in `folder/{cat,dog,fox}`. Each class has a colour, but every third photo has
/// the next class's, so that any model makes mistakes for a calibrator to learn from.
pub fn write_photos(sandbox: &Sandbox, folder: &str, per_class: u32) {
    for (class, name) in (0..).zip(["cat", "dog", "fox"]) {
        let folder = sandbox.path(folder).join(name);
        fs::create_dir_all(&folder).unwrap();
        for index in 0..per_class {
            let colour = (class + u32::from(index % 3 == 2)) % 3;
            let pixel = |x: u32, y: u32| {
                let stripe = (x * (index + 1) + y * (class + index)) % 64;
                Rgb([0, 1, 2].map(|channel| (stripe + 160 * u32::from(channel == colour)) as u8))
            };
            let photo = RgbImage::from_fn(40 + index, 70 - index / 2 + per_class, pixel);
            photo.save(folder.join(format!("{index:03}.jpg"))).unwrap();
        }
    }
}

fn rows(outcome: Outcome) -> Vec<Value> {
    outcome.json()["predictions"].as_array().unwrap().clone()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

/// Compares every listed probability. Other kernels than the stored run's round differently.
#[track_caller]
fn assert_probabilities(rows: &[Value], want: &Predictions) {
    assert_eq!(rows.len(), want.rows());
    let names = want.class_names().unwrap();
    for (place, (row, outcome)) in rows.iter().zip(want.outcomes()).enumerate() {
        let want = want.probabilities(place).unwrap();
        let top = row["top"].as_array().unwrap();
        assert_eq!(top.len(), names.len());
        assert!(top.is_sorted_by(|a, b| number(&a["probability"]) >= number(&b["probability"])));
        for candidate in top {
            let class = names.iter().position(|name| candidate["class"] == *name);
            let gap = number(&candidate["probability"]) - want[class.unwrap()];
            assert!(gap.abs() < 1e-4, "{row}: {want:?}");
        }
        assert_eq!(row["class"], names[outcome.predicted()]);
        assert_eq!(row["confidence"], top[0]["probability"]);
    }
}

fn test_predictions(sandbox: &Sandbox) -> Predictions {
    let run = RunFolder::open(sandbox.path("run")).unwrap();
    run.test_predictions().unwrap()
}

#[test]
fn the_stored_run_predicts_its_stored_values() {
    let sandbox = stored_run();
    let stored = test_predictions(&sandbox);
    let found = rows(sandbox.run("predict run images --top-k 99 --json"));
    assert_probabilities(&found, &stored);

    let fit = "calibrate run --method vector --out vector.json";
    sandbox.run(fit).succeeds();
    let calibrator = vwci_metrics::Calibrator::from_json(&sandbox.text("vector.json")).unwrap();
    let found = rows(sandbox.run("predict run images --top-k 10 --json --calibrator vector.json"));
    assert_probabilities(&found, &calibrator.apply(&stored).unwrap());
}

#[test]
fn a_run_on_photos_predicts_its_test_logits() {
    let sandbox = Sandbox::new();
    write_photos(&sandbox, "photos/train", 12);
    write_photos(&sandbox, "photos/test", 5);
    let train = "train --data photos --image-size 19 --crop-fraction 0.8 --model resnet18 --width 0.1 --batch 8 --epochs 4 --out run";
    sandbox.run(train).succeeds();
    let found = rows(sandbox.run("predict run photos/test --json"));
    assert_probabilities(&found, &test_predictions(&sandbox));

    let classifier = Classifier::open(sandbox.path("run")).unwrap();
    let photo = "photos/test/dog/000.jpg";
    let from_bytes = classifier.predict_bytes(&sandbox.read(photo)).unwrap();
    assert_eq!(from_bytes, classifier.predict(sandbox.path(photo)).unwrap());
    assert!((from_bytes.confidence() - number(&found[5]["confidence"])).abs() < 1e-5);
    assert_eq!(
        classifier
            .predict_pixels(&[9; 2 * 19 * 19 * 3])
            .unwrap()
            .len(),
        2
    );
    assert!(classifier.predict_pixels(&[9; 100]).is_err());
    fn can_be_shared(_: impl Send + Sync) {}
    can_be_shared(classifier);
}

#[test]
fn an_image_gets_the_same_result_in_any_company() {
    let sandbox = stored_run();
    let fit = "conformal run --method aps --out aps.json";
    sandbox.run(fit).succeeds();
    let predict = |rest: &str| rows(sandbox.run(&format!("predict run {rest} --json")));
    let flags = "--conformal aps.json --passes 10";
    let all = predict(&format!("images {flags}"));
    for row in [0, 37, 99] {
        let alone = predict(&format!("images/{row:03}.png {flags}"));
        assert_eq!(alone, [all[row].clone()]);
    }

    let reseeded = &predict(&format!("images/000.png {flags} --seed 1"))[0];
    assert_ne!(reseeded["alpha"], all[0]["alpha"]);
    assert_eq!(reseeded["top"], all[0]["top"]);
    // A calibrator changes neither the passes nor the set.
    let cooled = &predict(&format!("images/000.png {flags} --temperature 3"))[0];
    assert!(number(&cooled["confidence"]) < number(&all[0]["confidence"]));
    for key in ["mc_mean", "mc_variance", "alpha", "set"] {
        assert_eq!(cooled[key], all[0][key], "{key}");
    }
    for row in &all {
        let [mean, variance, alpha] =
            ["mc_mean", "mc_variance", "alpha"].map(|key| number(&row[key]));
        assert!(variance > 0.0 && variance < mean * (1.0 - mean), "{row}");
        assert!(alpha > 0.0 && alpha < 1.0, "{row}");
    }
}

#[test]
fn saved_sets_are_those_that_were_measured() {
    let sandbox = stored_run();
    let fit = "conformal run --coverage 80% --out sets.json --json";
    let measured = sandbox.run(fit).json();
    let found = rows(sandbox.run("predict run images --conformal sets.json --json"));
    let stored = test_predictions(&sandbox);
    let mut members = 0;
    let mut hits = 0;
    for (row, outcome) in found.iter().zip(stored.outcomes()) {
        let set = row["set"].as_array().unwrap();
        members += set.len() as u32;
        hits += u32::from(set.contains(&json!(stored.class_name(outcome.label()))));
    }
    assert_eq!(f64::from(members) / 100.0, measured["mean_size"]);
    assert_eq!(f64::from(hits) / 100.0, measured["coverage"]);
    let misnamed = sandbox.run("conformal run --out sets.csv");
    misnamed.fails(2, &["FILE.json", "--new"]);
}

#[test]
fn every_format_holds_the_same_answers() {
    let sandbox = stored_run();
    let stored = test_predictions(&sandbox);
    let is_unsure = |row: usize| stored.outcomes()[row].confidence() < 0.3;
    let unsure = (0..100).filter(|&row| is_unsure(row)).count();
    assert!((1..100).contains(&unsure));
    let predict = |flags: &str| {
        let common = "predict run images --abstain-below 30% --top-k 2";
        sandbox.run(&format!("{common} {flags}")).succeeds().stdout
    };
    assert_eq!(predict("").matches("(abstained)").count(), unsure);
    let summary = format!("Classified 100 images, and abstained on {unsure} of them.");
    says(&predict("--out a.CSV"), &[&summary]);
    assert_eq!(predict("--format csv"), sandbox.text("a.CSV"));
    predict("--out a.tsv");
    assert_eq!(
        sandbox.text("a.tsv").replace('\t', ","),
        sandbox.text("a.CSV")
    );
    let summary: Value = serde_json::from_str(&predict("--out a.json --json")).unwrap();
    assert_eq!(summary["abstained"], unsure);
    assert_eq!(predict("--json"), sandbox.text("a.json"));

    let whole: Value = serde_json::from_str(&sandbox.text("a.json")).unwrap();
    let table = sandbox.text("a.CSV");
    let mut lines = table.lines();
    let header = "file,class,confidence,top1_class,top1_probability,top2_class,top2_probability";
    assert_eq!(lines.next(), Some(header));
    assert_eq!(lines.clone().count(), 100);
    for (place, line) in lines.enumerate() {
        let row = &whole["predictions"][place];
        let fields: Vec<_> = line.split(',').collect();
        assert_eq!(row["class"].is_null(), is_unsure(place));
        assert_eq!(row["file"], fields[0]);
        assert_eq!(row["class"].as_str().unwrap_or_default(), fields[1]);
        assert_eq!(row["confidence"], fields[2].parse::<f64>().unwrap());
        assert_eq!(row["top"][1]["class"], fields[5]);
    }
}

#[test]
fn names_stay_text() {
    let sandbox = stored_run();
    let manifest = sandbox.text("run/run.toml");
    let manifest = manifest.replace("Trouser", "@SUM(A1)");
    sandbox.write("run/run.toml", manifest.replace("Bag", r"\u001b[2J,猫"));
    sandbox.write("=1+1.png", sandbox.read("images/000.png"));
    let predict = "predict run =1+1.png --top-k 10";

    sandbox.run(&format!("{predict} --out a.csv")).succeeds();
    let mut table = csv::Reader::from_path(sandbox.path("a.csv")).unwrap();
    let record = table.records().next().unwrap().unwrap();
    assert_eq!(&record[0], "'=1+1.png");
    for name in ["'@SUM(A1)", "\u{1b}[2J,猫"] {
        assert!(record.iter().any(|field| field == name), "{record:?}");
    }
    let shown = sandbox.run(predict).succeeds().stdout;
    says(&shown, &["=1+1.png", r"\u{1b}[2J,猫"]);
    assert!(!shown.contains('\u{1b}'));
    let found = rows(sandbox.run(&format!("{predict} --json")));
    assert_eq!(found[0]["file"], "=1+1.png");
}

#[test]
fn unreadable_images_are_named_and_the_others_kept() {
    let sandbox = stored_run();
    let whole = rows(sandbox.run("predict run images --json"));
    sandbox.write("images/010.png", &sandbox.read("images/010.png")[..60]);
    sandbox.write("images/070.png", "");
    sandbox.write("images/notes.txt", "not an image");
    let outcome = sandbox.run("predict run images --out a.json");
    assert_eq!(outcome.code, Some(1));
    let error = "error: 2 of 100 images could not be read";
    says(&outcome.stderr, &["010.png", "070.png", error]);
    let saved: Value = serde_json::from_str(&sandbox.text("a.json")).unwrap();
    let kept = [&whole[..10], &whole[11..70], &whole[71..]].concat();
    assert_eq!(saved["predictions"], json!(kept));
    assert_eq!(saved["unreadable"][1]["file"], whole[70]["file"]);

    let outcome = sandbox.run("predict run images/notes.txt");
    outcome.fails(1, &["1 of 1 image"]);
}

#[test]
fn what_does_not_suit_is_refused_before_any_work() {
    let sandbox = stored_run();
    let predict = |rest: &str| sandbox.run(&format!("predict run {rest}"));
    predict("images absent").fails(1, &["cannot open absent"]);
    fs::create_dir(sandbox.path("empty")).unwrap();
    predict("empty").fails(1, &["empty holds no image file"]);
    predict("images --out a.xlsx").fails(2, &["a.xlsx", ".csv"]);
    predict("images --out run/history.csv").fails(2, &["also an input"]);
    predict("images --out images/003.png --format csv").fails(2, &["also an input"]);
    predict("images --passes 1").fails(2, &["--passes"]);
    predict("images --temperature 0").fails(2, &["above 0"]);
    predict("images --json --format csv").fails(2, &["--json", "--format"]);
    let swapped = sandbox.run("predict images run");
    swapped.fails(1, &["images is not a run folder"]);

    sandbox.run("calibrate run --out t.json").succeeds();
    let renamed = sandbox.text("t.json").replace("Coat", "Hat");
    sandbox.write("hat.json", renamed);
    predict("images --calibrator hat.json").fails(1, &["hat.json", "class 4", "Hat", "Coat"]);
    predict("images --conformal t.json").fails(1, &["t.json", "vwci-calibrator"]);
    let two = Predictions::from_probabilities([0.9, 0.1].repeat(20), 2, &[0, 1].repeat(10));
    let two = ConformalPlan::new(ConformalMethod::Aps, 0.1).fit(&two.unwrap());
    sandbox.write("two.json", two.unwrap().to_json());
    predict("images --conformal two.json").fails(1, &["two.json", "2 classes", "has 10"]);
    let top =
        r#"{"format": "vwci-calibrator", "version": 1, "method": "histogram", "top_label": [0.5]}"#;
    sandbox.write("top.json", top);
    predict("images --calibrator top.json").fails(1, &["top.json", "top label"]);

    let manifest = sandbox.text("run/run.toml");
    sandbox.write(
        "run/run.toml",
        manifest.replace("noise = 0.2", "noise = 0.0"),
    );
    predict("images --passes 5").fails(1, &["no masks"]);
    for (old, new) in [("0.2973029", "0.0"), ("height = 16", "height = 0")] {
        sandbox.write("run/run.toml", manifest.replace(old, new));
        predict("images").fails(1, &["run.toml is damaged"]);
    }
}
