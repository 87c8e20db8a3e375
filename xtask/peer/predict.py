"""Times `vwci predict` on JPEG files against the bare network, in five alternating rounds.

It saves 2,000 photos at 640 x 480 in a temporary folder, and takes about five minutes on two cores.
The time of `predict` is that of its whole process.
"""

import argparse
import itertools
import json
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from PIL import Image

FILES, SIZE, BATCH, ROUNDS = 2000, (640, 480), 64, 5


def vwci(program: Path, *arguments: object) -> str:
    command = [str(part) for part in (program, *arguments, "--device=cpu")]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def write_photos(sources: list[Path], folder: Path) -> None:
    """Writes the files to predict into `new`, and a few of them into two classes in `known`."""
    for name in ("new", "known/0", "known/1"):
        (folder / name).mkdir(parents=True)
    for index, source in zip(range(FILES), itertools.cycle(sources)):
        file = folder / f"new/{index}.jpg"
        Image.open(source).convert("RGB").resize(SIZE).save(file, quality=90)
        if index < 40:
            shutil.copy(file, folder / f"known/{index % 2}")


def compare_speed(program: Path, model: str, folder: Path) -> None:
    network = [f"--model={model}", "--stem=imagenet", "--image-size=224", "--noise=0"]
    recipe = ["--loss=ce", "--epochs=1", "--batch=8", "--lr=0.001"]
    vwci(program, "train", "--data", folder / "known", *network, *recipe, "--out", folder / "run")
    bench = ["bench", "--inference", *network, f"--batch={BATCH}", f"--steps={FILES // BATCH}", "--json"]
    rounds = []
    for _ in range(ROUNDS):
        bare = json.loads(vwci(program, *bench))["images_per_second"]
        start = time.perf_counter()
        vwci(program, "predict", folder / "run", folder / "new")
        rounds.append((FILES / (time.perf_counter() - start), bare))
    files, bare = (statistics.median(speeds) for speeds in zip(*rounds, strict=True))
    shares = sorted(files / bare for files, bare in rounds)
    print(f"From files: {files:.1f} images per second. The bare network: {bare:.1f}")
    print(f"Share of its speed: {statistics.median(shares):.0%}, from {shares[0]:.0%} to {shares[-1]:.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vwci", type=Path, help="the program, such as target/release/vwci")
    parser.add_argument("photos", type=Path, help="a folder with JPEG files, which are repeated if there are too few")
    parser.add_argument("--model", default="resnet18", help="the network, which takes 224 pixels (default: resnet18)")
    args = parser.parse_args()
    sources = sorted(file for file in args.photos.rglob("*") if file.suffix.lower() in (".jpg", ".jpeg"))
    if not sources:
        parser.error(f"{args.photos} is not a folder with JPEG files")
    with tempfile.TemporaryDirectory() as folder:
        try:
            write_photos(sources, Path(folder))
        except OSError as error:
            parser.error(str(error))
        compare_speed(args.vwci, args.model, Path(folder))


if __name__ == "__main__":
    main()
