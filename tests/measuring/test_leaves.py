from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from detect.core.outline import Outline
from detect.measuring import leaves
from detect.measuring.edges import snapped
from detect.measuring.marker import find_marker
from detect.measuring.plain_background import NothingStandsOutError, objects_on_plain_background
from tests.measuring.scenes import GREEN, LEAF_AREA, PAPER, SIZE, ellipse, scene

MARKER = Path(__file__).parents[2] / "annotations/marker.png"
COARSE = ellipse(202, 149, 146, 94)


def area(outline):
    return outline.mask((0, 0, *SIZE)).sum()


def clutter():
    colours = np.random.default_rng(0).integers(0, 256, (60, 160, 3), np.uint8)
    return cv2.resize(colours, SIZE)


@pytest.mark.parametrize("background", [PAPER, (15, 15, 15), (40, 70, 170)])
@pytest.mark.parametrize("leaf", [GREEN, (80, 35, 85), (200, 190, 60)])
def test_a_coarse_outline_snaps_to_the_edge_and_finds_holes(background, leaf):
    pixels, _ = scene(background, leaf=leaf, holes=[(120, 150, 15), (230, 190, 20)])
    (tissue,) = snapped(pixels, SIZE, [COARSE])
    assert area(tissue) == pytest.approx(LEAF_AREA - np.pi * 625, rel=0.005)
    assert len(tissue.rings) == 3


def test_dead_tissue_splits_no_leaf_and_glare_is_no_hole():
    pixels, _ = scene(spots=())
    pixels[ellipse(200, 150).mask((0, 0, *SIZE)) & (abs(np.arange(800) - 160) < 25)] = 170, 160, 150
    rows, columns = np.mgrid[:300, :800]
    glare = np.exp(-((columns - 260) ** 2 + (rows - 150) ** 2) / 500)[..., None]
    pixels = (pixels * (1 - glare) + 235 * glare).astype(np.uint8)
    (tissue,) = snapped(pixels, SIZE, [COARSE])
    assert len(tissue.rings) == 1 and area(tissue) == pytest.approx(LEAF_AREA, rel=0.01)


def test_touching_leaves_stay_apart_and_share_no_pixel():
    pixels, _ = scene(leaves=((200, 150), (495, 150)))
    first, second = snapped(pixels, SIZE, [ellipse(200, 150, 154), ellipse(495, 150, 154)])
    assert [area(first), area(second)] == pytest.approx([LEAF_AREA] * 2, rel=0.01)
    assert (first.mask((0, 0, *SIZE)) & second.mask((0, 0, *SIZE))).sum() < 20


def test_among_clutter_the_outline_stays():
    assert area(snapped(clutter(), SIZE, [COARSE])[0]) == area(COARSE)


def test_reading_order_follows_uneven_rows():
    places = [(100, 60), (300, 45), (500, 70), (110, 190), (290, 210), (510, 180)]
    shapes = [ellipse(x, y, 80, 40) for x, y in places]
    assert leaves.in_reading_order([shapes[row] for row in (4, 2, 0, 5, 1, 3)]) == shapes


def test_scraps_and_blurred_leaves_are_left_out_but_small_whole_ones_are_not():
    pixels = clutter()
    pixels[:, 560:] = cv2.GaussianBlur(pixels, (0, 0), 6)[:, 560:]
    cut = Outline([[(0, 0), (60, 0), (50, 40), (0, 50)]])
    hidden = Outline([[(150, 236), (200, 241), (250, 236), (250, 246), (150, 246)]])
    shapes = [ellipse(200, 150), cut, hidden, ellipse(680, 150, 90), ellipse(450, 150, 40, 25)]
    reasons = leaves.reasons_to_leave_out(pixels, SIZE, shapes)
    assert reasons == ["", leaves.CUT, leaves.HIDDEN, leaves.BLURRED, ""]


@pytest.mark.parametrize("angle", [0, 30])
@pytest.mark.parametrize("pixels_per_mm", [2, 4])
def test_the_printed_marker_gives_the_scale(angle, pixels_per_mm):
    card = Image.open(MARKER)
    side = round(card.width / card.info["dpi"][0] * 25.4 * pixels_per_mm)
    card = card.convert("RGB").resize((side, side), Image.Resampling.BOX)
    photo = Image.fromarray(scene()[0])
    photo.paste(card.rotate(angle, Image.Resampling.BICUBIC, fillcolor="white"), (450, 30))
    marker = find_marker(np.asarray(photo), (1600, 600))
    assert marker.pixels_per_mm == pytest.approx(2 * pixels_per_mm, rel=0.006)
    assert not marker.is_slanted and find_marker(scene()[0], SIZE) is None


@pytest.mark.parametrize("shadow", [None, (180, 170, 135)])
def test_an_object_stands_out_without_its_shadow(shadow):
    pixels, _ = scene()
    if shadow:
        pixels[np.abs(pixels.astype(int) - 129).max(axis=2) < 15] = shadow
    (outline,) = objects_on_plain_background(pixels, SIZE)
    assert area(outline) == pytest.approx(LEAF_AREA, rel=0.04)


@pytest.mark.parametrize(
    ("pixels", "reason"),
    [
        (scene(GREEN, leaves=())[0], "foliage"),
        (clutter(), "not plain"),
        (scene(leaves=(), spots=())[0], "stands out"),
    ],
)
def test_where_nothing_stands_out_the_error_says_why(pixels, reason):
    with pytest.raises(NothingStandsOutError, match=reason):
        objects_on_plain_background(pixels, SIZE)
