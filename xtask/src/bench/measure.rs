//! Taking the measurements, with both sides doing the same work.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::json;

use super::cases::{Network, Plan, Probe, Side, Work};
use super::journal::{Journal, Measurement, Record};
use super::peer::Peer;
use crate::process;
use crate::vwci::Vwci;

/// The whole batches in an epoch of the embedded sample, which is the smallest data set.
const EPOCH_STEPS: usize = 62;

/// The fewest passes to time under stochastic depth. One pass's work varies by 14%, and five's by 6%.
const RANDOM_PASSES: usize = 5;

/// Both sides, and the journal that they fill.
pub struct Meter<'a> {
    pub vwci: Vwci,
    pub peer: Option<Peer>,
    pub journal: Journal,
    /// Where `vwci train` may write.
    pub scratch: &'a Path,
}

impl Meter<'_> {
    /// Takes every measurement of `plan` that the journal lacks.
    pub fn take_all(&mut self, plan: &Plan, rounds: usize) -> Result<()> {
        while self.journal.peaks.len() < rounds {
            let peaks = [self.peak(self.journal.conditions.threads)?, self.peak(1)?];
            self.journal.peaks.push(peaks);
            self.journal.save()?;
        }
        let schedule = plan.schedule();
        // A network's rounds are consecutive, so that PyTorch's processes stay warm between them.
        for (index, (network, probes)) in schedule.iter().enumerate() {
            for round in 0..rounds {
                for &probe in probes {
                    let repeat = round > 0 && matches!(probe.1, Work::Endurance(_));
                    if repeat || self.journal.rounds(network, probe).len() > round {
                        continue;
                    }
                    let Network { model, width } = network;
                    let label = format!("{model} at width {width}, round {}: {probe}", round + 1);
                    let record = self.take(network, probe, round).context(label.clone())?;
                    eprintln!(
                        "[{}/{}] {label}: {:.1} images/s",
                        index + 1,
                        schedule.len(),
                        record.measurement.images_per_second
                    );
                    self.journal.records.push(record);
                    self.journal.save()?;
                }
            }
        }
        Ok(())
    }

    fn take(&mut self, network: &Network, probe: Probe, round: usize) -> Result<Record> {
        // Our first round fixes the step count for both sides.
        let earlier = self.journal.rounds(network, Probe(Side::Ours, probe.1));
        let Some(first) = earlier.first().copied().cloned() else {
            return self.first_round(network, probe.1);
        };
        let task = Task {
            network,
            work: probe.1,
            steps: first.steps,
            round,
        };
        let measurement = match probe.0 {
            Side::Ours => self.bench(task, self.journal.conditions.threads),
            Side::OneThread => self.bench(task, 1),
            Side::Training => self.epoch(task),
            peer => self.pytorch(task, &first, peer),
        }?;
        if let (Some(ours), Some(theirs)) = (first.measurement.parameters, measurement.parameters) {
            ensure!(
                ours == theirs || probe.0 == Side::Training,
                "our network has {ours} parameters, but PyTorch's has {theirs}"
            );
        }
        Ok(Record {
            probe,
            measurement,
            ..first
        })
    }

    /// Times the fewest steps allowed, and then more if that was too short to trust.
    fn first_round(&self, network: &Network, work: Work) -> Result<Record> {
        let conditions = &self.journal.conditions;
        let [fewest, most] = match work {
            Work::Endurance(steps) => [steps, steps],
            Work::Epoch => [EPOCH_STEPS; 2],
            _ if network.drops_blocks(work) => [RANDOM_PASSES.div_ceil(work.loss().1), usize::MAX],
            _ => [1, usize::MAX],
        };
        let mut task = Task {
            network,
            work,
            steps: fewest,
            round: 0,
        };
        let mut measurement = self.bench(task, conditions.threads)?;
        let fitting = conditions.seconds * measurement.images_per_second / work.batch() as f64;
        task.steps = (fitting.round() as usize).clamp(fewest, most);
        if task.steps > fewest {
            measurement = self.bench(task, conditions.threads)?;
        }
        Ok(Record {
            network: network.clone(),
            probe: Probe(Side::Ours, work),
            steps: task.steps,
            measurement,
        })
    }

    fn command(&self, subcommand: &str, threads: usize) -> Command {
        let mut command = self.vwci.command(subcommand);
        command.args(["--device", "cpu", "--threads", &threads.to_string()]);
        command
    }

    fn peak(&self, threads: usize) -> Result<f64> {
        #[derive(Deserialize)]
        struct Peak {
            fma_gflops: f64,
        }
        let peak: Peak = process::json(self.command("bench", threads).arg("--peak"))?;
        Ok(peak.fma_gflops)
    }

    fn bench(&self, task: Task, threads: usize) -> Result<Measurement> {
        let mut command = self.command("bench", threads);
        command
            .args(task.flags())
            .arg(format!("--steps={}", task.steps));
        if task.work == Work::Plain {
            command.arg("--profile");
        }
        let mut measurement: Measurement = process::json(&mut command)?;
        let seconds = task.seconds(&measurement);
        if let Some(profile) = &mut measurement.profile {
            let rest = seconds - profile.values().sum::<f64>();
            profile.insert("outside the layers".into(), rest.max(0.0));
        }
        Ok(measurement)
    }

    fn epoch(&self, task: Task) -> Result<Measurement> {
        let conditions = &self.journal.conditions;
        let folder = tempfile::tempdir_in(self.scratch)?;
        process::json(
            self.command("train", conditions.threads)
                .args(task.flags())
                .args(["--data", &conditions.data, "--epochs=1", "--test-size=200"])
                .arg(format!("--train-size={}", task.steps * task.work.batch()))
                // `vwci bench` uses this rate, at which no network diverges.
                .args(["--lr=0.01", "--out"])
                .arg(folder.path().join("run")),
        )
    }

    fn pytorch(&mut self, task: Task, ours: &Record, side: Side) -> Result<Measurement> {
        let (loss, passes) = task.work.loss();
        let request = json!({
            "settings": {
                "model": task.network.model,
                "width": task.network.width,
                "loss": loss,
                "passes": passes,
                "batch": task.work.batch(),
                "threads": self.journal.conditions.threads,
                "inference": matches!(task.work, Work::Inference(_)),
                "bf16": task.work == Work::Bf16,
                "compiled": side == Side::Compiled,
                "onnx": side == Side::OnnxRuntime,
                "share": true,
            },
            // A step so long that it is timed alone is warm-up enough.
            "warmup": task.steps.min(2),
            "steps": task.steps,
            "timeout": 60.0 + 100.0 * task.seconds(&ours.measurement),
        });
        let peer = self.peer.as_mut().context("PyTorch was not started")?;
        peer.measure(&request)
    }
}

/// What one side is asked to do in one round.
#[derive(Clone, Copy)]
struct Task<'a> {
    network: &'a Network,
    work: Work,
    steps: usize,
    round: usize,
}

impl Task<'_> {
    /// How long the timed steps took.
    fn seconds(self, measurement: &Measurement) -> f64 {
        (self.steps * self.work.batch()) as f64 / measurement.images_per_second
    }

    /// The flags that `vwci bench` and `vwci train` share.
    fn flags(self) -> Vec<String> {
        let mut flags = vec![
            format!("--model={}", self.network.model),
            format!("--width={}", self.network.width),
            format!("--batch={}", self.work.batch()),
            // Each round drops other blocks, so that one lucky draw can't decide the median.
            format!("--seed={}", self.round),
        ];
        if self.network.is_for_photos() {
            flags.extend(["--stem=imagenet", "--image-size=224", "--noise=0"].map(String::from));
        }
        if matches!(self.work, Work::Inference(_)) {
            flags.push("--inference".into());
        } else {
            let (loss, passes) = self.work.loss();
            flags.extend([format!("--loss={loss}"), format!("--passes={passes}")]);
            // The step that the peers take.
            flags.extend((loss == "vwci").then(|| "--alpha=hellinger".into()));
            flags.push(match self.work {
                Work::LateMasks => "--masks-from=classifier".into(),
                _ => "--masks-from=start".into(),
            });
        }
        flags.extend((self.work == Work::Bf16).then(|| "--precision=bf16".into()));
        flags
    }
}
