"""The loss on logits that the caller makes, with the rules for α that need no teacher."""

import math

import torch
from torch import Tensor, nn

from .._settings import real, whole

ALPHA_RULES = ("steered", "hellinger", "normalized", "raw")
"""The ways in which the disagreement between a row's passes becomes its weight α."""

_STEERING_RATE = 3.0
_MAX_GAIN = 16.0


class VWCILoss(nn.Module):
    """The variance-weighted confidence-integrated loss of Seo, Seo and Han (CVPR 2019).

    It is the mean over rows and passes j of −(1 − α) ln p_jy + α KL(U‖p_j). A row is pulled towards the uniform
    distribution U as far as its passes disagree, and no gradient flows through α.

    Args:
        alpha: The rule for α. "raw" is one less the mean Bhattacharyya coefficient between each pass and their
            mean, and "normalized" scales that to reach 1. Both fade once a network has memorised its rows.
            "hellinger" is the root of "raw", and "steered" is that with a gain that `steer` moves.
        gain: What the rule's α is multiplied by, before it is capped at 1. It is part of the `state_dict`.
    """

    def __init__(self, alpha: str = "hellinger", gain: float = 1.0) -> None:
        super().__init__()
        if alpha not in ALPHA_RULES:
            raise ValueError(f"there is no rule for alpha called {alpha!r}; choose from {', '.join(ALPHA_RULES)}")
        if real("gain", gain) < 0:
            raise ValueError(f"gain is {gain}, but must be 0 or more")
        self.rule, self.gain = alpha, float(gain)

    def forward(self, logits: Tensor, labels: Tensor, targets: Tensor | None = None) -> Tensor:
        """The loss of passes × rows × classes `logits`, computed in at least float32.

        `targets` are rows × classes probabilities to pull towards in place of U, such as `PastPredictions` gives.
        """
        log_p = _log_probabilities(logits)
        passes, rows, classes = log_p.shape
        alpha = self._alpha(log_p)
        places = _checked_places(labels, "labels", rows, classes).to(log_p.device)
        fit = -log_p.gather(2, places.view(1, rows, 1).expand(passes, rows, 1)).squeeze(2)
        # A class with a logit of −∞ is left out of the pull.
        absent = log_p.isneginf()
        log_p = log_p.masked_fill(absent, 0)
        if targets is None:
            present = (classes - absent.sum(2)).to(log_p)
            pull = -log_p.sum(2) / present - present.log()
        elif targets.shape == (rows, classes):
            pull = divergence(targets, log_p)
        else:
            raise ValueError(f"targets has the shape {tuple(targets.shape)}, but must be {(rows, classes)}")
        return ((1 - alpha) * fit + alpha * pull).mean()

    def alpha(self, logits: Tensor) -> Tensor:
        """Each row's α, from passes × rows × classes `logits`."""
        return self._alpha(_log_probabilities(logits))

    def _alpha(self, log_p: Tensor) -> Tensor:
        passes = len(log_p)
        if passes < 2:
            raise ValueError("VWCI needs at least 2 passes, and the logits have 1")
        alpha = disagreement(log_p)
        if self.rule == "normalized":
            alpha = (alpha / (1 - 1 / math.sqrt(passes))).clamp(max=1)
        elif self.rule != "raw":
            alpha = alpha.sqrt()
        return (self.gain * alpha).clamp(max=1)

    def steer(self, logits: Tensor, labels: Tensor) -> None:
        """Raises the gain if the network is overconfident on held-out rows, and lowers it if it is underconfident.

        `logits` is rows × classes, from one pass in eval mode. Call this every few dozen steps, with a hundred rows
        or more. Only the rule "steered" is moved, and a NaN among the logits changes nothing.
        """
        if logits.ndim != 2:
            raise ValueError(f"logits has the shape {tuple(logits.shape)}, but steering takes rows × classes")
        top, predicted = _log_probabilities(logits.detach().unsqueeze(0))[0].max(1)
        right = predicted == _checked_places(labels, "labels", *logits.shape).to(logits.device)
        gap = top.exp().mean().item() - right.sum().item() / len(right)
        if self.rule == "steered" and math.isfinite(gap):
            self.gain = min(max(self.gain + _STEERING_RATE * gap, 0.0), _MAX_GAIN)

    def get_extra_state(self) -> Tensor:
        """The gain, for `state_dict`. As a buffer, it would be rounded by `half()` and be waited for on a GPU."""
        return torch.tensor(self.gain, dtype=torch.float64)

    def set_extra_state(self, state: Tensor) -> None:
        """Restores the gain."""
        self.gain = float(state)

    def extra_repr(self) -> str:
        """The settings, for `repr`."""
        return f"alpha={self.rule!r}, gain={self.gain:g}"


class PastPredictions(nn.Module):
    """The mean prediction so far for each of a training set's `rows`, as the `targets` of `VWCILoss`.

    It keeps doubt on the classes that a row was once taken for, where U spreads it over absurd ones too.
    """

    sums: Tensor

    def __init__(self, rows: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("sums", torch.zeros(whole("rows", rows, 1), whole("classes", classes, 2)))

    def forward(self, rows: Tensor, logits: Tensor) -> Tensor:
        """Adds a step's passes × batch × classes `logits`, and gives the mean so far of each of its `rows`."""
        mean = _log_probabilities(logits.detach()).exp().mean(0).to(self.sums)
        if mean.shape[1] != self.sums.shape[1]:
            raise ValueError(f"the logits have {mean.shape[1]} classes, and {self.sums.shape[1]} were declared")
        places = _checked_places(rows, "rows", len(mean), len(self.sums)).to(mean.device)
        # An overflow in one step must not spoil a row for good.
        own = self.sums.index_add_(0, places, mean.nan_to_num(0))[places]
        return own / own.sum(1, keepdim=True)


def disagreement(log_p: Tensor) -> Tensor:
    """The rule "raw" for each row of passes × rows × classes log-probabilities. It has no gradient."""
    p = log_p.detach().exp()
    # As a difference from 1, this would have a rounding error of 1e-7, whose root is 3e-4.
    return (p.sqrt() - p.mean(0).sqrt()).square().sum(2).mean(0) / 2


def divergence(targets: Tensor, log_p: Tensor) -> Tensor:
    """KL(targets‖p) for each pass and row."""
    q = targets.detach().to(log_p)
    return (torch.xlogy(q, q) - q * log_p).sum(2)


def _log_probabilities(logits: Tensor) -> Tensor:
    if logits.ndim != 3 or logits.numel() == 0 or logits.shape[2] < 2:
        raise ValueError(
            f"logits has the shape {tuple(logits.shape)}, but must be passes × rows × classes, with at least 2 classes"
        )
    if not logits.is_floating_point():
        raise ValueError(f"logits must be floats, and are {logits.dtype}")
    # α is a small difference between passes, which half precision would lose.
    return logits.log_softmax(2, dtype=torch.float64 if logits.dtype == torch.float64 else torch.float32)


def _checked_places(places: Tensor, role: str, rows: int, limit: int) -> Tensor:
    if places.is_floating_point() or places.shape != (rows,):
        raise ValueError(
            f"{role} must be one integer for each of {rows} rows, and is {places.dtype} of shape {tuple(places.shape)}"
        )
    places = places.long()
    # Reading a GPU's tensor would make every step wait for it. PyTorch's own check applies there.
    if places.device.type == "cpu" and not torch.compiler.is_compiling():
        for row in ((places < 0) | (places >= limit)).nonzero()[:1]:
            raise ValueError(f"{role}: row index {int(row)} has {int(places[row])}, but must be from 0 to {limit - 1}")
    return places
