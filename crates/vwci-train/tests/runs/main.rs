//! Whole runs of tiny networks on the embedded sample.

mod alpha;
mod folding;
mod pretrained;
mod sets;
mod trainer;

use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use candle_core::{Device, Tensor};
use tempfile::TempDir;
use vwci_data::{Batcher, DataDir, Source};
use vwci_models::{Network, Spec, Stem};
use vwci_train::{Error, Event, Recipe, RunFolder, Training};

/// Five steps to an epoch.
const TINY: &str = "loss = 'vwci'\ntrain-size = 80\ntest-size = 40\nimage-size = 16\nwidth = 0.05\nbatch = 16\nepochs = 2";

fn training(changes: &str, folder: impl AsRef<Path>) -> Training {
    let recipe = Recipe::from_toml(changes)
        .unwrap()
        .or(Recipe::from_toml(TINY).unwrap());
    Training::new(recipe.check().unwrap(), folder.as_ref())
}

fn stop_after(training: &Training, step: usize) {
    let outcome = training.run_with(|event| match event {
        Event::Step { steps_done, .. } if steps_done == step => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    assert!(
        matches!(outcome, Err(Error::Stopped { steps_done, .. }) if steps_done == step),
        "{outcome:?}"
    );
}

fn weights(run: &RunFolder) -> Vec<u8> {
    fs::read(run.path().join("model.safetensors")).unwrap()
}

/// NaN if either holds one, or an infinity.
fn largest_gap(a: &Tensor, b: &Tensor) -> f32 {
    let gaps: Vec<f32> = (a - b).unwrap().flatten_all().unwrap().to_vec1().unwrap();
    gaps.into_iter()
        .map(f32::abs)
        .max_by(f32::total_cmp)
        .unwrap()
}

fn edit(path: PathBuf, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(&path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

fn replace(bytes: &mut [u8], old: &str, new: &str) {
    let at = bytes
        .windows(old.len())
        .position(|window| window == old.as_bytes());
    bytes[at.unwrap()..][..new.len()].copy_from_slice(new.as_bytes());
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T, impl std::error::Error>, want: &str) {
    let error = outcome.unwrap_err().to_string();
    assert!(
        error.contains(want) && !error.contains('\n'),
        "no {want:?} in {error:?}"
    );
}

#[test]
fn every_loss_learns() {
    let own = ["ce", "ci", "vwci", "vwci-plus", "iw"];
    let rivals = [
        "label-smoothing",
        "margin-smoothing",
        "focal",
        "focal-adaptive",
        "confidence-penalty",
    ];
    for loss in own.into_iter().chain(rivals) {
        let folder = TempDir::new().unwrap();
        let recipe = "model = 'wrn16-8'\nwidth = 0.0625\nimage-size = 8\ncrop-padding = 0\ntrain-size = 400\ntest-size = 200\nepochs = 4";
        let run = training(&format!("{recipe}\nloss = '{loss}'"), &folder)
            .run()
            .unwrap();
        // Chance is 0.1, with an NLL of ln 10 = 2.3.
        let test = &run.metrics().test;
        assert!(
            test.accuracy > 0.4 && test.nll.unwrap() < 1.7,
            "{loss}: {test:?}"
        );
        assert_eq!(
            &run.test_predictions().unwrap().summary(test.bins).unwrap(),
            test
        );
    }
}

#[test]
fn a_resumed_run_has_the_bytes_of_one_left_alone() {
    let everything = "loss = 'vwci-plus'\ndropout = 0.1\ndepth-draws = 'example'\ndrop-connect = 0.1\n\
                      input-noise = 0.1\nheads = 3\naverage = 0.7\nrepeats = 2\naugment-passes = true";
    let plain = ["resnet34", "vgg16", "wrn16-8", "densenet40-12"].map(|model| (model, ""));
    for (model, more) in plain
        .into_iter()
        .chain([("resnet18", everything), ("vgg16", "mixup = 0.4")])
    {
        let folder = TempDir::new().unwrap();
        let recipe =
            format!("model = '{model}'\npasses = 2\nimage-size = 8\nval-fraction = 0.1\n{more}");
        let whole = training(&recipe, folder.path().join("whole"))
            .run()
            .unwrap();
        let broken = training(&recipe, folder.path().join("broken"));
        // Within an epoch, at its end, and with only the evaluation left.
        for step in [2, 5, 10] {
            stop_after(&broken, step);
        }
        let broken = broken.run().unwrap();
        assert!(weights(&whole) == weights(&broken), "{model}");
        assert_eq!(whole.metrics().validation, broken.metrics().validation);
        let [whole, broken] = [whole, broken].map(|run| {
            let history = fs::read_to_string(run.path().join("history.csv")).unwrap();
            let before_seconds = |line: &str| line.split(',').take(5).collect::<Vec<_>>().join(",");
            history.lines().map(before_seconds).collect::<Vec<_>>()
        });
        assert_eq!(whole, broken);
    }
}

#[test]
fn every_setting_changes_the_weights() {
    let folder = TempDir::new().unwrap();
    let mut seen = Vec::new();
    for change in [
        "",
        "seed = 1",
        "lr = 0.05",
        "momentum = 0.5",
        "nesterov = false",
        "weight-decay = 0",
        "warmup = 0.5",
        "schedule = 'step'",
        "schedule = 'step'\ngamma = 0.5",
        "schedule = 'step'\nmilestones = [1]",
        "flip = false",
        "crop-padding = 0",
        "noise = 0.2",
        "passes = 2",
        "alpha = 'raw'",
        "model = 'resnet18'",
        "model = 'resnet18'\nmasks-from = 'last-stage'",
        "model = 'resnet18'\nmasks-from = 'start'",
        "loss = 'iw'",
        "loss = 'ce'",
        "loss = 'ce'\npasses = 5",
        "loss = 'ci'",
        "loss = 'ci'\nbeta = 1",
        "loss = 'vwci-plus'",
        "loss = 'vwci-plus'\nsharpness = 1",
        "loss = 'vwci-plus'\nrepeats = 2",
        "loss = 'vwci-plus'\nmix = false",
        "loss = 'vwci-plus'\ndistortion = 0.5",
        "loss = 'vwci-plus'\naverage = 0",
    ] {
        let run = training(change, folder.path().join(seen.len().to_string())).run();
        let weights = weights(&run.unwrap());
        assert!(!seen.contains(&weights), "{change}");
        seen.push(weights);
    }
}

#[test]
fn init_starts_from_the_stored_weights() {
    let folder = TempDir::new().unwrap();
    let first = training("", folder.path().join("first")).run().unwrap();
    let parameters = |run: &RunFolder| {
        run.network()
            .unwrap()
            .parameters()
            .to_vec1::<f32>()
            .unwrap()
    };
    for (name, init) in [
        ("run", first.path().to_owned()),
        ("file", first.path().join("model.safetensors")),
    ] {
        let recipe = format!("init = '{}'\nlr = 1e-12\nseed = 9", init.display());
        let second = training(&recipe, folder.path().join(name)).run().unwrap();
        let pairs = parameters(&first).into_iter().zip(parameters(&second));
        assert!(
            pairs.into_iter().all(|(a, b)| (a - b).abs() < 1e-6),
            "{name}"
        );
    }
}

#[test]
fn a_run_for_other_classes_lends_all_but_its_head() {
    let folder = TempDir::new().unwrap();
    let first = training("", folder.path().join("first")).run().unwrap();
    let recipe = format!(
        "init = '{}'\nlr = 1e-12\nclasses = 3",
        first.path().display()
    );
    let second = training(&recipe, folder.path().join("second"))
        .run()
        .unwrap();
    assert_eq!(second.preprocessing(), first.preprocessing());
    let [first, second] = [first, second].map(|run| run.network().unwrap().tensors().unwrap());
    assert_eq!(second["classifier.bias"].dims(), [3]);
    assert!(largest_gap(&first["hidden.weight"], &second["hidden.weight"]) < 1e-6);
}

#[test]
fn torchvisions_weights_are_fine_tuned_with_their_early_stages_kept() {
    let folder = TempDir::new().unwrap();
    let spec = Spec::new("resnet18".parse().unwrap(), 1000);
    let source = Network::new(&spec.width(0.125).stem(Stem::ImageNet), 5, &Device::Cpu).unwrap();
    let source = source.tensors().unwrap();
    let theirs = source.iter().map(|(name, tensor)| {
        let mut name = name.clone();
        for (ours, theirs) in [
            ("stem.conv", "conv1"),
            ("stem.norm", "bn1"),
            ("shortcut.conv", "downsample.0"),
            ("shortcut.norm", "downsample.1"),
            ("norm", "bn"),
            ("classifier", "fc"),
            ("stage0", "layer1"),
            ("stage1", "layer2"),
            ("stage2", "layer3"),
            ("stage3", "layer4"),
        ] {
            name = name.replace(ours, theirs);
        }
        (name, tensor.clone())
    });
    let file = folder.path().join("resnet.safetensors");
    candle_core::safetensors::save(&theirs.collect(), &file).unwrap();

    let recipe = format!("init = '{}'\nfreeze = 2\nwidth = 0.125", file.display());
    let training = training(&recipe, folder.path().join("run"));
    stop_after(&training, 3);
    let run = training.run().unwrap();
    assert_eq!(recipe_of(&run).model.as_deref(), Some("resnet18"));
    // The sample is grey: (0.485 + 0.456 + 0.406) / 3.
    assert!((run.preprocessing().normalization.mean[0] - 0.449).abs() < 1e-6);
    for (name, tensor) in run.network().unwrap().tensors().unwrap() {
        let gap = match name.as_str() {
            "classifier.weight" | "classifier.bias" => continue,
            "stem.conv.weight" => largest_gap(&tensor, &source[&name].sum_keepdim(1).unwrap()),
            _ => largest_gap(&tensor, &source[&name]),
        };
        let frozen = ["stem", "stage0", "stage1"]
            .iter()
            .any(|part| name.starts_with(part));
        assert_eq!(gap == 0.0, frozen, "{name}");
    }
}

#[test]
fn a_diverged_run_leaves_a_finite_checkpoint() {
    let folder = TempDir::new().unwrap();
    // The rate rises slowly, so the first epochs are saved.
    let recipe = "lr = 1e4\nwarmup = 0.99\nepochs = 2000\nloss = 'ce'\nweight-decay = 0.01";
    let outcome = training(recipe, folder.path().join("first")).run();
    assert!(
        matches!(outcome, Err(Error::Diverged { epoch: 2.., .. })),
        "{outcome:?}"
    );
    let checkpoint = folder.path().join("first/checkpoint.safetensors");
    for (name, tensor) in candle_core::safetensors::load(&checkpoint, &Device::Cpu).unwrap() {
        assert!(largest_gap(&tensor, &tensor) == 0.0, "{name} is not finite");
    }
}

#[test]
fn a_folder_in_use_is_refused() {
    let folder = TempDir::new().unwrap();
    let training = training("", &folder);
    let mut second = None;
    let first = training.run_with(|event| {
        if matches!(event, Event::Started { .. }) {
            second = Some(training.run());
        }
        ControlFlow::Continue(())
    });
    first.unwrap();
    assert_refused(second.unwrap(), "in use by another process");
}

#[test]
fn an_unfinished_folder_keeps_out_other_runs_and_damage() {
    let folder = TempDir::new().unwrap();
    let same = training("", &folder);
    stop_after(&same, 3);
    assert_refused(RunFolder::open(&folder), "unfinished");
    assert_refused(
        training("seed = 4\nclasses = 5", &folder).run(),
        "classes is the default there, not 5; seed is 0 there, not 4",
    );

    let checkpoint = folder.path().join("checkpoint.safetensors");
    edit(checkpoint.clone(), |bytes| {
        replace(bytes, r#"steps_done\\\":3"#, r#"steps_done\\\":4"#)
    });
    assert_refused(same.run(), "checkpoint.safetensors is damaged");
    assert!(checkpoint.exists());
    edit(folder.path().join("run.toml"), |bytes| {
        replace(bytes, "test-rows = 40", "test-rows = 41")
    });
    assert_refused(same.run(), "the images of sample have changed");
}

#[test]
fn a_strangers_files_are_left_alone() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("model.safetensors"), "mine").unwrap();
    assert_refused(training("", &folder).run(), "model.safetensors exists");
    assert_refused(RunFolder::open(&folder), "not a run folder");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn damaged_and_newer_files_are_refused_by_name() {
    let folder = TempDir::new().unwrap();
    let training = training("", &folder);
    training.run().unwrap();
    let check = |file: &str, damage: &dyn Fn(&mut Vec<u8>), want: &str| {
        let path = folder.path().join(file);
        let whole = fs::read(&path).unwrap();
        edit(path.clone(), damage);
        assert_refused(training.run(), &format!("{file} {want}"));
        fs::write(path, whole).unwrap();
    };
    for file in [
        "run.toml",
        "metrics.json",
        "model.safetensors",
        "test-logits.npy",
        "test-labels.npy",
    ] {
        check(file, &|bytes| bytes.truncate(bytes.len() / 2), "is damaged");
        check(file, &|bytes| bytes.clear(), "is damaged");
    }
    check(
        "model.safetensors",
        &|bytes| *bytes.last_mut().unwrap() ^= 1,
        "is damaged",
    );
    for (file, key) in [
        ("run.toml", "format = "),
        ("metrics.json", "\"format\": "),
        ("model.safetensors", r#"format\":"#),
    ] {
        let newer = |bytes: &mut Vec<u8>| replace(bytes, &format!("{key}1"), &format!("{key}2"));
        check(file, &newer, "has format 2");
    }
    training.run().unwrap();
}

/// The folder was written by release 0.1.0. Never regenerate it: add another for a new format.
#[test]
fn a_stored_format_1_run_still_predicts_what_it_did() {
    let run = RunFolder::open(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../tests/stored/network-1"
    ))
    .unwrap();
    let stored = run.test_predictions().unwrap();
    assert!((stored.summary(15).unwrap().ece - run.metrics().test.ece).abs() < 1e-12);
    assert_eq!(run.validation_predictions().unwrap().unwrap().rows(), 100);

    let preprocessing = run.preprocessing();
    let test = Source::Sample.load(&DataDir::new("unused")).unwrap().test;
    let test = test.stratified(stored.rows()).unwrap();
    let test = test
        .resize(preprocessing.height, preprocessing.width)
        .unwrap();
    let batcher = Batcher::new(&test, &preprocessing.normalization).unwrap();
    let batch = batcher
        .batch(&(0..test.len()).collect::<Vec<_>>(), 0)
        .unwrap();
    let images = Tensor::from_slice(&batch.pixels, &batch.dims(), &Device::Cpu).unwrap();
    let network = run.network().unwrap();
    let logits = network
        .predictor()
        .unwrap()
        .logits(&images.permute((0, 3, 1, 2)).unwrap());
    let want = Tensor::read_npy(run.path().join("test-logits.npy")).unwrap();
    let gaps = (logits.unwrap() - want).unwrap().flatten_all().unwrap();
    // Other kernels round differently.
    assert!(
        gaps.to_vec1::<f32>()
            .unwrap()
            .iter()
            .all(|gap| gap.abs() < 1e-3)
    );
}

#[test]
fn figures_that_are_read_late_survive_a_stop_and_other_kernels_can_resume() {
    use vwci_models::Path::Portable;
    let folders = [(); 3].map(|()| TempDir::new().unwrap());
    let [whole, stopped, moved] = folders
        .each_ref()
        .map(|folder| training("lr = 1e-4", folder));
    let history = |run: RunFolder| -> Vec<f64> {
        let text = fs::read_to_string(run.path().join("history.csv")).unwrap();
        let losses = text
            .lines()
            .skip(1)
            .map(|line| line.split(',').nth(2).unwrap());
        losses.map(|loss| loss.parse().unwrap()).collect()
    };
    let expected = history(whole.kernels(Portable).run().unwrap());
    // The portable kernels have read only the first of these three steps when they are stopped.
    let stopped = stopped.kernels(Portable);
    stop_after(&stopped, 3);
    assert_eq!(history(stopped.run().unwrap()), expected);

    stop_after(&moved.clone().kernels(Portable), 3);
    let found = history(moved.run().unwrap());
    assert_eq!(found.len(), 2);
    assert!(
        found
            .iter()
            .zip(&expected)
            .all(|(a, b)| (a - b).abs() < 1e-2 * b)
    );
}

fn recipe_of(run: &RunFolder) -> Recipe {
    Recipe::stored(run.manifest(), run.path()).unwrap()
}
