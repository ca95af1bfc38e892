import math

import numpy as np
import pytest
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from detect import Boxes, Detections, compare
from detect.core.outline import Outline
from detect.metrics.evaluation import score_detections
from tests.support import dataset_of


def outlined(kind, outlines, labels, *columns, **named):
    boxes = [outline.bounds for outline in outlines]
    return kind(boxes, labels, *columns, outlines=outlines, **named)


def rectangle(left, top, right, bottom):
    return Outline([[left, top, right, top, right, bottom, left, bottom]])


def blob(rng, centre, radius):
    angles = np.linspace(0, 2 * np.pi, 9, endpoint=False)
    spokes = np.column_stack([np.cos(angles), np.sin(angles)])
    return Outline([centre + spokes * radius * rng.uniform(0.75, 1.1, (9, 1))])


def generated_photo(rng):
    """Near misses, duplicates, crowds, and at times more detections than COCO's cap."""
    spots = [(rng.uniform(10, 90, 2), rng.uniform(4, 15)) for _ in range(rng.integers(0, 8))]
    labels = rng.choice(["a", "b"], len(spots)).tolist()
    outlines = [blob(rng, *spot) for spot in spots]
    truth = outlined(Boxes, outlines, labels, crowd=rng.random(len(spots)) < 0.15)
    rows = [row for row in range(len(spots)) for _ in range(rng.integers(0, 3))]
    guesses = [blob(rng, *spots[row]) for row in rows]
    strays = [blob(rng, rng.uniform(10, 90, 2), 8) for _ in range(rng.choice([2, 2, 120]))]
    names = [labels[row] for row in rows] + ["a"] * len(strays)
    return truth, outlined(Detections, guesses + strays, names, rng.random(len(names)))


def as_coco(dataset, per_photo):
    annotations = []
    for image, (photo, instances) in enumerate(zip(dataset.photos, per_photo, strict=True)):
        for row, outline in enumerate(instances.outlines):
            rle = coco_mask.frPyObjects([outline.rings[0].ravel().tolist()], *photo.size[::-1])[0]
            entry = {"id": len(annotations) + 1, "image_id": image, "segmentation": rle}
            entry |= {"category_id": "ab".index(instances.labels[row]), "area": coco_mask.area(rle)}
            if isinstance(instances, Boxes):
                annotations.append(entry | {"iscrowd": int(instances.crowd[row])})
            else:
                annotations.append(entry | {"score": instances.scores[row]})
    coco = COCO()
    coco.dataset = {
        "images": [
            {"id": image, "width": photo.size[0], "height": photo.size[1]}
            for image, photo in enumerate(dataset.photos)
        ],
        "categories": [{"id": 0}, {"id": 1}],
        "annotations": annotations,
    }
    coco.createIndex()
    return coco


@pytest.mark.parametrize("seed", range(5))
def test_mask_ap_equals_pycocotools(seed):
    rng = np.random.default_rng(seed)
    truth, found = zip(*(generated_photo(rng) for _ in range(6)), strict=True)
    dataset = dataset_of(*truth)
    judge = COCOeval(as_coco(dataset, truth), as_coco(dataset, found), "segm")
    judge.evaluate(), judge.accumulate(), judge.summarize()
    scores = score_detections(dataset, {f"{row}.jpg": rows for row, rows in enumerate(found)})
    assert 0 < scores.mask_ap < scores.mask_ap50 < 1
    assert [scores.mask_ap, scores.mask_ap50] == pytest.approx(judge.stats[:2], abs=1e-9)


@pytest.mark.parametrize("size", [(100, 100), (1 << 30, 1 << 30)], ids=["known", "unknown"])
def test_pixel_dice_worked_on_paper(size):
    leaf, spot = rectangle(0, 0, 80, 80), rectangle(10, 10, 20, 20)
    dataset = dataset_of(outlined(Boxes, [leaf, spot], ["leaf", "a"]), Boxes(), Boxes(), size=size)
    halves = [rectangle(10, 10, 20, 15), rectangle(10, 10, 15, 20), rectangle(50, 50, 60, 60)]
    found = {
        "0.jpg": outlined(Detections, [leaf, *halves], ["leaf", *"aba"], [0.9, 0.9, 0.8, 0.1]),
        "1.jpg": outlined(Detections, [leaf], ["leaf"], [0.9]),
        "2.jpg": outlined(Detections, [spot], ["a"], [0.9]),
    }
    scores = score_detections(dataset, found, score_threshold=0.5)
    assert scores.match_table.dice == pytest.approx([2 * 75 / 175, 1, 0])
    assert scores.to_dict()["pixel_dice"] == pytest.approx((150 / 175 + 1) / 3)


def test_truth_with_only_a_box_is_ignored_by_the_mask_figures():
    spot, boxed = rectangle(10, 10, 20, 20), [40, 40, 60, 60]
    dataset = dataset_of(
        Boxes([spot.bounds, boxed], ["a", "a"], outlines=[spot, None]), Boxes([boxed], ["a"])
    )
    inside = Outline([[42, 42, 58, 42, 50, 58]])
    found = {
        "0.jpg": outlined(Detections, [inside, spot], ["a", "a"], [0.9, 0.8]),
        "1.jpg": outlined(Detections, [spot], ["a"], [0.9]),
    }
    scores = score_detections(dataset, found, score_threshold=0.5)
    assert (scores.mask_ap, scores.pixel_dice, scores.outlines) == (1, 1, 1)
    assert math.isnan(scores.match_table.dice[1])


def test_no_mask_figures_without_outlines_on_both_sides():
    spot = rectangle(10, 10, 20, 20)
    found = {"0.jpg": Detections([spot.bounds], ["a"], [0.9])}
    scores = score_detections(dataset_of(outlined(Boxes, [spot], ["a"])), found)
    assert scores.mask_ap50 is None
    assert "mask_ap50" not in scores.to_dict()


def test_mask_figures_get_intervals_beside_a_model_without_outlines():
    rng = np.random.default_rng(0)
    truth, found = zip(*(generated_photo(rng) for _ in range(20)), strict=True)
    with_masks = {f"{row}.jpg": rows for row, rows in enumerate(found)}
    boxes_only = {name: rows.replace(outlines=None) for name, rows in with_masks.items()}
    comparison = compare(dataset_of(*truth), {"boxes": boxes_only, "masks": with_masks})
    table = comparison.table()
    for figure in ("mask_ap50", "mask_ap", "pixel_dice"):
        low, value, high = table.loc["masks", [f"{figure}_low", figure, f"{figure}_high"]]
        assert 0 < low < value < high < 1
        assert math.isnan(table.loc["boxes", figure])
    assert [difference.figure for difference in comparison.differences] == ["ap50", "ap"]
