//! Running a sweep on this machine.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use vwci_eval::sweep::{RunResult, State};
use vwci_run::folder::Lock;

use super::folder::{Sweep, SweepEvent};
use super::grid::Run;
use crate::{Error, Result};

const POLL: Duration = Duration::from_millis(20);

impl Sweep {
    /// Trains the unfinished runs with the binary `vwci`, one at a time in each slot. A slot is the
    /// flags that its runs get, such as `--device=cuda:1`. A run that fails stops no other.
    ///
    /// Once `should_stop` answers yes, the runs under way save and end, and no more start.
    pub fn train(
        &self,
        vwci: &Path,
        slots: &[Vec<String>],
        should_stop: impl Fn() -> bool,
        mut observer: impl FnMut(SweepEvent<'_>),
    ) -> Result<()> {
        let _lock = Lock::acquire(&self.folder)?;
        let mut waiting = self.prepare()?.into_iter().zip(1..);
        let mut running: Vec<Option<(&Run, Child)>> = slots.iter().map(|_| None).collect();
        let mut stopping = false;
        let mut failure = None;
        loop {
            if !stopping && (should_stop() || failure.is_some()) {
                stopping = true;
                observer(SweepEvent::Stopping);
                (running.iter_mut().flatten()).for_each(|(_, child)| stop(child));
            }
            for (slot, flags) in running.iter_mut().zip(slots) {
                if let Some((run, child)) = slot
                    && let Some(status) = child.try_wait().map_err(Error::io("wait for", vwci))?
                {
                    if !stopping && !should_stop() {
                        observer(SweepEvent::Ended(run, &self.after(run, status)));
                    }
                    *slot = None;
                }
                if slot.is_none()
                    && !(stopping || should_stop() || failure.is_some())
                    && let Some((run, number)) = waiting.next()
                {
                    let log = &self.log(run);
                    observer(SweepEvent::Starting { run, number, log });
                    match self.start(vwci, run, flags) {
                        Ok(child) => *slot = Some((run, child)),
                        Err(error) => failure = Some(error),
                    }
                }
            }
            if running.iter().all(Option::is_none) {
                return failure.map_or(Ok(()), Err);
            }
            std::thread::sleep(POLL);
        }
    }

    fn open_log(&self, run: &Run) -> Result<File> {
        let path = self.log(run);
        let file = File::options().create(true).append(true).open(&path);
        file.map_err(Error::io("write", &path))
    }

    fn start(&self, vwci: &Path, run: &Run, flags: &[String]) -> Result<Child> {
        let mut command = Command::new(vwci);
        command.arg("train").args(flags);
        command.arg("--config").arg(self.recipe(run));
        command.arg("--out").arg(self.run_folder(run));
        command.stdin(Stdio::null()).stdout(Stdio::null());
        let child = command.stderr(self.open_log(run)?).spawn();
        child.map_err(Error::io("start", vwci))
    }

    fn after(&self, run: &Run, status: ExitStatus) -> RunResult {
        if let (State::Pending, Ok(mut log)) = (self.result(run).state, self.open_log(run)) {
            // A process that was killed, as for lack of memory, has said nothing.
            let _ = writeln!(log, "error: the process ended with {status}");
        }
        self.result(run)
    }
}

/// Asks a run to save and stop.
#[cfg(unix)]
fn stop(child: &mut Child) {
    use rustix::process::{Pid, Signal, kill_process};
    let _ = kill_process(Pid::from_child(child), Signal::TERM);
}

/// The console has sent its Ctrl-C to the run as well.
#[cfg(not(unix))]
fn stop(_: &mut Child) {}
