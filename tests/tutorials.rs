//! The tutorials, the examples in `--help`, and the shell completions.

use crate::evaluate::says;
use crate::hub::{TIMM, stand_in};
use crate::predict::write_photos;
use crate::support::Sandbox;

const PHOTOS: &str = include_str!("../docs/tutorial-photos.md");
const LOSS: &str = include_str!("../docs/tutorial-loss.md");

/// The page's fenced blocks in `language`.
fn blocks(page: &str, language: &str) -> Vec<String> {
    let page = page.replace('\r', "");
    let fenced = page.split("```").skip(1).step_by(2);
    let code = fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
    code.map(str::to_owned).collect()
}

#[test]
fn the_photo_tutorial_runs_as_written() {
    let sandbox = Sandbox::new();
    write_photos(&sandbox, "photos", 40);
    write_photos(&sandbox, "new-photos", 2);
    sandbox.write("stand-in.safetensors", stand_in(&sandbox, TIMM));
    let script = blocks(PHOTOS, "sh").concat().replace("\\\n", " ");
    let script = script.replace("vwci fit ", "vwci fit --backbone stand-in.safetensors ");
    for line in script.lines() {
        sandbox.run(line.strip_prefix("vwci ").unwrap()).succeeds();
    }
    assert_eq!(sandbox.text("found.csv").lines().count(), 1 + 6);
    let model = sandbox.read("pets.onnx");
    says(
        &String::from_utf8_lossy(&model),
        &[r#"["cat","dog","fox"]"#],
    );
}

#[test]
fn the_pages_show_code_that_is_tested() {
    let example = include_str!("../crates/vwci-loss/examples/own_model.rs").replace('\r', "");
    let shown = blocks(LOSS, "rust");
    assert_eq!(shown.len(), 3);
    for block in shown {
        assert!(example.contains(&block), "not in the example:\n{block}");
    }
    let workspace = include_str!("../Cargo.toml");
    for line in blocks(LOSS, "toml").concat().lines() {
        assert!(!line.starts_with("candle") || workspace.contains(line));
    }

    let doc_test = include_str!("../crates/vwci-train/src/classifier/single.rs");
    let page = include_str!("../docs/predicting.md");
    for line in blocks(page, "rust")[0].lines() {
        assert!(doc_test.contains(line), "not in the doc test: {line}");
    }
}

/// The commands that a page of help lists.
fn commands(help: &str) -> Vec<&str> {
    let listed = help.lines().skip_while(|&line| line != "Commands:").skip(1);
    let names = listed.map_while(|line| line.split_whitespace().next());
    names.filter(|&name| name != "help").collect()
}

#[test]
fn every_command_has_examples_with_flags_that_exist() {
    let sandbox = Sandbox::new();
    let help = |words: &str| sandbox.run(&format!("{words} --help")).succeeds().stdout;
    let mut waiting = vec![String::new()];
    while let Some(command) = waiting.pop() {
        let page = help(&command);
        let inner = commands(&page).into_iter();
        waiting.extend(inner.map(|name| format!("{command} {name}")));
        let examples = page.lines().filter_map(|line| line.strip_prefix("  vwci "));
        assert!(examples.clone().count() > 0, "{command} has no examples");
        for example in examples {
            // An unknown flag before --help is still an error.
            help(example.split(['>', '|', '#']).next().unwrap());
        }
    }
}

#[test]
fn completions_know_every_command() {
    let sandbox = Sandbox::new();
    let help = sandbox.run("--help").succeeds().stdout;
    let commands = commands(&help);
    assert!(commands.contains(&"predict"));
    for shell in ["bash", "zsh", "fish", "PowerShell", "elvish"] {
        let script = sandbox.run(&format!("completions {shell}")).succeeds();
        says(&script.stdout, &commands);
        says(&script.stdout, &["abstain-below"]);
    }
    sandbox.run("completions cmd").fails(2, &["cmd"]);
}
