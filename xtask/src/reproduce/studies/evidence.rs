//! When a difference between runs counts.

use std::fmt;

use crate::reproduce::figures::{self, ACCURACY, ECE, Figures};

/// A difference counts if it is so many standard errors.
pub const CLEAR: f64 = 2.0;
/// A range counts if it is so many standard deviations: five like runs exceed 4 once in 25 times.
pub const CLEAR_RANGE: f64 = 4.0;

/// "About as good" allows so much more ECE, and so large a share more NLL.
pub const ECE_MARGIN: f64 = 0.01;
pub const NLL_MARGIN: f64 = 0.02;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    Yes,
    No,
    Unclear,
}

impl Answer {
    pub fn of(difference: f64, error: Option<f64>) -> Self {
        match error {
            Some(error) if difference > CLEAR * error => Self::Yes,
            Some(error) if difference < -CLEAR * error => Self::No,
            _ => Self::Unclear,
        }
    }

    pub fn verdict(answers: &[Self]) -> &'static str {
        if answers.contains(&Self::No) {
            "doesn't hold"
        } else if answers.is_empty() || answers.contains(&Self::Unclear) {
            "can't tell"
        } else {
            "holds"
        }
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Yes => "yes",
            Self::No => "no",
            Self::Unclear => "unclear",
        })
    }
}

/// An answer in one setting, and the figures behind it. `None` before its runs are trained.
pub type Finding = Option<(Answer, String)>;

/// Each figure's standard deviation from seed to seed, pooled over the methods that have several.
#[derive(Clone, Copy)]
pub struct Noise(pub Figures);

impl Noise {
    pub fn pooled(groups: &[Vec<Figures>]) -> Self {
        Self(std::array::from_fn(|figure| {
            let variances = groups
                .iter()
                .filter_map(|runs| Some(figures::standard_deviation(runs)[figure]?.powi(2)));
            crate::statistics::mean(&Vec::from_iter(variances)).map(f64::sqrt)
        }))
    }

    /// Whether `first` is better than `second` in `figure`.
    pub fn beats(&self, figure: usize, first: &[Figures], second: &[Figures]) -> Finding {
        let (ours, theirs) = (
            figures::mean(first)[figure]?,
            figures::mean(second)[figure]?,
        );
        let spread = (1.0 / first.len() as f64 + 1.0 / second.len() as f64).sqrt();
        let (lead, evidence) = match figure {
            ACCURACY => (
                ours - theirs,
                [ours, theirs].map(figures::percent).join(" against "),
            ),
            _ => (theirs - ours, format!("{ours:.3} against {theirs:.3}")),
        };
        Some((
            Answer::of(lead, self.0[figure].map(|sd| sd * spread)),
            evidence,
        ))
    }

    /// Whether `first` is about as good or better. Noise alone never makes it so.
    pub fn matches(&self, figure: usize, first: &[Figures], second: &[Figures]) -> Finding {
        let (answer, evidence) = self.beats(figure, first, second)?;
        let (ours, theirs) = (
            figures::mean(first)[figure]?,
            figures::mean(second)[figure]?,
        );
        let margin = if figure == ECE {
            ECE_MARGIN
        } else {
            NLL_MARGIN * theirs
        };
        let level = ours <= theirs + margin && self.0[figure].is_some();
        Some((if level { Answer::Yes } else { answer }, evidence))
    }

    /// Whether the ECE of `runs` differs by more than their seeds would make it.
    pub fn varies(&self, runs: &[Figures]) -> Finding {
        let values = || runs.iter().filter_map(|run| run[ECE]);
        let (low, high) = (values().reduce(f64::min)?, values().reduce(f64::max)?);
        let is_clear = self.0[ECE].is_some_and(|sd| high - low > CLEAR_RANGE * sd);
        Some((
            if is_clear {
                Answer::Yes
            } else {
                Answer::Unclear
            },
            format!("{low:.3} to {high:.3}"),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reproduce::figures::NLL;

    #[test]
    fn a_difference_counts_at_two_standard_errors() {
        let runs = |values: &[f64]| Vec::from_iter(values.iter().map(|&value| [Some(value); 5]));
        // Variances of 1 and 49 pool to a deviation of 5. Two means of two runs then differ by 5.
        let noise = Noise::pooled(&[
            runs(&[1.0, 2.0, 3.0]),
            runs(&[0.0, 7.0, 14.0]),
            runs(&[99.0]),
        ]);
        let answer = |figure, lead: f64| {
            noise
                .beats(figure, &runs(&[lead; 2]), &runs(&[0.0; 2]))
                .unwrap()
                .0
        };
        assert_eq!(
            [10.1, 9.9, -10.1].map(|lead| answer(ACCURACY, lead)),
            [Answer::Yes, Answer::Unclear, Answer::No]
        );
        assert_eq!(answer(NLL, 10.1), Answer::No);
        let level = |ours: f64| {
            noise
                .matches(NLL, &runs(&[ours; 2]), &runs(&[100.0; 2]))
                .unwrap()
                .0
        };
        assert_eq!(
            [101.9, 102.1, 110.1].map(level),
            [Answer::Yes, Answer::Unclear, Answer::No]
        );
        assert_eq!(
            [19.0, 21.0].map(|high| noise.varies(&runs(&[0.0, 9.0, high])).unwrap().0),
            [Answer::Unclear, Answer::Yes]
        );
        assert_eq!(noise.beats(NLL, &runs(&[1.0]), &[]), None);
    }

    #[test]
    fn with_one_seed_nothing_is_clear() {
        let (noise, runs) = (Noise::pooled(&[]), [[Some(0.0); 5], [Some(9.0); 5]]);
        for finding in [
            noise.beats(NLL, &runs[..1], &runs[1..]),
            noise.matches(NLL, &runs[..1], &runs[1..]),
            noise.varies(&runs),
        ] {
            assert_eq!(finding.unwrap().0, Answer::Unclear);
        }
        let verdicts = [
            &[Answer::Yes][..],
            &[Answer::Yes, Answer::Unclear],
            &[Answer::Unclear, Answer::No],
            &[],
        ];
        assert_eq!(
            verdicts.map(Answer::verdict),
            ["holds", "can't tell", "doesn't hold", "can't tell"]
        );
    }
}
