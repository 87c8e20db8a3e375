//! What can be promised, in plain words.

use vwci_eval::number::{count, counted, percent, spell_share, spell_threshold};
use vwci_eval::{ClassUnderRule, Evaluation, ThresholdResult};
use vwci_metrics::{Promise, RuleEffect};

use super::render::{Render, notes, paragraphs, sentences};

impl Render for ThresholdResult {
    fn to_text(&self) -> String {
        let promise = &self.promise;
        let noun = self.context.noun();
        let mut found = vec![terms(promise, noun)];
        if let Some((risk, bound)) = promise.risk.zip(promise.risk_bound) {
            found.push(format!(
                "It answers {} of the {} that it was fitted on. Of those answers {} are wrong, with an upper \
                 bound of {}.",
                percent(promise.coverage),
                counted(promise.rows, noun),
                percent(risk),
                percent(bound),
            ));
            found.extend(
                self.test
                    .iter()
                    .map(|test| effect(promise, test, &format!("test {noun}"), false)),
            );
            found.extend(
                self.worst_class
                    .iter()
                    .map(|class| worst_class(class, &format!("held-out {noun}"))),
            );
        } else {
            found.push(shortfall(self));
        }
        paragraphs([sentences(&found), notes(&self.context)])
    }
}

/// What it would take to promise anything.
fn shortfall(result: &ThresholdResult) -> String {
    let least = count(result.least_rows);
    let noun = result.context.noun();
    let need = match result.rows_needed {
        Some(needed) => format!(
            "It would take at least about {} like these.",
            counted(needed, noun)
        ),
        None => format!("Even the most confident of these {noun}s are wrong more often than that."),
    };
    let best = if result.rows_needed == Some(result.least_rows) {
        String::new()
    } else {
        format!(" A model that is never wrong would need {least}.")
    };
    format!("{need}{best} You can also allow more errors with --max-error.")
}

/// The rule and its promise, or that there is none.
pub(super) fn terms(promise: &Promise, noun: &str) -> String {
    let limit = spell_share(promise.max_error);
    let level = spell_share(promise.level);
    let rule = match promise.threshold {
        None => {
            return format!(
                "Nothing can be promised: {} can't show, with {level} certainty, that at most {limit} of the \
                 answers are wrong.",
                counted(promise.rows, &format!("held-out {noun}"))
            );
        }
        Some(0.0) => format!("Answer every {noun}."),
        Some(threshold) => format!(
            "Answer only when the confidence is at least {}.",
            spell_threshold(threshold)
        ),
    };
    format!(
        "{rule} Then at most {limit} of the answers are wrong, with {level} certainty, on new {noun}s like \
         the {} that were held out.",
        count(promise.rows)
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
        "The errors aren't spread evenly: it is wrong on {errors} of the {answered} of class {} that it answers.",
        class.name
    )
}

/// What the page opens with.
pub(super) fn opening(evaluation: &Evaluation) -> Vec<String> {
    let summary = &evaluation.summary;
    let noun = evaluation.context.noun();
    let mut lines = of_rule(evaluation);
    lines.extend(evaluation.context.caveats.iter().cloned());
    let range = evaluation.intervals.as_ref().map(|found| {
        let accuracy = found.figures.accuracy;
        let level = spell_share(found.figures.level);
        format!(
            " On new {noun}s like them, expect {} to {}, with {level} certainty.",
            percent(accuracy.lower),
            percent(accuracy.upper)
        )
    });
    lines.push(format!(
        "If it answers every {noun}, it is right on {} of these {}.{}",
        percent(summary.accuracy),
        count(summary.rows),
        range.unwrap_or_default()
    ));
    lines.push(match evaluation.rule {
        Some(_) => format!("The promise is about all the answers together. It doesn't hold for each class or group, nor for {noun}s of another kind or source."),
        None => format!("No lower error rate is promised. To promise one by leaving the doubtful {noun}s to a person, fit a rule with vwci threshold."),
    });
    lines
}
