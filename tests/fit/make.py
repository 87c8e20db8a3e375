"""Writes dinov2*.json: what Transformers gives for the weights and the picture that `tiny.rs` makes by formula."""

import json
import tempfile
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from transformers import Dinov2Model, Dinov2WithRegistersModel

HERE = Path(__file__).parent


def values(name, shape):
    seed = sum(place * byte for place, byte in enumerate(name.encode(), 1))
    index = np.arange(np.prod(shape), dtype=np.int64) + seed
    spread = (index * index % 1009 - 504) / 504
    is_scale = name.endswith("lambda1") or ("norm" in name and name.endswith("weight"))
    return torch.tensor(1 + spread / 2 if is_scale else spread / 4, dtype=torch.float32).reshape(shape)


def main(folder, kind, name, size):
    sizes = {"hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2, "mlp_ratio": 1, "patch_size": 14}
    kind(kind.config_class(image_size=size, **sizes)).save_pretrained(folder)
    shapes = {name: list(tensor.shape) for name, tensor in load_file(folder / "model.safetensors").items()}
    save_file({name: values(name, shape) for name, shape in shapes.items()}, folder / "model.safetensors")
    network = kind.from_pretrained(folder).double().eval()
    y, x = np.mgrid[:224, :224]
    image = torch.tensor(np.stack([x, y, x * y % 256]) / 255)
    mean, sd = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    states = network(pixel_values=((image - mean) / sd)[None], output_hidden_states=True).hidden_states
    first, last = (network.layernorm(tokens)[0] for tokens in states[1:])
    features = torch.cat([first[-256:].mean(0), last[0], last[-256:].mean(0)])
    features = [round(value, 5) for value in features.tolist()]
    (HERE / f"{name}.json").write_text(json.dumps({"shapes": shapes, "features": features}) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), Dinov2Model, "dinov2", 70)
        main(Path(scratch), Dinov2WithRegistersModel, "dinov2-registers", 518)
