//! `vwci demo`, shrunk by a recipe.

use crate::support::{Sandbox, TINY_RECIPE};

#[test]
fn the_demo_compares_its_methods_and_trains_them_once() {
    let sandbox = Sandbox::new();
    sandbox.write("tiny.toml", TINY_RECIPE);
    let command = "demo --config tiny.toml --out demo";
    let table = sandbox.run(command).succeeds().stdout;
    let again = sandbox.run(&format!("{command} --json"));
    assert!(!again.stderr.contains("epoch 1"), "{again:#?}");

    let result = again.json();
    let page = sandbox.text("demo/report.html");
    let picture = sandbox.text("demo/reliability.svg");
    for name in ["Baseline", "Temperature", "CI", "VWCI", "VWCI-plus"] {
        let mut methods = result["methods"].as_array().unwrap().iter();
        let method = methods.find(|method| method["name"] == name).unwrap();
        let nll = format!("{:.4}", method["nll"].as_f64().unwrap());
        let row = table
            .lines()
            .find(|line| line.starts_with(&format!("{name}  ")))
            .unwrap();
        assert!(
            row.contains(&nll) && page.contains(&nll),
            "{row} lacks {nll}"
        );
        assert!(picture.contains(name));
    }

    let compared = sandbox.run("compare demo --json").json();
    let names = [0, 1, 2, 3, 4].map(|model| compared["models"][model]["name"].clone());
    assert_eq!(
        names,
        ["baseline", "ci", "temperature", "vwci", "vwci-plus"]
    );
    let outcome = sandbox.run("evaluate demo");
    outcome.fails(1, &["holds runs", "baseline"]);
}

#[test]
fn the_demo_keeps_its_own_losses() {
    let sandbox = Sandbox::new();
    sandbox.write("iw.toml", "loss = 'iw'");
    sandbox
        .run("demo --config iw.toml")
        .fails(2, &["sets loss for each method"]);
}
