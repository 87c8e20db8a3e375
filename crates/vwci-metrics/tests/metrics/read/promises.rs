//! Promises on real predictions, over random splits. They print what they measure.

use std::path::PathBuf;

use fastrand::Rng;
use vwci_metrics::read::Reader;
use vwci_metrics::{
    Calibrator, ConformalMethod, ConformalPlan, Method, Predictions, RulePlan, ScoreKind, Shift,
};

const SPLITS: usize = 500;
/// Three standard deviations of the share of 500 splits that break a promise at a level of 90%.
const NOISE: f64 = 0.04;

fn real_sets() -> Vec<(&'static str, Predictions)> {
    let folder = PathBuf::from(std::env::var_os("VWCI_PREDICTIONS_DIR").unwrap());
    let read = |kind, scores: String, labels: Option<String>| {
        let labels = labels.map(|labels| folder.join(labels));
        Reader::new()
            .predictions(kind, folder.join(scores), labels.as_deref())
            .unwrap()
            .value
    };
    let pair = |name, kind, word| {
        (
            name,
            read(
                kind,
                format!("{name}.{word}.npy"),
                Some(format!("{name}.labels.npy")),
            ),
        )
    };
    let logits = [
        "agnews_gpt2",
        "cifar100_vgg19_bn",
        "cifar10_resnet-20",
        "pneumoniamnist_resnet50",
    ];
    let mut sets = Vec::from(logits.map(|name| pair(name, ScoreKind::Logits, "logits")));
    let top = Reader::new()
        .confidences(folder.join("cifar10_resnet-110.csv"))
        .unwrap()
        .value;
    sets.extend([
        pair("imdb", ScoreKind::Probabilities, "probabilities"),
        (
            "cifar10_wrn-16-4",
            read(
                ScoreKind::Probabilities,
                "cifar10_wrn-16-4.npz:predictions".into(),
                Some("cifar10_wrn-16-4.npz:ground_truth".into()),
            ),
        ),
        ("cifar10_resnet-110", top),
    ]);
    sets
}

/// Calls `visit` with each set's name and its splits into 300 or 3,000 held-out rows and the unseen rest.
fn each_case(visit: impl Fn(String, &Predictions, &mut dyn Iterator<Item = [Predictions; 2]>)) {
    for (name, all) in real_sets() {
        for size in [300, 3000].into_iter().filter(|&size| size < all.rows()) {
            let mut rng = Rng::with_seed(2026);
            let mut order: Vec<_> = (0..all.rows()).collect();
            let mut splits = (0..SPLITS).map(|_| {
                rng.shuffle(&mut order);
                [&order[..size], &order[size..]]
                    .map(|rows| all.select(rows.iter().copied()).unwrap())
            });
            visit(format!("{name:24} {size:4} rows:"), &all, &mut splits);
        }
    }
}

#[test]
#[ignore = "needs VWCI_PREDICTIONS_DIR"]
fn real_rules_keep_their_promise() {
    each_case(|case, all, splits| {
        let limits = [0.02, 0.05, 0.1, 0.3];
        let mut found = [[0.0; 3]; 4];
        for [held_out, unseen] in splits {
            for (&limit, [on_unseen, on_all, coverage]) in limits.iter().zip(&mut found) {
                let rule = RulePlan::new(limit).fit(&held_out).unwrap();
                let effect = rule.effect(&unseen);
                *on_unseen += f64::from(effect.risk > Some(limit)) / SPLITS as f64;
                *on_all += f64::from(rule.effect(all).risk > Some(limit)) / SPLITS as f64;
                *coverage += effect.coverage / SPLITS as f64;
            }
        }
        for (limit, [on_unseen, on_all, coverage]) in limits.into_iter().zip(found) {
            println!(
                "{case} limit {limit:.2}, answered {coverage:.3}, over it on unseen rows {on_unseen:.3}, on \
                 all {on_all:.3}"
            );
            // The unseen rows are a sample too, so their own noise adds to how often they exceed the limit.
            assert!(on_all <= 0.1 && on_unseen <= 0.1 + NOISE);
        }
    });
}

#[test]
#[ignore = "needs VWCI_PREDICTIONS_DIR"]
fn real_sets_cover_each_class() {
    each_case(|case, all, splits| {
        if !all.has_all_scores() {
            return;
        }
        let plan = ConformalPlan::new(ConformalMethod::Threshold, 0.05)
            .per_class(true)
            .allow_empty(true);
        let mut sums = vec![[0.0; 2]; all.classes()];
        for [held_out, unseen] in splits {
            let sample = unseen.select(0..unseen.rows().min(1000)).unwrap();
            for class in plan.fit(&held_out).unwrap().evaluate(&sample).unwrap().1 {
                sums[class.class][0] += class.summary.coverage;
                sums[class.class][1] += 1.0;
            }
        }
        let lowest = sums
            .iter()
            .map(|[sum, splits]| sum / splits)
            .fold(1.0, f64::min);
        println!("{case} the least covered class has {lowest:.4}");
        assert!(lowest >= 0.945);
    });
}

#[test]
#[ignore = "needs VWCI_PREDICTIONS_DIR"]
fn real_unshifted_rows_raise_few_alarms() {
    each_case(|case, _, splits| {
        let [mut alarms, mut error, mut close, mut inside] = [0.0; 4];
        for [held_out, unseen] in splits {
            let new = unseen.select(0..unseen.rows().min(2000)).unwrap();
            let (estimate, (lower, upper)) = held_out.estimate_accuracy(&new).unwrap();
            let truth = new.summary(1).unwrap().accuracy;
            alarms +=
                f64::from(Shift::between(&held_out, &new, 0).is_significant()) / SPLITS as f64;
            error += (estimate - truth).abs() / SPLITS as f64;
            close += f64::from((estimate - truth).abs() <= 0.03) / SPLITS as f64;
            inside += f64::from((lower..=upper).contains(&truth)) / SPLITS as f64;
        }
        println!(
            "{case} alarms {alarms:.3}, mean error {error:.4}, within 3 points {close:.3}, in the interval {inside:.3}"
        );
        assert!(alarms <= 0.05 && error <= 0.03 && inside >= 0.92);
    });
}

#[test]
#[ignore = "needs VWCI_PREDICTIONS_DIR"]
fn real_rare_positives_are_estimated() {
    let (_, all) = real_sets().into_iter().find(|set| set.0 == "imdb").unwrap();
    let mut order: Vec<_> = (0..all.rows()).collect();
    Rng::with_seed(2026).shuffle(&mut order);
    let (held_out, unseen) = order.split_at(5000);
    let held_out = all.select(held_out.iter().copied()).unwrap();
    let (mut kept, positives): (Vec<usize>, Vec<usize>) = unseen
        .iter()
        .partition(|&&row| all.outcomes()[row].label() == 0);
    kept.extend_from_slice(&positives[..kept.len() / 19]);

    let calibrator = Calibrator::fit(Method::Temperature, &held_out).unwrap();
    let old = calibrator
        .apply(&held_out)
        .unwrap()
        .mean_probabilities()
        .unwrap();
    let rare = calibrator.apply(&all.select(kept).unwrap()).unwrap();
    let prior = rare.estimate_prior(&old).unwrap();
    let [before, after] = [rare.clone(), rare.with_prior(&old, &prior).unwrap()]
        .map(|rows| rows.summary(1).unwrap().accuracy);
    println!(
        "imdb with 5% positives: estimated {:.4}, accuracy from {before:.4} to {after:.4}",
        prior[1]
    );
    assert!((prior[1] - 0.05).abs() <= 0.01 && before < 0.9 && after >= 0.96);
}
