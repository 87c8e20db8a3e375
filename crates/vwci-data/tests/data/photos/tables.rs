use super::{Album, Loaded, counts, reds};
use crate::assert_refused;

fn album() -> Album {
    Album::of(&[("caf\u{e9}", 5), ("dog", 5)])
}

/// A row for each picture, in which `N`, `P`, `L` and `S` stand for its number, path, label and split.
fn rows(pattern: &str) -> String {
    let row = |number: usize| {
        let label = ["caf\u{e9}", "dog"][number / 5];
        let split = ["train", "Train", "training", "valid", "TEST"][number % 5];
        let row = pattern
            .replace('N', &number.to_string())
            .replace('L', label);
        let row = row.replace('P', &format!("{label}/{number:03}.png"));
        row.replace('S', split) + "\n"
    };
    (0..10).rev().map(row).collect()
}

fn load(album: &Album, table: impl AsRef<[u8]>) -> Loaded {
    album.write("list.csv", table);
    album.load_as(album.photos("list.csv"))
}

#[test]
fn a_table_as_people_save_it_gives_what_the_folders_do() {
    let album = album();
    let want = album.load().warns(&[]);
    let clean = format!("path,label\n{}", rows("P,L"));
    let absolute = album.path("").display().to_string();
    let texts = [
        clean.clone(),
        rows("P,L"),
        rows("L\tP"),
        rows("P  L"),
        rows("N,P,L"),
        rows("\"P\", \"L\" ,,"),
        rows("P,L").replace("dog/", &format!("{absolute}dog/")),
        format!(
            "\u{feff}Species;File Name\r\n{}",
            rows("L;.\\P\r").replace('/', "\\")
        ),
        format!(",image,kind\n{}", rows("N,P,L")),
        format!("\"file\" \"label\"\n{}", rows("\"N\" \"P\" \"L\"")),
        format!(
            "sep=;\nPets, by kind;;\n;;\n\nfile;class\n{}",
            rows("P;L\n;")
        ),
        format!("Pets, 2024\n{}", rows("P,L")),
        format!("{clean}path,label\n.DS_Store/._0.png,dog\n"),
        clean.replace('\n', "\r"),
        clean.replace('\u{e9}', "e\u{301}"),
    ];
    for text in texts {
        println!("{text}");
        assert_eq!(load(&album, &text).warns(&[]), want);
    }
    for (mark, bytes) in [
        ("\u{feff}", u16::to_le_bytes as fn(_) -> _),
        ("\u{feff}", u16::to_be_bytes),
    ] {
        let utf16: Vec<u8> = format!("{mark}{clean}")
            .encode_utf16()
            .flat_map(bytes)
            .collect();
        assert_eq!(load(&album, utf16).warns(&[]), want);
    }
    let latin: Vec<u8> = clean.chars().map(|letter| letter as u8).collect();
    assert_eq!(load(&album, latin).warns(&["windows-1252"]), want);
    for (text, warning) in [
        (format!("{clean}dog/./005.png,dog\n"), "appear twice"),
        (
            format!("{clean}\n10 rows\n# dog/1.png,dog\n"),
            "are left out: 13, 14",
        ),
    ] {
        assert_eq!(load(&album, text).warns(&[warning]), want);
    }
}

#[test]
fn a_column_of_splits_is_found_with_or_without_its_heading() {
    let album = album();
    for text in [
        format!("set,path,label\n{}", rows("S,P,L")),
        rows("P,S,L"),
        rows("N;L;P;S"),
    ] {
        let data = load(&album, text).warns(&[]);
        assert_eq!(counts(&data), [[3, 3], [1, 1], [1, 1]]);
        assert_eq!(reds(&data.test), [4, 9]);
        assert_eq!(reds(&data.validation.unwrap()), [3, 8]);
    }
}

#[test]
fn whole_numbers_are_one_label_however_written() {
    let text = rows("P,L")
        .replace(",caf\u{e9}", ",10")
        .replacen(",dog", ",2.0", 2);
    let data = load(&album(), text.replace(",dog", ",2")).warns(&[]);
    assert_eq!(data.train.class_names(), ["2", "10"]);
}

#[test]
fn a_missing_file_is_unreadable() {
    let loaded = load(&album(), format!("dog/gone.png,dog\n{}", rows("P,L")));
    assert_eq!(loaded.unreadable, ["gone.png: there is no such file"]);
}

#[test]
fn a_fault_is_refused_with_its_line() {
    let album = album();
    album.add("x.png", 99);
    let two = format!("path,label\n\n{}", rows("P,L"));
    let three = rows("P,L,S");
    for (text, want) in [
        (String::new(), "the file is empty"),
        ("PK\x03\x04\0\0".into(), "this is an archive"),
        (rows("P"), "no row has a photo's path or name"),
        (
            rows("other/N.png,L"),
            "paths are relative to the table's folder",
        ),
        (rows("P,L,me"), "could each hold the labels"),
        (
            format!("path,split\n{}", rows("P,S")),
            "no column holds labels",
        ),
        (
            format!("{two}\nx.png,\n"),
            "line 14 has no label for \"x.png\"",
        ),
        (format!("{two},dog\n"), "line 13 has no path"),
        (format!("{two}x.png;dog\n"), "line 13 has no label"),
        (
            format!("{two}x.png,dog, big\n"),
            "line 13 has 3 cells, expected 2",
        ),
        (
            format!("{two}x.png,\"dog\ny.png,dog\n"),
            "line 13: a quote opens",
        ),
        (
            format!("{two}dog/005.png,caf\u{e9}\n"),
            "on line 13 are one file, in the classes",
        ),
        (
            format!("{three}dog/005.png,dog,test\n"),
            "in the training and test sets",
        ),
        (
            format!("{three}x.png,dog,tset\n"),
            "line 11 has the split \"tset\"",
        ),
        (format!("{three}x.png,dgo,test\n"), "the class \"dgo\""),
    ] {
        assert_refused(load(&album, text).data, want);
    }
}

#[test]
fn photos_are_found_by_names_that_lack_the_ending_or_the_folder() {
    let album = album();
    let want = album.load().warns(&[]);
    for text in [
        format!("id,breed\n{}", rows("00N,L")),
        format!("Pets, 2024, by kind\n,image,kind\n{}", rows("N,00N.png,L")),
        rows("L/00N\tL"),
        rows("00N.0,L"),
    ] {
        let loaded = load(&album, &text);
        assert!(
            loaded.note.contains("(found in "),
            "{text}{:?}",
            loaded.data
        );
        assert_eq!(loaded.warns(&[]), want);
    }
    let loaded = load(
        &album,
        format!("id,breed\ngone,dog\nlost,dog\n{}", rows("00N,L")),
    );
    assert_eq!(
        loaded.unreadable,
        ["gone: there is no such file", "lost: there is no such file"]
    );
}

#[test]
fn a_name_that_several_files_have_is_settled_by_split_and_class_or_refused() {
    let album = Album::new();
    for number in 0..10 {
        album.add(&format!("train/{number}.png"), number);
        album.add(&format!("test/{number}.jpg"), 100 + number);
    }
    let all = |data: vwci_data::DataSet| {
        let mut all = [
            reds(&data.train),
            reds(&data.validation.unwrap()),
            reds(&data.test),
        ]
        .concat();
        all.sort_unstable();
        all
    };
    // The labels, too, are names of files.
    let labelled: String = (0..10)
        .map(|number| format!("{},{number}\n", number / 5))
        .collect();
    assert_eq!(
        all(load(&album, &labelled).warns(&[])),
        (0..10).collect::<Vec<_>>()
    );
    album.write("test.csv", &labelled);
    assert_eq!(
        all(album.load_as(album.photos("test.csv")).warns(&[])),
        (100..110).collect::<Vec<_>>()
    );
    let text = rows("N,L,S").replace("valid", "train");
    assert_eq!(reds(&load(&album, text).warns(&[]).test), [104, 109]);

    assert_refused(
        load(&album, rows("N,N,L")).data,
        "columns 1 and 2 could each name the photos",
    );
    assert_eq!(
        all(load(&album, format!(",id,kind\n{}", rows("N,N,L"))).warns(&[])),
        (0..10).collect::<Vec<_>>()
    );
    album.add("train_masks/3.png", 200);
    assert_refused(
        load(&album, &labelled).data,
        "line 4 names \"3\", which could be",
    );
}

#[test]
fn the_columns_that_were_taken_are_told_and_can_be_chosen() {
    let album = album();
    (0..10).for_each(|number| album.add(&format!("small/{number}.png"), 50 + number));
    let text = format!(
        "path,Thumb,label,by,Stage\n{}",
        rows("P,small/N.png,L,me L,S")
    );
    album.write("list.csv", text);
    let with = |roles: [&str; 3]| {
        let [file, label, split] = roles.map(|role| (!role.is_empty()).then(|| role.to_owned()));
        album.load_as(
            album
                .photos("list.csv")
                .file_column(file)
                .label_column(label)
                .split_column(split),
        )
    };
    let note = with([""; 3]).note;
    let want =
        r#"files from "path", labels from "label", splits from "Stage"; not used: "Thumb", "by""#;
    assert!(note.ends_with(want), "{note}");
    for roles in [["thumb", "by", "stage"], ["2", "4", "5"]] {
        let data = with(roles).warns(&[]);
        assert_eq!(data.test.class_names(), ["me caf\u{e9}", "me dog"]);
        assert_eq!(reds(&data.test), [54, 59]);
    }
    assert!(with(["", "", "none"]).note.contains("no column of splits"));
    for (roles, want) in [
        (["by", "", ""], "file-column is \"by\""),
        (
            ["", "kind", ""],
            "label-column is \"kind\", but the columns",
        ),
        (["", "1", ""], "label-column is \"1\""),
        (["", "", "by"], "has the split \"me dog\""),
    ] {
        assert_refused(with(roles).data, want);
    }
}

#[test]
fn names_that_differ_only_in_their_spaces_are_one_class() {
    let text = rows("P,big L").replacen("big dog", "big\u{a0}dog", 2);
    let data = load(&album(), text).warns(&[]);
    assert_eq!(data.train.class_names(), ["big caf\u{e9}", "big dog"]);
}

#[test]
fn a_table_as_tools_export_it_gives_what_the_folders_do() {
    let album = album();
    let want = album.load().warns(&[]);
    let one_hot = |yes: &str, no: &str| {
        let table = rows("P,640,=L").replace("=dog", &format!("{no},{yes}"));
        table.replace("=caf\u{e9}", &format!("{yes},{no}"))
    };
    for text in [
        format!("filename,width, caf\u{e9}, dog\n{}", one_hot("1", "0")),
        format!(
            "image,width,label_caf\u{e9},label_dog\n{}",
            one_hot("1.0", "0.0")
        ),
        format!(
            "image,width,is_caf\u{e9},is_dog\n{}",
            one_hot("True", "False")
        ),
        rows(r#"{"file_name": "P", "label": "L", "tags": [1, 2]}"#),
        rows("/data/upload/3/P,L"),
        rows("D:\\pets\\P,L").replace('/', "\\"),
        rows("s3://bucket/P,L"),
        rows("export/P,L"),
    ] {
        println!("{text}");
        assert_eq!(load(&album, &text).warns(&[]), want);
    }
    let two_classes = format!(
        "file,width,caf\u{e9},dog\n{}dog/005.png,640,1,1\n",
        one_hot("1", "0")
    );
    assert_refused(
        load(&album, two_classes).data,
        "line 12 must have a single 1",
    );
    assert_refused(
        load(&album, rows("P,L").replacen(",dog", ",nan", 1)).data,
        "line 1 has no label",
    );
}

#[test]
fn each_sets_folder_may_have_a_table_of_its_own() {
    for (inner, table, row) in [
        ("", "_classes.csv", "N.png,L"),
        ("/images", "labels.tsv", "N\tL"),
        (
            "",
            "metadata.jsonl",
            r#"{"file_name": "N.png", "label": "L"}"#,
        ),
    ] {
        let album = Album::new();
        let mut colours = 0..;
        for (set, photos) in [("train", 8), ("valid", 2), ("test", 4)] {
            let mut text = if inner.is_empty() {
                String::new()
            } else {
                "id\tlabel\n".to_owned()
            };
            for (number, red) in (0..photos).zip(colours.by_ref()) {
                album.add(&format!("{set}{inner}/p{number}.png"), red);
                text += &(row
                    .replace('N', &format!("p{number}"))
                    .replace('L', ["a", "b"][number % 2])
                    + "\n");
            }
            album.write(&format!("{set}/{table}"), text);
        }
        let data = album.load().warns(&[]);
        assert_eq!(counts(&data), [[4, 4], [1, 1], [2, 2]]);
        assert_eq!(reds(&data.test), [10, 12, 11, 13]);
    }
}
