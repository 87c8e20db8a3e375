//! Handing a sweep to Slurm as job arrays.
//!
//! Paths and flags reach the task's script as arguments, never as part of its text.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use vwci_run::folder::{Lock, write_atomically};

use super::folder::{Sweep, SweepEvent};
use crate::{Error, Result};

const TASK: &str = include_str!("task.sh");
/// A task gets this long to save before its time limit.
const WARNING_SECONDS: u32 = 60;
const FIRST_POLL: Duration = Duration::from_secs(1);
const SLOWEST_POLL: Duration = Duration::from_secs(60);
/// Slurm's own default. A task's index must be below it.
const MAX_ARRAY_SIZE: usize = 1001;

/// How to submit a sweep.
#[derive(Clone, Debug, Default)]
pub struct Slurm {
    /// Options for `sbatch`, such as `--time=4:00:00`.
    pub options: Vec<String>,
    /// Flags for each `vwci train`.
    pub train_flags: Vec<String>,
    /// The most tasks that run at once.
    pub at_once: Option<u16>,
}

impl Sweep {
    /// Submits one task for each unfinished run, unless earlier ones are still in the queue. Returns
    /// the ids of the job arrays in the queue. The nodes run a copy of the binary `vwci`.
    pub fn submit(&self, vwci: &Path, slurm: &Slurm) -> Result<Vec<String>> {
        let _lock = Lock::acquire(&self.folder)?;
        // Before the runs' states are read, or one that ends in between would be submitted again.
        let queued = self.queued()?;
        let runs = self.prepare()?;
        if runs.is_empty() {
            return Ok(Vec::new());
        }
        if !queued.is_empty() {
            return Ok(queued);
        }
        let sweep = std::path::absolute(&self.folder).map_err(Error::io("find", &self.folder))?;
        let logs = sweep.join("logs").to_string_lossy().replace('%', "%%");
        if cfg!(unix) && logs.contains('\\') {
            return Err(Error::Slurm(
                "Slurm cannot write its logs under a path with a backslash; choose another --out"
                    .into(),
            ));
        }
        let own = sweep.join("slurm");
        fs::create_dir_all(&own).map_err(Error::io("create the folder", &own))?;
        let names: String = runs.iter().map(|run| format!("{}\n", run.name)).collect();
        write_atomically(own.join("tasks.txt"), names)?;
        write_atomically(own.join("task.sh"), TASK)?;
        // The nodes see this folder, and a rebuild must not change a sweep under way.
        let partial = own.join("vwci.partial");
        let copy = own.join("vwci");
        (fs::copy(vwci, &partial).and_then(|_| fs::rename(&partial, &copy)))
            .map_err(Error::io("write", &copy))?;

        let limit = (slurm.at_once).map_or_else(String::new, |most| format!("%{most}"));
        let most = most_tasks(&slurm.options);
        let mut jobs = Vec::<String>::new();
        for skipped in (0..runs.len()).step_by(most) {
            let mut command = Command::new("sbatch");
            command.args([
                "--parsable",
                "--job-name=vwci",
                "--requeue",
                "--open-mode=append",
            ]);
            command.arg(format!(
                "--array=1-{}{limit}",
                most.min(runs.len() - skipped)
            ));
            command.arg(format!("--signal=B:USR1@{WARNING_SECONDS}"));
            command.arg(format!("--output={logs}/slurm-%A_%a.log"));
            command.args(&slurm.options);
            // The limit is each array's own, so under one they take turns.
            if let Some((id, cluster)) =
                (jobs.last().filter(|_| slurm.at_once.is_some())).map(|job| parts(job))
            {
                command
                    .args(cluster)
                    .arg(format!("--dependency=afterany:{id}"));
            }
            command
                .arg(own.join("task.sh"))
                .arg(&sweep)
                .arg(skipped.to_string());
            let answer = call(command.args(&slurm.train_flags))?;
            if parts(answer.trim()).0.parse::<u64>().is_err() {
                return Err(Error::Slurm(format!(
                    "sbatch answered {answer:?}, not a job id"
                )));
            }
            jobs.push(answer.trim().to_owned());
            write_atomically(self.job_file(), jobs.join("\n"))?;
        }
        Ok(jobs.iter().map(|job| parts(job).0.to_owned()).collect())
    }

    /// Waits until the submitted arrays have left the queue.
    pub fn wait(&self, mut observer: impl FnMut(SweepEvent<'_>)) {
        let mut pause = FIRST_POLL;
        loop {
            match self.queued() {
                Ok(jobs) if jobs.is_empty() => return,
                Ok(_) => {}
                // A busy controller is no reason to give up on days of work.
                Err(error) => observer(SweepEvent::Retrying(&error)),
            }
            std::thread::sleep(pause);
            pause = SLOWEST_POLL.min(pause.mul_f32(1.1));
        }
    }

    /// The ids of the arrays last submitted from this folder that are still in the queue.
    fn queued(&self) -> Result<Vec<String>> {
        let mut queued = Vec::new();
        for job in fs::read_to_string(self.job_file())
            .unwrap_or_default()
            .lines()
        {
            let (id, cluster) = parts(job.trim());
            // Asking for the job itself would fail once Slurm has forgotten it.
            let mut command = Command::new("squeue");
            command.args(["--me", "--all", "--noheader", "--format=%F"]);
            // The user's own filters could hide it.
            for (name, _) in env::vars_os() {
                if name.to_string_lossy().starts_with("SQUEUE_") || name == "SLURM_CLUSTERS" {
                    command.env_remove(name);
                }
            }
            if call(command.args(cluster))?
                .lines()
                .any(|line| line.trim() == id)
            {
                queued.push(id.to_owned());
            }
        }
        Ok(queued)
    }

    /// One line for each array: what `sbatch --parsable` answered.
    fn job_file(&self) -> PathBuf {
        self.folder.join("slurm/job.txt")
    }
}

/// From `ID` or `ID;CLUSTER`, the id and the option that names its cluster.
fn parts(job: &str) -> (&str, Option<String>) {
    match job.split_once(';') {
        Some((id, cluster)) => (id, Some(format!("--clusters={cluster}"))),
        None => (job, None),
    }
}

/// The most tasks that one array may have. A cluster that won't say is taken to have the default.
fn most_tasks(options: &[String]) -> usize {
    let names_cluster =
        |option: &&String| option.starts_with("--clusters=") || option.starts_with("-M");
    let mut command = Command::new("scontrol");
    command.args(options.iter().filter(names_cluster));
    let config = call(command.args(["show", "config"])).unwrap_or_default();
    let number = |key: &str| -> Option<usize> {
        let value = config.split_once(key)?.1.trim_start_matches([' ', '=']);
        value.split([',', '\n']).next()?.trim().parse().ok()
    };
    let most = number("MaxArraySize")
        .unwrap_or(MAX_ARRAY_SIZE)
        .saturating_sub(1);
    most.min(number("max_array_tasks").unwrap_or(most)).max(1)
}

fn call(command: &mut Command) -> Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command.output().map_err(|error| {
        Error::Slurm(format!(
            "cannot run {program}, which Slurm provides: {error}"
        ))
    })?;
    if !output.status.success() {
        let complaint = String::from_utf8_lossy(&output.stderr);
        let complaint = complaint.lines().collect::<Vec<_>>().join("; ");
        return Err(Error::Slurm(format!("{program} failed: {complaint}")));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
