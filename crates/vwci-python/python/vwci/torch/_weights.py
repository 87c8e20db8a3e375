"""Copies and running means of a model's weights, which all processes share."""

import torch
from torch import Tensor, distributed, nn

from ._models import batch_norms

Weights = dict[str, Tensor]


def processes() -> int:
    """How many train together."""
    return distributed.get_world_size() if distributed.is_available() and distributed.is_initialized() else 1


def summed(tensor: Tensor) -> Tensor:
    """The sum over the processes, in place."""
    if processes() > 1:
        distributed.all_reduce(tensor)
    return tensor


def trained(model: nn.Module) -> Weights:
    """The parameters that training changes."""
    return {name: weights.detach() for name, weights in model.named_parameters() if weights.requires_grad}


def _own_statistics(model: nn.Module) -> Weights:
    wanted = {id(buffer) for norm in batch_norms(model) for buffer in (norm.running_mean, norm.running_var)}
    return {name: buffer for name, buffer in model.named_buffers() if id(buffer) in wanted}


def mend_statistics(model: nn.Module, sound: Weights) -> None:
    """Replaces the running statistics that an overflow has spoilt, which would otherwise stay so."""
    for name, own in _own_statistics(model).items():
        if name in sound:
            # Through `data`, since an earlier call's gradient may still be waiting on this tensor's version.
            own.data.copy_(own.where(own.isfinite(), sound[name].to(own)))


def statistics(model: nn.Module) -> Weights:
    """The batch norms' running statistics, as their mean over the processes."""
    own = _own_statistics(model)
    if not own or processes() == 1:
        return own
    means = summed(torch.cat([buffer.float() for buffer in own.values()])) / processes()
    return dict(zip(own, torch.split(means, [len(buffer) for buffer in own.values()]), strict=True))


def copied(weights: Weights) -> Weights:
    """In at least float32, since a mean moves by less than half precision can."""
    return {name: own.to(torch.promote_types(own.dtype, torch.float32), copy=True) for name, own in weights.items()}


def join(mean: Weights, weights: Weights, share: float) -> None:
    """Gives `weights` that share of the `mean`, and all of it where they are new."""
    for name, own in weights.items():
        if name in mean and share < 1:
            mean[name] = mean[name].to(own.device)
            mean[name].lerp_(own.to(mean[name].dtype), share)
        else:
            mean.update(copied({name: own}))


def assign(model: nn.Module, weights: Weights) -> None:
    """Puts them into the model."""
    own = dict(model.named_parameters()) | dict(model.named_buffers())
    for name, value in weights.items():
        own[name].detach().copy_(value)
    torch.clear_autocast_cache()
