//! One module per command, each with an `Args` and a `run`.

mod apply;
mod bench;
mod calibrate;
mod compare;
mod completions;
mod conformal;
mod data;
mod demo;
mod doctor;
mod embed;
mod evaluate;
mod export;
mod fit;
mod monitor;
mod predict;
mod sweep;
mod threshold;
mod train;

use anyhow::Result;
use clap::{ArgMatches, Subcommand};

use crate::global::Global;

#[derive(Subcommand)]
pub enum Command {
    /// Train the baseline, CI, VWCI and vwci-plus on the embedded sample, and compare their calibration
    Demo(demo::Args),
    /// Make a calibrated classifier from photos or features, with no settings
    Fit(Box<fit::Args>),
    /// Save the features that pretrained networks give for photos
    Embed(embed::Args),
    /// Train a network into a run folder, or resume one
    Train(Box<train::Args>),
    /// Train a grid of settings and seeds, here or on a Slurm cluster
    Sweep(Box<sweep::Args>),
    /// Classify image files with a run
    Predict(predict::Args),
    /// Measure the calibration of a run, or of any model's predictions
    Evaluate(Box<evaluate::Args>),
    /// Fit a calibrator on held-out predictions, and save it
    Calibrate(calibrate::Args),
    /// Find the confidence above which an error rate can be promised, and save that rule
    Threshold(threshold::Args),
    /// Turn new scores into calibrated probabilities, decisions or sets
    Apply(apply::Args),
    /// Make sets of classes that hold the label with a chosen probability
    Conformal(conformal::Args),
    /// Estimate the accuracy of new rows without labels, and say whether they have shifted
    Monitor(monitor::Args),
    /// Set models side by side, and test whether their differences are real
    Compare(compare::Args),
    /// Save a run, with its calibrator or rule, as an ONNX model
    Export(export::Args),
    /// Time training steps or inference
    Bench(Box<bench::Args>),
    /// List the data sets, or download one
    Data(data::Args),
    /// Print a script that completes these commands in your shell
    Completions(completions::Args),
    /// List the devices, and check that they compute what the CPU does
    Doctor(doctor::Args),
}

impl Command {
    /// `cli` is the whole command line's declaration, and `matches` what it found for this command.
    pub fn run(self, cli: clap::Command, matches: &ArgMatches, global: &Global) -> Result<()> {
        // A sweep may be submitted from a machine without the GPUs that it runs on.
        if !matches!(self, Self::Sweep(_)) {
            global.check_device()?;
        }
        match self {
            Self::Demo(args) => demo::run(args, global),
            Self::Fit(args) => fit::run(*args, global),
            Self::Embed(args) => embed::run(args, global),
            Self::Train(args) => train::run(*args, global),
            Self::Sweep(args) => sweep::run(*args, global),
            Self::Predict(args) => predict::run(args, global),
            Self::Evaluate(args) => evaluate::run(*args, global),
            Self::Calibrate(args) => calibrate::run(args, global),
            Self::Threshold(args) => threshold::run(args, global),
            Self::Monitor(args) => monitor::run(args, global),
            Self::Apply(args) => apply::run(args, global),
            Self::Conformal(args) => conformal::run(args, global),
            Self::Compare(args) => compare::run(args, matches, global),
            Self::Export(args) => export::run(args, global),
            Self::Bench(args) => bench::run(*args, global),
            Self::Data(args) => data::run(args, global),
            Self::Completions(args) => completions::run(args, cli, global),
            Self::Doctor(args) => doctor::run(args, global),
        }
    }
}
