"""Repeats runs of `cargo xtask reproduce` in PyTorch, to tell a claim that fails from a fault of ours.

    python xtask/peer/repeat.py runs/cpu/results cifar100-vgg16-ce cifar100-vgg16-vwci

It takes each run's recipe from its record, and saves its own record beside it as `pytorch-NAME.json`. Nothing else is
shared: it reads the files, draws the training subset and computes the losses and figures by itself. It knows CIFAR-100
and Tiny ImageNet, the cosine schedule, the losses ce, ci and vwci with the Hellinger rule, temperature scaling and Monte
Carlo inference.
"""

import argparse
import json
import math
import os
import random
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

from networks import ResidualBlock, build

BINS = 20
SIDE = 32
WARMUP = 0.15
HELD_OUT = "val-fraction"
DATA_KEYS = {"data", "classes", "train-size", "image-size", HELD_OUT}
KEYS = DATA_KEYS | {"model", "width", "batch", "lr", "epochs", "loss", "passes", "alpha", "beta", "seed"}

Recipe = dict[str, Any]
# Bytes as rows × channels × height × width, and labels.
Rows = tuple[Tensor, Tensor]


def read_cifar100(folder: Path) -> list[Rows]:
    files = [folder / "cifar-100-binary" / name for name in ["train.bin", "test.bin"]]
    tables = [torch.from_numpy(np.fromfile(file, dtype=np.uint8)).view(-1, 3074) for file in files]
    return [(table[:, 2:].reshape(-1, 3, SIDE, SIDE), table[:, 1].long()) for table in tables]


def read_tiny_imagenet(folder: Path) -> list[Rows]:
    root = folder / "tiny-imagenet-200"
    names = sorted((root / "wnids.txt").read_text().split())
    train = [(file, name) for name in names for file in sorted((root / "train" / name / "images").iterdir())]
    lines = [line.split() for line in (root / "val" / "val_annotations.txt").read_text().splitlines()]
    test = [(root / "val" / "images" / fields[0], fields[1]) for fields in lines]

    def decode(files: list[tuple[Path, str]]) -> Rows:
        pictures = [
            Image.open(file).convert("RGB").resize((SIDE, SIDE), Image.Resampling.BILINEAR) for file, _ in files
        ]
        labels = [names.index(name) for _, name in files]
        return torch.from_numpy(np.stack([np.asarray(one) for one in pictures])).permute(0, 3, 1, 2), torch.tensor(
            labels
        )

    return [decode(train), decode(test)]


def load(recipe: Recipe, folder: Path) -> list[Rows]:
    """The recipe's classes, with the same number of training rows from each."""
    train, test = {"cifar100": read_cifar100, "tiny-imagenet": read_tiny_imagenet}[recipe["data"]](folder)
    total = int(train[1].max()) + 1
    classes = recipe.get("classes", total)

    def keep(rows: Rows, each: int | None) -> Rows:
        chosen = [torch.where(rows[1] == new * total // classes)[0][:each] for new in range(classes)]
        images = F.interpolate(
            rows[0][torch.cat(chosen)], recipe.get("image-size", SIDE), mode="bilinear", antialias=True
        )
        return images, torch.cat([torch.full_like(own, new) for new, own in enumerate(chosen)])

    return [keep(train, recipe["train-size"] // classes if "train-size" in recipe else None), keep(test, None)]


def hold_out(rows: Rows, share: float) -> tuple[Rows, Rows]:
    """The rows to train on, and that share of each class."""
    held = torch.arange(len(rows[1])) % round(1 / share) == 0
    return (rows[0][~held], rows[1][~held]), (rows[0][held], rows[1][held])


def augment(images: Tensor) -> Tensor:
    crops, side = [], images.shape[3]
    padding = side // 8
    for image in F.pad(images, [padding] * 4):
        top, left = torch.randint(2 * padding + 1, (2,)).tolist()
        crop = image[:, top : top + side, left : left + side]
        crops.append(crop.flip(2) if torch.rand(1) < 0.5 else crop)
    return torch.stack(crops)


def alpha_of(p: Tensor) -> Tensor:
    """Each row's normalised variance, from passes × rows × classes probabilities."""
    alpha: Tensor = (1 - (p * p.mean(0)).sqrt().sum(2).mean(0)) / (1 - len(p) ** -0.5)
    return alpha


def loss_of(recipe: Recipe, logits: Tensor, labels: Tensor) -> Tensor:
    """From passes × rows × classes logits."""
    log_p = logits.log_softmax(2)
    nll = -log_p[:, torch.arange(len(labels)), labels]
    pull = -math.log(logits.shape[2]) - log_p.mean(2)
    if recipe["loss"] != "vwci":
        plain: Tensor = nll + recipe.get("beta", 0) * pull
        return plain.mean()
    p = log_p.detach().exp()
    alpha = ((p.sqrt() - p.mean(0).sqrt()).square().sum(2).mean(0) / 2).sqrt()
    weighted: Tensor = (1 - alpha) * nll + alpha * pull
    return weighted.mean()


def train(network: nn.Sequential, recipe: Recipe, rows: Rows, normalise: nn.Module) -> None:
    optimiser = torch.optim.SGD(network.parameters(), lr=recipe["lr"], momentum=0.9, nesterov=True, weight_decay=5e-4)
    batch, passes = recipe.get("batch", 64), recipe.get("passes", 5 if recipe["loss"] == "vwci" else 1)
    each = math.ceil(len(rows[1]) / batch)
    steps = recipe["epochs"] * each
    rising = max(1, round(WARMUP * steps))
    network.train()
    for epoch in range(recipe["epochs"]):
        for step, chosen in enumerate(torch.randperm(len(rows[1])).tensor_split(each), epoch * each):
            fall = (1 + math.cos(math.pi * max(0, step - rising) / max(1, steps - rising))) / 2
            optimiser.param_groups[0]["lr"] = recipe["lr"] * min(1, (step + 1) / rising) * fall
            shared = network[0](normalise(augment(rows[0][chosen])))
            loss = loss_of(recipe, torch.stack([network[1](shared) for _ in range(passes)]), rows[1][chosen])
            # As in vwci, weight decay and momentum also move the blocks that were dropped.
            optimiser.zero_grad(set_to_none=False)
            torch.autograd.backward(loss)
            optimiser.step()
        print(f"epoch {epoch + 1}/{recipe['epochs']}, last loss {loss.item():.3f}", file=sys.stderr)


@torch.inference_mode()
def predict(network: nn.Module, images: Tensor, normalise: nn.Module, masks: bool = False) -> Tensor:
    for layer in network.modules():
        layer.training = masks and isinstance(layer, nn.Dropout | ResidualBlock)
    return torch.cat([network(normalise(batch)) for batch in torch.split(images, 250)]).double()


def fit_temperature(logits: Tensor, labels: Tensor) -> float:
    candidates = np.geomspace(0.05, 20, 2000).tolist()
    return float(min(candidates, key=lambda temperature: F.cross_entropy(logits / temperature, labels).item()))


def measure(logits: Tensor, labels: Tensor) -> dict[str, float]:
    p = logits.softmax(1)
    confidence, predicted = p.max(1)
    right = (predicted == labels).double()
    bins = ((confidence * BINS).ceil() - 1).clamp(min=0).long()
    counts, gaps = bins.bincount(), bins.bincount(right - confidence).abs()
    return {
        "rows": len(p),
        "accuracy": right.mean().item(),
        "mean_confidence": confidence.mean().item(),
        "ece": gaps.sum().item() / len(p),
        "mce": (gaps / counts.clamp(min=1)).max().item(),
        "nll": F.nll_loss(p.log(), labels).item(),
        "brier": (p - F.one_hot(labels, p.shape[1])).square().sum(1).mean().item(),
    }


def measure_passes(passes: Tensor, single_shot: Tensor, labels: Tensor) -> dict[str, Any]:
    """From passes × rows × classes logits, and those with the masks off."""
    p = passes.softmax(2)
    alpha, entropy = alpha_of(p), torch.special.entr(p.mean(0)).sum(1).mean().item()
    tenths = alpha.argsort().tensor_split(10)
    groups = []
    for index, rows in enumerate(tenths):
        figures = measure(single_shot[rows], labels[rows])
        groups.append(
            {
                "rows": len(rows),
                "alpha": alpha[rows].mean().item(),
                "coverage": sum(map(len, tenths[: index + 1])) / len(labels),
                "accuracy": figures["accuracy"],
                "confidence": figures["mean_confidence"],
            }
        )
    statistics = {
        "passes": len(p),
        "mean_alpha": alpha.mean().item(),
        "mean_entropy": entropy,
        "mean_mutual_information": entropy - torch.special.entr(p).sum(2).mean().item(),
        "mean_total_variance": p.var(0, correction=0).sum(1).mean().item(),
        "by_variance": groups,
    }
    return {**measure(p.mean(0).log(), labels), "monte_carlo": statistics}


class Normalise(nn.Module):
    def __init__(self, images: Tensor) -> None:
        super().__init__()
        self.deviation, self.mean = torch.std_mean(images.float(), (0, 2, 3), keepdim=True)

    def forward(self, images: Tensor) -> Tensor:
        return ((images - self.mean) / self.deviation).contiguous(memory_format=torch.channels_last)


def repeat(name: str, arguments: argparse.Namespace) -> None:
    ours = json.loads((arguments.results / f"{name}.json").read_text())
    recipe = ours["recipe"]
    if unknown := set(recipe) - KEYS or {recipe["loss"]} - {"ce", "ci", "vwci"}:
        sys.exit(f"{name} has settings that this script doesn't know: {unknown}")
    if recipe["loss"] == "vwci" and recipe.get("alpha") != "hellinger":
        sys.exit(f"{name} has a rule for alpha that this script doesn't know")
    torch.manual_seed(recipe.get("seed", 0))
    random.seed(recipe.get("seed", 0))
    training, test = load(recipe, arguments.data_dir)
    training, fitting = hold_out(training, recipe[HELD_OUT]) if HELD_OUT in recipe else (training, training)
    network, normalise = build(recipe["model"], recipe["width"], int(test[1].max()) + 1), Normalise(training[0])
    baseline, goes_on, _ = name.partition("-then-")
    if goes_on:
        network.load_state_dict(torch.load(arguments.weights / f"{baseline}.pt"))
    start = time.monotonic()
    train(network.to(memory_format=torch.channels_last), recipe, training, normalise)
    seconds, logits = time.monotonic() - start, predict(network, test[0], normalise)
    record = {
        "version": 1,
        "recipe": recipe,
        "machine": f"PyTorch {torch.__version__}",
        "training_seconds": seconds,
        "test": measure(logits, test[1]),
    }
    if "scaled" in ours:
        temperature = fit_temperature(predict(network, fitting[0], normalise), fitting[1])
        record["scaled"] = {"temperature": temperature, "test": measure(logits / temperature, test[1])}
    if "sampled" in ours:
        count = ours["sampled"]["monte_carlo"]["passes"]
        passes = torch.stack([predict(network, test[0], normalise, masks=True) for _ in range(count)])
        record["sampled"] = measure_passes(passes, logits, test[1])
    arguments.weights.mkdir(parents=True, exist_ok=True)
    torch.save(network.state_dict(), arguments.weights / f"{name}.pt")
    (arguments.results / f"pytorch-{name}.json").write_text(json.dumps(record) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path, help="the folder of records")
    parser.add_argument("names", nargs="+", help="the runs; a fine-tuning must come after its baseline")
    data_dir = os.environ.get("VWCI_DATA_DIR")
    parser.add_argument("--data-dir", type=Path, default=data_dir, required=not data_dir, help="[VWCI_DATA_DIR]")
    parser.add_argument("--weights", type=Path, default="runs/pytorch", help="where to keep the weights")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    for name in arguments.names:
        repeat(name, arguments)


if __name__ == "__main__":
    main()
