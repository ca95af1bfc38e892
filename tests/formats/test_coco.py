import json

import pytest

from detect import LesionError, evaluate, load_dataset
from tests.support import content, photo, write


def coco(path, categories, boxes, name="a.jpg", size=(100, 80), **more):
    return write(
        path,
        json.dumps(
            {
                "images": [{"id": 0, "file_name": name, "width": size[0], "height": size[1]}],
                "categories": [{"id": number, "name": name} for number, name in categories.items()],
                "annotations": [
                    {"id": n, "image_id": 0, "category_id": c, "bbox": box}
                    for n, (c, box) in enumerate(boxes)
                ],
                **more,
            }
        ),
    )


def test_ids_differ_between_splits_and_perfect_results_score_one(tmp_path):
    for split, categories, spot in (
        ("train", {0: "parent", 1: "rust", 5: "spot"}, 5),
        ("val", {0: "spot", 5: "rust"}, 0),
    ):
        photo(tmp_path / f"{split}2017/a.jpg")
        coco(
            tmp_path / f"annotations/instances_{split}2017.json",
            categories,
            [(spot, [10, 20, 20, 20])],
        )
    data = load_dataset(tmp_path)
    assert content(data) == {
        name: [("spot", 10, 20, 30, 40)] for name in ("train2017/a.jpg", "val2017/a.jpg")
    }
    assert (data.classes, data.splits) == (("spot",), ("train", "val"))
    assert list(content(load_dataset(tmp_path / "annotations/instances_val2017.json"))) == [
        "val2017/a.jpg"
    ]
    results = write(
        tmp_path / "r.json",
        json.dumps([{"image_id": 0.0, "category_id": 0.0, "bbox": [10, 20, 20, 20], "score": 1}]),
    )
    assert evaluate(tmp_path, detections=results).ap == 1


@pytest.mark.parametrize(
    ("box", "more", "box_frame", "expected"),
    [
        ([10, 20, 20, 20], {"info": {"contributor": "Label Studio"}}, None, (10, 20, 30, 40)),
        ([10, 85, 20, 10], {}, None, (10, 85, 30, 95)),
        ([85, 20, 10, 20], {}, None, (40, 85, 60, 95)),
        ([10, 20, 20, 20], {}, "upright", (10, 20, 30, 40)),
        ([10, 20, 20, 20], {}, "stored", (40, 10, 60, 30)),
        ([10, 20, 20, 20], {}, None, None),
    ],
)
def test_a_sideways_size(tmp_path, box, more, box_frame, expected):
    photo(tmp_path / "a.jpg", orientation=6)
    coco(tmp_path / "result.json", {0: "spot"}, [(0, box)], **more)
    if expected:
        assert content(load_dataset(tmp_path, box_frame=box_frame))["a.jpg"] == [
            ("spot", *expected)
        ]
    else:
        with pytest.raises(LesionError, match="a.jpg.*box_frame"):
            load_dataset(tmp_path)


def test_faults(tmp_path):
    photo(tmp_path / "a.jpg")
    with pytest.raises(LesionError, match="annotation 1: no category has the id 7"):
        load_dataset(coco(tmp_path / "a.json", {0: "spot"}, [(7, [1, 1, 2, 2])]))
    for text in ('{"images": [', "[" * 100_000):
        with pytest.raises(LesionError, match="a.json: broken JSON"):
            load_dataset(write(tmp_path / "a.json", text))
