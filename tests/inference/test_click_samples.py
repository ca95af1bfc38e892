"""What the click network learns from must agree with how its answers are read."""

import cv2
import numpy as np
import pytest

import detect
from detect.core import geometry
from detect.inference.click_network import RINGS
from detect.inference.magnifier import Magnifier
from tools.recipes.click_samples import Clickable, on_a_lesion


@pytest.mark.parametrize("seed", range(8))
def test_a_simulated_click_tells_the_box_that_its_view_shows(seed):
    corners = np.array([[280, 290], [330, 270], [320, 330]])
    pixels = cv2.fillPoly(np.zeros((600, 600, 3), np.uint8), [corners], (255, 255, 255))
    outline = detect.Outline([corners + 0.5])
    lesions = detect.Boxes([outline.bounds], ["spot"], outlines=[outline])
    click = on_a_lesion(np.random.default_rng(seed), Clickable(Magnifier(pixels), lesions))

    brightness = click.view[..., :3].mean(axis=2)
    shown = RINGS[brightness > (brightness.max() + np.median(brightness[-16])) / 2]
    told = geometry.around(click.shift * click.extents, click.extents)
    assert geometry.iou(np.concatenate([shown.min(axis=0), shown.max(axis=0)]), told) > 0.7
