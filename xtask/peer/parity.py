#!/usr/bin/env python3
"""Write PyTorch's logits, gradients and running statistics for each network, to test vwci against.

DIR/MODEL.safetensors holds, in f32 and PyTorch's shapes:

  images, logits_gradient   the inputs
  state.NAME                each weight and running statistic
  train_logits              with batch statistics, and no masks
  gradient.NAME             of sum(train_logits * logits_gradient)
  after.NAME                the running statistics after that step
  eval_logits               with the running statistics of `state`

The arithmetic is float64, on inputs and weights that f32 holds exactly.
The metadata gives the format version, model, width, classes and seed.
"""

import argparse
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from networks import MODELS, ResidualBlock, build

FORMAT_VERSION = 1


def layer_names(model: str, network: nn.Sequential) -> list[str]:
    """vwci's names for the layers that have weights, in the order of `network.modules()`."""
    noisy = list(network[1].children())

    def blocks(depths: list[int]) -> list[str]:
        return [f"stage{stage}.{index}" for stage, depth in enumerate(depths) for index in range(depth)]

    def residual(depths: list[int], branch: list[str], shortcut: list[str]) -> list[str]:
        return [
            f"{name}.{layer}"
            for name, block in zip(blocks(depths), noisy, strict=False)
            for layer in branch + ([] if isinstance(block.shortcut, nn.Identity | None) else shortcut)
        ]

    if model == "resnet34":
        body = residual([3, 4, 6, 3], ["conv1", "norm1", "conv2", "norm2"], ["shortcut.conv", "shortcut.norm"])
        return ["stem.conv", "stem.norm", *body, "classifier"]
    if model == "vgg16":
        body = [f"{name}.{layer}" for name in blocks([2, 2, 3, 3, 3]) for layer in ["conv", "norm"]]
        return [*body, "hidden", "classifier"]
    if model == "wrn16-8":
        body = residual([2, 2, 2], ["norm1", "conv1", "norm2", "conv2"], ["shortcut.conv"])
    else:
        dense = blocks([12, 12, 12])
        units = [*dense[:12], "transition0", *dense[12:24], "transition1", *dense[24:]]
        body = [f"{name}.{layer}" for name in units for layer in ["norm", "conv"]]
    return ["stem.conv", *body, "head.norm", "classifier"]


def named_state(model: str, network: nn.Sequential) -> dict[str, Tensor]:
    """The live weights and running statistics, under vwci's names."""
    layers = [layer for layer in network.modules() if isinstance(layer, nn.Conv2d | nn.BatchNorm2d | nn.Linear)]
    return {
        f"{name}.{key}": tensor
        for name, layer in zip(layer_names(model, network), layers, strict=True)
        for key, tensor in layer.state_dict(keep_vars=True).items()
        if key != "num_batches_tracked"
    }


def randomise(network: nn.Module, images: Tensor) -> None:
    """Give every tensor values under which leaving it out, or swapping two, changes the result."""
    norms = [layer for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)]
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight)
        if isinstance(layer, nn.BatchNorm2d):
            nn.init.uniform_(layer.weight, 0.5, 1.5)
        if isinstance(layer, nn.BatchNorm2d | nn.Linear):
            nn.init.normal_(layer.bias, std=0.3)
    # Running statistics near the true ones keep eval-mode activations at unit size however deep the network.
    momenta = [norm.momentum for norm in norms]
    for norm in norms:
        norm.momentum = 1.0
    with torch.no_grad():
        network(images)
    for norm, momentum in zip(norms, momenta, strict=True):
        norm.momentum = momentum
        assert norm.running_mean is not None and norm.running_var is not None
        norm.running_mean += 0.2 * norm.running_var.sqrt() * torch.randn(norm.num_features)
        norm.running_var *= torch.empty(norm.num_features).uniform_(0.8, 1.5)


def remove_masks(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.Dropout):
            layer.p = 0.0
        if isinstance(layer, ResidualBlock):
            layer.survival = 1.0


def reference(model: str, width: float, classes: int, batch: int, seed: int) -> dict[str, Tensor]:
    """The tensors of one file."""
    torch.manual_seed(seed)
    network = build(model, width, classes)
    images, logits_gradient = torch.randn(batch, 3, 32, 32), torch.randn(batch, classes)
    remove_masks(network)
    randomise(network, images)
    network.double()
    state = named_state(model, network)

    tensors = {"images": images, "logits_gradient": logits_gradient}
    tensors |= {f"state.{name}": tensor.detach().clone() for name, tensor in state.items()}
    tensors["eval_logits"] = network.eval()(images.double())
    tensors["train_logits"] = network.train()(images.double())
    torch.autograd.backward(tensors["train_logits"], logits_gradient.double())
    for name, tensor in state.items():
        tensors |= {f"after.{name}": tensor} if tensor.grad is None else {f"gradient.{name}": tensor.grad}
    return {name: tensor.detach().float().contiguous() for name, tensor in tensors.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path, metavar="DIR")
    parser.add_argument("--model", choices=MODELS, action="append", help="may be repeated (default: all four)")
    parser.add_argument("--width", type=float, default=0.25)
    parser.add_argument("--classes", type=int, default=10)
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if not args.width > 0 or args.classes < 2 or args.batch < 2:
        parser.error("--width must be above 0, and --classes and --batch at least 2")

    args.directory.mkdir(parents=True, exist_ok=True)
    for model in args.model or MODELS:
        path = args.directory / f"{model}.safetensors"
        about = {"version": FORMAT_VERSION, "model": model, "width": args.width, "classes": args.classes}
        metadata = {key: str(value) for key, value in (about | {"seed": args.seed}).items()}
        save_file(reference(model, args.width, args.classes, args.batch, args.seed), path, metadata)
        print(path)


if __name__ == "__main__":
    main()
