import csv
import json
import shutil

import numpy as np
import pytest
from PIL import Image

from detect import LesionError, load_dataset, train
from detect.core import geometry
from tests.support import REPOSITORY, SHARED, content, needs_shared, photo, write

BOX = ("spot", 10, 20, 30, 40)


@pytest.fixture
def read(tmp_path):
    photo(tmp_path / "a.jpg"), photo(tmp_path / "b.jpg")

    def read(name, text):
        write(tmp_path / name, text if isinstance(text, str) else json.dumps(text))
        return content(load_dataset(tmp_path))

    return read


def test_createml_gives_centres(read):
    box = {"label": "spot", "coordinates": {"x": 20, "y": 30, "width": 20, "height": 20}}
    records = [{"image": "a.jpg", "annotations": [box]}, {"image": "b.jpg", "annotations": []}]
    assert read("_annotations.createml.json", records) == {"a.jpg": [BOX], "b.jpg": []}


def test_labelme_shapes(read):
    shapes = {
        "rectangle": [[30, 40], [10, 20]],
        "circle": [[20, 30], [26, 38]],
        "polygon": [[10, 30], [20, 20], [30, 40]],
    }
    record = {
        "imagePath": "..\\old\\a.jpg",
        "shapes": [{"label": "spot", "shape_type": k, "points": v} for k, v in shapes.items()],
    }
    assert read("a.json", record) == {"a.jpg": [BOX] * 3}


def test_cvat_shapes(read):
    text = """<annotations><image name="a.jpg" width="100" height="80">
        <box label="spot" xtl="10" ytl="20" xbr="30" ybr="40"/><tag label="sunny"/>
        <polygon label="spot" points="10,30;20,20;30,40"/>
        <mask label="spot" left="10" top="20" width="20" height="20"/>
        <box label="turned" xtl="10" ytl="25" xbr="30" ybr="35" rotation="90"/>
        <ellipse label="turned" cx="20" cy="30" rx="10" ry="5" rotation="90"/>
        </image><image name="b.jpg" width="100" height="80"/></annotations>"""
    assert read("annotations.xml", text) == {
        "a.jpg": [BOX] * 3 + [("turned", 15, 20, 25, 40)] * 2,
        "b.jpg": [],
    }


def region(label="spot", rotation=0):
    value = {
        "x": 10,
        "y": 25,
        "width": 20,
        "height": 25,
        "rotation": rotation,
        "rectanglelabels": [label],
    }
    return {"original_width": 100, "original_height": 80, "value": value}


def test_label_studio_takes_one_annotation_a_photo(read):
    old, new = (
        {"updated_at": f"2026-0{month}", "result": [region(label)]}
        for month, label in ((1, "old"), (2, "spot"))
    )
    skipped = {"updated_at": "2026-09", "was_cancelled": True, "result": []}
    tasks = [
        {"data": {"image": "/data/upload/3/0a1b2c3d-a.jpg"}, "annotations": [new, old, skipped]},
        {"data": {"image": "/data/local-files/?d=plots%5Cb.jpg"}, "annotations": [skipped]},
    ]
    assert read("export.json", tasks) == {"a.jpg": [BOX]}
    tasks[1]["annotations"] = [new, old | {"ground_truth": True}]
    assert read("export.json", tasks)["b.jpg"] == [("old", *BOX[1:])]


def test_label_studio_turns_boxes_in_pixels_about_their_corner(read):
    turned = region(rotation=90)
    turned["value"] |= {"x": 50, "height": 12.5}
    assert read(
        "export.json", [{"data": {"image": "a.jpg"}, "annotations": [{"result": [turned]}]}]
    ) == {"a.jpg": [("spot", 40, 20, 50, 40)]}


def test_label_studio_json_min(read):
    records = [{"image": "a.jpg", "annotator": n, "label": [region()["value"]]} for n in (1, 2)]
    assert read("export.json", [*records, {"image": "b.jpg", "annotator": 1}]) == {
        "a.jpg": [BOX],
        "b.jpg": [],
    }


VIA_SHAPES = [
    {"name": "rect", "x": 10, "y": 20, "width": 20, "height": 20},
    {"name": "circle", "cx": 20, "cy": 30, "r": 10},
]


def test_via_project(read):
    def project(**attributes):
        regions = [
            {"shape_attributes": shape, "region_attributes": attributes} for shape in VIA_SHAPES
        ]
        return {"_via_img_metadata": {"a.jpg1": {"filename": "a.jpg", "regions": regions}}}

    assert read("via.json", project(age="old", disease={"spot": True, "rust": False})) == {
        "a.jpg": [BOX] * 2
    }
    with pytest.raises(LesionError, match="age, kind may be the class"):
        read("via.json", project(age="old", kind="spot"))


@pytest.mark.parametrize("delimiter", ",;")
def test_via_csv(tmp_path, read, delimiter):
    with open(tmp_path / "via.csv", "w", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerow(["#filename", "file_size", "region_shape_attributes", "region_attributes"])
        writer.writerows(
            [["a.jpg", 1, json.dumps(VIA_SHAPES[0]), '{"what":"spot"}'], ["b.jpg", 1, "{}", "{}"]]
        )
    assert read("notes.txt", "") == {"a.jpg": [BOX], "b.jpg": []}


def test_roboflow_s_keras_and_darknet_exports(tmp_path, read):
    write(tmp_path / "_classes.txt", "rust\nspot\n")
    assert read("_annotations.txt", "a.jpg 10,20,30,40,1 10,20,30,40,1\nb.jpg \n") == {
        "a.jpg": [BOX] * 2,
        "b.jpg": [],
    }
    (tmp_path / "_annotations.txt").unlink()
    write(tmp_path / "_darknet.labels", "rust\nspot")
    assert read("a.txt", "1 0.2 0.375 0.2 0.25") == {"a.jpg": [BOX]}


@pytest.mark.parametrize(
    ("leaf", "lesion", "value"),
    [(0, 255, None), (1, 2, "2"), ((0, 176, 0), (255, 0, 0), "#ff0000")],
)
def test_masks(tmp_path, leaf, lesion, value):
    photo(tmp_path / "images/a.jpg"), photo(tmp_path / "images/b.jpg")
    mask = np.full((80, 100, *np.shape(leaf)), leaf, np.uint8)
    Image.fromarray(mask).save(write(tmp_path / "masks/b_mask.png", ""))
    mask[20:40, 10:30] = mask[70, 90] = lesion
    Image.fromarray(mask).save(tmp_path / "masks/a.png")
    if value:
        with pytest.raises(LesionError, match="mask_classes"):
            load_dataset(tmp_path)
    data = load_dataset(tmp_path, mask_classes=value and {value: "lesion"})
    assert content(data) == {"images/a.jpg": [("lesion", *BOX[1:])], "images/b.jpg": []}
    assert "1 mask region under 3 px" in data.notes[-1]


def test_class_folders_have_no_boxes_and_are_not_taken_for_healthy(tmp_path):
    for name in ("train/Rust/a.jpg", "train/healthy/a.jpg", "valid/rust/plot1/a.jpg"):
        photo(tmp_path / name)
    data = load_dataset(tmp_path)
    assert [(photo.split, photo.diagnosis) for photo in data.photos] == [
        ("train", "Rust"),
        ("train", "healthy"),
        ("val", "Rust"),
    ]
    with pytest.raises(LesionError, match="needs boxes"):
        train(data, "lite", out=tmp_path / "run")


def test_limits(tmp_path, read, monkeypatch):
    with pytest.raises(LesionError, match="a.xml: broken XML"):
        read("a.xml", "<annotation>" + "<a>" * 5000 + "</a>" * 5000 + "</annotation>")
    laughs = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    with pytest.raises(LesionError, match="a.xml"):
        read(
            "a.xml",
            f'<!DOCTYPE annotation [<!ENTITY e0 "ha">{laughs}]><annotation>&e9;</annotation>',
        )
    (tmp_path / "a.xml").unlink()
    with pytest.raises(LesionError, match="limit of 100,000 boxes"):
        read("a.csv", "a.jpg,1,1,5,5,spot\n" * 100_001)
    with open(tmp_path / "a.csv", "wb") as file:
        file.truncate(2**30 + 1)
    with pytest.raises(LesionError, match="a.csv: larger than the limit"):
        load_dataset(tmp_path)


@needs_shared
@pytest.mark.parametrize(
    "name",
    [
        "CreateML",
        "coco1.0",
        "cvat1.1",
        "labelImg",
        "labelme",
        "labelme3.0",
        "via/via_region_data.csv",
        "via/via_region_data.json",
        "voc1.1",
        "yolo",
        "yolo1.1",
    ],
)
def test_files_of_real_tools_put_the_strawberries_in_the_same_places(name):
    def strawberries(name):
        photos = load_dataset(SHARED / "formats/four-photos" / name).photos
        return next(photo.boxes.xyxy for photo in photos if photo.path.stem == "strawberry")

    overlaps = geometry.iou(strawberries(name)[:, None], strawberries("labelImg")).max(axis=1)
    assert len(overlaps) > 10 and np.median(overlaps) > 0.6


@needs_shared
@pytest.mark.parametrize(
    ("name", "boxes"), [("data", [2, 2]), ("data_obb", [23, 1, 1]), ("data_polygons", [1])]
)
def test_real_label_studio_files(name, boxes):
    data = load_dataset(
        SHARED / f"formats/label-studio/test_export_yolo/{name}.json", need_photos=False
    )
    assert [len(photo.boxes) for photo in data.photos] == boxes


@pytest.mark.parametrize("name", ["voc", "yolo", "coco.json", "labels.csv"])
def test_the_labelling_kit_s_examples_agree(tmp_path, name):
    shutil.copytree(REPOSITORY / "annotations/examples", tmp_path, dirs_exist_ok=True)
    photo(tmp_path / "leaf.jpg", (256, 256))
    expected = [("early blight", 64, 96, 112, 136), ("bacterial spot", 160, 48, 176, 64)]
    assert content(load_dataset(tmp_path / name)) == {"leaf.jpg": expected}
