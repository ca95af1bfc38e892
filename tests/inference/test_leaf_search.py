"""With a perfect leaf finder, and a network that sees spots only at the size that it learnt."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import detect
from detect.config import load_config
from detect.core import geometry
from detect.core.dataset import Dataset, Photo
from detect.core.outline import Outline
from detect.data.synthetic import synthetic_leaf
from detect.inference import loading, views
from detect.inference.leaf_finder import LeafFinder, _is_subject
from detect.inference.measuring import measure_instances
from detect.inference.predictor import Model
from detect.inference.training_photos import describe_training_photos
from detect.model_file import ModelInfo

GREEN, RUST, PAPER = (40, 140, 50), (200, 110, 20), (240, 240, 240)
SPOTS = np.array([(-0.5, 0.1), (0, -0.25), (0.45, 0.15)])
LEAF_SIZE = (np.pi * 110 * 66) ** 0.5  # of a leaf that fills a photo of 256 px


class Blobs:
    """A runtime that finds the regions of one colour, if their sides lie in a range."""

    name, batch_size = "blobs", 1

    def __init__(self, label, low, high, sides):
        self.label, self.low, self.high, self.sides, self.shapes = label, low, high, sides, []

    def run(self, inputs, outlines_from=None):
        self.shapes += [pixels.shape[:2] for pixels in inputs]
        return list(map(self._find, inputs))

    def _find(self, pixels):
        mask = cv2.inRange(pixels, self.low, self.high)
        contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        filled = (cv2.drawContours(mask * 0, [contour], 0, 1, -1) for contour in contours)
        outlines = [
            outline
            for outline in map(Outline.from_mask, filled)
            if self.sides[0] < geometry.area(outline.bounds) ** 0.5 < self.sides[1]
        ]
        boxes, count = [outline.bounds for outline in outlines], len(outlines)
        return detect.Detections(boxes, [self.label] * count, [0.9] * count, outlines=outlines)


@pytest.fixture(autouse=True)
def finder(monkeypatch):
    finder = LeafFinder(Blobs("leaf", (0, 90, 0), (135, 200, 145), (8, 999)), threshold=0.5)
    monkeypatch.setattr(loading, "_open_leaves", lambda: finder)
    return finder


def model_with(**fields):
    info = ModelInfo(classes=("rust",), config=load_config("lite"), **{"input_size": 256} | fields)
    model = Model(info, Blobs("rust", (130, 70, 0), (230, 150, 90), (11, 24)))
    model.leaf_finder = loading.leaf_finder
    return model


def photo_of(leaves, size=(1600, 1200), background=PAPER, green=GREEN):
    """Leaves (x, y, half their length, upright) with three spots each, and the spots' boxes."""
    pixels, boxes = np.full((*size[::-1], 3), background, np.uint8), []
    for x, y, half, upright in leaves:
        cv2.ellipse(pixels, (x, y), (half, half * 3 // 5), 90 * upright, 0, 360, green, -1)
        for spot in np.rint((SPOTS[:, ::-1] if upright else SPOTS) * half + (x, y)).astype(int):
            cv2.circle(pixels, spot.tolist(), radius := round(half * 0.07), RUST, -1)
            boxes.append([*(spot - radius), *(spot + radius + 1)])
    return pixels, np.array(boxes, float).reshape(-1, 4)


def is_exactly(found, boxes):
    overlaps = geometry.iou(found.xyxy[:, None], boxes)
    return len(found) == len(boxes) and (overlaps.max(axis=0) > 0.7).all()


SHEET = [(200, 200, 120, False), (700, 400, 300, True), (1300, 900, 200, False)]


def test_each_leaf_is_searched_at_its_own_scale_in_arrays_and_files(tmp_path):
    pixels, boxes = photo_of(SHEET)
    Image.fromarray(pixels).save(tmp_path / "sheet.jpg", quality=95)
    model = model_with(leaf_size=LEAF_SIZE)
    for photo in (pixels, tmp_path / "sheet.jpg"):
        assert is_exactly(model.predict(photo).detections, boxes)
    leaves = detect.measure(model, tmp_path / "sheet.jpg").table("leaves")
    assert leaves["lesions"].tolist() == [3, 3, 3]
    assert leaves["percent_leaf_area"].tolist() == pytest.approx([2.45] * 3, rel=0.2)


def test_a_leaf_that_is_nearer_than_in_training_is_searched_smaller():
    model = model_with(leaf_size=LEAF_SIZE, only_on_leaves=True)
    model.info = model.info.model_copy(update={"input_size": 640})
    pixels, boxes = photo_of([(800, 600, 700, False)])
    assert is_exactly(model.predict(pixels).detections, boxes)


def test_a_leaf_of_the_usual_size_gets_one_pass_and_a_small_photo_no_leaf_search(finder):
    model = model_with(leaf_size=LEAF_SIZE, only_on_leaves=True)
    assert len(model.predict(photo_of([(128, 128, 110, False)], (256, 256))[0]).detections) == 3
    assert not finder.runtime.shapes
    assert len(model.predict(photo_of([(512, 512, 440, False)], (1024, 1024))[0]).detections) == 3
    assert model.runtime.shapes == [(256, 256)] * 2 and len(finder.runtime.shapes) == 1


@pytest.mark.parametrize(("only_on_leaves", "count"), [(True, 3), (False, 4)])
def test_a_spot_off_the_leaves_counts_unless_training_had_none(only_on_leaves, count):
    pixels, _ = photo_of([(512, 512, 440, False)], (1024, 1024))
    cv2.circle(pixels, (100, 100), 31, RUST, -1)
    model = model_with(leaf_size=LEAF_SIZE, only_on_leaves=only_on_leaves)
    assert len(model.predict(pixels).detections) == count


def test_around_far_leaves_a_spot_counts_only_if_it_has_green_around_it(finder):
    finder.runtime.low = (0, 130, 0)  # so that it misses the darker leaf
    pixels, boxes = photo_of([(300, 300, 120, False)], (1024, 1024))
    cv2.circle(pixels, (700, 700), 110, (30, 95, 40), -1)
    for middle in ((700, 700), (800, 200)):
        cv2.circle(pixels, middle, 31, RUST, -1)
    found = model_with(leaf_size=LEAF_SIZE, only_on_leaves=False).predict(pixels).lesions
    assert is_exactly(found, np.vstack([boxes, (669, 669, 732, 732)]))


def test_a_spot_off_the_leaves_is_dropped_on_a_photo_smaller_than_the_input():
    pixels, boxes = photo_of([(150, 150, 110, False)], size=(480, 360))
    cv2.circle(pixels, (400, 300), 8, RUST, -1)
    model = model_with(leaf_size=LEAF_SIZE, only_on_leaves=True, input_size=416)
    assert is_exactly(model.predict(pixels).lesions, boxes)


def test_a_model_of_larger_photos_keeps_to_the_leaves_on_a_thumbnail_too():
    pixels, boxes = photo_of([(110, 110, 95, False)], (256, 256))
    cv2.circle(pixels, (235, 235), 7, RUST, -1)
    model = model_with(leaf_size=LEAF_SIZE, only_on_leaves=True, input_size=416)
    assert is_exactly(model.predict(pixels).lesions, boxes)


def test_a_close_up_gets_only_the_smallest_view_of_its_leaves(finder):
    pixels, boxes = photo_of([(512, 512, 440, False)], (1024, 1024))
    model = model_with(leaf_size=LEAF_SIZE, only_on_leaves=False)
    assert len(model.predict(pixels).lesions) == len(boxes)
    assert finder.runtime.shapes == [(128, 128)]


@pytest.mark.parametrize(
    ("side", "background", "usual", "glances"),
    [
        (512, GREEN, (30, 256), False),
        (512, PAPER, (30, 256), True),  # a sheet may hold small leaves too
        (1024, GREEN, (30, 256), True),
        (512, GREEN, (90, 256), True),  # the spots would fit on a leaf that is too far
        (512, GREEN, (30, 100), True),  # the leaf may be too near
    ],
)
def test_a_large_lesion_in_a_small_photo_of_foliage_spares_the_glance(
    side, background, usual, glances, finder
):
    leaf = side // 2, side // 2, side * 14 // 32, False
    pixels, _ = photo_of([leaf], (side, side), background)
    model_with(leaf_size=80, leaf_size_range=usual, only_on_leaves=False).predict(pixels)
    assert bool(finder.runtime.shapes) == glances


def test_a_model_that_knows_only_paper_gets_the_leaf_on_paper():
    pixels, boxes = photo_of([(512, 512, 440, False)], (1024, 1024), background=RUST)
    model = model_with(leaf_size=LEAF_SIZE, only_on_leaves=True, backdrop=PAPER)
    assert is_exactly(model.predict(pixels).detections, boxes)


@pytest.mark.parametrize(
    ("fields", "options", "count"),
    [
        ({"large_lesion": 40}, {}, 9),  # it doesn't say, but it saw close-ups
        ({"large_lesion": 8}, {}, 0),
        ({"large_lesion": 40, "appearance": (0.0,)}, {}, 0),  # it saw no leaves
        ({"leaf_size": LEAF_SIZE}, {"tile": 1400}, 0),
    ],
)
def test_a_scale_is_assumed_only_where_that_is_safe(fields, options, count):
    pixels, _ = photo_of(SHEET)
    assert len(model_with(**fields).predict(pixels, **options).detections) == count


def dataset_of(folder, photos):
    records = []
    for number, (pixels, boxes) in enumerate(photos):
        Image.fromarray(pixels).save(path := folder / f"{number}.png")
        labels = detect.Boxes(boxes, ["rust"] * len(boxes))
        records.append(Photo(path.name, path, pixels.shape[1::-1], labels))
    return Dataset(Path(folder), ("rust",), tuple(records))


def test_training_photos_give_the_scale_and_tell_another_crop(tmp_path):
    photos = [photo_of([(256, 256, half, half % 4)], (512, 512)) for half in (212, 216, 220, 228)]
    fields = describe_training_photos(dataset_of(tmp_path, photos), 256)
    assert fields["leaf_size"] == pytest.approx(LEAF_SIZE, rel=0.03)
    assert fields["only_on_leaves"] and fields["backdrop"] == PAPER
    for name, green in (("far", GREEN), ("other", (110, 190, 130))):
        Image.fromarray(photo_of(SHEET, green=green)[0]).save(tmp_path / f"{name}.png")
    result = detect.measure(model_with(**fields), [tmp_path / "far.png", tmp_path / "other.png"])
    assert result.unfamiliar == ("other.png",) and "unlike" in result.table()["note"].iloc[1]


def test_a_model_of_fruit_measures_what_stands_out_from_the_paper(tmp_path):
    photos = [photo_of([(256, 256, 220, False)], (512, 512), green=(240, 200, 40))] * 2
    fields = describe_training_photos(dataset_of(tmp_path, photos), 256)
    assert fields["leaf_size"] is None
    row = detect.measure(model_with(**fields), tmp_path / "0.png").table().iloc[0]
    assert row["lesions"] == 3 and row["percent_leaf_area"] == pytest.approx(2.45, rel=0.2)


def test_leaves_on_a_sheet_are_found_by_the_shipped_model_and_a_ruler_is_none(monkeypatch):
    monkeypatch.undo()
    rng = np.random.default_rng(0)
    sheet = np.full((900, 1200, 3), 170, np.uint8)
    for left, top in ((50, 50), (700, 80), (400, 400)):
        pixels, _ = synthetic_leaf(rng, 320, lesions=3)
        is_leaf = cv2.medianBlur(np.ptp(pixels, axis=2), 5) > 35
        sheet[top : top + 320, left : left + 320][is_leaf] = pixels[is_leaf]
    sheet[800:860, 200:1000] = 200, 160, 100
    measurement = measure_instances(sheet, detect.Boxes())
    middles = [geometry.centres(leaf.outline.bounds) for leaf in measurement.leaves]
    assert np.allclose(middles, [(210, 210), (860, 240), (560, 560)], atol=15)


@pytest.mark.parametrize("purple_from", [0, 512])
def test_a_purple_leaf_is_one_leaf(monkeypatch, purple_from):
    monkeypatch.undo()
    pixels = np.full((512, 1024, 3), 235, np.uint8)
    cv2.ellipse(pixels, (512, 256), (400, 170), 0, 0, 360, (50, 105, 40), -1)
    pixels[(pixels[..., 0] == 50) & (np.arange(1024) >= purple_from)] = 80, 35, 85
    cv2.line(pixels, (115, 256), (909, 256), (110, 110, 100), 3)
    (leaf,) = measure_instances(pixels, detect.Boxes()).leaves
    assert leaf.area == pytest.approx(np.pi * 400 * 170, rel=0.02)


def test_a_phone_s_close_up_is_decoded_once(tmp_path, monkeypatch):
    pixels, boxes = photo_of([(2000, 1500, 1500, False)], size=(4000, 3000))
    Image.fromarray(pixels).save(tmp_path / "leaf.jpg")
    monkeypatch.setattr(views, "read_photo", lambda *_: pytest.fail("decoded again"))
    model = model_with(leaf_size=LEAF_SIZE, only_on_leaves=True)
    assert len(model.predict(tmp_path / "leaf.jpg").lesions) == len(boxes)


@pytest.mark.parametrize(
    ("half", "colour", "score", "background", "is_leaf"),
    [
        (150, GREEN, 0.6, "clutter", True),
        (15, GREEN, 0.9, "paper", False),
        (40, GREEN, 0.6, "clutter", False),
        (40, GREEN, 0.9, "clutter", True),
        (150, (130, 95, 60), 0.7, "clutter", False),
        (150, (130, 95, 60), 0.9, "clutter", True),
        (150, (130, 95, 60), 0.6, "paper", True),
    ],
)
def test_a_speck_or_a_doubtful_brown_shape_is_no_subject(half, colour, score, background, is_leaf):
    blocks = np.random.default_rng(0).integers(0, 256, (12, 16, 3), dtype=np.uint8)
    pixels = cv2.resize(blocks if background == "clutter" else blocks * 0 + 240, (800, 600))
    ring = cv2.ellipse2Poly((400, 300), (half, half * 3 // 5), 0, 0, 360, 10)
    outline = Outline([ring])
    cv2.fillPoly(pixels, [ring], colour)
    leaf = detect.Detections([outline.bounds], ["leaf"], [score], outlines=[outline])
    assert _is_subject(leaf, pixels, (800, 600)) == is_leaf


class Spilling(Blobs):
    """From close by it takes a red dish for part of the leaf on it, as the network may."""

    def _find(self, pixels):
        leaf = super()._find(pixels)
        if len(leaf) and np.ptp(leaf.xyxy[0, ::2]) > 130:
            is_dish = cv2.inRange(pixels, (190, 0, 0), (255, 70, 70)) > 0
            return super()._find(np.where(is_dish[..., None], np.uint8(GREEN), pixels))
        return leaf


def clutter():
    tiles = np.random.default_rng(0).integers((0, 40, 130), (40, 100, 255), (12, 16, 3))
    tiles[::2] += (120, 150, 0)
    return cv2.resize(tiles.astype(np.uint8), (640, 480), interpolation=cv2.INTER_NEAREST)


def test_a_dish_under_a_near_leaf_is_no_part_of_it():
    pixels = clutter()
    cv2.circle(pixels, (320, 240), 200, (230, 30, 20), -1)
    cv2.ellipse(pixels, (320, 240), (250, 120), 0, 0, 360, GREEN, -1)
    finder = LeafFinder(Spilling("leaf", (0, 90, 0), (60, 200, 70), (8, 999)), threshold=0.5)
    (box,) = finder.find_closely(views.Views.open(pixels, 640)).xyxy
    assert box == pytest.approx([70, 120, 570, 360], abs=10)


@pytest.mark.parametrize(("score", "is_plain", "count"), [(0.6, 0, 1), (0.75, 0, 2), (0.6, 1, 2)])
def test_among_clutter_a_far_weaker_shape_is_no_second_leaf(score, is_plain, count):
    class Unsure(Blobs):
        def _find(self, pixels):
            found = super()._find(pixels)
            widths, heights = (found.xyxy[:, 2:] - found.xyxy[:, :2]).T
            return found.replace(scores=np.where(widths < 1.3 * heights, score, 0.9))

    pixels = np.full((480, 640, 3), PAPER, np.uint8) if is_plain else clutter()
    cv2.ellipse(pixels, (160, 130), (110, 50), 0, 0, 360, GREEN, -1)
    cv2.circle(pixels, (480, 350), 60, GREEN, -1)
    finder = LeafFinder(Unsure("leaf", (0, 90, 0), (60, 200, 70), (8, 999)), threshold=0.5)
    assert len(finder.find_closely(views.Views.open(pixels, 640))) == count


class FondOfOvals(Blobs):
    """It doubts a round shape, and sees a long one only if that is `least_length` or more."""

    def __init__(self, least_length=0):
        super().__init__("leaf", (0, 90, 0), (60, 200, 70), (8, 999))
        self.least_length = least_length

    def _find(self, pixels):
        found = super()._find(pixels)
        widths, heights = (found.xyxy[:, 2:] - found.xyxy[:, :2]).T
        is_long = widths > 1.5 * heights
        found = found.replace(scores=np.where(is_long, 0.9, 0.75))
        return found[~is_long | (widths >= self.least_length)]


def boxes_found(runtime, pixels):
    return LeafFinder(runtime, threshold=0.5).find_closely(views.Views.open(pixels, 640)).xyxy


def test_a_doubtful_shape_among_clutter_doesn_t_hide_a_small_leaf():
    pixels = clutter()
    cv2.ellipse(pixels, (160, 130), (70, 30), 0, 0, 360, GREEN, -1)
    cv2.circle(pixels, (450, 320), 80, GREEN, -1)
    (box,) = boxes_found(FondOfOvals(least_length=100), pixels)
    assert box == pytest.approx([90, 100, 230, 160], abs=5)


@pytest.mark.parametrize(("radius", "count"), [(70, 1), (220, 2)])
def test_a_doubtful_shape_that_the_frame_cuts_counts_only_if_it_is_large(radius, count):
    pixels = clutter()
    cv2.ellipse(pixels, (130, 90), (110, 50), 0, 0, 360, GREEN, -1)
    cv2.circle(pixels, (640 - radius // 2, 250), radius, GREEN, -1)
    assert len(boxes_found(FondOfOvals(), pixels)) == count


def test_an_oval_of_leaf_and_dish_on_paper_doesn_t_replace_the_leaf():
    pixels = np.full((480, 640, 3), PAPER, np.uint8)
    cv2.ellipse(pixels, (320, 240), (240, 150), 0, 0, 360, (230, 30, 20), -1)
    cv2.ellipse(pixels, (320, 240), (220, 106), 0, 0, 360, GREEN, -1)
    (box,) = boxes_found(FondOfOvals(), pixels)
    assert box == pytest.approx([100, 134, 540, 346], abs=8)


@pytest.mark.parametrize(
    ("colour", "radius", "is_leaf"), [(GREEN, 40, True), (RUST, 100, True), (RUST, 40, False)]
)
def test_on_paper_a_doubtful_leaf_is_green_or_large(colour, radius, is_leaf):
    pixels, mask = np.full((480, 640, 3), PAPER, np.uint8), np.zeros((480, 640), np.uint8)
    pixels[cv2.circle(mask, (320, 240), radius, 1, -1) > 0] = colour
    outline = Outline.from_mask(mask > 0)
    leaf = detect.Detections([outline.bounds], ["leaf"], [0.7], outlines=[outline])
    assert _is_subject(leaf, pixels, (640, 480)) == is_leaf
