//! `vwci threshold`, `monitor` and `apply`, and what uses their files.

use serde_json::{Value, json};
use vwci_data::{Corruption, DataDir, ImageSet, Source};
use vwci_eval::{Input, MonitorRequest};
use vwci_train::{Rows, Runs, Sampling};

use crate::evaluate::{check, says};
use crate::predict::{stored_run, write_photos};
use crate::support::Sandbox;

/// `val.csv` has 300 rows that are 99% sure and right, and 200 that are 60% sure and right half the time.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    let sure = "0.99,0.01,cat\n0.01,0.99,dog\n".repeat(150);
    let unsure = "0.6,0.4,cat\n0.6,0.4,dog\n0.4,0.6,cat\n0.4,0.6,dog\n".repeat(50);
    sandbox.write("val.csv", format!("cat,dog,label\n{sure}{unsure}"));
    sandbox.write("new.csv", "id,cat,dog\na,0.95,0.05\nb,0.3,0.7\nc,0.8,0.2\n");
    sandbox
}

fn column(table: &str, heading: &str) -> Vec<String> {
    let mut reader = csv::Reader::from_reader(table.as_bytes());
    let place = reader
        .headers()
        .unwrap()
        .iter()
        .position(|name| name == heading)
        .unwrap();
    reader
        .records()
        .map(|record| record.unwrap()[place].to_owned())
        .collect()
}

#[test]
fn a_rule_is_fitted_measured_and_applied() {
    let sandbox = sandbox();
    let fit = "threshold --probabilities val.csv --max-error 2% --out rule.json";
    let found = sandbox.run(&format!("{fit} --json")).json();
    let bound = 1.0 - 0.1f64.powf(1.0 / 300.0);
    check(
        &found,
        &[
            ("/threshold", 0.9),
            ("/coverage", 0.6),
            ("/risk", 0.0),
            ("/risk_bound", bound),
            ("/rows", 500.0),
        ],
    );
    let text = sandbox.run(fit).succeeds().stdout;
    assert!(
        text.starts_with("Promised: at most 2% of the answers are wrong"),
        "{text}"
    );

    let same = sandbox.run("evaluate --probabilities val.csv --rule rule.json --json");
    assert!(same.stdout.contains("\"same_rows\":true"));
    check(
        &same.json(),
        &[("/rule/coverage", 0.6), ("/rule/risk", 0.0)],
    );
    let worse = "0.99,0.01,cat\n".repeat(9) + "0.99,0.01,dog\n";
    sandbox.write("worse.csv", format!("cat,dog,label\n{}", worse.repeat(10)));
    let broken = sandbox
        .run("evaluate --probabilities worse.csv --rule rule.json --report page.html")
        .succeeds();
    says(
        &broken.stderr,
        &["another model's, or the data have changed"],
    );
    for text in [broken.stdout, sandbox.text("page.html")] {
        says(
            &text,
            &[
                "10.00% are wrong (10 of 100). That breaks the promise",
                "answers 10 rows labelled dog, and gives 10 of them another class",
            ],
        );
    }

    let apply = "apply --probabilities new.csv --rule rule.json --out";
    assert_eq!(
        sandbox.run(&format!("{apply} out.csv --json")).json()["abstained"],
        2
    );
    assert_eq!(
        column(&sandbox.text("out.csv"), "decision"),
        ["cat", "", ""]
    );
    sandbox
        .run(&format!("{apply} out.npy"))
        .fails(2, &["FILE.csv"]);
    sandbox
        .run(&format!("{apply} out.csv --prior estimate"))
        .fails(1, &["promises nothing"]);
    sandbox.write("other.csv", "car,bus\n0.5,0.5\n");
    sandbox
        .run("apply --probabilities other.csv --rule rule.json --out out.csv")
        .fails(1, &["rule.json", "\"car\""]);
}

#[test]
fn too_few_rows_promise_nothing_and_say_how_many_would_do() {
    let sandbox = sandbox();
    let fit = "threshold --probabilities val.csv --max-error 0.1% --out rule.json";
    let found = sandbox.run(&format!("{fit} --json")).json();
    // ln 0.1 / ln 0.999 = 2301.4 right answers, and 60% of the rows are answered.
    assert_eq!(
        [
            &found["threshold"],
            &found["least_rows"],
            &found["rows_needed"]
        ],
        [&Value::Null, &json!(2302), &json!(3836)]
    );
    says(
        &sandbox.run(fit).succeeds().stdout,
        &["Nothing can be promised", "about 3,836 rows"],
    );
    let applied =
        sandbox.run("apply --probabilities new.csv --rule rule.json --out out.csv --json");
    says(&applied.stderr, &["answers nothing"]);
    assert_eq!(applied.json()["abstained"], 3);
}

#[test]
fn a_rule_holds_its_calibrator_and_refuses_another() {
    let sandbox = sandbox();
    for (method, file) in [("temperature", "t"), ("isotonic", "i"), ("structured", "s")] {
        sandbox
            .run(&format!(
                "calibrate --probabilities val.csv --method {method} --out {file}.json"
            ))
            .succeeds();
    }
    let fit = |file| {
        sandbox.run(&format!(
            "threshold --probabilities val.csv --max-error 2% --calibrator {file} --out rule.json"
        ))
    };
    fit("i.json").fails(1, &["i.json", "same rows"]);
    says(&fit("s.json").succeeds().stdout, &["a fit on the others"]);
    assert!(!fit("t.json").succeeds().stderr.contains("warning"));
    let ece = |flags| {
        sandbox
            .run(&format!("evaluate --probabilities val.csv {flags} --json"))
            .json()["ece"]
            .clone()
    };
    assert_eq!(ece("--rule rule.json"), ece("--calibrator t.json"));
    assert_eq!(
        ece("--rule rule.json --calibrator t.json"),
        ece("--calibrator t.json")
    );
    sandbox
        .run("evaluate --probabilities val.csv --rule rule.json --calibrator i.json")
        .fails(1, &["void its promise"]);
    sandbox
        .run("evaluate --probabilities val.csv --rule t.json")
        .fails(1, &["not a valid rule"]);
}

#[test]
fn a_run_is_fitted_on_validation_rows_and_known_again() {
    let sandbox = stored_run();
    let found = sandbox
        .run("threshold run --max-error 50% --out rule.json --json")
        .json();
    let measured = |flags| {
        sandbox
            .run(&format!("evaluate run --rule rule.json {flags} --json"))
            .json()["rule"]
            .clone()
    };
    assert_eq!(
        found["coverage"],
        measured("--split validation")["coverage"]
    );
    assert_eq!(found["test"]["errors"], measured("")["errors"]);
    let abstained = sandbox
        .run("predict run images --rule rule.json --json")
        .json()["abstained"]
        .as_u64()
        .unwrap();
    assert!((1..100).contains(&abstained));
    assert_eq!(100 - abstained, found["test"]["answered"]);
    let on_test =
        "threshold --logits run/test-logits.npy --labels run/test-labels.npy --max-error 5%";
    sandbox.run(on_test).fails(2, &["test rows"]);

    sandbox.run("calibrate run --out t.json").succeeds();
    sandbox
        .run("conformal run --calibrator t.json --per-class --coverage 50% --out c.json")
        .succeeds();
    let mut logits = sandbox.read("run/test-logits.npy");
    let lowest_bits = logits.len() - 4;
    logits[lowest_bits] ^= 1;
    sandbox.write("run/test-logits.npy", logits);
    for command in [
        "predict run images",
        "evaluate run",
        "export run --onnx x.onnx",
        "monitor run images",
    ] {
        sandbox
            .run(&format!("{command} --rule rule.json"))
            .fails(1, &["rule.json", "another model (run)"]);
    }
    for flag in ["--calibrator t.json", "--conformal c.json"] {
        says(
            &sandbox
                .run(&format!("predict run images {flag}"))
                .succeeds()
                .stderr,
            &["another model (run)"],
        );
    }
}

#[test]
fn priors_are_read_as_people_save_them() {
    let sandbox = sandbox();
    let apply = |prior: &str| {
        sandbox.run(&format!(
            "apply --probabilities new.csv --prior {prior} --old-prior 0.5,0.5 --out out.csv --json"
        ))
    };
    for (index, text) in [
        "0.2\n0.8\n",
        "0.2,0.8\n",
        "share\n0.2\n0.8\n",
        "dog,cat\n0.8,0.2\n",
        "dog,0.8\ncat,0.2\n",
        "share,class\n0.8,dog\n0.2,cat\n",
        "\u{feff}Class;Share\r\n\r\nDog;0,8\r\nCAT;0,2\r\n",
        "Our shop\nclass\tshare\ncat\t20%\ndog\t80%\n",
    ]
    .into_iter()
    .enumerate()
    {
        sandbox.write(&format!("{index}.csv"), text);
        assert_eq!(
            apply(&format!("{index}.csv")).json()["prior"],
            json!([0.2, 0.8]),
            "{text}"
        );
    }
    assert_eq!(apply("0.2,0.8").json()["old_prior"], json!([0.5, 0.5]));
    // 0.8 × 0.2 against 0.2 × 0.8.
    assert!(
        (column(&sandbox.text("out.csv"), "prob_dog")[2]
            .parse::<f64>()
            .unwrap()
            - 0.5)
            .abs()
            < 1e-12
    );
    apply("0.3,0.8").fails(1, &["sum of the prior is 1.1"]);
    apply("-0.2,1.2").fails(1, &["from 0 to 1"]);
    for (text, cause) in [
        ("cat,0.2\nfox,0.8\n", "\"fox\""),
        ("cat,0.2\ncat,0.8\n", "twice"),
        ("0.1\n0.2\n0.3\n0.4\n", "4 classes"),
        ("0.5\n0.25\n0.25\n", "3 classes"),
    ] {
        sandbox.write("bad.csv", text);
        apply("bad.csv").fails(1, &["bad.csv", cause]);
    }
}

#[test]
fn equal_shares_are_never_assumed() {
    sandbox()
        .run("apply --probabilities new.csv --prior estimate --out out.csv")
        .fails(1, &["--old-prior"]);
}

#[test]
fn a_calibrator_knows_the_shares_that_it_assumes() {
    let sandbox = crate::evaluate::sandbox();
    sandbox
        .run("calibrate --probabilities bold.csv --out t.json")
        .succeeds();
    let applied = sandbox.run(
        "apply --probabilities bold.csv --calibrator t.json --prior estimate --out p.npy --json",
    );
    assert!(!applied.stderr.contains("warning"), "{applied:?}");
    check(
        &applied.json(),
        &[("/old_prior/0", 0.75), ("/prior/0", 0.75)],
    );
}

#[test]
fn costs_choose_among_classes_or_named_decisions() {
    let sandbox = sandbox();
    let decide = |costs: &str| {
        sandbox.write("costs.csv", costs);
        sandbox.run("apply --probabilities new.csv --costs costs.csv --out out.csv --json")
    };
    for (costs, decisions, mean) in [
        (
            "0,1\n1,0\n",
            ["cat", "dog", "cat"],
            (0.05 + 0.3 + 0.2) / 3.0,
        ),
        (
            "0,1\n5,0\n",
            ["cat", "dog", "dog"],
            (0.25 + 0.3 + 0.8) / 3.0,
        ),
        (
            ",dog,cat\ndog,0,5\ncat,1,0\n",
            ["cat", "dog", "dog"],
            (0.25 + 0.3 + 0.8) / 3.0,
        ),
        (
            "true;keep;send;ask\ncat;0;1;0,4\ndog;5;0;0,4\n",
            ["keep", "send", "ask"],
            (0.25 + 0.3 + 0.4) / 3.0,
        ),
    ] {
        check(&decide(costs).json(), &[("/expected_cost", mean)]);
        assert_eq!(column(&sandbox.text("out.csv"), "decision"), decisions);
    }
    decide("class,share\ncat,0.2\ndog,0.8\n").fails(1, &["only one decision"]);
    decide("0,1,2\n3,4,5\n").fails(1, &["costs.csv", "header"]);
    decide("0,1,1\n1,0,1\n1,1,0\n").fails(1, &["costs.csv", "3 classes"]);
    decide("cat,dog\n0,much\n1,0\n").fails(1, &["\"much\""]);
}

#[test]
fn monitor_passes_like_rows_and_flags_unlike_ones() {
    let sandbox = sandbox();
    sandbox
        .run("threshold --probabilities val.csv --max-error 2% --out rule.json")
        .succeeds();
    let monitor = |sure, unsure| {
        let rows = "0.99,0.01\n0.01,0.99\n".repeat(sure) + &"0.6,0.4\n0.4,0.6\n".repeat(unsure);
        sandbox.write("today.csv", format!("cat,dog\n{rows}"));
        sandbox
            .run("monitor --probabilities val.csv --new today.csv --rule rule.json --json")
            .json()
    };
    for (found, shifted, accuracy, coverage) in [
        (monitor(60, 40), false, 0.8, 0.6),
        (monitor(20, 80), true, 0.6, 0.2),
    ] {
        assert_eq!(found["shifted"], shifted);
        assert!((found["estimated_accuracy"].as_f64().unwrap() - accuracy).abs() < 1e-5);
        check(&found, &[("/rule/coverage", coverage)]);
    }
    says(
        &sandbox
            .run("monitor --probabilities val.csv --new today.csv")
            .succeeds()
            .stdout,
        &["no longer covers them", "less confident"],
    );
    sandbox
        .run("monitor --probabilities val.csv")
        .fails(2, &["--new"]);
}

#[test]
fn monitor_flags_corrupted_images() {
    let sandbox = stored_run();
    assert_eq!(
        sandbox.run("monitor run images --json").json()["shifted"],
        false
    );
    let test = Source::Sample.load(&DataDir::new("unused")).unwrap().test;
    let faint = test
        .stratified(100)
        .unwrap()
        .corrupt(Corruption::Contrast, 5, 0)
        .unwrap();
    for (row, pixels) in faint.images().enumerate() {
        let image = image::GrayImage::from_raw(32, 32, pixels.to_vec()).unwrap();
        image
            .save(sandbox.path(&format!("images/{row:03}.png")))
            .unwrap();
    }
    assert_eq!(
        sandbox.run("monitor run images --json").json()["shifted"],
        true
    );
}

#[test]
fn a_run_is_scored_on_new_photos_and_shows_its_mistakes() {
    let sandbox = Sandbox::new();
    write_photos(&sandbox, "photos", 30);
    write_photos(&sandbox, "later", 6);
    std::fs::remove_dir_all(sandbox.path("later/cat")).unwrap();
    sandbox.run("train --data photos --model vgg16 --width 0.05 --image-size 16 --loss ce --epochs 2 --batch 8 --out run").succeeds();
    let predicted = sandbox.run("predict run later --json").json();
    let is_wrong = |row: &&Value| {
        !row["file"]
            .as_str()
            .unwrap()
            .contains(row["class"].as_str().unwrap())
    };
    let wrong = predicted["predictions"]
        .as_array()
        .unwrap()
        .iter()
        .filter(is_wrong)
        .count();

    let sites = (0..6).flat_map(|index| {
        ["dog", "fox"].map(|class| format!("{class}/{index:03}.jpg,{class}-farm\n"))
    });
    sandbox.write(
        "sites.csv",
        String::from("file,site\n") + &sites.collect::<String>(),
    );
    let evaluate =
        "evaluate run --data later --groups sites.csv --report page.html --save-mistakes wrong.csv";
    let found = sandbox.run(&format!("{evaluate} --json")).json();
    check(
        &found,
        &[("/rows", 12.0), ("/accuracy", 1.0 - wrong as f64 / 12.0)],
    );
    let named = |list: &str, name: &str| {
        found[list]
            .as_array()
            .unwrap()
            .iter()
            .find(|one| one["name"] == name)
            .unwrap()
            .clone()
    };
    assert_eq!(
        named("groups", "fox-farm")["accuracy"],
        named("per_class", "fox")["recall"]
    );
    assert_eq!(column(&sandbox.text("wrong.csv"), "file").len(), wrong);
    assert!(wrong > 0 && sandbox.text("page.html").matches("data:image/jpeg").count() >= wrong);
    says(
        &sandbox.run(evaluate).succeeds().stdout,
        &["12 photos from later", "12 photos"],
    );
    check(
        &sandbox
            .run("evaluate run --data later --corruptions blur --json")
            .json(),
        &[("/accuracy", 1.0 - wrong as f64 / 12.0)],
    );

    check(
        &sandbox
            .run("threshold run --data later --max-error 50% --json")
            .json(),
        &[("/rows", 12.0)],
    );
    sandbox
        .run("threshold run --data photos/dog/.. --max-error 50%")
        .fails(1, &["trained or tested on"]);

    std::fs::rename(sandbox.path("later/fox"), sandbox.path("later/owl")).unwrap();
    sandbox
        .run("evaluate run --data later")
        .fails(1, &["\"owl\"", "no training photos"]);
}

#[test]
#[ignore = "trains for half a minute"]
fn slow_monitor_flags_every_harmful_corruption() {
    let sandbox = Sandbox::new();
    let recipe = "--model vgg16 --width 0.125 --loss ce --epochs 12 --batch 32 --lr 0.015 --val-fraction 0.3";
    sandbox
        .run(&format!("train --data sample {recipe} --out run"))
        .succeeds();
    let runs = Runs::open(&[sandbox.path("run")]).unwrap();
    let reference = runs.input(Rows::Validation, Sampling::default()).unwrap();
    let classifier = runs.classifier().unwrap();
    let test = runs.images(Rows::Test).unwrap();
    let monitor = |name: String, images: &ImageSet| {
        let new = Input::new("new", classifier.predict_set(images).unwrap());
        let found = MonitorRequest::default().run(&reference, &new).unwrap();
        let accuracy = new.predictions.summary(1).unwrap().accuracy;
        let estimate = found.estimated_accuracy;
        println!(
            "{name:12} accuracy {accuracy:.3}, estimated {estimate:.3}, shifted {}",
            found.shifted
        );
        (accuracy, found.shifted)
    };
    let (clean, shifted) = monitor("clean".into(), &test);
    assert!(!shifted);
    let mut harmful = 0;
    for &kind in Corruption::all() {
        for strength in 1..=Corruption::STRONGEST {
            let (accuracy, shifted) = monitor(
                format!("{kind} {strength}"),
                &test.corrupt(kind, strength, 0).unwrap(),
            );
            harmful += usize::from(accuracy < clean - 0.03);
            assert!(shifted || accuracy >= clean - 0.03);
        }
    }
    assert!(harmful >= 3);
}

#[test]
fn numbered_classes_are_not_taken_for_costs() {
    let sandbox = Sandbox::new();
    sandbox.write("new.csv", "probability\n0.01\n0.3\n0.75\n");
    let decide = |costs: &str| {
        sandbox.write("costs.csv", costs);
        sandbox.run("apply --probabilities new.csv --costs costs.csv --out out.csv")
    };
    for costs in [
        "true,home,treat,refer\n0,0,1,0.5\n1,10,0,0.5\n",
        "Label,home,treat,refer\n1,10,0,0.5\n0,0,1,0.5\n",
        ",home,treat,refer\n0,0,1,0.5\n1,10,0,0.5\n",
        "home,treat,refer\n0,1,0.5\n10,0,0.5\n",
    ] {
        says(
            &decide(costs).succeeds().stdout,
            &["home 1 refer 1 treat 1"],
        );
        assert_eq!(
            column(&sandbox.text("out.csv"), "decision"),
            ["home", "refer", "treat"]
        );
    }
    decide("state,home,treat\n0,0,1\n1,10,0\n").fails(1, &["\"state\" may name the classes"]);
}

#[test]
fn scores_of_the_other_class_are_refused() {
    let sandbox = sandbox();
    sandbox
        .run("calibrate --probabilities val.csv --out t.json")
        .succeeds();
    sandbox.write("swapped.csv", "dog,cat\n0.1,0.9\n");
    sandbox
        .run("apply --probabilities swapped.csv --calibrator t.json --prior estimate --out out.csv")
        .fails(1, &["same order"]);
    for command in [
        "apply --probabilities lone.csv --calibrator t.json --out out.csv",
        "apply --probabilities lone.csv --class-names cat,dog --prior 0.5,0.5 --old-prior 0.4,0.6 --out out.csv",
        "monitor --probabilities val.csv --new lone.csv",
        "conformal --probabilities val.csv --new lone.csv --out out.csv",
    ] {
        sandbox.write("lone.csv", "p_dog\n0.1\n");
        sandbox.run(command).succeeds();
        sandbox.write("lone.csv", "p_cat\n0.9\n");
        sandbox
            .run(command)
            .fails(1, &["\"p_cat\"", "the positive class is \"dog\""]);
    }
}

#[test]
fn a_patient_whose_rows_err_together_counts_once() {
    let sandbox = Sandbox::new();
    // Two of 40 patients are wrong in all their 20 rows.
    let row = |row: usize| {
        let patient = row / 20;
        let scores = ["0.9,0.1", "0.1,0.9"][row % 2];
        let label = ["cat", "dog"][(row + usize::from(patient < 2)) % 2];
        format!("{patient},{scores},{label}\n")
    };
    let rows: String = (0..800).map(row).collect();
    sandbox.write("val.csv", format!("patient,cat,dog,label\n{rows}"));
    let run = |command: &str| sandbox.run(&format!("{command} --probabilities val.csv --json"));
    for command in [
        "threshold --max-error 10%",
        "conformal",
        "monitor --new val.csv",
    ] {
        says(
            &run(command).succeeds().stderr,
            &["\"patient\"", "40 groups"],
        );
    }
    // At a rate of 10%, two or fewer of 40 have a chance of 0.22, and 40 or fewer of 800 one of 2e-7.
    for flags in ["", "--groups patient"] {
        let found = run(&format!("threshold --max-error 10% {flags}")).json();
        assert!(
            found["threshold"].is_null() && found["evidence"] == 40,
            "{found}"
        );
    }
    let found = run("threshold --max-error 10% --groups none").json();
    assert_eq!(found["coverage"], 1.0);

    sandbox.write("val.csv", format!("herd,cat,dog,label\n{rows}"));
    assert_eq!(run("threshold --max-error 10%").json()["evidence"], 40);
}
