//! Training that is killed, interrupted or short of memory loses nothing.
#![cfg(unix)]

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use crate::support::{Outcome, Sandbox, TINY_RECIPE};

fn train(epochs: usize, folder: &str) -> String {
    format!("train --config tiny.toml --model resnet34 --epochs {epochs} --out {folder}")
}

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("tiny.toml", TINY_RECIPE);
    sandbox
}

fn start(sandbox: &Sandbox, arguments: &str) -> Child {
    let mut command = sandbox.command(arguments);
    let command = command.stdout(Stdio::null()).stderr(Stdio::piped());
    command.spawn().unwrap()
}

/// The epoch that a line of progress reports as finished.
fn epoch(line: &str) -> Option<usize> {
    line.split_once(": epoch ")?
        .1
        .split_once('/')?
        .0
        .parse()
        .ok()
}

#[track_caller]
fn assert_same_bytes(sandbox: &Sandbox, runs: [&str; 2]) {
    for file in ["model.safetensors", "test-logits.npy"] {
        let [first, second] = runs.map(|run| sandbox.read(&format!("{run}/{file}")));
        assert!(first == second, "{file} differs");
    }
}

/// Kills at seeded moments between the start and a few epochs in. If a run ends, another begins.
fn check_random_kills(kills: usize) {
    let sandbox = sandbox();
    let epochs = 2 * kills;
    let clock = Instant::now();
    sandbox.run(&train(4, "timing")).succeeds();
    let longest_life = clock.elapsed();
    sandbox.run(&train(epochs, "whole")).succeeds();

    let mut killed = 0;
    let mut finished = 0;
    for start_number in 1.. {
        let mut child = start(&sandbox, &train(epochs, "killed"));
        if killed < kills {
            // Multiples of the golden ratio spread evenly, and never repeat.
            let moment = (f64::from(start_number) * 0.618_034).fract();
            std::thread::sleep(longest_life.mul_f64(moment));
            child.kill().unwrap();
        }
        let outcome = Outcome::from(child.wait_with_output().unwrap());
        for epoch in outcome.stderr.lines().filter_map(epoch) {
            assert!(epoch > finished, "epoch {epoch} was repeated");
            finished = epoch;
        }
        if outcome.code.is_none() {
            killed += 1;
            let history = fs::read_to_string(sandbox.path("killed/history.csv"));
            finished = finished.max(history.map_or(0, |rows| rows.lines().count() - 1));
            continue;
        }
        outcome.succeeds();
        assert_same_bytes(&sandbox, ["whole", "killed"]);
        if killed == kills {
            break;
        }
        fs::remove_dir_all(sandbox.path("killed")).unwrap();
        finished = 0;
    }
}

#[test]
fn a_run_killed_at_random_moments_ends_like_one_left_alone() {
    check_random_kills(8);
}

#[test]
#[ignore = "slow"]
fn slow_a_run_killed_fifty_times_ends_like_one_left_alone() {
    check_random_kills(50);
}

#[test]
fn ctrl_c_and_sigterm_save_and_stop() {
    let sandbox = sandbox();
    sandbox.run(&train(40, "whole")).succeeds();
    for (name, number) in [("-INT", 2), ("-TERM", 15)] {
        let mut child = start(&sandbox, &train(40, "stopped"));
        let mut lines = BufReader::new(child.stderr.take().unwrap())
            .lines()
            .map(Result::unwrap);
        lines.find(|line| epoch(line).is_some()).unwrap();
        let kill = format!("kill {name} {}", child.id());
        assert!(
            Command::new("sh")
                .args(["-c", &kill])
                .status()
                .unwrap()
                .success()
        );
        let last = lines.last().unwrap();
        assert!(last.starts_with("saved and stopped after step"), "{last}");
        assert_eq!(child.wait().unwrap().signal(), Some(number));
    }
    sandbox.run(&train(40, "stopped")).succeeds();
    assert_same_bytes(&sandbox, ["whole", "stopped"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_run_too_large_for_memory_is_told_a_batch_that_fits() {
    let sandbox = sandbox();
    let limited = "ulimit -v 4000000 && exec \"$0\" train --threads 2 --model resnet34 --alpha hellinger --batch 4000";
    let output = Command::new("sh")
        .args(["-c", limited, env!("CARGO_BIN_EXE_vwci")])
        .current_dir(sandbox.path(""))
        .output();
    Outcome::from(output.unwrap()).fails(1, &["batch 4000", "there is 4.1 GB", "would fit"]);
    assert!(!sandbox.path("runs").exists());
}
