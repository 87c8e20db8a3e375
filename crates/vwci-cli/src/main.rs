//! Train calibrated image classifiers, and measure and repair calibration.

fn main() -> std::process::ExitCode {
    vwci_cli::run(std::env::args_os())
}
