//! Kinds of file that must give the right figures: odd class names, vectors, joins and roles.

use vwci_metrics::ScoreKind::Logits;
use vwci_metrics::read::Reader;

use super::sample::{PETS, Row, assert_right, confidences, csv, csv_of, logits, read_with, rows};
use super::{Folder, assert_refused, fixture};

#[test]
fn any_text_can_name_a_class() {
    for names in [
        ["#", "+", "="],
        ["a", "#", "# b"],
        ["y", "## x", "z"],
        ["01", "1", "001"],
        ["007", "7", "070"],
        ["0", "00", "1"],
        ["0.5", "1.0", "1.5"],
        ["1.1", "1.10", "1.2"],
        ["-0.25", "0", "2.5"],
        ["True", "False", "Unknown"],
        ["maybe", "TRUE", "FALSE"],
        ["1", "2", "other"],
        ["1", "2", "#"],
        ["P-40", "P-51", "Spitfire"],
        ["P1", "P2", "none of them"],
        ["high score", "low score", "absent"],
        ["1e3", "1000", "inf"],
    ] {
        let heading = names.join(",");
        for text in [
            csv(&format!("label,{heading}"), |row| {
                format!("{},{}", names[row.label], row.scores())
            }),
            csv(&format!("{heading},target"), |row| {
                format!("{},{}", row.scores(), names[row.label])
            }),
        ] {
            let loaded = assert_right(logits(&text, None), &heading);
            assert_eq!(loaded.value.class_names().unwrap(), names);
        }
        let line =
            |row: &Row| format!("{},{},0.{}", names[row.label], names[row.top], 500 + row.id);
        assert_right(
            confidences(&csv("true_label,pred_label,confidence", line)),
            &heading,
        );
    }
}

#[test]
fn classes_are_found_through_any_shared_prefix_or_suffix() {
    let spell =
        |pattern: &str, order: [usize; 3]| order.map(|at| pattern.replace('*', PETS[at])).join(",");
    for pattern in [
        "model_a_score_*",
        "*_logit",
        "resnet.*.out",
        "prob*",
        "P(y=*)",
        "log p[*]",
    ] {
        let text = csv(&format!("label,{}", spell(pattern, [0, 1, 2])), |row| {
            format!("{},{}", row.pet(), row.scores())
        });
        let loaded = assert_right(logits(&text, None), pattern);
        assert_eq!(loaded.value.class_names().unwrap(), PETS);

        let one_hot = |row: &Row| {
            [2, 0, 1]
                .map(|at| u8::from(at == row.label).to_string())
                .join(",")
        };
        let labels = csv(&spell(pattern, [2, 0, 1]), one_hot);
        assert_right(
            logits(&csv("cat,dog,fox", Row::scores), Some(&labels)),
            pattern,
        );
    }
}

#[test]
fn one_hot_labels_that_name_only_some_classes_are_not_read_by_place() {
    let one_hot = |row: &Row| ["0,1,0", "0,0,1", "1,0,0"][row.label].to_owned();
    let labels = csv("is_vixen,is_cat,is_dog", one_hot);
    let read = logits(&csv("cat,dog,fox", Row::scores), Some(&labels));
    assert_refused(read, "matches no single class");
}

#[test]
fn true_and_predicted_labels_may_be_spelt_differently() {
    let truth = ["red fox", "sea lion", "cat"];
    let table = |predicted: [&str; 3]| {
        confidences(&csv("label,pred,conf", |row| {
            format!("{},{},0.9", truth[row.label], predicted[row.top])
        }))
    };
    for predicted in [
        ["red-fox", "sea-lion", "cat"],
        ["Red.Fox", "Sea.Lion", "Cat"],
        ["__label__red_fox", "__label__sea_lion", "__label__cat"],
    ] {
        assert_right(table(predicted), predicted[0]);
    }
    assert_refused(table(["n01", "n02", "n03"]), "none of the predicted labels");
    assert_refused(table(["renard", "otarie", "chat"]), "\"renard\"");
}

#[test]
fn one_class_with_two_names_is_refused() {
    let line = |row: &Row| format!("{},{},0.9", row.pet(), ["cat", "hound", "fox"][row.top]);
    assert_refused(
        confidences(&csv("label,pred,conf", line)),
        r#""dog" is never predicted and "hound" is never true"#,
    );
}

#[test]
fn labels_are_told_from_other_text() {
    let line = |row: &Row| {
        format!(
            "words {},{},{},{}",
            row.id,
            PETS[row.top],
            row.pet(),
            row.scores()
        )
    };
    let header = "text,Prediction (Kind),Kind,P (Kind=cat),P (Kind=dog),P (Kind=fox)";
    assert_right(logits(&csv(header, line), None), header);
}

#[test]
fn rows_that_start_like_comments_are_kept() {
    for start in ["# ", "## ", "#"] {
        let line = |row: &Row| {
            format!(
                "{}{}.jpg,{},{}",
                ["", start][row.id % 2],
                row.id,
                row.pet(),
                row.scores()
            )
        };
        let text = csv("# made today\nfile,label,cat,dog,fox", line) + "# the end\n";
        let loaded = assert_right(logits(&text, None), start);
        assert!(loaded.notes[0].contains("comment") && loaded.notes[0].contains("line 63"));
    }
    let numbered = csv("#,cat,dog,fox,label", |row| {
        format!("{},{},{}", 7 * row.id, row.scores(), row.pet())
    });
    assert_right(logits(&numbered, None), "a heading");
}

#[test]
fn numbered_headers_name_the_classes() {
    for (header, names) in [
        ("1,2,3", ["1", "2", "3"]),
        ("3,5,8", ["3", "5", "8"]),
        ("1,0,-1", ["1", "0", "-1"]),
        ("V1,V2,V3", ["1", "2", "3"]),
    ] {
        let scores = csv(header, Row::scores);
        let labels = csv("label", |row| names[row.label].into());
        assert_right(logits(&scores, Some(&labels)), header);
        let alone = Reader::new().scores(Logits, Folder::new().write("z.csv", &scores));
        assert_eq!(alone.unwrap().value.scores.len(), 180);

        let without_last = || rows().into_iter().filter(|row| row.label < 2);
        let line = |row: &Row| format!("{},{}", row.scores(), names[row.label]);
        let read = logits(
            &csv_of(&format!("{header},truth"), without_last(), line),
            None,
        );
        let expected: Vec<_> = without_last().map(|row| row.label).collect();
        assert_eq!(super::labels_of(&read.unwrap().value), expected, "{header}");
    }
}

#[test]
fn the_second_header_of_joined_files_is_never_a_row() {
    let join = |header, line: fn(&Row) -> String| {
        csv_of(header, rows().into_iter().take(25), line)
            + &csv_of(header, rows().into_iter().skip(25), line)
    };
    let named = join("label,0,1,2", |row| {
        format!("{},{}", row.label, row.scores())
    });
    assert!(assert_right(logits(&named, None), "named").notes[0].contains("line 27"));
    let indexed = join(",0,1,2", |row| format!("{},{}", row.id, row.scores()));
    let labels = join(",0", |row| format!("{},{}", row.id, row.label));
    assert_right(logits(&indexed, Some(&labels)), "with an index");
    let labels = join("0", |row| row.label.to_string());
    assert_refused(
        logits(&join("1,2,3", Row::scores), Some(&labels)),
        "line 27: this line repeats the header",
    );
}

#[test]
fn a_cell_may_hold_the_whole_vector() {
    for (form, separator) in [
        ("\"[*]\"", ", "),
        ("[ *]", " "),
        ("\"[[*]]\"", "\n "),
        ("\"tensor([*], device='cuda:0')\"", ", "),
        ("\"array([*], dtype=float32)\"", ", "),
        ("\"{*}\"", ","),
        ("\"c(*)\"", ", "),
        ("\"[np.float32(*)]\"", "), np.float32("),
        ("*", " "),
    ] {
        let cell = |row: &Row| form.replace('*', &row.joined(separator));
        let line = |row: &Row| format!("{},\"[1.5, 2.5]\",{},{}", row.label, cell(row), row.top);
        assert_right(logits(&csv("label,features,logits,pred", line), None), form);
        let labels = csv("label", |row| format!("tensor({})", row.label));
        assert_right(logits(&csv("output", cell), Some(&labels)), form);
    }
    let boxes = csv("box,cat,dog,fox,label", |row| {
        format!("\"[1, 2, 3.5, 4]\",{},{}", row.scores(), row.pet())
    });
    assert_right(logits(&boxes, None), "a vector that isn't the scores");
}

#[test]
fn parquet_s_structs_long_texts_and_unsigned_values_are_read() {
    let read = |name: &str| Reader::new().predictions(Logits, fixture("kinds").join(name), None);
    for name in [
        "spark-vectors",
        "struct-of-classes",
        "vectors-as-text",
        "alternating-texts",
        "list-of-texts",
    ] {
        let loaded = read(&format!("{name}.parquet")).unwrap();
        assert_eq!(loaded.value.classes(), 3, "{name}");
        assert_eq!(loaded.value.summary(15).unwrap().accuracy, 0.75, "{name}");
    }
    assert_refused(read("sparse-vectors.parquet"), "lists of different lengths");
    let unsigned = read("unsigned.parquet").unwrap();
    assert_eq!(super::labels_of(&unsigned.value), [0, 1, 1, 2]);
    assert_eq!(unsigned.identifiers[0].cells[3], "18446744073709551615");
}

#[test]
fn files_that_unpack_into_too_much_are_refused() {
    let scores = fixture("scores/f64.npy");
    let labels = |name| super::probabilities(&scores, Some(&fixture("kinds").join(name)));
    assert_refused(labels("wide.npz"), "5000000 columns, and the limit is");
    assert_refused(labels("wide.parquet"), "5000000 columns, and the limit is");
    assert_refused(labels("huge.npz"), "4000000 MB of memory");
}

#[test]
fn tables_are_joined_on_their_identifiers() {
    for (ours, theirs, spelt, other) in [
        ("path", "image_name", "val/k*.jpg", "val/k*.jpg"),
        ("PassengerId", "PassengerId", "9*", "9*"),
        ("case", "case", "9*", "9*"),
        ("hash", "hash", "*f", "*f"),
        ("", "", "k*", "k*"),
        ("slide", "specimen", "s-*", "s-*"),
        ("file", "id", "C:\\val\\k*.JPEG", "k*"),
        ("id", "ID", "00*.png", "*"),
        ("image", "image", "img_*", "*.0"),
    ] {
        let id = |form: &str, row: &Row| form.replace('*', &(row.id + 1).to_string());
        let scores = csv(&format!("{ours},cat,dog,fox"), |row| {
            format!("{},{}", id(spelt, row), row.scores())
        });
        let labels = |rows: Vec<Row>| {
            csv_of(&format!("{theirs},species"), rows, |row| {
                format!("{},{}", id(other, row), row.pet())
            })
        };
        let mut rows = rows();
        fastrand::Rng::with_seed(2).shuffle(&mut rows);
        let loaded = assert_right(logits(&scores, Some(&labels(rows))), ours);
        assert!(loaded.reading.contains("joined on"), "{}", loaded.reading);

        let mut rows = self::rows();
        rows.iter_mut().for_each(|row| row.id += 1);
        assert_refused(
            logits(&scores, Some(&labels(rows))),
            "has no row of its own",
        );
    }
    let scores = csv("id,cat,dog,fox", |row| {
        format!("{},{}", row.id / 2, row.scores())
    });
    let line = |row: &Row| format!("{},{}", row.id / 2, row.pet());
    assert_right(
        logits(&scores, Some(&csv("id,label", line))),
        "repeated, in order",
    );
    let reversed = csv_of("id,label", rows().into_iter().rev(), line);
    assert_refused(logits(&scores, Some(&reversed)), "repeats its values");
}

#[test]
fn the_index_of_a_shuffled_split_is_not_an_identifier() {
    let scores = csv(",cat,dog,fox", |row| format!("{},{}", row.id, row.scores()));
    let labels = csv(",label", |row| {
        format!("{},{}", row.id * 37 % 300, row.pet())
    });
    assert_right(logits(&scores, Some(&labels)), "an index");

    // If the numbers do belong together, the accuracy shows it.
    let labels = csv_of(",label", rows().into_iter().rev(), |row| {
        format!("{},{}", row.id, row.pet())
    });
    assert_refused(
        logits(&scores, Some(&labels)),
        "75.0% if the files were joined on their row numbers",
    );
    let reader = Reader::new().id_column("1".to_owned());
    assert_right(read_with(reader, &scores, Some(&labels)), "named");
}

#[test]
fn tables_whose_other_columns_disagree_are_refused() {
    let scores = csv("file,ward,cat,dog,fox", |row| {
        format!("a{}.png,w{},{}", row.id, row.id / 7, row.scores())
    });
    let reversed =
        |header, line: fn(&Row) -> String| csv_of(header, rows().into_iter().rev(), line);
    for labels in [
        reversed("image,label", |row| {
            format!("b{}.png,{}", row.id, row.pet())
        }),
        reversed("ward,label", |row| format!("w{},{}", row.id / 7, row.pet())),
    ] {
        assert_refused(
            logits(&scores, Some(&labels)),
            "list the same rows in both files",
        );
    }
    let numbers = reversed("number,label", |row| format!("{},{}", row.id, row.pet()));
    assert_right(logits(&scores, Some(&numbers)), "the number in a name");
}

#[test]
fn every_role_can_be_set_and_is_reported() {
    let set = |name: &str| Some(name.to_owned());
    let line = |row: &Row| {
        format!(
            "{}.5,{},{},{},0.{}",
            row.id,
            row.pet(),
            PETS[row.top],
            row.scores(),
            row.id + 1
        )
    };
    let text = csv("time,vet,model,a,b,c,size", line);
    let reader = Reader::new()
        .id_column(set("time"))
        .label_column(set("vet"))
        .predicted_column(set("model"));
    let named = reader
        .clone()
        .score_columns(set("a,b,c"))
        .class_names(PETS.map(String::from).to_vec());
    let loaded = assert_right(read_with(named, &text, None), "scores");
    let roles = r#"z.csv: identifier in column "time"; scores in columns "a", "b", "c", matched to labels by name; labels in column "vet""#;
    assert!(loaded.reading.ends_with(roles), "{}", loaded.reading);
    assert_eq!(loaded.identifiers[0].cells[2], "2.5");
    assert_right(
        reader
            .score_columns(set("size"))
            .confidences(Folder::new().write("c.csv", text)),
        "confidences",
    );

    let scores = csv("id,cat,dog,fox", |row| {
        format!("{},{}", row.id, row.scores())
    });
    let labels = csv("id,label", |row| format!("{},{}", row.id + 500, row.pet()));
    assert_refused(
        logits(&scores, Some(&labels)),
        "give \"none\" as the identifier",
    );
    assert_right(
        read_with(Reader::new().id_column(set("none")), &scores, Some(&labels)),
        "in order",
    );
}

#[test]
fn a_lone_score_is_told_from_the_column_beside_it() {
    for header in ["logit,age", "logit_1,weight", "logit,prob"] {
        let line = |row: &Row| {
            format!(
                "{},{:.1},0.5",
                u8::from(row.label == 0),
                [1.5, -1.5, -1.5][row.top]
            )
        };
        let loaded = logits(&csv(&format!("label,{header}"), line), None).unwrap();
        assert!(
            loaded
                .reading
                .contains("the positive class's score in column \"logit")
        );
    }
    let both = super::table("label,score,miss\n0,0.75,0.25\n1,0.5,0.5\n").unwrap();
    assert_eq!(both.value.class_names().unwrap(), ["score", "miss"]);
}

#[test]
fn hexadecimal_identifiers_are_not_numbers() {
    let line = |row: &Row| format!("{:x}e999,{},{}", row.id * 11, row.pet(), row.scores());
    let loaded = assert_right(logits(&csv("id,label,cat,dog,fox", line), None), "hex");
    assert_eq!(loaded.identifiers[0].cells[..2], ["0e999", "be999"]);
}

#[test]
fn two_models_in_one_table_are_not_chosen_between() {
    let line = |row: &Row| format!("{},{},{}", row.label, row.scores(), row.scores());
    let text = csv(
        "y,a_logit_0,a_logit_1,a_logit_2,b_logit_0,b_logit_1,b_logit_2",
        line,
    );
    assert_refused(logits(&text, None), "\"a_logit_2\" or else \"b_logit_0\"");
}
