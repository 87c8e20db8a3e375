//! Exact binomial tails and bounds.

/// The chance of at most `errors` errors in `rows` rows, if each is wrong with a chance of `rate`. Between
/// two whole numbers of errors it is interpolated.
pub(crate) fn tail(errors: f64, rows: usize, rate: f64) -> f64 {
    let whole = errors as usize;
    if whole >= rows {
        return 1.0;
    }
    let at_most = if (whole as f64) < rate * rows as f64 {
        lower_tail(whole, rows, rate)
    } else {
        1.0 - lower_tail(rows - whole - 1, rows, 1.0 - rate)
    };
    at_most + errors.fract() * exactly(whole + 1, rows, rate)
}

/// For a `count` below the mean, whose terms fall from there on.
fn lower_tail(count: usize, rows: usize, rate: f64) -> f64 {
    let odds = (1.0 - rate) / rate;
    let mut term = exactly(count, rows, rate);
    let mut sum = term;
    for count in (1..=count).rev() {
        if term <= sum * f64::EPSILON {
            break;
        }
        term *= odds * count as f64 / (rows - count + 1) as f64;
        sum += term;
    }
    sum
}

fn exactly(count: usize, rows: usize, rate: f64) -> f64 {
    let log_factorial = |number: usize| libm::lgamma(number as f64 + 1.0);
    let ways = log_factorial(rows) - log_factorial(count) - log_factorial(rows - count);
    (ways + count as f64 * rate.ln() + (rows - count) as f64 * (-rate).ln_1p()).exp()
}

/// Clopper and Pearson's bound: the rate at which so few errors have a chance of `doubt`.
pub(crate) fn upper_bound(errors: f64, rows: usize, doubt: f64) -> f64 {
    let mut lower = 0.0f64;
    let mut upper = 1.0f64;
    while upper - lower > 1e-12 {
        let middle = lower.midpoint(upper);
        if tail(errors, rows, middle) > doubt {
            lower = middle;
        } else {
            upper = middle;
        }
    }
    upper
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tails_match_hand_arithmetic_and_scipy() {
        // Of three rows at 0.1, none is wrong with a chance of 0.729, one 0.243 and two 0.027.
        for (errors, want) in [(0.0, 0.729), (1.0, 0.972), (1.5, 0.9855), (3.0, 1.0)] {
            assert!((tail(errors, 3, 0.1) - want).abs() < 1e-14, "{errors}");
        }
        // scipy.stats.binom.cdf([19800, 20100], 10**6, 0.02)
        assert!((tail(19_800.0, 1_000_000, 0.02) - 0.0769073868).abs() < 1e-8);
        assert!((tail(20_100.0, 1_000_000, 0.02) - 0.7637481427).abs() < 1e-8);
        // scipy.stats.beta.ppf(0.9, 4, 297)
        assert!((upper_bound(3.0, 300, 0.1) - 0.022132940895).abs() < 1e-10);
    }
}
