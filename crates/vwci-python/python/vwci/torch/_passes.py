"""Several passes of a model that has masks of its own."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from .._settings import whole
from ._models import batch_norms, logits_of, map_tensors, unwrapped


def run_passes(model: Callable[..., Any], /, *inputs: Any, passes: int = 5, **keywords: Any) -> Tensor:
    """Calls `model(*inputs, **keywords)` so many times, and stacks the logits as passes × rows × classes.

    A module's batch norms move their running statistics only as far as one call would. Layers before the first
    dropout give the same output in every pass, so it is faster to run them once and give only the rest as `model`.
    A model whose passes can't differ is refused.
    """
    passes = whole("passes", passes, 1)

    def run(model: Callable[..., Any]) -> Tensor:
        # Dropout in place would otherwise pile up on the inputs.
        return logits_of(model(*map_tensors(Tensor.clone, inputs), **map_tensors(Tensor.clone, keywords)))

    # At each call DDP overwrites the running statistics, which the earlier passes' gradients need.
    inner = unwrapped(model) if isinstance(model, nn.Module) else model
    norms = batch_norms(inner) if isinstance(inner, nn.Module) else []
    momenta = [(norm, norm.momentum) for norm in norms if norm.momentum is not None]
    try:
        for norm, momentum in momenta:
            norm.momentum = 1 - (1 - momentum) ** (1 / passes)
        first = run(model)
        if passes == 1:
            return first.unsqueeze(0)
        before = _generator_state(first.device)
        later = inner if _is_distributed(model) else model
        logits = torch.stack([first, *(run(later) for _ in range(passes - 1))])
    finally:
        for norm, momentum in momenta:
            norm.momentum = momentum
    # Equal logits alone prove nothing, since a fresh network's last layer may be 0.
    if before is not None and before == _generator_state(first.device) and torch.equal(first, logits[-1]):
        raise ValueError(
            "the passes can't differ, so the loss would be cross-entropy: the model has no dropout, or is in eval "
            "mode; vwci.torch.VWCI adds noise to any model"
        )
    return logits


def _is_distributed(model: Callable[..., Any]) -> bool:
    layers = model.modules() if isinstance(model, nn.Module) else []
    return any(isinstance(layer, nn.parallel.DistributedDataParallel) for layer in layers)


def _generator_state(device: torch.device) -> bytes | None:
    if device.type == "meta" or torch.compiler.is_compiling():
        return None
    state = torch.get_rng_state() if device.type == "cpu" else torch.get_device_module(device).get_rng_state(device)
    return bytes(state.numpy())
