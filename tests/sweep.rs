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
