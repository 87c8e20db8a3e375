//! `vwci train`: what it prints, what it writes, and what it refuses.

use std::fs;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::ControlFlow;
use std::process::Command;

use vwci_train::{Inherited, Recipe, Training};

use crate::support::{Outcome, Sandbox, TINY_RECIPE};

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("tiny.toml", TINY_RECIPE);
    sandbox
}

fn train(flags: &str) -> String {
    format!("train --config tiny.toml {flags}")
}

#[test]
fn a_run_prints_its_figures_and_leaves_its_files() {
    let sandbox = sandbox();
    let command = train("--loss vwci-plus --out run --val-fraction 0.25 --epochs 2 --json");
    let result = sandbox.run(&command).json();
    assert_eq!((&result["rows"], &result["bins"]), (&40.into(), &15.into()));
    assert_eq!(result["validation"]["rows"], 20);
    for key in [
        "accuracy",
        "ece",
        "mce",
        "nll",
        "brier",
        "mean_confidence",
        "seconds",
    ] {
        assert!(result[key].as_f64().unwrap() >= 0.0, "{key}");
    }
    // 60 rows fill four batches of 16, six times in each of two epochs.
    let images =
        result["images_per_second"].as_f64().unwrap() * result["seconds"].as_f64().unwrap();
    assert!((images - 768.0).abs() < 1e-6, "{images}");

    let files = fs::read_dir(sandbox.path("run")).unwrap();
    let mut files: Vec<_> = files
        .map(|file| file.unwrap().file_name().into_string().unwrap())
        .collect();
    files.sort();
    assert_eq!(
        files.join(" "),
        "history.csv metrics.json model.safetensors report.html run.toml \
         test-labels.npy test-logits.npy val-labels.npy val-logits.npy"
    );
    assert_eq!(sandbox.text("run/history.csv").lines().count(), 3);
    assert!(
        sandbox.text("run/run.toml").contains("\nepochs = 2\n"),
        "the flag wins"
    );

    let again = sandbox.run(&command);
    assert!(again.stderr.contains("already finished"));
    assert_eq!(again.json(), result);
    let other = sandbox.run(&train("--out run --val-fraction 0.25 --epochs 3"));
    other.fails(1, &["run holds another run", "epochs is 2 there, not 3"]);
}

#[test]
fn the_recipe_shown_has_a_stored_runs_rule() {
    let sandbox = sandbox();
    sandbox.run(&train("--out run --alpha raw")).succeeds();
    let again = sandbox.run(&train("--out run")).stderr;
    assert!(again.contains(" alpha=raw "), "{again}");
}

#[test]
fn init_inherits_a_run_and_trains_a_quarter_as_long() {
    let sandbox = sandbox();
    sandbox.run(&train("--loss ce --epochs 8")).succeeds();
    sandbox
        .run("train --init runs/sample-vgg16-ce/ --out tuned")
        .succeeds();
    let manifest = sandbox.text("tuned/run.toml");
    for line in [
        "epochs = 2",
        "loss = \"vwci\"",
        "passes = 5",
        "train-size = 80",
    ] {
        assert!(
            manifest.lines().any(|found| found == line),
            "{line}: {manifest}"
        );
    }
    for (flags, leaks) in [("", false), ("--val-fraction 0.25", true)] {
        let again = format!("train --init tuned {flags} --out leaks-{leaks}");
        let warnings = sandbox.run(&again).succeeds().stderr;
        assert_eq!(warnings.contains("trained on these validation rows"), leaks);
    }
    let misfit = "--init tuned/model.safetensors --width 0.1 --out misfit";
    sandbox
        .run(&train(misfit))
        .fails(1, &["model.safetensors does not fit"]);
    sandbox.run(&train("--init gone")).fails(1, &["gone"]);
    assert!(!sandbox.path("misfit").exists());
    sandbox.write("weights.pth", b"PK\x03\x04 a zip of pickles");
    let pickle = sandbox.run(&train("--init weights.pth"));
    pickle.fails(1, &["weights.pth is a PyTorch pickle", "save_file"]);
}

#[test]
fn bad_settings_get_one_line_and_make_no_folder() {
    let sandbox = sandbox();
    for (flags, code, want) in [
        ("--loss vwci --passes 1", 2, "passes is 1"),
        ("--lr -1", 2, "lr is -1"),
        ("--width nan", 2, "width is NaN"),
        ("--width 1e6", 2, "width is 1000000"),
        ("--batch 99999999999", 2, "batch is 99999999999"),
        ("--model alexnet", 2, "alexnet"),
        ("--loss hinge", 2, "hinge"),
        ("--model resnet18 --freeze 2", 1, "without an init"),
        ("--init hf:resnet18", 1, "OWNER/NAME"),
        ("--train-size 999999", 1, "train-size is 999999"),
        ("--classes 11", 1, "11 of 10 classes"),
        ("--data cifar100", 1, "vwci data fetch cifar100"),
        ("--data nowhere", 1, "nowhere"),
    ] {
        sandbox.run(&train(flags)).fails(code, &[want]);
    }
    sandbox.write("typo.toml", "loss = 'ce'\nepoch = 3\n");
    let typo = sandbox.run("train --config typo.toml");
    typo.fails(1, &["typo.toml", "line 2", "did you mean `epochs`"]);
    sandbox
        .run("train --config gone.toml")
        .fails(1, &["gone.toml"]);
    sandbox.write("empty.toml", "");
    sandbox
        .run("train --config empty.toml")
        .fails(1, &["empty.toml", "no settings"]);
    assert!(!sandbox.path("runs").exists());
}

#[test]
fn a_diverged_run_says_so_and_frees_its_folder() {
    let sandbox = sandbox();
    sandbox
        .run(&train("--lr 1e30"))
        .fails(1, &["diverged in epoch 1", "lower lr"]);
    sandbox.run(&train("--lr 0.01")).succeeds();
}

#[test]
fn a_setting_with_no_effect_is_a_warning() {
    let outcome = sandbox().run(&train("--loss ce --beta 1")).succeeds();
    assert!(outcome.stderr.contains("warning: beta has no effect"));
    assert!(outcome.stderr.contains("(the loss is ce)"));
    assert!(outcome.stdout.contains("NLL"));
}

#[test]
fn vwci_plus_folds_in_a_temperature_and_calibrate_says_so() {
    let sandbox = sandbox();
    let command =
        train("--loss vwci-plus --train-size 1000 --repeats 2 --batch 64 --out run --json");
    let result = sandbox.run(&command).json();
    assert_eq!(result["validation"]["rows"], 100);
    assert!(result["folded_temperature"].as_f64().unwrap() > 0.0);
    let outcome = sandbox.run("calibrate run --method temperature --json");
    assert!(outcome.stderr.contains("already folded"), "{outcome:?}");
    assert!((outcome.json()["temperature"].as_f64().unwrap() - 1.0).abs() < 1e-3);
}

#[test]
fn a_run_that_learnt_nothing_says_so() {
    let sandbox = Sandbox::new();
    sandbox.write("tiny.toml", TINY_RECIPE);
    let outcome = sandbox
        .run("train --config tiny.toml --test-size 200 --val-fraction 25% --lr 1e-9 --out idle");
    assert!(
        outcome
            .succeeds()
            .stderr
            .contains("warning: idle: accuracy is about chance")
    );
    let outcome = sandbox.run("evaluate idle --quick").succeeds();
    assert!(outcome.stderr.contains("a low ECE then says nothing"));
    sandbox
        .run("evaluate idle --report page.pdf")
        .fails(2, &["HTML"]);
}

#[cfg(unix)]
#[test]
fn a_full_disk_leaves_the_last_checkpoint() {
    let sandbox = sandbox();
    let recipe = Recipe::read(sandbox.path("tiny.toml"))
        .unwrap()
        .check()
        .unwrap();
    let stopped = Training::new(recipe, sandbox.path("full")).run_with(|_| ControlFlow::Break(()));
    assert!(stopped.is_err());
    let saved = sandbox.read("full/checkpoint.safetensors");

    // Past the limit on a file's size, a write fails as it does on a full disk.
    let mut limited = Command::new("sh");
    limited.args([
        "-c",
        "trap '' XFSZ; ulimit -f 8; exec \"$0\" train --config tiny.toml --out full",
    ]);
    limited
        .arg(env!("CARGO_BIN_EXE_vwci"))
        .current_dir(sandbox.path(""));
    Outcome::from(limited.output().unwrap()).fails(1, &["cannot write", "checkpoint.safetensors"]);
    assert!(sandbox.read("full/checkpoint.safetensors") == saved);
    for out in ["full", "whole"] {
        sandbox.run(&train(&format!("--out {out}"))).succeeds();
    }
    assert!(sandbox.read("full/model.safetensors") == sandbox.read("whole/model.safetensors"));
}

#[cfg(unix)]
#[test]
fn the_figures_are_printed_even_if_the_report_cannot_be_saved() {
    let sandbox = sandbox();
    let command = train("--loss ce --out run --json");
    let printed = sandbox.run(&command).succeeds().stdout;
    fs::remove_file(sandbox.path("run/report.html")).unwrap();
    std::os::unix::fs::symlink("gone/report.html", sandbox.path("run/report.html")).unwrap();
    let again = sandbox.run(&command);
    assert_eq!((again.code, &again.stdout), (Some(1), &printed));
    assert!(
        again.stderr.contains("cannot write run/report.html"),
        "{again:?}"
    );
}

/// Set `VWCI_UPDATE_DOCS=1` to rewrite the table.
#[test]
fn the_table_of_settings_in_the_docs_is_current() {
    let mut table = "| Key | Meaning | Values | Default |\n|---|---|---|---|\n".to_owned();
    let mut settings: Vec<_> = Recipe::settings().iter().collect();
    let mut not_inherited = Vec::new();
    settings.sort_by_key(|it| {
        Recipe::settings()
            .iter()
            .position(|first| first.heading == it.heading)
    });
    for setting in settings {
        let values = match setting.range {
            (Unbounded, _) => setting.choices.join(", "),
            (Included(low), Unbounded) => format!("≥{low}"),
            (Excluded(low), Unbounded) => format!(">{low}"),
            (Included(low), Included(high)) => format!("[{low},{high}]"),
            (Included(low), Excluded(high)) => format!("[{low},{high})"),
            (Excluded(low), Included(high)) => format!("({low},{high}]"),
            (Excluded(low), Excluded(high)) => format!("({low},{high})"),
        };
        let key = &setting.key;
        let default = setting.default.as_deref().unwrap_or_default();
        table +=
            &format!("| `{key}` | {} | {values} | {default} |\n", setting.help).replace("  ", " ");
        if setting.inherited == Inherited::Never && setting.losses.is_empty() {
            not_inherited.push(format!("`{key}`"));
        }
    }
    table += &format!(
        "\n`--init RUN` inherits neither a loss's own settings nor these: {}.\n",
        not_inherited.join(", ")
    );

    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/training.md");
    let page = fs::read_to_string(path).unwrap();
    let start = page.find("| Key |").unwrap();
    let end = page.find("<!-- end of generated").unwrap();
    if std::env::var_os("VWCI_UPDATE_DOCS").is_some() {
        return fs::write(path, [&page[..start], &table, &page[end..]].concat()).unwrap();
    }
    assert_eq!(page[start..end], table, "rerun with VWCI_UPDATE_DOCS=1");
}
