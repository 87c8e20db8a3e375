//! Fitting on photos.

use std::fs;

use image::{ImageBuffer, Luma, Rgb, RgbImage};
use serde_json::Value;
use vwci_run::{Classifier, RunFolder};

use super::tiny::{read_features, write_dinov2};
use super::{number, predictions};
use crate::evaluate::says;
use crate::hub::{TIMM, stand_in};
use crate::stored::with_fixture;
use crate::support::{Outcome, Sandbox};

/// Each photo has a tint of its own, since to a small random network those of one colour would be copies.
pub fn write_photos(sandbox: &Sandbox, folder: &str, per_class: u32) {
    for (class, name) in (0..).zip(["cat", "dog", "fox"]) {
        let folder = sandbox.path(folder).join(name);
        fs::create_dir_all(&folder).unwrap();
        for index in 0..per_class {
            let colour = (class + u32::from(index % 5 == 4)) % 3;
            let tint = |channel: u32| {
                (index + per_class + 7 * class + 1).pow(2) * (17 + 14 * channel) % 89
            };
            let pixel = |x: u32, y: u32| {
                let stripe = (x * (index + 1) + y * (class + index)) % 32;
                Rgb([0, 1, 2].map(|channel| {
                    (stripe + tint(channel) + 120 * u32::from(channel == colour)) as u8
                }))
            };
            let photo = RgbImage::from_fn(40 + index, 70 - index / 2 + per_class, pixel);
            photo.save(folder.join(format!("{index:03}.jpg"))).unwrap();
        }
    }
}

pub fn with_photos(per_class: u32) -> Sandbox {
    let sandbox = Sandbox::new();
    write_photos(&sandbox, "photos", per_class);
    write_dinov2(&sandbox, "dino");
    sandbox
}

/// `photos/train`, `photos/test`, and the backbones `dino` and `resnet`.
pub fn with_test_photos() -> Sandbox {
    let sandbox = with_photos(5);
    sandbox.write("resnet", stand_in(&sandbox, TIMM));
    fs::remove_dir_all(sandbox.path("photos")).unwrap();
    write_photos(&sandbox, "photos/train", 20);
    write_photos(&sandbox, "photos/test", 9);
    sandbox
}

/// `predict` runs the saved networks, and must repeat what `fit` stored for the test photos.
fn check_test_photos(sandbox: &Sandbox) -> Vec<Value> {
    let rows = predictions(sandbox.run("predict run photos/test --json").json());
    let stored = RunFolder::open(sandbox.path("run"))
        .unwrap()
        .test_predictions()
        .unwrap();
    assert_eq!(rows.len(), stored.rows());
    for ((row, want), &distance) in rows
        .iter()
        .zip(stored.outcomes())
        .zip(stored.distances().unwrap())
    {
        assert!(
            (number(&row["confidence"]) - want.confidence()).abs() < 1e-3,
            "{row}"
        );
        assert!(
            (number(&row["distance"]) - f64::from(distance)).abs() < 1e-3,
            "{row}"
        );
    }
    rows
}

#[test]
fn every_command_uses_the_calibration_and_rule_unasked() {
    let sandbox = with_test_photos();
    let fitted = sandbox
        .run("fit photos --backbone dino --backbone resnet --max-error 55% --out run --json")
        .json();
    assert_eq!(
        [
            &fitted["rows"],
            &fitted["held_out"]["rows"],
            &fitted["train_rows"]
        ],
        [24, 60, 60]
    );
    // To the tiny networks, the other three are copies of training photos.
    let kept = sandbox.text("run/run-fit.json");
    for (class, index) in (0..27).map(|photo| (["cat", "dog", "fox"][photo / 9], photo % 9)) {
        let name = format!("test/{class}/{index:03}.jpg");
        if !kept.contains(&name) {
            fs::remove_file(sandbox.path("photos").join(name)).unwrap();
        }
    }
    // Four fifths of the photos have their class's colour.
    assert!(
        number(&fitted["accuracy"]) > 0.55 && number(&fitted["rule"]["coverage"]) > 0.0,
        "{fitted}"
    );
    for file in ["dino", "resnet"] {
        fs::remove_file(sandbox.path(file)).unwrap();
    }

    let answered = check_test_photos(&sandbox)
        .iter()
        .filter(|row| !row["class"].is_null())
        .count();
    assert_eq!(fitted["rule"]["answered"], answered);
    for more in ["", "--data photos/test", "--corruptions blur"] {
        let measured = sandbox
            .run(&format!("evaluate run --quick --json {more}"))
            .json();
        assert_eq!(measured["rule"]["answered"], answered);
        assert!((number(&measured["nll"]) - number(&fitted["nll"])).abs() < 1e-3);
    }
    let watched = sandbox.run("monitor run photos/test --json").json();
    assert_eq!(
        (&watched["shifted"], &watched["rule"]["coverage"]),
        (&false.into(), &fitted["rule"]["coverage"])
    );
    let compared =
        sandbox.run("compare run --logits run/test-logits.npy --labels run/test-labels.npy");
    compared.succeeds();
    says(
        &sandbox.run("export run --onnx run.onnx").succeeds().stdout,
        &["`answer`"],
    );
    assert!(
        Classifier::open(sandbox.path("run"))
            .unwrap()
            .rule()
            .is_some()
    );
    says(
        &sandbox.text("run/report.html"),
        &["Promised: at most 55%", "data:image/jpeg"],
    );

    says(
        &sandbox
            .run("predict run photos/test --temperature 2")
            .succeeds()
            .stderr,
        &["own rule", "left out"],
    );
    for (command, cause) in [
        ("evaluate run --fgsm 1", "no gradient"),
        ("evaluate run --passes 5", "no masks"),
        ("evaluate run --split train", "--data"),
        ("predict run donor photos/test", "ensemble"),
        ("train --init run --out other", "no weights to start from"),
        ("train --data photos --out run", "no training to resume"),
        (
            "fit photos --backbone run/backbone-1.safetensors --out donor",
            "no run of `vwci train`",
        ),
    ] {
        sandbox.run(command).fails(1, &[cause]);
    }
}

#[test]
fn a_black_picture_is_a_stranger() {
    let sandbox = with_photos(12);
    RgbImage::new(50, 50)
        .save(sandbox.path("black.png"))
        .unwrap();
    assert_eq!(
        sandbox
            .run("fit photos --backbone dino --out run --json")
            .json()["tested"],
        false
    );
    sandbox
        .run("conformal run --coverage 50% --out sets.json")
        .succeeds();
    let rows = predictions(
        sandbox
            .run("predict run black.png photos/cat/000.jpg --conformal sets.json --json")
            .json(),
    );
    assert_eq!(
        [&rows[0]["class"], &rows[0]["reason"]],
        [&Value::Null, &"stranger".into()]
    );
    assert_eq!(rows[0]["set"].as_array().unwrap().len(), 3);
    assert_eq!(
        [&rows[1]["class"], &rows[1]["reason"]],
        [&"cat".into(), &Value::Null]
    );
    let watched = sandbox
        .run(&format!("monitor run {} --json", "black.png ".repeat(20)))
        .json();
    assert!(watched["strangers"] == 20 && number(&watched["distance_shift"]["p_value"]) < 0.01);
}

#[test]
fn features_are_made_once_whatever_their_file_is_called() {
    let sandbox = with_photos(4);
    let new = |more: &str| {
        sandbox
            .run(&format!("embed photos --backbone dino --json {more}"))
            .json()["new"]
            .clone()
    };
    assert_eq!(
        [
            new("--shard 0/5 --out 0.npz"),
            new("--shard 1/5 --out 1.npz")
        ],
        [3, 3]
    );
    assert_eq!(new("--out all.npz"), 6);
    let all = read_features(&sandbox, "all.npz");
    let part = read_features(&sandbox, "1.npz");
    assert_eq!(
        all.chunks(384)
            .skip(1)
            .step_by(5)
            .collect::<Vec<_>>()
            .concat(),
        part
    );

    fs::rename(sandbox.path("photos/fox"), sandbox.path("photos/wolf")).unwrap();
    says(
        &sandbox
            .run("fit photos --backbone dino --out run")
            .succeeds()
            .stderr,
        &["0 photos to do"],
    );
    let from_archive = sandbox
        .run("fit --features all.npz --out other --json")
        .json();
    assert_eq!(from_archive["rows"], 12);
    let shard = predictions(sandbox.run("predict run photos --shard 2/3 --json").json());
    let whole = predictions(sandbox.run("predict run photos --json").json());
    assert_eq!(
        shard,
        whole.into_iter().skip(2).step_by(3).collect::<Vec<_>>()
    );
    sandbox
        .run("predict run photos --shard 3/3")
        .fails(2, &["counted from 0"]);

    // As a kill would leave them: each of the three files loses the end of its last record.
    let cache = fs::read_dir(sandbox.path("data/features"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap();
    for file in fs::read_dir(cache.path())
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        let bytes = fs::read(&file).unwrap();
        fs::write(&file, &bytes[..bytes.len() - 9]).unwrap();
    }
    assert_eq!(new("--out again.npz"), 3);
    assert_eq!(read_features(&sandbox, "again.npz"), all);
}

#[test]
fn an_unreadable_photo_loses_no_work() {
    let sandbox = with_photos(4);
    sandbox.write(
        "photos/cat/cut.jpg",
        &sandbox.read("photos/cat/000.jpg")[..200],
    );
    let fit = "fit photos --backbone dino --out run";
    sandbox
        .run(fit)
        .fails(1, &["1 of 13", "cut.jpg", "--skip-unreadable"]);
    let again = sandbox.run(&format!("{fit} --skip-unreadable --json"));
    says(&again.stderr, &["12 from the cache"]);
    assert_eq!(again.json()["train_rows"], 12);
}

#[test]
fn groups_are_joined_on_the_files_of_a_table() {
    let sandbox = with_photos(4);
    let rows = ["fox", "cat", "dog"].map(|class| {
        (0..4).map(move |n| format!("photos/{class}/00{n}.jpg,{class},{class}{}\n", n / 4))
    });
    sandbox.write(
        "t.csv",
        format!(
            "path,label,patient\n{}",
            rows.into_iter().flatten().collect::<String>()
        ),
    );
    // Each class is one patient.
    sandbox
        .run("fit t.csv --backbone dino --groups patient --out run")
        .fails(1, &["nothing can be held out"]);
    sandbox
        .run("fit t.csv --backbone dino --groups site --out run")
        .fails(1, &["no column \"site\""]);
    sandbox.write("groups.txt", "a\nb\n".repeat(6));
    sandbox
        .run("fit photos --backbone dino --groups groups.txt --out run")
        .fails(1, &["can't be matched"]);
}

#[test]
fn dim_16_bit_photos_are_stretched_in_fitting_and_predicting() {
    let sandbox = Sandbox::new();
    write_dinov2(&sandbox, "dino");
    for (class, n) in (0..2).flat_map(|class| (0..6).map(move |n| (class, n))) {
        fs::create_dir_all(sandbox.path(&format!("photos/{class}"))).unwrap();
        // All of these would be one grey in 8 bits.
        let photo = ImageBuffer::from_fn(32, 32, |x, y| {
            Luma([(1000 + 60 * class + (x * n + y) % 20) as u16])
        });
        photo
            .save(sandbox.path(&format!("photos/{class}/{n}.png")))
            .unwrap();
    }
    assert_eq!(
        sandbox
            .run("fit photos --backbone dino --out run --json")
            .json()["accuracy"],
        1.0
    );
    let rows = predictions(sandbox.run("predict run photos --json").json());
    assert_eq!([&rows[0]["class"], &rows[11]["class"]], ["0", "1"]);
}

#[test]
fn with_no_network_the_error_names_both_ways_out() {
    let sandbox = with_photos(3);
    let mut fit = sandbox.command("fit photos --out run");
    let fit = fit
        .env("HF_HUB_OFFLINE", "1")
        .env("HF_HUB_CACHE", sandbox.path("hub"));
    Outcome::from(fit.output().unwrap())
        .fails(1, &["dinov2-base", "--backbone FILE", "--backbone none"]);
}

#[test]
#[ignore = "slow"]
fn slow_a_network_from_scratch_has_its_own_rule() {
    let sandbox = with_photos(8);
    let fitted = sandbox
        .run("fit photos --backbone none --max-error 5% --out run --json")
        .json();
    assert!(
        fitted["rule"]["promise"]["threshold"].is_null(),
        "three photos promise nothing"
    );
    assert_eq!(
        sandbox.run("predict run photos --json").json()["abstained"],
        24
    );
    sandbox
        .run("fit photos --backbone none --out run")
        .succeeds();
    assert_eq!(
        sandbox.run("predict run photos --json").json()["abstained"],
        0
    );
}

/// The folder lacks only its backbone, which is the tiny DINOv2.
#[test]
fn format_1_still_opens() {
    let sandbox = with_fixture("probe-1");
    write_dinov2(&sandbox, "run/backbone-1.safetensors");
    write_photos(&sandbox, "photos/test", 3);
    let answered = check_test_photos(&sandbox)
        .iter()
        .filter(|row| !row["class"].is_null())
        .count();
    assert_eq!(
        sandbox.run("evaluate run --quick --json").json()["rule"]["answered"],
        answered
    );

    sandbox.write(
        "run/run-fit.json",
        sandbox
            .text("run/run-fit.json")
            .replace("\"format\":1", "\"format\":2"),
    );
    sandbox
        .run("evaluate run")
        .fails(1, &["run-fit.json", "upgrade"]);
}

#[test]
fn own_and_unreadable_photos_are_left_out_of_new_ones() {
    let sandbox = with_photos(8);
    sandbox
        .run("fit photos --backbone dino --out run")
        .succeeds();
    write_photos(&sandbox, "later", 4);
    sandbox.write("later/dog/renamed.jpg", sandbox.read("photos/dog/001.jpg"));
    sandbox.write(
        "later/cat/cut.jpg",
        &sandbox.read("later/cat/000.jpg")[..200],
    );
    for command in ["evaluate run --quick --data later", "monitor run later"] {
        let outcome = sandbox.run(&format!("{command} --json"));
        says(&outcome.stderr, &["cut.jpg"]);
        assert_eq!(outcome.code, Some(1));
        let found: Value = serde_json::from_str(&outcome.stdout).unwrap();
        assert!((12..=13).contains(&found["rows"].as_u64().unwrap()));
    }
    fs::remove_file(sandbox.path("later/cat/cut.jpg")).unwrap();
    let found = sandbox.run("threshold run --data later --max-error 50% --json");
    assert_eq!(found.json()["rows"], 12);
}
