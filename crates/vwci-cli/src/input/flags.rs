//! Settings that the measuring commands share, checked before any file is read.

use clap::builder::RangedU64ValueParser;
use vwci_metrics::{DEFAULT_BINS, MAX_BINS};

/// A parser of whole numbers from `least` to `most`.
pub fn between(least: usize, most: usize) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(least as u64..=most as u64)
}

/// Parses a finite number above 0.
pub fn positive(text: &str) -> Result<f64, &'static str> {
    let valid = text
        .parse()
        .ok()
        .filter(|value: &f64| *value > 0.0 && value.is_finite());
    valid.ok_or("expected a finite number above 0")
}

/// Parses a share from 0 to 1, written as `0.05` or `5%`.
pub fn share(text: &str) -> Result<f64, &'static str> {
    let value = match text.strip_suffix('%') {
        Some(percent) => format!("{percent}e-2").parse(),
        None => text.parse(),
    };
    let valid = value.ok().filter(|value| (0.0..=1.0).contains(value));
    valid.ok_or("expected a share from 0 to 1, such as 0.05 or 5%")
}

/// [`share`] without its ends.
pub fn inner_share(text: &str) -> Result<f64, &'static str> {
    let valid = share(text).ok().filter(|&value| value > 0.0 && value < 1.0);
    valid.ok_or("expected a share above 0 and below 1, such as 0.9 or 90%")
}

#[derive(clap::Args)]
pub struct Measuring {
    /// Equal-width bins for ECE, MCE and the plots
    #[arg(long, value_name = "N", default_value_t = DEFAULT_BINS, value_parser = between(1, MAX_BINS))]
    bins: usize,
    /// Seeds the resamples, the folds of cross-validation, and any masks or noise
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

#[derive(clap::Args)]
pub struct Bootstrap {
    /// Bootstrap resamples [default: 1000, falling to 100 for a million rows]
    #[arg(long, value_name = "N", value_parser = between(2, 1_000_000))]
    resamples: Option<usize>,
    /// The confidence level of the bootstrap intervals
    #[arg(long, value_name = "SHARE", default_value = "0.95", value_parser = inner_share)]
    level: f64,
}

impl Measuring {
    pub fn get(&self) -> vwci_eval::Measuring {
        vwci_eval::Measuring {
            bins: self.bins,
            seed: self.seed,
        }
    }
}

impl Bootstrap {
    pub fn get(&self) -> vwci_eval::Bootstrap {
        vwci_eval::Bootstrap {
            resamples: self.resamples,
            level: self.level,
        }
    }
}
