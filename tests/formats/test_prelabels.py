"""From `predict --labels`, through a review, to a dataset."""

import json
import os
import shutil
import sys

import numpy as np
import pytest
from PIL import Image

import detect
from detect.formats import prelabels
from detect.formats.voc import EDITS_MARK
from tests.inference.fakes import ColourDetector, spotted_leaf
from tests.support import content, lesion_in_process, photo, voc, write

NAMES = ["a.png", "plot 2/a.png", "plot 2/b.png"]


@pytest.fixture
def field(tmp_path):
    for number, name in enumerate(NAMES):
        pixels = spotted_leaf(spots=[("rust", 100 + 20 * number, 100, 25)])
        Image.fromarray(pixels).save(write(tmp_path / "photos" / name, ""))
    return tmp_path


def predict(field, format, out="out"):
    detect.predict(ColourDetector(), field / "photos", field / out, labels=format)
    return field / out / "labels"


def review_the_first(labels, format):
    """As a user would: save its file again, or change one of its boxes in a shared file."""
    if format == "masks":
        Image.open(labels / "masks/a.png").copy().save(labels / "masks/a.png", compress_level=1)
    elif format == "coco":
        document = json.loads((labels / "annotations.json").read_text())
        document["annotations"][0]["bbox"][2] -= 1
        write(labels / "annotations.json", json.dumps(document))
    else:
        name, before, after = {
            "csv": ("labels.csv", "rust,75", "rust,74"),
            "voc": ("a.xml", "<xmin>75", "<xmin>74"),
            "yolo": ("a.txt", "0000 ", " "),
            "labelme": ("a.json", ", ", ",\n"),
        }[format]
        write(labels / name, (labels / name).read_text().replace(before, after, 1))


@pytest.mark.parametrize("format", prelabels.FORMATS)
def test_only_reviewed_prelabels_count_and_they_lead_to_the_photos(field, format):
    labels, originals = predict(field, format), [field / "photos" / name for name in NAMES]
    for data in (labels, field, labels.parent):
        with pytest.raises(detect.LesionError, match="3 photos with a model's labels.*unreviewed"):
            detect.load_dataset(data, unlabelled_healthy=True)
        taken = detect.load_dataset(data, unreviewed=True)
        assert [item.path for item in taken.photos] == originals
        assert taken.has_outlines == (format != "csv")
    review_the_first(labels, format)
    for data in (labels, field, labels.parent):
        reviewed = detect.load_dataset(data)
        assert [item.path for item in reviewed.photos] == originals[:1]
        assert (list(reviewed.unreviewed), reviewed.unlabelled) == (originals[1:], ())
        assert sorted(reviewed.photos[0].boxes.labels) == ["leaf", "rust"]


@pytest.mark.parametrize("format", ["voc", "yolo", "labelme", "masks"])
def test_a_second_run_keeps_what_was_reviewed(field, format):
    review_the_first(labels := predict(field, format), format)
    before = content(detect.load_dataset(labels))
    predict(field, format)
    assert content(detect.load_dataset(labels)) == before and list(before) == ["a.png"]


@pytest.mark.parametrize("format", prelabels.FORMATS)
def test_convert_keeps_the_mark(field, format):
    data = detect.load_dataset(predict(field, "voc"), unreviewed=True)
    (field / "copy").mkdir()
    detect.convert(data, field / "copy", format)
    assert len(detect.load_dataset(field / "copy", strict=False).unreviewed) == 3


def test_prelabels_are_known_after_a_move_and_beside_their_photos(field, tmp_path_factory):
    predict(field, "yolo", out="photos/out")
    moved = shutil.move(field / "photos", tmp_path_factory.mktemp("moved") / "photos")
    review_the_first(moved / "out/labels", "yolo")
    assert [item.path for item in detect.load_dataset(moved / "out/labels").photos] == [
        moved / "a.png"
    ]
    shutil.copytree(moved / "out/labels", moved, dirs_exist_ok=True)
    shutil.rmtree(moved / "out")
    assert len(detect.load_dataset(moved).unreviewed) == 2


def test_reviewed_prelabels_join_the_users_labels_of_another_format(field):
    voc(field / "photos/plot 2/b.xml", size=None, filename="b.png")
    review_the_first(predict(field, "yolo"), "yolo")
    data = detect.load_dataset(field)
    assert sorted(content(data)) == ["photos/a.png", "photos/plot 2/b.png"]
    assert len(data.unreviewed) == 1


def test_our_detections_and_pictures_are_no_truth(field):
    detect.predict(ColourDetector(), field / "photos", field / "out", masks=True)
    with pytest.raises(detect.LesionError, match="no labels found"):
        detect.load_dataset(field / "out")
    table = detect.load_dataset(field / "out/detections.csv", strict=False)
    assert table.unreviewed and not table.photos
    shutil.copy(field / "out/a.png", write(field / "kept/drawn/a.png", "").parent)
    voc(field / "kept/drawn/a.xml", size=None, filename="a.png")
    with pytest.raises(detect.LesionError, match="was not found"):
        detect.load_dataset(field / "kept/drawn")


def test_the_command_line_asks_for_unreviewed_labels(field):
    labels = predict(field, "yolo")
    refused = lesion_in_process("convert", labels, field / "a.csv", "--to", "csv")
    assert refused.returncode == 1 and "--unreviewed" in refused.stderr
    options = ["--to", "csv", "--unreviewed", "--organ", "rust"]
    assert "3 healthy" in lesion_in_process("convert", labels, field / "a.csv", *options).stdout


@pytest.mark.skipif(sys.platform != "linux", reason="needs a name that isn't Unicode")
@pytest.mark.parametrize("format", prelabels.FORMATS)
def test_a_latin_1_name(field, format):
    odd = (field / "photos/a.png").rename(field / "photos" / os.fsdecode(b"br\xfbl\xe9.png"))
    data = detect.load_dataset(predict(field, format), unreviewed=True)
    assert odd in [item.path for item in data.photos] and len(data) == 3


def test_the_annotators_edits_lie_over_labels_of_another_format(tmp_path):
    for name in "abcd":
        photo(tmp_path / f"images/{name}.jpg")
    write(tmp_path / "train.csv", "a.jpg,1,1,9,9,rust\nb.jpg,1,1,9,9,rust\nc.jpg,1,1,9,9,rust")
    write(tmp_path / "images" / EDITS_MARK, "")
    voc(tmp_path / "images/a.xml"), voc(tmp_path / "images/d.xml")
    voc(tmp_path / "images/.b.xml.removed")
    for data in map(detect.load_dataset, (tmp_path, tmp_path / "train.csv")):
        assert {item.name: (item.split, *item.classes) for item in data.photos} == {
            "images/a.jpg": ("train", "spot"),
            "images/c.jpg": ("train", "rust"),
            "images/d.jpg": (None, "spot"),
        }
        assert data.unlabelled == (tmp_path / "images/b.jpg",)
        assert np.array_equal(data.photos[0].boxes.xyxy, [[10, 20, 30, 40]])
