//! Times the basic figures and a temperature fit, for `tests/metrics/speed.py`.
//!
//! Usage: `speed LOGITS LABELS CLASSES`, with raw little-endian f32 logits and i32 labels.

use std::fs::File;
use std::io::{self, Read};
use std::time::Instant;

use vwci_metrics::{Calibrator, DEFAULT_BINS, Method, Predictions};

fn read<T>(path: &str, decode: impl Fn([u8; 4]) -> T) -> io::Result<Vec<T>> {
    let mut file = File::open(path)?;
    let mut values = Vec::with_capacity(file.metadata()?.len() as usize / 4);
    let mut block = Vec::new();
    while file.by_ref().take(1 << 20).read_to_end(&mut block)? > 0 {
        values.extend(block.as_chunks().0.iter().map(|&bytes| decode(bytes)));
        block.clear();
    }
    Ok(values)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [logits, labels, classes] = arguments.as_slice() else {
        return Err("usage: speed LOGITS LABELS CLASSES".into());
    };
    let logits = read(logits, f32::from_le_bytes)?;
    let labels = read(labels, i32::from_le_bytes)?;

    let start = Instant::now();
    let predictions = Predictions::from_logits(logits, classes.parse()?, &labels)?;
    let summary = predictions.summary(DEFAULT_BINS)?;
    let figures_seconds = start.elapsed().as_secs_f64();

    let start = Instant::now();
    let temperature = Calibrator::fit(Method::Temperature, &predictions)?.temperature();
    let fit_seconds = start.elapsed().as_secs_f64();

    // Linux only. A parent's `getrusage` would count the parent's own memory too.
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    let peak_kib: Option<u64> = peak.and_then(|text| text.trim().parse().ok());
    let result = serde_json::json!({
        "summary": summary,
        "temperature": temperature,
        "figures_seconds": figures_seconds,
        "fit_seconds": fit_seconds,
        "peak_bytes": peak_kib.map(|kib| kib * 1024),
    });
    println!("{result}");
    Ok(())
}
