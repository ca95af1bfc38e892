"""A model learns the outlines of slanting streaks, and of the leaves that they lie on."""

import numpy as np
import pytest
from PIL import Image

import detect
from detect import Boxes, Dataset, Outline, Photo
from detect.core import geometry
from detect.inference.cpu_runtime import onnxruntime
from detect.inference.outlining import contours_of, lattice_of

SIDE = 96
WHOLE = (0, 0, SIDE, SIDE)


def ellipse(centre, radii, angle):
    turns = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    points = np.column_stack([np.cos(turns), np.sin(turns)]) * radii
    return Outline([points @ geometry.turning(angle).T + centre])


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


@pytest.fixture(scope="module")
def streaks(tmp_path_factory):
    """Every fourth training photo has only boxes. Every third streak nearly fills its leaf."""
    folder, rng, photos = tmp_path_factory.mktemp("streaks"), np.random.default_rng(0), []
    for number, split in enumerate(["train"] * 60 + ["val"] * 10 + ["test"] * 10):
        centre, angle = rng.uniform(44, 52, 2), rng.uniform(0, 3)
        leaf = ellipse(centre, (43, 33), angle)
        streak = ellipse(rng.uniform(40, 56, 2), (rng.uniform(10, 22), 4), rng.uniform(0, 3))
        if number % 3 == 2:
            streak = ellipse(centre, (38, 22), angle)
        light = np.kron(rng.normal(0, 8, (12, 12)), np.ones((8, 8)))[..., None]
        pixels = np.full((SIDE, SIDE, 3), 190.0)
        pixels[leaf.mask(WHOLE)], pixels[streak.mask(WHOLE)] = (70, 140, 60), (110, 60, 30)
        Image.fromarray((pixels + light).astype(np.uint8)).save(path := folder / f"{number}.png")
        outlines = None if split == "train" and number % 4 == 0 else [leaf, streak]
        boxes = Boxes([leaf.bounds, streak.bounds], ["leaf", "streak"], outlines=outlines)
        photos.append(Photo(path.name, path, (SIDE, SIDE), boxes, split))
    return Dataset(folder, ("leaf", "streak"), tuple(photos))


@pytest.fixture(scope="module")
def outliner(streaks, tmp_path_factory):
    out = tmp_path_factory.mktemp("outliner")
    return detect.train(streaks, from_model="lesions", steps=70, out=out, device="cpu")


def test_one_model_outlines_streaks_and_leaves_in_every_runtime(streaks, outliner, tmp_path):
    scores = detect.evaluate(streaks, outliner)
    assert scores.mask_ap50 > 0.8 and scores.pixel_dice > 0.8
    photo, blighted = streaks.split("test").photos[:2]
    assert detect.measure(outliner, blighted.path).mean_percent == pytest.approx(59, abs=10)
    exported = detect.export(outliner, tmp_path / "model.onnx")
    for source, device in ((outliner.path, "cpu"), (outliner.path, "torch-cpu"), (exported, "cpu")):
        model = detect.load_model(source, device=device)
        pixels = detect.read_photo(photo.path)[0]
        made = model.outline(pixels, photo.boxes.replace(outlines=None)).outlines
        for ours, true, least in zip(made, photo.boxes.outlines, (0.9, 0.7), strict=True):
            assert iou(ours.mask(WHOLE), true.mask(WHOLE)) > least
        assert model.predict(pixels).lesions.labels.tolist() == ["streak"]

    boxes, *_, masks = onnxruntime.InferenceSession(exported).run(None, {"photo": pixels})
    assert masks.shape == (len(boxes), 56, 56) and 0 <= masks.min() < 0.5 < masks.max() <= 1
    blank = np.full_like(pixels, 190)
    assert len(onnxruntime.InferenceSession(exported).run(None, {"photo": blank})) == 5

    percent = detect.measure(outliner, photo.path).table()["percent_leaf_area"][0]
    leaf_area, streak_area = (outline.mask(WHOLE).sum() for outline in photo.boxes.outlines)
    assert percent == pytest.approx(100 * streak_area / leaf_area, rel=0.25)

    # A start from it keeps its outlines, though the new labels are boxes.
    boxed = streaks.with_photos(
        Photo(p.name, p.path, p.size, p.boxes.replace(outlines=None), p.split)
        for p in streaks.photos
    )
    later = detect.train(boxed, from_model=outliner, steps=20, out=tmp_path / "later", device="cpu")
    assert detect.evaluate(streaks, later).pixel_dice > 0.75
    config = outliner.info.config.changed(outlines=False)
    bare = detect.train(
        boxed, config, from_model=outliner, steps=1, out=tmp_path / "bare", device="cpu"
    )
    found = bare.predict(photo.path).detections
    assert len(found) and not found.outlined.any()


@pytest.mark.parametrize("box", [[10, 20, 16, 26], [0, 0, 90, 40]])
def test_contours_lie_where_the_logits_pass_zero_and_on_the_box_s_edge(box):
    box, lattice = np.array([box], float), lattice_of(24)
    left_half = np.tile(0.5 - lattice, (24, 1)) * 8
    (half,), (nothing,) = (contours_of(logits[None], box) for logits in (left_half, left_half - 99))
    left, top, right, bottom = box[0]
    assert half.bounds == pytest.approx([left, top, (left + right) / 2, bottom], abs=1e-3)
    assert geometry.area(nothing.bounds) > 0
