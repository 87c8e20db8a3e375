//! Train calibrated image classifiers, and measure and repair calibration.

#[allow(unsafe_code)]
fn main() -> std::process::ExitCode {
    // SAFETY: no other thread has started.
    unsafe { vwci_kernels::stop_candle_threads() };
    vwci_cli::run(std::env::args_os())
}
