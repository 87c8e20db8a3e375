//! Progress on stderr: a bar with an ETA on a terminal, plain lines otherwise.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};
use vwci_data::{ImageSet, Progress, fetch};
use vwci_eval::number::{count, counted, percent};
use vwci_train::{Epoch, Event};

use crate::output;

/// Without a terminal, the longest silence before a line says that work goes on.
const QUIET: Duration = Duration::from_secs(30);

/// The most classes whose sizes are each given.
const CLASSES_LISTED: usize = 20;

/// Progress through a known amount of work.
pub struct Meter {
    bar: ProgressBar,
    label: String,
    total: u64,
    /// When this process began, and how much was done by then.
    start: (Instant, u64),
    done: u64,
    last_line: Instant,
}

impl Meter {
    pub fn new(label: &str, done: u64, total: u64) -> Self {
        let style = ProgressStyle::with_template("{prefix} [{bar:24}] {percent}% {wide_msg}")
            .unwrap_or_else(|_| ProgressStyle::default_bar())
            .progress_chars("=> ");
        let label = vwci_report::printable(label).into_owned();
        let bar = ProgressBar::new(total)
            .with_style(style)
            .with_prefix(label.clone());
        let bar = bar
            .with_position(done)
            .with_finish(ProgressFinish::AndClear);
        let now = Instant::now();
        Self {
            bar,
            label,
            total,
            start: (now, done),
            done,
            last_line: now,
        }
    }

    pub fn set(&mut self, done: u64, detail: &str) {
        self.done = done;
        if !self.bar.is_hidden() {
            self.bar.set_position(done);
            self.bar
                .set_message(format!("{}, {detail}", self.time_left()));
        } else if self.last_line.elapsed() >= QUIET {
            let share = 100 * done / self.total.max(1);
            self.line(&format!(
                "{} {share}%, {detail}, {}",
                self.label,
                self.time_left()
            ));
        }
    }

    /// Prints a line that stays.
    pub fn line(&mut self, text: &str) {
        self.bar.suspend(|| output::status(text));
        self.last_line = Instant::now();
    }

    fn time_left(&self) -> String {
        let (since, done_then) = self.start;
        let done = self.done.saturating_sub(done_then) as f64;
        let left = self.total.saturating_sub(self.done) as f64;
        match Duration::try_from_secs_f64(since.elapsed().as_secs_f64() * left / done) {
            Ok(left) => format!("ETA {:#}", HumanDuration(left)),
            Err(_) => "ETA unknown".to_owned(),
        }
    }
}

/// Shows notes, warnings and downloads, and a meter for the piece of work under way.
#[derive(Default)]
pub struct Status {
    meter: Option<Meter>,
}

impl Status {
    pub fn show(&mut self, progress: Progress<'_>) {
        match progress {
            Progress::Note(note) => self.line(&format!("note: {note}")),
            Progress::Warning(warning) => self.line(&format!("warning: {warning}")),
            Progress::Waiting => {
                self.line("waiting for another process that is decoding the same images")
            }
            Progress::Unreadable { path, problem } => {
                self.line(&format!("unreadable: {}: {problem}", path.display()));
            }
            Progress::Working { done, total, .. } if done == total => self.meter = None,
            Progress::Working { work, done, total } => {
                self.meter.take_if(|meter| meter.label != work);
                let start = || Meter::new(work, done as u64, total as u64);
                let meter = self.meter.get_or_insert_with(start);
                meter.set(done as u64, &format!("{} of {}", count(done), count(total)));
            }
        }
    }

    pub fn show_download(&mut self, progress: fetch::Progress<'_>) {
        let line = match progress {
            fetch::Progress::Downloading { file, done, total } => {
                let meter = self.meter.get_or_insert_with(|| {
                    let megabytes = total.div_ceil(1_000_000);
                    output::status(format_args!("downloading {file} ({megabytes} MB)"));
                    Meter::new(file, done, total)
                });
                let megabytes = format!("{} of {} MB", done / 1_000_000, total / 1_000_000);
                return meter.set(done, &megabytes);
            }
            fetch::Progress::Waiting => {
                "waiting for another process that is fetching this data set".to_owned()
            }
            fetch::Progress::Retrying { file, reason, .. } => {
                format!("{file}: {reason}; trying again")
            }
            fetch::Progress::Verifying { file, .. } => format!("checking {file}"),
            fetch::Progress::Unpacking { file, .. } => format!("unpacking {file}"),
            fetch::Progress::NoConfig { repository, file } => format!(
                "warning: the {file} of {repository} can't be fetched, so its weights are taken for a plain ResNet with ImageNet's normalisation"
            ),
        };
        self.meter = None;
        output::status(line);
    }

    fn line(&mut self, text: &str) {
        match &mut self.meter {
            Some(meter) => meter.line(text),
            None => output::status(text),
        }
    }
}

/// Shows the events of a fit, or of the making of features.
pub fn fitting(name: &str) -> impl FnMut(vwci_fit::Event<'_>) -> ControlFlow<()> + Send {
    let mut training = TrainingProgress::new(name);
    move |event| {
        match event {
            vwci_fit::Event::Progress(progress) => training.status.show(progress),
            vwci_fit::Event::Fetching(progress) => training.status.show_download(progress),
            vwci_fit::Event::Training(event) => training.show(event),
        }
        ControlFlow::Continue(())
    }
}

/// Shows the events of one run.
pub struct TrainingProgress<'a> {
    name: &'a str,
    status: Status,
    epochs: usize,
    steps_per_epoch: usize,
}

impl<'a> TrainingProgress<'a> {
    pub fn new(name: &'a str) -> Self {
        Self {
            name,
            status: Status::default(),
            epochs: 0,
            steps_per_epoch: 1,
        }
    }

    pub fn show(&mut self, event: Event<'_>) {
        let name = self.name;
        match (event, &mut self.status.meter) {
            (Event::AlreadyFinished, _) => output::status(format_args!("{name}: already finished")),
            (Event::Steering { held_out: 0, .. }, _) => output::status(format_args!(
                "{name}: holding images out for alpha needs 500 training images besides those for validation, so this run has the rule hellinger"
            )),
            (Event::Steering { held_out, .. }, _) => output::status(format_args!(
                "{name}: {} images are held out to steer alpha",
                count(held_out)
            )),
            (Event::KeepingStart, meter) => {
                *meter = None;
                output::warn(format_args!(
                    "{name}: training did harm on the held-out images, so it is undone; the result is the run in init with a temperature"
                ));
            }
            (Event::NotFolding(reason), meter) => {
                // It comes before the first step or after the last, so the bar can go.
                *meter = None;
                output::warn(format_args!(
                    "{name}: no temperature is folded in: {reason}"
                ));
            }
            (Event::Fetching(progress), _) => self.status.show_download(progress),
            (Event::Loading(progress), _) => {
                if let Progress::Working {
                    done: 0,
                    total: total @ 1..,
                    ..
                } = progress
                {
                    output::status(format_args!("{name}: decoding {}", counted(total, "image")));
                }
                self.status.show(progress);
            }
            (
                Event::Loaded {
                    train,
                    validation,
                    test,
                    ..
                },
                _,
            ) => {
                self.status.meter = None;
                let sets = [
                    ("training", Some(train)),
                    ("validation", validation),
                    ("test", Some(test)),
                ];
                let sets = sets
                    .into_iter()
                    .filter_map(|(name, set)| Some((name, set?)));
                sizes(&sets.collect::<Vec<_>>())
                    .iter()
                    .for_each(output::status);
            }
            (
                Event::Started {
                    train_rows,
                    classes,
                    parameters,
                    epochs,
                    steps_per_epoch,
                    steps_done,
                    ..
                },
                _,
            ) => {
                let steps = epochs * steps_per_epoch;
                output::status(format_args!(
                    "{name}: {} images of {classes} classes, {} parameters, {}",
                    count(train_rows),
                    count(parameters),
                    counted(steps, "step"),
                ));
                if steps_done > 0 {
                    let epoch = steps_done / steps_per_epoch;
                    output::status(format_args!(
                        "{name}: resuming after epoch {epoch}, from step {}",
                        count(steps_done)
                    ));
                }
                self.status.meter = Some(Meter::new(name, steps_done as u64, steps as u64));
                self.epochs = epochs;
                self.steps_per_epoch = steps_per_epoch;
            }
            (
                Event::Step {
                    steps_done, loss, ..
                },
                Some(meter),
            ) => {
                let epoch = steps_done.div_ceil(self.steps_per_epoch);
                let detail = format!("epoch {epoch}/{}, loss {loss:.3}", self.epochs);
                meter.set(steps_done as u64, &detail);
            }
            (Event::Epoch(epoch), Some(meter)) if meter.bar.is_hidden() => {
                let number = epoch.epoch;
                let figures = figures(epoch);
                let left = meter.time_left();
                meter.line(&format!(
                    "{name}: epoch {number}/{}, {figures}, {left}",
                    self.epochs
                ));
            }
            _ => {}
        }
    }
}

/// A table of the images in each set and class. Of many classes, it has the smallest.
fn sizes(sets: &[(&str, &ImageSet)]) -> Vec<String> {
    let line = |cells: Vec<String>, label: &str| {
        let cells: String = cells.iter().map(|cell| format!("{cell:>10}  ")).collect();
        cells + label
    };
    let names = sets[0].1.class_names();
    let counts: Vec<Vec<usize>> = sets.iter().map(|(_, set)| set.class_counts()).collect();
    let mut classes: Vec<usize> = (0..names.len()).collect();
    classes.sort_by_key(|&class| counts[0][class]);
    classes.truncate(CLASSES_LISTED);
    classes.sort_unstable();

    let mut lines = vec![line(
        sets.iter().map(|(name, _)| (*name).into()).collect(),
        "class",
    )];
    for &class in &classes {
        lines.push(line(
            counts.iter().map(|set| count(set[class])).collect(),
            &names[class],
        ));
    }
    let mut all = format!("in all {} classes", count(names.len()));
    if names.len() > CLASSES_LISTED {
        all += &format!(", of which these {CLASSES_LISTED} are the smallest");
    }
    lines.push(line(
        sets.iter().map(|(_, set)| count(set.len())).collect(),
        &all,
    ));
    lines
}

fn figures(epoch: &Epoch) -> String {
    let mut line = format!(
        "loss {:.4}, accuracy {}",
        epoch.loss,
        percent(epoch.accuracy)
    );
    if let Some(alpha) = epoch.mean_alpha {
        line += &format!(", alpha {alpha:.3}");
    }
    if let (Some(accuracy), Some(ece), Some(nll)) =
        (epoch.val_accuracy, epoch.val_ece, epoch.val_nll)
    {
        line += &format!(
            ", validation {} ECE {ece:.4} NLL {nll:.4}",
            percent(accuracy)
        );
    }
    line
}
