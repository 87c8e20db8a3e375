//! Training through `vwci sweep`, which skips finished runs and resumes the others. Each run is
//! measured and recorded as soon as it ends.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use toml::Table;
use vwci_eval::sweep::{Results, State};

use super::ledger::Ledger;
use super::measure;
use super::preset::Preset;
use super::run::Run;
use crate::vwci::Vwci;
use crate::{files, process};

const POLL: Duration = Duration::from_millis(100);
const BETWEEN_RECORDINGS: Duration = Duration::from_secs(20);

/// The flags that are passed on to `vwci sweep`.
#[derive(clap::Args)]
#[command(next_help_heading = "Where to train")]
pub struct SweepFlags {
    /// Threads for all local runs together [default: one per core], or for each Slurm task
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Runs at once. A fast GPU is kept busier by two or three [default: one on each GPU]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// auto, cpu, cuda or cuda:N. The last two build with CUDA, and cuda puts one run on each GPU
    #[arg(long, default_value = "auto")]
    device: String,
    /// Where data sets are kept [default: VWCI_DATA_DIR, else the user's cache folder]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Train here, or as Slurm job arrays, which it waits for
    #[arg(long, default_value = "local", value_parser = ["local", "slurm"])]
    executor: String,
    /// For Slurm: the partition
    #[arg(long, value_name = "NAME")]
    partition: Option<String>,
    /// For Slurm: each task's GPU, such as 1 or a100:1. It builds with CUDA
    #[arg(long, value_name = "[TYPE:]N")]
    gpus: Option<String>,
    /// For Slurm: each task's time limit; one that runs out is requeued and resumes
    #[arg(long, value_name = "TIME")]
    time: Option<String>,
    /// For Slurm: any other option of sbatch, such as --sbatch=--mem=16G; may be repeated
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    sbatch: Vec<String>,
}

/// Trains runs under one folder.
pub struct Trainer<'a> {
    vwci: Vwci,
    /// For the sweep that trains.
    flags: Vec<String>,
    /// For the commands that run here.
    local: Vwci,
    machine: String,
    /// What the precision `auto` stands for.
    fastest_precision: &'static str,
    out: &'a Path,
    results: &'a Path,
}

/// A run's folder by its name, once it is finished.
type Folders = BTreeMap<String, PathBuf>;

impl<'a> Trainer<'a> {
    /// Builds `vwci`.
    pub fn new(
        given: &SweepFlags,
        preset: &Preset,
        out: &'a Path,
        results: &'a Path,
    ) -> Result<Self> {
        let device = given.device.to_ascii_lowercase();
        let with_cuda = device.starts_with("cuda") || given.gpus.is_some();
        let mut vwci = Vwci::build_with(with_cuda.then_some("cudnn"))?;
        let mut flags = vec![
            format!("--device={device}"),
            format!("--executor={}", given.executor),
        ];
        // A login node may have no driver, without which a CUDA build doesn't start.
        if with_cuda && given.executor == "slurm" {
            std::fs::create_dir_all(out)?;
            flags.push(format!(
                "--program={}",
                vwci.copy_into(out)?.path().display()
            ));
            vwci = Vwci::build()?;
        }
        let vwci = vwci.option("--data-dir", given.data_dir.as_ref());
        for (flag, value) in [
            ("partition", &given.partition),
            ("gpus", &given.gpus),
            ("time", &given.time),
        ] {
            flags.extend(value.iter().map(|value| format!("--{flag}={value}")));
        }
        flags.extend(
            given
                .sbatch
                .iter()
                .map(|option| format!("--sbatch={option}")),
        );
        let mut threads = given.threads.map(usize::from);
        let on_slurm = given.executor == "slurm";
        let hardware = vwci.hardware()?;
        let gpu = hardware.gpus.first().filter(|_| device != "cpu");
        let has_bf16 = match gpu {
            _ if on_slurm && with_cuda => true,
            Some(gpu) => gpu.has_bf16(),
            None => hardware.cpu_bf16,
        };
        let mut jobs = given.jobs.map(usize::from);
        let machine = if on_slurm {
            flags.push("--wait".into());
            "a Slurm cluster".to_owned()
        } else if let Some(gpu) = gpu {
            gpu.name.clone()
        } else {
            let total = threads
                .or(thread::available_parallelism().ok().map(usize::from))
                .unwrap_or(1);
            let each = match jobs {
                Some(jobs) => total / jobs,
                None => preset.threads_per_run.map_or(total, usize::from),
            };
            let each = each.clamp(1, total);
            jobs.get_or_insert(total / each);
            threads = Some(each);
            format!(
                "{}, on {}",
                processor(),
                vwci_eval::number::counted(each, "thread")
            )
        };
        flags.extend(jobs.map(|jobs| format!("--jobs={jobs}")));
        flags.extend(threads.map(|threads| format!("--threads={threads}")));
        let local = (vwci
            .clone()
            .option("--threads", threads.map(|threads| threads.to_string())))
        .option("--device", Some(device).filter(|_| !on_slurm));
        Ok(Self {
            vwci,
            flags,
            local,
            machine,
            fastest_precision: if has_bf16 { "bf16" } else { "f32" },
            out,
            results,
        })
    }

    /// Prints how long `runs` would take. One that goes on from another is timed from fresh weights.
    pub fn estimate(&self, runs: &[Run]) -> Result<()> {
        self.check_data(runs)?;
        let mut trained = trained_first(runs);
        trained.extend(runs.iter().filter(|run| run.parent().is_some()));
        let grid = self.write_grid(&trained, &Folders::new())?;
        process::run(self.sweep(&self.local, &grid).arg("--dry-run"))
    }

    /// Trains and records `runs`. A failure leaves the others to finish.
    pub fn train(&self, runs: &[Run]) -> Result<()> {
        self.check_data(runs)?;
        let mut waiting: Vec<_> = runs.iter().collect();
        let mut folders = Folders::new();
        let first = self.train_stage(&trained_first(runs), &mut waiting, &mut folders);
        let can_start = |run: &&Run| {
            run.parent()
                .is_some_and(|parent| folders.contains_key(&parent.name))
        };
        let later: Vec<_> = runs.iter().filter(can_start).collect();
        first.and(self.train_stage(&later, &mut waiting, &mut folders))?;
        match waiting.first() {
            Some(run) => bail!(
                "{} has the same settings as another run; change the preset",
                run.name
            ),
            None => Ok(()),
        }
    }

    /// A run that asks for no subset must not get one unnoticed.
    fn check_data(&self, runs: &[Run]) -> Result<()> {
        let names: BTreeSet<&str> = runs
            .iter()
            .filter(|run| {
                run.integer("classes")
                    .or(run.integer("train-size"))
                    .is_none()
            })
            .filter_map(|run| run.recipe.get("data")?.as_str())
            .collect();
        names
            .into_iter()
            .try_for_each(|name| self.vwci.check_whole(name))
    }

    /// What `run` is trained in, if its recipe leaves that to the machine.
    fn chosen_precision(&self, run: &Run) -> Option<&'static str> {
        (run.recipe.get("precision")?.as_str()? == "auto").then_some(self.fastest_precision)
    }

    fn train_stage(
        &self,
        runs: &[&Run],
        waiting: &mut Vec<&Run>,
        folders: &mut Folders,
    ) -> Result<()> {
        if runs.is_empty() {
            return Ok(());
        }
        let grid = self.write_grid(runs, folders)?;
        // It checks the grid before anything starts.
        folders.extend(
            self.finished(&grid)
                .context("the preset's recipe is at fault")?,
        );
        let mut command = self.sweep(&self.vwci, &grid);
        let mut sweep = command
            .args(&self.flags)
            .stdout(Stdio::null())
            .spawn()
            .context("cannot start vwci")?;
        let mut last = Instant::now();
        let mut failure = None;
        loop {
            let ended = sweep.try_wait()?;
            if ended.is_some() || last.elapsed() >= BETWEEN_RECORDINGS {
                // Training goes on whatever happens to the measuring, so that no work is lost.
                let finished = self
                    .finished(&grid)
                    .map(|finished| folders.extend(finished));
                failure = finished
                    .and_then(|()| self.record(waiting, folders))
                    .err()
                    .or(failure);
                last = Instant::now();
            }
            if let Some(status) = ended {
                ensure!(
                    status.success(),
                    "some runs did not finish; the same command tries them again"
                );
                return failure.map_or(Ok(()), Err);
            }
            thread::sleep(POLL);
        }
    }

    /// Records the runs that can be measured, and takes them off the list.
    fn record(&self, waiting: &mut Vec<&Run>, folders: &Folders) -> Result<()> {
        let mut outcome = Ok(());
        waiting.retain(|run| {
            let Some(folder) = folders.get(&run.name) else {
                return true;
            };
            let machine = match self.chosen_precision(run) {
                Some(precision) => format!("{}, in {precision}", self.machine),
                None => self.machine.clone(),
            };
            let record = measure::record(&self.local, run, folder, &machine);
            if let Err(error) = record.and_then(|record| Ledger::save(self.results, run, &record)) {
                eprintln!("warning: cannot measure {}: {error:#}", run.name);
                outcome = Err(error.context(format!("cannot measure {}", run.name)));
            }
            false
        });
        outcome
    }

    fn finished(&self, grid: &Path) -> Result<Folders> {
        let status: Results = process::json(self.sweep(&self.local, grid).arg("--status"))?;
        let finished = status
            .runs
            .into_iter()
            .filter(|entry| entry.state == State::Finished);
        Ok(finished
            .map(|entry| (entry.label, entry.run.into()))
            .collect())
    }

    fn write_grid(&self, runs: &[&Run], folders: &Folders) -> Result<PathBuf> {
        let group = |run: &&Run| {
            let mut group = run.recipe.clone();
            group.insert("name".into(), run.name.as_str().into());
            if let Some(precision) = self.chosen_precision(run) {
                group.insert("precision".into(), precision.into());
            }
            if run.in_authors_form {
                group.entry("average").or_insert(0.0.into());
                group.entry("masks-from").or_insert("start".into());
            }
            if let Some(parent) = run.parent()
                && let Some(folder) = folders.get(&parent.name)
            {
                group.insert("init".into(), folder.to_string_lossy().as_ref().into());
            }
            group
        };
        let grid = Table::from_iter([(
            "runs".to_owned(),
            runs.iter().map(group).collect::<Vec<_>>().into(),
        )]);
        let path = self.out.join("grid.toml");
        files::write(&path, grid.to_string())?;
        Ok(path)
    }

    fn sweep(&self, vwci: &Vwci, grid: &Path) -> Command {
        let mut command = vwci.command("sweep");
        command.arg(grid).arg("--out").arg(self.out);
        command
    }
}

/// The runs from scratch that `runs` are or go on from. One that has figures already is trained again
/// if its folder is needed and gone.
fn trained_first(runs: &[Run]) -> Vec<&Run> {
    let mut first: Vec<&Run> = Vec::new();
    for run in runs {
        let run = run.parent().unwrap_or(run);
        if first.iter().all(|known| known.name != run.name) {
            first.push(run);
        }
    }
    first
}

/// As Linux names it, with the family and model that tell generations apart.
fn processor() -> String {
    let text = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let field = |key: &str| {
        let mut fields = text.lines().filter_map(|line| line.split_once(':'));
        fields
            .find(|(name, _)| name.trim() == key)
            .map(|(_, value)| value.trim())
    };
    match (field("model name"), field("cpu family"), field("model")) {
        (Some(name), Some(family), Some(model)) => {
            format!("{name} (family {family}, model {model})")
        }
        _ => format!("a CPU ({})", std::env::consts::ARCH),
    }
}
