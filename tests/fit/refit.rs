//! A fit's folder is safe to serve from, and touches nobody else's files.

use std::collections::BTreeMap;
use std::fs;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Instant;

use serde_json::Value;
use vwci_run::RunFolder;

use super::photos::{with_photos, write_photos};
use crate::evaluate::says;
use crate::stored::{copy_files, with_fixture};
use crate::support::{Outcome, Sandbox};

const FIT: &str = "fit --features inputs/training.csv --max-error 10%";
/// The same rows under other classes, in another order, and with no rule.
const OTHER_FIT: &str = "fit --features other.csv";
const PREDICT: &str = "--features inputs/rows.csv --json";

fn with_features() -> Sandbox {
    let sandbox = with_fixture("probe-1-features");
    let table = sandbox.text("inputs/training.csv");
    sandbox.write(
        "other.csv",
        table.replace(",x", ",zebra").replace(",y", ",ant"),
    );
    sandbox
}

fn predict(sandbox: &Sandbox, run: &str) -> Value {
    sandbox.run(&format!("predict {run} {PREDICT}")).json()
}

/// Every entry of a folder, with a file's contents.
fn contents(sandbox: &Sandbox, folder: &str) -> BTreeMap<String, Vec<u8>> {
    let entries = fs::read_dir(sandbox.path(folder))
        .unwrap()
        .map(Result::unwrap);
    let read = |entry: fs::DirEntry| {
        let name = entry.file_name().into_string().unwrap();
        (name, fs::read(entry.path()).unwrap_or_default())
    };
    entries.map(read).collect()
}

#[test]
fn the_users_own_files_are_left_alone() {
    let sandbox = with_features();
    fs::create_dir_all(sandbox.path("own/fine-tuning")).unwrap();
    let own = [
        "own/fine-tuning/notes.txt",
        "own/backbone-1.safetensors",
        "own/tuned.safetensors",
        "own/run-rule.json",
        "own/history.csv",
        "own/.lock",
    ];
    for name in own {
        sandbox.write(name, "mine");
    }
    for _ in 0..2 {
        sandbox.run(&format!("{OTHER_FIT} --out own")).succeeds();
        assert_eq!(own.map(|name| sandbox.text(name)), ["mine"; 6]);
        assert_eq!(predict(&sandbox, "own")["rows"], 4);
    }
    let before = contents(&sandbox, "own");
    let needs_the_name = sandbox.run(&format!("{FIT} --out own"));
    needs_the_name.fails(
        1,
        &["run-rule.json exists", "no run in that folder wrote it"],
    );
    assert!(contents(&sandbox, "own") == before);

    for name in ["report.html", "run-fit.json", "val-labels.npy", "run.toml"] {
        let folder = format!("has-{name}");
        fs::create_dir(sandbox.path(&folder)).unwrap();
        sandbox.write(&format!("{folder}/{name}"), "mine");
        sandbox
            .run(&format!("{FIT} --out {folder}"))
            .fails(1, &[name]);
        assert_eq!(
            contents(&sandbox, &folder),
            [(name.into(), "mine".into())].into()
        );
    }
}

#[test]
fn a_fit_into_the_folder_of_its_photos_keeps_them() {
    let sandbox = with_photos(4);
    fs::rename(sandbox.path("photos"), sandbox.path("fine-tuning")).unwrap();
    for _ in 0..2 {
        let fitted = sandbox.run("fit fine-tuning --backbone dino --out . --json");
        assert_eq!(fitted.json()["train_rows"], 12);
    }
    assert_eq!(contents(&sandbox, "fine-tuning/cat").len(), 4);
}

#[cfg(unix)]
#[test]
fn a_full_disk_leaves_the_earlier_fit_as_it_was() {
    let sandbox = with_features();
    let before = contents(&sandbox, "run");
    // The limits, in blocks, stop it at the first file and at the page.
    for blocks in [0, 20] {
        let script = format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$0\" {OTHER_FIT} --out run");
        let mut command = std::process::Command::new("sh");
        command.args(["-c", &script, env!("CARGO_BIN_EXE_vwci")]);
        let output = command.current_dir(sandbox.path("")).output().unwrap();
        Outcome::from(output).fails(1, &["cannot write"]);
        assert!(contents(&sandbox, "run") == before);
    }
}

#[test]
fn a_sound_rule_gives_way_to_an_empty_one_only_when_asked() {
    let sandbox = with_features();
    let before = contents(&sandbox, "run");
    let hopeless = "fit --features other.csv --max-error 0.1% --out run --json";
    let refused = sandbox.run(hopeless);
    assert_eq!(refused.code, Some(1));
    says(
        &refused.stderr,
        &["answers nothing", "keeps its earlier model", "--replace"],
    );
    let printed: Value = serde_json::from_str(&refused.stdout).unwrap();
    assert!(printed["rule"]["coverage"] == 0.0 && printed["report"].is_null());
    assert!(contents(&sandbox, "run") == before);

    sandbox.run(&format!("{hopeless} --replace")).succeeds();
    assert_eq!(predict(&sandbox, "run")["abstained"], 4);
    // The rule that is there now is not worth keeping.
    sandbox.run(hopeless).succeeds();
}

#[test]
fn nor_to_one_that_the_test_photos_break() {
    let sandbox = with_photos(4);
    write_photos(&sandbox, "shop/train", 20);
    let fit = "fit shop --backbone dino --precision f32 --max-error 55% --out run";
    sandbox.run(fit).succeeds();
    let before = contents(&sandbox, "run");
    write_photos(&sandbox, "shop/test", 9);
    for [from, to] in [
        ["cat", "old"],
        ["dog", "cat"],
        ["fox", "dog"],
        ["old", "fox"],
    ] {
        let folder = sandbox.path("shop/test");
        fs::rename(folder.join(from), folder.join(to)).unwrap();
    }
    let refused = sandbox.run(fit);
    assert_eq!(refused.code, Some(1));
    says(&refused.stderr, &["broken on the test photos"]);
    says(&refused.stdout, &["It was not saved"]);
    assert!(contents(&sandbox, "run") == before);
}

#[test]
fn an_open_run_stays_what_it_was() {
    let sandbox = with_features();
    let opened = RunFolder::open(sandbox.path("run")).unwrap();
    let digest = opened.digest().unwrap();
    sandbox.run(&format!("{OTHER_FIT} --out run")).succeeds();
    assert_eq!(opened.digest().unwrap(), digest);
    assert_ne!(
        RunFolder::open(sandbox.path("run"))
            .unwrap()
            .digest()
            .unwrap(),
        digest
    );
    let classifier = vwci_run::Classifier::new(opened, &vwci_run::Device::Cpu).unwrap();
    let found = classifier
        .predict_features(&[2.5, 0.0, 0.0, 0.0], 4)
        .unwrap();
    assert!(found[0].class_name() == "x" && classifier.rule().is_some());
}

#[test]
fn a_copy_with_files_of_two_fits_is_refused() {
    let sandbox = with_features();
    sandbox
        .run(&format!("{OTHER_FIT} --max-error 20% --out other"))
        .succeeds();
    sandbox.run(&format!("{FIT} --out whole")).succeeds();
    for (name, command, cause) in [
        (
            "model.safetensors",
            format!("predict mixed {PREDICT}"),
            "another fit",
        ),
        (
            "run-rule.json",
            "export mixed --onnx mixed.onnx".to_owned(),
            "another model",
        ),
        (
            "test-logits.npy",
            "evaluate mixed --quick".to_owned(),
            "another fit",
        ),
    ] {
        copy_files(&sandbox.path("whole"), &sandbox.path("mixed"));
        fs::copy(
            sandbox.path("other").join(name),
            sandbox.path("mixed").join(name),
        )
        .unwrap();
        sandbox.run(&command).fails(1, &[name, cause]);
    }
}

/// Random kills seldom fall between two renames, so this makes each such state by hand.
#[test]
fn a_fit_that_is_killed_while_its_files_move_is_current_and_whole() {
    let order = "model.safetensors metrics.json report.html test-logits.npy test-labels.npy \
                 val-logits.npy val-labels.npy run-fit.json run.toml";
    let order: Vec<_> = order.split_whitespace().collect();
    for moved in 0..=order.len() {
        let sandbox = with_features();
        sandbox.run(&format!("{OTHER_FIT} --out new")).succeeds();
        let next = sandbox.path("run/.vwci-next");
        copy_files(&sandbox.path("new"), &next);
        if moved > 0 {
            fs::remove_file(sandbox.path("run/run-rule.json")).unwrap();
        }
        for name in &order[..moved] {
            fs::rename(next.join(name), sandbox.path("run").join(name)).unwrap();
        }
        assert_eq!(
            predict(&sandbox, "run"),
            predict(&sandbox, "new"),
            "{moved}"
        );
        assert!(sandbox.run("evaluate run --quick --json").json()["rule"].is_null());
        sandbox.run(&format!("{FIT} --out run")).succeeds();
        assert!(!next.exists());
    }
}

/// Refits by the two commands in turn, and kills each at a seeded moment, while a reader predicts.
fn check_kills(sandbox: &Sandbox, fits: [&str; 2], inputs: &str, kills: usize) {
    let predict = || sandbox.run(&format!("predict run {inputs}")).json();
    let mut expected = Vec::new();
    let mut life = std::time::Duration::ZERO;
    // Twice, so that the time is that of a fit with its features cached.
    for fit in fits.repeat(2) {
        let clock = Instant::now();
        sandbox
            .run(&format!("{fit} --out run --replace"))
            .succeeds();
        life = clock.elapsed();
        expected.push(predict());
    }
    assert_ne!(expected[0], expected[1]);
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| {
            while !is_done.load(SeqCst) {
                assert!(expected.contains(&predict()));
            }
        });
        let writer = scope.spawn(|| {
            let mut random = fastrand::Rng::with_seed(0);
            let mut killed = 0;
            let mut current = 1;
            while killed < kills {
                let mut command =
                    sandbox.command(&format!("{} --out run --replace", fits[1 - current]));
                let mut child = command
                    .stdout(Stdio::null())
                    .stderr(Stdio::null())
                    .spawn()
                    .unwrap();
                std::thread::sleep(life.mul_f64(2.0 * random.f64()));
                match child.try_wait().unwrap() {
                    Some(status) => assert!(status.success()),
                    None => killed += 1,
                }
                child.kill().unwrap();
                child.wait().unwrap();
                let found = predict();
                current = expected.iter().position(|want| *want == found).unwrap();
            }
        });
        let written = writer.join();
        is_done.store(true, SeqCst);
        written.and(reader.join()).unwrap();
    });
    sandbox
        .run(&format!("{} --out run --replace", fits[0]))
        .succeeds();
    assert!(
        contents(sandbox, "run")
            .keys()
            .all(|name| !name.starts_with('.'))
    );
}

#[test]
fn kills_leave_the_old_model_or_the_new() {
    check_kills(&with_features(), [FIT, OTHER_FIT], PREDICT, 10);
}

#[test]
#[ignore = "slow"]
fn slow_hundreds_of_kills_on_features() {
    check_kills(&with_features(), [FIT, OTHER_FIT], PREDICT, 220);
}

#[test]
#[ignore = "slow"]
fn slow_hundreds_of_kills_on_photos() {
    let sandbox = with_photos(4);
    write_photos(&sandbox, "others", 5);
    fs::rename(sandbox.path("others/cat"), sandbox.path("others/lynx")).unwrap();
    let fits = [
        "fit photos --backbone dino --max-error 45%",
        "fit others --backbone dino --backbone dino",
    ];
    check_kills(&sandbox, fits, "photos/cat/000.jpg --json", 220);
}
