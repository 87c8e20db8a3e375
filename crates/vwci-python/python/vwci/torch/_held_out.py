"""The rows that a model isn't trained on: its accuracy there, and its temperature."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, distributed, nn

from .. import _native
from .._reading import Source
from .._warnings import warn_all
from ._head import Head, is_close
from ._models import for_model, split, without_masks
from ._rows import Rows, as_rows
from ._weights import processes, summed

# The most pixels or tokens of one example that a temperature is fitted on.
_MOST_PLACES = 64


@dataclass
class Calibration:
    """A model's temperature, and its held-out NLL without and with that."""

    temperature: float
    plain_nll: float
    nll: float


class HeldOut:
    """This process's held-out batches. Every figure is over those of all processes."""

    def __init__(self, batches: Iterable[Any], model: nn.Module, ignore_index: int) -> None:
        if isinstance(batches, Iterator):
            raise ValueError("held_out can be read only once; give a DataLoader or a list of batches")  # noqa: TRY004
        self.batches = batches
        self.ignore_index = ignore_index
        self.example: Any = None
        self.device = next(model.parameters()).device
        rows = 0
        for inputs, labels in self._each():
            self.example = inputs if self.example is None else self.example
            if labels.ndim == 0:
                raise ValueError("held_out must give batches, as a DataLoader does, and it gives single rows")
            rows += len(labels)
        if rows == 0:
            raise ValueError("held_out has no rows; give a hundred or more that the model isn't trained on")
        self.rows = int(summed(torch.tensor(rows, device=self.device)))

    def _each(self) -> Iterator[tuple[Any, Tensor]]:
        # A DataLoader draws from the generator, which must go on as if it hadn't, or a resumed run would differ.
        with torch.random.fork_rng(devices=[]):
            yield from map(split, self.batches)

    def _predicted(self, head: Head) -> Iterator[Rows]:
        with without_masks(head.inner):
            for inputs, labels in self._each():
                logits = head.logits(for_model(head.inner, inputs)).unsqueeze(0)
                yield as_rows(logits, labels, classes_last=head.classes_last, ignore_index=self.ignore_index)

    def tally(self, head: Head) -> Tensor:
        """The sum of `Rows.tally`."""
        return summed(torch.stack([rows.tally() for rows in self._predicted(head)]).sum(0))

    def calibration(self, head: Head) -> Calibration:
        """That of the model as it is. A model that gives NaN has an infinite NLL."""
        parts: list[Any] = []
        for rows in self._predicted(head):
            places = rows.counted.nonzero()[:, 0]
            spread = torch.linspace(0, len(places) - 1, min(len(places), _MOST_PLACES * rows.shape[0]))
            places = places[spread.round().long().to(places.device)]
            parts.append((rows.logits[0, places].cpu(), rows.classes[places].cpu()))
        if processes() > 1:
            gathered: list[Any] = [None] * processes()
            distributed.all_gather_object(gathered, parts)
            parts = [part for own in gathered for part in own]
        logits = torch.cat([part[0] for part in parts])
        labels = torch.cat([part[1] for part in parts])
        if not logits.isfinite().all():
            return Calibration(1.0, torch.inf, torch.inf)
        read = _native.read(Source(logits, None, {"insist": True}, labels=labels).arrays())
        temperature = _native.held_out_temperature(read) or 1.0
        plain, cooled = (float(nn.functional.cross_entropy(logits / by, labels)) for by in (1.0, temperature))
        return Calibration(temperature, plain, cooled)

    def fold(self, head: Head, temperature: float) -> bool:
        """Divides the logits by `temperature` for good, and says whether it could."""
        example = for_model(head.inner, self.example)
        with without_masks(head.inner):
            logits = head.logits(example)
            wanted = (logits / temperature).log_softmax(1) if _is_normalised(logits) else logits / temperature
            for way in head.scalings:
                kept = [weights.clone() for weights in way]
                for weights in way:
                    weights.div_(temperature)
                torch.clear_autocast_cache()
                if is_close(head.logits(example), wanted):
                    return True
                for weights, before in zip(way, kept, strict=True):
                    weights.copy_(before)
        warn_all([f"no layer scales the model's logits, so divide them by {temperature:.4g} yourself"])
        return False


def _is_normalised(logits: Tensor) -> bool:
    return logits.ndim > 1 and logits.shape[1] > 1 and bool(logits.float().logsumexp(1).abs().max() < 0.02)
