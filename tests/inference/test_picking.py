import cv2
import numpy as np
import pytest
from PIL import Image

import detect
from detect.core import geometry
from detect.inference.click_network import RINGS, boxes_around
from detect.inference.magnifier import Magnifier
from detect.inference.picking import Picker

GREEN, BROWN = (70, 130, 50), (130, 85, 45)
MARGIN = 100
CORNER = np.array([2 * MARGIN, MARGIN])  # where the spots' coordinates start
SPOTS = {
    "tiny": (57, 47, 63, 53),
    "round": (150, 40, 190, 80),
    "streak": (250, 30, 258, 130),
    "large": (60, 150, 200, 270),
    "at the edge": (380, 200, 400, 224),
}


@pytest.fixture(scope="module", params=[None, "lesions"])
def picker(request, tmp_path_factory):
    """Of a leaf on paper with veins, shade and noise. The photo's right edge cuts it."""
    pixels = np.full((300, 400, 3), GREEN, np.uint8)
    pixels[:, ::9] += 18
    for left, top, right, bottom in SPOTS.values():
        middle = (left + right - 1) / 2, (top + bottom - 1) / 2
        cv2.ellipse(pixels, (middle, (right - left - 1, bottom - top - 1), 0), BROWN, -1)
    blade = cv2.ellipse(np.zeros((500, 600), np.uint8), ((420, 250), (780, 420), 0), 1, -1)
    pixels = np.pad(pixels, ((MARGIN, MARGIN), (2 * MARGIN, 0), (0, 0)), "edge")
    pixels[blade == 0] = 210
    shade = np.linspace(0.7, 1.15, 600)[:, None]
    noise = np.random.default_rng(0).normal(0, 4, pixels.shape)
    path = tmp_path_factory.mktemp("picking") / "leaf.png"
    Image.fromarray((pixels * shade + noise).clip(0, 255).astype(np.uint8)).save(path)
    return Picker(path, request.param and detect.load_model(request.param))


@pytest.mark.parametrize("name", SPOTS)
@pytest.mark.parametrize("miss", [0, 0.15])
def test_a_click_gives_the_spot_at_any_size(picker, name, miss):
    box = SPOTS[name] + np.tile(CORNER, 2)
    found = picker.at(*geometry.centres(box) + miss * (box[2:] - box[:2]))
    assert list(found.labels) == ["lesion"]
    assert geometry.iou(found.xyxy[0], box) > 0.5


@pytest.mark.parametrize("point", [(520, 300), (310, 210), (120, 250), (0, 0), (600, 500)])
def test_veins_and_shade_are_no_lesion(picker, point):
    assert "lesion" not in picker.at(*point).labels


@pytest.mark.parametrize("zoom", [0.5, 4])
def test_the_network_finds_a_spot_s_centre_and_sides_on_a_photo_of_any_size(zoom):
    pixels = np.full((int(400 * zoom), int(600 * zoom), 3), GREEN, np.uint8)
    box = zoom * np.array([100.0, 140, 170, 170])
    cv2.ellipse(pixels, (geometry.centres(box), geometry.extents(box), 0), BROWN, -1)
    point = geometry.centres(box) + np.array([0.2, -0.15]) * geometry.extents(box)
    guessed = boxes_around(point, Magnifier(pixels))
    assert geometry.iou(guessed.xyxy[0], box) > 0.7 and 0.8 < guessed.scores.sum() <= 1


def test_the_network_finds_a_small_spot_on_a_large_photo():
    pixels = cv2.circle(np.full((1400, 1800, 3), GREEN, np.uint8), (500, 400), 3, BROWN, -1)
    guessed = boxes_around(np.array([500.5, 400.5]), Magnifier(pixels))
    assert geometry.iou(guessed.xyxy[0], np.array([497, 397, 504, 404])) > 0.6


def test_rings_show_the_photo_s_own_pixels_and_nothing_beyond_its_edges():
    rows, columns = np.mgrid[:200, :250]
    ramps = np.dstack([columns, rows, np.full_like(rows, 77)]).astype(np.uint8)
    places = RINGS + np.array([60.5, 150.5])
    view = Magnifier(ramps).rings(places)
    inside = geometry.holds(np.array([0, 0, 250, 200]), places)
    assert (view[inside][:, 2:] == (77, 255)).all() and not view[~inside].any()
    off_the_rim = geometry.holds(np.array([8, 8, 242, 192]), places)
    assert view[off_the_rim][:, :2] == pytest.approx(places[off_the_rim] - 0.5, abs=1.5)


def test_rings_that_lie_far_apart_average_the_pixels_between_them():
    noise = np.random.default_rng(0).integers(256, size=(900, 900, 3), dtype=np.uint8)
    view = Magnifier(noise).rings(RINGS + 450)
    assert view[-5:, :, :3].std() < 8 < 30 < view[10:20, :, :3].std()
