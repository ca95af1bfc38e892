import cv2
import numpy as np
import pytest

from detect import Detections
from detect.measuring.agreement import agreement
from detect.measuring.severity import Tables, measure_photo

GREEN = (60, 120, 45)


def scene(
    background=(235, 235, 235),
    lesion=(110, 60, 25),
    leaves=((200, 150),),
    spots=((170, 150, 20), (250, 140, 10)),
):
    pixels = np.full((300, 800, 3), background, np.uint8)
    for x, y in leaves:
        cv2.ellipse(
            pixels, (x + 14, y + 14), (150, 90), 0, 0, 360, [0.55 * own for own in background], -1
        )  # its shadow
        cv2.ellipse(pixels, (x, y), (150, 90), 0, 0, 360, GREEN, -1)
    for x, y, radius in spots:
        cv2.circle(pixels, (x, y), radius, lesion, -1)
    noisy = (
        (pixels + np.random.default_rng(0).normal(0, 3, pixels.shape)).clip(0, 255).astype(np.uint8)
    )
    boxes = [[x - radius, y - radius, x + radius + 1, y + radius + 1] for x, y, radius in spots]
    return noisy, Detections(boxes, ["spot"] * len(spots), [0.9] * len(spots))


def row(pixels, found, **options):
    return Tables(["spot"], **options).photo("a", measure_photo(pixels, (800, 300), found))


@pytest.mark.parametrize(
    "background", [(235, 235, 235), (140, 125, 150), (15, 15, 15), (40, 70, 170)]
)
@pytest.mark.parametrize("lesion", [(110, 60, 25), (210, 190, 50), (225, 225, 220), (25, 25, 20)])
def test_the_percent_is_of_pixels_and_not_of_boxes(background, lesion):
    assert row(*scene(background, lesion))["percent_leaf_area"] == pytest.approx(
        100 * 500 / (150 * 90), rel=0.07
    )


def test_a_healthy_leaf_gets_zeros_and_areas_follow_the_scale():
    record = row(*scene(spots=()), pixels_per_mm=10)
    assert (
        record["lesions"],
        record["percent_leaf_area"],
        record["lesion_area_mm2"],
        record["note"],
    ) == (0, 0, 0, "")
    assert record["leaf_area_mm2"] == pytest.approx(np.pi * 15 * 9, rel=0.04)


def test_areas_are_those_of_the_full_photo_when_a_smaller_copy_is_measured():
    pixels, found = scene()
    halved = row(cv2.resize(pixels, (400, 150), interpolation=cv2.INTER_AREA), found)
    assert halved["lesion_area_px"] == pytest.approx(np.pi * 500, rel=0.12)


def test_leaves_on_a_sheet_are_reported_one_by_one():
    pixels, found = scene(leaves=((200, 140), (600, 160)), spots=((600, 160, 30),))
    first, second = Tables(["spot"]).leaves("a", measure_photo(pixels, (800, 300), found))
    assert (first["lesions"], first["percent_leaf_area"], second["lesions"]) == (0, 0, 1)
    assert second["percent_leaf_area"] == pytest.approx(100 * 900 / (150 * 90), rel=0.07)


def test_the_background_in_a_box_at_the_leaf_s_edge_is_no_lesion():
    pixels, _ = scene(spots=())
    is_leaf = pixels[..., 1] > pixels[..., 2].astype(int) + 40
    tip = is_leaf & (np.arange(800) >= 300)
    pixels[tip] = 60, 35, 20
    record = row(pixels, Detections([[300, 82, 352, 218]], ["spot"], [0.9]))
    assert record["lesion_area_px"] == pytest.approx(tip.sum(), rel=0.08)


@pytest.mark.parametrize(
    ("kind", "reason"), [("foliage", "foliage"), ("clutter", "not plain"), ("blank", "stands out")]
)
def test_without_a_leaf_the_percent_is_empty_with_the_reason(kind, reason):
    pixels, found = scene(
        GREEN if kind == "foliage" else (235, 235, 235), (235, 235, 235), leaves=()
    )
    if kind == "clutter":
        pixels = cv2.resize(
            np.random.default_rng(0).integers(0, 256, (12, 30, 3), np.uint8), (800, 300)
        )
    record = row(pixels, found)
    assert (record["lesions"], record["percent_leaf_area"], record["leaf_area_px"]) == (
        2,
        None,
        None,
    )
    assert reason in record["note"]


def test_a_lesion_boxed_for_two_classes_counts_once():
    pixels, found = scene()
    twice = Detections(found.xyxy.repeat(2, axis=0), ["spot", "rust"] * 2, [0.9, 0.5, 0.4, 0.6])
    record = Tables(["spot", "rust"]).photo("a", measure_photo(pixels, (800, 300), twice))
    assert (record["lesions"], record["lesions(spot)"], record["lesions(rust)"]) == (2, 1, 1)


def test_concordance_punishes_an_offset_that_correlation_misses():
    theirs = np.array([1.0, 2, 3, 4, 5])
    result = agreement("", "", theirs + 2, theirs)
    assert (result.concordance, result.correlation, result.bias) == pytest.approx(
        (2 * 2 / (2 + 2 + 4), 1, 2)
    )


def test_a_shadow_that_the_leaf_tints_is_no_leaf():
    pixels, found = scene()
    pixels[np.abs(pixels.astype(int) - 129).max(axis=2) < 15] = 180, 170, 135
    assert row(pixels, found)["leaf_area_px"] == pytest.approx(np.pi * 150 * 90, rel=0.04)
