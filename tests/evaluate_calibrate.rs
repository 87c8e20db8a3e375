//! `vwci calibrate`, `apply` and `conformal`.

use crate::evaluate::{check, sandbox, says};
use crate::support::TINY_RECIPE;

#[test]
fn a_saved_temperature_is_applied_again() {
    let sandbox = sandbox();
    let fit = "calibrate --probabilities bold.csv --method temperature --out t.json --report fit.html --json";
    check(
        &sandbox.run(fit).json(),
        &[
            ("/temperature", 2.0),
            ("/before/ece", 0.15),
            ("/after/ece", 0.0),
        ],
    );
    says(
        &sandbox.text("fit.html"),
        &["After, cross-validated", "ECE from 0.1500 to 0.0000"],
    );

    let result = sandbox.run(
        "evaluate --probabilities bold.csv --calibrator t.json --save-probabilities p.npy --json",
    );
    check(
        &result.json(),
        &[("/ece", 0.0), ("/uncalibrated/ece", 0.15)],
    );

    sandbox.write("indices.csv", "0\n0\n0\n1\n".repeat(50));
    let result = sandbox.run("evaluate --probabilities p.npy --labels indices.csv --json");
    check(
        &result.json(),
        &[("/rows", 200.0), ("/mean_confidence", 0.75)],
    );

    // At a temperature of 2, odds of 16 become odds of 4.
    sandbox.write("new.csv", format!("cat,dog\n{},0\n", f64::ln(16.0)));
    sandbox
        .run("apply --calibrator t.json --logits new.csv --out p.csv")
        .succeeds();
    let saved = sandbox.text("p.csv");
    let (header, row) = saved.split_once('\n').unwrap();
    assert_eq!(header, "prob_cat,prob_dog");
    let row = serde_json::from_str(&format!("[{row}]")).unwrap();
    check(&row, &[("/0", 0.8), ("/1", 0.2)]);
}

#[test]
fn every_method_repairs_the_gap() {
    let sandbox = sandbox();
    for method in [
        "vector",
        "matrix",
        "dirichlet",
        "isotonic",
        "histogram",
        "platt",
        "beta",
        "structured",
        "auto",
    ] {
        let fit =
            format!("calibrate --probabilities bold.csv --method {method} --out c.json --json");
        let fit = sandbox.run(&fit).json();
        let tried = fit["candidates"].as_array().unwrap().len();
        assert_eq!(tried, if method == "auto" { 4 } else { 1 });
        let applied = sandbox
            .run("evaluate --probabilities bold.csv --calibrator c.json --json")
            .json();
        // Smoothing and penalties keep some methods a little short of the observed frequency.
        for ece in [&fit["after"]["ece"], &applied["ece"]] {
            assert!(ece.as_f64().unwrap() < 0.01, "{method}: {ece}");
        }
    }
    let typo = sandbox.run("calibrate --probabilities bold.csv --method plat");
    typo.fails(2, &["plat", "isotonic"]);
}

#[test]
fn top_label_confidences_get_a_curve() {
    let sandbox = sandbox();
    let refused = sandbox.run("calibrate --confidences top.csv --method temperature");
    refused.fails(1, &["top.csv", "a score for every class"]);
    sandbox
        .run("calibrate --confidences top.csv --out c.json")
        .succeeds();
    let evaluate = "evaluate --confidences top.csv --calibrator c.json --json --save-probabilities";
    let result = sandbox.run(&format!("{evaluate} p.csv")).json();
    assert!(result["ece"].as_f64().unwrap() < 0.01);
    assert!(
        sandbox
            .text("p.csv")
            .starts_with("pred_label,confidence\n0,0.7")
    );
    sandbox
        .run(&format!("{evaluate} p.npy"))
        .fails(1, &["p.npy", ".csv"]);
    assert!(!sandbox.path("p.npy").exists() && !sandbox.path("p.npy.partial").exists());
}

#[test]
fn no_optimum_is_an_error_but_a_failed_fold_only_a_warning() {
    let sandbox = sandbox();
    let right = format!("a,b,label\n{}", "0.9,0.1,a\n".repeat(9));
    sandbox.write("right.csv", &right);
    let refused =
        sandbox.run("calibrate --probabilities right.csv --method temperature --out t.json");
    refused.fails(1, &["right.csv", "no finite optimum"]);
    let excused =
        sandbox.run("calibrate --probabilities right.csv --method temperature --out t.json --if-possible --json");
    says(&excused.stderr, &["warning: cannot calibrate right.csv"]);
    assert_eq!(excused.succeeds().stdout, "null\n");
    assert!(!sandbox.path("t.json").exists());

    // The fold that holds the only mistake leaves none to fit on.
    sandbox.write("nearly.csv", right + "0.9,0.1,b\n");
    let outcome =
        sandbox.run("calibrate --probabilities nearly.csv --method temperature --out t.json --report r.html --json");
    says(
        &outcome.stderr,
        &["warning: the before-and-after figures are left out"],
    );
    let result = outcome.json();
    check(&result, &[("/temperature", 1.0)]);
    assert!(result["after"].is_null() && sandbox.path("t.json").exists());
    let text = sandbox
        .run("calibrate --probabilities nearly.csv --method temperature")
        .succeeds()
        .stdout
        .replace('\n', " ");
    says(&text, &["could not be cross-validated on 10 rows"]);
    assert!(!text.contains("not fitted"), "{text}");
}

#[test]
fn a_calibrator_that_does_not_suit_is_refused() {
    let sandbox = sandbox();
    sandbox
        .run("calibrate --probabilities bold.csv --method vector --out v.json")
        .succeeds();
    sandbox.write("wide.csv", "a,b,c\n1,2,3\n");
    sandbox.write("swapped.csv", "dog,cat\n1,2\n");
    sandbox.write("binary.json", [0x93, 0xff]);
    let apply = |calibrator, scores| {
        sandbox.run(&format!(
            "apply --calibrator {calibrator} --logits {scores} --out p.npy"
        ))
    };
    apply("v.json", "wide.csv").fails(1, &["v.json", "2 classes", "3"]);
    apply("v.json", "swapped.csv").fails(1, &["v.json", "same order"]);
    sandbox.write("others.csv", "car,bus\n1,2\n");
    apply("v.json", "others.csv").fails(1, &["v.json", "\"car\"", "\"cat\""]);
    sandbox.write("one-other.csv", "cat,fox\n1,2\n");
    apply("v.json", "one-other.csv").fails(1, &["\"fox\"", "\"dog\""]);
    let sets = "conformal --probabilities bold.csv --new others.csv --out sets.csv";
    sandbox.write("others.csv", "car,bus\n0.5,0.5\n");
    sandbox.run(sets).fails(1, &["others.csv", "\"car\""]);
    for header in ["Cat,Dog", "logit_cat,logit_dog", "logit_0,logit_1"] {
        sandbox.write("same.csv", format!("{header}\n1,2\n"));
        apply("v.json", "same.csv").succeeds();
    }
    apply("bold.csv", "wide.csv").fails(1, &["bold.csv", "not a valid calibrator"]);
    apply("binary.json", "wide.csv").fails(1, &["binary.json", "not UTF-8"]);
}

#[test]
fn conformal_sets_reach_their_coverage() {
    let sandbox = sandbox();
    let run = |flags: &str| sandbox.run(&format!("conformal --probabilities bold.csv {flags}"));
    // The top label alone covers 75%; for more, a set needs both classes.
    check(
        &run("--coverage 60% --json").json(),
        &[("/coverage", 0.75), ("/mean_size", 1.0)],
    );
    check(
        &run("--json").json(),
        &[
            ("/coverage", 1.0),
            ("/mean_size", 2.0),
            ("/threshold/rank", 181.0),
        ],
    );
    for method in ["aps", "raps"] {
        check(
            &run(&format!("--method {method} --json")).json(),
            &[("/coverage", 1.0)],
        );
    }
    says(
        &run("--coverage 0.999").succeeds().stderr,
        &["200 rows are too few for 99.9% coverage"],
    );

    // The threshold admits a probability of 0.1 or more.
    sandbox.write("odd.csv", sandbox.text("bold.csv").replace("dog", "=A1"));
    sandbox.write("new.csv", "cat,=A1\n0.95,0.05\n0.3,0.7\n");
    sandbox
        .run("conformal --probabilities odd.csv --new new.csv --out sets.csv")
        .succeeds();
    assert_eq!(
        sandbox.text("sets.csv"),
        "row,set_size,class\n0,1,cat\n1,2,'=A1\n1,2,cat\n"
    );
    sandbox.write("swapped.csv", "dog,cat\n0.9,0.1\n");
    run("--new swapped.csv --out sets.csv").succeeds();
    assert!(
        sandbox
            .text("sets.csv")
            .starts_with("row,set_size,class\n0,2,dog\n")
    );
}

#[test]
fn a_run_is_measured_on_its_test_rows_and_fitted_on_its_validation_rows() {
    let sandbox = sandbox();
    sandbox.write("tiny.toml", TINY_RECIPE);
    let trained = sandbox
        .run("train --config tiny.toml --out held --val-fraction 0.25 --json")
        .json();
    let measured = sandbox.run("evaluate held --json").json();
    for key in ["rows", "accuracy", "ece", "mce", "nll", "brier", "bins"] {
        assert_eq!(measured[key], trained[key], "{key}");
    }

    let fit = sandbox
        .run("calibrate held --method histogram --out run.json --json")
        .json();
    assert_eq!(fit["before"], trained["validation"]);
    assert_eq!(fit["test"]["before"]["nll"], trained["nll"]);
    let applied = sandbox
        .run("evaluate held --calibrator run.json --json")
        .json();
    assert_eq!(applied["ece"], fit["test"]["after"]["ece"]);
    let sets = sandbox.run("conformal held --json").json();
    assert_eq!(sets["threshold"]["rows"], trained["validation"]["rows"]);
    assert_eq!(sets["rows"], trained["rows"]);
    sandbox
        .run("calibrate held --out held/metrics.json")
        .fails(2, &["also an input"]);

    sandbox
        .run("train --config tiny.toml --out whole")
        .succeeds();
    sandbox
        .run("calibrate whole --out t.json")
        .fails(1, &["no validation rows", "--val-fraction"]);
    let compared = sandbox.run("compare held whole --json").json();
    assert_eq!(compared["models"][0]["ece"], trained["ece"]);
    assert!(compared["models"][1]["difference"]["ece"]["lower"].is_number());
}

#[test]
fn columns_that_name_the_rows_are_kept_as_they_were_spelt() {
    let sandbox = sandbox();
    let fit = "calibrate --probabilities bold.csv --out t.json";
    sandbox.run(fit).succeeds();
    let rows = "0,007,=a.png,0.5,0.5\n1,9007199254740993,12e4,0.5,0.5\n2,,b.png,0.5,0.5\n";
    sandbox.write("new.csv", format!(",id,file,cat,dog\n{rows}"));
    let apply = "apply --calibrator t.json --probabilities new.csv --out";
    sandbox.run(&format!("{apply} p.csv")).succeeds();
    let want = format!(",id,file,prob_cat,prob_dog\n{}", rows.replace('=', "'="));
    assert_eq!(sandbox.text("p.csv"), want);
    let as_array = sandbox.run(&format!("{apply} p.npy")).succeeds();
    says(&as_array.stderr, &["save as .csv to keep"]);

    let sets = "conformal --probabilities bold.csv --new new.csv --out sets.csv";
    sandbox.run(sets).succeeds();
    let start = ",id,file,row,set_size,class\n0,007,'=a.png,0,2,cat\n";
    assert!(sandbox.text("sets.csv").starts_with(start));
}
