"""Logits and labels in any layout of `cross_entropy`, as plain rows."""

from dataclasses import dataclass

import torch
from torch import Tensor

# A masked class keeps a probability of 0, and its terms become 0 where they would be NaN.
_LEAST_LOGIT = -1e4


@dataclass
class Rows:
    """A pixel or a token is a row.

    Attributes:
        logits: passes × rows × classes, in at least float32.
        labels: Each row's class, or its probabilities.
        shape: That of a loss for each row.
    """

    logits: Tensor
    labels: Tensor
    shape: torch.Size
    ignore_index: int

    @property
    def classes(self) -> Tensor:
        """Each row's class, or its likeliest."""
        return self.labels.argmax(1) if self.labels.ndim == 2 else self.labels

    @property
    def counted(self) -> Tensor:
        """Whether each row is not ignored."""
        return self.classes != self.ignore_index if self.labels.ndim == 1 else self.classes >= 0

    def tally(self) -> Tensor:
        """The rows that the passes' mean gets right, all that count, and the sum of their confidences.

        The first is NaN after an overflow.
        """
        mean = self.logits.detach().softmax(2).mean(0)
        right = ((mean.argmax(1) == self.classes) & self.counted).sum()
        confidence = (mean.amax(1) * self.counted).sum()
        return torch.stack([right + 0 * mean.sum(), self.counted.sum(), confidence]).float()


def as_rows(logits: Tensor, labels: Tensor, *, classes_last: bool, ignore_index: int) -> Rows:
    """`logits` has the passes first. Its classes follow the batch, unless they come last."""
    given = f"the logits have the shape {tuple(logits.shape[1:])}, and the labels {tuple(labels.shape)}"
    labels = labels.to(logits.device)
    logits = logits.to(torch.promote_types(logits.dtype, torch.float32)).clamp(min=_LEAST_LOGIT)
    if logits.ndim == 2:
        logits = logits.unsqueeze(2)
    has_every_class = labels.shape == logits.shape[1:]
    fits_second = has_every_class or labels.shape == logits.shape[1:2] + logits.shape[3:]
    if fits_second and not classes_last:
        logits = logits.movedim(2, -1)
        labels = labels.movedim(1, -1) if has_every_class else labels
    shape = logits.shape[1:-1]
    if labels.shape not in (shape, logits.shape[1:]):
        raise ValueError(f"{given}; give one label for each row of logits")
    logits = logits.flatten(1, -2)
    if logits.shape[2] == 1:
        logits = torch.cat([torch.zeros_like(logits), logits], 2)
        labels = _two_classes(labels.flatten(), ignore_index)
    elif has_every_class:
        labels = _probabilities(labels.flatten(0, -2).to(logits.dtype))
    elif labels.is_floating_point():
        raise ValueError(f"the labels are {labels.dtype}, but must be integers, or a probability for each class")
    else:
        labels = labels.flatten().long()
    rows = Rows(logits, labels, shape, ignore_index)
    # Reading a GPU's tensor would make every step wait for it. PyTorch's own check applies there.
    if labels.ndim == 1 and labels.device.type == "cpu":
        for label in labels[rows.counted & ((labels < 0) | (labels >= logits.shape[2]))][:1]:
            raise ValueError(f"a label is {int(label)}, but the model has the classes 0 to {logits.shape[2] - 1}")
    return rows


def _two_classes(labels: Tensor, ignore_index: int) -> Tensor:
    if not labels.is_floating_point() or (labels == labels.round()).all():
        return labels.long()
    if ((labels < 0) | (labels > 1)).any():
        raise ValueError(f"with one logit, a label must be from 0 to 1, or {ignore_index} among labels of 0 and 1")
    return torch.stack([1 - labels, labels], 1)


def _probabilities(labels: Tensor) -> Tensor:
    if ((labels.sum(1) - 1).abs() > 0.02).any() or (labels < 0).any():
        raise ValueError(
            "each row of labels must be probabilities that sum to 1; VWCI needs one true class for each row, so it "
            "can't take multi-label targets"
        )
    return labels
