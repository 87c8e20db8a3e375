//! What is known about a GPU before it is opened.

/// A GPU, as its driver describes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gpu {
    /// The N of `cuda:N`.
    pub ordinal: usize,
    /// The product's name.
    pub name: String,
    /// All its memory.
    pub memory_bytes: u64,
    /// Its compute capability, major and minor.
    pub capability: (u32, u32),
}
