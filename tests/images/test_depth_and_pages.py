import struct

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image

from detect.images import UnreadablePhotoError, pages_of, read_capture, read_frame, read_photo
from tests.support import photo, write

PICTURE = np.random.default_rng(0).integers(0, 236, (16, 24, 3)).astype(np.uint8)


def tiff(path, *pages, order="<", bits=None, planar=False, tags=()):
    """An uncompressed TIFF, since Pillow writes no deep colour."""
    content = bytearray(b"II*\0" if order == "<" else b"MM\0*") + bytes(4)
    link = 4
    for page in pages:
        planes = list(np.moveaxis(page, 2, 0)) if planar else [page]
        strips = [plane.astype(page.dtype.newbyteorder(order)).tobytes() for plane in planes]
        if bits:
            strips = [np.packbits(page[..., None] >> np.arange(bits)[::-1] & 1).tobytes()]
        samples = page.shape[2] if page.ndim == 3 else 1
        entries = {
            256: [page.shape[1]],
            257: [page.shape[0]],
            258: [bits or 8 * page.itemsize] * samples,
            262: [2 if samples > 1 else 1],
            273: [len(content) + number * len(strips[0]) for number in range(len(strips))],
            277: [samples],
            279: list(map(len, strips)),
            284: [2 if planar else 1],
            339: [{"u": 1, "i": 2, "f": 3}[page.dtype.kind]] * samples,
            **dict(tags),
        }
        content += b"".join(strips)
        directory = struct.pack(order + "H", len(entries))
        for tag, values in sorted(entries.items()):
            packed = struct.pack(f"{order}{len(values)}H", *values)
            field = packed if len(packed) <= 4 else struct.pack(order + "I", len(content))
            directory += struct.pack(order + "HHI4s", tag, 3, len(values), field)
            content += packed
        content[link : link + 4] = struct.pack(order + "I", len(content))
        content += directory + bytes(4)
        link = len(content) - 4
    return write(path, bytes(content))


def deep(picture, bits):
    return np.rint(picture / 255 * (2**bits - 1)).astype(np.uint16)


def assert_reads_as(path, expected):
    expected = expected if expected.ndim == 3 else np.dstack([expected] * 3)
    pixels, size = read_photo(path)
    assert size == read_frame(path).size == expected.shape[1::-1]
    assert np.abs(pixels.astype(int) - expected).max() <= 1


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("picture", [PICTURE, PICTURE[..., 0]], ids=["colour", "grey"])
def test_fewer_bits_in_a_16_bit_file(tmp_path, bits, picture):
    samples = deep(picture, bits)
    cv2.imwrite(str(tmp_path / "a.png"), samples[..., ::-1] if samples.ndim == 3 else samples)
    assert_reads_as(tmp_path / "a.png", picture)
    for order in "<>":
        assert_reads_as(tiff(tmp_path / "a.tif", samples, order=order), picture)


@pytest.mark.parametrize("bits", [10, 12, 14])
def test_packed_samples(tmp_path, bits):
    assert_reads_as(tiff(tmp_path / "a.tif", deep(PICTURE, bits), bits=bits), PICTURE)
    grey = PICTURE[..., 0]
    assert_reads_as(tiff(tmp_path / "b.tif", deep(grey, bits), bits=bits), grey)


def test_separate_planes_are_read_rightly_or_refused(tmp_path):
    assert_reads_as(tiff(tmp_path / "a.tif", deep(PICTURE, 16), planar=True), PICTURE)
    with pytest.raises(UnreadablePhotoError, match="separate planes"):
        read_photo(tiff(tmp_path / "a.tif", deep(PICTURE, 12), planar=True))


def test_12_bits_beside_a_full_alpha_channel(tmp_path):
    samples = np.dstack([deep(PICTURE, 12), np.full((16, 24), 65535, np.uint16)])
    assert_reads_as(tiff(tmp_path / "a.tif", samples, tags={338: [2]}), PICTURE)


def test_a_dark_photo_stays_dark_where_the_file_tells(tmp_path):
    dark = PICTURE // 8
    assert_reads_as(tiff(tmp_path / "a.tif", deep(dark, 16)), dark)
    assert_reads_as(tiff(tmp_path / "b.tif", deep(dark, 12), tags={281: [4095] * 3}), dark)


@pytest.mark.parametrize("white", [1, 255, 4095, 65535])
@pytest.mark.parametrize("kind", [np.float32, np.float64])
@pytest.mark.parametrize("picture", [PICTURE, PICTURE[..., 0]], ids=["colour", "grey"])
def test_floats_with_gaps_and_highlights(tmp_path, white, kind, picture):
    samples, expected = (picture / 255 * white).astype(kind), picture.copy()
    samples[0, 0], expected[0, 0] = np.nan, 0
    if white == 1:
        samples[0, 1], expected[0, 1] = 1.2, 255
    assert_reads_as(tiff(tmp_path / "a.tif", samples), expected)


@pytest.mark.parametrize("bits", [12, 16])
def test_white_is_zero(tmp_path, bits):
    grey = PICTURE[..., 0]
    assert_reads_as(tiff(tmp_path / "a.tif", deep(255 - grey, bits), tags={262: [0]}), grey)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("picture", [PICTURE, PICTURE[..., 0]], ids=["colour", "grey"])
def test_deep_photos_are_turned_once(tmp_path, orientation, picture):
    tags = {274: [orientation]}
    upright = read_photo(tiff(tmp_path / "plain.tif", picture, tags=tags))[0]
    assert_reads_as(tiff(tmp_path / "a.tif", deep(picture, 12), tags=tags), upright)


def test_each_deep_page_is_its_own(tmp_path):
    path = tiff(tmp_path / "a.tif", deep(PICTURE, 12), deep(PICTURE[::-1], 12))
    assert_reads_as(pages_of(path)[1], PICTURE[::-1])


@pytest.mark.parametrize("suffix", ["tif", "png", "webp", "gif", "heic", "avif"])
def test_every_page_or_frame_is_a_photo(tmp_path, suffix):
    pillow_heif.register_heif_opener()
    first, *others = (Image.new("RGB", (64, 48), (0, green, 0)) for green in (40, 120, 200))
    first.save(tmp_path / f"a.{suffix}", save_all=True, append_images=others)
    pages = pages_of(tmp_path / f"a.{suffix}")
    assert [page.name for page in pages] == [f"a.{suffix}{end}" for end in ("", "#2", "#3")]
    greens = [int(read_photo(page)[0][0, 0, 1]) for page in pages]
    assert greens == pytest.approx([40, 120, 200], abs=5)


@pytest.mark.parametrize(("size", "tags"), [((400, 200), {254: 1}), ((160, 80), {})])
def test_a_preview_is_passed_over(tmp_path, size, tags):
    full = Image.new("RGB", (800, 400), "green")
    full.encoderinfo = {"tiffinfo": {}}
    path = tmp_path / "a.tif"
    Image.new("RGB", size).save(path, save_all=True, append_images=[full], tiffinfo=tags)
    assert pages_of(path) == [path]
    assert_reads_as(path, np.asarray(full))


def test_a_damaged_page_is_named_and_spares_the_others(tmp_path):
    whole = tiff(tmp_path / "a.tif", PICTURE, PICTURE).read_bytes()
    first, second = pages_of(write(tmp_path / "a.tif", whole[:-500]))
    assert_reads_as(first, PICTURE)
    with pytest.raises(UnreadablePhotoError, match="a.tif#2"):
        read_photo(second)


def test_a_raw_file_is_refused_and_not_read_by_its_preview(tmp_path):
    with pytest.raises(UnreadablePhotoError, match="a.NEF.*raw"):
        read_photo(tiff(tmp_path / "a.NEF", PICTURE))


@pytest.mark.parametrize(
    ("tags", "position"),
    [
        ({1: "S", 3: "E"}, (-12.5, 45.25)),
        ({1: "n", 3: "w"}, (12.5, -45.25)),
        ({1: "", 3: ""}, (None, None)),
        ({1: "N", 3: " "}, (None, None)),
        ({1: "E", 3: "N"}, (None, None)),
        ({1: "N", 3: "E", 9: "V"}, (None, None)),
        ({}, (None, None)),
    ],
)
def test_a_position_needs_both_hemispheres(tmp_path, tags, position):
    exif = Image.Exif()
    exif.get_ifd(0x8825).update({2: (12.0, 30.0, 0.0), 4: (45.0, 15.0, 0.0), **tags})
    Image.open(photo(tmp_path / "a.png")).save(tmp_path / "a.jpg", exif=exif)
    assert read_capture(tmp_path / "a.jpg")[1:] == position
