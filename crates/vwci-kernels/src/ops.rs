//! Single layers as candle ops, for models built outside this workspace.
//!
//! Each takes f32 images of batch × channels × height × width on the CPU, and has gradients in
//! candle's autograd. A whole [`Graph`] is faster, because an [`Engine`] fuses neighbouring layers.

use std::sync::Mutex;

use candle_core::{CpuStorage, CustomOp2, DType, Device, Layout, Shape, Tensor, Var};

use crate::{
    Builder, Conv, Draw, Engine, Error, Forward, Graph, Mode, Node, Path, Precision, Result,
    Weights,
};

/// Convolution by `weight`, of outputs × inputs × size × size, padded with zeros by half its size.
pub fn conv2d(path: Path, images: &Tensor, weight: &Tensor, stride: usize) -> Result<Tensor> {
    let (outputs, _, size, _) = weight.dims4()?;
    let conv = Conv::to(outputs).size(size).stride(stride);
    apply(path, images, &[weight], |net, x| net.conv("conv", x, conv))
}

/// Batch norm by the statistics of this batch, then ReLU.
pub fn batch_norm_relu(
    path: Path,
    images: &Tensor,
    scale: &Tensor,
    shift: &Tensor,
) -> Result<Tensor> {
    apply(path, images, &[scale, shift], |net, x| {
        net.norm_relu("norm", x)
    })
}

/// 2×2 max pooling, as in [`Builder::max_pool`].
pub fn max_pool2d(path: Path, images: &Tensor) -> Result<Tensor> {
    apply(path, images, &[], Builder::max_pool)
}

/// 2×2 mean pooling, as in [`Builder::mean_pool`].
pub fn mean_pool2d(path: Path, images: &Tensor) -> Result<Tensor> {
    apply(path, images, &[], Builder::mean_pool)
}

fn apply(
    path: Path,
    images: &Tensor,
    tensors: &[&Tensor],
    layer: impl FnOnce(&mut Builder, Node) -> Node,
) -> Result<Tensor> {
    let (mut builder, input) = Builder::new(images.dims4()?.1);
    let output = layer(&mut builder, input);
    let graph = builder.finish(output)?;
    let parameters = flatten(&graph, tensors)?;
    let op = LayerOp {
        engine: Engine::new(graph, path, Precision::F32)?,
        forward: Mutex::new(None),
    };
    let forward = op.run(images, &parameters)?;
    *op.forward.lock().expect("not yet shared") = Some(forward);
    Ok(images.apply_op2(&parameters, op)?)
}

fn flatten(graph: &Graph, tensors: &[&Tensor]) -> Result<Tensor> {
    let parts = graph
        .parameters()
        .iter()
        .zip(tensors)
        .map(|(slot, tensor)| slot.flatten(tensor));
    Ok(match tensors {
        [] => Tensor::zeros(0, DType::F32, &Device::Cpu)?,
        _ => Tensor::cat(&parts.collect::<Result<Vec<_>>>()?, 0)?,
    })
}

/// Runs before candle calls it, so that faults in the arguments keep their own error type.
struct LayerOp {
    engine: Engine,
    forward: Mutex<Option<Forward>>,
}

impl LayerOp {
    fn run(&self, images: &Tensor, parameters: &Tensor) -> Result<Forward> {
        let unused = Tensor::ones(
            self.engine.graph().statistic_count(),
            DType::F32,
            &Device::Cpu,
        )?;
        self.engine.forward(
            Weights::new(parameters, &unused),
            images,
            Mode::Train,
            Draw::SINGLE,
        )
    }

    fn gradients(
        &self,
        images: &Tensor,
        parameters: &Tensor,
        gradient: &Tensor,
    ) -> Result<(Tensor, Tensor)> {
        // A backward pass uses up the tape, so a second one runs the layer again.
        let kept = self
            .forward
            .lock()
            .ok()
            .and_then(|mut forward| forward.take());
        let forward = kept.map_or_else(|| self.run(images, parameters), Ok)?;
        let by_parameters = Var::zeros(parameters.shape(), DType::F32, &Device::Cpu)?;
        let by_images =
            self.engine
                .backward_to_images(forward, &gradient.unsqueeze(0)?, &by_parameters)?;
        Ok((by_images, by_parameters.as_detached_tensor()))
    }
}

impl CustomOp2 for LayerOp {
    fn name(&self) -> &'static str {
        "vwci-layer"
    }

    fn cpu_fwd(
        &self,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
    ) -> candle_core::Result<(CpuStorage, Shape)> {
        let forward = self.forward.lock().expect("not yet shared");
        let output = forward
            .as_ref()
            .expect("run by `apply`")
            .output()
            .squeeze(0)?;
        Ok((
            CpuStorage::F32(output.flatten_all()?.to_vec1()?),
            output.shape().clone(),
        ))
    }

    fn bwd(
        &self,
        images: &Tensor,
        parameters: &Tensor,
        _: &Tensor,
        gradient: &Tensor,
    ) -> candle_core::Result<(Option<Tensor>, Option<Tensor>)> {
        let (by_images, by_parameters) =
            self.gradients(images, parameters, gradient)
                .map_err(|error| match error {
                    Error::Candle(error) => error,
                    other => candle_core::Error::wrap(other),
                })?;
        Ok((
            Some(by_images),
            (by_parameters.elem_count() > 0).then_some(by_parameters),
        ))
    }
}
