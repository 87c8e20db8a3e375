//! `vwci sweep` on this machine. `tests/slurm/check.sh` tries it on a real Slurm.

use serde_json::Value;

use crate::support::{Sandbox, TINY_RECIPE};

fn sandbox(grid: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("grid.toml", format!("{TINY_RECIPE}{grid}"));
    sandbox
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn a_sweep_gives_the_figures_of_single_runs_and_trains_nothing_twice() {
    let sandbox = sandbox("loss = ['ce', 'vwci']\nseed = [1, 2]");
    let command = "sweep grid.toml --out out --jobs 2 --threads 1 --json";
    let dry = sandbox.run(&format!("{command} --dry-run")).json();
    assert!(number(&dry["seconds"]) > 0.0 && dry["runs"].as_array().unwrap().len() == 4);
    assert!(!sandbox.path("out").exists());

    let result = sandbox.run(command).json();
    sandbox.write("tiny.toml", TINY_RECIPE);
    let [first, second] = [1, 2].map(|seed| {
        let alone = format!(
            "train --config tiny.toml --loss vwci --threads 1 --json --seed {seed} --out {seed}"
        );
        number(&sandbox.run(&alone).json()["nll"])
    });
    assert_eq!(number(&result["runs"][3]["nll"]), second);
    let vwci = &result["summary"][1];
    assert_eq!(vwci["label"], "loss=vwci");
    assert!((number(&vwci["nll"]) - (first + second) / 2.0).abs() < 1e-12);
    assert!((number(&vwci["nll_sd"]) - (first - second).abs() / 2f64.sqrt()).abs() < 1e-12);
    assert_eq!(sandbox.text("out/runs.csv").lines().count(), 5);

    let again = sandbox.run(command);
    assert!(again.stderr.contains("4 runs, 4 finished"));
    assert_eq!(again.json(), result);
}

#[test]
fn a_failed_run_stops_no_other() {
    let sandbox = sandbox("[[runs]]\nname = '=wild'\nlr = 1e30\n[[runs]]\nlr = 0.1");
    let outcome = sandbox.run("sweep grid.toml --out out");
    assert_eq!(outcome.code, Some(1));
    assert!(outcome.stderr.contains("training diverged"), "{outcome:?}");
    assert!(outcome.stderr.contains("error: 1 of 2 runs did not finish"));
    let rows = sandbox.text("out/runs.csv");
    assert!(
        rows.contains("\n'=wild,0,failed,") && rows.contains("\nlr=0.1,0,finished,"),
        "{rows}"
    );
    let status = sandbox
        .run("sweep grid.toml --out out --status --json")
        .json();
    assert_eq!(status["summary"][0]["finished"], 0);
}

#[test]
fn a_bad_grid_makes_no_folder() {
    let sandbox = sandbox("loss = 'vwci'\npasses = [5, 1]");
    let outcome = sandbox.run("sweep grid.toml --out out");
    outcome.fails(1, &["grid.toml", "with passes=1"]);
    let outcome = sandbox.run("sweep grid.toml --out out --time 5");
    outcome.fails(2, &["--executor slurm"]);
    assert!(!sandbox.path("out").exists());
}

#[test]
fn a_run_of_the_first_release_keeps_its_name_and_its_rule_for_alpha() {
    // What release 0.1.0 named the run of this grid.
    const NAME: &str = "vgg16-vwci-seed0-c099384b";
    let sandbox = sandbox("loss = 'vwci'");
    sandbox.write(
        "given.toml",
        format!("{TINY_RECIPE}alpha = 'normalized'\naverage = 0\nnoise = 0.5"),
    );
    let state = || {
        let status = sandbox
            .run("sweep grid.toml --out out --status --json")
            .json();
        let run = &status["runs"][0];
        (
            run["run"].as_str().unwrap().ends_with(NAME),
            run["state"] == "finished",
        )
    };
    // A run that asked for the rule is not one by today's default.
    sandbox.run("sweep given.toml --out out").succeeds();
    assert_eq!(state(), (false, false));

    // That release stored the same recipe, with no comment above it.
    let recipe = format!("out/recipes/{NAME}.toml");
    sandbox.write(&recipe, sandbox.text(&recipe).split_once('\n').unwrap().1);
    assert_eq!(state(), (true, true));
    std::fs::remove_dir_all(sandbox.path("out/runs")).unwrap();
    sandbox.run("sweep grid.toml --out out").succeeds();
    assert_eq!(state(), (true, true));
}

/// Stand-ins for Slurm's commands, which note their arguments in `calls` and behave as its manual says.
#[cfg(unix)]
mod slurm {
    use std::os::unix::fs::PermissionsExt;
    use std::process::Command;

    use super::*;
    use crate::support::Outcome;

    const SCONTROL: &str = "echo 'MaxArraySize            = 3'";
    const SBATCH: &str = r#"
        for option; do case $option in
          --array=1-[3-9]*) echo 'Invalid job array specification' >&2; exit 1 ;;
          --clusters=*) cluster=";${option#*=}" ;;
        esac; done
        echo "sbatch $*" >>calls
        id=$((100 + $(grep -c ^sbatch calls)))
        echo "$id" >>"queue$cluster"
        echo "$id$cluster""#;
    const SQUEUE: &str = r#"
        for option; do case $option in --clusters=*) cluster=";${option#*=}" ;; esac; done
        [ -n "$SQUEUE_STATES$SQUEUE_PARTITION" ] || cat "queue$cluster" 2>/dev/null || true"#;

    fn cluster(grid: &str) -> Sandbox {
        let sandbox = sandbox(grid);
        for (name, script) in [
            ("scontrol", SCONTROL),
            ("sbatch", SBATCH),
            ("squeue", SQUEUE),
        ] {
            sandbox.write(name, format!("#!/bin/sh\n{script}\n"));
            std::fs::set_permissions(sandbox.path(name), PermissionsExt::from_mode(0o755)).unwrap();
        }
        sandbox
    }

    /// The ids in the queue, after a user with filters for `squeue` has submitted the grid.
    fn submit(sandbox: &Sandbox, flags: &str) -> Value {
        let mut command = sandbox.command(&format!(
            "sweep grid.toml --out out --executor slurm --json {flags}"
        ));
        let path = format!("{}:/usr/bin:/bin", sandbox.path("").display());
        command
            .env("PATH", path)
            .env("SQUEUE_STATES", "RUNNING")
            .env("SQUEUE_PARTITION", "other");
        Outcome::from(command.output().unwrap()).json()["job"].take()
    }

    #[test]
    fn a_grid_above_the_array_limit_is_split_and_each_task_finds_its_run() {
        let sandbox = cluster("loss = 'ce'\nseed = [0, 1, 2, 3, 4]");
        assert_eq!(submit(&sandbox, "--jobs 2"), "101,102,103");
        let calls = sandbox.text("calls");
        let calls: Vec<_> = calls.lines().collect();
        assert!(calls[0].contains("--array=1-2%2 ") && !calls[0].contains("--dependency"));
        assert!(
            calls[2].contains("--array=1-1%2 ") && calls[2].contains("--dependency=afterany:102 ")
        );

        // The second task of the second array is the fourth run.
        let script = calls[1]
            .split(' ')
            .skip_while(|word| !word.ends_with("task.sh"));
        let mut task = Command::new("bash");
        assert!(
            task.args(script)
                .env("SLURM_ARRAY_TASK_ID", "2")
                .status()
                .unwrap()
                .success()
        );
        let status = sandbox
            .run("sweep grid.toml --out out --status --json")
            .json();
        let finished = (0..5).filter(|&run| status["runs"][run]["state"] == "finished");
        assert_eq!(finished.into_iter().collect::<Vec<_>>(), [3]);
    }

    #[test]
    #[cfg(not(any(feature = "cuda", feature = "cudnn")))]
    fn tasks_with_a_gpu_need_a_program_that_can_use_it() {
        let sandbox = cluster("loss = 'ce'");
        for flags in ["--gpus 1", "--sbatch=--gres=gpu:a100:1", "--device cuda"] {
            let command = format!("sweep grid.toml --out out --executor slurm {flags}");
            sandbox
                .run(&command)
                .fails(1, &["no CUDA support", "--program"]);
        }
        sandbox.write("vwci-cuda", "another build");
        assert_eq!(submit(&sandbox, "--gpus 1 --program vwci-cuda"), "101");
        assert_eq!(sandbox.text("out/slurm/vwci"), "another build");
        assert!(sandbox.text("calls").contains(" --device=cuda"));
    }

    #[test]
    fn a_queued_array_is_found_on_its_cluster_whatever_the_users_filters() {
        let sandbox = cluster("loss = 'ce'");
        assert_eq!(submit(&sandbox, "--sbatch=--clusters=north"), "101");
        assert_eq!(submit(&sandbox, ""), "101");
        sandbox.write("queue;north", "");
        assert_eq!(submit(&sandbox, ""), "102");
    }
}

#[test]
fn every_grid_that_is_supplied_is_valid() {
    let sandbox = Sandbox::new();
    let grids = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../data/grids");
    for grid in std::fs::read_dir(grids).unwrap() {
        std::fs::copy(grid.unwrap().path(), sandbox.path("grid.toml")).unwrap();
        let found = sandbox
            .run("sweep grid.toml --out out --status --json")
            .json();
        assert_eq!(found["runs"][0]["state"], "pending");
    }
}

#[test]
fn someone_elses_table_is_not_replaced() {
    let sandbox = Sandbox::new();
    sandbox.write("grid.toml", TINY_RECIPE);
    sandbox.write("summary.csv", "mine");
    sandbox
        .run("sweep grid.toml --out .")
        .fails(1, &["summary.csv exists"]);
    assert_eq!(sandbox.text("summary.csv"), "mine");
}
