"""Runs a fit's int8 export in ONNX Runtime on labelled photos, and compares its answers with those of `vwci predict`.

    python xtask/peer/export.py target/release/vwci runs/shop photos/test

The photos are in one folder for each class, and are cropped as docs/tutorial-photos.md does it.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from PIL import Image, ImageOps

from backbone import vwci


def cropped(path: str, side: int, fraction: float) -> NDArray[np.float32]:
    photo = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    width, height = (length * int(side / fraction) // min(photo.size) for length in photo.size)
    left = round((width - side) / 2)
    top = round((height - side) / 2)
    photo = photo.resize((width, height), Image.Resampling.BICUBIC).crop((left, top, left + side, top + side))
    return np.asarray(photo, dtype=np.float32).transpose(2, 0, 1)[None] / np.float32(255)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("vwci", "run", "photos"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "model.onnx")
        for precision in ("f32", "int8"):
            size = vwci(args.vwci, "export", args.run, "--precision", precision, "--onnx", file)["bytes"]
            print(f"In {precision} it takes {size / 1e6:.0f} MB.")
        session = onnxruntime.InferenceSession(file)
    metadata = session.get_modelmeta().custom_metadata_map
    names = json.loads(metadata["class_names"])
    framing = json.loads(metadata["framing"])

    rows = vwci(args.vwci, "predict", args.run, args.photos)["predictions"]
    likeliest = []
    answered = []
    for row in rows:
        image = cropped(row["file"], framing["height"], framing["crop_fraction"])
        probabilities, answer = session.run(["probabilities", "answer"], {"image": image})
        likeliest.append(names[probabilities.argmax()])
        answered.append(bool(answer[0]))
    theirs = np.array(likeliest)
    is_answered = np.array(answered)
    is_same_class = theirs == [row["top"][0]["class"] for row in rows]
    is_ours_answered = np.array([row["class"] is not None for row in rows])
    is_wrong = theirs != [Path(row["file"]).parent.name for row in rows]
    print(f"The likeliest class is the same for {is_same_class.mean():.2%} of {len(rows)} photos,")
    print(f"and for {is_same_class[is_answered | is_ours_answered].mean():.2%} of those that either answers.")
    print(f"They agree on whether to answer for {(is_answered == is_ours_answered).mean():.2%}.")
    print(f"The export answers {is_answered.mean():.1%}, and {is_wrong[is_answered].mean():.1%} of those are wrong.")


if __name__ == "__main__":
    main()
