//! Tests of the public interface. No test reaches beyond a loopback server of its own.

mod batches;
mod corruptions;
#[cfg(feature = "fetch")]
mod fetch;
mod formats;
#[cfg(feature = "hub")]
mod hub;
mod photos;
mod real;
#[cfg(feature = "fetch")]
mod server;
mod subsets;

use std::fmt::Debug;

use vwci_data::{ImageSet, Result, Shape};

#[track_caller]
fn assert_refused<T: Debug>(result: Result<T>, cause: &str) {
    let message = result.unwrap_err().to_string();
    assert!(
        message.contains(cause) && message.lines().count() == 1,
        "expected one line with {cause:?}: {message}"
    );
}

fn image_set(shape: Shape, pixels: Vec<u8>, labels: Vec<u32>) -> ImageSet {
    let names = (0..=*labels.iter().max().unwrap())
        .map(|class| format!("class {class}"))
        .collect();
    ImageSet::new(shape, pixels, labels, names).unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut encoder, bytes).unwrap();
    encoder.finish().unwrap()
}
