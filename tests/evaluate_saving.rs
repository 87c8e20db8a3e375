//! What the measuring commands save, and that no figure is lost when they can't.

use std::process::Stdio;

use crate::evaluate::{check, sandbox, says};
use crate::predict::{stored_run, write_photos};

#[test]
fn an_unwritable_output_is_found_before_the_input_is_read() {
    let sandbox = sandbox();
    // Nothing can be saved below a file, even by root.
    for command in [
        "evaluate --report bold.csv/page.html",
        "evaluate --plots bold.csv",
        "evaluate --save-probabilities bold.csv/deeper/p.csv",
        "calibrate --out bold.csv/t.json",
        "conformal --out bold.csv/c.json",
        "compare --report bold.csv/page.html",
        "apply --calibrator absent.json --out bold.csv/p.npy",
    ] {
        let outcome = sandbox.run(&format!("{command} --logits absent.npy"));
        outcome.fails(1, &["cannot write bold.csv/"]);
    }
    let outcome = sandbox.run("calibrate --logits absent.npy --out new/t.json");
    outcome.fails(1, &["absent.npy"]);
    assert!(!sandbox.path("new").exists());
}

#[test]
fn figures_are_printed_and_other_files_saved_when_one_fails() {
    let sandbox = sandbox();
    // Only the first plot's place is tried beforehand.
    std::fs::create_dir_all(sandbox.path("plots/confidence.svg")).unwrap();
    for (command, figure) in [
        ("evaluate", "/ece"),
        ("calibrate", "/before/ece"),
        ("compare", "/models/0/ece"),
    ] {
        let flags =
            format!("--probabilities bold.csv --plots plots --report {command}.html --json");
        let outcome = sandbox.run(&format!("{command} {flags}"));
        assert_eq!(outcome.code, Some(1));
        says(
            &outcome.stderr,
            &["error: cannot write plots/confidence.svg"],
        );
        check(&outcome.stdout.parse().unwrap(), &[(figure, 0.15)]);
        says(&sandbox.text(&format!("{command}.html")), &["0.1500"]);
    }
}

#[test]
fn two_commands_with_one_output_leave_one_whole_file() {
    let sandbox = sandbox();
    sandbox
        .run("calibrate --probabilities bold.csv --out t.json")
        .succeeds();
    let apply = |name| format!("apply --calibrator t.json --logits {name}.csv --out");
    let alone = [("a", "2,0\n"), ("b", "0,3\n")].map(|(name, row)| {
        sandbox.write(
            &format!("{name}.csv"),
            format!("cat,dog\n{}", row.repeat(50_000)),
        );
        sandbox
            .run(&format!("{} alone.csv", apply(name)))
            .succeeds();
        sandbox.read("alone.csv")
    });
    let both = ["a", "b"].map(|name| {
        let mut command = sandbox.command(&format!("{} both.csv", apply(name)));
        command
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap()
    });
    assert_eq!(
        both.map(|mut child| child.wait().unwrap().code()),
        [Some(0); 2]
    );
    assert!(alone.contains(&sandbox.read("both.csv")));
}

#[test]
fn a_runs_probabilities_are_saved_with_their_labels() {
    let sandbox = stored_run();
    let first = sandbox
        .run("evaluate run --quick --json --save-probabilities p.csv")
        .json();
    assert!(sandbox.text("p.csv").starts_with("label,prob_T-shirt/top,"));
    let again = sandbox
        .run("evaluate --probabilities p.csv --quick --json")
        .json();
    check(
        &again,
        &["/accuracy", "/nll"].map(|key| (key, first.pointer(key).unwrap().as_f64().unwrap())),
    );
}

#[test]
fn a_photo_runs_probabilities_name_their_files() {
    let sandbox = sandbox();
    write_photos(&sandbox, "photos", 12);
    let train =
        "train --data photos --model wrn16-8 --width 0.05 --image-size 16 --epochs 1 --loss ce";
    sandbox.run(&format!("{train} --out run")).succeeds();
    let evaluate = "evaluate run --quick --json --save-probabilities p.csv";
    let rows = sandbox.run(evaluate).json()["rows"].clone();
    let saved = sandbox.text("p.csv");
    assert!(saved.starts_with("file,label,prob_cat,prob_dog,prob_fox\n"));
    assert_eq!(rows, saved.lines().count() - 1);
    for line in saved.lines().skip(1) {
        let cells: Vec<_> = line.split(',').collect();
        let file = sandbox.path(cells[0]);
        assert!(
            file.is_file() && file.parent().unwrap().ends_with(cells[1]),
            "{line}"
        );
    }

    std::fs::remove_dir_all(sandbox.path("photos")).unwrap();
    says(
        &sandbox.run(evaluate).succeeds().stderr,
        &["files are left out"],
    );
    assert!(sandbox.text("p.csv").starts_with("label,prob_cat"));
}

#[test]
#[cfg(target_os = "linux")]
fn covariances_that_would_not_fit_in_memory_are_refused() {
    let sandbox = sandbox();
    for (class, index) in (0..400u32).flat_map(|class| (0..5).map(move |index| (class, index))) {
        let file = sandbox.path(&format!("photos/{class}/{index}.png"));
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        let colour = image::Rgb([class as u8, (class >> 8) as u8, index]);
        image::RgbImage::from_pixel(8, 8, colour)
            .save(file)
            .unwrap();
    }
    let train =
        "train --data photos --model wrn16-8 --width 0.05 --image-size 8 --epochs 1 --loss ce";
    sandbox.run(&format!("{train} --out run")).succeeds();
    // Over 1,200 rows of 400 × 400 floats, held twice, are more than 1.5 GB.
    let capped = "ulimit -v 1400000; exec \"$0\" evaluate run --threads 1 --split train \
                  --passes 2 --save-passes p.safetensors";
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", capped, env!("CARGO_BIN_EXE_vwci")]);
    shell
        .current_dir(sandbox.path(""))
        .env("VWCI_DATA_DIR", sandbox.path("data"));
    crate::support::Outcome::from(shell.output().unwrap())
        .fails(2, &["400 classes", "MB of memory"]);
}
