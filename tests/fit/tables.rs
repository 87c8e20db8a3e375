//! Tables of features as people have them give what the clean table does.

use serde_json::Value;

use super::normal;
use crate::evaluate::says;
use crate::support::Sandbox;

const ROWS: usize = 120;

/// The `header`, and a row for each example in which `X`, `L`, `N` and `S` are its features, class, number and set.
fn table(header: &str, pattern: &str, seed: u64) -> String {
    let mut draw = normal(seed);
    let mut text = format!("{header}\n");
    for row in 0..ROWS {
        let class = row * 7 % 3;
        let features = [0, 1, 2].map(|at| format!("{:.3}", draw() + 2.0 * f32::from(at == class)));
        let cells = pattern
            .replace('X', &features.join(","))
            .replace('L', &class.to_string());
        let set = if row % 4 == 0 { "test" } else { "train" };
        text += &(cells.replace('N', &row.to_string()).replace('S', set) + "\n");
    }
    text
}

fn fit(sandbox: &Sandbox, text: &str, flags: &str) -> (Value, String) {
    sandbox.write("rows.csv", text);
    let outcome = sandbox.run(&format!("fit --features rows.csv --out run --json {flags}"));
    let said = outcome.stderr.clone();
    (outcome.json(), said)
}

fn clean(sandbox: &Sandbox) -> Value {
    fit(sandbox, &table("a,b,c,label", "X,L", 1), "").0
}

#[test]
fn columns_that_give_the_label_or_the_row_away_are_left_out_by_name() {
    let sandbox = Sandbox::new();
    let want = clean(&sandbox);
    for (heading, cell) in [
        ("label_encoded", "L"),
        ("species", "1L"),
        ("mean_outcome", "0.L5"),
        ("start_time", "N.5"),
        ("frame", "N"),
        ("n", "N0"),
        ("note", "ticket N"),
    ] {
        let (found, said) = fit(
            &sandbox,
            &table(&format!("a,b,c,{heading},label"), &format!("X,{cell},L"), 1),
            "",
        );
        assert_eq!(found["nll"], want["nll"], "{heading}");
        says(&said, &[&format!("\"{heading}\"")]);
    }
    sandbox.write("bare.csv", table("", "X,L", 1));
    sandbox.write("labels.csv", table("label", "L", 1));
    sandbox
        .run("fit --features bare.csv --labels labels.csv --out run")
        .fails(1, &["index 3", "gives the label away"]);
    sandbox.write("rows.csv", table("a,b,c,species,label", "X,L,L", 1));
    let chosen = sandbox
        .run("fit --features rows.csv:a,b,species --out run --json")
        .json();
    assert_eq!(chosen["parameters"], 12);
}

#[test]
fn labels_may_be_spelt_and_laid_out_in_any_way() {
    let sandbox = Sandbox::new();
    let want = clean(&sandbox);
    let plain = table("label", "L", 1);
    let one_hot = plain.replace('0', "a").replace('1', "b").replace('2', "c");
    let one_hot = one_hot
        .replacen("label", "x,y,z", 1)
        .replace('a', "1,0,0")
        .replace('b', "0,1,0")
        .replace('c', "0,0,1");
    for labels in [
        plain.replacen("1\n", "1.0\n", 9),
        plain.replacen("2\n", "2.000000e+00\n", 9),
        plain
            .replace('1', "1\u{e9}")
            .replacen('\u{e9}', "e\u{301}", 9),
        plain.replacen("label", "0", 1),
        one_hot,
    ] {
        sandbox.write("labels.csv", &labels);
        let (found, _) = fit(&sandbox, &table("0,1,2", "X", 1), "--labels labels.csv");
        assert_eq!(found["nll"], want["nll"], "{labels}");
    }
    for missing in ["NA", "null"] {
        sandbox.write(
            "labels.csv",
            plain.replacen("1\n", &format!("{missing}\n"), 9),
        );
        says(
            &fit(&sandbox, &table("a,b,c", "X", 1), "--labels labels.csv").1,
            &["not as missing"],
        );
    }
    sandbox.write("labels.csv", plain.replacen("1\n", "nan\n", 1));
    sandbox
        .run("fit --features rows.csv --labels labels.csv --out run")
        .fails(1, &["line 3", "expected a label"]);
}

#[test]
fn test_rows_are_not_trained_on() {
    let sandbox = Sandbox::new();
    let marked = table("a,b,c,label,split", "X,L,S", 1);
    let training: Vec<_> = marked
        .lines()
        .filter(|line| !line.ends_with("test"))
        .collect();
    let want = fit(&sandbox, &training.join("\n"), "").0;
    sandbox.write("labels.csv", table("label,subset", "L,S", 1));
    for (text, flags) in [
        (marked.clone(), ""),
        (
            marked
                .replace("split", "is_test")
                .replace(",test", ",1")
                .replace(",train", ",0"),
            "",
        ),
        (table("a,b,c", "X", 1), "--labels labels.csv"),
    ] {
        let found = fit(&sandbox, &text, flags).0;
        assert_eq!(found["held_out"]["nll"], want["nll"]);
        assert_eq!([&found["train_rows"], &found["rows"]], [90, 30]);
    }
    assert_eq!(
        fit(&sandbox, &marked, "--split-column none").0["train_rows"],
        ROWS
    );
    sandbox.write("rows.csv", marked.replacen("test", "tset", 1));
    sandbox
        .run("fit --features rows.csv --out run")
        .fails(1, &["line 2", "\"tset\""]);

    let cells = |at: usize| {
        marked
            .lines()
            .skip(1)
            .map(move |line| line.split(',').nth(at).unwrap().to_owned())
    };
    let values: Vec<f32> = cells(0).map(|cell| cell.parse().unwrap()).collect();
    let mut archive = Vec::new();
    let columns = [("labels", cells(3).collect()), ("sets", cells(4).collect())];
    vwci_files::write_npz(&mut archive, "features", &values, 1, &columns).unwrap();
    sandbox.write("embedded.npz", archive);
    assert_eq!(
        sandbox
            .run("fit --features embedded.npz --out run --json")
            .json()["train_rows"],
        90
    );
}

#[test]
fn new_labelled_features_are_measured_and_training_rows_are_not() {
    let sandbox = Sandbox::new();
    clean(&sandbox);
    sandbox.write("new.csv", table("ID,A,B,C,kind", "N,X,L", 2));
    sandbox.write("truth.csv", table("id,label", "N,L.0", 2));
    let predicted = sandbox.run("predict run --features new.csv --json").json();
    let is_right = |row: &usize| {
        predicted["predictions"][row]["top"][0]["class"] == ["0", "1", "2"][row * 7 % 3]
    };
    let accuracy = (0..ROWS).filter(is_right).count() as f64 / ROWS as f64;
    for labels in ["--labels truth.csv", "--label-column kind"] {
        let found = sandbox
            .run(&format!(
                "evaluate run --features new.csv {labels} --quick --json"
            ))
            .json();
        assert_eq!(found["accuracy"], accuracy);
        let rule = sandbox.run(&format!(
            "threshold run --features new.csv {labels} --max-error 30% --json"
        ));
        assert_eq!(rule.json()["rows"], ROWS);
    }
    for command in ["evaluate run", "threshold run --max-error 30%"] {
        sandbox
            .run(&format!("{command} --features rows.csv"))
            .fails(1, &["only rows that the run was trained"]);
        sandbox
            .run(&format!("{command} --labels truth.csv"))
            .fails(2, &["its own labels"]);
    }
    sandbox.write("odd.csv", table("a,b,c,label", "X,9L", 2));
    sandbox
        .run("evaluate run --features odd.csv")
        .fails(1, &["90", "one of the run's classes"]);
}

#[test]
fn standard_input_is_a_file() {
    let sandbox = Sandbox::new();
    let want = clean(&sandbox);
    let mut command = sandbox.command("fit --features - --labels label --out piped --json");
    command.stdin(std::fs::File::open(sandbox.path("rows.csv")).unwrap());
    let found = crate::support::Outcome::from(command.output().unwrap()).json();
    assert_eq!(found["nll"], want["nll"]);
}

#[test]
fn a_column_of_patients_gives_the_groups_unasked() {
    let sandbox = Sandbox::new();
    let want = clean(&sandbox);
    let with_patients = |text: String| {
        let mut lines = text.lines();
        let header = format!("{},patient_id\n", lines.next().unwrap());
        let rows = (0..)
            .zip(lines)
            .map(|(row, line)| format!("{line},p{}\n", row / 6));
        header + &rows.collect::<String>()
    };
    let text = with_patients(table("a,b,c,label", "X,L", 1));
    let (found, said) = fit(&sandbox, &text, "--max-error 40%");
    says(
        &said,
        &["rows with the same \"patient_id\" are held out together"],
    );
    assert_eq!(found["rule"]["promise"]["evidence"], ROWS / 6);
    let (named, _) = fit(&sandbox, &text, "--groups patient_id");
    assert_eq!(found["nll"], named["nll"]);
    assert_eq!(fit(&sandbox, &text, "--groups none").0["nll"], want["nll"]);

    sandbox.write("labels.csv", with_patients(table("label", "L", 1)));
    let (apart, _) = fit(&sandbox, &table("a,b,c", "X", 1), "--labels labels.csv");
    assert_eq!(apart["nll"], named["nll"]);
}
