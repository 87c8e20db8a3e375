//! Separators, encodings, titles and damage.

use vwci_metrics::ScoreKind::{Logits, Probabilities};

use super::{LABELS, SCORES, assert_reads, assert_refused, pair, table};

const CLEAN: &str = "cat,dog,émeu,label\n0.75,0.1875,0.0625,cat\n0.125,0.625,0.25,dog\n0.3125,0.25,0.4375,dog\n0.0625,0.0625,0.875,émeu\n";

fn each_line(text: &str, change: impl Fn(usize, &str) -> String) -> String {
    text.lines()
        .enumerate()
        .map(|(number, line)| change(number, line) + "\n")
        .collect()
}

fn quote_all(text: &str, separator: &str) -> String {
    each_line(text, |_, line| {
        format!("\"{}\"", line.replace(',', &format!("\"{separator}\"")))
    })
}

#[test]
fn files_as_people_save_them_give_the_clean_result() {
    let german = CLEAN.replace(',', ";").replace('.', ",");
    let r_names = |first: &str, separator: &str, text: &str| {
        each_line(text, |row, line| {
            if row == 0 {
                format!("{first}{line}")
            } else {
                format!("\"{row}\"{separator}{line}")
            }
        })
    };
    let texts = [
        CLEAN.trim_end().to_owned(),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\n\n  \n,,,\n"),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', " | "),
        CLEAN.replace(',', "   "),
        CLEAN.replace("label", " True Label "),
        CLEAN.replacen("cat,dog,émeu", "CAT,Dog,E\u{301}MEU", 1),
        CLEAN
            .replace("0.75", "75%")
            .replace("0.125", "1.25E-01")
            .replace("0.875", "０．８７５"),
        each_line(CLEAN, |_, line| {
            format!(",{line},\"two\nlines, \"\"quoted\"\"\"")
        }),
        quote_all(CLEAN, ","),
        quote_all(CLEAN, ", "),
        quote_all(CLEAN, ",").replace('.', ","),
        format!("\u{feff}{CLEAN}"),
        format!("Results\n{CLEAN}"),
        format!("Model 7,,,\n,,,\n{CLEAN}"),
        format!("Temperature,1.5\nEpoch,12\n\n{CLEAN}"),
        format!("Probabilities,,,Truth\n{CLEAN}"),
        format!("# Exported: 2020-07-21\n# By: a, b\n{CLEAN}# end\n"),
        format!("```csv\n{CLEAN}```\n"),
        format!("sep=;\n{german}"),
        format!("Results, 2024;;;\n{german};;;\n"),
        r_names("\"\",", ",", CLEAN),
        r_names("\"\";", ";", &german),
        r_names("", " ", &quote_all(CLEAN, " ")),
        german,
    ];
    for text in texts {
        let loaded = assert_reads(table(&text), &SCORES, &LABELS, &text);
        assert_eq!(loaded.value.class_name(0).to_lowercase(), "cat");
    }
}

#[test]
fn other_encodings_give_the_clean_result() {
    let marked = format!("\u{feff}{CLEAN}");
    for bytes in [
        marked
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<u8>>(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        CLEAN.chars().map(|latin| latin as u8).collect(),
    ] {
        assert_eq!(
            assert_reads(table(&bytes), &SCORES, &LABELS, &bytes)
                .value
                .class_name(2),
            "émeu"
        );
    }
    let unmarked: Vec<_> = CLEAN.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_refused(table(unmarked), "UTF-16 without its mark");
}

#[test]
fn faults_are_placed_on_their_line() {
    for (from, to, cause) in [
        (
            "0.125",
            "nan",
            "line 3: column \"cat\" holds \"nan\"; expected a number",
        ),
        (
            "0.1875",
            "#DIV/0!",
            "line 2: column \"dog\" holds \"#DIV/0!\"",
        ),
        (
            "0.75",
            "about 0.75",
            "line 2: column \"cat\" holds \"about 0.75\"",
        ),
        ("0.4375", "", "line 4: column \"émeu\" is empty"),
        ("0.4375", "inf", "line 4: row index 2"),
        ("0.4375", "0.2", "line 4: row index 2 sums to 0.7625"),
        ("0.25,dog", "0.25,", "line 3: column \"label\" is empty"),
        (
            "0.25,dog",
            "0.25,\x1b[31mcow",
            "line 3: the label \"\\u{1b}[31mcow\" matches no single class",
        ),
        ("0.25,dog", "0.25,dog,7", "line 3: found 5 field(s)"),
        (
            "0.25,dog",
            "0.25,\"dog",
            "line 3: a quote opens here and never closes",
        ),
        ("0.625", "\"0,625\"", "line 3: \"0,625\" has a comma"),
        (",0.875,émeu\n", "", "line 5: found 2 field(s)"),
        (
            "label\n",
            "label\n-,-,-,cat\n",
            "line 2: column \"cat\" holds \"-\"",
        ),
    ] {
        let text = CLEAN.replacen(from, to, 1);
        assert_refused(table(&text), cause);
        assert_refused(table(text.replace('\n', "\r\n")), cause);
    }
    assert_refused(
        table(CLEAN.replace('\n', "\n\n").replace("0.125", "x")),
        "line 5:",
    );
    assert_refused(table("cat,dog,label\n"), "no rows");
}

#[test]
fn rows_past_the_sample_are_read_and_checked() {
    let long = format!("a,b,label\r\n{}", "0.25,0.75,b\r\n".repeat(20_000));
    assert_reads(table(&long), &[[0.25, 0.75]; 20_000], &[1; 20_000], "long");
    assert_refused(table(long + "0.25,0."), "line 20002: found 2 field(s)");
}

#[test]
fn a_bad_first_row_is_not_mistaken_for_a_title_or_a_header() {
    for first in [
        "nan,nan,nan",
        "0.5,x,0.5",
        "0.5,0.5",
        ",0.5,0.5",
        "x,0.5,",
        "1,x,0",
    ] {
        let scores = format!("{first}\n0.5,0.25,0.25\n0.25,0.5,0.25\n");
        assert!(pair(Logits, &scores, "0\n1\n2\n").is_err(), "{first}");
        assert_refused(
            pair(Logits, &format!("a,b,c\n{scores}"), "0\n1\n2\n"),
            "line 2",
        );
    }
    assert_refused(table("nan,nan,1\n0.5,0.5,0\n0.25,0.75,1\n"), "line 1");
}

#[test]
fn pandas_numbered_headers_are_told_from_data() {
    let scores = [[0.25, 0.75], [0.5, 0.5]];
    let labels = [1, 0];
    let loaded = assert_reads(
        pair(Probabilities, "0,1\n0.25,0.75\n0.5,0.5\n", "0\n1\n0\n"),
        &scores,
        &labels,
        "both",
    );
    assert_eq!(loaded.notes.len(), 2);
    assert_reads(
        pair(Probabilities, "0\n0.75\n0.5\n", "1\n0\n"),
        &scores,
        &labels,
        "one column",
    );
    assert_reads(
        pair(Probabilities, "0,1\n1,0\n", "1\n0\n"),
        &[[0.0, 1.0], [1.0, 0.0]],
        &labels,
        "hard",
    );
    assert_refused(
        pair(Probabilities, "0,1\n0.5,0.5\n", "1\n0\n"),
        "first line is data, not a header",
    );
    assert_refused(
        pair(Probabilities, "0.25,0.75\n0.5,0.5\n", "0\n1\n0\n"),
        "found 3 labels",
    );
}

#[test]
fn one_column_with_decimal_commas_is_told_from_two_columns() {
    for text in [
        "score\n0,75\n1\n0,5\n",
        "0,75\n1\n0,5\n",
        "0,750000\n1,000000\n0,500000\n",
    ] {
        assert_reads(
            pair(Probabilities, text, "1\n1\n0\n"),
            &[[0.25, 0.75], [0.0, 1.0], [0.5, 0.5]],
            &[1, 1, 0],
            text,
        );
    }
    assert_reads(
        pair(Logits, "800,0\n0,800\n", "1\n1\n"),
        &[[1.0, 0.0], [0.0, 1.0]],
        &[1, 1],
        "integers",
    );
}
