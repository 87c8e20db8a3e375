//! One step of SGD with momentum and weight decay.

use candle_core::{Tensor, Var};

use crate::{Error, Path, Result, SgdStep, cpu, gpu, storage};

/// Updates `parameters` and `velocity` in place. The tuned paths make one sweep over memory.
pub fn sgd_step(
    path: Path,
    parameters: &Var,
    velocity: &Var,
    gradient: &Tensor,
    step: &SgdStep,
) -> Result<()> {
    for (what, tensor) in [("velocity", velocity.as_tensor()), ("gradient", gradient)] {
        if tensor.dims() != parameters.dims() {
            let expected = format!("{:?}", parameters.dims());
            return Err(Error::argument(what, tensor.dims(), expected));
        }
    }
    let tensors = [parameters, velocity, gradient];
    storage::check_distinct("parameters, velocity and gradient", &tensors)?;
    if path == Path::Cudnn {
        return gpu::sgd_step([parameters, velocity, &gradient.contiguous()?], step);
    }
    let Some(isa) = cpu::Isa::of(path)? else {
        return portable_step(parameters, velocity, gradient, step);
    };
    storage::read(&gradient.contiguous()?, |gradient| {
        storage::write(parameters, |parameters| {
            storage::write(velocity, |velocity| {
                cpu::sgd_step(isa, parameters, velocity, gradient, step);
                Ok(())
            })
        })
    })
}

fn portable_step(
    parameters: &Var,
    velocity: &Var,
    gradient: &Tensor,
    step: &SgdStep,
) -> Result<()> {
    let momentum = f64::from(step.momentum);
    let current = parameters.as_detached_tensor();
    let gradient = (gradient.detach() + (&current * f64::from(step.weight_decay))?)?;
    let moved = ((velocity.as_detached_tensor() * momentum)? + &gradient)?;
    velocity.set(&moved)?;
    let direction = if step.nesterov {
        (gradient + (moved * momentum)?)?
    } else {
        moved
    };
    Ok(parameters.set(&(current - (direction * f64::from(step.rate))?)?)?)
}
