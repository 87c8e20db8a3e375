//! How a stage reads and writes maps: a row at a time, with the element-wise layers applied.
//!
//! The images of a stream are those of all its passes, one pass after another.

use std::ops::Range;

use super::elementwise::Scaled;
use super::row_kernels::{self, Load, Residual, Staged, Unload};
use super::rows::RowsMut;
use super::stored::{Stored, StoredMut};
use super::{Isa, Shape};
use crate::noise::Mask;

/// `scale` × x + `shift` for each channel: a batch norm in one pass, a bias, or a correction.
#[derive(Clone)]
pub struct Affine {
    pub scale: Vec<f32>,
    pub shift: Vec<f32>,
    /// The mean that a batch norm has folded into `shift`.
    pub mean: Vec<f32>,
}

impl Affine {
    pub fn uniform(channels: usize, scale: f32) -> Self {
        Self {
            scale: vec![scale; channels],
            shift: vec![0.0; channels],
            mean: vec![0.0; channels],
        }
    }
}

fn scale_shift(affine: &Option<Affine>, first: usize) -> Option<[&[f32]; 2]> {
    (affine.as_ref()).map(|affine| [&affine.scale[first..], &affine.shift[first..]])
}

/// One pass of a map as a stage sees it: mask × relu(affine(`map`) + `plus`).
pub struct Reader<'a> {
    pub map: Stored<'a>,
    pub affine: Option<Affine>,
    pub plus: Option<Stored<'a>>,
    pub relu: bool,
    pub mask: Option<Mask>,
}

impl<'a> Reader<'a> {
    pub fn plain(map: Stored<'a>) -> Self {
        Self {
            map,
            affine: None,
            plus: None,
            relu: false,
            mask: None,
        }
    }
}

/// One pass of a map that a stage writes: an output, or the gradient of an input.
pub struct Writer<'a> {
    pub map: StoredMut<'a>,
    /// Add to the map instead of overwriting it.
    pub add: bool,
    pub mask: Option<Mask>,
    pub tally: Tally<'a>,
}

/// What a [`Writer`] gathers in [`Sums`].
pub enum Tally<'a> {
    Nothing,
    /// Σx and Σx², for a later batch norm.
    Moments,
    /// Rows are gradients of relu(affine(`input`)); see [`Unload`].
    Gradient {
        input: Stored<'a>,
        affine: Affine,
        relu: bool,
    },
    /// Nothing either, and the map becomes `own`(rows) + relu(`other`(map)): a residual sum in place.
    /// The channels must be whole vectors, and the map in f32.
    Residual {
        own: Option<Affine>,
        other: Option<Affine>,
        relu: bool,
    },
}

pub struct Stream<P> {
    pub isa: Isa,
    pub shape: Shape,
    pub passes: Vec<P>,
}

pub type Source<'a> = Stream<Reader<'a>>;
pub type Sink<'a> = Stream<Writer<'a>>;

/// Some channels of one row of one image.
#[derive(Clone)]
pub struct Line {
    pub image: usize,
    pub y: usize,
    pub channels: Range<usize>,
}

impl<P> Stream<P> {
    pub fn images(&self) -> usize {
        self.passes.len() * self.shape.batch
    }

    pub fn len(&self) -> usize {
        self.passes.len() * self.shape.len()
    }

    /// All channels of a row.
    pub fn line(&self, image: usize, y: usize) -> Line {
        Line {
            image,
            y,
            channels: 0..self.shape.channels,
        }
    }

    /// The line's pass, its first pixel within that pass, and its staged form.
    fn locate<'s>(&self, line: &Line, rows: RowsMut<'s>) -> (usize, usize, Staged<'s>) {
        let Shape {
            batch,
            height,
            width,
            ..
        } = self.shape;
        let staged = Staged {
            rows,
            pixels: width,
            channels: line.channels.len(),
        };
        (
            line.image / batch,
            (line.image % batch * height + line.y) * width,
            staged,
        )
    }

    fn apply_mask(&self, mask: Option<Mask>, pixel: usize, line: &Line, staged: Staged<'_>) {
        if let Some(mask) = mask {
            let channels = self.shape.channels;
            // SAFETY: the row kernels check their bounds.
            unsafe {
                row_kernels::drop_out(
                    self.isa,
                    mask.within(line.image % self.shape.batch),
                    pixel * channels + line.channels.start,
                    channels,
                    staged,
                )
            };
        }
    }
}

impl Source<'_> {
    /// Stages a line in `rows`, one pixel to a row.
    pub fn read(&self, line: Line, rows: RowsMut<'_>) {
        let (pass, pixel, staged) = self.locate(&line, rows);
        let reader = &self.passes[pass];
        let first = line.channels.start;
        let job = Load {
            map: reader.map.at(pixel, first),
            scale_shift: scale_shift(&reader.affine, first),
            plus: reader.plus.map(|plus| plus.at(pixel, first)),
            relu: reader.relu,
        };
        row_kernels::load(self.isa, &job, staged);
        self.apply_mask(reader.mask, pixel, &line, staged);
    }
}

impl Sink<'_> {
    /// Zeroed sums for one task.
    pub fn sums(&self) -> Sums {
        Sums {
            values: vec![0.0; self.passes.len() * 2 * self.shape.channels],
            channels: self.shape.channels,
        }
    }

    /// The map from the first of `lines` on, if they can be staged right there, which spares `write` its copy.
    /// Lines are the rows of all the images, numbered in turn.
    pub fn in_place(&self, lines: &Range<usize>) -> Option<RowsMut<'_>> {
        let Shape {
            batch,
            height,
            width,
            channels,
        } = self.shape;
        let pass = lines.start / (batch * height);
        let first = lines.start % (batch * height);
        let writer = &self.passes[pass];
        let overwrites = !writer.add && !matches!(writer.tally, Tally::Residual { .. });
        let fits = first + lines.len() <= batch * height && self.isa.padded(channels) == channels;
        let map = writer.map.exact().filter(|_| overwrites && fits)?;
        Some(map.at(first * width, 0))
    }

    /// Writes the line that is staged in `rows`, which it may change.
    pub fn write(&self, line: Line, rows: RowsMut<'_>, sums: &mut Sums) {
        let (pass, pixel, staged) = self.locate(&line, rows);
        let writer = &self.passes[pass];
        let first = line.channels.start;
        let place = writer.map.at(pixel, first);
        self.apply_mask(writer.mask, pixel, &line, staged);
        match &writer.tally {
            Tally::Nothing => {}
            Tally::Residual { own, other, relu } => {
                let job = Residual {
                    map: place.exact().expect("inference rounds no map"),
                    scale_shifts: [scale_shift(own, first), scale_shift(other, first)],
                    relu: *relu,
                };
                // SAFETY: the row kernels check their bounds.
                unsafe { row_kernels::add_residual(self.isa, &job, staged) };
                return;
            }
            // SAFETY: the row kernels check their bounds.
            Tally::Moments => unsafe {
                row_kernels::add_moments(self.isa, staged, sums.starting_at(pass, first))
            },
            Tally::Gradient {
                input,
                affine,
                relu,
            } => {
                let scale_shift_mean = [
                    &affine.scale[first..],
                    &affine.shift[first..],
                    &affine.mean[first..],
                ];
                let job = Unload {
                    map: input.at(pixel, first),
                    scale_shift_mean,
                    relu: *relu,
                };
                row_kernels::unload(self.isa, &job, staged, sums.starting_at(pass, first));
            }
        }
        match place {
            Stored::Rounded(place) => {
                row_kernels::store_rounded(self.isa, place, writer.add, staged)
            }
            Stored::Exact(place) if rows.starts_with(place) => {}
            Stored::Exact(place) => {
                Scaled::copy(rows.read_only(), place, staged.pixels, staged.channels)
                    .added(writer.add)
                    .run(self.isa)
            }
        }
    }
}

/// Two sums for each pass and channel; see [`Tally`].
#[derive(Default)]
pub struct Sums {
    values: Vec<f64>,
    channels: usize,
}

impl Sums {
    /// Adds up the sums of several tasks, in order.
    pub fn total(parts: impl IntoIterator<Item = Self>) -> Self {
        let total = parts.into_iter().reduce(|mut total, part| {
            total
                .values
                .iter_mut()
                .zip(part.values)
                .for_each(|(total, part)| *total += part);
            total
        });
        total.unwrap_or_default()
    }

    pub fn of_pass(&self, pass: usize) -> [&[f64]; 2] {
        self.values[pass * 2 * self.channels..][..2 * self.channels]
            .split_at(self.channels)
            .into()
    }

    fn starting_at(&mut self, pass: usize, channel: usize) -> [&mut [f64]; 2] {
        let (first, second) = self.values[pass * 2 * self.channels..].split_at_mut(self.channels);
        [&mut first[channel..], &mut second[channel..]]
    }
}
