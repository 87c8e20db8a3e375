//! Users' files that are easy to misread, and the flags that say how to read them.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::support::Sandbox;

/// Each folder holds the files and a `case.json` with the arguments, and the figures or the refusal.
#[test]
fn files_that_are_easy_to_misread_give_the_right_figures_or_a_refusal() {
    let cases = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/prediction_files");
    let folders = fs::read_dir(cases).unwrap().flatten();
    for folder in folders.filter(|entry| entry.path().is_dir()) {
        let sandbox = Sandbox::new();
        for file in fs::read_dir(folder.path()).unwrap().flatten() {
            fs::copy(file.path(), sandbox.path("").join(file.file_name())).unwrap();
        }
        let case: Value = serde_json::from_slice(&sandbox.read("case.json")).unwrap();
        let arguments: Vec<String> = serde_json::from_value(case["args"].clone()).unwrap();
        let outcome = sandbox.run(&arguments.join(" "));
        println!("{:?}", folder.file_name());
        if let Some(words) = case["expect_message"].as_str() {
            outcome.fails(1, &[words]);
            continue;
        }
        let printed = outcome.json();
        for (key, want) in case["expect"].as_object().unwrap() {
            let got = key.split('.').fold(&printed, |value, part| &value[part]);
            let error = got.as_f64().unwrap() - want.as_f64().unwrap();
            assert!(error.abs() < 1e-6, "{key} is {got}, expected {want}");
        }
    }
}

/// Forty rows whose headings say nothing. `a` scores ants, and three rows in four are right.
fn unnamed() -> Sandbox {
    let line = |row: usize| {
        let label = row % 2;
        let top = (row + usize::from(row % 8 > 5)) % 2;
        let [label, guess] = [label, top].map(|class| ["ant", "bee"][class]);
        let scores = ["0.8,0.2", "0.3,0.7"][top];
        format!("{row}.50,{label},{guess},{scores},0.75\n")
    };
    let sandbox = Sandbox::new();
    let rows: String = (0..40).map(line).collect();
    sandbox.write("p.csv", format!("time,vet,model,a,b,sure\n{rows}"));
    sandbox
}

#[test]
fn every_command_takes_the_roles_and_says_what_it_read() {
    let sandbox = unnamed();
    let file = "--probabilities p.csv --id-column time --score-columns a,b --class-names ant,bee";
    let scores = r#"note: p.csv: identifier in column "time"; scores in columns "a", "b""#;
    for command in [
        "evaluate --quick",
        "calibrate --out c.json",
        "conformal",
        "compare --probabilities p.csv",
    ] {
        let said = sandbox
            .run(&format!("{command} {file} --label-column vet"))
            .succeeds()
            .stderr;
        let line = format!("{scores}, matched to labels by name; labels in column \"vet\"\n");
        assert!(said.contains(&line), "{said}");
    }
    let applied = sandbox.run(&format!("apply {file} --calibrator c.json --out out.csv"));
    assert!(applied.succeeds().stderr.contains(scores));
    assert!(
        sandbox
            .text("out.csv")
            .starts_with("time,prob_ant,prob_bee\n0.50,")
    );

    let roles = "--label-column vet --predicted-column model --score-columns sure";
    let figures = sandbox.run(&format!("evaluate --json --confidences p.csv {roles}"));
    assert_eq!(figures.json()["accuracy"], 0.75);
}

#[test]
fn saved_probabilities_keep_the_identifiers_of_the_rows_that_were_kept() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "p.csv",
        "id,a,b\n007,0.25,0.75\n008,0.5,0.5\n009,0.75,0.25\n",
    );
    sandbox.write("y.csv", "id,label\n009,a\n007,b\n008,-100\n");
    let files = "--probabilities p.csv --labels y.csv --save-probabilities out.csv";
    sandbox
        .run(&format!("evaluate --quick {files} --ignore-label -100"))
        .succeeds();
    let saved = "id,prob_a,prob_b\n007,0.25,0.75\n009,0.75,0.25\n";
    assert_eq!(sandbox.text("out.csv"), saved);
}

#[test]
fn a_doubt_names_the_flag_that_overrules_it() {
    let sandbox = unnamed();
    let command =
        "evaluate --json --probabilities p.csv:b,a --class-names ant,bee --label-column model";
    sandbox.run(command).fails(1, &["100.0% if", "--insist"]);
    let outcome = sandbox.run(&format!("{command} --insist"));
    assert!(
        outcome
            .stderr
            .contains("warning: p.csv: the accuracy is 0.0%")
    );
    assert_eq!(outcome.json()["accuracy"], 0.0);
}

#[test]
fn a_damaged_parquet_file_gives_one_error_line() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../vwci-metrics/tests/fixtures");
    let sandbox = Sandbox::new();
    let file = fixtures.join("read/refused/negative-offset.parquet");
    fs::copy(file, sandbox.path("p.parquet")).unwrap();
    let outcome = sandbox.run("evaluate --probabilities p.parquet");
    outcome.fails(1, &["its pages can't be decoded"]);
    assert_eq!(outcome.stderr.lines().count(), 1, "{}", outcome.stderr);
}

/// The `header`, and 40 rows in which `P` and `Q` are the probabilities of the classes 0 and 1, `L` is the
/// label, `F` and `T` are a file and a time in it, and `N` is the row's number. Three quarters are right.
fn two_classes(header: &str, pattern: &str) -> String {
    let mut text = format!("{header}\n");
    for row in 0..40 {
        let share = [0.25, 0.875, 0.125, 0.625, 0.75][row % 5];
        let label = usize::from((share > 0.5) == (row % 4 > 0));
        let mut line = pattern.to_owned();
        for (mark, value) in [
            ('P', 1.0 - share),
            ('Q', share),
            ('L', label as f64),
            ('F', (row / 8) as f64),
            ('T', (row % 8) as f64 * 2.5),
            ('N', row as f64),
        ] {
            line = line.replace(mark, &value.to_string());
        }
        text += &(line + "\n");
    }
    text
}

#[test]
fn scores_are_found_among_other_columns() {
    let sandbox = Sandbox::new();
    let measure = |text: String, flags: &str| {
        sandbox.write("p.csv", text);
        let found = sandbox
            .run(&format!(
                "evaluate --probabilities p.csv --quick --json {flags}"
            ))
            .json();
        ["classes", "accuracy", "nll"].map(|key| found[key].clone())
    };
    let want = measure(two_classes("p0,p1,label", "P,Q,L"), "");
    assert_eq!(want[1], 0.75);
    let labels = two_classes("file,start_time,label", "rF.wav,T,L");
    let mut lines: Vec<_> = labels.lines().collect();
    lines[1..].reverse();
    sandbox.write("y.csv", lines.join("\n"));
    for (header, pattern, flags) in [
        ("income,rooms,y_true,y_pred_proba", "1N.5,7.N,L,Q", ""),
        ("share,score,label", "0.0N,Q,L", ""),
        ("age,height,risk,label", "3N,1.N5,Q,L", ""),
        ("c0,c1,alpha,lambda,obs", "P,Q,0,0.001,cL", ""),
        ("c0,c1,lambda,obs", "P,Q,0.00F1,cL", ""),
        ("rate,c0,c1,obs", "1e-5,P,Q,cL", ""),
        ("file,start_time,p0,p1", "rF.wav,T,P,Q", "--labels y.csv"),
    ] {
        assert_eq!(
            measure(two_classes(header, pattern), flags),
            want,
            "{header}"
        );
    }
    sandbox.write(
        "p.csv",
        two_classes("actual,a,b", "L:x,P,*Q").replacen('*', "", 30),
    );
    sandbox
        .run("evaluate --probabilities p.csv")
        .fails(1, &["line 32", "\"*"]);
}

#[test]
fn given_names_do_not_hide_the_order_of_new_columns() {
    let sandbox = Sandbox::new();
    for (first, second) in [("p_0", "p_1"), ("left", "right")] {
        sandbox.write(
            "old.csv",
            two_classes(&format!("{first},{second},label"), "P,Q,cL"),
        );
        sandbox.write("new.csv", two_classes(&format!("{second},{first}"), "Q,P"));
        sandbox.write("same.csv", two_classes(&format!("{first},{second}"), "P,Q"));
        let sets = |new: &str| {
            sandbox.run(&format!("conformal --probabilities old.csv --class-names c0,c1 --coverage 60% --new {new} --out sets.csv")).succeeds();
            sandbox.text("sets.csv")
        };
        assert_eq!(sets("new.csv"), sets("same.csv"));
    }
    sandbox
        .run("evaluate --probabilities old.csv --class-names right,left")
        .fails(1, &["another order"]);
}

#[test]
fn thousands_separators_in_weights_are_refused_by_name() {
    let sandbox = Sandbox::new();
    sandbox.write("p.csv", two_classes("id,p0,p1,label", "aN,P,Q,L"));
    for (header, pattern) in [
        ("id;weight", "aN;1.604,N"),
        ("id,weight", "aN,\"1,604.N\""),
        ("id\tweight", "aN\t1 604,N"),
    ] {
        sandbox.write("w.csv", two_classes(header, pattern));
        sandbox
            .run("evaluate --probabilities p.csv --weights w.csv")
            .fails(1, &["w.csv, line 2", "thousands"]);
    }
}
