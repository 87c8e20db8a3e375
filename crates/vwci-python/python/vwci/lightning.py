"""VWCI for Lightning."""

from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor, nn

from .torch import VWCI

__all__ = ["VWCICallback"]


class VWCICallback(Callback):
    """Gives a `LightningModule` the loss `self.vwci(inputs, labels)`. `fit` then leaves the model calibrated.

    Args:
        held_out: As in `vwci.torch.VWCI`. By default, the first validation loader.
        model: The part of the module that gives logits. By default, the module's own `forward`.
        settings: Those of `cross_entropy`, as in `vwci.torch.VWCI`.
    """

    def __init__(self, held_out: Iterable[Any] | None = None, model: nn.Module | None = None, **settings: Any) -> None:
        self._held_out = held_out
        self._model = model
        self._settings = settings
        self._criterion: VWCI | None = None
        self._stored: dict[str, Any] = {}

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        """Adds `vwci` to the module. As a function it is no part of the module's weights."""
        pl_module.vwci = _Loss(self, pl_module)  # type: ignore[assignment]

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Calls `VWCI.finish`."""
        criterion = self._criterion_of(pl_module)
        if criterion.steps == 0 and trainer.global_step > 0:
            raise ValueError("the loss was never used; in training_step, return self.vwci(inputs, labels)")
        criterion.finish()

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        """Gives the checkpoint the calibrated weights. Those that training goes on with are in the loss's state."""
        if self._criterion is not None:
            with self._criterion._as_finished():
                checkpoint["state_dict"] = deepcopy(trainer.strategy.lightning_module_state_dict())
                checkpoint["callbacks"][self.state_key] = self._criterion.state_dict()

    def state_dict(self) -> dict[str, Any]:
        """The loss's state, for Lightning's checkpoints."""
        return self._stored if self._criterion is None else self._criterion.state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restores the loss's state."""
        self._stored = state_dict
        if self._criterion is not None and state_dict:
            self._criterion.load_state_dict(state_dict)

    def _criterion_of(self, module: LightningModule) -> VWCI:
        if self._criterion is None:
            model = module if self._model is None else self._model
            self._criterion = VWCI(model, _Batches(module, self._loader(module.trainer)), **self._settings)
            self.load_state_dict(self._stored)
        return self._criterion

    def _loader(self, trainer: Trainer) -> Iterable[Any]:
        if self._held_out is not None:
            return self._held_out
        loader: Any = trainer.val_dataloaders
        if loader is None:
            raise ValueError("VWCI needs rows that it doesn't train on; give VWCICallback a loader of them")
        if isinstance(loader, Mapping):
            return next(iter(loader.values()))  # type: ignore[no-any-return]
        return loader[0] if isinstance(loader, (list, tuple)) else loader  # type: ignore[no-any-return]


class _Loss:
    def __init__(self, callback: VWCICallback, module: LightningModule) -> None:
        self.callback = callback
        self.module = module

    def __call__(self, inputs: Any, labels: Tensor | None = None) -> Tensor:
        loss: Tensor = self.callback._criterion_of(self.module)(inputs, labels)
        return loss


class _Batches:
    """A loader's batches as a step gets them, after the module's own hooks."""

    def __init__(self, module: LightningModule, loader: Iterable[Any]) -> None:
        self.module = module
        self.loader = loader

    def __iter__(self) -> Iterator[Any]:
        for batch in self.loader:
            yield self.module._apply_batch_transfer_handler(self.module._on_before_batch_transfer(batch))
