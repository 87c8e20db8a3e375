//! What the demo's figures say, in plain words.

use vwci_eval::number::{decimal, percent};
use vwci_metrics::{DEFAULT_BINS, Interval, Predictions, Resampling, Result};

/// A sentence on the first model, one for each other against it, and what the words mean.
pub fn of(models: &[(&str, Predictions)]) -> Result<Vec<String>> {
    let Some(((first_name, first), others)) = models.split_first() else {
        return Ok(Vec::new());
    };
    let resampling = Resampling::new();
    let base = first.summary(DEFAULT_BINS)?;
    let gap = resampling.intervals(first)?.overconfidence;
    let mut lines = vec![format!(
        "{first_name} is {}: {} sure on average, and {} right.",
        word(
            gap,
            "underconfident",
            "about as sure as it should be",
            "overconfident"
        ),
        percent(base.mean_confidence),
        percent(base.accuracy),
    )];
    for (name, predictions) in others {
        let change = resampling.compare(predictions, first)?;
        let own = predictions.summary(DEFAULT_BINS)?;
        let error = |change| word(change, "better", "tied", "worse");
        lines.push(format!(
            "{name} against {first_name}: ECE {} ({} against {}), NLL {} ({} against {}), accuracy {}.",
            error(change.ece),
            decimal(own.ece),
            decimal(base.ece),
            change.nll.map_or("not comparable", error),
            decimal(own.nll),
            decimal(base.nll),
            word(change.accuracy, "worse", "tied", "better"),
        ));
    }
    lines.push("Tied: the 95% paired bootstrap interval holds 0. It covers the test rows, not other seeds.".to_owned());
    Ok(lines)
}

fn word<'a>(interval: Interval, below: &'a str, tied: &'a str, above: &'a str) -> &'a str {
    match (interval.upper < 0.0, interval.lower > 0.0) {
        (true, _) => below,
        (_, true) => above,
        _ => tied,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Three rows in four are right, all at one confidence.
    fn sure(confidence: f64) -> Predictions {
        let probabilities = [confidence, 1.0 - confidence].repeat(400);
        Predictions::from_probabilities(probabilities, 2, &[0, 0, 0, 1].repeat(100)).unwrap()
    }

    #[test]
    fn the_words_follow_the_figures() {
        let models = [("A", 0.95), ("B", 0.75), ("C", 0.95), ("D", 0.99)];
        let lines = of(&models.map(|(name, confidence)| (name, sure(confidence)))).unwrap();
        assert_eq!(
            lines[0],
            "A is overconfident: 95.00% sure on average, and 75.00% right."
        );
        for (line, word) in lines[1..].iter().zip(["better", "tied", "worse"]) {
            assert!(
                line.contains(&format!("ECE {word}")) && line.contains(&format!("NLL {word}")),
                "{line}"
            );
            assert!(line.ends_with("accuracy tied."), "{line}");
        }
        assert!(of(&[("A", sure(0.55))]).unwrap()[0].contains("underconfident"));
        assert!(of(&[("A", sure(0.75))]).unwrap()[0].contains("about as sure"));
    }
}
