"""VWCI in plain PyTorch. The crate `vwci-loss` is its reference.

>>> import torch, vwci.torch
>>> model = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.ReLU(), torch.nn.Linear(32, 3))
>>> held_out = [(torch.randn(200, 8), torch.randint(3, (200,)))]
>>> criterion = vwci.torch.VWCI(model, held_out)
>>> criterion(torch.randn(4, 8), torch.tensor([0, 2, 1, 1])).backward()
>>> _ = criterion.finish()

It uses nothing that is particular to a device, but has only been run on a CPU.
"""

from ._criterion import VWCI
from ._loss import ALPHA_RULES, PastPredictions, VWCILoss
from ._passes import run_passes
from ._repair import Repair, repair

__all__ = ["ALPHA_RULES", "VWCI", "PastPredictions", "Repair", "VWCILoss", "repair", "run_passes"]
