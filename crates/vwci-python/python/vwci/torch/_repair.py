"""Fine-tuning a trained model with VWCI, as in the authors' table 2."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import nn

from .._settings import whole
from ._criterion import VWCI
from ._models import unwrapped
from ._weights import assign, copied, statistics, trained

# Adam moves a weight by about its rate in a step. This is that rate, as a share of the weights' typical size.
_RELATIVE_RATE = 0.01


@dataclass(frozen=True)
class Repair:
    """What `repair` kept, and the held-out NLL of the model as it was, with a temperature, and after VWCI."""

    kept: Literal["vwci", "temperature"]
    before_nll: float
    temperature_nll: float
    vwci_nll: float

    @property
    def nll(self) -> float:
        """The held-out NLL of the model that was kept."""
        return min(self.temperature_nll, self.vwci_nll)


def repair(
    model: nn.Module,
    train_loader: Iterable[Any],
    held_out: Iterable[Any],
    *,
    epochs: int = 5,
    optimizer: torch.optim.Optimizer | None = None,
    ignore_index: int = -100,
) -> Repair:
    """Calibrates a trained model in place, by fine-tuning it or by a temperature, whichever is better on `held_out`.

    If it is interrupted, the model gets its weights back.

    Args:
        model: As in `VWCI`.
        train_loader: The batches that it was trained on.
        held_out: As in `VWCI`. The model must never have been trained on them.
        epochs: How long to fine-tune. The authors take a quarter of the first training.
        optimizer: By default Adam, at a rate that suits the size of the weights.
        ignore_index: As in `cross_entropy`.
    """
    epochs = whole("epochs", epochs, 1)
    if isinstance(train_loader, Iterator) and epochs > 1:
        raise ValueError("train_loader can be read only once; give a DataLoader or a list of batches")
    inner = unwrapped(model)
    if not trained(inner):
        raise ValueError("the model has no parameter that requires a gradient")
    criterion = VWCI(model, held_out, ignore_index=ignore_index)
    cooled = criterion.finish()
    criterion._undo_finish()
    original = copied(trained(inner) | statistics(inner))
    optimizer = optimizer or _adam(inner)
    try:
        model.train()
        for _ in range(epochs):
            for batch in train_loader:
                optimizer.zero_grad()
                criterion(batch).backward()
                optimizer.step()
        optimizer.zero_grad()
        tuned = criterion.finish()
    except BaseException:
        assign(inner, original)
        criterion._release()
        raise
    if tuned.nll < cooled.nll:
        return Repair("vwci", cooled.plain_nll, cooled.nll, tuned.nll)
    criterion._undo_finish()
    assign(inner, original)
    VWCI(model, held_out, ignore_index=ignore_index).finish()
    return Repair("temperature", cooled.plain_nll, cooled.nll, tuned.nll)


def _adam(model: nn.Module) -> torch.optim.Optimizer:
    parameters = [weights for weights in model.parameters() if weights.requires_grad]
    matrices = [weights for weights in parameters if weights.ndim > 1] or parameters
    size = torch.stack([weights.detach().float().square().mean().sqrt() for weights in matrices]).median()
    return torch.optim.Adam(parameters, lr=_RELATIVE_RATE * float(size))
