"""Asks `vwci fit` for 5% errors on real photos, and prints what its rule does on the test photos.

    python xtask/peer/promise.py target/release/vwci DATA_DIR WORK_DIR

DATA_DIR holds grocery, clothes and cifar-100-binary. The features are cached in WORK_DIR, so a second run is quick.
Other flags, such as --precision f32, go to `vwci fit`.
"""

import argparse
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
from PIL import Image

CIFAR_CLASSES = range(0, 100, 5)
CIFAR_PHOTOS = {"train": 100, "test": 25}


def write_cifar(data: Path, folder: Path) -> None:
    for part, count in CIFAR_PHOTOS.items():
        rows = np.fromfile(data / f"cifar-100-binary/{part}.bin", np.uint8).reshape(-1, 3074)
        for label in CIFAR_CLASSES:
            (folder / part / str(label)).mkdir(parents=True, exist_ok=True)
            for number, row in enumerate(rows[rows[:, 1] == label][:count, 2:]):
                photo = Image.fromarray(row.reshape(3, 32, 32).transpose(1, 2, 0))
                photo.save(folder / part / str(label) / f"{number}.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("vwci", "data", "work"):
        parser.add_argument(name, type=Path)
    args, flags = parser.parse_known_args()
    write_cifar(args.data, args.work / "cifar")
    for part in ("train", "test"):
        shutil.copytree(args.data / "grocery" / part, args.work / "grocery" / part, dirs_exist_ok=True)
    given = {
        "Grocery, `train` alone": [args.work / "grocery"],
        "Grocery, with `val`": [args.data / "grocery"],
        "Clothes": [args.data / "clothes"],
        "Clothes, with `--like`": [args.data / "clothes", "--like", args.data / "clothes/test"],
        "CIFAR-100, 20 classes": [args.work / "cifar"],
    }
    shared = ["--max-error", "5%", "--replace", "--json", "--out", args.work / "run", "--data-dir", args.work]
    print("| Given | Wrong | Answered | Accuracy, ECE, NLL | Held-out accuracy |\n|---|---|---|---|---|")
    for title, photos in given.items():
        # A broken rule exits with 1, and its figures are wanted too.
        done = subprocess.run([args.vwci, "fit", *photos, *shared, *flags], stdout=subprocess.PIPE, check=False)
        found = json.loads(done.stdout)
        rule = found["rule"]
        cells = [
            title,
            "broken" if rule["broken"] else f"{rule['risk'] or 0:.1%}",
            f"{rule['coverage']:.0%}",
            f"{found['accuracy']:.1%}, {found['ece']:.3f}, {found['nll']:.3f}",
            f"{found['held_out']['accuracy']:.1%}",
        ]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
