//! What the columns mean, and how labels find their classes.

use vwci_metrics::Predictions;
use vwci_metrics::ScoreKind::{Logits, Probabilities};
use vwci_metrics::read::{Loaded, Reader, Result};

use super::{
    Folder, assert_reads, assert_refused, labels_of, pair, probabilities, table, with_key,
};

const TWO: [[f64; 2]; 2] = [[0.25, 0.75], [0.875, 0.125]];

fn confidences(text: &str) -> Result<Loaded<Predictions>> {
    Reader::new()
        .ignore_label(-100)
        .confidences(Folder::new().write("c.csv", text))
}

#[test]
fn labels_find_their_classes() {
    for (header, first, second) in [
        ("a,b", "1", "0"),
        ("a,b", "1.0", "0.0"),
        ("a,b", "TRUE", "False"),
        ("a,A", "A", "a"),
        ("y,index", "index", "y"),
        ("NA,EU", "EU", "NA"),
        ("1,2", "2", "1"),
        ("1,0", "0", "1"),
        ("-1.0,1.0", "1", "-1"),
        ("V1,V2", "2", "1"),
        ("p1,p2", "1", "0"),
        ("prob_1,prob_0", "0", "1"),
        (".pred_a,.pred_b", "b", "a"),
        ("P(a),P(b)", "b", "a"),
        ("sea.lion,7", "7", "sea lion"),
        ("a,target", "target", "a"),
    ] {
        let text = format!("{header},label\n0.25,0.75,{first}\n0.875,0.125,{second}\n");
        assert_reads(table(&text), &TWO, &[1, 0], &text);
    }
    assert_refused(table("a,A,label\n0.5,0.5,a."), "matches no single class");
    assert_refused(
        table("3,5,label\n0.5,0.5,4"),
        "line 2: the label 4 is none of the classes",
    );
    assert_refused(
        table("a,b,label\n0.5,0.5,1\n0.5,0.5,0.5"),
        "line 3: the label 0.5 matches no single class",
    );
    assert_refused(
        table("a,b,label\n0.5,0.5,1\n0.5,0.5,x"),
        "line 3: the label \"x\"",
    );
    assert_refused(
        table("a,b,label\n0.5,0.5,2"),
        "line 2: row index 0 has label 2",
    );
}

#[test]
fn labels_come_from_a_file_of_their_own() {
    let scores = "a a,b\n0.25,0.75\n0.875,0.125\n";
    for labels in [
        "b\na a",
        "label\nb\na a",
        "kind\nb\na a",
        "id,kind\n7,b\n3,a a",
        "file;label\nx.png;1\ny.png;0",
        "b,a a\n1,0\n0,1",
        "1;\n0;",
        "1,\n0,",
        "kind\n1\n0",
    ] {
        assert_reads(pair(Probabilities, scores, labels), &TWO, &[1, 0], labels);
    }
    assert_refused(pair(Probabilities, scores, "b\nb\nb"), "found 3 labels");
    assert_refused(
        pair(Probabilities, scores, "u,v\n3,4\n5,6"),
        "choose one with FILE:COLUMN",
    );
}

#[test]
fn other_columns_are_left_out_with_a_note() {
    for (header, first, second) in [
        ("a,b,file", "x.png", "y.png"),
        ("a,b,image_id", "17", "4"),
        ("a,b,pred,confidence,correct", "1,0.75,True", "0,0.875,True"),
        (
            "p_a,p_b,logit_a,logit_b,weight",
            "0.5,1.5,2.5",
            "1.5,0.5,0.5",
        ),
    ] {
        let text = format!("label,{header}\nb,0.25,0.75,{first}\na,0.875,0.125,{second}\n");
        let loaded = assert_reads(table(&text), &TWO, &[1, 0], &text);
        let last = header.rsplit(',').next().unwrap();
        let is_identifier = loaded
            .reading
            .contains(&format!("identifier in column \"{last}\""));
        assert!(
            is_identifier || loaded.notes[0].contains("left out") && loaded.notes[0].contains(last)
        );
    }
    assert_refused(table("a,b\n0.25,0.75\n"), "found no column of labels");
    assert_refused(
        table("a,b,label,target\n0.25,0.75,0,1\n"),
        "\"label\", \"target\" could each",
    );
    assert_refused(
        table("true_label,pred_label,confidence\n0,1,0.75\n"),
        "give it as confidences",
    );
}

#[test]
fn whole_numbers_among_logits_are_never_taken_for_a_class() {
    let lines =
        |line: &dyn Fn(usize) -> String| (0..9).map(|row| line(row) + "\n").collect::<String>();
    let labels = lines(&|row| (row % 2).to_string());
    let classes =
        |scores: String| pair(Logits, &scores, &labels).map(|loaded| loaded.value.classes());
    assert_eq!(
        classes(lines(&|row| format!("{row},0.5,1.5"))).unwrap(),
        2,
        "an index"
    );
    assert_eq!(
        classes(lines(&|row| format!("0.5,1.5,{}", row % 2))).unwrap(),
        2,
        "the labels again"
    );
    assert_eq!(
        classes(lines(&|_| "0,0.5,1.5".to_owned())).unwrap(),
        3,
        "a reference class"
    );
    let classes_of = |scores, labels| pair(Logits, scores, labels).unwrap().value.classes();
    assert_eq!(
        classes_of("0,0.5,1.5\n0,1.5,0.5\n0,0.5,0.5", "0\n0\n0"),
        3,
        "zeros that equal the labels"
    );
    assert_eq!(
        classes_of("1,0,0\n2,0,0\n3,0,0\n4,0,0", "0\n0\n1\n2"),
        3,
        "logits that count"
    );
    assert_refused(
        classes(lines(&|row| format!("0.5,1.5,{}", row * 7))),
        "column 3 holds only whole numbers",
    );
}

#[test]
fn keys_choose_columns() {
    let folder = Folder::new();
    let path = folder.write(
        "p.csv",
        "new_b,new_a,old_a,old_b,kind\n0.75,0.25,0.25,0.75,1\n0.125,0.875,0.875,0.125,0\n",
    );
    let read =
        |scores, labels| probabilities(&with_key(&path, scores), Some(&with_key(&path, labels)));
    assert_reads(read("new_a,new_b", "kind"), &TWO, &[1, 0], "a list");
    assert_reads(read("OLD_*", "kind"), &TWO, &[1, 0], "a pattern");
    assert_refused(
        read("a", "kind"),
        "no column \"a\"; the columns are \"new_b\"",
    );
    assert_refused(read("old_a,old_*", "kind"), "asked for twice");

    let path = folder.write("q.csv", "1,0.25,0.75,9.5\n0,0.875,0.125,9.5\n");
    assert_reads(
        probabilities(&with_key(&path, "2,3"), Some(&with_key(&path, "1"))),
        &TWO,
        &[1, 0],
        "places",
    );
}

#[test]
fn a_single_column_scores_the_positive_class() {
    assert_reads(
        table("y_true,y_prob\n1,0.75\n0,0.125"),
        &TWO,
        &[1, 0],
        "numbers",
    );
    let named = assert_reads(
        table("p_spam,label\n0.75,spam\n0.125,ham"),
        &TWO,
        &[1, 0],
        "names",
    );
    assert_eq!(named.value.class_names().unwrap(), ["ham", "spam"]);
    let odds = pair(Logits, &3_f64.ln().to_string(), "1").unwrap().value;
    crate::assert_close(odds.probabilities(0).unwrap()[1], 0.75, 1e-15);

    assert_refused(table("score,label\n1.5,1"), "the value 1.5");
    assert_refused(
        table("score,label\n0.5,1\nnan,0"),
        "line 3: column \"score\" holds \"nan\"",
    );
    assert_refused(
        table("score,label\n0.75,spam\n0.125,ham"),
        "positive class's name",
    );
    assert_refused(
        table("a,label\n0.75,a\n0.125,b\n0.5,c"),
        "line 4: the label \"c\" is a third class",
    );
}

#[test]
fn ignored_rows_may_hold_anything() {
    let folder = Folder::new();
    for label in ["1", "b"] {
        let path = folder.write("p.csv", format!("a,b,label\n0.25,0.75,{label}\nNA,,-100\n"));
        let loaded = Reader::new()
            .ignore_label(-100)
            .predictions(Probabilities, path, None);
        assert_eq!(
            assert_reads(loaded, &TWO[..1], &[1], label)
                .value
                .ignored_rows(),
            1
        );
    }
}

#[test]
fn the_ignored_label_is_the_file_s_own_number_not_a_place() {
    let folder = Folder::new();
    let read = |text| {
        Reader::new()
            .ignore_label(0)
            .predictions(Probabilities, folder.write("p.csv", text), None)
    };
    assert_reads(
        read("1,2,label\n0.25,0.75,2\n0.5,0.5,0\n0.875,0.125,1"),
        &TWO,
        &[1, 0],
        "padding",
    );
    assert_refused(read("a,b,label\n0.5,0.5,0"), "after ignoring label 0");
}

#[test]
fn confidence_tables_are_read_by_name_or_by_place() {
    for text in [
        "true_label,pred_label,confidence\n0,0,0.75\n1,0,0.5\n-100,0,\n",
        ",Confidence,Predicted,True,file\n0,0.75,0,0,a.png\n1,0.5,0,1,b.png\n",
        "0;0;0,75\n1;0;0,5\n",
        "true_label,pred_label,confidence\ncat,cat,0.75\ndog,cat,0.5\n-100,cow,0.5\n",
        "true_label,pred_label,confidence\nCat,cat,0.75\nDog,cat,0.5\n",
    ] {
        let predictions = confidences(text).unwrap().value;
        let rows: Vec<_> = predictions
            .outcomes()
            .iter()
            .map(|row| (row.predicted(), row.confidence()))
            .collect();
        assert_eq!(
            (labels_of(&predictions), rows),
            (vec![0, 1], vec![(0, 0.75), (0, 0.5)]),
            "{text}"
        );
    }
    for (rows, cause) in [
        (
            "0,0,0.5\n1,1,75",
            "line 3: column \"confidence\" holds \"75\"",
        ),
        (
            "0,0,high\n1,1,0.5",
            "line 2: column \"confidence\" holds \"high\"",
        ),
        (
            "0,0,0.5\n1,1,0.5\n1,NA,0.5",
            "line 4: column \"pred_label\" holds \"NA\"",
        ),
        (
            "a,a,0.5\nb,nan,0.5",
            "line 3: column \"pred_label\" holds \"nan\"",
        ),
        ("a,0,0.5\nb,1,0.5", "expected a class number"),
        (
            "a,a,0.5\nA,a,0.5",
            "\"A\", \"a\" may be one class or several",
        ),
    ] {
        assert_refused(
            confidences(&format!("true_label,pred_label,confidence\n{rows}")),
            cause,
        );
    }
    assert_refused(
        confidences("a,b\n1,0.5"),
        "expected the columns true_label, pred_label and confidence",
    );
}

#[test]
fn identifiers_pair_the_rows_in_any_order() {
    for (name, first, second) in [
        ("id", "7", "9"),
        ("Image_ID", "x7", "x9"),
        ("filename", "a.png", "b.png"),
    ] {
        let scores = format!("{name},a,b\n{first},0.25,0.75\n{second},0.875,0.125\n");
        let labels =
            |first, second| format!("{},label\n{first},1\n{second},0\n", name.to_lowercase());
        assert_reads(
            pair(Probabilities, &scores, &labels(first, second)),
            &TWO,
            &[1, 0],
            name,
        );
        let swapped = pair(Probabilities, &scores, &labels(second, first));
        assert_reads(swapped, &TWO, &[0, 1], name);
    }
}

#[test]
fn a_named_column_among_numbered_logits_is_refused() {
    let scores = "0,1,loss\n0.5,1.5,0.3\n2.5,-0.5,0.1\n";
    assert_refused(
        pair(Logits, scores, "1\n0\n"),
        "\"loss\" stands among numbered classes",
    );
}

#[test]
fn a_lone_column_for_class_zero_is_refused() {
    assert_refused(table("prob_0,label\n0.25,1\n0.875,0\n"), "may be class 0's");
    assert_reads(
        table("prob_1,label\n0.75,1\n0.125,0\n"),
        &TWO,
        &[1, 0],
        "prob_1",
    );
}

#[test]
fn probabilities_given_as_logits_get_a_note() {
    for (scores, noted) in [
        ("0.25,0.75\n0.875,0.125\n", true),
        ("0.25,0.75\n0.875,0.5\n", false),
    ] {
        let notes = pair(Logits, scores, "1\n0\n").unwrap().notes;
        assert_eq!(
            notes
                .iter()
                .any(|note| note.contains("look like probabilities")),
            noted,
            "{notes:?}"
        );
    }
}

#[test]
fn identifiers_in_parquet_keep_their_spelling() -> Result<(), Box<dyn std::error::Error>> {
    use parquet::data_type::{ByteArrayType, DataType, FloatType, Int64Type};
    use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};

    fn write<D: DataType>(group: &mut SerializedRowGroupWriter<Vec<u8>>, values: &[D::T]) {
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<D>().write_batch(values, None, None).unwrap();
        column.close().unwrap();
    }
    let schema = "message rows { required int64 id; required binary user_id (STRING); required float score; }";
    let schema = parquet::schema::parser::parse_message_type(schema)?;
    let mut file = SerializedFileWriter::new(Vec::new(), schema.into(), Default::default())?;
    let mut group = file.next_row_group()?;
    write::<Int64Type>(&mut group, &[5, (1 << 24) + 1, (1 << 53) + 1]);
    write::<ByteArrayType>(&mut group, &["007".into(), "8".into(), "x".into()]);
    write::<FloatType>(&mut group, &[0.25; 3]);
    group.close()?;

    let folder = Folder::new();
    let path = folder.write("rows.parquet", file.into_inner()?);
    let found = Reader::new().scores(Probabilities, path)?.value.identifiers;
    assert_eq!(found[0].cells, ["5", "16777217", "9007199254740993"]);
    assert_eq!(found[1].cells, ["007", "8", "x"]);
    Ok(())
}
