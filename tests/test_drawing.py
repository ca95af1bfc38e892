import numpy as np
import pytest

from detect import Detections
from detect.core.outline import Outline
from detect.drawing import draw_detections


def drawn(size, name, box):
    pixels = np.full((size[1], size[0], 3), (40, 140, 50), dtype=np.uint8)
    return np.asarray(draw_detections(pixels, Detections([box], [name], [0.9]), [name]))


@pytest.mark.parametrize("side", [64, 800, 4000])
def test_marks_scale_with_the_photo_and_leave_the_lesion_in_view(side):
    picture = drawn((side, side), "spot", np.array([0.4, 0.4, 0.6, 0.6]) * side)
    marked = (picture != (40, 140, 50)).any(axis=2)
    size = len(picture)
    assert size >= 768
    assert 0.004 < marked.mean() < 0.03
    assert not marked[
        int(0.41 * size) : int(0.59 * size), int(0.41 * size) : int(0.59 * size)
    ].any()


@pytest.mark.parametrize(
    "names",
    [("ржа", "ожи"), ("탄저병", "흰가루"), ("炭疽", "白粉"), ("صدأ", "لفح"), ("झुलसा", "रतुआई")],
)
def test_names_in_any_script_can_be_told_apart(names):
    first, second = (drawn((800, 800), name, [300, 300, 400, 400]) for name in names)
    assert (first != second).any()  # a font without the letters would draw the same empty boxes


def test_boxes_at_the_edge_and_of_no_size_are_drawn():
    assert (drawn((800, 600), "spot", [800, 0, 800, 0])[:8, -8:] != (40, 140, 50)).any()


def test_an_outline_takes_the_place_of_the_box_and_an_organ_is_quieter():
    pixels = np.full((800, 800, 3), (40, 140, 50), dtype=np.uint8)
    diamond = Outline([[400, 200, 600, 400, 400, 600, 200, 400]])
    found = Detections([diamond.bounds], ["a"], [0.9], outlines=[diamond])
    lesion, organ = (
        (np.asarray(draw_detections(pixels, found, [], organs=organs)) != pixels).any(axis=2)
        for organs in ([], ["a"])
    )
    for marked in (lesion, organ):
        assert marked[500, 500] and not (marked[400, 400] or marked[590:610, 590:610].any())
    assert organ[100:].sum() < 0.7 * lesion[100:].sum()
    assert (pixels == (40, 140, 50)).all()
