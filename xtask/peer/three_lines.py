"""Compares VWCI in PyTorch with cross-entropy and a temperature, on images from scratch and on text.

    python xtask/peer/three_lines.py DATA_DIR WORK_DIR

DATA_DIR holds cifar-100-binary, and banking77 with the train.csv and test.csv of Casanueva et al. (2020). Both losses
train on the same rows, and take their temperature from the same held-out ones. Each run has one thread, and its
figures are kept in WORK_DIR, so the script resumes.
"""

import argparse
import csv
import json
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import transformers
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

import vwci
from vwci.torch import VWCI, repair
from vwci.transformers import VWCITrainer

Figures = dict[str, float]

SEEDS = range(3)
CLASSES = 20
IMAGES = 3000
HELD_OUT_IMAGES = 500
IMAGE_EPOCHS = 30
TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = 2000
HELD_OUT_TEXTS = 500
TEXT_EPOCHS = 10


def measured(logits: Tensor, labels: Tensor, seconds: float) -> Figures:
    found = vwci.summary(logits=logits, labels=labels)
    return {name: found[name] for name in ("accuracy", "ece", "nll")} | {"seconds": seconds}


def cooled(logits: Tensor, held_out: Tensor, labels: Tensor) -> Tensor:
    return logits / (vwci.Calibrator.fit(logits=held_out, labels=labels, method="temperature").temperature or 1)


def cifar(data: Path, part: str) -> tuple[Tensor, Tensor]:
    rows = np.fromfile(data / f"cifar-100-binary/{part}.bin", np.uint8).reshape(-1, 3074)
    rows = rows[rows[:, 1] < CLASSES]
    rows = rows[np.random.default_rng(0).permutation(len(rows))]
    pixels = torch.tensor(rows[:, 2:]).view(-1, 3, 32, 32) / 64 - 2
    return pixels.contiguous(memory_format=torch.channels_last), torch.tensor(rows[:, 1]).long()


def images(data: Path, loss: str, seed: int, validate: bool) -> dict[str, Figures]:
    pixels, labels = cifar(data, "train")
    known = slice(IMAGES, IMAGES + HELD_OUT_IMAGES)
    test, truth = (pixels[-3000:], labels[-3000:]) if validate else cifar(data, "test")
    loader = DataLoader(TensorDataset(pixels[:IMAGES], labels[:IMAGES]), 64, shuffle=True, drop_last=True)
    held_out = DataLoader(TensorDataset(pixels[known], labels[known]), 250)
    torch.manual_seed(seed)
    model = timm.create_model("resnet10t", num_classes=CLASSES, channels=(32, 64, 96, 128))
    model = model.to(memory_format=torch.channels_last)
    optimiser = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9, weight_decay=5e-4, nesterov=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.1, IMAGE_EPOCHS * len(loader), cycle_momentum=False)

    def cross_entropy(inputs: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.cross_entropy(model(inputs), labels)

    start = time.process_time()
    criterion: Any = VWCI(model, held_out) if loss == "vwci" else cross_entropy
    for _ in range(IMAGE_EPOCHS):
        for inputs, targets in loader:
            optimiser.zero_grad()
            criterion(inputs, targets).backward()
            optimiser.step()
            schedule.step()
    if loss == "vwci":
        criterion.finish()
    seconds = time.process_time() - start

    def predict(inputs: Tensor) -> Tensor:
        with torch.no_grad():
            return torch.cat([model.eval()(part) for part in torch.split(inputs, 250)])

    found = {loss: measured(predict(test), truth, seconds)}
    if loss == "ce":
        found["temperature"] = measured(cooled(predict(test), predict(pixels[known]), labels[known]), truth, seconds)
        start = time.process_time()
        repair(model, loader, held_out)
        found["repair"] = measured(predict(test), truth, seconds + time.process_time() - start)
    return found


def banking(data: Path, part: str, tokenizer: Any) -> list[dict[str, Any]]:
    with open(data / f"banking77/{part}.csv", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    names = sorted({row["category"] for row in rows})
    rows = [rows[place] for place in np.random.default_rng(0).permutation(len(rows))]
    return [
        {**tokenizer(row["text"], truncation=True, max_length=20), "labels": names.index(row["category"])}
        for row in rows
    ]


def text(data: Path, loss: str, seed: int, validate: bool) -> dict[str, Figures]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(TEXT_MODEL)
    rows = banking(data, "train", tokenizer)
    held_out = rows[TEXTS : TEXTS + HELD_OUT_TEXTS]
    test = rows[-3000:] if validate else banking(data, "test", tokenizer)
    transformers.set_seed(seed)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(TEXT_MODEL, num_labels=77)
    model.get_input_embeddings().requires_grad_(False)
    with tempfile.TemporaryDirectory() as scratch:
        arguments = transformers.TrainingArguments(
            scratch,
            learning_rate=3e-4,
            warmup_steps=50,
            num_train_epochs=TEXT_EPOCHS,
            per_device_train_batch_size=32,
            per_device_eval_batch_size=100,
            save_strategy="no",
            logging_strategy="no",
            disable_tqdm=True,
            use_cpu=True,
            bf16=True,
            seed=seed,
        )
        kind = VWCITrainer if loss == "vwci" else transformers.Trainer
        trainer: Any = kind(
            model, arguments, train_dataset=rows[:TEXTS], eval_dataset=held_out, processing_class=tokenizer
        )
        start = time.process_time()
        trainer.train()
        seconds = time.process_time() - start

        def predict(rows: list[dict[str, Any]]) -> tuple[Tensor, Tensor]:
            found = trainer.predict(rows)
            return torch.tensor(found.predictions), torch.tensor(found.label_ids)

        logits, truth = predict(test)
        found = {loss: measured(logits, truth, seconds)}
        if loss == "ce":
            found["temperature"] = measured(cooled(logits, *predict(held_out)), truth, seconds)
    return found


TASKS: dict[str, Callable[[Path, str, int, bool], dict[str, Figures]]] = {"images": images, "text": text}


def kept(args: argparse.Namespace, task: str, loss: str, seed: int) -> dict[str, Figures]:
    torch.set_num_threads(1)
    path = args.work / f"{task}-{loss}-{seed}{'-validation' * args.validate}.json"
    if not path.exists():
        path.write_text(json.dumps(TASKS[task](args.data, loss, seed, args.validate)))
    found: dict[str, Figures] = json.loads(path.read_text())
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--validate", action="store_true", help="measure one seed on spare training rows, for tuning")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    print("| Task | Method | Accuracy, ECE, NLL | Seconds |\n|---|---|---|---|")
    with ProcessPoolExecutor() as pool:
        for task in args.tasks:
            seeds = SEEDS[:1] if args.validate else SEEDS
            jobs = [pool.submit(kept, args, task, loss, seed) for seed in seeds for loss in ("ce", "vwci")]
            runs = [job.result() for job in jobs]
            for method in dict.fromkeys(method for run in runs for method in run):
                own = [list(run[method].values()) for run in runs if method in run]
                accuracy, ece, nll, seconds = np.mean(own, axis=0)
                print(f"| {task} | {method} | {accuracy:.1%}, {ece:.3f}, {nll:.3f} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
