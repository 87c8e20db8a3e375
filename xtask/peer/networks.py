"""The networks in PyTorch, with the exact shapes of vwci's."""

import random
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Scale = Callable[[int], int]
# The layers before the first random mask, and the rest.
Halves = tuple[list[nn.Module], list[nn.Module]]

# The chance that each of ResNet-34's blocks runs in a training pass.
SURVIVAL = [1 - 0.5 * (block + 1) / 16 for block in range(16)]


def conv(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)


def norm_relu(channels: int) -> list[nn.Module]:
    return [nn.BatchNorm2d(channels), nn.ReLU(inplace=True)]


def classifier(channels: int, classes: int) -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes)]


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, survival: float) -> None:
        super().__init__()
        self.survival = survival
        self.branch = nn.Sequential(
            conv(inputs, outputs, 3, stride), *norm_relu(outputs), conv(outputs, outputs), nn.BatchNorm2d(outputs)
        )
        self.shortcut = (
            nn.Identity() if stride == 1 else nn.Sequential(conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs))
        )

    def forward(self, x: Tensor) -> Tensor:
        if self.training and random.random() >= self.survival:
            return F.relu(self.shortcut(x))
        return F.relu(self.shortcut(x).add(self.branch(x), alpha=1 / self.survival if self.training else 1))


class WideBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.before = nn.Sequential(*norm_relu(inputs))
        self.branch = nn.Sequential(
            conv(inputs, outputs, 3, stride), *norm_relu(outputs), nn.Dropout(0.3), conv(outputs, outputs)
        )
        self.shortcut = None if inputs == outputs else conv(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        h = self.before(x)
        total: Tensor = (x if self.shortcut is None else self.shortcut(h)) + self.branch(h)
        return total


class DenseLayer(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x, super().forward(x)], 1)  # type: ignore[no-untyped-call]


def resnet34(scale: Scale, classes: int) -> Halves:
    inputs = scale(64)
    blocks: list[nn.Module] = []
    for stage, depth in enumerate([3, 4, 6, 3]):
        for index in range(depth):
            outputs, stride = scale(64 << stage), 2 if stage and not index else 1
            blocks.append(ResidualBlock(inputs, outputs, stride, SURVIVAL[len(blocks)]))
            inputs = outputs
    return [conv(3, scale(64)), *norm_relu(scale(64))], [*blocks, *classifier(inputs, classes)]


def vgg16(scale: Scale, classes: int) -> Halves:
    inputs = 3
    layers: list[nn.Module] = []
    for channels, depth in [(64, 2), (128, 2), (256, 3), (512, 3), (512, 3)]:
        for _ in range(depth):
            layers += [conv(inputs, scale(channels)), *norm_relu(scale(channels))]
            inputs = scale(channels)
        layers.append(nn.MaxPool2d(2))
    head = [nn.Dropout(0.5), nn.Linear(inputs, inputs), nn.ReLU(), nn.Dropout(0.5), nn.Linear(inputs, classes)]
    return [*layers, nn.Flatten()], head


def wrn16_8(scale: Scale, classes: int) -> Halves:
    inputs = scale(16)
    blocks: list[nn.Module] = []
    for stage in range(3):
        for index in range(2):
            blocks.append(WideBlock(inputs, scale(128 << stage), 2 if stage and not index else 1))
            inputs = scale(128 << stage)
    return [conv(3, scale(16))], [*blocks, *norm_relu(inputs), *classifier(inputs, classes)]


def densenet40_12(scale: Scale, classes: int) -> Halves:
    inputs = scale(16)
    layers: list[nn.Module] = []
    for stage in range(3):
        for _ in range(12):
            layers.append(DenseLayer(*norm_relu(inputs), conv(inputs, scale(12)), nn.Dropout(0.2)))
            inputs += scale(12)
        if stage < 2:
            layers += [*norm_relu(inputs), conv(inputs, inputs, 1), nn.Dropout(0.2), nn.AvgPool2d(2)]
    return [conv(3, scale(16))], [*layers, *norm_relu(inputs), *classifier(inputs, classes)]


MODELS = {"resnet34": resnet34, "vgg16": vgg16, "wrn16-8": wrn16_8, "densenet40-12": densenet40_12}
# These are torchvision's, at full width and with no mask.
PHOTO_MODELS = ["resnet18", "resnet50"]


def build(model: str, width: float, classes: int) -> nn.Sequential:
    """The network as two children: the layers before the first random mask, and the rest."""
    if model in PHOTO_MODELS:
        import torchvision

        return nn.Sequential(torchvision.models.get_model(model, num_classes=classes), nn.Identity())
    halves = MODELS[model](lambda channels: max(1, round(channels * width)), classes)
    return nn.Sequential(*(nn.Sequential(*layers) for layers in halves))
