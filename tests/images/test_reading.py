import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps

from detect.images import UnreadablePhotoError, read_frame, read_photo
from tests.support import SHARED, needs_shared, photo, write


def distance(first, second):
    return np.abs(np.asarray(first, dtype=float) - np.asarray(second)).mean()


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "heic"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_size_and_pixels_are_upright(tmp_path, suffix, orientation):
    pillow_heif.register_heif_opener()
    stored = Image.open(photo(tmp_path / "plain.png", (96, 64)))
    exif = stored.getexif()
    exif[0x0112] = orientation
    stored.save(
        path := tmp_path / f"a.{suffix}", exif=exif.tobytes(), quality=95
    ) if suffix != "tif" else stored.save(path := tmp_path / "a.tif", exif=exif)
    upright = ImageOps.exif_transpose(stored)
    pixels, size = read_photo(str(path))
    assert size == read_frame(path).size == upright.size
    assert distance(pixels, upright) < 6
    small, full = read_photo(path, lambda size: (size[0] // 4, size[1] // 4))
    assert full == size
    assert distance(small, upright.reduce(4)) < 8


@pytest.mark.parametrize("suffix", ["jpg", "webp", "tif"])
@pytest.mark.parametrize("orientation", [None, 3])
def test_an_orientation_in_xmp_is_ignored_as_labelling_tools_do(tmp_path, suffix, orientation):
    xmp = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'
    options = (
        {"tiffinfo": {700: xmp, **({274: 3} if orientation else {})}}
        if suffix == "tif"
        else {"xmp": xmp}
    )
    path = photo(tmp_path / f"a.{suffix}", orientation=orientation, seed=0, **options)
    plain = photo(tmp_path / f"b.{suffix}", orientation=orientation, seed=0)
    assert read_frame(path) == read_frame(plain)
    assert distance(read_photo(path)[0], read_photo(plain)[0]) == 0


@pytest.mark.parametrize(
    ("mode", "name", "kind"),
    [
        ("RGBA", "a.png", None),
        ("CMYK", "a.jpg", None),
        ("P", "a.png", None),
        ("L", "a.jpg", None),
        ("RGB", "a.png", "JPEG"),
        ("RGB", "a.jpg", "MPO"),
    ],
)
def test_colour_modes_and_misnamed_files(tmp_path, mode, name, kind):
    original = Image.open(photo(tmp_path / "plain.png")).convert(mode)
    more = {"save_all": True, "append_images": [original.rotate(180)]} if kind == "MPO" else {}
    original.save(tmp_path / name, kind, quality=98, **more)
    assert distance(read_photo(tmp_path / name)[0], original.convert("RGB")) < 4


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("shape", [(8, 8), (8, 8, 3)])
def test_16_bits_are_scaled_not_clipped(tmp_path, name, shape):
    import cv2

    cv2.imwrite(str(tmp_path / name), np.full(shape, 100 * 257, dtype=np.uint16))
    assert (read_photo(tmp_path / name)[0] == 100).all()


def test_damaged_files_are_named(tmp_path):
    whole = photo(tmp_path / "a.jpg", (400, 400)).read_bytes()
    for path in (
        write(tmp_path / "cut.jpg", whole[:2000]),
        write(tmp_path / "empty.jpg", ""),
        tmp_path / "absent.jpg",
    ):
        with pytest.raises(UnreadablePhotoError, match=path.name):
            read_photo(path)


@pytest.mark.parametrize(("side", "allowed"), [(14_500, True), (25_000, False), (90_000, False)])
def test_the_pixel_limit_is_above_a_200_megapixel_phone(tmp_path, side, allowed):
    data = photo(tmp_path / "a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    path = write(
        tmp_path / "big.png", data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]
    )
    if allowed:
        assert read_frame(path).size == (side, side)
    else:
        with pytest.raises(UnreadablePhotoError, match="limit of 500 megapixels"):
            read_frame(path)


@needs_shared
def test_real_exif_samples_all_look_alike():
    first, *others = (
        read_photo(path)[0] for path in sorted(SHARED.glob("formats/exif/Landscape_*.jpg"))
    )
    assert len(others) == 7
    assert all(distance(first, other) < 8 for other in others)
