import tracemalloc

import cv2
import numpy as np
import pytest

from detect import Detections
from detect.core.outline import Outline
from detect.measuring.lesions import outlined_by_colour
from detect.measuring.severity import measure_photo
from detect.measuring.tables import Tables
from tests.measuring.scenes import LEAF_AREA, SIZE, ellipse, scene

LEAF = ellipse(200, 150)


def row(pixels, found, leaves=(LEAF,), **options):
    return Tables(["spot"], **options).photo("a", measure_photo(pixels, SIZE, found, leaves))


def square(left, top, side):
    return Outline([np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * side + (left, top)])


def outlined(outlines, labels):
    boxes = [outline.bounds for outline in outlines]
    return Detections(boxes, labels, [0.9] * len(boxes), outlines=outlines)


@pytest.mark.parametrize("background", [(235, 235, 235), (15, 15, 15), (40, 70, 170)])
@pytest.mark.parametrize("lesion", [(110, 60, 25), (210, 190, 50), (225, 225, 220), (25, 25, 20)])
def test_the_percent_is_of_pixels_and_not_of_boxes(background, lesion):
    percent = row(*scene(background, lesion))["percent_leaf_area"]
    assert percent == pytest.approx(100 * 500 / (150 * 90), rel=0.07)


def test_a_healthy_leaf_gets_zeros_and_areas_follow_the_scale():
    record = row(*scene(spots=()), pixels_per_mm=10)
    cells = [record[name] for name in ("lesions", "percent_leaf_area", "lesion_area_mm2", "note")]
    assert cells == [0, 0, 0, ""] and "leaf_area_px" not in record
    assert record["leaf_area_mm2"] == pytest.approx(LEAF_AREA / 100, rel=0.01)


def test_areas_are_those_of_the_full_photo_when_a_smaller_copy_is_measured():
    pixels, found = scene()
    halved = row(cv2.resize(pixels, (400, 150), interpolation=cv2.INTER_AREA), found)
    assert halved["lesion_area_px"] == pytest.approx(np.pi * 500, rel=0.12)


def test_leaves_are_reported_one_by_one_under_one_header():
    pixels, found = scene(leaves=((200, 160), (600, 140)), spots=((600, 160, 30),))
    measurement = measure_photo(pixels, SIZE, found, [ellipse(600, 140), ellipse(200, 160)])
    tables = Tables(["spot"])
    first, second = tables.leaves("a", measurement)
    assert (first["lesions"], first["percent_leaf_area"], second["lesions"]) == (0, 0, 1)
    assert second["percent_leaf_area"] == pytest.approx(100 * 900 / (150 * 90), rel=0.07)
    assert list(first) == tables.columns("leaves")
    assert list(tables.lesions("a", measurement)[0]) == tables.columns("lesions")


def test_the_background_in_a_box_at_the_leaf_s_edge_is_no_lesion():
    pixels, _ = scene(spots=())
    tip = LEAF.mask((0, 0, *SIZE)) & (np.arange(800) >= 300)
    pixels[tip] = 60, 35, 20
    record = row(pixels, Detections([[300, 82, 352, 218]], ["spot"], [0.9]))
    assert record["lesion_area_px"] == pytest.approx(tip.sum(), rel=0.08)


def test_outlines_are_used_as_they_are_and_overlaps_count_once():
    squares = [square(10, 10, 20), square(20, 10, 20), square(50, 50, 10), square(500, 50, 10)]
    found = outlined(squares, ["spot", "spot", "rust", "rust"])
    measurement = measure_photo(scene()[0], SIZE, found, [square(0, 0, 100)])
    record = Tables(["spot", "rust"]).photo("a", measurement)
    percents = [record[f"percent_leaf_area{part}"] for part in ("", "(spot)", "(rust)")]
    assert percents == [7, 6, 1] and record["lesions"] == 4
    assert measurement.lesion_leaves.tolist() == [1, 1, 1, 0] and "on no leaf" in record["note"]
    (leaf,) = Tables(["spot", "rust"]).leaves("a", measurement)
    assert (record["lesion_area_px"], leaf["lesion_area_px"]) == (800, 700)


def test_a_hole_is_measured_apart_unless_it_is_a_lesion():
    leaf = Outline([*square(0, 0, 100).rings, *square(10, 10, 20).rings, *square(50, 50, 10).rings])
    record = row(scene()[0], outlined([square(50, 50, 10)], ["spot"]), [leaf])
    assert [record[f"{name}_area_px"] for name in ("leaf", "hole", "lesion")] == [9600, 400, 100]


@pytest.mark.parametrize("box", [[0, 0, 0, 0], [799.9, 299.9, 800, 300], [0, 0, 800, 300]])
def test_any_box_gets_an_outline(box):
    assert outlined_by_colour(scene()[0], Detections([box], ["spot"], [0.9])).outlined.all()


def test_many_outlines_on_a_huge_photo_need_no_map():
    spots = [square(100 + 150 * (n % 50), 100 + 140 * (n // 50), 20) for n in range(2000)]
    pixels, found = scene()[0], outlined(spots, ["spot"] * 2000)
    leaf = Outline([[(0, 0), (8000, 0), (8000, 6000), (0, 6000)]])
    tracemalloc.start()
    measurement = measure_photo(pixels, (8000, 6000), found, [leaf])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert measurement.leaves[0].diseased_area == 2000 * 400 and peak < 20e6


def test_a_guess_gives_the_shape_where_colour_says_nothing():
    streak = Outline([[(150, 110), (165, 110), (250, 190), (235, 190)]])
    box = Detections([streak.bounds], ["spot"], [0.9])
    found = outlined_by_colour(scene(spots=())[0], box, guesses=np.array([streak], object))
    ours, guessed = (outline.mask((0, 0, *SIZE)) for outline in (found.outlines[0], streak))
    assert (ours & guessed).sum() / (ours | guessed).sum() > 0.6
