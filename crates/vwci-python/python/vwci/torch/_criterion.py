"""The default rule around anyone's model."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from .._settings import real, whole
from ._guide import Guide, losses
from ._head import Head
from ._held_out import Calibration, HeldOut
from ._models import for_model, split, unwrapped, without_masks
from ._rows import Rows, as_rows
from ._weights import Weights, assign, copied, join, mend_statistics, processes, statistics, summed, trained

_STEPS_PER_JOIN = 8
# The average weighs step t by t to this power, so that it covers about the last quarter of a run of any length.
_AVERAGE_POWER = 7
_REDUCTIONS = ("mean", "sum", "none")
_STATE_VERSION = 1


class VWCI(nn.Module):
    """VWCI with the default rule, in place of `cross_entropy(model(inputs), labels)`.

    Call it with a batch's inputs and labels in each step, and `finish` at the end. Its `state_dict` belongs in a
    checkpoint. Under `torch.no_grad` it is the cross-entropy of one plain pass, and learns nothing.

    Args:
        model: Any module that gives logits, or an output with the field `logits`. Give it inside any DDP or
            `torch.compile`.
        held_out: Batches that the model isn't trained on and that aren't your test set, with a hundred rows or more
            in all. Each is (inputs, labels) or a dictionary with "labels", ready for the model but for its device.
        weight: As in `cross_entropy`.
        ignore_index: As in `cross_entropy`.
        reduction: As in `cross_entropy`.
        label_smoothing: As in `cross_entropy`.
    """

    def __init__(
        self,
        model: nn.Module,
        held_out: Iterable[Any],
        weight: Tensor | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__()
        if not isinstance(model, nn.Module) or not any(True for _ in model.parameters()):
            raise ValueError(f"model must be a torch.nn.Module with parameters, and is a {type(model).__name__}")
        if reduction not in _REDUCTIONS:
            raise ValueError(f"there is no reduction called {reduction!r}; choose from {', '.join(_REDUCTIONS)}")
        # In a tuple, the model is no part of this module, which neither saves it nor moves it.
        self._models = (model, unwrapped(model))
        self.weight = None if weight is None else torch.as_tensor(weight).detach()
        self.ignore_index = whole("ignore_index", ignore_index, -(2**63))
        self.reduction = reduction
        self.label_smoothing = real("label_smoothing", label_smoothing)
        self._held_out = HeldOut(held_out, model, self.ignore_index)
        self._guide = Guide(accuracy=torch.zeros(()))
        self._teacher: Weights = {}
        self._teacher_joins = 0
        self._average: Weights = {}
        self._unfinished: Weights = {}

    @property
    def level(self) -> float:
        """The mean α, from 0 for a model that doesn't memorise its rows to 1."""
        return self._guide.level if self._teacher else 0.0

    @property
    def steps(self) -> int:
        """How many it has taken."""
        return self._guide.steps

    @cached_property
    def _head(self) -> Head:
        model, inner = self._models
        return Head(model, for_model(inner, self._held_out.example))

    @torch.compiler.disable(recursive=False)  # type: ignore[no-untyped-call, untyped-decorator]
    def forward(self, inputs: Any, labels: Tensor | None = None) -> Tensor:
        """Runs the model, and gives the loss. Without `labels`, `inputs` is a whole batch."""
        if labels is None:
            inputs, labels = split(inputs)
        inputs = for_model(self._models[1], inputs)
        if torch.is_grad_enabled():
            taught = self._begin_step(inputs, labels)
            rows = self._rows(self._head.passes(inputs, len(labels)), labels)
            self._count(rows)
        else:
            taught = None
            rows = self._plain_rows(inputs, labels)
        each, total = losses(rows, taught, self.level, self.weight, self.label_smoothing)
        if self.reduction == "none":
            return each.view(rows.shape)
        return each.sum() / total if self.reduction == "mean" else each.sum()

    def finish(self) -> Calibration:
        """Leaves the model calibrated, in eval mode, and with only its own layers.

        It takes the last or the averaged weights, whichever are better on the held-out rows, and folds their
        temperature into the last layer. A further step first undoes this.

        Returns:
            The `temperature`, and the held-out `nll` with it and `plain_nll` without.
        """
        calibration = self._calibrate()
        self._release()
        self._models[0].eval()
        return calibration

    @contextmanager
    def _as_finished(self) -> Iterator[None]:
        """For a checkpoint, whose model is then calibrated and whose state has the weights to go on with."""
        if self._unfinished or self.steps == 0:
            yield
            return
        self._calibrate()
        try:
            yield
        finally:
            self._undo_finish()

    def _calibrate(self) -> Calibration:
        self._undo_finish()
        head = self._head
        model = head.inner
        mend_statistics(model, self._average)
        scaled = [weights for scaling in head.scalings for weights in scaling]
        frozen = {name: own.detach() for name, own in model.named_parameters() if any(own is it for it in scaled)}
        last = copied(trained(model) | statistics(model) | frozen)
        candidates = []
        for weights in last, last | self._average:
            assign(model, weights)
            candidates.append((self._held_out.calibration(head), weights))
        calibration, weights = min(candidates, key=lambda candidate: candidate[0].nll)
        assign(model, weights)
        self._held_out.fold(head, calibration.temperature)
        self._unfinished = last
        return calibration

    def _release(self) -> None:
        if "_head" in self.__dict__:
            self.__dict__.pop("_head").hook.remove()

    def _undo_finish(self) -> None:
        assign(self._models[1], self._unfinished)
        self._unfinished = {}

    def _rows(self, logits: Tensor, labels: Tensor) -> Rows:
        return as_rows(logits, labels, classes_last=self._head.classes_last, ignore_index=self.ignore_index)

    def _plain_rows(self, inputs: Any, labels: Tensor) -> Rows:
        rows = self._rows(self._head.logits(inputs).unsqueeze(0), labels)
        if self._unfinished:
            self._release()
        return rows

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _begin_step(self, inputs: Any, labels: Tensor) -> Tensor | None:
        """Steers and averages if that is due, and gives the teacher's logits if they are needed."""
        if self._unfinished:
            self._undo_finish()
            if not self._models[0].training:
                self._models[0].train()
        head = self._head
        model = head.inner
        if self._guide.is_due(self._held_out.rows):
            mend_statistics(model, self._average)
            tally = self._held_out.tally(head)
            self._guide.steer(tally)
            # A pretrained model is often underconfident for long, and a mean of those weights would hold it back.
            if not self._teacher and tally[2] > tally[0]:
                self._join_teacher()
        joins, steps_since = divmod(self._guide.steps, _STEPS_PER_JOIN)
        if steps_since == 0:
            mend_statistics(model, self._average)
            # The first weights are random, so the next ones replace them.
            share = 1 - (1 - 1 / max(joins, 1)) ** (_AVERAGE_POWER + 1)
            join(self._average, trained(model) | statistics(model), share)
            if self._teacher:
                self._join_teacher()
        if self.level == 0:
            return None
        own = dict(model.named_parameters())
        teacher = {name: weights.to(own[name]) for name, weights in self._teacher.items()}
        with without_masks(model, batch_statistics=True):
            logits = head.logits(
                inputs, lambda *given, **named: torch.func.functional_call(model, teacher, given, named)
            )
        return self._rows(logits.unsqueeze(0), labels).logits[0]

    def _join_teacher(self) -> None:
        self._teacher_joins += 1
        join(self._teacher, trained(self._models[1]), 1 / self._teacher_joins)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _count(self, rows: Rows) -> None:
        tally = rows.tally()
        examples = rows.shape[0]
        if processes() > 1:
            tally = summed(torch.cat([tally, tally.new_tensor([examples])]))
            examples = int(tally[-1])
        self._guide.count(tally, examples)

    def get_extra_state(self) -> dict[str, Any]:
        """All that a checkpoint must hold. As buffers, it would be rounded by `to(bfloat16)`."""
        weights = {"teacher": self._teacher, "average": self._average, "unfinished": self._unfinished}
        return {"version": _STATE_VERSION, "guide": asdict(self._guide), "joins": self._teacher_joins, **weights}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        """Restores what `get_extra_state` gave."""
        if state["version"] > _STATE_VERSION:
            raise ValueError(f"the state has version {state['version']}; upgrade vwci")
        own = dict(self._models[1].named_parameters()) | dict(self._models[1].named_buffers())
        for name, weights in state["average"].items():
            if name not in own or own[name].shape != weights.shape:
                raise ValueError(f"the state is of another model, with {name} of shape {tuple(weights.shape)}")
        self._guide = Guide(**state["guide"])
        self._teacher = copied(state["teacher"])
        self._teacher_joins = state["joins"]
        self._average = copied(state["average"])
        self._unfinished = copied(state["unfinished"])
