//! The tutorials, the examples in `--help`, and the shell completions.

use std::fs;
use std::path::{Path, PathBuf};

use crate::evaluate::says;
use crate::hub::{TIMM, stand_in};
use crate::predict::write_photos;
use crate::stored::fixture;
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
fn the_readmes_commands_run_as_written() {
    let sandbox = Sandbox::new();
    write_photos(&sandbox, "photos", 8);
    write_photos(&sandbox, "new-photos", 2);
    sandbox.write("stand-in.safetensors", stand_in(&sandbox, TIMM));
    for (from, to) in [
        ("logits", "logits"),
        ("labels", "labels"),
        ("logits", "val"),
        ("labels", "val-labels"),
    ] {
        let stored = fixture(&format!("network-1/test-{from}.npy"));
        fs::copy(stored, sandbox.path(&format!("{to}.npy"))).unwrap();
    }
    let lines = command_lines(include_str!("../README.md"));
    assert!(lines.len() >= 6);
    for line in lines {
        let line = line
            .replace("fit ", "fit --backbone stand-in.safetensors ")
            .replace("--epochs 10", "--epochs 1 --train-size 100 --test-size 50");
        sandbox.run(&line).succeeds();
    }
}

/// What follows `vwci` on each line of a page's shell blocks that begins with it.
fn command_lines(page: &str) -> Vec<String> {
    let script = blocks(page, "sh").concat().replace("\\\n", " ");
    let lines = script.lines().filter_map(|line| line.strip_prefix("vwci "));
    lines
        .map(|line| line.split(['>', '|', '#']).next().unwrap().to_owned())
        .collect()
}

/// The README and the manual, with their paths.
fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let docs = fs::read_dir(root.join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let paths = docs.filter(|path| path.extension().is_some_and(|ending| ending == "md"));
    let with_text = |path: PathBuf| {
        let text = fs::read_to_string(&path).unwrap();
        (path, text)
    };
    paths
        .chain([root.join("README.md")])
        .map(with_text)
        .collect()
}

#[test]
fn every_command_in_the_manual_has_flags_that_exist() {
    let sandbox = Sandbox::new();
    for (_, page) in pages() {
        for line in command_lines(&page)
            .iter()
            .filter(|line| !line.contains('$'))
        {
            // An unknown flag before --help is still an error.
            sandbox.run(&format!("{line} --help")).succeeds();
        }
    }
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    let anchor = |heading: &str| -> String {
        let words = heading
            .trim_start_matches('#')
            .trim()
            .to_lowercase()
            .replace(' ', "-");
        words
            .chars()
            .filter(|&letter| letter.is_alphanumeric() || letter == '-')
            .collect()
    };
    for (path, page) in pages() {
        let links = page
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.starts_with("http")) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                path.clone()
            } else {
                path.with_file_name("").join(file)
            };
            assert!(target.exists(), "{link} in {path:?}");
            if !wanted.is_empty() {
                let text = fs::read_to_string(target).unwrap();
                let mut headings = text.lines().filter(|line| line.starts_with('#'));
                assert!(
                    headings.any(|heading| anchor(heading) == wanted),
                    "{link} in {path:?}"
                );
            }
        }
    }
}

/// The Rust that the manual of 0.1.0 shows, under the names that it shows.
#[test]
fn the_released_manuals_rust_still_works() -> Result<(), Box<dyn std::error::Error>> {
    use candle_core::{DType, Device, Tensor, Var};
    use vwci_eval::{EvaluateRequest, Input};
    use vwci_metrics::Predictions;
    use vwci_report::RenderPage;
    use vwci_train::trainer::{CandleModel, Features, Trainer};
    use vwci_train::{Calibrator, Classifier, Recipe, Rows, Runs, Sampling};

    let run = fixture("network-1");
    let calibrator = Calibrator::from_json(&Calibrator::from_temperature(1e6)?.to_json())?;
    let classifier = Classifier::open(&run)?.with_calibrator(calibrator)?;
    let prediction = classifier.predict(fixture("inputs/0.png"))?;
    assert!(
        (prediction.confidence() - 0.1).abs() < 1e-4,
        "{}",
        prediction.class_name()
    );
    assert_eq!(
        Runs::open(&[run])?
            .input(Rows::Test, Sampling::default())?
            .predictions
            .rows(),
        100
    );

    let input = Input::new(
        "my model",
        Predictions::from_logits(vec![2.0, 0.0, 2.0, 0.0], 2, &[0, 1])?,
    );
    let evaluation = EvaluateRequest::default().run(&input)?;
    says(&evaluation.to_report()?.to_html()?, &["my model", "50.0"]);

    let head = Var::zeros((2, 2), DType::F32, &Device::Cpu)?;
    let variables = [("head".to_owned(), head.clone())];
    let model = CandleModel::new(variables, |inputs, masks| {
        masks.dropout(inputs, 0.3)?.matmul(&head)
    })?;
    let rows =
        Features::new(Tensor::eye(2, DType::F32, &Device::Cpu)?, vec![0, 1], 64)?.shuffled(0);
    let recipe = Recipe::from_toml("loss = 'vwci'\nalpha = 'hellinger'")?;
    let history = Trainer::new(model, rows, &recipe)?.run(tempfile::tempdir()?)?;
    assert!(history[39].loss < history[0].loss);
    Ok(())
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

    let doc_test = include_str!("../crates/vwci-run/src/classifier/single.rs");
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
