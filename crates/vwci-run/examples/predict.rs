//! Classifies photos with a finished run: `cargo run -p vwci-run --example predict -- RUN PHOTO…`

use std::error::Error;
use std::path::PathBuf;

use vwci_run::{Classifier, image_files};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let (run, photos) = arguments
        .split_first()
        .ok_or("give a run folder, and then photos or folders of them")?;
    let classifier = Classifier::open(run)?;
    let files = image_files(photos)?;
    for (file, prediction) in files.iter().zip(classifier.predict_files(&files)?) {
        let prediction = prediction?;
        if prediction.is_answered() {
            let class = prediction.class_name();
            println!("{file:?}: {class:?}, {:.2}", prediction.confidence());
        } else {
            println!("{file:?}: no answer");
        }
    }
    Ok(())
}
