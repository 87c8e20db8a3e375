#!/usr/bin/env python3
"""Write what timm and torchvision compute with their own ResNets, to test vwci against.

DIR/NAME.safetensors      `images` and their `logits`, for timm's resnet18 and resnet50 from the hub
DIR/torchvision.*         the same for a ResNet-34 of torchvision with random weights, and those weights
DIR/top-classes.tsv       with --photos: each JPEG's path, and the top class of timm's resnet18
                          through timm's own preprocessing
"""

import argparse
from pathlib import Path

import timm
import torch
import torchvision
from PIL import Image
from safetensors.torch import save_file
from torch import nn

from parity import randomise

FROM_HUB = ["resnet18.a1_in1k", "resnet50.a1_in1k"]


def write_logits(network: nn.Module, path: Path) -> None:
    # An odd side meets every edge case of the stem's strides.
    images = torch.randn(2, 3, 224, 197)
    with torch.no_grad():
        save_file({"images": images, "logits": network.eval()(images)}, path)


def write_top_classes(photos: list[Path], path: Path) -> None:
    network = timm.create_model(FROM_HUB[0], pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(network))  # type: ignore
    with torch.no_grad(), path.open("w") as out:
        for photo in photos:
            logits = network(prepare(Image.open(photo).convert("RGB"))[None])
            out.write(f"{photo.resolve()}\t{int(logits.argmax())}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path, metavar="DIR")
    parser.add_argument("--photos", type=Path, metavar="FOLDER", help="a folder of real JPEGs")
    parser.add_argument("--count", type=int, default=200, help="the most photos to use (default: 200)")
    args = parser.parse_args()
    args.directory.mkdir(parents=True, exist_ok=True)

    torch.manual_seed(0)
    for name in FROM_HUB:
        write_logits(timm.create_model(name, pretrained=True), args.directory / f"{name}.safetensors")
    network = torchvision.models.resnet34()
    randomise(network, torch.randn(4, 3, 224, 224))
    save_file(network.state_dict(), args.directory / "torchvision.weights")
    write_logits(network, args.directory / "torchvision.safetensors")
    if args.photos:
        photos = sorted(path for path in args.photos.rglob("*") if path.suffix.lower() in {".jpg", ".jpeg"})
        write_top_classes(
            photos[:: max(1, len(photos) // args.count)][: args.count], args.directory / "top-classes.tsv"
        )


if __name__ == "__main__":
    main()
