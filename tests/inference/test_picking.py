import cv2
import numpy as np
import pytest
from PIL import Image

import detect
from detect.core import geometry
from detect.inference.magnifier import Magnifier, Square
from detect.inference.picking import Picker
from detect.measuring.regions import spots_by_map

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


def test_a_map_gives_the_core_and_the_whole_but_no_neighbour_and_nothing_cut_off():
    logits = np.full((20, 20), -9.0)
    logits[:, 9:11], logits[5:15, 5:15], logits[8:12, 8:12], logits[1:4, 1:4] = -2.5, 0.5, 5, 5
    boxes = np.unique(20 * spots_by_map(logits).xyxy, axis=0)
    assert boxes.tolist() == [[5, 5, 15, 15], [8, 8, 12, 12]]


@pytest.mark.parametrize("side", [24, 100, 400])
def test_a_view_shows_the_photo_where_it_says_so(side):
    magnifier, square = (
        Magnifier(np.full((150, 201, 3), 250, np.uint8)),
        Square(np.array([196, 6]), side),
    )
    is_bright = magnifier.view(square, 48)[..., 0] > 182
    assert (magnifier.shows_photo(square, 48) == is_bright).all()
