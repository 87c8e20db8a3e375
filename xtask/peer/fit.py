"""Sets `vwci fit` beside what a user would do otherwise, and prints a Markdown table.

    python xtask/peer/fit.py target/release/vwci DATA_DIR WORK_DIR

DATA_DIR holds grocery, cifar-100-binary and tiny-imagenet-200. Each result is kept in WORK_DIR, so the script resumes.
Times are in core-seconds, which other work on the machine hardly changes.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

# Threads that spin while they wait would use up PyTorch's time.
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"

import numpy as np
import timm
import torch
from numpy.typing import NDArray
from PIL import Image
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torchvision import transforms

Figures = dict[str, float]
Floats = NDArray[np.float64]
Labels = NDArray[np.int64]

SIZES = (5, 20, 100)
CLASSES, TEST_PHOTOS = 20, 25
BATCH = 32


def cifar(data: Path) -> Iterator[tuple[str, str, list[Image.Image]]]:
    for part in ("train", "test"):
        rows = np.fromfile(data / f"cifar-100-binary/{part}.bin", np.uint8).reshape(-1, 3074)
        for label in range(0, 100, 100 // CLASSES):
            own = rows[rows[:, 1] == label][: SIZES[-1], 2:]
            yield part, str(label), [Image.fromarray(row.reshape(3, 32, 32).transpose(1, 2, 0)) for row in own]


def tiny_imagenet(data: Path) -> Iterator[tuple[str, str, list[Image.Image]]]:
    root = data / "tiny-imagenet-200"
    annotations = [line.split("\t") for line in (root / "val/val_annotations.txt").read_text().splitlines()]
    for folder in sorted((root / "train").iterdir())[:CLASSES]:
        train = sorted((folder / "images").iterdir())[: SIZES[-1]]
        test = [root / "val/images" / row[0] for row in annotations if row[1] == folder.name]
        for part, files in (("train", train), ("test", test)):
            yield part, folder.name, [Image.open(file).convert("RGB") for file in files]


def write_folders(classes: Iterator[tuple[str, str, list[Image.Image]]], folders: list[Path]) -> None:
    for part, name, photos in classes:
        for size, folder in zip(SIZES, folders, strict=True):
            (folder / part / name).mkdir(parents=True, exist_ok=True)
            for number, photo in enumerate(photos[: size if part == "train" else TEST_PHOTOS]):
                photo.save(folder / part / name / f"{number}.png")


def nll(logits: Floats, labels: Labels) -> float:
    return float(-log_softmax(logits, axis=1)[np.arange(len(labels)), labels].mean())


def temperature(logits: Floats, labels: Labels) -> float:
    best = minimize_scalar(lambda log: nll(logits / np.exp(log), labels), bounds=(-8, 5), method="bounded")
    return float(np.exp(best.x))


def logistic_regression(features: Floats, labels: Labels, sets: NDArray[np.str_]) -> Floats:
    """The penalty and the temperature come from the val photos, or else from five folds. Then it is fitted on both."""
    train, val, rest = sets == "train", sets == "val", sets != "test"
    tried = []
    for penalty in (1e-3, 1e-2, 1e-1, 1.0, 10.0):
        model = make_pipeline(StandardScaler(), LogisticRegression(C=penalty, max_iter=1000))
        if val.any():
            logits, truth = model.fit(features[train], labels[train]).decision_function(features[val]), labels[val]
        else:
            logits, truth = (
                cross_val_predict(model, features[train], labels[train], method="decision_function"),
                labels[train],
            )
        scale = temperature(logits, truth)
        tried.append((nll(logits / scale, truth), scale, model))
    _, scale, model = min(tried, key=lambda entry: entry[0])
    return np.asarray(model.fit(features[rest], labels[rest]).decision_function(features[~rest]) / scale)


def fine_tune(files: NDArray[np.str_], labels: Labels, sets: NDArray[np.str_], core_seconds: float) -> Floats:
    """All of the time goes into training. The temperature comes from the val photos, or else from every fifth."""
    torch.manual_seed(0)
    train, val = np.flatnonzero(sets == "train"), np.flatnonzero(sets == "val")
    if not len(val):
        train, val = np.setdiff1d(train, train[::5]), train[::5]
    network = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True, num_classes=int(labels.max()) + 1)
    network = network.to(memory_format=torch.channels_last)
    head = list(network.get_submodule("fc").parameters())
    body = [weight for weight in network.parameters() if all(weight is not other for other in head)]
    optimiser, peaks = torch.optim.AdamW([{"params": body}, {"params": head}], weight_decay=0.05), (1e-3, 1e-2)
    finish = [transforms.ToTensor(), transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])]
    random = transforms.Compose(
        [transforms.RandomResizedCrop(224, (0.5, 1)), transforms.RandomHorizontalFlip(), *finish]
    )
    centre = transforms.Compose([transforms.Resize(224), transforms.CenterCrop(224), *finish])

    def forward(rows: NDArray[np.intp], crop: Callable[[Image.Image], torch.Tensor]) -> torch.Tensor:
        images = torch.stack([crop(Image.open(file).convert("RGB")) for file in files[rows]])
        logits: torch.Tensor = network(images.to(memory_format=torch.channels_last))
        return logits

    start, draws = time.process_time(), np.random.default_rng(0)
    while (done := (time.process_time() - start) / core_seconds) < 1:
        for group, peak in zip(optimiser.param_groups, peaks, strict=True):
            group["lr"] = peak * min(0.1 + 9 * done, (1 + np.cos(np.pi * done)) / 2)
        rows = draws.choice(train, BATCH, replace=False)
        optimiser.zero_grad()
        torch.autograd.backward(
            torch.nn.functional.cross_entropy(forward(rows, random), torch.from_numpy(labels[rows]))
        )
        optimiser.step()

    def predict(rows: NDArray[np.intp]) -> Floats:
        with torch.inference_mode():
            return np.vstack([forward(rows[at : at + BATCH], centre) for at in range(0, len(rows), BATCH)]).astype(
                float
            )

    network.eval()
    return predict(np.flatnonzero(sets == "test")) / temperature(predict(val), labels[val])


class Study:
    def __init__(self, vwci: Path, work: Path) -> None:
        self.program, self.work = vwci, work

    def vwci(self, *arguments: object) -> Figures:
        command = [str(self.program), *map(str, arguments), "--json", "--data-dir", str(self.work / "cache")]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        found: Figures = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return found | {"core_seconds": after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime}

    def kept(self, name: str, make: Callable[[], Figures]) -> Figures:
        path = self.work / f"{name}.json"
        if not path.exists():
            path.write_text(json.dumps(make()))
        found: Figures = json.loads(path.read_text())
        return found

    def row(self, photos: Path, title: str, earlier: float) -> float:
        """Prints a row. A set holds the smaller ones, so the time of its features includes `earlier`, which is theirs."""
        name, archive = photos.name, self.work / "features.npz"
        earlier += self.kept(f"{name}-features", lambda: self.vwci("embed", photos, "--out", archive))["core_seconds"]
        ours = self.kept(
            f"{name}-fit", lambda: self.vwci("fit", photos, "--max-error", "5%", "--out", self.work / "run")
        )
        seconds = earlier + ours["core_seconds"]

        # These are the features that Transformers gives, which `backbone.py` checks.
        self.vwci("embed", photos, "--backbone", "hf:facebook/dinov2-small", "--precision", "f32", "--out", archive)
        with np.load(archive) as rows:
            files, sets, labels = rows["files"], rows["sets"], np.unique(rows["labels"], return_inverse=True)[1]
            last_layer = rows["features"][:, -2 * 384 :]

        def measured(logits: Floats) -> Figures:
            np.savez(self.work / "peer.npz", logits=logits, labels=labels[sets == "test"])
            return self.vwci("evaluate", "--logits", self.work / "peer.npz", "--quick", "--insist")

        linear = self.kept(f"{name}-sklearn", lambda: measured(logistic_regression(last_layer, labels, sets)))
        tuned = self.kept(f"{name}-timm", lambda: measured(fine_tune(files, labels, sets, seconds)))
        cells = [f"{found['accuracy']:.1%}, {found['ece']:.3f}, {found['nll']:.3f}" for found in (ours, linear, tuned)]
        print("|", " | ".join([title, f"{seconds:.0f}", *cells]), "|", flush=True)
        return earlier


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("vwci", "data", "work"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    study = Study(args.vwci, args.work)
    print("| Photos | Core-seconds | `vwci fit` | DINOv2 and scikit-learn | timm fine-tune |\n|---|---|---|---|---|")
    study.row(args.data / "grocery", "Grocery", 0)
    for title, classes in (("CIFAR-100", cifar), ("Tiny ImageNet", tiny_imagenet)):
        folders, earlier = [args.work / f"{classes.__name__}-{size}" for size in SIZES], 0.0
        write_folders(classes(args.data), folders)
        for size, folder in zip(SIZES, folders, strict=True):
            earlier = study.row(folder, f"{title}, {size} a class", earlier)
    shutil.rmtree(args.work / "run", ignore_errors=True)


if __name__ == "__main__":
    main()
