//! One process's share of a large collection.

use std::str::FromStr;

use crate::Error;

/// Every `N`th item, starting with item `I`. It parses from `I/N`, where `I` counts from 0.
///
/// ```
/// let shard: vwci_fit::Shard = "1/3".parse()?;
/// assert_eq!(shard.take(0..8), [1, 4, 7]);
/// # Ok::<(), vwci_fit::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    index: usize,
    count: usize,
}

impl Shard {
    /// All the items.
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    /// Its items, in order.
    pub fn take<T>(self, items: impl IntoIterator<Item = T>) -> Vec<T> {
        items
            .into_iter()
            .skip(self.index)
            .step_by(self.count)
            .collect()
    }
}

impl FromStr for Shard {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parts = text
            .split_once('/')
            .and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
        match parts {
            Some((index, count)) if index < count => Ok(Self { index, count }),
            _ => Err(Error::Invalid(
                "expected I/N with I counted from 0, such as 0/4 to 3/4".into(),
            )),
        }
    }
}
