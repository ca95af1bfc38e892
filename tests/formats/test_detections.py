import json

import pytest
from pycocotools import mask as coco_mask

from detect import Boxes, Detections, LesionError, evaluate
from detect.formats.detections import detection_columns, detection_rows, read_detections
from detect.formats.sheet import write_sheet
from tests.support import dataset_of, write

SPOTS = [[20, 20, 50, 50], [150, 100, 50, 50], [300, 200, 50, 50]]


def coco_truth(folder, names, class_ids=(1, 1, 1), **annotation):
    content = {
        "images": [
            {"id": number, "file_name": name, "width": 400, "height": 300}
            for number, name in enumerate(names, 1)
        ],
        "categories": [{"id": number, "name": f"class {number}"} for number in set(class_ids)],
        "annotations": [
            {"id": row + 1, "image_id": row + 1, "category_id": class_ids[row], "bbox": SPOTS[row]}
            | annotation
            for row in range(len(names))
        ],
    }
    return write(folder / "truth/truth.json", json.dumps(content))


def results(folder, image_ids, class_ids=(1, 1, 1), names=None):
    rows = [
        {"image_id": image_ids[row], "category_id": class_ids[row], "bbox": box, "score": 0.9}
        | ({"file_name": names[row]} if names else {})
        for row, box in enumerate(SPOTS)
    ]
    return write(folder / "predictions.json", json.dumps(rows))


def test_a_file_with_class_scores_scores_as_its_model(tmp_path):
    classes, boxes = ("=rust (early)", "blight"), [[0, 0, 10, 10], [20, 0, 30, 10]]
    data = dataset_of(Boxes(boxes, classes), Boxes())
    found = {
        "0.jpg": Detections.from_class_scores(boxes, [[0.9, 0.05], [0.5, 0.4]], classes),
        "1.jpg": Detections(),
    }
    with write_sheet(tmp_path / "found.csv", detection_columns(classes)) as add_rows:
        for name, detections in found.items():
            add_rows(detection_rows(name, detections, classes))
    read = read_detections(tmp_path / "found.csv", data, data)
    assert (read["0.jpg"].classes, len(read["1.jpg"])) == (classes, 0)
    from_file = evaluate(data, detections=tmp_path / "found.csv")
    assert from_file.ap50 == 1
    assert from_file.to_dict() == evaluate(data, detections=found).to_dict()


def test_runners_up_written_as_rows_still_count_in_ap(tmp_path):
    rows = "filename,class,score,xmin,ymin,xmax,ymax\n0.jpg,a,0.5,0,0,9,9\n0.jpg,b,0.2,0,0,9,9"
    data = dataset_of(Boxes([[0, 0, 9, 9]], ["b"]))
    assert evaluate(data, detections=write(tmp_path / "found.csv", rows)).ap50 == 1


@pytest.mark.parametrize(
    ("names", "image_ids", "named"),
    [
        (["2.jpg", "3.jpg", "1.jpg"], [2, 3, 1], True),
        (["2.jpg", "3.jpg", "1.jpg"], [2, 3, 1], False),
        (["2.jpg", "3.jpg", "1.jpg"], [1, 2, 3], False),
        (["0.jpg", "1.jpg", "2.jpg"], [1, 2, 3], False),
        (["0007.jpg", "0008.jpg", "0002.jpg"], [7, 8, 2], False),
        (["a.jpg", "b.x.jpg", "c.png"], ["a", "b.x", "c"], False),
    ],
)
def test_image_ids_are_coco_s_or_the_stems_of_ultralytics(tmp_path, names, image_ids, named):
    found = results(tmp_path, image_ids, names=names if named else None)
    assert evaluate(coco_truth(tmp_path, names), detections=found).ap50 == 1


@pytest.mark.parametrize(
    ("in_truth", "in_results"),
    [((0, 1, 2), (1, 2, 3)), ((1, 2, 3), (0, 1, 2)), ((4, 9, 11), (1, 2, 3))],
)
def test_ultralytics_counts_the_classes_anew(tmp_path, in_truth, in_results):
    truth = coco_truth(tmp_path, ["a.jpg", "b.jpg", "c.jpg"], in_truth)
    assert evaluate(truth, detections=results(tmp_path, "abc", in_results)).ap50 == 1


@pytest.mark.parametrize("as_rle", [False, True])
def test_results_with_segmentations_and_no_box_get_mask_figures(tmp_path, as_rle):
    triangle = [[20, 20, 70, 20, 20, 70]]
    rle = coco_mask.frPyObjects(triangle, 300, 400)[0]
    segmentation = {"size": rle["size"], "counts": rle["counts"].decode()} if as_rle else triangle
    result = {"image_id": 1, "category_id": 1, "score": 0.9, "segmentation": segmentation}
    scores = evaluate(
        coco_truth(tmp_path, ["a.jpg"], segmentation=triangle),
        detections=write(tmp_path / "found.json", json.dumps([result])),
    )
    assert (scores.ap50, scores.mask_ap, scores.pixel_dice) == (1, 1, 1)


def test_a_file_about_other_photos_is_refused(tmp_path):
    with pytest.raises(LesionError, match="predictions.json: names none of the 3 photos"):
        evaluate(
            coco_truth(tmp_path, ["a.jpg", "b.jpg", "c.jpg"]), detections=results(tmp_path, "xyz")
        )


@pytest.mark.parametrize("row", ["0.jpg,a,0.5", "0.jpg,a,,,,,", "0.jpg", "```"])
def test_a_row_that_is_cut_short_is_no_healthy_photo(tmp_path, row):
    rows = f"filename,class,score,xmin,ymin,xmax,ymax\n{row}"
    with pytest.raises(LesionError, match="line 2"):
        evaluate(dataset_of(Boxes()), detections=write(tmp_path / "found.csv", rows))
