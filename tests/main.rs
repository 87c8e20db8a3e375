//! End-to-end tests: each starts the `vwci` binary as a user would.

mod bench;
mod data;
mod decisions;
mod demo;
mod device;
mod evaluate;
mod evaluate_calibrate;
mod evaluate_compare;
mod evaluate_runs;
mod evaluate_saving;
mod export;
mod fit;
mod groups;
mod hub;
mod interruptions;
mod photos;
mod predict;
mod prediction_files;
mod stored;
mod support;
mod sweep;
mod train;
mod tutorials;
mod usage;
