//! A network with its weights.

mod passes;

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use candle_core::{Device, Tensor, Var};
use vwci_kernels::{Engine, Frozen, Graph, Path, Precision, Slot, device};

pub use self::passes::Forward;
use crate::heads::{CLASSIFIER_PREFIX, Heads};
use crate::init::initial_values;
use crate::noise::Noise;
use crate::part::{Part, named_values};
use crate::{Error, Result, Spec};

/// A classifier that can be trained, sampled and evaluated.
///
/// Images are f32, batch × channels × height × width, of any size and with any strides. They are
/// copied to the network's device if they are on another, and results stay on that device.
pub struct Network {
    graph: Graph,
    path: Path,
    /// The stages that [`Spec::freeze`] fixes.
    fixed: Option<Part>,
    trained: Part,
    gradient: Option<Var>,
    noise: Noise,
    heads: Heads,
}

/// Single-shot predictions by weights that are packed once.
pub struct Predictor<'a> {
    parts: Vec<Frozen<'a>>,
    device: &'a Device,
    heads: Heads,
}

impl Predictor<'_> {
    /// batch × classes, in [`Mode::Eval`](crate::Mode::Eval).
    pub fn logits(&self, images: &Tensor) -> Result<Tensor> {
        let mut parts = self.parts.iter();
        let images = images.to_device(self.device)?;
        let output = parts.try_fold(images, |maps, part| part.apply(&maps))?;
        self.heads.single_shot(&output)
    }
}

fn fastest_path(device: &Device) -> Result<Path> {
    if device.is_cpu() {
        return Ok(Path::fastest());
    }
    Ok(device::select(device, Precision::F32)?.path)
}

impl Network {
    /// A network with fresh weights, in f32 on the fastest path that `device` has. A GPU's paths
    /// must pass a self-check: see [`device::select`].
    pub fn new(spec: &Spec, seed: u64, device: &Device) -> Result<Self> {
        Self::with_kernels(spec, seed, device, fastest_path(device)?, Precision::F32)
    }

    /// As [`Network::new`] and then [`Network::load`], without the time that fresh weights take.
    pub fn from_tensors(
        spec: &Spec,
        tensors: &HashMap<String, Tensor>,
        device: &Device,
    ) -> Result<Self> {
        Self::with_tensors(spec, tensors, device, fastest_path(device)?, Precision::F32)
    }

    /// A network with fresh weights, on this path of `device` and with no self-check.
    pub fn with_kernels(
        spec: &Spec,
        seed: u64,
        device: &Device,
        path: Path,
        precision: Precision,
    ) -> Result<Self> {
        let values = |slots: &[Slot]| Ok(initial_values(slots, seed));
        Self::with_values(spec, values, device, path, precision)
    }

    /// As [`Network::from_tensors`], on this path of `device` and with no self-check.
    pub(crate) fn with_tensors(
        spec: &Spec,
        tensors: &HashMap<String, Tensor>,
        device: &Device,
        path: Path,
        precision: Precision,
    ) -> Result<Self> {
        let values = |slots: &[Slot]| named_values(slots, tensors);
        let network = Self::with_values(spec, values, device, path, precision)?;
        network.check_known(tensors)?;
        Ok(network)
    }

    fn with_values(
        spec: &Spec,
        values: impl Fn(&[Slot]) -> Result<Vec<f32>>,
        device: &Device,
        path: Path,
        precision: Precision,
    ) -> Result<Self> {
        let graph = spec.graph()?;
        let part = |graph| Part::new(graph, &values, path, precision, device);
        let (fixed, trained) = match graph.split() {
            Some((fixed, trained)) => (Some(part(fixed)?), part(trained)?),
            None => (None, part(graph.clone())?),
        };
        Ok(Self {
            graph,
            path,
            fixed,
            trained,
            gradient: None,
            noise: spec.trunk.noise,
            heads: spec.heads,
        })
    }

    /// The kernels that it runs on.
    pub fn path(&self) -> Path {
        self.path
    }

    /// Where its weights are.
    pub fn device(&self) -> &Device {
        self.trained.parameters.device()
    }

    /// Runs on other kernels from now on, in f32.
    pub fn set_path(&mut self, path: Path) -> Result<()> {
        for part in self.parts_mut() {
            part.engine = Engine::new(part.engine.graph().clone(), path, Precision::F32)?;
        }
        self.path = path;
        Ok(())
    }

    /// All its layers, frozen ones included.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// All trained values as one flat vector, for an optimiser to change in place. Those of frozen
    /// stages are not among them.
    pub fn parameters(&self) -> &Var {
        &self.trained.parameters
    }

    /// How many values are trained.
    pub fn parameter_count(&self) -> usize {
        self.trained.parameters.elem_count()
    }

    /// Whether [`Network::sample`] gives logits that differ, by noise or from head to head.
    pub fn is_stochastic(&self) -> bool {
        self.graph.is_stochastic() || self.noise.separates_passes() || self.heads() > 1
    }

    /// How many heads its classifier has.
    pub fn heads(&self) -> usize {
        self.heads.0
    }

    /// Multiplies the heads' part of a gradient from [`Network::backward`] by their number, in place.
    ///
    /// A loss that is a mean over the heads gives each of `K` a `K`th of a lone classifier's gradient,
    /// against the same weight decay. Without this they learn far more slowly than the trunk.
    pub fn balance_heads(&self, gradient: &Tensor) -> Result<()> {
        let mut slots = self.trained.engine.graph().parameters().iter();
        let first = slots.find(|slot| slot.name().starts_with(CLASSIFIER_PREFIX));
        if let Some(start) = first
            .map(|slot| slot.range().start)
            .filter(|_| self.heads() > 1)
        {
            let own = gradient.narrow(0, start, self.parameter_count() - start)?;
            gradient.slice_set(&(own * self.heads() as f64)?, 0, start)?;
        }
        Ok(())
    }

    /// The multiply-adds of one image's forward pass by direct convolution, with no block dropped.
    pub fn multiply_adds(&self, height: usize, width: usize) -> u64 {
        self.graph
            .multiply_adds(height, width)
            .expect("every architecture takes every size")
    }

    /// Fixes the weights for inference. Keep it for as long as they don't change.
    pub fn predictor(&self) -> Result<Predictor<'_>> {
        Ok(Predictor {
            parts: self.parts().map(Part::freeze).collect(),
            device: self.device(),
            heads: self.heads,
        })
    }

    /// Copies on the CPU of all parameters and running statistics, by name, in PyTorch's shapes.
    pub fn tensors(&self) -> Result<BTreeMap<String, Tensor>> {
        let mut tensors = BTreeMap::new();
        self.parts()
            .try_for_each(|part| part.copy_into(&mut tensors))?;
        Ok(tensors)
    }

    /// Takes the weights that [`Network::tensors`] gave. On an error, nothing has changed.
    pub fn load(&mut self, tensors: &HashMap<String, Tensor>) -> Result<()> {
        let gathered = self.parts().map(|part| part.gather(tensors));
        let gathered = gathered.collect::<Result<Vec<_>>>()?;
        self.check_known(tensors)?;
        let mut parts = self.parts_mut().zip(gathered);
        parts.try_for_each(|(part, weights)| part.set(weights))
    }

    fn check_known(&self, tensors: &HashMap<String, Tensor>) -> Result<()> {
        let known = |name: &str| {
            let mut slots = (self.graph.parameters().iter()).chain(self.graph.statistics());
            slots.any(|slot| slot.name() == name)
        };
        if let Some(name) = tensors.keys().filter(|name| !known(name)).min() {
            return Err(Error::UnknownTensor(name.clone()));
        }
        Ok(())
    }

    /// Starts timing each kind of trained layer from zero, or stops.
    pub fn set_profiling(&mut self, on: bool) {
        self.trained.engine.set_profiling(on);
    }

    /// The time spent in each kind of layer since [`Network::set_profiling`], longest first.
    pub fn profile(&self) -> Vec<(&'static str, Duration)> {
        self.trained.engine.profile()
    }

    /// The length of a single-shot prediction.
    pub(crate) fn outputs(&self) -> usize {
        self.graph.layers().last().map_or(0, |layer| layer.channels) / self.heads()
    }

    fn parts(&self) -> impl Iterator<Item = &Part> {
        self.fixed.iter().chain([&self.trained])
    }

    fn parts_mut(&mut self) -> impl Iterator<Item = &mut Part> {
        self.fixed.iter_mut().chain([&mut self.trained])
    }
}
