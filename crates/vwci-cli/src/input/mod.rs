//! From flags to predictions, networks and calibrators.

pub mod flags;
mod model;
mod one;
mod several;
mod source;

pub use self::model::Model;
pub use self::one::One;
pub use self::several::Several;
pub use self::source::{Reading, ScoreFlags, Source};
