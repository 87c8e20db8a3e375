//! `vwci train` on a user's own images. The layouts and formats are tested in `vwci-data`.

use std::fs;

use image::{Rgb, RgbImage};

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
    for line in [
        "folders: decoding 60 images",
        "14 2 4 grün",
        "42 6 12 in all 3 classes",
    ] {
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

    train("pets/list.csv", "table").succeeds();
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
    refused.fails(1, &["2 of 62 images can't be read", "--skip-unreadable"]);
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
            stderr.contains("IMG_7.HEIC: HEIC images can't be read"),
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
        .fails(1, &["can't save the decoded images in full", "--data-dir"]);
    let mut sources = fs::read_dir(sandbox.path("full/decoded")).unwrap();
    let files = fs::read_dir(sources.next().unwrap().unwrap().path()).unwrap();
    assert!(files.map(|file| file.unwrap().file_name()).eq(["lock"]));
}
