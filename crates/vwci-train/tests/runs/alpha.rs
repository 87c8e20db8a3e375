//! The rules for α: steering, and stored runs under another default.

use super::*;

/// Holds out 50 rows, and steers after the 16th and the 32nd of its 45 steps.
const SMALL: &str = "train-size = 500\nimage-size = 8\nbatch = 50\nepochs = 5";

/// Learns its rows by heart, in 360 steps.
const MEMORISING: &str = "train-size = 500\nimage-size = 8\nbatch = 50\nepochs = 40\nmodel = 'wrn16-8'\n\
                          width = 0.125\ncrop-padding = 0\nflip = false";

/// The rows that are trained on and steered by.
fn rows_of(training: &Training) -> (RunFolder, [Option<usize>; 2]) {
    let mut rows = [None; 2];
    let run = training.run_with(|event| {
        match event {
            Event::Started { train_rows, .. } => rows[0] = Some(train_rows),
            Event::Steering { held_out, .. } => rows[1] = Some(held_out),
            _ => {}
        }
        ControlFlow::Continue(())
    });
    (run.unwrap(), rows)
}

#[test]
fn a_steered_run_holds_out_a_tenth_and_resumes_with_its_gain() {
    let folder = TempDir::new().unwrap();
    let recipe = format!("{SMALL}\nalpha = 'steered'");
    let (whole, rows) = rows_of(&training(&recipe, folder.path().join("whole")));
    assert_eq!(rows, [Some(450), Some(50)]);
    assert_eq!(whole.metrics().validation, None);

    let broken = training(&recipe, folder.path().join("broken"));
    for step in [15, 16, 20] {
        stop_after(&broken, step);
    }
    let checkpoint = fs::read(folder.path().join("broken/checkpoint.safetensors")).unwrap();
    let header = String::from_utf8_lossy(&checkpoint);
    assert!(header.contains("gain") && !header.contains(r#"gain\":1.0}"#));
    assert!(weights(&broken.run().unwrap()) == weights(&whole));

    let uniform = training(
        &format!("{recipe}\npull = 'uniform'"),
        folder.path().join("uniform"),
    );
    assert!(weights(&uniform.run().unwrap()) != weights(&whole));
}

#[test]
fn with_too_few_rows_to_steer_by_the_rule_is_hellingers() {
    let folder = TempDir::new().unwrap();
    let run = |rule: &str| {
        rows_of(&training(
            &format!("alpha = '{rule}'"),
            folder.path().join(rule),
        ))
    };
    let [(steered, rows), (fixed, fixed_rows)] = ["steered", "hellinger"].map(run);
    assert_eq!([rows, fixed_rows], [[Some(80), Some(0)], [Some(80), None]]);
    assert!(weights(&steered) == weights(&fixed));
}

#[test]
fn a_stored_run_keeps_its_rule_unless_another_is_asked_for() {
    let folder = TempDir::new().unwrap();
    for rule in ["normalized", "raw"] {
        let recipe = format!("{SMALL}\nalpha = '{rule}'");
        let whole = training(&recipe, folder.path().join(rule)).run().unwrap();
        let broken = folder.path().join(format!("{rule}-broken"));
        stop_after(&training(&recipe, &broken), 7);
        // Unfinished, and then finished.
        for _ in 0..2 {
            assert!(weights(&training(SMALL, &broken).run().unwrap()) == weights(&whole));
        }
        let other = training(&format!("{SMALL}\nalpha = 'steered'"), &broken);
        assert_refused(other.run(), &format!("alpha is \"{rule}\" there"));
    }
}

#[test]
fn a_run_that_goes_on_from_another_is_not_steered_by_rows_that_it_knows() {
    let folder = TempDir::new().unwrap();
    for (place, (first, rule, rows)) in [
        ("loss = 'ce'", "hellinger", [Some(500), None]),
        (
            "loss = 'ce'\nval-fraction = 0.2",
            "guided",
            [Some(400), Some(100)],
        ),
        ("loss = 'vwci'", "guided", [Some(450), Some(50)]),
    ]
    .into_iter()
    .enumerate()
    {
        let path = folder.path().join(place.to_string());
        training(&format!("{SMALL}\n{first}"), &path).run().unwrap();
        let recipe = format!("{SMALL}\ninit = '{}'", path.display());
        let (second, found) = rows_of(&training(&recipe, path.with_extension("repaired")));
        assert_eq!(recipe_of(&second).alpha.as_deref(), Some(rule), "{first}");
        assert_eq!(found, rows, "{first}");
    }
}

#[test]
fn a_repair_that_does_harm_ends_as_its_start_with_a_temperature() {
    let folder = TempDir::new().unwrap();
    let recipe = format!("{MEMORISING}\nloss = 'ce'\nval-fraction = 0.2");
    let first = training(&recipe, folder.path().join("first"))
        .run()
        .unwrap();
    // Such decay wipes the weights out.
    let recipe = format!(
        "{MEMORISING}\ninit = '{}'\nweight-decay = 1\nlr = 0.1",
        first.path().display()
    );
    let second = training(&recipe, folder.path().join("second"))
        .run()
        .unwrap();
    let [before, after] = [&first, &second].map(|run| run.metrics().validation.as_ref().unwrap());
    assert_eq!(after.accuracy, before.accuracy);
    assert!(after.nll < before.nll, "{after:?}");
}

#[test]
fn a_guided_run_pulls_once_it_memorises_and_resumes_with_its_teacher() {
    let folder = TempDir::new().unwrap();
    let (whole, rows) = rows_of(&training(MEMORISING, folder.path().join("whole")));
    assert_eq!(rows, [Some(450), Some(50)]);
    let history = fs::read_to_string(whole.path().join("history.csv")).unwrap();
    let alpha = |line: &str| line.split(',').nth(4).unwrap().parse::<f64>().unwrap();
    let alphas: Vec<_> = history.lines().skip(1).map(alpha).collect();
    assert!(alphas[0] == 0.0 && alphas[34] > 0.01, "{alphas:?}");

    let broken = training(MEMORISING, folder.path().join("broken"));
    for step in [5, 16, 320, 347, 360] {
        stop_after(&broken, step);
    }
    assert!(weights(&broken.run().unwrap()) == weights(&whole));
}

#[test]
fn a_run_begun_under_the_former_defaults_resumes_under_its_own_command() {
    let folder = TempDir::new().unwrap();
    let command = format!("{SMALL}\nmodel = 'resnet18'");
    let former = format!("{command}\nalpha = 'steered'\nmasks-from = 'start'\naverage = 0");
    let whole = training(&former, folder.path().join("whole"))
        .run()
        .unwrap();
    let broken = folder.path().join("broken");
    stop_after(&training(&former, &broken), 20);
    assert!(weights(&training(&command, &broken).run().unwrap()) == weights(&whole));
}

#[test]
fn steering_by_rows_that_the_earlier_run_was_trained_on_gets_a_warning() {
    let folder = TempDir::new().unwrap();
    let [plain, steered] = ["ce", "vwci"].map(|loss| {
        let path = folder.path().join(loss);
        training(&format!("loss = '{loss}'"), path).run().unwrap()
    });
    for (earlier, changes, expected) in [
        (&plain, "alpha = 'steered'", true),
        (&plain, "", false),
        (&steered, "alpha = 'steered'", false),
        (&steered, "alpha = 'steered'\ntrain-size = 600", true),
    ] {
        let recipe = format!("init = '{}'\n{changes}", earlier.path().display());
        let settings = Recipe::from_toml(&recipe).unwrap().check().unwrap();
        let warns = settings.warnings().concat().contains("would steer alpha");
        assert_eq!(warns, expected, "{recipe}");
    }
}
