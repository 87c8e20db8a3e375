"""Finding a model's last layer, and making passes by masking what enters it."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ._models import arguments, logits_of, map_tensors, unwrapped, without_masks

PASSES = 5
DROPOUT = 0.1

_LAYERS = (nn.Linear, nn.modules.conv._ConvNd)


class _Masks:
    """A hook on the last layer. It does nothing outside a step, so the model can be used and saved meanwhile."""

    def __init__(self) -> None:
        self.copies = 0
        self.rate = DROPOUT

    def __call__(self, _layer: nn.Module, given: tuple[Any, ...]) -> tuple[Any, ...]:
        if not self.copies:
            return given
        return nn.functional.dropout(given[0].repeat_interleave(self.copies, 0), self.rate), *given[1:]


class Head:
    """The last layer of a model, which is found by trying the model on `example` inputs.

    Attributes:
        layer: The last linear or convolutional layer that the logits depend on.
        scalings: Sets of parameters, one of which may scale the logits when it is scaled.
        classes_last: Whether the logits are surely laid out with the classes last.
    """

    def __init__(self, model: nn.Module, example: Any) -> None:
        self.model = model
        self.inner = unwrapped(model)
        self.masks = _Masks()
        with without_masks(self.inner):
            self._find(example)
            self.hook = self.layer.register_forward_pre_hook(self.masks)
            self.shares_trunk = self._takes_copies(example)

    def logits(self, inputs: Any, model: Callable[..., Any] | None = None) -> Tensor:
        """One pass of the bare model, or of another with its arguments. Layers that work in place leave `inputs` be."""
        given, keywords = arguments(self.inner, map_tensors(Tensor.clone, inputs))
        return logits_of((self.inner if model is None else model)(*given, **keywords))

    def passes(self, inputs: Any, rows: int) -> Tensor:
        """The logits of so many `rows`, with the passes as a new first dimension."""
        try:
            if self.shares_trunk:
                self.masks.copies = PASSES
                logits = self.logits(inputs, self.model)
                if logits.shape[:1] != (rows * PASSES,):
                    raise ValueError(
                        f"{rows} labels need as many rows of logits; if they have those and the model is compiled, "
                        "make VWCI before its first step"
                    )
                return torch.unflatten(logits, 0, (rows, PASSES)).movedim(1, 0)
            self.masks.copies = 1
            # At each call DDP overwrites the running statistics, which the earlier passes' gradients need.
            first = self.logits(inputs, self.model)
            return torch.stack([first, *(self.logits(inputs) for _ in range(PASSES - 1))])
        finally:
            self.masks.copies = 0

    def _find(self, example: Any) -> None:
        called: list[nn.Module] = []
        weighted = [layer for layer in self.inner.modules() if any(True for _ in layer.parameters(recurse=False))]
        weighted += [layer for layer in self.inner.modules() if isinstance(layer, _LAYERS) and layer not in weighted]
        hooks = [layer.register_forward_hook(lambda layer, *_: called.append(layer)) for layer in weighted]
        try:
            logits = self.logits(example, self.inner.forward)
        finally:
            for hook in hooks:
                hook.remove()
        # The model may be a lone layer, whose own hooks `forward` passes by.
        called = called or [self.inner]
        for place, layer in reversed(list(enumerate(called))):
            if not isinstance(layer, _LAYERS):
                continue
            output, changed = self._disturbed(layer, example)
            if not torch.equal(changed, logits):
                if _are_probabilities(changed, output):
                    raise ValueError("the model gives probabilities, but must give logits; drop its softmax or sigmoid")
                self.layer: nn.Module = layer
                self.scalings = _scalings(called, place)
                self.classes_last = isinstance(layer, nn.Linear) and torch.equal(output, changed)
                return
        raise ValueError("the logits come from no linear or convolutional layer, so VWCI has nowhere to add its noise")

    def _disturbed(self, layer: nn.Module, example: Any) -> tuple[Tensor, Tensor]:
        """Another output of `layer`, and the logits that it leads to."""
        outputs = []

        def disturb(_layer: nn.Module, _given: Any, output: Tensor) -> Tensor:
            outputs.append(output + torch.linspace(1, 9, output.numel()).sin().view(output.shape).to(output))
            return outputs[-1]

        with layer.register_forward_hook(disturb):
            logits = self.logits(example)
        return outputs[-1], logits

    def _takes_copies(self, example: Any) -> bool:
        """Whether what follows the last layer treats each row by itself, so that the passes can be more rows."""
        once = self.logits(example)
        self.masks.copies = PASSES
        self.masks.rate = 0
        try:
            many = self.logits(example)
        except (RuntimeError, IndexError, ValueError):
            return False
        finally:
            self.masks.copies = 0
            self.masks.rate = DROPOUT
        wanted = once.repeat_interleave(PASSES, 0) if once.ndim else once.repeat(PASSES)
        return many.shape == wanted.shape and is_close(many, wanted)


def _scalings(called: list[nn.Module], place: int) -> list[list[nn.Parameter]]:
    last = list(called[place].parameters())
    scalings = [last]
    # A norm may follow the last layer.
    if place + 1 < len(called):
        scalings.append(list(called[-1].parameters(recurse=False)))
    # Where the last layer's weights are also the embeddings, the layer before it can be scaled.
    if place > 0:
        biases = [weights for weights in last if weights.ndim == 1]
        scalings.append([*called[place - 1].parameters(recurse=False), *biases])
    return scalings


def _are_probabilities(found: Tensor, output: Tensor) -> bool:
    """Whether the model made them from its last layer's `output`."""
    if found.numel() != output.numel() or (found < 0).any():
        return False
    if is_close(found.flatten(), output.flatten()):
        return False
    made = [output.sigmoid(), *(output.softmax(dimension) for dimension in range(1, output.ndim))]
    return any(is_close(found.flatten(), probabilities.flatten()) for probabilities in made)


def is_close(found: Tensor, wanted: Tensor) -> bool:
    """Whether two sets of logits differ only by rounding, even that of bfloat16."""
    found = found.float().nan_to_num(0, 0, 0)
    wanted = wanted.float().nan_to_num(0, 0, 0)
    return bool((found - wanted).norm() <= 0.02 * wanted.norm())
