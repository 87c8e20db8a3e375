//! The flags and exit codes that all commands share.

use crate::support::{Outcome, Sandbox};

#[test]
fn wrong_usage_exits_with_2() {
    let sandbox = Sandbox::new();
    sandbox.run("trian").fails(2, &["trian"]);
    sandbox
        .run("data list --threads 0")
        .fails(2, &["--threads"]);
    sandbox.run("data list --device tpu").fails(2, &["cuda:N"]);
}

#[test]
fn control_and_direction_characters_are_spelt_out_on_stderr() {
    let sandbox = Sandbox::new();
    for character in ['\u{202e}', '\u{2067}', '\u{1b}', '\u{9b}', '\r', '\n'] {
        let name = format!("a{character}z");
        let spelt = format!("a{}z", character.escape_default());
        for (command, code) in [
            ("evaluate --logits", 1),
            ("evaluate x --bins", 2),
            ("calibrate x --method", 2),
            ("", 2),
        ] {
            let outcome = Outcome::from(sandbox.command(command).arg(&name).output().unwrap());
            outcome.fails(code, &[&spelt]);
            assert!(!outcome.stderr.contains(&name), "{outcome:?}");
        }
    }
}
