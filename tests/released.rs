//! Holds `vwci` to what its last release printed and stored. Every JSON key and value, flag, default
//! and key of `run.toml` in `tests/released/` must still be there and equal. More may be added.
//!
//! To record the snapshots of a new release, run these tests with `VWCI_RECORD_FROM` set to its binary.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Map, Value, json};

use crate::predict::stored_run;
use crate::support::{Outcome, Sandbox, TINY_RECIPE};

/// How far a number may move, as a share of 1 + its size.
#[derive(Clone, Copy)]
struct Tolerance(f64);

/// Arithmetic in f64. Iterative fits stop at slightly other points with another `exp` and `ln`.
const EXACT: Tolerance = Tolerance(1e-6);
/// A network's sums in f32, whose order depends on the instruction set.
const NETWORK: Tolerance = Tolerance(2e-3);
/// Only the keys are promised.
const KEYS: Tolerance = Tolerance(f64::INFINITY);

/// Keys whose values are times, paths or facts about the machine.
const MASKED: &str = "seconds inference_seconds images_per_second data_dir path script written-by \
                      available device threads kernels idle_memory_bytes peak_memory_bytes";

const COMMANDS: &str = "demo,train,sweep,predict,evaluate,calibrate,apply,conformal,compare,export,\
                        bench,data list,data fetch,completions,doctor";

struct Snapshots {
    file: PathBuf,
    sandbox: Sandbox,
    found: Vec<(String, Value, Tolerance)>,
}

impl Snapshots {
    fn new(name: &str, sandbox: Sandbox) -> Self {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/released");
        Self {
            file: folder.join(format!("{name}.json")),
            sandbox,
            found: Vec::new(),
        }
    }

    fn run(&self, arguments: &str) -> Outcome {
        let binary = std::env::var("VWCI_RECORD_FROM");
        let mut command = Command::new(binary.as_deref().unwrap_or(env!("CARGO_BIN_EXE_vwci")));
        command
            .args(arguments.split_whitespace())
            .current_dir(self.sandbox.path(""))
            .env("VWCI_DATA_DIR", self.sandbox.path("data"));
        Outcome::from(command.output().unwrap()).succeeds()
    }

    fn json(&mut self, arguments: &str, tolerance: Tolerance) {
        let value = self.run(&format!("{arguments} --json --threads 1 --device cpu"));
        self.found.push((arguments.into(), value.json(), tolerance));
    }

    fn file(&mut self, name: &str, tolerance: Tolerance) {
        let text = self.sandbox.text(name);
        let value = match name.ends_with(".toml") {
            true => toml::from_str(&text).unwrap(),
            false => serde_json::from_str(&text).unwrap(),
        };
        self.found.push((name.into(), value, tolerance));
    }

    fn check(mut self) {
        if std::env::var_os("VWCI_RECORD_FROM").is_some() {
            let lines = self.found.iter_mut().map(|(name, value, tolerance)| {
                mask(value, *tolerance);
                format!("{}: {value}", json!(name))
            });
            let lines = Vec::from_iter(lines).join(",\n");
            std::fs::write(&self.file, format!("{{\n{lines}\n}}\n")).unwrap();
        }
        let released: Map<String, Value> =
            serde_json::from_slice(&std::fs::read(&self.file).unwrap()).unwrap();
        assert_eq!(released.len(), self.found.len());
        let mut faults = Vec::new();
        for (name, value, tolerance) in &self.found {
            let at = format!("`{name}` ");
            let mut promised = released[name].clone();
            mask(&mut promised, *tolerance);
            faults.extend(breaks(&at, &promised, value, *tolerance));
        }
        assert!(faults.is_empty(), "{}", faults.join("\n"));
    }
}

/// Replaces what is not promised by `"*"`.
fn mask(value: &mut Value, tolerance: Tolerance) {
    match value {
        Value::Object(object) => {
            for (key, value) in object {
                // The verdict spells rounded figures, which no tolerance reaches.
                let is_rounded = key == "verdict" && tolerance.0 > EXACT.0;
                match is_rounded || MASKED.split(' ').any(|masked| masked == key) {
                    true => *value = json!("*"),
                    false => mask(value, tolerance),
                }
            }
        }
        Value::Array(items) if tolerance.0.is_infinite() => {
            items.truncate(1);
            items.iter_mut().for_each(|item| mask(item, tolerance));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| mask(item, tolerance)),
        _ if tolerance.0.is_infinite() => *value = json!("*"),
        _ => {}
    }
}

/// Each place where `found` lacks or changes something in `released`.
fn breaks(at: &str, released: &Value, found: &Value, tolerance: Tolerance) -> Vec<String> {
    let inside = |place: String, released, found: Option<&Value>| match found {
        Some(found) => breaks(&place, released, found, tolerance),
        None => vec![format!("{place} is gone")],
    };
    let is_kept = match (released, found) {
        (Value::Object(keys), Value::Object(_)) => {
            let each = |(key, value)| inside(format!("{at}/{key}"), value, found.get(key));
            return keys.iter().flat_map(each).collect();
        }
        (Value::Array(old), Value::Array(new))
            if old.len() == new.len() || tolerance.0.is_infinite() =>
        {
            let each = |(index, value)| inside(format!("{at}/{index}"), value, new.get(index));
            return old.iter().enumerate().flat_map(each).collect();
        }
        (Value::Number(old), Value::Number(new)) if old.is_f64() && new.is_f64() => {
            let (old, new) = (old.as_f64().unwrap(), new.as_f64().unwrap());
            (new - old).abs() <= tolerance.0 * (1.0 + old.abs())
        }
        _ => released == "*" || released == found,
    };
    Vec::from_iter((!is_kept).then(|| format!("{at} was {released}, and is {found}")))
}

#[test]
fn additions_pass_but_losses_and_changes_do_not() {
    let released = json!({"a": [1.0, 2], "b": null, "seconds": "*"});
    let count = |found| breaks("", &released, &found, EXACT).len();
    let more = json!({"a": [1.000_000_1, 2], "b": null, "seconds": 3, "new": 1});
    assert_eq!(count(more), 0);
    assert_eq!(count(json!({"a": [1.001, 3]})), 4);
    assert_eq!(count(json!({"a": [1.0, 2, 3], "b": 0, "seconds": 3})), 2);
}

/// Each flag in a help text, with its default where that is a value and not a sentence.
fn flags(help: &str) -> Value {
    let mut flags = Map::new();
    let mut last = String::new();
    for line in help.lines().take_while(|line| *line != "Examples:") {
        let words = line.trim_start();
        if words.starts_with('-') && line.len() - words.len() <= 6 {
            let name = words.split([' ', '[']).find(|word| word.starts_with("--"));
            last = name.unwrap().to_owned();
            flags.insert(last.clone(), json!({}));
        }
        let default = (line.split("[default: ").nth(1)).and_then(|rest| rest.split(']').next());
        if let Some(default) = default.filter(|default| !default.contains(' '))
            // The rule for α is chosen by measurement. Runs store theirs, and the cases below name it.
            && last != "--alpha"
            && let Some(flag) = flags.get_mut(&last)
        {
            flag["default"] = json!(default);
        }
    }
    flags.into()
}

#[test]
fn flags_and_their_defaults() {
    let mut snapshots = Snapshots::new("flags", Sandbox::new());
    for command in COMMANDS.split(',') {
        let help = snapshots.run(&format!("{command} --help")).stdout;
        snapshots.found.push((command.into(), flags(&help), EXACT));
    }
    snapshots.check();
}

/// Logits of three classes that favour the label by `skill`, from a fixed sequence.
fn logits(skill: f64, step: usize) -> String {
    let mut text = String::from("cat,dog,fox,label\n");
    for row in 0..120usize {
        let label = row % 3;
        for class in 0..3 {
            let noise = ((row * 3 + class).pow(2) * step % 1009) as f64 / 100.0;
            text += &format!("{:.2},", noise + skill * f64::from(class == label));
        }
        text += ["cat\n", "dog\n", "fox\n"][label];
    }
    text
}

#[test]
fn figures_of_files() {
    let sandbox = crate::evaluate::sandbox();
    sandbox.write("a.csv", logits(4.0, 37));
    sandbox.write("b.csv", logits(6.0, 101));
    sandbox.write("new.csv", "cat,dog,fox\n1,2,3.5\n0.5,0,0.25\n4,1,-1\n");
    let mut snapshots = Snapshots::new("files", sandbox);
    for arguments in [
        "evaluate --logits a.csv",
        "evaluate --logits a.csv --bins 4 --top-k 2 --max-error 20% --ood new.csv --seed 3 --resamples 50 --level 90%",
        "evaluate --probabilities bold.csv --bins 4 --positive-class-ece --quick",
        "evaluate --confidences top.csv --bins 4",
        "calibrate --logits a.csv --out t.json",
        "calibrate --logits a.csv --method auto --folds 3 --penalty 2 --seed 1",
        "calibrate --logits a.csv --method isotonic --out i.json",
        "calibrate --confidences top.csv",
        "evaluate --logits b.csv --bins 4 --calibrator t.json --ood new.csv --quick",
        "apply --logits new.csv --calibrator i.json --out p.csv",
        "conformal --logits a.csv --out c.json",
        "conformal --logits a.csv --coverage 99.9%",
        "conformal --logits a.csv --method raps --coverage 80% --rank-penalty 0.2 --allow-empty",
        "compare --logits a.csv --logits b.csv --confidences top.csv",
    ] {
        // APS and RAPS draw from the bits of a row's probabilities, which another `exp` may change.
        let is_drawn = arguments.contains("raps");
        // `auto` promises the best calibrator that it knows, not a particular one.
        let is_chosen =
            arguments.contains("auto") || arguments == "calibrate --confidences top.csv";
        snapshots.json(arguments, if is_drawn || is_chosen { KEYS } else { EXACT });
    }
    for name in ["t.json", "i.json", "c.json"] {
        snapshots.file(name, EXACT);
    }
    snapshots.check();
}

#[test]
fn figures_of_a_stored_run() {
    let mut snapshots = Snapshots::new("run", stored_run());
    for arguments in [
        "evaluate run --bins 4",
        "evaluate run --bins 2 --quick --split validation",
        "evaluate run --bins 2 --quick --passes 3 --seed 1",
        "evaluate run --bins 2 --quick --corruptions contrast",
        "calibrate run --out t.json",
        "calibrate run --passes 2 --bins 2",
        "conformal run --out c.json",
        "compare run --logits run/test-logits.npy --labels run/test-labels.npy --resamples 20",
        "predict run images/000.png images/001.png --calibrator t.json --conformal c.json --passes 3",
        "predict run images/002.png --abstain-below 100% --out found.csv",
        "export run --onnx run.onnx --temperature 2",
    ] {
        snapshots.json(arguments, NETWORK);
    }
    // These take signs and ranks of f32 values, which flip.
    let flipping = "evaluate run --quick --passes 2 --fgsm 2 --unfamiliar noise";
    snapshots.json(flipping, KEYS);
    snapshots.file("t.json", NETWORK);
    snapshots.check();
}

#[test]
fn training_and_the_other_commands() {
    let sandbox = Sandbox::new();
    sandbox.write("tiny.toml", TINY_RECIPE);
    // A low rate keeps rounding errors from growing.
    let steady = format!("{TINY_RECIPE}model = 'wrn16-8'\nlr = 0.002\n");
    sandbox.write("steady.toml", &steady);
    let grid = "loss = 'vwci'\nalpha = 'normalized'\npasses = 2\nseed = [1, 2]";
    sandbox.write("grid.toml", steady + grid);
    let mut snapshots = Snapshots::new("training", sandbox);
    for (name, flags) in [
        ("ce", "--loss ce --val-fraction 0.25"),
        ("ci", "--loss ci --seed 2"),
        ("vwci", "--loss vwci --alpha normalized"),
    ] {
        let arguments = format!("train --config steady.toml {flags} --out {name}");
        snapshots.json(&arguments, NETWORK);
        snapshots.file(&format!("{name}/run.toml"), EXACT);
    }
    for (arguments, tolerance) in [
        ("sweep grid.toml --out grid --dry-run", KEYS),
        ("sweep grid.toml --out grid", NETWORK),
        ("demo --config tiny.toml --out demo", KEYS),
        (
            "bench --model vgg16 --width 0.05 --batch 2 --steps 1 --untimed 0",
            EXACT,
        ),
        ("data list", EXACT),
        ("data fetch sample", EXACT),
        ("completions bash", EXACT),
        ("doctor --list", KEYS),
    ] {
        snapshots.json(arguments, tolerance);
    }
    snapshots.check();
}
