//! Random predictions, saved in random ways, give the right figures or a refusal.

use fastrand::Rng;
use vwci_metrics::ScoreKind;
use vwci_metrics::read::Reader;

use super::Folder;

const NAMES: [&str; 7] = [
    "cat|dog|red fox|émeu|a,b|x;y|猫",
    "0|1|2|3|4|5|6",
    "1|2|3|10|20|-1|100",
    "#|+|=|# x|-|%|*",
    "01|1|001|1.5|1.50|0|1e1",
    "True|False|Unknown|NA|None|yes|no",
    "P-40|P-51|p1|y|index|score|pred",
];
const HEADINGS: [&str; 8] = [
    "*",
    "*",
    "prob_*",
    "*_score",
    ".pred_*",
    "model a: *",
    "p(*)",
    "out[*]",
];

pub fn pick<T: Copy>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())]
}

/// Saves named columns in a random order, with a random separator and line ending.
pub fn save(rng: &mut Rng, mut columns: Vec<(String, Vec<String>)>, rows: &[usize]) -> String {
    rng.shuffle(&mut columns);
    let separator = pick(rng, &[",", ";", "\t", "|"]);
    let ending = pick(rng, &["\n", "\r\n"]);
    let quotes_all = rng.bool();
    let quote = |cell: &String| {
        if quotes_all || cell.contains(separator) {
            format!("\"{cell}\"")
        } else {
            cell.clone()
        }
    };
    let header: Vec<_> = columns.iter().map(|(name, _)| quote(name)).collect();
    let line = |&row: &usize| {
        columns
            .iter()
            .map(|(_, cells)| quote(&cells[row]))
            .collect::<Vec<_>>()
    };
    let lines = [header].into_iter().chain(rows.iter().map(line));
    lines.map(|cells| cells.join(separator) + ending).collect()
}

/// Whether the files were accepted.
fn check(seed: u64, folder: &Folder) -> bool {
    let rng = &mut Rng::with_seed(seed);
    let rows = rng.usize(20..90);
    let mut names: Vec<_> = pick(rng, &NAMES).split('|').collect();
    rng.shuffle(&mut names);
    names.truncate(rng.usize(2..=7));
    let labels: Vec<_> = (0..rows).map(|_| rng.usize(..names.len())).collect();
    let logits: Vec<_> = labels
        .iter()
        .map(|&label| {
            let logit = |class| 4.0 * rng.f64() - 2.0 + if class == label { 1.5 } else { 0.0 };
            (0..names.len()).map(logit).collect::<Vec<_>>()
        })
        .collect();
    let share = |row: usize, class: usize| {
        logits[row][class].exp() / logits[row].iter().map(|z| z.exp()).sum::<f64>()
    };
    let is_right = |&row: &usize| logits[row].iter().all(|&z| z <= logits[row][labels[row]]);
    let accuracy = (0..rows).filter(is_right).count() as f64 / rows as f64;
    let nll = (0..rows)
        .map(|row| -share(row, labels[row]).ln())
        .sum::<f64>()
        / rows as f64;

    let kind = pick(rng, &[ScoreKind::Logits, ScoreKind::Probabilities]);
    let pattern = pick(rng, &HEADINGS);
    let column = |name: &str, cell: &dyn Fn(usize) -> String| {
        (name.to_owned(), (0..rows).map(cell).collect())
    };
    let score = |row: usize, class: usize| {
        if kind == ScoreKind::Logits {
            logits[row][class]
        } else {
            share(row, class)
        }
    };
    let scored = |(class, name): (usize, &&str)| {
        column(&pattern.replace('*', name), &|row| {
            score(row, class).to_string()
        })
    };
    let mut scores: Vec<_> = names.iter().enumerate().map(scored).collect();
    let heading = pick(rng, &["label", "target", "species"]);
    let mut truth = vec![column(heading, &|row| names[labels[row]].to_owned())];
    let mut order: Vec<_> = (0..rows).collect();
    let is_apart = rng.bool();
    if is_apart && rng.u8(..4) == 0 {
        let one_hot = |(class, name)| {
            column(&format!("is_{name}"), &|row| {
                u8::from(labels[row] == class).to_string()
            })
        };
        truth = names.iter().enumerate().map(one_hot).collect();
    }
    let has_ids = rng.bool();
    if has_ids {
        let name = pick(rng, &["id", "file", "ImageId"]);
        let form = pick(rng, &["*", "im*.png", "# *"]);
        let ids = column(name, &|row| form.replace('*', &(row * 7).to_string()));
        truth.extend(is_apart.then(|| ids.clone()));
        scores.push(ids);
    }
    if rng.bool() {
        scores.push(column("fold", &|row| (row % 5).to_string()));
    }
    scores.extend(truth.extract_if(.., |_| !is_apart));
    rng.shuffle(&mut order);
    let scores = save(rng, scores, &order);
    if has_ids {
        rng.shuffle(&mut order);
    }
    let truth = save(rng, truth, &order);
    let labels = is_apart.then(|| folder.write("y.csv", &truth));
    let read = Reader::new().predictions(kind, folder.write("z.csv", &scores), labels.as_deref());
    let Ok(loaded) = read.inspect_err(|error| println!("seed {seed}: {error}")) else {
        return false;
    };
    let found = loaded.value.summary(15).unwrap();
    assert!(
        (found.rows, loaded.value.classes(), found.accuracy) == (rows, names.len(), accuracy)
            && (found.nll.unwrap() - nll).abs() < 1e-9,
        "seed {seed}: {}\n{scores}\n{truth}",
        loaded.reading
    );
    true
}

#[test]
fn saved_predictions_give_the_right_figures_or_a_refusal() {
    let files = std::env::var("VWCI_PROPERTY_FILES").map_or(2000, |count| count.parse().unwrap());
    let folder = Folder::new();
    let accepted = (0..files).filter(|&seed| check(seed, &folder)).count() as u64;
    println!("accepted {accepted} of {files}");
    assert!(
        accepted * 10 > files * 9,
        "refusing is too easy a way to be right"
    );
}
