//! Some layers with their weights: a whole network, or one side of its frozen stages' end.

use std::collections::{BTreeMap, HashMap};

use candle_core::{DType, Device, Tensor, Var};
use vwci_kernels::{Engine, Frozen, Graph, Path, Precision, Slot, Weights};

use crate::{Error, Result};

pub(crate) struct Part {
    pub engine: Engine,
    pub parameters: Var,
    pub statistics: Tensor,
}

impl Part {
    /// `values` gives the flat vector for some slots.
    pub fn new(
        graph: Graph,
        values: impl Fn(&[Slot]) -> Result<Vec<f32>>,
        path: Path,
        precision: Precision,
        device: &Device,
    ) -> Result<Self> {
        let parameters = values(graph.parameters())?;
        Ok(Self {
            parameters: Var::from_vec(parameters, graph.parameter_count(), device)?,
            statistics: Tensor::new(values(graph.statistics())?, device)?,
            engine: Engine::new(graph, path, precision)?,
        })
    }

    pub fn weights(&self) -> Weights<'_> {
        Weights::new(&self.parameters, &self.statistics)
    }

    pub fn zero_gradient(&self) -> Result<Var> {
        let shape = self.parameters.shape();
        let device = self.parameters.device();
        Ok(Var::zeros(shape, DType::F32, device)?)
    }

    pub fn freeze(&self) -> Frozen<'_> {
        self.engine.freeze(self.weights())
    }

    pub fn copy_into(&self, tensors: &mut BTreeMap<String, Tensor>) -> Result<()> {
        let graph = self.engine.graph();
        for (slots, flat) in [
            (graph.parameters(), self.parameters.as_tensor()),
            (graph.statistics(), &self.statistics),
        ] {
            let flat = flat.detach().to_device(&Device::Cpu)?;
            for slot in slots {
                let copy = slot.read(&flat)?.force_contiguous()?;
                tensors.insert(slot.name().to_owned(), copy);
            }
        }
        Ok(())
    }

    /// Its flat parameters and statistics, gathered from named tensors.
    pub fn gather(&self, tensors: &HashMap<String, Tensor>) -> Result<[Tensor; 2]> {
        let graph = self.engine.graph();
        let device = self.parameters.device();
        let flatten = |slots: &[Slot]| -> Result<Tensor> {
            let values = named_values(slots, tensors)?;
            let len = values.len();
            Ok(Tensor::from_vec(values, len, device)?)
        };
        Ok([flatten(graph.parameters())?, flatten(graph.statistics())?])
    }

    pub fn set(&mut self, [parameters, statistics]: [Tensor; 2]) -> Result<()> {
        self.parameters.set(&parameters)?;
        self.statistics = statistics;
        Ok(())
    }
}

/// The flat vector for `slots`, from the tensors of their names.
pub(crate) fn named_values(slots: &[Slot], tensors: &HashMap<String, Tensor>) -> Result<Vec<f32>> {
    let mut values = Vec::with_capacity(slots.last().map_or(0, |slot| slot.range().end));
    for slot in slots {
        let tensor = tensors
            .get(slot.name())
            .ok_or_else(|| Error::MissingTensor(slot.name().to_owned()))?;
        let flat = slot.flatten(&tensor.detach())?.to_dtype(DType::F32)?;
        values.extend(flat.to_vec1::<f32>()?);
    }
    Ok(values)
}
