//! `vwci evaluate`, on inputs small enough to work out by hand.

use std::path::PathBuf;

use serde_json::Value;

use crate::support::Sandbox;

/// `bold.csv` is 90% sure of `cat` in 200 rows and right in 150, so a temperature of
/// ln 9 / ln 3 = 2 turns it into `modest.csv`, which is 75% sure.
pub fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    for (file, scores) in [("bold.csv", "0.9,0.1"), ("modest.csv", "0.75,0.25")] {
        let rows = format!("{scores},cat\n").repeat(3) + &format!("{scores},dog\n");
        sandbox.write(file, format!("cat,dog,label\n{}", rows.repeat(50)));
    }
    let rows = "0,0,0.9\n1,1,0.9\n0,0,0.9\n1,0,0.9\n".repeat(50);
    sandbox.write(
        "top.csv",
        format!("true_label,pred_label,confidence\n{rows}"),
    );
    sandbox
}

/// Compares the numbers at JSON pointers with values that are exact but for rounding.
#[track_caller]
pub fn check(result: &Value, expected: &[(&str, f64)]) {
    for &(pointer, want) in expected {
        let got = result.pointer(pointer).and_then(Value::as_f64);
        assert!(
            got.is_some_and(|got| (got - want).abs() <= 1e-8),
            "{pointer} is {got:?}, not {want}"
        );
    }
}

/// Asserts that the text holds every fragment, however it is spaced and wrapped.
#[track_caller]
pub fn says(text: &str, fragments: &[&str]) {
    let flat = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for fragment in fragments {
        assert!(flat.contains(fragment), "no {fragment:?} in:\n{text}");
    }
}

#[test]
fn json_holds_the_figures() {
    let result = sandbox()
        .run("evaluate --probabilities bold.csv --bins 10 --json")
        .json();
    check(
        &result,
        &[
            ("/rows", 200.0),
            ("/bins", 10.0),
            ("/accuracy", 0.75),
            ("/ece", 0.15),
            ("/mce", 0.15),
            ("/nll", -(0.75 * f64::ln(0.9) + 0.25 * f64::ln(0.1))),
            ("/brier", 0.75 * 0.02 + 0.25 * 1.62),
            ("/brier_decomposition/uncertainty", 0.375),
            ("/adaptive_ece", 0.15),
            ("/classwise_ece", 0.15),
            ("/aurc", 0.25),
            ("/augrc", 0.125),
            ("/temperature_scaling/temperature", 2.0),
            ("/temperature_scaling/after/ece", 0.0),
            ("/reliability/8/rows", 200.0),
        ],
    );
    // The normal approximation: 0.75 ± 1.96 √(0.75 × 0.25 / 200), to within three rows.
    for (end, want) in [("lower", 0.69), ("upper", 0.81)] {
        let got = result["intervals"]["accuracy"][end].as_f64().unwrap();
        assert!((got - want).abs() <= 0.015, "{end} is {got}");
    }
    assert!(result["positive_class_ece"].is_null());
}

#[test]
fn the_table_states_its_conventions_and_a_verdict() {
    let sandbox = sandbox();
    says(
        &sandbox
            .run("evaluate --probabilities bold.csv")
            .succeeds()
            .stdout,
        &[
            "200 rows of probabilities, 2 classes",
            "95% interval",
            "15 equal-width bins",
            "Overconfident by 15.0 points",
            "A temperature of 2.00 would cut ECE to 0.0000, with NLL 0.5623",
        ],
    );
    let modest = sandbox
        .run("evaluate --probabilities modest.csv")
        .succeeds()
        .stdout;
    assert!(modest.contains("No miscalibration") && !modest.contains("temperature"));
    let quick = sandbox
        .run("evaluate --probabilities bold.csv --quick")
        .succeeds()
        .stdout;
    assert!(!quick.contains("interval") && !quick.contains("temperature"));
}

#[test]
fn intervals_follow_the_seed_and_not_the_threads() {
    let sandbox = sandbox();
    let run = |flags| {
        sandbox
            .run(&format!(
                "evaluate --probabilities bold.csv --resamples 50 --json {flags}"
            ))
            .json()
    };
    assert_eq!(run("--threads 1"), run("--threads 3"));
    assert_ne!(run("--seed 1")["intervals"], run("--seed 2")["intervals"]);
}

#[test]
fn unavailable_and_infinite_figures_are_null() {
    let sandbox = sandbox();
    let top = sandbox.run("evaluate --confidences top.csv --json").json();
    check(&top, &[("/accuracy", 0.75), ("/ece", 0.15)]);
    for key in ["nll", "brier", "classwise_ece"] {
        assert_eq!(top.get(key), Some(&Value::Null), "{key}");
    }

    sandbox.write(
        "certain.csv",
        "a,b,label\n1,0,b\n0.92,0.08,a\n0.92,0.08,a\n0.92,0.08,a\n",
    );
    let certain = sandbox.run("evaluate --probabilities certain.csv --bins 10 --json");
    says(&certain.stderr, &["NLL is infinite", "in 1 row;"]);
    let certain = certain.json();
    check(&certain, &[("/ece", 0.19)]);
    assert_eq!(certain.get("nll"), Some(&Value::Null));
}

#[test]
fn figures_are_added_by_name() {
    let sandbox = sandbox();
    sandbox.write(
        "scores.csv",
        "0.9,0.06,0.04\n0.8,0.15,0.05\n0.7,0.2,0.1\n0.6,0.3,0.1\n0.5,0.3,0.2\n",
    );
    sandbox.write("labels.csv", "0\n0\n1\n2\n-100\n");
    let flags = "--ignore-label -100 --top-k 2,3 --max-error 34% --json";
    let result = sandbox.run(&format!(
        "evaluate --probabilities scores.csv --labels labels.csv {flags}"
    ));
    check(
        &result.json(),
        &[
            ("/rows", 4.0),
            ("/ignored_rows", 1.0),
            ("/top_k_accuracy/2", 0.75),
            ("/top_k_accuracy/3", 1.0),
            ("/selective/best/threshold", 0.7),
            ("/selective/best/coverage", 0.75),
        ],
    );
    let hopeless = sandbox
        .run("evaluate --probabilities bold.csv --max-error 0.1")
        .succeeds();
    says(
        &hopeless.stdout,
        &["No confidence threshold brings the error rate down to 10%"],
    );

    // Both rows are 80% sure and one is right; class 1's gaps are 0.2 and 0.8.
    sandbox.write("binary.csv", "a,b,label\n0.8,0.2,a\n0.2,0.8,a\n");
    let result = sandbox.run("evaluate --probabilities binary.csv --positive-class-ece --json");
    check(
        &result.json(),
        &[("/ece", 0.3), ("/positive_class_ece", 0.5)],
    );
}

#[test]
fn unfamiliar_rows_are_scored_three_ways() {
    let sandbox = sandbox();
    sandbox.write("known.csv", "a,b,label\n4,0,a\n2,0,b\n");
    // Margins of 3 and 1 are less sure than 4 and 2 in three pairs of four, but these logits are larger.
    sandbox.write("strange.csv", "a,b\n13,10\n11,10\n");
    let result = sandbox
        .run("evaluate --logits known.csv --ood strange.csv --json")
        .json();
    check(
        &result,
        &[
            ("/ood/0/auroc", 0.75),
            ("/ood/1/auroc", 0.75),
            ("/ood/2/auroc", 0.0),
        ],
    );
    assert_eq!(result["ood"][2]["score"], "energy");

    let result = sandbox
        .run("evaluate --probabilities bold.csv --ood modest.csv --json")
        .json();
    assert_eq!(result["ood"].as_array().unwrap().len(), 2);
    sandbox.write("wide.csv", "a,b,c\n1,2,3\n");
    sandbox
        .run("evaluate --logits known.csv --ood wide.csv")
        .fails(1, &["wide.csv has 3 classes", "has 2"]);
}

#[test]
fn shuffled_labels_get_a_warning() {
    let sandbox = sandbox();
    sandbox.write(
        "chance.csv",
        format!("a,b,label\n{}", "0.9,0.1,a\n0.9,0.1,b\n".repeat(50)),
    );
    let outcome = sandbox
        .run("evaluate --probabilities chance.csv")
        .succeeds();
    says(
        &outcome.stderr,
        &["50.00% is about chance", "temperature scaling is left out"],
    );
    let sound = sandbox.run("evaluate --probabilities bold.csv").stderr;
    assert!(
        sound.starts_with("note: ") && sound.lines().count() == 1,
        "{sound}"
    );
}

#[test]
fn the_page_and_plots_keep_class_names_as_text() {
    let sandbox = sandbox();
    sandbox.write(
        "odd.csv",
        sandbox.text("bold.csv").replace("cat", "<script>"),
    );
    sandbox
        .run("evaluate --probabilities odd.csv --report out/page.html --plots out")
        .succeeds();
    let page = sandbox.text("out/page.html");
    says(
        &page,
        &[
            "&lt;script&gt;",
            "Overconfident by 15.0 points",
            "A temperature of 2.00",
        ],
    );
    assert!(!page.contains("<script"));
    for plot in [
        "reliability",
        "confidence",
        "risk-coverage",
        "worst-classes",
    ] {
        let svg = sandbox.text(&format!("out/{plot}.svg"));
        assert!(
            svg.starts_with("<svg xmlns=") && !svg.contains("<script"),
            "{plot}"
        );
    }
}

#[test]
fn wrong_usage_is_refused_and_no_input_is_replaced() {
    let sandbox = sandbox();
    let before = sandbox.text("bold.csv");
    for (flags, fragment) in [
        ("--logits bold.csv", "cannot be used with"),
        ("--bins 0", "--bins"),
        ("--max-error 5", "0.05 or 5%"),
        ("--level 1", "below 1"),
        ("--save-probabilities out.txt", ".npy or .csv"),
        ("--save-probabilities ./bold.csv", "also an input"),
        ("--report bold.csv", "also an input"),
        ("--report .", "is a folder"),
    ] {
        sandbox
            .run(&format!("evaluate --probabilities bold.csv {flags}"))
            .fails(2, &[fragment]);
    }
    sandbox
        .run("evaluate --probabilities bold.csv:cat,dog --report bold.csv")
        .fails(2, &["also an input"]);
    assert_eq!(sandbox.text("bold.csv"), before);
    sandbox.run("evaluate").fails(2, &["required"]);
    sandbox
        .run("evaluate bold.csv")
        .fails(2, &["not a run folder", "--logits"]);
    sandbox
        .run("evaluate --logits absent.npy")
        .fails(1, &["absent.npy"]);
    sandbox
        .run("evaluate --confidences top.csv --top-k 2")
        .fails(1, &["--top-k", "every class"]);
}

#[test]
#[ignore = "needs real models' outputs in VWCI_PREDICTIONS_DIR"]
fn real_predictions_give_their_expected_figures() {
    let folder = PathBuf::from(std::env::var_os("VWCI_PREDICTIONS_DIR").unwrap());
    let folder = folder.canonicalize().unwrap();
    let sets = std::fs::read(folder.join("expected.json")).unwrap();
    let sets: Vec<Value> = serde_json::from_slice(&sets).unwrap();
    assert!(!sets.is_empty());
    for set in sets {
        let run = |command: &str| {
            let sandbox = Sandbox::new();
            let mut command = sandbox.command(&format!("{command} --json --bins {}", set["bins"]));
            for flag in ["logits", "probabilities", "confidences", "labels"] {
                if let Some(file) = set[flag].as_str() {
                    command.arg(format!("--{flag}")).arg(folder.join(file));
                }
            }
            let outcome = crate::support::Outcome::from(command.output().unwrap());
            // A doubt would be an error, and a milder one a warning about the order or the labels.
            assert!(!outcome.stderr.contains("; check that"), "{outcome:#?}");
            outcome.json()
        };
        let figures = run("evaluate");
        for (key, want) in set["expect"].as_object().unwrap() {
            let want = want.as_f64().unwrap();
            let (got, tolerance) = match key.as_str() {
                "temperature" => {
                    let calibrated = run("calibrate --method temperature");
                    (calibrated[key].as_f64(), 1e-4 * want)
                }
                _ => (figures[key].as_f64(), 1e-6),
            };
            assert!(
                (got.unwrap() - want).abs() <= tolerance,
                "{key} is {got:?} in {set}"
            );
        }
    }
}
