//! Reads predictions from `.npy`, `.npz`, safetensors, Parquet, text, JSON Lines and Excel files.
//!
//! A file is given as `PATH` or `PATH:KEY`. The key names an array of an archive, or columns of a
//! table (`cat,dog` or `logit_*`). The format is told from the content, not from the extension.
//!
//! Reading has three steps. `vwci-files` turns the file into columns. Each column then gets a role,
//! which [`Reader`]'s setters overrule. Last, a result that shows signs of a misreading is refused.
//!
//! ```
//! use vwci_metrics::{ScoreKind, read::Reader};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("pets.csv");
//! std::fs::write(&path, "cat;dog;label\n0,9;0,1;cat\n0,6;0,4;dog\n")?;
//! let loaded = Reader::new().predictions(ScoreKind::Probabilities, &path, None)?;
//! assert_eq!(loaded.value.class_name(1), "dog");
//! assert_eq!(loaded.value.summary(15)?.accuracy, 0.5);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod beside;
mod by_class;
mod classes;
mod columns;
mod confidences;
mod doubt;
mod error;
mod families;
mod features;
mod frame;
mod identifiers;
mod join;
mod labels;
mod loaded;
mod location;
mod memory;
mod names;
mod reader;
mod room;
mod scores;
mod settings;
mod splits;

pub use beside::{LabelRows, Pairing};
pub use by_class::Costs;
pub use error::{Error, Result};
pub use features::FeatureRows;
pub use loaded::{Identifier, Loaded, ScoreRows};
pub use memory::{LabelColumn, Matched};
pub use names::names_rows;
pub use room::check_room;
pub use settings::Reader;
