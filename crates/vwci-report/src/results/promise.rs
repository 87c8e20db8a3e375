//! What can be promised, in plain words.

use vwci_eval::number::{count, counted, percent, spell_share, spell_threshold};
use vwci_eval::{ClassUnderRule, Evaluation, ThresholdResult};
use vwci_metrics::{Promise, RuleEffect};

use super::render::{Render, notes, paragraphs, sentences};
use crate::text::wrap;

/// How many classes a sentence names.
const SHOWN_CLASSES: usize = 8;

impl Render for ThresholdResult {
    fn to_text(&self) -> String {
        let next = match self.promise.threshold {
            Some(_) => "Give the rule to other commands as --rule.".to_owned(),
            None if self.promise.withdrawn => "Fit it on rows like those to come.".to_owned(),
            None => shortfall(self),
        };
        paragraphs([
            wrap(&format!("{} {next}", verdict(self))),
            sentences(&grounds(self)),
            notes(&self.context),
        ])
    }
}

/// Whether a new rule promises anything, in a sentence.
pub(super) fn verdict(result: &ThresholdResult) -> String {
    let promise = &result.promise;
    let noun = result.context.noun();
    if let Some(test) = result.test.filter(|test| test.broken) {
        return format!(
            "{}, so the rule answers nothing.",
            broken(promise, &test, &format!("test {noun}"))
        );
    }
    let coverage = result.test.map_or(promise.coverage, |test| test.coverage);
    promised(promise, coverage, noun)
}

fn promised(promise: &Promise, coverage: f64, noun: &str) -> String {
    let limit = spell_share(promise.max_error);
    let level = spell_share(promise.level);
    if promise.withdrawn {
        return format!(
            "Nothing is promised, since the rule would not hold for the {noun}s to come."
        );
    }
    if promise.threshold.is_none() {
        return format!(
            "Nothing can be promised: {} can't show, with {level} certainty, that at most {limit} of the \
             answers are wrong.",
            evidence(promise, noun)
        );
    }
    let scope = if promise.per_class {
        " that name each class"
    } else {
        ""
    };
    format!(
        "Promised: at most {limit} of the answers{scope} are wrong, and it answers {} of the {noun}s.",
        percent(coverage)
    )
}

fn broken(promise: &Promise, effect: &RuleEffect, noun: &str) -> String {
    let limit = spell_share(promise.max_error);
    if promise.per_class {
        return format!(
            "Broken: on the {noun}s, far over {limit} of the answers that name one class are wrong"
        );
    }
    let risk = percent(effect.risk.unwrap_or_default());
    format!("Broken: on the {noun}s, {risk} of the answers are wrong, where {limit} may be")
}

/// Such as "900 held-out photos (worth 400 independent ones)".
fn evidence(promise: &Promise, noun: &str) -> String {
    let rows = counted(promise.rows, &format!("held-out {noun}"));
    match promise.evidence {
        Some(pieces) => format!("{rows} (worth {} independent ones)", count(pieces)),
        None => rows,
    }
}

/// The threshold of a new rule, and how it did.
pub(super) fn grounds(result: &ThresholdResult) -> Vec<String> {
    let promise = &result.promise;
    let noun = result.context.noun();
    let Some((risk, bound)) = promise.risk.zip(promise.risk_bound) else {
        return Vec::new();
    };
    let mut lines = vec![terms(promise, noun)];
    let silent = result
        .class_thresholds
        .iter()
        .filter(|class| class.threshold.is_none());
    let silent: Vec<&str> = silent.map(|class| &*class.name).collect();
    if !silent.is_empty() {
        let more = if silent.len() > SHOWN_CLASSES {
            ", …"
        } else {
            ""
        };
        lines.push(format!(
            "It never answers with {} of the {} classes: {}{more}.",
            count(silent.len()),
            count(result.class_thresholds.len()),
            silent[..silent.len().min(SHOWN_CLASSES)].join(", "),
        ));
    }
    lines.push(format!(
        "It answers {} of the {} that it was fitted on. Of those answers {} are wrong, with an upper \
         bound of {}.",
        percent(promise.coverage),
        counted(promise.rows, noun),
        percent(risk),
        percent(bound),
    ));
    lines.extend(
        result
            .test
            .map(|test| effect(promise, &test, &format!("test {noun}"), false)),
    );
    let worst = result.worst_class.as_ref();
    lines.extend(worst.map(|class| worst_class(class, &format!("held-out {noun}"))));
    lines
}

/// What it would take to promise anything.
pub(super) fn shortfall(result: &ThresholdResult) -> String {
    let noun = result.context.noun();
    match result.rows_needed {
        Some(needed) => format!(
            "It would take at least about {} like these, or a higher --max-error.",
            counted(needed, noun)
        ),
        None => format!(
            "Even the most confident of these {noun}s are wrong more often than that, so improve the model or \
             raise --max-error."
        ),
    }
}

/// The rule and its promise, or that there is none.
fn terms(promise: &Promise, noun: &str) -> String {
    let rule = match promise.threshold {
        None => return promised(promise, 0.0, noun),
        Some(_) if promise.per_class => {
            "Answer only when the confidence reaches the threshold of its class.".to_owned()
        }
        Some(0.0) => format!("Answer every {noun}."),
        Some(threshold) => format!(
            "Answer only when the confidence is at least {}.",
            spell_threshold(threshold)
        ),
    };
    format!(
        "{rule} Then at most {} of the answers are wrong, with {} certainty, on new {noun}s like the {}.",
        spell_share(promise.max_error),
        spell_share(promise.level),
        evidence(promise, noun)
    )
}

/// What a rule did on rows, which are called `noun`, and whether that fits its promise.
fn effect(promise: &Promise, effect: &RuleEffect, noun: &str, same_rows: bool) -> String {
    let Some(risk) = effect.risk else {
        return format!("It answers none of the {noun}s.");
    };
    let reading = match () {
        _ if same_rows => "It was fitted on these very ones, so they are no test of it.",
        _ if effect.broken => {
            "That breaks the promise by more than chance explains, so don't rely on it for such data."
        }
        _ if risk > promise.max_error => {
            "That is over the limit, but by no more than chance explains."
        }
        _ => "That keeps the promise.",
    };
    format!(
        "It answers {} of the {noun}s, and leaves {} to a person. Of the answers, {} are wrong ({} of {}). {reading}",
        percent(effect.coverage),
        percent(1.0 - effect.coverage),
        percent(risk),
        count(effect.errors),
        count(effect.answered),
    )
}

pub(super) fn strangers(found: Option<usize>, noun: &str) -> Option<String> {
    let found = counted(found.filter(|&found| found > 0)?, noun);
    Some(format!(
        "It abstains on {found} for being unlike anything in training."
    ))
}

/// The promise of any rule of an evaluation, and how it did.
pub(super) fn of_rule(evaluation: &Evaluation) -> Vec<String> {
    let noun = evaluation.context.noun();
    let Some(rule) = &evaluation.rule else {
        return strangers(evaluation.strangers, noun).into_iter().collect();
    };
    let mut lines = vec![terms(&rule.promise, noun)];
    lines.extend(rule.promise.threshold.map(|_| {
        effect(
            &rule.promise,
            &rule.effect,
            &format!("measured {noun}"),
            rule.same_rows,
        )
    }));
    lines.extend(
        rule.worst_class
            .iter()
            .map(|class| worst_class(class, noun)),
    );
    lines.extend(strangers(evaluation.strangers, noun));
    lines
}

fn worst_class(class: &ClassUnderRule, noun: &str) -> String {
    let errors = count(class.effect.errors);
    let answered = counted(class.effect.answered, noun);
    format!(
        "The errors aren't spread evenly: it answers {answered} labelled {}, and gives {errors} of them another class.",
        class.name
    )
}

/// The line that the page of an evaluation opens with.
pub(super) fn opening(evaluation: &Evaluation) -> String {
    let noun = evaluation.context.noun();
    match &evaluation.rule {
        None => format!(
            "No error rate is promised. To promise one by leaving the doubtful {noun}s to a person, fit a rule \
             with vwci threshold."
        ),
        Some(rule) if rule.effect.broken && !rule.same_rows => format!(
            "{}. Fit the rule again, on {noun}s like these.",
            broken(&rule.promise, &rule.effect, &format!("measured {noun}"))
        ),
        Some(rule) => promised(&rule.promise, rule.effect.coverage, noun),
    }
}

pub(super) fn accuracy(evaluation: &Evaluation) -> String {
    let summary = &evaluation.summary;
    let noun = evaluation.context.noun();
    let range = evaluation.intervals.as_ref().map(|found| {
        let accuracy = found.figures.accuracy;
        let level = spell_share(found.figures.level);
        format!(
            " On new {noun}s like them, expect {} to {}, with {level} certainty.",
            percent(accuracy.lower),
            percent(accuracy.upper)
        )
    });
    format!(
        "If it answers every {noun}, it is right on {} of these {}.{}",
        percent(summary.accuracy),
        count(summary.rows),
        range.unwrap_or_default()
    )
}
