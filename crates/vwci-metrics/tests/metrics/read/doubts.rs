//! Valid files whose figures would be wrong, and odd ones that are right.

use fastrand::Rng;
use vwci_metrics::ScoreKind::Logits;
use vwci_metrics::read::{Error, Reader};

use super::sample::{PETS, Row, assert_right, confidences, csv, csv_of, logits, read_with, rows};
use super::{Folder, assert_refused, table};

#[test]
fn a_far_better_pairing_is_named() {
    let scores = csv("", Row::scores);
    let labels = |map: [usize; 3]| csv("", |row| map[row.label].to_string());
    assert_refused(
        logits(&scores, Some(&labels([1, 2, 0]))),
        "75.0% if each label meant the previous class",
    );
    assert_refused(
        logits(&scores, Some(&labels([2, 1, 0]))),
        r#"75.0% if the predictions were read with "0" as "2", "2" as "0""#,
    );
    let mut late = rows();
    late.rotate_right(1);
    let late = csv_of("", late, |row| row.label.to_string());
    assert_refused(
        logits(&scores, Some(&late)),
        "75.0% if each row took the label of the next row",
    );
    let from_one = csv("y,pred,conf", |row| {
        format!("{},{},0.8", row.label + 1, row.top)
    });
    assert_refused(confidences(&from_one), "previous class");
    let flipped = csv("label,score", |row| {
        format!("{},0.{}", row.id % 2, [81, 23][row.id % 2])
    });
    assert_refused(table(flipped), "100.0% if");
}

#[test]
fn insisting_makes_a_doubt_a_warning() {
    let text = csv("dog,fox,cat,label", |row| {
        format!("{},{}", row.scores(), row.pet())
    });
    assert!(matches!(logits(&text, None), Err(Error::Doubtful(_))));
    let loaded = read_with(Reader::new().insist(true), &text, None).unwrap();
    assert!(loaded.warnings[0].contains("75.0% if"));
}

#[test]
fn two_swapped_classes_of_ten_get_a_warning() {
    let line = |row: usize| {
        format!(
            "{},{},0.9\n",
            row % 10,
            [1, 0, 2, 3, 4, 5, 6, 7, 8, 9][row % 10]
        )
    };
    let loaded = confidences(&(0..1000).map(line).collect::<String>()).unwrap();
    assert!(loaded.warnings[0].contains(r#""0" as "1", "1" as "0""#));
}

#[test]
fn models_that_guess_or_favour_a_class_are_not_doubted() {
    let mut rng = Rng::with_seed(3);
    for (rows, classes) in [
        (10, 2),
        (30, 3),
        (200, 2),
        (200, 10),
        (200, 200),
        (2000, 50),
    ] {
        for favoured in (0..20).map(|round| f64::from(round % 3) * 0.45) {
            let line = |_| {
                let top = if rng.f64() < favoured {
                    0
                } else {
                    rng.usize(..classes)
                };
                format!("{},{top},0.5\n", rng.usize(..classes))
            };
            let text: String = (0..rows).map(line).collect();
            assert_eq!(confidences(&text).unwrap().warnings, [""; 0]);
        }
    }
}

#[test]
fn the_model_s_own_answers_are_not_taken_as_labels() {
    for (heading, names) in [
        ("guess", PETS),
        ("top1", ["0", "1", "2"]),
        ("", ["0", "1", "2"]),
    ] {
        let header = if heading.is_empty() {
            String::new()
        } else {
            format!("cat,dog,fox,{heading}")
        };
        let text = csv(&header, |row| {
            format!("{},{}", row.scores(), names[row.top])
        });
        assert_refused(
            logits(&text, None),
            "the labels equal the predicted class in every row",
        );
        let flagged =
            Reader::new().label_column(if heading.is_empty() { "4" } else { heading }.to_owned());
        assert!(read_with(flagged, &text, None).unwrap().warnings[0].contains("every row"));
    }
    let usual = csv("cat,dog,fox,class", |row| {
        format!("{},{}", row.scores(), PETS[row.top])
    });
    assert!(logits(&usual, None).unwrap().warnings[0].contains("every row"));
}

#[test]
fn sorted_scores_are_refused() {
    for sign in [1.0, -1.0] {
        let sorted = || {
            rows().into_iter().map(|mut row| {
                row.logits.sort_by(|a, b| (sign * a).total_cmp(&(sign * b)));
                row
            })
        };
        let line = |row: &Row| format!("{},{},{}", row.label, PETS[row.top], row.scores());
        let text = csv_of("label,best,score_0,score_1,score_2", sorted(), line);
        assert_refused(logits(&text, None), "sorted in every row");
        assert_refused(logits(&text, None), "\"best\"");
        let path = Folder::new();
        assert_refused(
            Reader::new().scores(
                Logits,
                path.write("z.csv", csv_of("", sorted(), Row::scores)),
            ),
            "sorted",
        );
    }
    let rare = csv("label,score", |row| {
        format!("{},0.{:03}", u8::from(row.id > 55), row.id * 3)
    });
    assert_eq!(table(rare).unwrap().warnings, [""; 0]);
}

#[test]
fn the_predicted_class_s_score_is_not_the_positive_class_s() {
    let line = |row: &Row| format!("{},{},0.{}", row.label % 2, row.top % 2, 600 + 5 * row.id);
    assert_refused(
        table(csv("y_true,y_pred,probability", line)),
        "give the table as confidences",
    );
    assert_refused(
        logits(&csv("target,predicted,logit", line), None),
        "never below 0,",
    );
    let bare = csv("label,p", |row| {
        format!("{},0.{}", row.label % 2, 700 + 5 * row.id)
    });
    assert_refused(table(bare), "as confidences");
}

#[test]
fn a_column_unlike_the_logits_is_not_silently_a_class() {
    let with = |name: &str, value: fn(&Row) -> f64| {
        csv(&format!("label,cat,dog,fox,{name}"), |row| {
            format!("{},{},{:.3}", row.pet(), row.scores(), value(row))
        })
    };
    let weight = with("sample_weight", |row| 0.5 + row.id as f64 / 100.0);
    assert!(assert_right(logits(&weight, None), "a weight").notes[0].contains("sample_weight"));
    for text in [
        with("weight", |row| 0.5 + row.id as f64 / 100.0),
        with("age", |row| 20.5 + row.id as f64),
        with("temperature", |_| 1.05),
        with("feature_1", |row| row.id as f64 / 60.0),
    ] {
        assert_refused(logits(&text, None), "is unlike the other columns");
    }
    let first = csv("age,cat,dog,fox,y", |row| {
        format!("{}.5,{},{}", 20 + row.id, row.scores(), row.label)
    });
    assert_refused(logits(&first, None), "\"age\" is unlike");
    let alone = Reader::new().scores(
        Logits,
        Folder::new().write("z.csv", with("seconds", |_| 0.25)),
    );
    assert_refused(alone, "\"seconds\" is unlike");

    let absent = logits(&with("emu", |row| (row.id as f64).sin()), None).unwrap();
    assert!(absent.value.classes() == 4 && absent.warnings[0].contains("\"emu\" is never the top"));
    assert_eq!(
        logits(&with("masked", |_| -1e9), None)
            .unwrap()
            .value
            .classes(),
        4
    );
}

/// 200 rows of two classes with a rising score. Every fifth label disagrees with it.
fn binary(header: &str, line: impl Fn(f64, u8) -> String) -> String {
    let row = |row: u8| {
        let score = (f64::from(row) + 0.5) / 200.0;
        line(score, u8::from((score > 0.5) != row.is_multiple_of(5))) + "\n"
    };
    format!("{header}\n{}", (0..200).map(row).collect::<String>())
}

#[test]
fn the_positive_class_s_probability_is_no_confidence() {
    let text = |confidence: fn(f64) -> f64| {
        binary("y_true,y_pred,probability", |p, y| {
            format!("{y},{},{}", u8::from(p > 0.5), confidence(p))
        })
    };
    assert_refused(confidences(&text(|p| p)), "give the table as probabilities");
    assert_refused(confidences(&text(|p| 100.0 * p)), "with its % sign");
    for read in [table(text(|p| p)), confidences(&text(|p| p.max(1.0 - p)))] {
        assert_eq!(read.unwrap().value.summary(15).unwrap().accuracy, 0.8);
    }
}

#[test]
fn answers_at_any_threshold_and_unrelated_columns_are_no_labels() {
    let answer = |p: f64| u8::from(p > 0.4);
    let text = binary("score,decision", |p, _| format!("{p},{}", answer(p)));
    assert_refused(table(text), "follow from a threshold");
    let text = binary("churned,prob,class", |p, y| {
        format!("{y},{p},{}", answer(p))
    });
    assert_refused(table(text), r#"may be "churned""#);
    let text = binary("score,sex", |p, _| format!("{p},{}", (200.0 * p) as u8 % 2));
    assert_refused(table(text), "no better than chance");
    // One wrong row doesn't hide that these are the model's answers.
    let text = csv("cat,dog,fox,species,label", |row| {
        let answer = PETS[(row.top + usize::from(row.id == 0)) % 3];
        format!("{},{},{answer}", row.scores(), row.pet())
    });
    assert_refused(logits(&text, None), r#"may be "species""#);
}

#[test]
fn advice_never_leads_to_a_wrong_figure() {
    let signs = binary("y_true,decision_function", |p, y| {
        format!("{},{}", 2 * i32::from(y) - 1, p - 0.5)
    });
    assert_refused(logits(&signs, None), "--class-names");
    assert_refused(
        read_with(Reader::new().ignore_label(-1), &signs, None),
        "only one class is left",
    );
    let named = read_with(
        Reader::new().class_names(vec!["-1".into(), "1".into()]),
        &signs,
        None,
    );
    assert_eq!(named.unwrap().value.summary(15).unwrap().accuracy, 0.8);

    let caret = binary("obs,No,Yes,C", |p, y| {
        format!("{},{},{p},0.25", ["No", "Yes"][y as usize], 1.0 - p)
    });
    let vectors = binary("probs,label", |p, y| format!("\"[{} {p}]\",{y}", 1.0 - p));
    for text in [caret, vectors] {
        let read = table(&text).unwrap().value;
        assert_eq!(
            (read.classes(), read.summary(15).unwrap().accuracy),
            (2, 0.8)
        );
    }
    let shares = binary("label,score", |p, y| format!("{y},{p}"));
    assert_refused(logits(&shares, None), "look like probabilities");
}

#[test]
fn the_logits_of_two_models_are_not_six_classes() {
    let both = |header: &str| {
        csv(header, |row| {
            format!("{0},{0},{1}", row.scores(), row.label)
        })
    };
    for header in [
        "old_0,old_1,old_2,new_0,new_1,new_2,label",
        "cat.a,dog.a,fox.a,cat.b,dog.b,fox.b,label",
    ] {
        assert_refused(logits(&both(header), None), "several models");
    }
    let chosen = Reader::new().score_columns("new_*".to_owned());
    assert_right(
        read_with(
            chosen,
            &both("old_0,old_1,old_2,new_0,new_1,new_2,label"),
            None,
        ),
        "one model",
    );
}
