import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detect import Boxes, Detections, LesionError, evaluate
from tests.support import SHARED, dataset_of, needs_shared, write

COCO_FIGURES = ["ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large"]
COCO_FIGURES += ["ar1", "ar10", "ar100", "ar_small", "ar_medium", "ar_large"]


def square(left, side=10):
    return [left, 0, left + side, side]


def generated_case(seed):
    """Coarse coordinates and scores make ties; some photos are empty, and some exceed the cap."""
    rng = np.random.default_rng(seed)

    def box():
        return [
            *(8 * rng.integers(0, 12, 2)).tolist(),
            *rng.choice([16, 24, 32, 48, 96, 128], 2).tolist(),
        ]

    annotations, results = [], []
    for image in range(1, rng.integers(3, 9)):
        for _ in range(rng.choice([0, 1, 4, 12]) + (image == 1)):
            entry = {"image_id": image, "category_id": int(rng.integers(1, 4)), "bbox": box()}
            area = entry["bbox"][2] * entry["bbox"][3] * float(rng.choice([1, 0.6]))
            annotations.append(
                entry
                | {"id": len(annotations) + 1, "iscrowd": int(rng.random() < 0.15), "area": area}
            )
            for _ in range(rng.integers(0, 4)):
                results.append(
                    entry | {"bbox": (entry["bbox"] + 4 * rng.integers(-1, 2, 4)).tolist()}
                )
        for _ in range(rng.choice([0, 3, 330], p=[0.3, 0.6, 0.1]) + (image == 1)):
            results.append(
                {"image_id": image, "category_id": int(rng.integers(1, 4)), "bbox": box()}
            )
    truth = {
        "images": [
            {"id": n, "file_name": f"{n}.jpg", "width": 400, "height": 400}
            for n in range(10, 0, -1)
        ],
        "categories": [{"id": n, "name": f"class {n}"} for n in range(1, 5)],
        "annotations": annotations,
    }
    return truth, [
        results[row] | {"score": int(rng.integers(1, 9)) / 8}
        for row in rng.permutation(len(results))
    ]


@given(st.integers(0, 10**6))
def test_coco_figures_agree_with_pycocotools(tmp_path_factory, seed):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    folder = tmp_path_factory.mktemp("coco")
    truth, results = (
        write(folder / f"{n}.json", json.dumps(part)) for n, part in enumerate(generated_case(seed))
    )
    judge = COCOeval(coco := COCO(truth), coco.loadRes(str(results)), "bbox")
    judge.evaluate(), judge.accumulate(), judge.summarize()
    scores = evaluate(truth, detections=results)
    ours = np.nan_to_num([getattr(scores, name) for name in COCO_FIGURES], nan=-1)
    assert ours == pytest.approx(judge.stats, abs=1e-9)


@needs_shared
def test_the_coco_oracle():
    folder = SHARED / "oracles/coco-example"
    scores = evaluate(folder / "gts", detections=folder / "dets/sampled_bbox_results.json")
    published = [0.503647, 0.696973, 0.571667, 0.593252, 0.557991, 0.489363]
    published += [0.386813, 0.593680, 0.595353, 0.654764, 0.603130, 0.553744]
    assert [getattr(scores, name) for name in COCO_FIGURES] == pytest.approx(published, abs=1e-6)


@needs_shared
def test_the_voc_oracle(tmp_path):
    for kind, columns in (("groundtruths", "class"), ("detections", "class,score")):
        files = sorted((SHARED / "oracles/voc-example" / kind).iterdir())
        rows = [
            ",".join([f"{path.stem}.jpg", *line.split()])
            for path in files
            for line in path.read_text().splitlines()
        ]
        write(
            tmp_path / f"{kind}.csv",
            "\n".join([f"filename,{columns},bbox_x,bbox_y,bbox_width,bbox_height", *rows]),
        )
    scores = evaluate(
        tmp_path / "groundtruths.csv", detections=tmp_path / "detections.csv", iou=0.3
    )
    assert (scores.voc_ap, scores.voc11_ap) == pytest.approx((0.2456866804, 0.2683982683), abs=1e-9)
    assert (scores.voc_ap50, scores.voc11_ap50) == pytest.approx(
        (0.0222222222, 0.0303030303), abs=1e-9
    )


def test_difficult_boxes_count_neither_way_in_voc():
    data = dataset_of(
        Boxes(
            [square(0), square(20), square(40), square(60)],
            ["a", "a", "a", "a"],
            difficult=[0, 0, 1, 1],
        )
    )
    # Two on a difficult box, a hit, its duplicate, a hit: precision is 1 and then 2/3.
    found = Detections(
        [square(40), square(40), square(0), square(0), square(20)],
        ["a"] * 5,
        [0.9, 0.8, 0.7, 0.6, 0.5],
    )
    scores = evaluate(data, detections={"0.jpg": found})
    assert scores.voc_ap50 == pytest.approx((1 + 2 / 3) / 2)
    assert scores.voc11_ap50 == pytest.approx((6 + 5 * 2 / 3) / 11)


def test_scores_at_a_threshold_worked_on_paper():
    data = dataset_of(
        Boxes([square(0), square(20), square(40)], ["a", "a", "b"]),
        Boxes(),
        Boxes(),
        Boxes([square(0)], ["b"]),
    )
    found = {
        "0.jpg": Detections(
            [[0, 0, 10, 8], square(20), square(40)], ["A", "b", "b"], [0.9, 0.8, 0.1]
        ),
        "1.jpg": Detections([square(0), square(20)], ["a", "a"], [0.7, 0.6]),
        "2.jpg": Detections(),
        "3.jpg": Detections([square(0)], ["b"], [0.95]),
    }
    scores = evaluate(data, detections=found, min_score=0.5)
    assert scores.confusion.tolist() == [[1, 1, 0], [0, 1, 1], [2, 0, 0]]
    assert (scores.precision, scores.recall, scores.mean_iou) == pytest.approx((2 / 5, 2 / 4, 0.9))
    assert scores.per_class().loc["a", ["precision", "recall", "f1"]].tolist() == pytest.approx(
        [1 / 3, 1 / 2, 0.4]
    )
    assert (scores.healthy_photos, scores.false_alarms_per_healthy_photo) == (2, 1)
    assert (scores.photo_accuracy, scores.photo_accuracy_one_vs_rest) == pytest.approx(
        (3 / 4, 10 / 12)
    )
    assert scores.best_score_threshold == pytest.approx(0.85)


def test_400_lesions_are_all_scored_and_the_coco_cap_is_labelled():
    boxes = [square(12 * number) for number in range(400)]
    scores = evaluate(
        dataset_of(Boxes(boxes, ["a"] * 400)),
        detections={"0.jpg": Detections(boxes, ["a"] * 400, [1] * 400)},
    )
    assert (scores.uncapped_ap, scores.voc_ap50, scores.recall, scores.ar100) == (1, 1, 1, 0.25)
    assert any("more than 100" in note for note in scores.notes)


def test_a_cut_list_is_not_extrapolated():
    data = dataset_of(Boxes([square(0), square(20)], ["a", "a"]))
    assert evaluate(
        data, detections={"0.jpg": Detections([square(0)], ["a"], [0.9])}
    ).ap50 == pytest.approx(51 / 101)


def test_unknown_classes_and_photos_are_reported(tmp_path):
    rows = "filename,class,score,xmin,ymin,xmax,ymax\n"
    rows += "x/0.JPG,a,0.9,0,0,10,10\n0.jpg,mould,0.9,50,0,60,10\n9.jpg,a,0.9,0,0,9,9"
    scores = evaluate(
        dataset_of(Boxes([square(0)], ["a"])),
        detections=write(tmp_path / "d.csv", rows),
        min_score=0.5,
    )
    assert (scores.ap, scores.precision) == (1, 0.5)
    assert "'mould'" in scores.notes[0] and "9.jpg" in scores.notes[1]


def test_nothing_to_measure_is_null_in_json():
    scores = evaluate(dataset_of(Boxes()), detections={})
    assert math.isnan(scores.ap)
    assert json.loads(json.dumps(scores.to_dict(), allow_nan=False))["ap"] is None


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("d.csv", "a,b\n1,2", "header must name"),
        (
            "d.csv",
            "filename,class,score,xmin,ymin,xmax,ymax\n0.jpg,a,high,0,0,1,1",
            "line 2: 'high'",
        ),
        ("d.json", "[]", "truth must be one COCO file"),
    ],
)
def test_bad_detection_files(tmp_path, name, text, message):
    with pytest.raises(LesionError, match=f"(?s){name}.*{message}"):
        evaluate(dataset_of(Boxes()), detections=write(tmp_path / name, text))
