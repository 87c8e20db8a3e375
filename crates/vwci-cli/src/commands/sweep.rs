//! `vwci sweep`: train a grid of settings and seeds, here or on a Slurm cluster.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use indicatif::HumanDuration;
use serde::Serialize;
use vwci_eval::number::{UNAVAILABLE, counted, decimal, percent};
use vwci_kernels::DeviceChoice;
use vwci_report::{Render, Table};
use vwci_train::sweep::{Estimate, Results, Slurm, State, Sweep, SweepEvent, TABLES};

use crate::executable::executable;
use crate::global::Global;
use crate::save;
use crate::{output, signals};

const EXAMPLES: &str = "\
A grid is a recipe in which a list gives each of its values in turn:
  data = \"sample\"
  width = 0.25
  loss = [\"ce\", \"vwci\"]
  seed = [0, 1, 2]

Examples:
  vwci sweep grid.toml --out runs/grid --dry-run
  vwci sweep grid.toml --out runs/grid
  vwci sweep grid.toml --out runs/grid --executor slurm --partition gpu --gpus 1 --time 4:00:00

The same command resumes: finished runs are kept, and failed ones are tried again.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The grid
    #[arg(value_name = "FILE.toml")]
    grid: PathBuf,
    /// The folder for the runs, their logs and the figures
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Where the runs are trained
    #[arg(long, value_enum, default_value_t)]
    executor: Executor,
    /// Runs at once [default: one, or one on each GPU; on Slurm, as many as it allows]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    jobs: Option<u16>,
    /// Try a few steps of each unfinished run, and say how long they would take
    #[arg(long)]
    dry_run: bool,
    /// Gather the figures so far, and train nothing
    #[arg(long, conflicts_with = "dry_run")]
    status: bool,
    #[command(flatten)]
    slurm: SlurmFlags,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Executor {
    /// Processes on this machine
    #[default]
    Local,
    /// A job array, through sbatch
    Slurm,
}

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Slurm")]
struct SlurmFlags {
    /// The partition to submit to
    #[arg(long, value_name = "NAME")]
    partition: Option<String>,
    /// The GPU of each task, as sbatch's --gpus takes it: 1, or a100:1
    #[arg(long, value_name = "[TYPE:]N")]
    gpus: Option<String>,
    /// Time limit of each task, such as 4:00:00; one that runs out is requeued and resumes
    #[arg(long, value_name = "TIME")]
    time: Option<String>,
    /// Any other option for sbatch, such as --sbatch=--mem=16G; may be repeated
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    sbatch: Vec<String>,
    /// The vwci binary that the tasks run, such as a CUDA build that can't start here [default: this one]
    #[arg(long, value_name = "FILE")]
    program: Option<PathBuf>,
    /// Wait until the array has left the queue
    #[arg(long)]
    wait: bool,
}

pub fn run(args: Args, global: &Global) -> Result<()> {
    if args.executor == Executor::Local && args.slurm != SlurmFlags::default() {
        return Err(output::usage(
            "--partition, --gpus, --time, --sbatch, --program and --wait need --executor slurm",
        ));
    }
    let sweep = Sweep::open(&args.grid, &args.out)?;
    if args.dry_run {
        let device = global.device()?;
        let data_dir = global.data_dir.as_deref();
        let estimate = sweep.estimate(&device, data_dir, |event| show(event, 0));
        return print_estimate(&estimate, global);
    }
    let job = if args.status {
        None
    } else {
        execute(&sweep, &args, global)?
    };
    let mut results = sweep.results();
    results.job = job;
    // The figures are printed even if they can't be saved.
    let saved = (!args.status).then(|| save_tables(results.clone(), &args.out));
    if global.json {
        output::json(&results)?;
    } else {
        output::text(results.to_text())?;
    }
    saved.transpose()?;
    if results.job.is_some() {
        return Ok(());
    }
    let mut left = 0;
    for (run, result) in sweep.runs().iter().zip(&results.runs) {
        left += usize::from(result.state != State::Finished);
        if let Some(why) = &result.error {
            output::warn(format_args!("{}: {why}", run.name));
        }
    }
    if left > 0 && !args.status {
        let all = counted(results.runs.len(), "run");
        bail!("{left} of {all} did not finish; the same command tries again");
    }
    Ok(())
}

/// Trains or submits what is unfinished. Returns the ids of the job arrays that are still queued.
fn execute(sweep: &Sweep, args: &Args, global: &Global) -> Result<Option<String>> {
    let all = sweep.runs().len();
    let left = sweep.unfinished().len();
    output::status(format_args!(
        "{}, {} finished",
        counted(all, "run"),
        all - left
    ));
    if left == 0 {
        return Ok(None);
    }
    let vwci = executable().context("cannot find the vwci binary")?;
    if args.executor == Executor::Local {
        let slots = slots(args.jobs, global)?;
        signals::hold();
        let trained = sweep.train(&vwci, &slots, signals::asked_to_stop, |event| {
            show(event, left)
        });
        signals::release();
        return Ok(trained.map(|()| None)?);
    }
    let mut slurm = Slurm::default();
    let flags = &args.slurm;
    for (option, value) in [
        ("partition", &flags.partition),
        ("gpus", &flags.gpus),
        ("time", &flags.time),
        (
            "cpus-per-task",
            &global.threads.map(|count| count.to_string()),
        ),
    ] {
        (slurm.options).extend(value.iter().map(|value| format!("--{option}={value}")));
    }
    slurm.options.extend_from_slice(&flags.sbatch);
    // With `auto`, a task that can't use its GPU would train on the CPU.
    let device = match global.device {
        DeviceChoice::Auto if slurm.options.iter().any(|option| asks_for_gpu(option)) => {
            DeviceChoice::Cuda(None)
        }
        chosen => chosen,
    };
    if matches!(device, DeviceChoice::Cuda(_))
        && flags.program.is_none()
        && !cfg!(any(feature = "cuda", feature = "cudnn"))
    {
        bail!(
            "the tasks ask for a GPU, and this build has no CUDA support; give them one that has with --program FILE (see docs/gpu.md)"
        );
    }
    let vwci = flags.program.as_ref().unwrap_or(&vwci);
    ensure!(vwci.is_file(), "there is no file {}", vwci.display());
    slurm.train_flags = train_flags(global.threads, &device.to_string(), global);
    slurm.at_once = args.jobs;
    let job = sweep.submit(vwci, &slurm)?.join(",");
    if job.is_empty() {
        return Ok(None);
    }
    if flags.wait {
        output::status(format_args!("waiting for job array {job}"));
        sweep.wait(|event| show(event, left));
        return Ok(None);
    }
    output::status(format_args!(
        "job array {job} is in the queue; the same command gathers its figures"
    ));
    Ok(Some(job))
}

fn asks_for_gpu(sbatch_option: &str) -> bool {
    let starts = |start| sbatch_option.starts_with(start);
    let is_named =
        starts("--gpus") || starts("-G") || (starts("--gres") && sbatch_option.contains("gpu"));
    is_named
        && !["=0", ":0"]
            .iter()
            .any(|none| sbatch_option.ends_with(none))
}

fn show(event: SweepEvent<'_>, unfinished: usize) {
    output::status(match event {
        SweepEvent::Timing(run) => format!("timing {}", run.name),
        SweepEvent::Starting {
            run, number, log, ..
        } => {
            format!(
                "[{number}/{unfinished}] {}: see {}",
                run.label,
                log.display()
            )
        }
        SweepEvent::Ended(run, result) => match &result.error {
            Some(why) => return output::warn(format_args!("{} failed: {why}", run.name)),
            None => format!(
                "{}: accuracy {}, ECE {}, NLL {}",
                run.name,
                result.accuracy.map_or(UNAVAILABLE.to_owned(), percent),
                decimal(result.ece),
                decimal(result.nll),
            ),
        },
        SweepEvent::Stopping => "stopping; the same command resumes the sweep".to_owned(),
        SweepEvent::Retrying(error) => return output::warn(format_args!("{error}; trying again")),
    });
}

fn save_tables(mut results: Results, folder: &Path) -> Result<()> {
    fn save(path: &Path, rows: &[impl Serialize]) -> Result<()> {
        save::stream(path, |file| {
            let mut table = csv::Writer::from_writer(file);
            rows.iter().try_for_each(|row| table.serialize(row))?;
            Ok(table.flush()?)
        })
    }
    let runs = results.runs.iter_mut();
    let texts = runs.flat_map(|run| {
        [&mut run.label, &mut run.run]
            .into_iter()
            .chain(&mut run.error)
    });
    for text in texts.chain(results.summary.iter_mut().map(|group| &mut group.label)) {
        *text = vwci_files::spreadsheet_text(text).into_owned();
    }
    let [runs, summary] = TABLES.map(|name| folder.join(name));
    save(&runs, &results.runs)?;
    save(&summary, &results.summary)
}

fn print_estimate(estimate: &Estimate, global: &Global) -> Result<()> {
    let spell = |seconds| {
        HumanDuration(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)).to_string()
    };
    let mut table = Table::new(["Run", "Time", "Settings"]).with_remarks();
    let mut failed = 0;
    for run in &estimate.runs {
        if let Some(why) = &run.error {
            failed += 1;
            output::warn(format_args!("{} would fail: {why}", run.name));
        }
        let time = run.seconds.map_or("fails".to_owned(), spell);
        table.row([run.name.clone(), time, run.label.clone()]);
    }
    if global.json {
        output::json(estimate)?;
    } else {
        output::text(format_args!(
            "{table}\n\n{} to train and {} finished: about {}, one at a time on this machine.",
            counted(estimate.runs.len(), "run"),
            estimate.finished,
            spell(estimate.seconds),
        ))?;
    }
    if failed > 0 {
        bail!("{} would fail", counted(failed, "run"));
    }
    Ok(())
}

/// The flags of each run that trains at once: the GPUs in turn, and an equal share of the cores.
fn slots(jobs: Option<u16>, global: &Global) -> Result<Vec<Vec<String>>> {
    let devices = global.devices()?;
    let jobs = jobs.map_or(devices.len(), usize::from);
    let share = (rayon::current_num_threads() / jobs).clamp(1, u16::MAX.into()) as u16;
    let threads = Some(global.threads.unwrap_or(share));
    let slots = devices.iter().cycle().take(jobs);
    Ok(slots
        .map(|device| train_flags(threads, device, global))
        .collect())
}

fn train_flags(threads: Option<u16>, device: &str, global: &Global) -> Vec<String> {
    let threads = threads.map(|threads| format!("--threads={threads}"));
    let data_dir = global.data_dir.as_ref();
    let data_dir = data_dir.map(|folder| format!("--data-dir={}", folder.display()));
    let flags = [Some(format!("--device={device}")), threads, data_dir];
    flags.into_iter().flatten().collect()
}
