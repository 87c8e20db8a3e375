//! Exact binomial tails and bounds.

/// P(at most `errors` errors in `rows` rows), kept up to date as rows are added one at a time.
pub(crate) struct RunningTail {
    rate: f64,
    rows: f64,
    errors: f64,
    /// ln P(exactly `errors`), which a plain product would take to 0 for good.
    log_exact: f64,
    tail: f64,
}

impl RunningTail {
    /// No rows yet, each of which is to be wrong with a chance of `rate`, between 0 and 1.
    pub fn new(rate: f64) -> Self {
        Self {
            rate,
            rows: 0.0,
            errors: 0.0,
            log_exact: 0.0,
            tail: 1.0,
        }
    }

    pub fn push(&mut self, is_wrong: bool) {
        self.rows += 1.0;
        if is_wrong {
            // Staying within one more error takes exactly one more so far, and then a right row.
            let odds = (self.rows - 1.0 - self.errors) / (self.errors + 1.0);
            self.tail += self.log_exact.exp() * odds * self.rate;
            self.errors += 1.0;
            self.log_exact += (self.rate * self.rows / self.errors).ln();
        } else {
            self.tail -= self.log_exact.exp() * self.rate;
            self.log_exact += (-self.rate).ln_1p() + (self.rows / (self.rows - self.errors)).ln();
        }
    }

    pub fn value(&self) -> f64 {
        self.tail
    }
}

/// The chance of at most `errors` errors in `rows` rows, if each is wrong with a chance of `rate`.
pub(crate) fn tail(errors: usize, rows: usize, rate: f64) -> f64 {
    let log_odds = rate.ln() - (-rate).ln_1p();
    let mut log_exact = rows as f64 * (-rate).ln_1p();
    let mut sum = log_exact.exp();
    for count in 0..errors.min(rows) {
        log_exact += log_odds + ((rows - count) as f64 / (count + 1) as f64).ln();
        sum += log_exact.exp();
    }
    sum.min(1.0)
}

/// Clopper and Pearson's bound: the rate at which so few errors have a chance of `doubt`.
pub(crate) fn upper_bound(errors: usize, rows: usize, doubt: f64) -> f64 {
    let mut lower = 0.0f64;
    let mut upper = 1.0f64;
    while upper - lower > 1e-12 {
        let middle = lower.midpoint(upper);
        *(if tail(errors, rows, middle) > doubt {
            &mut lower
        } else {
            &mut upper
        }) = middle;
    }
    upper
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tails_match_hand_arithmetic_and_scipy() {
        assert!((tail(1, 3, 0.1) - (0.729 + 0.243)).abs() < 1e-15);
        // scipy.stats.beta.ppf(0.9, 4, 297)
        assert!((upper_bound(3, 300, 0.1) - 0.022132940895).abs() < 1e-10);
    }

    #[test]
    fn the_running_tail_stays_exact_after_it_underflows() {
        // 100,000 right rows take the tail below the least float, and the errors then bring it back.
        let mut running = RunningTail::new(0.02);
        let mut errors = 0;
        for row in 0..1_000_000 {
            let is_wrong = row > 100_000 && row % 45 == 0;
            running.push(is_wrong);
            errors += usize::from(is_wrong);
            if row < 200 || row % 50_000 == 49_999 {
                assert!(
                    (running.value() - tail(errors, row + 1, 0.02)).abs() < 1e-7,
                    "{row}"
                );
            }
        }
        assert!((0.4..0.6).contains(&running.value()));
    }
}
