"""The default rule's level and loss, as `Guide` in `vwci-loss` has them."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ._loss import disagreement, divergence
from ._rows import Rows

_ACCURACY_RATE = 0.05
_GAP_RATE = 0.5
_LEAST_GAP = 0.6
_ROWS_PER_HELD_OUT_ROW = 8
_FEWEST_STEPS_PER_STEER = 16
# With more held-out rows, the first intervals are those of this many, and then double.
_ENOUGH_ROWS = 1000


@dataclass
class Guide:
    """How far the network memorises: the gap is the share of the held-out error rate that the training rows lack."""

    accuracy: Tensor
    gap: float = 0.0
    steps: int = 0
    steered_rows: int = 0
    unsteered_steps: int = 0
    unsteered_rows: int = 0

    @property
    def level(self) -> float:
        """The mean α that it aims for."""
        return self.gap**2 if self.gap >= _LEAST_GAP else 0.0

    def is_due(self, held_out_rows: int) -> bool:
        """Whether it must be steered before the next step."""
        early = max(_ROWS_PER_HELD_OUT_ROW * _ENOUGH_ROWS, self.steered_rows)
        interval = min(_ROWS_PER_HELD_OUT_ROW * held_out_rows, early)
        return self.unsteered_steps >= _FEWEST_STEPS_PER_STEER and self.unsteered_rows >= interval

    def count(self, tally: Tensor, rows: int) -> None:
        """Notes a step on so many `rows`, by its `Rows.tally`."""
        before = self.accuracy.to(tally.device)
        self.accuracy = before + _ACCURACY_RATE * (tally[0] / tally[1] - before).nan_to_num(0)
        self.steps += 1
        self.unsteered_steps += 1
        self.unsteered_rows += rows

    def steer(self, tally: Tensor) -> None:
        """Measures the gap by the held-out rows' `Rows.tally`."""
        self.steered_rows += self.unsteered_rows
        self.unsteered_steps = 0
        self.unsteered_rows = 0
        held_out = tally[0] / tally[1]
        if held_out.isfinite():
            gap = max((float(self.accuracy) - float(held_out)) / (1.001 - float(held_out)), 0)
            self.gap += _GAP_RATE * (gap - self.gap)


def losses(
    rows: Rows, taught: Tensor | None, level: float, weight: Tensor | None = None, smoothing: float = 0.0
) -> tuple[Tensor, Tensor]:
    """Each row's loss, and what `cross_entropy` divides their sum by. `taught` holds the teacher's logits."""
    passes = len(rows.logits)
    log_p = rows.logits.log_softmax(2)
    weight = None if weight is None else weight.to(log_p)
    is_soft = rows.labels.ndim == 2
    fit = torch.nn.functional.cross_entropy(
        log_p.flatten(0, 1),
        torch.cat([rows.labels] * passes),
        weight,
        ignore_index=-100 if is_soft else rows.ignore_index,
        reduction="none",
        label_smoothing=smoothing,
    )
    fit = fit.view(passes, -1).mean(0)
    counted = rows.counted.to(log_p)
    weights = counted
    if weight is not None:
        weights = (rows.labels * weight).sum(1) if is_soft else counted * weight[rows.labels * rows.counted]
    total = counted.sum() if is_soft else weights.sum()
    if taught is None:
        return fit, total
    # Passes that agree in every row leave all rows alike.
    distances = counted * (disagreement(log_p).sqrt() + 1e-12)
    alpha = (level * distances * counted.sum() / distances.sum().clamp(min=1e-30)).clamp(max=1)
    pull = divergence(taught.softmax(1), log_p).mean(0)
    return (1 - alpha) * fit + alpha * weights * pull, total
