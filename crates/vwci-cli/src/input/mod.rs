//! From flags to predictions, networks and calibrators.

mod beside;
pub mod flags;
mod model;
mod one;
mod photos;
mod several;
mod source;

pub use self::beside::Beside;
pub use self::model::Model;
pub use self::one::One;
pub use self::photos::file_column;
pub use self::several::Several;
pub use self::source::{Reading, ScoreFlags, Source, noted};
