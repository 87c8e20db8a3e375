//! `vwci train` on a user's own images. The layouts and formats are tested in `vwci-data`.

use std::fs;

use image::{ImageBuffer, Luma, Rgb, RgbImage};

use crate::support::Sandbox;

const SMALL: &str = "--model vgg16 --image-size 16 --width 0.1 --batch 14 --loss ce";

/// `pets/CLASS/` with 20 pictures of several sizes in each class's colour, and `pets/list.csv`.
fn pets() -> Sandbox {
    let sandbox = Sandbox::new();
    let mut table = String::from("label;file\n");
    for (channel, class) in ["fox", "grün", "鯨"].into_iter().enumerate() {
        fs::create_dir_all(sandbox.path(&format!("pets/{class}"))).unwrap();
        for number in 0..20 {
            let picture = RgbImage::from_fn(12 + 3 * number, 40, |x, y| {
                let mut colour = [((x * 7 + y * 13 + number) % 90) as u8; 3];
                colour[channel] += 160;
                Rgb(colour)
            });
            let extension = ["png", "JPG"][number as usize % 2];
            let name = format!("{class}/{number}.{extension}");
            picture.save(sandbox.path(&format!("pets/{name}"))).unwrap();
            table += &format!("{class};{name}\n");
        }
    }
    sandbox.write("pets/list.csv", table);
    sandbox
}

fn has_line(text: &str, words: &str) -> bool {
    text.lines()
        .any(|line| line.split_whitespace().eq(words.split(' ')))
}

#[test]
fn class_folders_train_and_a_table_of_them_gives_the_same_run() {
    let sandbox = pets();
    let train = |data: &str, out: &str| {
        sandbox.run(&format!(
            "train --data {data} {SMALL} --epochs 20 --lr 0.02 --out {out} --json"
        ))
    };
    let first = train("pets", "folders").succeeds();
    assert!(first.stderr.contains("folders: decoding 60 "), "{first:?}");
    for line in ["14 2 4 grün", "42 6 12 in all 3 classes"] {
        assert!(has_line(&first.stderr, line), "{}", first.stderr);
    }
    let result = first.json();
    assert_eq!(
        (&result["rows"], &result["validation"]["rows"]),
        (&12.into(), &6.into())
    );
    assert!(result["accuracy"].as_f64().unwrap() > 0.9, "{result}");
    let manifest = sandbox.text("folders/run.toml");
    assert!(manifest.contains("crop-scale = 0.5") && !manifest.contains("crop-padding"));
    let run = vwci_train::RunFolder::open(sandbox.path("folders")).unwrap();
    assert_eq!(run.class_names(), ["fox", "grün", "鯨"]);
    assert_eq!(
        run.preprocessing().framing(),
        vwci_data::Framing::centre_crop(16, 1.0)
    );

    let stderr = train("pets/list.csv", "table").succeeds().stderr;
    assert!(
        stderr.contains(r#"files from "file", labels from "label""#),
        "{stderr}"
    );
    for file in ["model.safetensors", "test-logits.npy"] {
        assert!(sandbox.read(&format!("table/{file}")) == sandbox.read(&format!("folders/{file}")));
    }
    assert!(
        !train("pets", "again")
            .succeeds()
            .stderr
            .contains("decoding")
    );
}

#[test]
fn a_run_on_grey_images_is_no_start_for_colour_photos() {
    let sandbox = pets();
    let grey = format!("train {SMALL} --train-size 20 --test-size 20 --epochs 1 --out grey");
    sandbox.run(&grey).succeeds();
    let outcome = sandbox.run("train --data pets --init grey --out colour");
    assert_eq!(outcome.code, Some(1));
    assert!(outcome.stderr.contains("on grey images"), "{outcome:?}");
}

#[test]
fn subsets_and_the_validation_fraction_apply() {
    let flags = "--classes 2 --val-fraction 0.25 --train-size 10 --test-size 6 --crop-padding 2";
    let outcome = pets().run(&format!("train --data pets {SMALL} --epochs 1 {flags}"));
    let stderr = outcome.succeeds().stderr;
    assert!(has_line(&stderr, "10 8 6 in all 2 classes"), "{stderr}");
    assert!(stderr.contains("warning: crop-padding"), "{stderr}");
}

#[test]
fn unreadable_images_are_all_listed_before_training_or_skipped() {
    let sandbox = pets();
    let jpeg = sandbox.read("pets/fox/1.JPG");
    sandbox.write("pets/fox/cut.jpg", &jpeg[..jpeg.len() - 50]);
    sandbox.write("pets/鯨/IMG_7.HEIC", b"\0\0\0\x18ftypheic");
    let command = format!("train --data pets {SMALL} --epochs 1 --out run");
    let refused = sandbox.run(&command);
    refused.fails(1, &["2 of 62 photos can't be read", "--skip-unreadable"]);
    assert!(!sandbox.path("run").exists());
    let skipped = sandbox
        .run(&format!("{command} --skip-unreadable"))
        .succeeds();
    assert!(has_line(&skipped.stderr, "42 6 12 in all 3 classes"));
    for stderr in [refused.stderr, skipped.stderr] {
        assert!(
            stderr.contains("cut.jpg: the JPEG is truncated"),
            "{stderr}"
        );
        assert!(
            stderr.contains("IMG_7.HEIC: not a readable HEIC"),
            "{stderr}"
        );
    }
}

#[cfg(unix)]
#[test]
fn a_cache_that_does_not_fit_is_an_error_and_leaves_nothing() {
    let sandbox = pets();
    // With the signal ignored, a limit on file sizes makes writes fail as a full disk does.
    let script =
        format!("trap '' XFSZ; ulimit -f 8; exec \"$0\" train --data pets {SMALL} --data-dir full");
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", &script, env!("CARGO_BIN_EXE_vwci")]);
    let output = shell.current_dir(sandbox.path("")).output().unwrap();
    crate::support::Outcome::from(output)
        .fails(1, &["can't save the decoded photos in full", "--data-dir"]);
    let mut sources = fs::read_dir(sandbox.path("full/decoded")).unwrap();
    let files = fs::read_dir(sources.next().unwrap().unwrap().path()).unwrap();
    assert!(files.map(|file| file.unwrap().file_name()).eq(["lock"]));
}

/// `flat/CLASS/N.png`, where photos 8 to 11 of each class are copies of 0 to 3.
fn flat_photos() -> Sandbox {
    let sandbox = Sandbox::new();
    for (green, class) in [(0, "cat"), (200, "dog")] {
        fs::create_dir_all(sandbox.path(&format!("flat/{class}"))).unwrap();
        for number in 0..12 {
            let picture = RgbImage::from_pixel(9, 9, Rgb([number % 8 * 30, green, 7]));
            picture
                .save(sandbox.path(&format!("flat/{class}/{number}.png")))
                .unwrap();
        }
    }
    sandbox
}

/// A run that was stopped before its first step, in the folder `run`.
fn begun(sandbox: &Sandbox, files: &[(&str, &str)]) {
    let _ = fs::remove_dir_all(sandbox.path("run"));
    fs::create_dir(sandbox.path("run")).unwrap();
    for (name, text) in files {
        sandbox.write(&format!("run/{name}"), text);
    }
}

const ON_FLAT: &str = "train --data flat --model resnet18 --width 0.0625 --image-size 8 --batch 4 --epochs 1 --lr 0.001 --loss ce --out run";

#[test]
fn a_run_of_the_first_release_keeps_its_split() {
    let sandbox = flat_photos();
    let manifest = [("run.toml", include_str!("photo-runs/without-list.toml"))];
    begun(&sandbox, &manifest);
    let stderr = sandbox.run(ON_FLAT).succeeds().stderr;
    assert!(
        stderr.contains("identical photos are in different sets"),
        "{stderr}"
    );
    sandbox.run("evaluate run --passes 2 --quick").succeeds();

    begun(&sandbox, &manifest);
    fs::remove_file(sandbox.path("flat/cat/5.png")).unwrap();
    sandbox.run(ON_FLAT).fails(
        1,
        &[
            "were [18, 2, 4] and are [17, 2, 4]",
            "if you changed nothing",
        ],
    );
}

#[test]
fn a_change_to_the_photos_is_named_and_undoing_it_lets_the_run_go_on() {
    let sandbox = flat_photos();
    let rename = |from, to| fs::rename(sandbox.path(from), sandbox.path(to)).unwrap();
    let stored = [
        ("run.toml", include_str!("photo-runs/with-list.toml")),
        (
            "run-photos.json",
            include_str!("photo-runs/run-photos.json"),
        ),
    ];
    begun(&sandbox, &stored);
    RgbImage::new(9, 9).save(sandbox.path("spare.png")).unwrap();
    for (from, to, want) in [
        (
            "flat/cat",
            "flat/cats",
            "the class \"cat\" is gone and \"cats\" is new",
        ),
        (
            "flat/cat",
            "flat/tabby",
            "the class \"cat\" is gone and \"tabby\" is new",
        ),
        ("flat/cat/5.png", "5.png", "5.png\" is gone;"),
        ("spare.png", "flat/dog/spare.png", "spare.png\" is new;"),
    ] {
        rename(from, to);
        sandbox
            .run(ON_FLAT)
            .fails(1, &["the photos of flat have changed", want, "undo that"]);
        rename(to, from);
    }
    sandbox.run(ON_FLAT).succeeds();
    rename("spare.png", "flat/dog/6.png");
    sandbox
        .run("evaluate run --passes 2 --quick")
        .fails(1, &["6.png\" has other pixels"]);
}

#[test]
fn narrow_16_bit_photos_are_told_apart_in_training_and_in_prediction() {
    let sandbox = Sandbox::new();
    for (level, class) in [(29_975, "cold"), (30_060, "warm")] {
        fs::create_dir_all(sandbox.path(&format!("frames/{class}"))).unwrap();
        for number in 0..20 {
            let pixel = |x, y| Luma([(level + (x * number + y) % 23) as u16]);
            let frame: ImageBuffer<Luma<u16>, _> = ImageBuffer::from_fn(16, 16, pixel);
            frame
                .save(sandbox.path(&format!("frames/{class}/{number}.png")))
                .unwrap();
        }
    }
    let command = format!("train --data frames {SMALL} --epochs 30 --lr 0.02 --out run --json");
    let outcome = sandbox.run(&command);
    assert!(
        outcome.stderr.contains("from 29975 to 30082"),
        "{outcome:?}"
    );
    assert_eq!(outcome.json()["accuracy"], 1.0);
    let found = sandbox
        .run("predict run frames/cold/3.png frames/warm/3.png --json")
        .json();
    assert_eq!(
        [0, 1].map(|row| &found["predictions"][row]["class"]),
        ["cold", "warm"]
    );
    sandbox.run("evaluate run --passes 2 --quick").succeeds();
}

#[cfg(target_os = "linux")]
#[test]
fn a_photo_that_claims_more_than_the_memory_is_named() {
    let sandbox = flat_photos();
    // Width, height, bits and colour type: 16-bit RGBA, 16-bit RGB and 8-bit RGBA.
    for (name, width, height, kind) in [
        ("a", 15_800, 15_800, [16, 6]),
        ("b", 25_000, 10_000, [16, 2]),
        ("c", 15_000, 16_000, [8, 6]),
    ] {
        let mut claim = sandbox.read("flat/cat/0.png");
        let size = [width, height].map(u32::to_be_bytes).concat();
        claim[16..26].copy_from_slice(&[&size[..], &kind].concat());
        let checksum = crc32fast::hash(&claim[12..29]);
        claim[29..33].copy_from_slice(&checksum.to_be_bytes());
        sandbox.write(&format!("flat/cat/{name}.png"), claim);
    }
    let script =
        format!("ulimit -v 2000000; exec \"$0\" {ON_FLAT} --data-dir data --skip-unreadable");
    let mut shell = std::process::Command::new("sh");
    shell
        .args(["-c", &script, env!("CARGO_BIN_EXE_vwci")])
        .env("RAYON_NUM_THREADS", "1");
    let output = shell.current_dir(sandbox.path("")).output().unwrap();
    let stderr = crate::support::Outcome::from(output).succeeds().stderr;
    for name in ["a", "b", "c"] {
        assert!(
            stderr.contains(&format!("{name}.png: it claims")),
            "{stderr}"
        );
    }
}

#[test]
fn flags_choose_the_columns_of_a_table_of_bare_names() {
    let sandbox = flat_photos();
    let mut table = String::from("nr,name,kind,side,part\n");
    for number in 0..8 {
        let side = ["left", "right"][number % 2];
        let part = ["train", "train", "val", "test"][number / 2];
        for kind in ["cat", "dog"] {
            table += &format!("{number},{kind}/{number},{kind},{side},{part}\n");
        }
    }
    sandbox.write("list.csv", table);
    let command = ON_FLAT.replace("flat", "list.csv");
    let refused = sandbox.run(&command);
    refused.fails(1, &["could each hold the labels", "--label-column"]);
    let flags = "--file-column 2 --label-column side --split-column part --json";
    assert_eq!(sandbox.run(&format!("{command} {flags}")).json()["rows"], 4);
    let run = vwci_train::RunFolder::open(sandbox.path("run")).unwrap();
    assert_eq!(run.class_names(), ["left", "right"]);
    sandbox.run("evaluate run --passes 2 --quick").succeeds();
}
