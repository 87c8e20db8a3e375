//! What to train and how: the settings, the losses and presets that they name, and their files.
//!
//! Each setting is declared once, in `declarations.rs`. Its flag, its TOML key, its default, its check,
//! its "no effect" warning, its inheritance and its row in `docs/training.md` all follow from that.

mod alpha;
mod declarations;
mod file;
mod losses;
mod presets;
mod resolve;
mod schedule;
mod setting;
mod stored;

pub(crate) use alpha::Alpha;
pub use declarations::Recipe;
pub(crate) use declarations::{FEWEST_ROWS_TO_FOLD, MAX_BATCH};
pub(crate) use losses::SharedObjective;
pub(crate) use schedule::Schedule;
pub use setting::{Inherited, Kind, Setting};
