//! What is compared with what.

use std::fmt;
use std::num::NonZeroUsize;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

/// T in a VWCI step.
pub const PASSES: usize = 5;

/// A group of comparisons that `--case` can pick.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Case {
    /// A cross-entropy step
    Plain,
    /// A cross-entropy step in bf16, where the CPU has it, against eager and compiled PyTorch
    Bf16,
    /// A VWCI step, and its peak memory
    Vwci,
    /// A VWCI step with masks at the classifier alone, against our own plain step
    Overhead,
    /// Single-shot inference at batch 1 and batch 256
    Inference,
    /// Inference against ONNX Runtime, with ResNets at 224 pixels and VGG-16 at 32
    Onnx,
    /// A fine-tuning step of ResNet-18 and ResNet-50 at 224 pixels, against eager and compiled PyTorch
    FineTuning,
    /// An epoch of `vwci train` against `vwci bench`, at the smallest width
    Epoch,
    /// Several threads against one
    Threads,
    /// Peak memory after 2,000 steps against 200, on a narrow form of the first network
    Growth,
}

/// An architecture at one width.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Network {
    pub model: String,
    pub width: f64,
}

impl Network {
    /// Whether it is one of ImageNet's networks, which take 224 pixels and have no masks.
    pub fn is_for_photos(&self) -> bool {
        matches!(self.model.as_str(), "resnet18" | "resnet50")
    }

    /// Whether stochastic depth makes the amount of `work` random.
    pub fn drops_blocks(&self, work: Work) -> bool {
        self.model == "resnet34" && !matches!(work, Work::Inference(_) | Work::LateMasks)
    }
}

/// What a measurement times.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Work {
    /// Cross-entropy steps.
    Plain,
    /// The same in bf16.
    Bf16,
    /// The same, on a batch that suits photos.
    FineTuning,
    /// VWCI steps.
    Vwci,
    /// VWCI steps whose masks begin at the classifier.
    LateMasks,
    /// Predictions in eval mode, at this batch size.
    Inference(usize),
    /// As many cross-entropy steps as a short epoch.
    Epoch,
    /// This many VWCI steps, on a tiny batch.
    Endurance(usize),
}

impl Work {
    /// Images in each step.
    pub fn batch(self) -> usize {
        match self {
            Self::Inference(batch) => batch,
            Self::Endurance(_) => 2,
            Self::FineTuning => 32,
            Self::Plain | Self::Bf16 | Self::Vwci | Self::LateMasks | Self::Epoch => 64,
        }
    }

    /// The objective and its passes.
    pub fn loss(self) -> (&'static str, usize) {
        match self {
            Self::Vwci | Self::LateMasks | Self::Endurance(_) => ("vwci", PASSES),
            Self::Plain | Self::Bf16 | Self::FineTuning | Self::Inference(_) | Self::Epoch => {
                ("ce", 1)
            }
        }
    }
}

/// Who does the work.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Side {
    /// `vwci bench`.
    Ours,
    /// `vwci bench --threads 1`.
    OneThread,
    /// `vwci train`.
    Training,
    Pytorch,
    /// `torch.compile`.
    Compiled,
    OnnxRuntime,
}

const PYTORCH_MODES: [(Side, &str); 2] = [
    (Side::Pytorch, "PyTorch"),
    (Side::Compiled, "`torch.compile`"),
];

/// One thing to measure on a network.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Probe(pub Side, pub Work);

impl fmt::Display for Probe {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:?}, {:?}", self.1, self.0)
    }
}

/// What a comparison divides.
#[derive(Clone, Copy, PartialEq)]
pub enum Quantity {
    Speed,
    /// Peak resident memory above the idle process's.
    Memory,
}

/// One table of the report: the first probe's quantity over the second's, for each network.
pub struct Comparison {
    pub case: Case,
    pub title: String,
    pub quantity: Quantity,
    /// Each probe with its column's heading.
    pub probes: [(&'static str, Probe); 2],
    pub networks: Vec<Network>,
}

/// The comparisons that the command line asks for.
pub struct Plan {
    pub comparisons: Vec<Comparison>,
    /// Whether bf16 was asked for on a CPU without it.
    pub skipped_bf16: bool,
}

impl Plan {
    /// Applies each case to those of `networks` that it fits.
    pub fn new(cases: &[Case], networks: &[Network], threads: NonZeroUsize) -> Result<Self> {
        let all = cases.iter().flat_map(|&case| comparisons(case, networks));
        let comparisons: Vec<Comparison> = all
            .filter(|c| !c.networks.is_empty() && (c.case != Case::Threads || threads.get() > 1))
            .collect();
        ensure!(
            !comparisons.is_empty(),
            "nothing to measure: `threads` needs --threads above 1"
        );
        Ok(Self {
            comparisons,
            skipped_bf16: false,
        })
    }

    /// Whether any comparison belongs to `case`.
    pub fn has(&self, case: Case) -> bool {
        self.comparisons.iter().any(|c| c.case == case)
    }

    /// Whether Python has to be started.
    pub fn needs_pytorch(&self) -> bool {
        let mut probes = self.comparisons.iter().flat_map(|c| c.probes);
        probes.any(|(_, Probe(side, _))| {
            !matches!(side, Side::Ours | Side::OneThread | Side::Training)
        })
    }

    /// Leaves out bf16, which this CPU lacks.
    pub fn skip_bf16(&mut self) {
        self.skipped_bf16 = self.has(Case::Bf16);
        self.comparisons.retain(|c| c.case != Case::Bf16);
    }

    /// One round for each network. A probe that several comparisons need appears once.
    pub fn schedule(&self) -> Vec<(&Network, Vec<Probe>)> {
        let mut schedule: Vec<(&Network, Vec<Probe>)> = Vec::new();
        for comparison in &self.comparisons {
            for network in &comparison.networks {
                let known = schedule.iter().position(|(other, _)| *other == network);
                let index = known.unwrap_or_else(|| {
                    schedule.push((network, Vec::new()));
                    schedule.len() - 1
                });
                let probes = &mut schedule[index].1;
                let mut pair = comparison.probes.map(|(_, probe)| probe);
                // `vwci bench` goes first: the other side copies its step count.
                pair.sort_by_key(|probe| probe.0 != Side::Ours);
                for probe in pair {
                    if !probes.contains(&probe) {
                        probes.push(probe);
                    }
                }
            }
        }
        schedule
    }
}

fn comparisons(case: Case, networks: &[Network]) -> Vec<Comparison> {
    let compare = |title: &str, quantity, probes| Comparison {
        case,
        title: title.into(),
        quantity,
        probes,
        networks: networks.to_vec(),
    };
    let speed = |title: &str, probes| compare(title, Quantity::Speed, probes);
    let ours = |heading, work| (heading, Probe(Side::Ours, work));
    let against = |side, work| [ours("vwci", work), ("PyTorch", Probe(side, work))];
    let only = |keep: &dyn Fn(&Network) -> bool, mut comparison: Comparison| {
        comparison.networks.retain(keep);
        vec![comparison]
    };

    let of = |models: [&str; 2], comparison| Comparison {
        networks: Vec::from(models.map(|model| Network {
            model: model.into(),
            width: 1.0,
        })),
        ..comparison
    };

    match case {
        Case::Onnx => Vec::from([(1, "vgg16"), (16, "resnet18")].map(|(batch, other)| {
            let work = Work::Inference(batch);
            let probes = [
                ours("vwci", work),
                ("ONNX Runtime", Probe(Side::OnnxRuntime, work)),
            ];
            of(
                ["resnet50", other],
                speed(
                    &format!("Inference at batch {batch}: speed against ONNX Runtime"),
                    probes,
                ),
            )
        })),
        Case::FineTuning => Vec::from(PYTORCH_MODES.map(|(side, peer)| {
            let title = format!("Fine-tuning step at batch 32: speed against {peer}");
            of(
                ["resnet18", "resnet50"],
                speed(&title, against(side, Work::FineTuning)),
            )
        })),
        Case::Plain => vec![speed(
            "Plain step: speed against PyTorch",
            against(Side::Pytorch, Work::Plain),
        )],
        Case::Bf16 => Vec::from(PYTORCH_MODES.map(|(side, peer)| {
            let title = format!("Plain step: speed in bf16 against {peer}");
            speed(&title, against(side, Work::Bf16))
        })),
        Case::Vwci => {
            let probes = against(Side::Pytorch, Work::Vwci);
            vec![
                speed("VWCI step: speed against PyTorch with `--share`", probes),
                compare(
                    "VWCI step: peak memory against PyTorch",
                    Quantity::Memory,
                    probes,
                ),
            ]
        }
        Case::Overhead => vec![speed(
            "VWCI step with `--masks-from classifier`: time against our plain step",
            [ours("Plain", Work::Plain), ours("VWCI", Work::LateMasks)],
        )],
        Case::Inference => Vec::from([1, 256].map(|batch| {
            speed(
                &format!("Inference at batch {batch}: speed against PyTorch"),
                against(Side::Pytorch, Work::Inference(batch)),
            )
        })),
        // Loading weighs most where a step is shortest.
        Case::Epoch => only(
            &|network| networks.iter().all(|other| network.width <= other.width),
            speed(
                "Real epoch: speed against `vwci bench`",
                [
                    ("Epoch", Probe(Side::Training, Work::Epoch)),
                    ours("Bench", Work::Epoch),
                ],
            ),
        ),
        Case::Threads => vec![speed(
            "Plain step: speed against one thread",
            [
                ours("All threads", Work::Plain),
                ("One thread", Probe(Side::OneThread, Work::Plain)),
            ],
        )],
        Case::Growth => {
            let mut comparison = compare(
                "Peak memory after 2,000 VWCI steps against 200, at batch 2",
                Quantity::Memory,
                [
                    ours("2,000 steps", Work::Endurance(2000)),
                    ours("200 steps", Work::Endurance(200)),
                ],
            );
            comparison.networks.truncate(1);
            comparison.networks[0].width = 0.0625;
            vec![comparison]
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(cases: &[Case], threads: usize) -> Result<Plan> {
        let networks = [("resnet34", 1.0), ("vgg16", 0.5)].map(|(model, width)| Network {
            model: model.into(),
            width,
        });
        Plan::new(cases, &networks, threads.try_into()?)
    }

    #[test]
    fn sides_alternate_and_shared_probes_run_once() {
        let cases = [Case::Plain, Case::Vwci, Case::Overhead, Case::Epoch];
        let plan = plan(&cases, 2).unwrap();
        let rounds = plan.schedule().into_iter().map(|(_, probes)| {
            let names: Vec<String> = probes.iter().map(Probe::to_string).collect();
            names.join("; ")
        });
        let both = "Plain, Ours; Plain, Pytorch; Vwci, Ours; Vwci, Pytorch; LateMasks, Ours";
        assert_eq!(
            rounds.collect::<Vec<_>>(),
            [both, &format!("{both}; Epoch, Ours; Epoch, Training")]
        );
    }

    #[test]
    fn a_case_with_nothing_to_compare_is_refused() {
        assert!(plan(&[Case::Threads], 1).is_err());
        assert!(!plan(&[Case::Threads], 2).unwrap().needs_pytorch());
    }
}
