"""VWCI for the `Trainer` of Transformers."""

from pathlib import Path
from typing import Any

import torch
from torch import nn
from transformers import Trainer
from transformers.trainer_utils import get_last_checkpoint

from .torch import VWCI

__all__ = ["VWCITrainer"]

_STATE_FILE = "vwci.pt"
_MOST_HELD_OUT_ROWS = 1000


class VWCITrainer(Trainer):
    """A `Trainer` whose loss is `vwci.torch.VWCI`. `train` leaves the model calibrated.

    The `eval_dataset` steers the loss and gives the temperature, so it must not be your test set. Without one, a
    tenth of the training rows is held out, at most 1,000.
    """

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        config = getattr(self.model, "config", None)
        problem = getattr(config, "problem_type", None)
        if problem in ("regression", "multi_label_classification"):
            raise ValueError(f"VWCI needs one true class for each row, and the model's problem_type is {problem}")
        if getattr(self.model, "can_generate", bool)():
            raise ValueError("VWCITrainer trains classifiers, and this model generates text")
        if self.compute_loss_func is not None:
            raise ValueError("VWCITrainer has its own loss, so it takes no compute_loss_func")
        # Tells `Trainer` that the loss is a batch's mean, which it must scale when it accumulates gradients.
        self.model_accepts_loss_kwargs = False
        self._held_out: Any = self.eval_dataset
        self._criterion: VWCI | None = None
        self._stored: Any = None

    def train(self, resume_from_checkpoint: str | bool | None = None, *arguments: Any, **keywords: Any) -> Any:
        """Trains as `Trainer` does, and then calls `VWCI.finish`."""
        if self._held_out is None:
            self._hold_out()
        checkpoint = resume_from_checkpoint
        if checkpoint is True:
            checkpoint = get_last_checkpoint(self.args.output_dir)  # type: ignore[no-untyped-call]
        self._stored = None
        if checkpoint and (state := Path(str(checkpoint), _STATE_FILE)).exists():
            self._stored = torch.load(state, map_location="cpu", weights_only=True)
        try:
            output = super().train(resume_from_checkpoint, *arguments, **keywords)
            self._criterion_of(self.model_wrapped).finish()
        finally:
            if self._criterion is not None:
                self._criterion._release()
            self._criterion = None
        return output

    def compute_loss(
        self, model: nn.Module, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """VWCI in training, and the model's own loss in evaluation."""
        if return_outputs or not torch.is_grad_enabled():
            return super().compute_loss(model, inputs, return_outputs, num_items_in_batch)
        return self._criterion_of(model)(inputs)

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """A checkpoint gets the calibrated weights. Those that training goes on with are in the loss's state."""
        if self._criterion is None:
            super().save_model(output_dir, _internal_call)
            return
        with self._criterion._as_finished():
            super().save_model(output_dir, _internal_call)
            if self.args.should_save and not self.args.save_only_model:
                torch.save(self._criterion.state_dict(), Path(output_dir or str(self.args.output_dir), _STATE_FILE))

    def _criterion_of(self, model: Any) -> VWCI:
        if self._criterion is None:
            rows = next(iter(self._held_out.values())) if isinstance(self._held_out, dict) else self._held_out
            batches = self.get_test_dataloader(rows)
            self._criterion = VWCI(model, batches, label_smoothing=self.args.label_smoothing_factor)
            if self._stored is not None:
                self._criterion.load_state_dict(self._stored)
        return self._criterion

    def _hold_out(self) -> None:
        rows: Any = self.train_dataset
        if not hasattr(rows, "__len__"):
            raise ValueError("VWCI needs rows that it doesn't train on; give an eval_dataset")
        order = torch.randperm(len(rows), generator=torch.Generator().manual_seed(0)).tolist()
        count = min(max(len(order) // 10, 1), _MOST_HELD_OUT_ROWS)
        select = getattr(rows, "select", lambda places: torch.utils.data.Subset(rows, places))
        self._held_out = select(sorted(order[:count]))
        self.train_dataset = select(sorted(order[count:]))
