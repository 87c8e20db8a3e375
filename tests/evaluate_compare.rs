//! `vwci compare`.

use crate::evaluate::{check, sandbox, says};

const PAIR: &str = "compare --probabilities bold.csv --probabilities modest.csv";

#[test]
fn each_model_is_paired_with_the_first() {
    let sandbox = sandbox();
    let result = sandbox.run(&format!("{PAIR} --json")).json();
    assert!(result["models"][0]["difference"].is_null());
    // The models are right on the same rows, so pairing leaves no noise in the accuracy.
    check(
        &result["models"][1],
        &[
            ("/ece", 0.0),
            ("/difference/ece/estimate", -0.15),
            ("/difference/accuracy/lower", 0.0),
            ("/difference/accuracy/upper", 0.0),
        ],
    );

    let outcome = sandbox.run(&format!(
        "{PAIR} --name old --name <new> --report r.html --plots ."
    ));
    let reading = "is better in ECE, NLL and Brier; within noise in accuracy.";
    says(
        &outcome.succeeds().stdout,
        &["Against old, <new>", reading, "ECE -0.1500"],
    );
    says(
        &sandbox.text("r.html"),
        &["Against old, &lt;new&gt;", reading],
    );
    says(
        &sandbox.text("reliability.svg"),
        &["ECE 0.1500", "ECE 0.0000"],
    );
    let reversed = sandbox.run("compare --probabilities modest.csv --probabilities bold.csv");
    says(&reversed.succeeds().stdout, &["bold.csv is worse in ECE"]);
}

#[test]
fn rows_are_paired_by_their_identifiers() {
    let sandbox = sandbox();
    // One model twice, right on every third row, with labels that would pair in either order.
    let line = |id: usize| {
        format!(
            "{id},cat,{}\n",
            ["0.75,0.25", "0.25,0.75", "0.4,0.6"][id % 3]
        )
    };
    for (file, step) in [("a.csv", 1), ("b.csv", 11)] {
        let rows: String = (0..30).map(|row| line(row * step % 30)).collect();
        sandbox.write(file, format!("id,label,cat,dog\n{rows}"));
    }
    let result = sandbox.run("compare --probabilities a.csv --probabilities b.csv --json");
    let none = ["lower", "upper"].map(|end| format!("/difference/accuracy/{end}"));
    check(
        &result.json()["models"][1],
        &[(&none[0], 0.0), (&none[1], 0.0)],
    );
}

#[test]
fn models_keep_the_order_of_the_command_line() {
    let sandbox = sandbox();
    sandbox.write("few.csv", "0.8,0.2\n0.8,0.2\n");
    sandbox.write("right.csv", "0\n0\n");
    sandbox.write("half.csv", "0\n1\n");
    let files = "--probabilities few.csv --labels right.csv --confidences top.csv --logits few.csv --labels half.csv";
    let outcome = sandbox.run(&format!(
        "compare {files} --name a --name b --name c --json"
    ));
    says(
        &outcome.stderr,
        &["b is not paired with a", "c is not paired with a"],
    );
    let models = &outcome.json()["models"];
    check(
        models,
        &[
            ("/0/accuracy", 1.0),
            ("/1/accuracy", 0.75),
            ("/2/accuracy", 0.5),
        ],
    );
    assert!(models[2]["difference"].is_null());
}

#[test]
fn names_and_labels_must_match_the_models() {
    let sandbox = sandbox();
    sandbox
        .run(&format!("{PAIR} --name one"))
        .fails(2, &["1 --name for 2 models"]);
    sandbox
        .run(&format!("{PAIR} --labels a --labels b --labels c"))
        .fails(2, &["3 --labels for 2"]);
    sandbox
        .run("compare --confidences top.csv --labels a")
        .fails(2, &["--labels goes with"]);
    sandbox.run("compare").fails(2, &["required"]);
}
