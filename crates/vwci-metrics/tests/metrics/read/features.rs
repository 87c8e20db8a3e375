//! Features and the columns that go with them, saved in random ways, are read rightly or refused.

use fastrand::Rng;
use vwci_files::spelling::Split;
use vwci_metrics::Predictions;
use vwci_metrics::read::{Pairing, Reader, Result};

use super::property::{pick, save};
use super::{Folder, assert_refused};

const CLASSES: [[&str; 3]; 3] = [
    ["0", "1", "2"],
    ["p\u{ea}che", "red fox", "a;b"],
    ["7", "None", "1.5"],
];
const GROUPS: [&str; 3] = ["north", "28 °C, 95 µm, 75 m", "3"];
const SETS: [(Split, &str); 3] = [
    (Split::Train, "train"),
    (Split::Validation, "VAL"),
    (Split::Test, "Test"),
];

type Column = (String, Vec<String>);

fn column(name: &str, rows: usize, cell: impl FnMut(usize) -> String) -> Column {
    (name.to_owned(), (0..rows).map(cell).collect())
}

/// Another spelling of the same class.
fn respelt(rng: &mut Rng, class: &str) -> String {
    match rng.u8(..4) {
        0 if class.parse::<u8>().is_ok() => format!("{class}.0"),
        1 => class.replace('\u{ea}', "e\u{302}"),
        2 => format!("{class} "),
        _ => class.to_owned(),
    }
}

fn check(seed: u64, folder: &Folder) -> Result<()> {
    let rng = &mut Rng::with_seed(seed);
    let rows = rng.usize(24..60);
    let values: Vec<_> = (0..3 * rows)
        .map(|_| f32::from(rng.i16(-999..999)) / 8.0)
        .collect();
    let mut draw = || (0..rows).map(|_| rng.usize(..3)).collect::<Vec<_>>();
    let [labels, groups, sets] = [draw(), draw(), draw()];
    let classes = pick(rng, &CLASSES);
    let weight = |row: usize| 1000.25 + row as f64;

    let mut own = if rng.bool() {
        vec![column("embedding", rows, |row| {
            format!("{:?}", &values[3 * row..][..3])
        })]
    } else {
        (0..3)
            .map(|at| {
                column(&format!("f{at}"), rows, |row| {
                    values[3 * row + at].to_string()
                })
            })
            .collect()
    };
    let keys = match rng.u8(..4) {
        0 => Vec::new(),
        1 => vec![column("id", rows, |row| (7 * row).to_string())],
        kind => vec![
            column("file", rows, |row| format!("r{}.wav", row / 6)),
            column(
                ["start_time", "frame"][usize::from(kind % 2)],
                rows,
                |row| (row % 6 * 5).to_string(),
            ),
        ],
    };
    let strays = [
        column("label_encoded", rows, |row| labels[row].to_string()),
        column("text", rows, |row| format!("ticket {row}")),
        column("n", rows, |row| (row + 100).to_string()),
        column("created", rows, |row| {
            format!("2024-05-{:02}", 1 + row % 28)
        }),
    ];
    own.extend(strays.into_iter().filter(|_| rng.bool()));
    let mut beside = vec![
        column("group", rows, |row| GROUPS[groups[row]].to_owned()),
        column("weight", rows, |row| weight(row).to_string()),
    ];
    if rng.u8(..4) == 0 {
        let flags = |at: usize| {
            column(&format!("label_{}", classes[at]), rows, |row| {
                u8::from(labels[row] == at).to_string()
            })
        };
        beside.extend((0..3).map(flags));
    } else {
        beside.push(column("label", rows, |row| {
            respelt(rng, classes[labels[row]])
        }));
    }
    let split = column(pick(rng, &["split", "Subset", "part"]), rows, |row| {
        SETS[sets[row]].1.to_owned()
    });
    if rng.bool() { &mut own } else { &mut beside }.push(split);
    own.extend(keys.clone());
    beside.extend(keys.clone());
    let mut order: Vec<_> = (0..rows).collect();
    let own = save(rng, own, &order);
    if !keys.is_empty() {
        rng.shuffle(&mut order);
    }
    let beside = save(rng, beside, &order);

    let features = Reader::new().features(folder.write("x.csv", &own))?;
    let pairing = Pairing {
        rows,
        identifiers: &features.identifiers,
        others: &features.others,
        ignored: &[],
        headings: features.headings.as_deref(),
    };
    let file = folder.write("y.csv", &beside);
    let read = Reader::new().labels(&file, pairing)?.value;
    let case = format!("seed {seed}\n{own}\n{beside}");
    let headings = features.headings.as_ref().unwrap();
    assert_eq!(headings.len(), 3, "{case}");
    for (at, value) in features.value.values.iter().enumerate() {
        let place = headings[at % 3]
            .matches(char::is_numeric)
            .collect::<String>()
            .parse::<usize>()
            .unwrap();
        assert_eq!(*value, values[at / 3 * 3 + place], "{case}");
    }
    assert!(
        read.labels.iter().eq(labels.iter().map(|&at| classes[at])),
        "{case}"
    );
    let splits = features.value.splits.clone().or(read.splits).expect(&case);
    assert!(
        splits.into_iter().eq(sets.iter().map(|&at| SETS[at].0)),
        "{case}"
    );
    let found = Reader::new().groups(&file, pairing)?.value;
    assert!(
        found.iter().eq(groups.iter().map(|&at| GROUPS[at])),
        "{case}"
    );
    let found = Reader::new().weights(&file, pairing)?.value;
    assert!(found.into_iter().eq((0..rows).map(weight)), "{case}");
    Ok(())
}

#[test]
fn saved_features_labels_groups_and_weights_are_right_or_refused() {
    let files = std::env::var("VWCI_PROPERTY_FILES").map_or(500, |count| count.parse().unwrap());
    let folder = Folder::new();
    let read = |&seed: &u64| {
        check(seed, &folder)
            .inspect_err(|error| println!("seed {seed}: {error}"))
            .is_ok()
    };
    let accepted = (0..files).filter(read).count() as u64;
    assert!(
        accepted * 20 > files * 19,
        "refusing is too easy a way to be right: {accepted}"
    );
}

#[test]
fn saved_costs_are_right_or_refused() {
    let folder = Folder::new();
    let names = ["cat", "dog", "red fox"];
    let named = Predictions::from_probabilities(vec![0.5, 0.25, 0.25], 3, &[0]).unwrap();
    let named = named
        .with_class_names(names.map(String::from).to_vec())
        .unwrap();
    let cost = |truth: usize, decision: usize| (10 * truth + decision + 2) as f64;
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let has_names = rng.bool();
        let mut columns: Vec<_> = (0..3)
            .map(|at| column(names[at], 3, |row| cost(row, at).to_string()))
            .collect();
        columns.extend(has_names.then(|| column("class", 3, |row| names[row].to_owned())));
        let text = save(&mut rng.clone(), columns.clone(), &[0, 1, 2]);
        // Without names, the rows are in the order of the header.
        let mut order = vec![0, 1, 2];
        order.sort_by_key(|&at| text.find(names[at]));
        let text = save(rng, columns, &order);
        match Reader::new().costs(folder.write("costs.csv", &text), &named) {
            Ok(read) => {
                for (place, name) in read.decisions.iter().enumerate() {
                    let decision = names.iter().position(|known| known == name).unwrap();
                    assert!(
                        (0..3).all(|truth| read.costs[truth][place] == cost(truth, decision)),
                        "{text}"
                    );
                }
            }
            Err(error) => assert!(!has_names && !order.is_sorted(), "{text}{error}"),
        }
    }
}

#[test]
fn numbers_and_vectors_that_cannot_be_read_whole_are_refused_by_name() {
    let folder = Folder::new();
    for pattern in [
        "\"2,#54.82\"",
        "1 #00 000",
        "$#.50",
        "1# kg",
        "[0.# 0.8 ... 0.5 1.3]",
        "\"tensor([0.#, 0.8,  ..., 1.3])\"",
        "0.# 0.8 0.1 ... 0.5 1.3",
    ] {
        let row = |row: usize| format!("0.{row}5,{},a\n", pattern.replace('#', &row.to_string()));
        let text = format!("x,odd,label\n{}", (0..10).map(row).collect::<String>());
        let read = Reader::new().features(folder.write("x.csv", text));
        assert_refused(read, "line 2: column \"odd\"");
    }
    let ragged = "x,odd\n0.5,\"[0.1, 0.2]\"\n0.25,\"[0.1, 0.2, 0.3]\"\n";
    assert_refused(
        Reader::new().features(folder.write("x.csv", ragged)),
        "column \"odd\"",
    );
}

#[test]
fn costs_with_a_row_for_each_decision_are_refused() {
    let folder = Folder::new();
    let named = Predictions::from_probabilities(vec![0.5, 0.5], 2, &[0]).unwrap();
    let named = named
        .with_class_names(vec!["well".into(), "ill".into()])
        .unwrap();
    let read = |corner: &str| {
        let text = format!("{corner},well,ill\nwell,0,10\nill,1,0\n");
        Reader::new().costs(folder.write("costs.csv", &text), &named)
    };
    for corner in ["predicted", "Decision", "pred_label"] {
        let error = read(corner).unwrap_err().to_string();
        assert!(error.contains("a row for each true class"), "{error}");
    }
    assert_eq!(read("true / predicted").unwrap().costs[0], [0.0, 10.0]);
}
