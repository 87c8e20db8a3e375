//! Subsets of rows and classes. None depends on a seed, so runs with different seeds see the same images.

use crate::random::{Purpose, Stream};
use crate::{Error, ImageSet, Result};

impl ImageSet {
    /// The images at `rows`, in that order.
    pub fn select(&self, rows: &[usize]) -> Result<Self> {
        let indices = self.indices_at(rows)?;
        let labels = rows.iter().map(|&row| self.labels()[row]).collect();
        let names = self.class_names().to_vec();
        Self::view(self.shape(), self.store().clone(), indices, labels, names)
    }

    /// Keeps `count` of the K classes, evenly spaced: old class ⌊i·K / count⌋ becomes class i.
    pub fn keep_classes(&self, count: usize) -> Result<Self> {
        let classes = self.classes();
        if !(2..=classes).contains(&count) {
            return Err(Error::Invalid(format!(
                "can't keep {count} of {classes} classes; choose from 2 to {classes}"
            )));
        }
        let mut new_label = vec![None; classes];
        let mut names = Vec::with_capacity(count);
        for new in 0..count {
            let old = new * classes / count;
            new_label[old] = Some(new as u32);
            names.push(self.class_names()[old].clone());
        }
        let (rows, labels): (Vec<usize>, Vec<u32>) = (self.labels().iter().enumerate())
            .filter_map(|(row, &old)| Some((row, new_label[old as usize]?)))
            .unzip();
        if rows.is_empty() {
            return Err(Error::Invalid(format!(
                "one of the sets has no image of the {count} classes that are kept; keep more"
            )));
        }
        let indices = self.indices_at(&rows)?;
        Self::view(self.shape(), self.store().clone(), indices, labels, names)
    }

    /// The images that [`keep_classes`](Self::keep_classes) leaves out, with their labels as they are.
    pub fn other_classes(&self, count: usize) -> Result<Self> {
        let kept = self.keep_classes(count)?;
        let is_other = |name| !kept.class_names().contains(name);
        let others: Vec<_> = self.class_names().iter().map(is_other).collect();
        let rows: Vec<_> = (0..self.len())
            .filter(|&row| others[self.labels()[row] as usize])
            .collect();
        self.select(&rows)
    }

    /// `size` images with the classes in their present proportions, in their present order.
    ///
    /// A smaller subset lies inside every larger one. Each class gets one image before any gets two.
    pub fn stratified(&self, size: usize) -> Result<Self> {
        let len = self.len();
        if !(1..=len).contains(&size) {
            return Err(Error::Invalid(format!(
                "can't take {size} of {len} images; choose from 1 to {len}"
            )));
        }
        self.select_sorted(&mut self.stratified_order(Purpose::Subset)[..size])
    }

    /// Holds out a stratified `fraction` of the images, and returns (the rest, those held out).
    pub fn split_validation(&self, fraction: f64) -> Result<(Self, Self)> {
        if !(fraction > 0.0 && fraction < 1.0) {
            return Err(Error::Invalid(format!(
                "the validation fraction is {fraction}; it must lie between 0 and 1"
            )));
        }
        let len = self.len();
        let held_out = (fraction * len as f64).round() as usize;
        if held_out == 0 || held_out == len {
            return Err(Error::Invalid(format!(
                "a validation fraction of {fraction} holds out {held_out} of {len} images; both parts need at least one"
            )));
        }
        let mut order = self.stratified_order(Purpose::Validation);
        let (rest, held_out) = order.split_at_mut(len - held_out);
        Ok((self.select_sorted(rest)?, self.select_sorted(held_out)?))
    }

    fn select_sorted(&self, rows: &mut [usize]) -> Result<Self> {
        rows.sort_unstable();
        self.select(rows)
    }

    /// Orders the rows so that every prefix is stratified: each class's shuffled rows are spread
    /// evenly over 0..1 (the Sainte-Laguë rule), except that its first row comes at 0.
    fn stratified_order(&self, purpose: Purpose) -> Vec<usize> {
        let counts = self.class_counts();
        let mut seen = vec![0_usize; self.classes()];
        let shuffled = Stream::new(0, purpose, 0, 0).permutation(self.len());
        let mut placed: Vec<(f64, usize)> = shuffled
            .into_iter()
            .map(|row| {
                let class = self.labels()[row] as usize;
                let rank = seen[class];
                seen[class] += 1;
                let place = (rank as f64 + 0.5) / counts[class] as f64;
                (if rank == 0 { 0.0 } else { place }, row)
            })
            .collect();
        placed.sort_by(|a, b| a.0.total_cmp(&b.0));
        placed.into_iter().map(|(_, row)| row).collect()
    }
}
