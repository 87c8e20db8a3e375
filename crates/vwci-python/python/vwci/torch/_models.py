"""Calling anyone's model: its wrappers, inputs and outputs."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

_LABEL_KEYS = ("labels", "label")


def unwrapped(model: nn.Module) -> nn.Module:
    """The model inside `torch.compile` and the parallel wrappers."""
    if isinstance(model, (nn.parallel.DistributedDataParallel, nn.DataParallel)):
        return unwrapped(model.module)
    inner = model._modules.get("_orig_mod")
    return model if inner is None else unwrapped(inner)


def batch_norms(model: nn.Module) -> list[_BatchNorm]:
    """Those that keep running statistics."""
    return [layer for layer in model.modules() if isinstance(layer, _BatchNorm) and layer.track_running_stats]


@contextmanager
def without_masks(model: nn.Module, *, batch_statistics: bool = False) -> Iterator[None]:
    """Eval mode with no gradient. With `batch_statistics`, training batch norms use the batch's, and don't keep them."""
    modes = [(layer, layer.training) for layer in model.modules()]
    norms = [norm for norm in batch_norms(model) if norm.training and batch_statistics]
    try:
        for layer, _ in modes:
            layer.training = False
        for norm in norms:
            norm.training = True
            norm.track_running_stats = False
        with torch.no_grad():
            yield
    finally:
        for layer, mode in modes:
            layer.training = mode
        for norm in norms:
            norm.track_running_stats = True
        # Autocast would reuse the weights that it cast with no gradient.
        torch.clear_autocast_cache()


def map_tensors(change: Callable[[Tensor], Tensor], value: Any) -> Any:
    """`value` with each tensor in it changed."""
    if isinstance(value, Tensor):
        return change(value)
    if isinstance(value, Mapping):
        return {key: map_tensors(change, part) for key, part in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map_tensors(change, part) for part in value)
    return value


def split(batch: Any) -> tuple[Any, Tensor]:
    """A batch's inputs and labels."""
    if isinstance(batch, Mapping):
        for key in _LABEL_KEYS:
            if key in batch:
                return batch, torch.as_tensor(batch[key])
    elif isinstance(batch, (list, tuple)) and len(batch) >= 2:
        return batch[0] if len(batch) == 2 else batch[:-1], torch.as_tensor(batch[-1])
    raise ValueError(
        f'a batch must be (inputs, labels) or a dictionary with "labels", and this {type(batch).__name__} is neither'
    )


def for_model(model: nn.Module, inputs: Any) -> Any:
    """`inputs` on the model's device, and at its precision."""
    weights = next(model.parameters())

    def moved(tensor: Tensor) -> Tensor:
        return tensor.to(weights.device, weights.dtype if tensor.is_floating_point() else None)

    return map_tensors(moved, inputs)


def arguments(model: nn.Module, inputs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """A list or a dictionary is spread over the arguments of `forward`, unless that takes it as one."""
    if isinstance(inputs, Mapping):
        spread: tuple[tuple[Any, ...], dict[str, Any]] = (), {k: v for k, v in inputs.items() if k not in _LABEL_KEYS}
    elif isinstance(inputs, (list, tuple)):
        spread = tuple(inputs), {}
    else:
        return (inputs,), {}
    try:
        inspect.signature(model.forward).bind(*spread[0], **spread[1])
    except TypeError:
        return (inputs,), {}
    return spread


def logits_of(output: Any) -> Tensor:
    """The logits in a model's output."""
    if isinstance(output, Tensor):
        return output
    if isinstance(output, Mapping):
        found = output.get("logits", output.get("out"))
    else:
        found = getattr(output, "logits", None)
    if found is None and isinstance(output, (list, tuple)):
        # A loss may come first.
        found = next((part for part in output if isinstance(part, Tensor) and part.ndim > 0), None)
    if not isinstance(found, Tensor):
        raise ValueError(  # noqa: TRY004
            f"the model gave a {type(output).__name__}, but must give logits, or an output with the field logits"
        )
    return found
