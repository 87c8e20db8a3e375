use std::fs;

use vwci_files::{NpyElement, write_npy};
use vwci_metrics::read::Reader;
use vwci_metrics::{ScoreKind, Scores};

use super::{
    Folder, LABELS, SCORES, assert_reads, assert_refused, fixture, fixtures, probabilities,
    with_key,
};

fn npy(descr: &str, fortran: &str, shape: &str, values: &[u8]) -> Vec<u8> {
    let header =
        format!("{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
    [
        b"\x93NUMPY\x01\x00",
        &(header.len() as u16).to_le_bytes()[..],
        header.as_bytes(),
        values,
    ]
    .concat()
}

#[test]
fn the_writer_gives_numpy_s_own_bytes() {
    let mut bytes = Vec::new();
    fn write(bytes: &mut Vec<u8>, values: Vec<impl NpyElement>) {
        write_npy(bytes, &[4, 3], values).unwrap();
    }
    write(&mut bytes, SCORES.concat());
    assert_eq!(bytes, fs::read(fixture("scores/f64.npy")).unwrap());
    assert!(write_npy(&mut bytes, &[2], [1_i64]).is_err());
}

#[test]
fn arrays_larger_than_a_chunk_keep_their_order_and_precision() {
    let rows = 10_001;
    let classes = 7;
    let folder = Folder::new();
    let expected: Vec<f32> = (0..rows * classes).map(|at| at as f32).collect();
    let by_rows = expected
        .iter()
        .flat_map(|value| value.to_be_bytes())
        .collect();
    let by_columns = (0..classes)
        .flat_map(|class| expected[class..].iter().step_by(classes))
        .flat_map(|value| value.to_be_bytes())
        .collect();
    let cases: [(_, Vec<u8>); 2] = [("False", by_rows), ("True", by_columns)];
    for (fortran, bytes) in cases {
        let path = folder.write("z.npy", npy(">f4", fortran, "(10001, 7)", &bytes));
        assert!(
            Reader::new()
                .scores(ScoreKind::Logits, path)
                .unwrap()
                .value
                .scores
                == Scores::F32(expected.clone())
        );
    }
}

#[test]
fn keys_choose_arrays() {
    for path in [
        fixture("whole/numpy.npz"),
        fixture("whole/torch.safetensors"),
    ] {
        let scores = with_key(&path, "probs");
        let labels = with_key(&path, "labels");
        assert_reads(
            probabilities(&scores, Some(&labels)),
            &SCORES,
            &LABELS,
            &path,
        );
        assert_refused(
            probabilities(&with_key(&path, "p"), None),
            "no array \"p\"; the arrays are",
        );
        assert_refused(
            probabilities(&labels, Some(&labels)),
            "both scores and labels",
        );
        assert_refused(
            Reader::new().predictions(ScoreKind::Logits, &path, None),
            "choose an array with FILE:KEY",
        );
    }
    assert_refused(
        probabilities(&with_key(&fixture("scores/f64.npy"), "p"), None),
        "leave out the key",
    );
    assert_refused(
        probabilities(&fixture("scores/f64.npy"), None),
        "give the labels' file too",
    );
}

#[test]
fn every_truncation_of_a_binary_file_is_refused() {
    let folder = Folder::new();
    for path in fixtures("whole")
        .into_iter()
        .chain([fixture("scores/f64.npy")])
    {
        let name = path.file_name().unwrap().to_str().unwrap();
        if [".csv", ".tsv", ".txt", ".json", ".jsonl"]
            .iter()
            .any(|text| name.ends_with(text))
        {
            continue;
        }
        let bytes = fs::read(&path).unwrap();
        // Only their first bytes tell these two formats.
        let least = if name.ends_with(".gz") || name.ends_with(".xlsx") {
            4
        } else {
            1
        };
        for length in (least..bytes.len()).rev().step_by(1 + bytes.len() / 250) {
            assert_refused(
                probabilities(&folder.write(name, &bytes[..length]), None),
                "truncated",
            );
        }
    }
}

#[test]
fn headers_that_claim_too_much_are_refused() {
    let folder = Folder::new();
    let check = |name, bytes: &[u8], cause| {
        assert_refused(probabilities(&folder.write(name, bytes), None), cause)
    };
    check(
        "z.npy",
        &npy("<f4", "False", "(250000000, 1000)", &[0; 8]),
        "takes 1000000000000 bytes, but the file holds 8",
    );
    check(
        "z.npy",
        &npy("<f4", "True", "(4294967296, 4294967296)", &[]),
        "truncated or damaged",
    );
    check(
        "z.npy",
        &npy("<U0", "False", "(4000000000,)", &[]),
        "0 bytes aren't supported",
    );
    check("z.npy", &npy("<f4", "False", "(0, 3)", &[]), "no rows");
    check(
        "z.npy",
        &npy("<f4", "False", "(1, 2)", &[0; 9]),
        "one array in each file",
    );
    check(
        "z.npy",
        b"\x93NUMPY\x02\x00\xff\xff\xff\xff{",
        "4294967295 bytes long",
    );
    check(
        "z.safetensors",
        &[&(1_u64 << 40).to_le_bytes()[..], b"{}"].concat(),
        "1099511627776 bytes long",
    );
    let header =
        br#"{"p":{"dtype":"F32","shape":[250000000,1000],"data_offsets":[0,1000000000000]}}"#;
    check(
        "z.safetensors",
        &[&(header.len() as u64).to_le_bytes()[..], header].concat(),
        "claims 1000000000000 bytes",
    );
}

#[test]
fn a_parquet_dictionary_that_claims_billions_is_refused() {
    let mut bytes = fs::read(fixture("whole/pandas.parquet")).unwrap();
    // In Thrift: the dictionary's header, then its number of entries, 4, which becomes 2³¹ − 1.
    let at = bytes
        .windows(3)
        .position(|field| field == [0x4c, 0x15, 0x08])
        .unwrap()
        + 2;
    bytes.splice(at..=at, [0xfe, 0xff, 0xff, 0xff, 0x0f]);
    // The offsets of the first column, which is read first, are as they were.
    assert_refused(
        probabilities(&Folder::new().write("p.parquet", bytes), None),
        "claims 2147483647 entries",
    );
}

#[test]
fn a_changed_byte_in_an_archive_fails_its_checksum() {
    let mut bytes = fs::read(fixture("whole/numpy.npz")).unwrap();
    let at = bytes
        .windows(8)
        .position(|value| value == 0.75_f64.to_le_bytes())
        .unwrap();
    bytes[at] ^= 1;
    assert_refused(
        probabilities(&Folder::new().write("p.npz", bytes), None),
        "checksum",
    );
}

#[test]
fn scores_and_labels_must_fit_each_other() {
    let folder = Folder::new();
    let scores = fixture("scores/f64.npy");
    let check = |descr, shape, values: &[u8], cause| {
        assert_refused(
            probabilities(
                &scores,
                Some(&folder.write("y.npy", npy(descr, "False", shape, values))),
            ),
            cause,
        );
    };
    check("|u1", "(5,)", &[0; 5], "found 5 labels, but");
    check("|u1", "(3,)", &[0; 3], "transpose");
    check(
        "|i1",
        "(4,)",
        &[0, 1, 255, 0],
        "y.npy: row index 2 has label -1",
    );
    check(
        "|u1",
        "(4, 2)",
        &[1, 0, 0, 1, 1, 0, 1, 0],
        "have 2 columns, but the scores have 3",
    );
    check(
        "|u1",
        "(4, 3)",
        &[1, 0, 0, 0, 1, 1, 1, 0, 0, 1, 0, 0],
        "row index 1: labels with 3 columns must be one-hot",
    );
    check("|S1", "(4,)", b"abbc", "no header of class names");
    assert_refused(
        probabilities(&fixture("labels/i64.npy"), Some(&scores)),
        "swapped",
    );

    let names = folder.write("y.npy", npy("|S3", "False", "(4,)", b"dogcatcatcat"));
    assert_reads(
        probabilities(&fixture("whole/polars.parquet"), Some(&names)),
        &SCORES,
        &[1, 0, 0, 0],
        "names",
    );
}
