"""Writes the pictures in this folder, and what Pillow makes of them. Needs Pillow, pillow-heif and NumPy."""

import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pillow_heif
from PIL import Image, ImageOps, PngImagePlugin

HERE = Path(__file__).parent
ORIENTATION = 0x0112
SIDE = 8


def framed(picture: Image.Image, side: int, fraction: float) -> bytes:
    """timm's evaluation transform: torchvision's Resize of the shorter side, then its CenterCrop."""
    short = int(side / fraction)
    width, height = (short * length // min(picture.size) for length in picture.size)
    left, top = (round((length - side) / 2) for length in (width, height))
    scaled = picture.resize((width, height), Image.Resampling.BICUBIC)
    return bytes(scaled.crop((left, top, left + side, top + side)).tobytes())


def as_seen(path: Path) -> Image.Image:
    picture = ImageOps.exif_transpose(Image.open(path))
    if picture.mode.startswith("I"):
        # Pillow's own conversion clips at 255.
        picture = Image.fromarray(np.round(np.asarray(picture) / 257).astype(np.uint8))
    white = Image.new("RGBA", picture.size, "white")
    return Image.alpha_composite(white, picture.convert("RGBA")).convert("RGB")


def texture(width: int, height: int) -> Image.Image:
    """Sharp enough to show any other filter or offset. The Rust test has the same formula."""
    y, x, channel = np.indices((height, width, 3))
    return Image.fromarray(((x * x + 3 * x * y + 7 * y + 85 * channel) % 256).astype(np.uint8))


def turned(orientation: int) -> Image.Exif:
    exif = Image.Exif()
    exif[ORIENTATION] = orientation
    return exif


def png_text(keyword: str, text: str) -> PngImagePlugin.PngInfo:
    info = PngImagePlugin.PngInfo()
    if keyword.startswith("XML"):
        info.add_itxt(keyword, text)
    else:
        info.add_text(keyword, text, zip=True)
    return info


def move_exif_after_pixels(path: Path) -> None:
    data = path.read_bytes()
    start = data.index(b"eXIf") - 4
    end = start + 12 + int.from_bytes(data[start : start + 4])
    path.write_bytes(data[:start] + data[end:-12] + data[start:end] + data[-12:])


def prefix_exif_as_in_jpeg(path: Path) -> None:
    data = path.read_bytes()
    start = data.rindex(b"EXIF")
    exif = b"Exif\0\0" + data[start + 8 :]
    body = data[8:start] + b"EXIF" + struct.pack("<I", len(exif)) + exif
    path.write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)


def grey_bands(bands: int) -> bytes:
    """A TIFF of one pixel, which Pillow can't write."""
    tags = {256: 1, 257: 1, 258: 8, 259: 1, 262: 1, 273: 8, 277: bands, 278: 1, 279: bands}
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<I16xH", 24, len(tags)) + entries + bytes(4)


def main() -> None:
    pillow_heif.register_heif_opener()
    y, x = np.indices((16, 24))
    colour = Image.fromarray(np.dstack([10 * x, 15 * y, 250 - 4 * x - 9 * y]).astype(np.uint8))
    deep = Image.fromarray((2000 * x + 1100 * y).astype(np.uint16))
    clear = colour.copy()
    clear.putalpha(Image.fromarray((11 * x).astype(np.uint8)))
    inks = Image.merge("CMYK", [*colour.split(), Image.fromarray((8 * y).astype(np.uint8))])
    # The tolerance is 0 for lossless files, 1 where a conversion rounds, and 3 between lossy decoders.
    cases: list[tuple[str, Image.Image, dict[str, Any], int]] = [
        ("rgb.png", colour, {}, 0),
        ("grey.png", colour.convert("L"), {}, 0),
        ("palette.png", colour.quantize(16), {}, 0),
        ("alpha.png", clear, {}, 1),
        ("grey-alpha.png", clear.convert("LA"), {}, 1),
        ("grey16.png", deep, {}, 0),
        ("rgb.jpg", colour, {}, 3),
        ("grey.jpg", colour.convert("L"), {}, 3),
        ("progressive.jpg", colour, {"progressive": True}, 3),
        ("cmyk.jpg", inks, {}, 3),
        ("turned.jpg", colour, {"exif": turned(6)}, 3),
        ("lossy.webp", colour, {}, 3),
        ("alpha.webp", clear, {"lossless": True}, 1),
        ("turned.webp", colour, {"lossless": True, "exif": turned(8)}, 0),
        ("palette.gif", colour, {}, 0),
        # libheif repeats the halved colour samples, and our decoder interpolates them.
        ("rgb.heic", colour, {"quality": 90}, 8),
        ("turned.heic", colour, {"chroma": 444, "exif": turned(6).tobytes()}, 3),
        ("alpha.heic", clear, {"chroma": 444}, 3),
        ("rgb.bmp", colour, {}, 0),
        ("palette.bmp", colour.quantize(16), {}, 0),
        ("lzw.tiff", colour, {"compression": "tiff_lzw"}, 0),
        ("grey16.tiff", deep, {}, 0),
        # The TIFF decoder truncates where Pillow rounds, and scaling can double that step.
        ("cmyk.tiff", inks, {}, 2),
        ("fax.tiff", colour.convert("1"), {"compression": "group4"}, 0),
        ("turned.tiff", colour, {"exif": turned(3)}, 0),
    ]
    cases += [(f"orientation-{number}.png", colour, {"exif": turned(number)}, 0) for number in range(2, 9)]
    xmp = '<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'
    profile = f"\nexif\n{len(turned(8).tobytes())}\n{turned(8).tobytes().hex()}\n"
    as_long = b"Exif\0\0II*\0" + struct.pack("<IHHHIII", 8, 1, ORIENTATION, 4, 1, 6, 0)
    cases += [
        ("prefixed-exif.webp", colour, {"lossless": True, "exif": turned(6)}, 0),
        ("late-exif.png", colour, {"exif": turned(6)}, 0),
        ("raw-profile.png", colour, {"pnginfo": png_text("Raw profile type exif", profile)}, 0),
        ("long-exif.jpg", colour, {"exif": as_long}, 3),
        ("xmp.jpg", colour, {"xmp": xmp.encode()}, 3),
        ("xmp-and-exif.jpg", colour, {"xmp": xmp.encode(), "exif": turned(1)}, 3),
        ("xmp.webp", colour, {"lossless": True, "xmp": b"<tiff:Orientation>3</tiff:Orientation>"}, 0),
        ("xmp.png", colour, {"pnginfo": png_text("XML:com.adobe.xmp", xmp)}, 0),
    ]
    edits = {"prefixed-exif.webp": prefix_exif_as_in_jpeg, "late-exif.png": move_exif_after_pixels}
    lines = []
    for name, picture, options, tolerance in cases:
        picture.save(HERE / name, **options)
        if name in edits:
            edits[name](HERE / name)
        lines.append(f"{name} {tolerance} {framed(as_seen(HERE / name), SIDE, 1).hex()}\n")
    (HERE / "expected-pixels.txt").write_text("".join(lines))

    for bands in (4, 13):
        (HERE / f"{bands}-bands.tiff").write_bytes(grey_bands(bands))
    for name, mode in [("palette", "P"), ("float", "F"), ("signed", "I")]:
        Image.new(mode, (1, 1)).save(HERE / f"{name}.tiff")

    sizes = [(500, 375), (333, 500), (64, 64), (235, 236), (301, 227), (700, 9)]
    lines = [f"{w} {h} {zlib.crc32(framed(texture(w, h), 224, 0.95))}\n" for w, h in sizes]
    (HERE / "expected-checksums.txt").write_text("".join(lines))


if __name__ == "__main__":
    main()
