"""Outlines through every reader and writer."""

import base64
import io
import json

import numpy as np
import pytest
from lxml import etree
from PIL import Image, ImageOps
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

import detect
from detect.core.outline import Outline
from tests.support import content, photo, write

WHOLE = (0, 0, 100, 80)
POINTS = [(10, 20), (50, 20), (10, 60)]
FLAT = [value for point in POINTS for value in point]
TRIANGLE = Outline([POINTS]).mask(WHOLE)


def coco(segmentation, size=(100, 80), **fields):
    return json.dumps(
        {
            "images": [{"id": 1, "file_name": "a.jpg", "width": size[0], "height": size[1]}],
            "categories": [{"id": 1, "name": "spot"}],
            "annotations": [
                {"image_id": 1, "category_id": 1, "segmentation": segmentation, **fields}
            ],
        }
    )


def labelme(*shapes, **fields):
    size = {"imageWidth": 100, "imageHeight": 80}
    return json.dumps({"shapes": shapes, "imagePath": "a.jpg", **size, **fields})


def label_studio(**value):
    result = {"original_width": 100, "original_height": 80, "value": value}
    return json.dumps([{"data": {"image": "a.jpg"}, "annotations": [{"result": [result]}]}])


def cvat(shape):
    return f'<annotations><image name="a.jpg" width="100" height="80">{shape}</image></annotations>'


def runs(pixels):
    changes = np.flatnonzero(np.diff(pixels.ravel(), prepend=False, append=not pixels.flat[-1]))
    return np.diff(changes, prepend=0).tolist()


def brush(pixels):
    """Label Studio's encoding: a header, and for each run its length in 16 bits and its value."""
    bits = f"{pixels.size * 4:032b}{7:05b}" + "1111" * 4
    for position, length in enumerate(runs(pixels)):
        bits += f"100{4 * length - 1:016b}{position % 2 * 255:08b}"
    return [int(bits[start : start + 8].ljust(8, "0"), 2) for start in range(0, len(bits), 8)]


def png_text(pixels):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "PNG")
    return base64.b64encode(buffer.getvalue()).decode()


def compressed(pixels):
    counts = coco_mask.encode(np.asfortranarray(pixels, np.uint8))["counts"].decode()
    return {"size": pixels.shape, "counts": counts}


VIA_REGION = {
    "shape_attributes": {"all_points_x": FLAT[::2], "all_points_y": FLAT[1::2]},
    "region_attributes": {"class": "spot"},
}
XML_POINTS = "".join(f"<pt><x>{x}</x><y>{y}</y></pt>" for x, y in POINTS)
ROBOFLOW_POINTS = "".join(f"<x{n}>{x}</x{n}><y{n}>{y}</y{n}>" for n, (x, y) in enumerate(POINTS))
CVAT_RUNS = ", ".join(map(str, runs(TRIANGLE[20:60, 10:50])))
FILES = {
    "yolo.txt": "0 0.1 0.25 0.5 0.25 0.1 0.75",
    "coco.json": coco([FLAT], bbox=[10, 20, 40, 40]),
    "coco-halved.json": coco([[value / 2 for value in FLAT]], (50, 40)),
    "coco-overlapping.json": coco([FLAT, [12, 22, 20, 22, 12, 30]]),
    "coco-runs.json": coco({"size": [80, 100], "counts": runs(TRIANGLE.T)}),
    "coco-compressed.json": coco(compressed(TRIANGLE)),
    "labelme.json": labelme({"label": "spot", "points": POINTS}),
    "labelme-mask.json": labelme(
        {
            "label": "spot",
            "shape_type": "mask",
            "points": [(10, 20), (49, 59)],
            "mask": png_text(TRIANGLE[20:60, 10:50]),
        }
    ),
    "labelme.xml": "<annotation><imagesize/><object><name>spot</name>"
    f"<polygon>{XML_POINTS}</polygon></object></annotation>",
    "roboflow.xml": "<annotation><object><name>spot</name>"
    f"<polygon>{ROBOFLOW_POINTS}</polygon></object></annotation>",
    "cvat.xml": cvat('<polygon label="spot" points="10,20;50,20;10,60"/>'),
    "cvat-mask.xml": cvat(
        f'<mask label="spot" rle="{CVAT_RUNS}" left="10" top="20" width="40" height="40"/>'
    ),
    "via.json": json.dumps({"a": {"filename": "a.jpg", "regions": [VIA_REGION]}}),
    "studio.json": label_studio(points=[(10, 25), (50, 25), (10, 75)], polygonlabels=["spot"]),
    "studio-brush.json": label_studio(rle=brush(TRIANGLE), brushlabels=["spot"]),
}


@pytest.mark.parametrize("name", FILES)
def test_every_reader_keeps_the_outline(tmp_path, name):
    photo(tmp_path / "a.jpg"), write(tmp_path / "classes.txt", "spot")
    write(tmp_path / f"a.{name.rpartition('.')[2]}", FILES[name])
    boxes = detect.load_dataset(tmp_path).photos[0].boxes
    assert boxes.labels.tolist() == ["spot"]
    assert boxes.xyxy[0] == pytest.approx([10, 20, 50, 60], abs=1)
    assert (boxes.outlines[0].mask(WHOLE) == TRIANGLE).all()


def test_a_rectangle_stored_as_a_polygon_is_a_box(tmp_path):
    photo(tmp_path / "a.jpg"), write(tmp_path / "classes.txt", "spot")
    write(tmp_path / "a.txt", "0 .1 .25 .5 .25 .5 .75 .1 .75 .1 .25\n0 .1 .1 .5 .1 .5 .5 .1 .5001")
    data = detect.load_dataset(tmp_path)
    assert not data.has_outlines and content(data)["a.jpg"][0] == ("spot", 10, 20, 50, 60)


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_an_outline_is_turned_upright_with_its_box(tmp_path, orientation):
    photo(tmp_path / "a.jpg", orientation=orientation)
    write(tmp_path / "a.json", FILES["labelme-mask.json"])
    drawn = Image.fromarray(TRIANGLE)
    drawn.getexif()[0x0112] = orientation
    upright = ImageOps.exif_transpose(drawn)
    boxes = detect.load_dataset(tmp_path).photos[0].boxes
    assert (boxes.outlines[0].mask((0, 0, 80, 100)) == np.asarray(upright)).all()
    assert tuple(boxes.xyxy[0]) == upright.getbbox()


@pytest.fixture
def outlined(tmp_path):
    """A leaf under four lesions: a ring, one in two parts, and two squares that touch."""
    masks = np.zeros((5, 80, 100), bool)
    masks[0, 2:78, 2:98], masks[0, 2:9, 2:9] = True, False
    masks[1, 10:30, 10:30], masks[1, 15:25, 15:25] = True, False
    masks[2, 40:50, 10:20] = masks[2, 55:62, 33:41] = True
    masks[3, 10:16, 60:66] = masks[4, 10:16, 66:72] = True
    outlines = [Outline.from_mask(pixels) for pixels in masks]
    labels = ["leaf", "rust", "scab: late", "rust", "rust"]
    boxes = detect.Boxes([outline.bounds for outline in outlines], labels, outlines=outlines)
    photos = tuple(
        detect.Photo(name, photo(tmp_path / "in" / name), (100, 80), drawn, split)
        for name, drawn, split in [
            ("plot 1/day 2/a.jpg", boxes, "train"),
            ("plot 2/day 2/a.jpg", boxes[:1], "train"),
            ("a.jpg", detect.Boxes(), "val"),
        ]
    )
    return detect.Dataset(tmp_path / "in", ("leaf", "rust", "scab: late"), photos, format="csv")


def instances(dataset):
    """By the photo's bytes: each instance's class and pixels."""
    return {
        item.path.read_bytes(): sorted(
            (label, outline.mask(WHOLE).tobytes())
            for label, outline in zip(item.boxes.labels, item.boxes.outlines, strict=True)
        )
        for item in dataset.photos
    }


@pytest.mark.parametrize("format", ["voc", "yolo", "coco", "labelme", "masks"])
def test_outlines_survive_convert(outlined, tmp_path, format):
    assert not detect.convert(outlined, tmp_path / "out", format).notes
    back = detect.load_dataset(tmp_path / "out")
    assert (back.format, back.notes, back.summary()) == (format, (), outlined.summary())
    assert instances(back) == instances(outlined)


def test_split_keeps_outlines_that_a_table_could_not(outlined, tmp_path):
    detect.split(outlined, tmp_path / "out")
    assert instances(detect.load_dataset(tmp_path / "out")) == instances(outlined)
    assert "outline of 6 boxes" in detect.convert(outlined, tmp_path / "a.csv", "csv").notes[0]


def test_pycocotools_fills_our_polygons_as_we_do(outlined, tmp_path):
    detect.convert(outlined, tmp_path / "a.json", "coco")
    written = COCO(tmp_path / "a.json")
    for record, outline in zip(
        written.imgToAnns[1], outlined.photos[0].boxes.outlines, strict=True
    ):
        assert (written.annToMask(record) == outline.mask(WHOLE)).all()
        assert record["area"] == outline.mask(WHOLE).sum()


def test_voc_outlines_outlast_a_tool_that_keeps_only_boxes(outlined, tmp_path):
    detect.convert(outlined, tmp_path / "out", "voc")
    xml = tmp_path / "out/train/plot 1/day 2/a.xml"
    root = etree.parse(xml).getroot()
    leaf, ring, parts, first_square, second_square = root.findall("object")
    root[:] = [second_square, parts, ring, leaf]
    second_square.find("bndbox/ymin").text = "9"
    second_square.find("name").text = "mould"
    parts.find("bndbox/xmax").text = "90"
    xml.write_bytes(etree.tostring(root))
    before = outlined.photos[0].boxes.outlines
    after = detect.load_dataset(tmp_path / "out").photos[0].boxes.outlines
    assert after[1] is None
    for row, earlier in ((0, 4), (2, 1), (3, 0)):
        assert (after[row].mask(WHOLE) == before[earlier].mask(WHOLE)).all()
