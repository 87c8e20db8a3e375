//! Training a grid of settings and seeds, here or on a Slurm cluster.
//!
//! ```
//! use vwci_train::sweep::{State, Sweep};
//!
//! let folder = tempfile::tempdir()?;
//! let grid = folder.path().join("grid.toml");
//! std::fs::write(&grid, "loss = ['ce', 'vwci']\nseed = [0, 1, 2]")?;
//! let results = Sweep::open(grid, folder.path().join("out"))?.results();
//! assert_eq!((results.runs.len(), results.runs[0].state), (6, State::Pending));
//! assert_eq!(results.summary[1].label, "loss=vwci");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`Sweep::train`] and [`Sweep::submit`] start one `vwci train` process for each run, so that no run
//! can take the others down.

mod estimate;
mod folder;
mod grid;
mod local;
mod slurm;

pub use estimate::{Estimate, RunEstimate};
pub use folder::{Sweep, SweepEvent, TABLES};
pub use grid::Run;
pub use slurm::Slurm;
pub use vwci_eval::sweep::{GroupResult, Results, RunResult, State};
