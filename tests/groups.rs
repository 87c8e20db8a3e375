//! `vwci evaluate` by class and by group, and with weights.

use serde_json::json;

use crate::evaluate::{check, says};
use crate::support::Sandbox;

/// Eight rows. Site 1 has three of four right, and site 2 one of four.
const ROWS: [(&str, u8, u8); 8] = [
    ("a,2.5,0.1,cat", 1, 3),
    ("b,0.2,1.5,dog", 2, 1),
    ("c,0.3,2.5,cat", 2, 1),
    ("d,1.5,0.4,cat", 1, 1),
    ("e,3.5,0.5,dog", 2, 1),
    ("f,0.1,0.7,dog", 1, 1),
    ("g,0.2,0.9,cat", 1, 1),
    ("h,0.6,0.3,dog", 2, 1),
];

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    let table = |header: &str, line: fn(&(&str, u8, u8)) -> String| {
        header.to_owned() + &ROWS.iter().map(line).collect::<String>()
    };
    sandbox.write(
        "plain.csv",
        table("id,cat,dog,label\n", |row| format!("{}\n", row.0)),
    );
    sandbox.write(
        "all.csv",
        table("id,cat,dog,label,site,days\n", |row| {
            format!("{},{},{}\n", row.0, row.1, row.2)
        }),
    );
    sandbox.write("bare.txt", table("", |row| format!("{}\n", row.1)));
    sandbox.write(
        "headed.csv",
        table("\u{feff}Clinic\r\n", |row| format!("{}\r\n", row.1)),
    );
    sandbox.write("weights.txt", table("", |row| format!("{}\n", row.2)));
    sandbox.write(
        "joined.csv",
        "Sites\n\nID;site\nz;9\nh;2\ng;1\nf;1\ne;2\nd;1\nc;2\nb;2\na;1\n",
    );
    sandbox
}

#[test]
fn groups_are_found_in_any_usual_place() {
    let sandbox = sandbox();
    for flags in [
        "plain.csv --groups bare.txt",
        "plain.csv --groups headed.csv",
        "plain.csv --groups joined.csv",
        "plain.csv --groups all.csv:site",
        "all.csv:cat,dog --groups site",
    ] {
        let found = sandbox
            .run(&format!("evaluate --logits {flags} --json"))
            .json();
        check(
            &found,
            &[
                ("/accuracy", 0.5),
                ("/groups/0/accuracy", 0.25),
                ("/groups/1/accuracy", 0.75),
                ("/groups/1/rows", 4.0),
            ],
        );
        assert_eq!(found["worst_group"], "2", "{flags}");
    }
    sandbox.write(
        "spelt.csv",
        "site\nNorth\nnorth\n".to_owned() + &"South\n".repeat(6),
    );
    says(
        &sandbox
            .run("evaluate --logits plain.csv --groups spelt.csv")
            .succeeds()
            .stderr,
        &["\"North\" and \"north\" are kept apart"],
    );
    let text = sandbox
        .run("evaluate --logits plain.csv --groups bare.txt")
        .succeeds()
        .stdout;
    says(
        &text,
        &["The worst of 2 groups is 2, with 25.00% right on 4 rows."],
    );
}

#[test]
fn few_groups_make_as_few_folds() {
    let sandbox = Sandbox::new();
    let site = ("2.5,0.5,0\n".repeat(3) + "2.5,0.5,1\n").repeat(25);
    sandbox.write(
        "scores.csv",
        "logit_0,logit_1,label\n".to_owned() + &site.repeat(3),
    );
    sandbox.write(
        "sites.txt",
        ["1\n", "2\n", "3\n"].map(|site| site.repeat(100)).concat(),
    );
    for (flags, folds) in [("", 5.0), ("--groups sites.txt", 3.0)] {
        let found = sandbox
            .run(&format!("evaluate --logits scores.csv --json {flags}"))
            .json();
        check(&found, &[("/temperature_scaling/folds", folds)]);
    }
}

#[test]
fn weights_count_and_are_no_scores() {
    let sandbox = sandbox();
    for flags in [
        "plain.csv --weights weights.txt",
        "all.csv --weights days --groups all.csv:site",
    ] {
        let found = sandbox
            .run(&format!("evaluate --logits {flags} --json"))
            .json();
        check(
            &found,
            &[
                ("/classes", 2.0),
                ("/rows", 8.0),
                ("/accuracy", 0.6),
                ("/specificity", 4.0 / 6.0),
                ("/sensitivity", 0.5),
            ],
        );
    }
    let temperature = |flags| {
        sandbox
            .run(&format!(
                "calibrate --logits {flags} --method temperature --json"
            ))
            .json()["temperature"]
            .as_f64()
            .unwrap()
    };
    let heavy = "x,2.5,0.1,cat\n".repeat(8);
    sandbox.write("repeated.csv", sandbox.text("plain.csv") + &heavy);
    sandbox.write("nine.txt", "9\n1\n1\n1\n1\n1\n1\n1\n");
    assert!(
        (temperature("plain.csv --weights nine.txt") / temperature("repeated.csv") - 1.0).abs()
            < 1e-6
    );
}

#[test]
fn ignored_rows_may_be_listed_or_not() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "scores.csv",
        "logit_0,logit_1,label\n2.5,0.5,0\n1.5,0.5,-100\n2.5,0.5,1\n",
    );
    for weights in ["3\n50\n1\n", "3\n1\n"] {
        sandbox.write("w.txt", weights);
        let found = sandbox.run("evaluate --logits scores.csv --ignore-label -100 --weights w.txt --save-mistakes m.csv --json").json();
        check(&found, &[("/accuracy", 0.75)]);
        assert!(
            sandbox
                .text("m.csv")
                .lines()
                .nth(1)
                .unwrap()
                .starts_with("2,1,0,")
        );
    }
}

#[test]
fn bad_groups_and_weights_are_refused() {
    let sandbox = sandbox();
    for (flag, text, cause) in [
        ("--groups", "1\n2\n", "2 rows of groups but 8 rows"),
        (
            "--groups",
            "id,site\na,1\nb,2\nc,2\nd,1\ne,2\nf,1\ng,1\nz,2\n",
            "\"h\"",
        ),
        ("--groups", "site,ward\n1,2\n", "FILE:COLUMN"),
        (
            "--groups",
            "id,site\na,1\nb,2\nc,\nd,1\ne,2\nf,1\ng,1\nh,2\n",
            "line 4",
        ),
        ("--weights", "1\n1\n-2\n1\n1\n1\n1\n1\n", "line 3"),
        (
            "--weights",
            "id,w\nb,1\nb,2\na,1\na,1\nc,1\nc,1\nd,1\nd,1\n",
            "repeats",
        ),
        (
            "--weights",
            ",w\n1,1\n0,2\n2,1\n3,1\n5,1\n4,1\n6,1\n7,1\n",
            "another order",
        ),
        ("--weights", &"0\n".repeat(8), "every weight is 0"),
    ] {
        sandbox.write("bad.csv", text);
        sandbox
            .run(&format!("evaluate --logits plain.csv {flag} bad.csv"))
            .fails(1, &["bad.csv", cause]);
    }
}

#[test]
fn classes_and_confusions_are_listed_worst_first() {
    let sandbox = Sandbox::new();
    let rows = "lime,lemon,0.9\n".repeat(9)
        + "lime,lime,0.6\n"
        + &"lemon,lemon,0.9\n<b>,<b>,0.8\n".repeat(20)
        + "<b>,lime,0.5\n";
    sandbox.write(
        "fruit.csv",
        format!("true_label,pred_label,confidence\n{rows}"),
    );
    let found = sandbox
        .run("evaluate --confidences fruit.csv --json")
        .json();
    let lime = found["per_class"]
        .as_array()
        .unwrap()
        .iter()
        .find(|class| class["name"] == "lime")
        .unwrap();
    check(
        lime,
        &[
            ("/rows", 10.0),
            ("/recall", 0.1),
            ("/precision", 0.5),
            ("/confidence", 0.55),
        ],
    );
    assert_eq!(
        found["confusions"][0],
        json!({"label": "lime", "predicted": "lemon", "rows": 9, "share": 0.9})
    );
    let text = sandbox
        .run("evaluate --confidences fruit.csv --report page.html")
        .succeeds()
        .stdout;
    assert!(text.starts_with(&found["verdict"].as_str().unwrap()[..40]));
    says(
        &text,
        &["The worst class is lime: 10.00% of its 10 rows are recognised."],
    );
    assert!(!sandbox.text("page.html").contains("<td><b>"));
}

#[test]
fn the_verdict_sees_a_lean_to_the_positive_class() {
    // At 80% confidence it is right 80% of the time, but nearly every mistake is a false alarm.
    let sandbox = Sandbox::new();
    let rows = [
        ("0.2,0\n", 76),
        ("0.2,1\n", 1),
        ("0.8,0\n", 19),
        ("0.8,1\n", 4),
    ]
    .map(|(row, count)| row.repeat(10 * count));
    sandbox.write("rare.csv", format!("probability,label\n{}", rows.concat()));
    let found = sandbox
        .run("evaluate --probabilities rare.csv --plots plots --json")
        .json();
    // Of 5 × 95 pairs, 4 × 76 are won, and 4 × 19 + 76 are tied.
    check(
        &found,
        &[
            ("/ece", 0.0),
            ("/sensitivity", 0.8),
            ("/specificity", 0.8),
            ("/auroc", 0.8),
            ("/positive_class/ece", 0.288),
        ],
    );
    assert_eq!(found["miscalibrated"], true);
    says(
        found["verdict"].as_str().unwrap(),
        &["class 1 is too high: 33.80% on average, where 5.00%"],
    );
    check(&found, &[("/beyond_temperature/after/accuracy", 0.95)]);
    says(
        &sandbox.text("plots/positive-class.svg"),
        &["Predicted 33.80% · True 5.00%"],
    );
}
