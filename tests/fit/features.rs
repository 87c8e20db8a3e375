//! Fitting on features, where the truth is known by construction.

use std::fmt::Write;

use serde_json::Value;

use super::{normal, number, predictions};
use crate::evaluate::says;
use crate::support::Sandbox;

fn write(sandbox: &Sandbox, name: &str, rows: &[(usize, Vec<f32>)]) {
    let mut features = Vec::new();
    let shape = [rows.len(), rows[0].1.len()];
    vwci_files::write_npy(
        &mut features,
        &shape,
        rows.iter().flat_map(|row| row.1.clone()),
    )
    .unwrap();
    sandbox.write(&format!("{name}.npy"), features);
    sandbox.write(
        &format!("{name}.txt"),
        rows.iter()
            .map(|row| format!("{}\n", row.0))
            .collect::<String>(),
    );
}

fn fit(sandbox: &Sandbox, more: &str) -> Value {
    sandbox
        .run(&format!(
            "fit --features train.npy --labels train.txt --out run --json {more}"
        ))
        .json()
}

/// `scenes` of four classes, each photographed `shots` times. A scene varies far more than its class shows.
fn scenes(scenes: usize, shots: usize, seed: u64) -> Vec<(usize, Vec<f32>)> {
    let mut draw = normal(seed);
    let mut rows = Vec::new();
    for class in (0..4).cycle().take(scenes) {
        let scene: Vec<_> = (0..64)
            .map(|column| draw() + 2.0 * f32::from(column == class))
            .collect();
        rows.extend((0..shots).map(|_| {
            (
                class,
                scene.iter().map(|value| value + 0.2 * draw()).collect(),
            )
        }));
    }
    rows
}

#[test]
fn look_alikes_are_held_out_together_unasked() {
    let sandbox = Sandbox::new();
    let new = scenes(1000, 1, 2);
    write(&sandbox, "train", &scenes(120, 8, 1));
    write(&sandbox, "new", &new);
    sandbox.write(
        "scenes.txt",
        (0..960)
            .map(|row| format!("scene{}\n", row / 8))
            .collect::<String>(),
    );
    let truth = || {
        let rows = predictions(sandbox.run("predict run --features new.npy --json").json());
        let right = rows.iter().zip(&new).filter(|(row, (class, _))| {
            row["top"][0]["class"].as_str() == Some(&class.to_string())
        });
        (
            right.count() as f64 / 1e3,
            rows.iter()
                .map(|row| number(&row["confidence"]))
                .sum::<f64>()
                / 1e3,
        )
    };

    for more in [
        "",
        "--like new.npy",
        "--like train.npy",
        "--groups scenes.txt",
    ] {
        let honest = fit(&sandbox, more);
        let (accuracy, confidence) = truth();
        // Two standard deviations of an accuracy on 120 scenes.
        assert!(
            (number(&honest["accuracy"]) - accuracy).abs() < 0.09,
            "{accuracy}, {honest}"
        );
        assert!(
            (confidence - accuracy).abs() < 0.09,
            "{confidence}, {accuracy}"
        );
        assert_eq!(honest["folds"]["optimistic"], false);
    }

    write(&sandbox, "train", &scenes(960, 1, 1));
    for more in ["", "--like new.npy"] {
        let folds = &fit(&sandbox, more)["folds"];
        assert!(
            folds["optimistic"] == false && number(&folds["cluster_size"]) < 3.0,
            "{folds}"
        );
    }
}

#[test]
fn copies_are_held_out_together() {
    let sandbox = Sandbox::new();
    let mut draw = normal(3);
    let noise = (0..100).map(|row| (row % 2, (0..200).map(|_| draw()).collect::<Vec<_>>()));
    write(
        &sandbox,
        "train",
        &noise
            .flat_map(|row| [row.clone(), row.clone(), row])
            .collect::<Vec<_>>(),
    );
    let found = fit(&sandbox, "");
    assert!(
        number(&found["accuracy"]) < 0.7 && number(&found["mean_confidence"]) < 0.7,
        "{found}"
    );
}

#[test]
fn at_a_hundred_to_one_the_probabilities_are_bayes() {
    let sandbox = Sandbox::new();
    let mut draw = normal(4);
    let classes = (0..4040).map(|row| usize::from(row % 101 == 0));
    write(
        &sandbox,
        "train",
        &classes
            .map(|class| (class, vec![draw() + 3.0 * class as f32, 1e4 * draw()]))
            .collect::<Vec<_>>(),
    );
    write(&sandbox, "new", &[0.0, 3.035].map(|x| (0, vec![x, 0.0])));
    fit(&sandbox, "");
    // The log odds of the rare class are 3x − 4.5 − ln 100, which is 0 at 3.035.
    let rows = predictions(sandbox.run("predict run --features new.npy --json").json());
    assert!(
        rows[0]["class"] == "0" && number(&rows[0]["confidence"]) > 0.995,
        "{}",
        rows[0]
    );
    assert!(number(&rows[1]["confidence"]) < 0.7, "{}", rows[1]);
}

#[test]
fn a_class_of_one_is_learnt_and_warned_of() {
    let sandbox = Sandbox::new();
    let mut rows = scenes(40, 1, 5);
    rows.push((9, vec![3.0; 64]));
    write(&sandbox, "train", &rows);
    let fitted = sandbox.run("fit --features train.npy --labels train.txt --out run --json");
    says(
        &fitted.stderr,
        &["\"9\" count as errors", "only 41 examples"],
    );
    assert_eq!(fitted.json()["rows"], 41);
    assert_eq!(
        predictions(
            sandbox
                .run("predict run --features train.npy --json")
                .json()
        )[40]["top"][0]["class"],
        "9"
    );

    write(&sandbox, "train", &rows[..4]);
    sandbox
        .run("fit --features train.npy --labels train.txt --out run")
        .fails(1, &["nothing can be held out"]);
    assert_eq!(
        sandbox.run("evaluate run --json").json()["rows"],
        41,
        "the earlier fit is whole"
    );
}

#[test]
fn a_class_of_one_is_not_suppressed_for_never_being_right() {
    // One class is a little more common, and the held-out rows alone would give its prior a great weight.
    let sandbox = Sandbox::new();
    let mut rows = scenes(121, 1, 8);
    rows.push((
        9,
        (0..64)
            .map(|column| 5.0 * f32::from(column == 9))
            .collect::<Vec<_>>(),
    ));
    write(&sandbox, "train", &rows);
    fit(&sandbox, "");
    let found = predictions(
        sandbox
            .run("predict run --features train.npy --json")
            .json(),
    );
    assert_eq!(found[121]["top"][0]["class"], "9");
}

/// Independent rows of four classes in a plane, moved by `shift`.
fn plane(rows: usize, shift: f32, seed: u64) -> Vec<(usize, Vec<f32>)> {
    let mut draw = normal(seed);
    (0..4)
        .cycle()
        .take(rows)
        .map(|class| (class, vec![draw() + class as f32, draw() + shift]))
        .collect()
}

#[test]
fn independent_rows_in_few_dimensions_are_no_look_alikes() {
    let sandbox = Sandbox::new();
    write(&sandbox, "train", &plane(600, 0.0, 9));
    assert_eq!(fit(&sandbox, "")["folds"]["optimistic"], false);

    for (shift, is_shifted) in [(0.0, false), (4.0, true)] {
        write(&sandbox, "new", &plane(300, shift, 10));
        let found = sandbox.run("monitor run --features new.npy --json").json();
        assert_eq!(found["shifted"], is_shifted, "{found}");
    }
}

#[test]
fn monitor_does_not_blame_new_rows_for_a_reference_that_is_unlike_the_rules() {
    let sandbox = Sandbox::new();
    write(&sandbox, "train", &plane(600, 0.0, 9));
    fit(&sandbox, "");
    // So far apart, the classes are far surer than in training.
    let mut easy = plane(600, 0.0, 10);
    for (class, row) in &mut easy {
        row[0] = if *class < 2 { -1.5 } else { 4.5 };
        *class = *class / 2 * 3;
    }
    write(&sandbox, "easy", &easy);
    sandbox
        .run("threshold run --features easy.npy --labels easy.txt --max-error 10% --out rule.json")
        .succeeds();
    let watched = sandbox.run("monitor run --features easy.npy --rule rule.json");
    let stderr = &watched.succeeds().stderr;
    assert!(!stderr.contains("the data have changed"), "{stderr}");
}

#[test]
#[ignore = "slow"]
fn slow_a_thousand_classes_are_told_apart() {
    let sandbox = Sandbox::new();
    let mut draw = normal(6);
    let centres: Vec<_> = (0..1000)
        .map(|_| (0..32).map(|_| draw()).collect::<Vec<_>>())
        .collect();
    let rows = (0..3000).map(|row| {
        (
            row % 1000,
            centres[row % 1000]
                .iter()
                .map(|value| value + 0.3 * draw())
                .collect(),
        )
    });
    write(&sandbox, "train", &rows.collect::<Vec<_>>());
    let found = fit(&sandbox, "");
    assert!(
        number(&found["accuracy"]) > 0.99 && number(&found["nll"]) < 0.1,
        "{found}"
    );
}

#[test]
fn tables_give_what_arrays_do() {
    let sandbox = Sandbox::new();
    let rows = scenes(40, 1, 7);
    let rows: Vec<_> = rows
        .into_iter()
        .map(|(class, row)| (class, row[..3].to_vec()))
        .collect();
    write(&sandbox, "train", &rows);
    let want = fit(&sandbox, "")["nll"].clone();
    let table = |name: &str, header: &str, line: &dyn Fn(usize, usize, &[f32]) -> String| {
        let mut text = format!("{header}\r\n");
        (0..)
            .zip(&rows)
            .for_each(|(row, (class, x))| writeln!(text, "{}", line(row, *class, x)).unwrap());
        sandbox.write(name, text);
    };
    table("vectors.csv", "text,embedding,kind", &|row, class, x| {
        format!("note {row},\"{x:?}\",{class}")
    });
    table("wide.csv", "\u{feff}ID;Label;a;b;c", &|row, class, x| {
        format!("{row};{class};{};{};{}", x[0], x[1], x[2]).replace('.', ",")
    });
    table("swapped.csv", "c,b,a", &|_, _, x| {
        format!("{},{},{}", x[2], x[1], x[0])
    });
    table("gap.csv", "a,b,label", &|row, class, x| {
        format!("{},{},{class}", x[0], if row == 5 { "" } else { "0.5" })
    });
    for given in ["vectors.csv --labels kind", "wide.csv"] {
        assert_eq!(
            sandbox
                .run(&format!("fit --features {given} --out run --json"))
                .json()["nll"],
            want
        );
    }
    let predict = |file: &str| sandbox.run(&format!("predict run --json --features {file}"));
    assert_eq!(predict("swapped.csv").json(), predict("train.npy").json());
    assert_eq!(
        sandbox.run("export run --onnx run.onnx --json").json()["features"],
        3
    );
    let model = std::fs::read(sandbox.path("run.onnx")).unwrap();
    assert!(String::from_utf8_lossy(&model).contains(r#"["a","b","c"]"#));

    sandbox.write("cases.txt", "Cat\ncat\n".repeat(20));
    says(
        &sandbox
            .run("fit --features train.npy --labels cases.txt --out cases")
            .stderr,
        &["\"Cat\" and \"cat\" are kept apart"],
    );

    sandbox.write("short.txt", "0\n1\n");
    sandbox.write("few.csv", "a,b\n0.5,0.5\n");
    predict("few.csv").fails(1, &["\"c\""]);
    for (command, cause) in [
        ("fit --features gap.csv --out run", "line 7"),
        ("fit --features train.npy --out run", "--labels"),
        (
            "fit --features train.npy --labels short.txt --out run",
            "2 rows of labels",
        ),
        (
            "fit --features wide.csv --labels a --out run",
            "not classes",
        ),
        ("predict run train.npy", "features like those"),
    ] {
        sandbox.run(command).fails(1, &[cause]);
    }
}
