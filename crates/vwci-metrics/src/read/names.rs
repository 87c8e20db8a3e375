//! How people name columns, arrays and classes.

use std::collections::HashMap;

use vwci_files::table::{normalise, number};

/// Each list of names is one string, split at spaces, in the spelling that [`is_one_of`] compares.
pub(super) const LABELS: &str = "label labels truelabel truelabels trueclass ytrue ytest yval y target targets \
    class groundtruth gt truth actual actuallabel gold goldlabel obs observed labelid classid targetid";
pub(super) const PREDICTED: &str = "predlabel predlabels predictedlabel predictionlabel predclass predictedclass \
    pred preds predict predicted prediction predictions ypred yhat argmax";
pub(super) const CONFIDENCES: &str = "confidence confidences conf maxprob maxprobability";
/// Whole numbers that describe a row.
pub(super) const BOOKKEEPING: &str =
    "index idx row rowindex rownames level0 fold epoch seed split step batch correct iscorrect";
/// Fractions that describe a row. Not `loss`: `win,draw,loss` are classes.
pub(super) const DERIVED: &str =
    "entropy nll sampleweight sampleweights maxlogit maxscore trueprob";
const IDENTIFIERS: &str =
    "id rowid uid uuid key file filename path filepath image imagename imagepath sample";
/// Whom or what a row is from.
pub(super) const FAMILIES: &str =
    "patient subject participant customer household video session study";
/// The words of headings that place a row in a recording or a list, and those that go with them.
const POSITIONS: &str = "start end begin stop onset offset timestamp date datetime frame created index idx number num no";
const BESIDE_POSITIONS: &str =
    "time t s sec secs seconds ms at clip segment window chunk row sample";
pub(super) const SCORES: &str =
    "logit logits prob probs proba probas probability probabilities score scores";

/// Compares without regard to case, spaces or punctuation: `True Label` is `truelabel`.
pub(super) fn is_one_of(name: &str, names: &str) -> bool {
    let plain: String = fold(name).chars().filter(|c| c.is_alphanumeric()).collect();
    names.split(' ').any(|known| known == plain)
}

/// Whether it is a usual heading of true or predicted labels.
pub(super) fn is_class(name: &str) -> bool {
    is_one_of(name, LABELS) || is_one_of(name, PREDICTED)
}

/// Whether it is a heading such as `file`, `image_id` or `PassengerId`.
pub(super) fn is_identifier(name: &str) -> bool {
    let ends_in_id = || {
        words(name)
            .last()
            .is_some_and(|(_, word)| word.eq_ignore_ascii_case("id"))
    };
    (is_one_of(name, IDENTIFIERS) || ends_in_id()) && !is_one_of(name, LABELS)
}

/// Whether it is a heading such as `patient` or `user_id`.
pub(super) fn is_family(name: &str) -> bool {
    let has_ending = has_word(name, "id no number name") && words(name).count() <= 3;
    let is_whose = has_word(name, FAMILIES)
        || has_word(name, "user speaker author person donor lesion case group");
    is_one_of(name, FAMILIES) || (has_ending && is_whose)
}

/// Whether a column with this heading says which row each is, or whose.
pub fn names_rows(heading: &str) -> bool {
    is_identifier(heading) || is_one_of(heading, FAMILIES) || is_one_of(heading, "index idx name")
}

/// The words of a heading such as `start_time` or `frame` that says where a row lies, or 0 for any other.
pub(super) fn position_words(name: &str) -> usize {
    let own = words(name)
        .map(|(_, word)| word)
        .filter(|word| word.contains(char::is_alphanumeric));
    let own: Vec<_> = own.collect();
    let is_telling = own.iter().any(|word| is_one_of(word, POSITIONS));
    let is_known = |word: &&str| is_one_of(word, POSITIONS) || is_one_of(word, BESIDE_POSITIONS);
    if is_telling && own.iter().all(is_known) {
        own.len()
    } else {
        0
    }
}

/// Whether any word of a heading is one of these names.
pub(super) fn has_word(name: &str, names: &str) -> bool {
    words(name).any(|(_, word)| is_one_of(word, names))
}

/// What stays of a name when case, Unicode form and a final full stop are set aside.
pub(super) fn fold(name: &str) -> String {
    normalise(name)
        .to_lowercase()
        .trim_end_matches('.')
        .to_owned()
}

/// [`fold`], and also the same for `2` and `2.0`, or for `red fox`, `red_fox` and R's `red.fox`.
pub(super) fn loosely(name: &str) -> String {
    number(name).map_or_else(
        || fold(name).replace(['.', '_', '-'], " "),
        |n| n.to_string(),
    )
}

pub(super) fn whole_number(text: &str) -> Option<i64> {
    number(text)
        .filter(|&n| n as i64 as f64 == n)
        .map(|n| n as i64)
}

/// Whether no word or number runs across this byte of `name`.
fn is_boundary(name: &str, at: usize) -> bool {
    let pair = |(start, end): (&str, &str)| (start.chars().next_back(), end.chars().next());
    match name.split_at_checked(at).map(pair) {
        Some((Some(a), Some(b))) if a.is_alphanumeric() && b.is_alphanumeric() => {
            a.is_numeric() != b.is_numeric() || (a.is_lowercase() && b.is_uppercase())
        }
        found => found.is_some(),
    }
}

/// The words, numbers and marks of a name, each with its first byte.
fn words(name: &str) -> impl Iterator<Item = (usize, &str)> {
    let ends = (1..=name.len()).filter(|&at| is_boundary(name, at));
    ends.scan(0, |start, end| {
        Some((*start, &name[std::mem::replace(start, end)..end]))
    })
}

/// Splits a heading such as `logit_3`, `p0`, `.pred_cat` or `cat_prob` into what it shares with the
/// other scores, and its class.
pub(super) fn split_score_name(name: &str) -> Option<(String, &str)> {
    let name = name.trim_start_matches('.');
    let is_short =
        |word: &str| ["p", "pred"].contains(&&*word.to_lowercase()) && !name.starts_with("P-");
    let short = || words(name).next().filter(|(_, word)| is_short(word));
    let (start, word) = words(name)
        .find(|(_, word)| is_one_of(word, SCORES))
        .or_else(short)?;
    let (shared, rest) = name.split_at(start + word.len());
    let (shared, class) = match rest.split_at_checked(1) {
        _ if rest.is_empty() => (
            &name[start.saturating_sub(1)..],
            &name[..start.saturating_sub(1)],
        ),
        Some(("_" | "." | " " | ":" | "-", class)) => (shared, class.trim()),
        Some(("(" | "[", class)) => (shared, class.strip_suffix([')', ']'])?),
        _ => (shared, rest),
    };
    (!class.is_empty()).then(|| (shared.to_lowercase(), class))
}

/// The names as they stand, and then without each prefix and suffix that all share, longest first.
fn cuts<'a>(names: &[&'a str]) -> Vec<Vec<&'a str>> {
    // An affix may be glued to a word, as in `probcat`, but never to a number.
    let starts_word = |rest: &str| rest.starts_with(char::is_alphabetic);
    let may_cut = |name: &str, at| is_boundary(name, at) || name.get(at..).is_some_and(starts_word);
    let mut cuts = vec![names.to_vec()];
    let [first, _, ..] = names else { return cuts };
    let shared = |test: &dyn Fn(&str, usize) -> bool| {
        let is_shared = |&length: &usize| {
            names
                .iter()
                .all(|name| length < name.len() && test(name, length))
        };
        (1..first.len().min(200))
            .rev()
            .filter(is_shared)
            .take(16)
            .chain([0])
            .collect::<Vec<_>>()
    };
    let starts =
        shared(&|name, length| may_cut(name, length) && first.starts_with(&name[..length]));
    let ends = shared(&|name, length| {
        may_cut(name, name.len() - length) && first.ends_with(&name[name.len() - length..])
    });
    // The `0.` of `0.1` and `0.2` is no prefix.
    for start in starts.into_iter().filter(|_| number(first).is_none()) {
        let cut = |end| {
            names
                .iter()
                .map(|name| name.get(start..name.len() - end))
                .collect()
        };
        cuts.extend(ends.iter().filter(|&end| start + end > 0).filter_map(cut));
    }
    cuts
}

/// Finds a name among others: exactly, or else loosely. A spelling that two share finds neither.
pub(super) fn finder(names: &[&str]) -> impl Fn(&str) -> Option<usize> + use<> {
    let index = |spell: fn(&str) -> String| {
        let mut places = HashMap::new();
        for (place, name) in names.iter().enumerate() {
            (places.entry(spell(name)).and_modify(|known| *known = None)).or_insert(Some(place));
        }
        places
    };
    let exact = index(str::to_owned);
    let loose = index(loosely);
    move |name| *exact.get(name).or_else(|| loose.get(&loosely(name)))?
}

/// The place of every one of `wanted` among `names`, through any prefix or suffix that either side
/// shares; and the names as they matched.
pub(super) fn match_all<'a>(
    wanted: &[&str],
    names: &[&'a str],
) -> Option<(Vec<usize>, Vec<&'a str>)> {
    let finders: Vec<_> = cuts(names)
        .into_iter()
        .map(|names| (finder(&names), names))
        .collect();
    cuts(wanted).iter().find_map(|wanted| {
        finders.iter().find_map(|(find, names)| {
            let places: Option<_> = wanted.iter().map(|name| find(name)).collect();
            Some((places?, names.clone()))
        })
    })
}
