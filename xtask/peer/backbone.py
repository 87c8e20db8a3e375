"""Checks `vwci fit`'s real backbones against Transformers and timm, and its export against ONNX Runtime.

python xtask/peer/backbone.py target/release/vwci [--dinov2 facebook/dinov2-base]
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import timm
import torch
from PIL import Image
from transformers import AutoModel

RESNET = "timm/resnet18.a1_in1k"
SIDE = 224
MEAN, SD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


class Tokens(torch.nn.Module):
    """The mean patch token after each quarter of the blocks, with the class token before the last."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.network = AutoModel.from_pretrained(name)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        states = self.network(pixel_values=images, output_hidden_states=True).hidden_states
        step = (len(states) - 1) // 4
        *early, last = (self.network.layernorm(tokens) for tokens in states[step::step])
        return torch.cat([*(tokens[:, 1:].mean(1) for tokens in early), last[:, 0], last[:, 1:].mean(1)], 1)


def vwci(program: Path, *arguments: object) -> Any:
    return json.loads(
        subprocess.run([program, *map(str, arguments), "--json"], check=True, stdout=subprocess.PIPE).stdout
    )


def write_photos(folder: Path) -> None:
    """Blotches of three sizes as three classes, and among the new photos a black one."""
    draws = np.random.default_rng(0)
    for part, count in (("train", 12), ("new", 2)):
        for cells in (6, 7, 9):
            (folder / part / str(cells)).mkdir(parents=True)
            for number in range(count):
                blotches = Image.fromarray(draws.integers(0, 256, (cells, cells, 3), np.uint8))
                blotches.resize((SIDE, SIDE), Image.Resampling.BICUBIC).save(
                    folder / part / str(cells) / f"{number}.png"
                )
    Image.new("RGB", (SIDE, SIDE)).save(folder / "new/black.png")


def check(program: Path, dinov2: str, folder: Path) -> None:
    write_photos(folder)
    flags = ["--backbone", f"hf:{dinov2}", "--backbone", f"hf:{RESNET}", "--data-dir", folder / "cache"]
    vwci(program, "embed", folder / "new", "--precision", "f32", "--out", folder / "new.npz", *flags)
    ours = np.load(folder / "new.npz")
    images = (
        torch.from_numpy(np.stack([np.asarray(Image.open(file)) for file in ours["files"]])).permute(0, 3, 1, 2) / 255
    )
    resnet = timm.create_model(f"hf_hub:{RESNET}", pretrained=True, features_only=True, out_indices=(1, 2, 3, 4)).eval()
    with torch.inference_mode():
        means = [maps.mean((2, 3)) for maps in resnet((images - MEAN) / SD)]
        theirs = torch.cat([Tokens(dinov2).eval()((images - MEAN) / SD), *means], 1)
    gap = np.abs(ours["features"] - theirs.numpy()).max()
    print(f"Features differ from Transformers' and timm's by at most {gap:.1e}.")
    assert gap < 1e-3

    fit = ["fit", folder / "train", "--max-error", "30%", "--replace", "--out", folder / "run", *flags]
    vwci(program, *fit, "--precision", "f32")
    vwci(program, "export", folder / "run", "--onnx", folder / "run.onnx")
    rows = vwci(program, "predict", folder / "run", *ours["files"])["predictions"]
    session = onnxruntime.InferenceSession(folder / "run.onnx")
    probabilities, answers, distances = session.run(["probabilities", "answer", "distance"], {"image": images.numpy()})
    wanted = [[top["probability"] for top in sorted(row["top"], key=lambda top: top["class"])] for row in rows]
    gap = np.abs(probabilities - wanted).max()
    print(f"ONNX Runtime's probabilities differ by at most {gap:.1e}.")
    assert gap < 1e-3
    assert np.allclose(distances, [row["distance"] for row in rows], atol=1e-3)
    assert answers.tolist() == [row["class"] is not None for row in rows]
    assert answers.any()
    assert rows[-1]["reason"] == "stranger"

    def exported(precision: str) -> Any:
        vwci(program, "export", folder / "run", "--precision", precision, "--onnx", folder / "run.onnx")
        return onnxruntime.InferenceSession(folder / "run.onnx").run(["distance"], {"image": images.numpy()})[0]

    # A distance shows any change in the features, which a probability near 1 would hide.
    # Here the weights are rounded after the fit, which moves features by up to a tenth of their length.
    assert np.allclose(exported("int8"), distances, rtol=0.1)
    vwci(program, *fit, "--precision", "int8")
    rounded = [row["distance"] for row in vwci(program, "predict", folder / "run", *ours["files"])["predictions"]]
    for precision in ("int8", "f32"):
        gap = np.abs(exported(precision) / rounded - 1).max()
        print(f"The {precision} export of a fit in int8 has distances within {gap:.1%}.")
        assert gap < 0.03


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vwci", type=Path)
    parser.add_argument("--dinov2", default="facebook/dinov2-small")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        check(args.vwci, args.dinov2, Path(folder))


if __name__ == "__main__":
    main()
