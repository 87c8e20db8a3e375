//! Evaluates a model's logits, calibrates them and writes the page, with no candle in the build.
//!
//! Usage: `cargo run -p vwci-report --example evaluate -- report.html`

use std::error::Error;
use std::path::Path;

use vwci_eval::{CalibrateRequest, EvaluateRequest, Evaluation, Input};
use vwci_metrics::Predictions;
use vwci_report::{Render, RenderPage};

/// Stands in for your model. It gives odds of 9 to 1 and is right 3 times in 4.
fn predict(name: &str, rows: usize) -> vwci_metrics::Result<Input> {
    let logits = [9f64.ln(), 0.0].repeat(rows);
    let labels: Vec<_> = (0..rows).map(|row| u8::from(row % 4 == 0)).collect();
    Ok(Input::new(
        name,
        Predictions::from_logits(logits, 2, &labels)?,
    ))
}

fn calibrate_and_report(page: &Path) -> Result<Evaluation, Box<dyn Error>> {
    let validation = predict("validation", 200)?;
    let test = predict("test", 400)?;
    let mut request = EvaluateRequest::default();
    println!("{}\n", request.run(&test)?.verdict);

    let (calibrator, _) = CalibrateRequest::default().run(&validation, None)?;
    request.calibrator = Some(calibrator);
    let evaluation = request.run(&test)?;
    std::fs::write(page, evaluation.to_report()?.to_html()?)?;
    Ok(evaluation)
}

fn main() -> Result<(), Box<dyn Error>> {
    let page = std::env::args().nth(1).unwrap_or("report.html".into());
    println!("{}", calibrate_and_report(page.as_ref())?.to_text());
    Ok(())
}

#[test]
fn the_page_shows_that_a_temperature_of_two_closes_the_gap() {
    let page = tempfile::NamedTempFile::new().unwrap();
    let evaluation = calibrate_and_report(page.path()).unwrap();
    assert!(evaluation.summary.ece < 1e-9);
    let page = std::fs::read_to_string(page).unwrap();
    assert!(page.contains("a temperature of 2.00") && page.contains("ECE from 0.1500 to 0.0000"));
}
