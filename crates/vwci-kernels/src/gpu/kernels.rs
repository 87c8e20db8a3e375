//! Launches of `kernels.cu`. Each checks the tensors' types and sizes, so that no kernel can leave
//! their memory.

use candle_core::{DType, Tensor};

use super::backend::{BLOCK_SIZE, Backend, Target, Window, Word};
use crate::graph::{NORM_EPSILON, NORM_MOMENTUM, Pool};
use crate::noise::Mask;
use crate::{Error, Result, SgdStep};

/// The kernels and cuDNN count a tensor's elements in 31 bits.
pub const MOST_ELEMENTS: usize = i32::MAX as usize;
/// The values that a thread takes in one access, where sizes and addresses allow.
const PACK: usize = 4;

/// y = mask × relu(affine(x) + gain × branch), with any of the parts left out.
#[derive(Default)]
pub struct Activation {
    /// A bias; or a batch norm's shift, scale, running mean and running variance.
    pub affine: Vec<Tensor>,
    pub branch: Option<(Tensor, f32)>,
    pub relu: bool,
    pub mask: Option<Mask>,
}

/// The parameters of one launch.
struct Launch<'a> {
    backend: &'a dyn Backend,
    words: Vec<Word>,
}

impl<'a> Launch<'a> {
    fn new(backend: &'a dyn Backend) -> Self {
        let words = Vec::with_capacity(16);
        Self { backend, words }
    }

    fn push(mut self, word: Word) -> Self {
        self.words.push(word);
        self
    }

    fn integers<const N: usize>(self, values: [usize; N]) -> Self {
        let push = |launch: Self, value| launch.push(Word::Integer(value as u64));
        values.into_iter().fold(self, push)
    }

    fn flag(self, flag: bool) -> Self {
        self.integers([flag.into()])
    }

    fn float(self, value: impl Into<f64>) -> Self {
        self.push(Word::Float(value.into()))
    }

    fn mask(self, mask: Option<Mask>, map: &Tensor) -> Self {
        let span = mask.map_or(1, |mask| mask.span(map.dims().iter().skip(1).product()));
        let (key, threshold, gain) = mask.map_or((0, 0, 1.0), Mask::parts);
        let launch = self.push(Word::Integer(key));
        launch
            .push(Word::Integer(threshold.into()))
            .float(gain)
            .integers([span])
    }

    /// A contiguous tensor of `count` elements, or a null pointer.
    fn tensor(self, tensor: Option<&Tensor>, dtype: DType, count: usize) -> Result<Self> {
        let Some(tensor) = tensor else {
            return Ok(self.push(Word::Pointer(0)));
        };
        let fits = tensor.is_contiguous() && tensor.elem_count() == count;
        self.pointer(tensor, dtype, fits && count <= MOST_ELEMENTS)
    }

    fn map<'t>(self, map: impl Into<Option<&'t Tensor>>, count: usize) -> Result<Self> {
        let dtype = self.backend.dtype();
        self.tensor(map.into(), dtype, count)
    }

    fn vector<'t>(self, vector: impl Into<Option<&'t Tensor>>, count: usize) -> Result<Self> {
        self.tensor(vector.into(), DType::F32, count)
    }

    fn vectors<const N: usize>(self, vectors: [&Tensor; N], count: usize) -> Result<Self> {
        (vectors.into_iter()).try_fold(self, |launch, vector| launch.vector(vector, count))
    }

    fn pointer(self, tensor: &Tensor, dtype: DType, fits: bool) -> Result<Self> {
        if !fits || tensor.dtype() != dtype {
            let found = (tensor.dtype(), tensor.layout());
            let expected = "the type and shape of its layer, and under 2³¹ elements";
            return Err(Error::argument("a GPU kernel's tensor", found, expected));
        }
        let address = self.backend.address(tensor)?;
        Ok(self.push(Word::Pointer(address)))
    }

    fn run(self, kernel: &'static str, threads: usize) -> Result<()> {
        if threads == 0 {
            return Ok(());
        }
        let blocks = threads.div_ceil(BLOCK_SIZE as usize) as u32;
        // SAFETY: each caller in this file gives its kernel's parameters, which the emulator checks,
        // and `pointer` has compared each tensor with the counts that the kernel is given.
        unsafe { self.backend.launch(kernel, blocks, &self.words) }
    }

    /// Runs a kernel whose last parameter is `wide`. Packs must divide all of `lengths`.
    fn run_packed(self, kernel: &'static str, count: usize, lengths: &[usize]) -> Result<()> {
        let bytes = (PACK * self.backend.dtype().size_in_bytes()) as u64;
        let misaligned = |word: &Word| matches!(word, Word::Pointer(at) if at % bytes != 0);
        let wide =
            lengths.iter().all(|length| length % PACK == 0) && !self.words.iter().any(misaligned);
        self.flag(wide)
            .run(kernel, if wide { count / PACK } else { count })
    }
}

/// Copies or adds a map. Either may be a range of a wider map's channels.
pub fn copy(backend: &dyn Backend, from: &Tensor, target: Target<&Tensor>) -> Result<()> {
    let count = from.elem_count();
    let width = from.dims4()?.3;
    let mut launch = Launch::new(backend);
    for map in [target.into, from] {
        let (images, height, columns, _) = map.dims4()?;
        let stride = map.stride()[2];
        let evenly_spaced =
            map.stride() == [height * columns * stride, columns * stride, stride, 1];
        let fits = map.dims() == from.dims() && images * map.stride()[0] <= MOST_ELEMENTS;
        launch = launch.pointer(map, backend.dtype(), evenly_spaced && fits)?;
    }
    let lengths = [count, width, target.into.stride()[2], from.stride()[2]];
    let launch = launch.integers(lengths).flag(target.add);
    launch.run_packed("copy_rows", count, &lengths)
}

pub fn activate(backend: &dyn Backend, x: &Tensor, y: &Tensor, parts: &Activation) -> Result<()> {
    let count = y.elem_count();
    let channels = y.dims4()?.3;
    let mut launch = Launch::new(backend).map(y, count)?.map(x, count)?;
    assert!(matches!(parts.affine.len(), 0 | 1 | 4));
    for index in 0..4 {
        launch = launch.vector(parts.affine.get(index), channels)?;
    }
    let (branch, gain) = parts.branch.clone().unzip();
    (launch.float(NORM_EPSILON).integers([channels]))
        .map(branch.as_ref(), count)?
        .float(gain.unwrap_or(0.0))
        .flag(parts.relu)
        .mask(parts.mask, y)
        .integers([count])
        .run_packed("activate", count, &[count])
}

/// The gradients of an [`Activation`] with no affine part. `y` is its output, if it has a ReLU.
pub fn activate_backward(
    backend: &dyn Backend,
    dy: &Tensor,
    y: Option<&Tensor>,
    mask: Option<Mask>,
    dx: Target<&Tensor>,
    branch: Option<(Target<&Tensor>, f32)>,
) -> Result<()> {
    let count = dy.elem_count();
    let (branch, gain) = branch.unzip();
    (Launch::new(backend).map(dx.into, count)?.flag(dx.add))
        .map(branch.map(|branch| branch.into), count)?
        .flag(branch.is_some_and(|branch| branch.add))
        .float(gain.unwrap_or(0.0))
        .map(dy, count)?
        .map(y, count)?
        .mask(mask, dy)
        .integers([count])
        .run_packed("activate_backward", count, &[count])
}

/// A batch norm's input, in which each of the `lanes` has its own statistics.
#[derive(Clone, Copy)]
pub struct Norm<'a> {
    pub x: &'a Tensor,
    pub lanes: usize,
    pub scale: &'a Tensor,
}

impl Norm<'_> {
    /// Writes `y`, moves the `running` mean and variance, and returns the batch's moments.
    pub fn forward(
        self,
        backend: &dyn Backend,
        shift: &Tensor,
        y: &Tensor,
        running: [&Tensor; 2],
    ) -> Result<Tensor> {
        let sizes @ [_, channels, count] = self.sizes()?;
        let moments = self.means(backend, None)?;
        (Launch::new(backend).map(y, count)?.map(self.x, count)?)
            .vector(&moments, 2 * self.lanes * channels)?
            .vectors([self.scale, shift, running[0], running[1]], channels)?
            .float(NORM_MOMENTUM)
            .float(NORM_EPSILON)
            .integers(sizes)
            .run_packed("normalize", count, &[channels])?;
        Ok(moments)
    }

    /// The gradients by the input, and by the scale and the shift.
    pub fn backward(
        self,
        backend: &dyn Backend,
        moments: &Tensor,
        dy: &Tensor,
        dx: Target<&Tensor>,
        [by_scale, by_shift]: [&Tensor; 2],
    ) -> Result<()> {
        let sizes @ [_, channels, count] = self.sizes()?;
        let means = self.means(backend, Some((dy, moments)))?;
        (Launch::new(backend).map(dx.into, count)?.flag(dx.add))
            .map(dy, count)?
            .map(self.x, count)?
            .vectors([moments, &means], 2 * self.lanes * channels)?
            .vectors([self.scale, by_scale, by_shift], channels)?
            .integers(sizes)
            .run_packed("normalize_backward", count, &[channels])
    }

    /// A lane's pixels, the channels, and all the values.
    fn sizes(self) -> Result<[usize; 3]> {
        let count = self.x.elem_count();
        let channels = self.x.dims4()?.3;
        assert!(count.is_multiple_of(self.lanes * channels));
        Ok([count / channels / self.lanes, channels, count])
    }

    /// The moments, or given the output's gradient and those, what the backward pass needs.
    fn means(self, backend: &dyn Backend, backward: Option<(&Tensor, &Tensor)>) -> Result<Tensor> {
        let [rows, channels, count] = self.sizes()?;
        let (dy, moments) = backward.unzip();
        // Both kernels' threads then have as many values to add.
        let chunks = rows.isqrt();
        let pairs = self.lanes * channels;
        let parts = backend.allocate((2 * pairs * chunks).into(), DType::F32)?;
        let means = backend.allocate((2 * pairs).into(), DType::F32)?;
        (Launch::new(backend).vector(&parts, 2 * pairs * chunks)?)
            .map(self.x, count)?
            .map(dy, count)?
            .vector(moments, 2 * pairs)?
            .integers([rows, channels, chunks, pairs * chunks])
            .run("norm_sums", pairs * chunks)?;
        (Launch::new(backend).vector(&means, 2 * pairs)?)
            .vector(&parts, 2 * pairs * chunks)?
            .map(dy.is_none().then_some(self.x), count)?
            .float(NORM_EPSILON)
            .integers([rows, channels, chunks, pairs])
            .run("norm_means", pairs)?;
        Ok(means)
    }
}

/// Writes each channel's sum over a map.
pub fn sum_rows(backend: &dyn Backend, map: &Tensor, sums: &Tensor) -> Result<()> {
    let count = map.elem_count();
    let channels = map.dims4()?.3;
    (Launch::new(backend).vector(sums, channels)?)
        .map(map, count)?
        .integers([count / channels, channels])
        .run("sum_rows", channels)
}

/// Pools with cuDNN where it has the window, and otherwise with our kernel.
pub fn pool(backend: &dyn Backend, pool: Pool, x: &Tensor, y: &Tensor) -> Result<()> {
    if let Some(window) = Window::of(pool, x.dim(1)?, x.dim(2)?) {
        return backend.pool(window, x, y);
    }
    let (sizes, count) = pool_sizes(pool, x)?;
    (Launch::new(backend).map(y, count)?.map(x, x.elem_count())?)
        .flag(pool.selects())
        .integers(sizes)
        .integers([count])
        .run("pool", count)
}

pub fn pool_backward(
    backend: &dyn Backend,
    pool: Pool,
    [x, y]: [&Tensor; 2],
    dy: &Tensor,
    dx: Target<&Tensor>,
) -> Result<()> {
    if let Some(window) = Window::of(pool, x.dim(1)?, x.dim(2)?) {
        return backend.pool_backward(window, [x, y], dy, dx);
    }
    let (sizes, count) = pool_sizes(pool, x)?;
    let inputs = x.elem_count();
    (Launch::new(backend).map(dx.into, inputs)?.flag(dx.add))
        .map(dy, count)?
        .map(x, inputs)?
        .flag(pool.selects())
        .integers(sizes)
        .integers([count])
        .run("pool_backward", count)
}

/// The input's height, width and channels and the window's height and width; and the outputs.
fn pool_sizes(pool: Pool, x: &Tensor) -> Result<([usize; 5], usize)> {
    let (images, height, width, channels) = x.dims4()?;
    let (down, across) = match pool {
        Pool::GlobalMean => (height, width),
        _ => (2, 2),
    };
    let outputs = images * height.div_ceil(down) * width.div_ceil(across) * channels;
    Ok(([height, width, channels, down, across], outputs))
}

/// Takes the parameters, their velocity and their gradient.
pub fn sgd(backend: &dyn Backend, vectors: [&Tensor; 3], step: &SgdStep) -> Result<()> {
    let count = vectors[0].elem_count();
    (Launch::new(backend).vectors(vectors, count)?)
        .float(step.rate)
        .float(step.momentum)
        .float(step.weight_decay)
        .flag(step.nesterov)
        .integers([count])
        .run("sgd", count)
}
