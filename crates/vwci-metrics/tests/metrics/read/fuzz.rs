//! Seeded mutations of every saved file: each must be read, or refused in one line.
//!
//! `VWCI_FUZZ_ROUNDS` sets the mutations for each file, and `VWCI_FUZZ_SEED` picks others.

use std::fs;
use std::panic::catch_unwind;
use std::path::Path;

use fastrand::Rng;
use vwci_metrics::ScoreKind;
use vwci_metrics::read::Reader;

use super::{Folder, fixture, fixtures, with_key};

const TEXTS: [&str; 5] = [
    "true_label,pred_label,confidence\n0,0,0.75\n1,0,0.5\n2,2,1\n1,1,0.5\n",
    "label;pred;conf\ncat;cat;0,75\nDog;cat;0,5\n-100;dog;1\n",
    "Title\n\n# note\n\"p_a\"\t\"p_b\"\t\"y\"\n\"1\"\t0.5\t0.5\t\"a\"\n\"2\"\t1\t0\t\"b\"\n",
    "0\n0,75\n1\n0,5\n0,25\n",
    "spam,label\n0.75,spam\n0.5,ham\n",
];

/// Pieces that mean something to one of the parsers, between bars.
const TOKENS: &[u8] = b",|;|\t| |\n|\r|\"|#|# |\0|-|.|*|0|1|-100|nan|inf|1e308|true|label|id|p_|[|(|)|'|U|True|\
    4294967296|18446744073709551615|\xff\xff\xff\x7f|\xff\xff\xff\xff|\xff\xfe|\xc3\xa9|\xe2\x88\x92";

fn mutate(rng: &mut Rng, original: &[u8]) -> Vec<u8> {
    let tokens: Vec<&[u8]> = TOKENS.split(|&byte| byte == b'|').collect();
    let mut bytes = original.to_vec();
    for _ in 0..rng.usize(1..=4) {
        let at = rng.usize(..=bytes.len());
        let until = |length: usize| (at + length).min(bytes.len());
        let token = tokens[rng.usize(..tokens.len())];
        let (end, new) = match rng.u8(..10) {
            0 => (until(rng.usize(1..20)), Vec::new()),
            1 => (at, bytes[at..until(rng.usize(1..40))].to_vec()),
            2 | 3 => (until(rng.usize(..4)), token.to_vec()),
            // The rest keep the length, which binary formats check before anything else.
            4 | 5 => (until(token.len()), token.to_vec()),
            6 | 7 => (until(1), vec![rng.u8(..)]),
            _ => (
                until(1),
                vec![bytes.get(at).unwrap_or(&0) ^ (1 << rng.u8(..8))],
            ),
        };
        bytes.splice(at..end, new);
    }
    bytes
}

/// Reads the file in one of the ways that it can be given, and says whether it was accepted.
fn read(path: &Path, choice: usize) -> bool {
    let reader = Reader::new().ignore_label([None, Some(-100), Some(1)][choice % 3]);
    let kind = [ScoreKind::Logits, ScoreKind::Probabilities][choice / 3 % 2];
    let result = match choice / 6 % 7 {
        0 | 1 => reader.predictions(kind, path, None).map(drop),
        2 => reader
            .predictions(kind, path, Some(&fixture("labels/u8.npy")))
            .map(drop),
        3 => reader
            .predictions(kind, fixture("scores/pandas.csv"), Some(path))
            .map(drop),
        4 => reader
            .predictions(kind, with_key(path, "*"), None)
            .map(drop),
        5 => reader.scores(kind, path).map(drop),
        _ => reader.confidences(path).map(drop),
    };
    if let Err(error) = &result {
        assert!(!error.to_string().contains(char::is_control), "{error:?}");
    }
    result.is_ok()
}

#[test]
fn mutated_files_are_read_or_refused_in_one_line() {
    let setting =
        |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let rounds = setting("VWCI_FUZZ_ROUNDS", 200);
    let mut rng = Rng::with_seed(setting("VWCI_FUZZ_SEED", 0));
    let saved = ["whole", "scores", "labels", "refused"]
        .into_iter()
        .flat_map(fixtures)
        .map(|path| fs::read(path).unwrap());
    let originals: Vec<Vec<u8>> = saved.chain(TEXTS.map(Vec::from)).collect();
    let folder = Folder::new();
    let mut accepted = 0;
    for original in &originals {
        for _ in 0..rounds {
            let bytes = mutate(&mut rng, original);
            let choice = rng.usize(..);
            let path = folder.write("input", &bytes);
            let outcome = catch_unwind(|| read(&path, choice));
            accepted +=
                u64::from(outcome.unwrap_or_else(|_| {
                    panic!("choice {choice} on b\"{}\"", bytes.escape_ascii())
                }));
        }
    }
    let tried = rounds * originals.len() as u64;
    println!("accepted {accepted} of {tried}");
    assert!(
        accepted * 50 > tried,
        "too few mutations get past the first checks"
    );
}
