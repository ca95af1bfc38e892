import io
import struct

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms, PngImagePlugin

from detect.images import Upload, fit_within, is_plain_jpeg, read_photo, upright_pixels

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))
LEAF = Image.new("RGB", (64, 48), (70, 140, 40))
LEAF.paste((210, 120, 30), (32, 0, 64, 48))
D50 = (0.9642, 1, 0.8249)
# The XYZ of red, green and blue under D50, and the gamma, or None for sRGB's curve.
SPACES = {
    "p3": ((0.5151, 0.2412, -0.0011), (0.2920, 0.6922, 0.0419), (0.1571, 0.0666, 0.7841), None),
    "adobe": ((0.6097, 0.3111, 0.0195), (0.2053, 0.6257, 0.0609), (0.1492, 0.0632, 0.7446), 2.2),
    "prophoto": ((0.7977, 0.2880, 0), (0.1352, 0.7119, 0), (0.0313, 0.0001, 0.8249), 1.8),
}


def fixed(*numbers):
    return b"".join(struct.pack(">i", round(number * 65536)) for number in numbers)


def icc(kind, tags):
    tags = {b"wtpt": b"XYZ \0\0\0\0" + fixed(*D50), **tags}
    table, body = struct.pack(">I", len(tags)), b""
    for name, content in tags.items():
        table += struct.pack(">4sII", name, 132 + 12 * len(tags) + len(body), len(content))
        body += content
    size = 128 + len(table + body)
    header = struct.pack(">I4xI12s12x4s28x12s48x", size, 2 << 24, kind, b"acsp", fixed(*D50))
    return header + table + body


def curve(gamma):
    if gamma is None:
        return b"para" + struct.pack(">4xH2x", 3) + fixed(2.4, 0.9479, 0.0521, 0.0774, 0.04045)
    return b"curv" + struct.pack(">4xIH2x", 1, round(gamma * 256))


def rgb_profile(space):
    *corners, gamma = SPACES[space]
    tags = {}
    for channel, corner in zip((b"r", b"g", b"b"), corners, strict=True):
        tags |= {channel + b"XYZ": b"XYZ \0\0\0\0" + fixed(*corner), channel + b"TRC": curve(gamma)}
    return icc(b"mntrRGB XYZ ", tags)


def leaf_in(space):
    converted = ImageCms.profileToProfile(LEAF, SRGB, io.BytesIO(rgb_profile(space)))
    assert error(converted) > 15
    return Image.fromarray(np.asarray(converted))


def error(pixels):
    colours = np.asarray(pixels, dtype=int)[0, [0, -1]]
    return np.abs(colours - np.asarray(LEAF)[0, [0, -1]]).max()


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "heic", "avif"])
def test_embedded_profiles_are_obeyed(tmp_path, space, suffix):
    pillow_heif.register_heif_opener()
    options = {} if suffix == "tif" else {"quality": 100}
    leaf_in(space).save(path := tmp_path / f"a.{suffix}", icc_profile=rgb_profile(space), **options)
    assert error(read_photo(path)[0]) <= 6
    assert error(read_photo(Upload(path.read_bytes(), "a"), fit_within(16))[0]) <= 6
    assert error(upright_pixels(Image.open(path))) <= 6


def test_spaces_that_are_stated_without_a_profile(tmp_path):
    pillow_heif.register_heif_opener()
    codes = {"color_primaries": 12, "transfer_characteristics": 13}
    leaf_in("p3").save(tmp_path / "nclx.heic", quality=100, **codes)
    (chunks := PngImagePlugin.PngInfo()).add(b"cICP", bytes([12, 13, 0, 1]))
    leaf_in("p3").save(tmp_path / "cicp.png", pnginfo=chunks)
    exif = Image.Exif()
    exif.get_ifd(0x8769).update({0xA001: 0xFFFF, 0xA005: {1: "R03"}})
    leaf_in("adobe").save(tmp_path / "_DSC0001.jpg", quality=100, exif=exif)
    assert [path.name for path in tmp_path.iterdir() if error(read_photo(path)[0]) > 6] == []
    assert not is_plain_jpeg(tmp_path / "_DSC0001.jpg")


@pytest.mark.parametrize(("transfer", "paper"), [(16, 148), (18, 191)])
def test_hdr_shows_paper_as_white(tmp_path, transfer, paper):
    (chunks := PngImagePlugin.PngInfo()).add(b"cICP", bytes([9, transfer, 0, 1]))
    Image.new("RGB", (8, 8), (paper,) * 3).save(tmp_path / "a.png", pnginfo=chunks)
    assert read_photo(tmp_path / "a.png")[0].min() >= 252


def test_grey_and_cmyk_profiles(tmp_path):
    linear = icc(b"mntrGRAYXYZ ", {b"kTRC": curve(1)})
    Image.new("L", (8, 8), 55).save(tmp_path / "grey.png", icc_profile=linear)
    assert read_photo(tmp_path / "grey.png")[0][0, 0] == pytest.approx([128] * 3, abs=1)

    ramp, every_ink_is_grey = bytes(range(256)), bytes([137, 128, 128]) * 16
    table = b"mft1" + struct.pack(">4x3Bx", 4, 3, 2) + fixed(*np.eye(3).flat)
    press = icc(b"prtrCMYKLab ", {b"A2B0": table + ramp * 4 + every_ink_is_grey + ramp * 3})
    Image.new("CMYK", (8, 8), (255, 0, 0, 0)).save(tmp_path / "ink.jpg", icc_profile=press)
    assert np.ptp(read_photo(tmp_path / "ink.jpg")[0]) <= 2


@pytest.mark.parametrize("profile", [SRGB.tobytes(), b"damaged"], ids=["srgb", "damaged"])
def test_srgb_and_damaged_profiles_change_nothing(tmp_path, profile):
    LEAF.save(tmp_path / "a.png", icc_profile=profile)
    assert np.array_equal(read_photo(tmp_path / "a.png")[0], LEAF)
