import json
import shutil

import numpy as np
import pytest
from PIL import Image

import detect
from tests.support import SHARED, lesion, needs_posix, needs_shared, photo, voc, write


def test_every_problem_is_listed_at_once_and_fails_ci(tmp_path):
    for name in ("train/a", "train/b", "train/c", "train/cut", "test/d"):
        photo(tmp_path / f"{name}.jpg", (400, 320))
        voc(tmp_path / f"{name}.xml", size=None)
    assert lesion("check", tmp_path).returncode == 0

    voc(
        tmp_path / "train/a.xml",
        [("spot", 1, 1, 50, 50), ("rust", 1, 1, 50, 51), ("spot", 5, 5, 5, 5)],
        size=None,
    )
    assert [lesion("check", tmp_path, *more).returncode for more in ([], ["--strict"])] == [0, 1]

    write(tmp_path / "train/b.xml", "<annotation>"), voc(tmp_path / "train/gone.xml")
    write(tmp_path / "train/cut.jpg", (tmp_path / "train/cut.jpg").read_bytes()[:2000])
    Image.open(tmp_path / "train/c.jpg").transpose(Image.Transpose.TRANSVERSE).save(
        tmp_path / "test/d.jpg", quality=40
    )
    result = lesion("check", tmp_path, "--json")
    report = json.loads(result.stdout)
    assert (result.returncode, report["ok"], report["photos"]) == (
        1,
        False,
        {"train": 2, "test": 1},
    )
    assert report["duplicates"] == [["test/d.jpg", "train/c.jpg"]]
    expected = {
        "error": ["b.xml: broken XML", "gone.xml", "cut.jpg", "different splits"],
        "warning": [
            "a.xml, line 4",
            "without labels",
            "two boxes",
            "'rust' (1 photo) is absent from test",
        ],
    }
    for severity, fragments in expected.items():
        messages = [
            problem["message"] for problem in report["problems"] if problem["severity"] == severity
        ]
        assert all(
            fragment in message for fragment, message in zip(fragments, messages, strict=True)
        )


def test_labels_without_any_photo_are_reported_not_a_crash(tmp_path):
    voc(tmp_path / "in/a.xml")
    result = lesion("check", tmp_path / "in", "--out", tmp_path / "out")
    assert result.returncode == 1 and "a.jpg" in result.stdout and not result.stderr


@needs_posix
def test_the_page_is_self_contained_and_keeps_names_as_text(tmp_path):
    photo(tmp_path / 'in/"><i>.jpg')
    write(tmp_path / "in/l.csv", '"""><i>.jpg",1,1,9,9,<script>alert(1)</script>')
    detect.check(tmp_path / "in", out=tmp_path / "out")
    page = (tmp_path / "out/check.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page and "<script" not in page and '"><i>' not in page
    assert page.count(' src="') == page.count(' src="data:image/jpeg') == 1


def test_a_model_ranks_missed_and_mislabelled_boxes(leaves, model, tmp_path):
    labels = shutil.copytree(leaves / "test", tmp_path / "in") / "labels.csv"
    rows = labels.read_text().splitlines()
    missed, mislabelled = [number for number, row in enumerate(rows) if "blight" in row][1:3]
    expected = {
        ("missed", rows[missed].split(",")[0]),
        ("mislabelled", rows[mislabelled].split(",")[0]),
    }
    rows[missed], rows[mislabelled] = (
        rows[missed].split(",")[0] + ",,,,,",
        rows[mislabelled].replace("blight", "rust"),
    )
    write(labels, "\n".join(rows))
    suspects = detect.check(labels, model, out=tmp_path / "out").suspects
    assert {(item.kind, item.photo) for item in suspects[:2]} == expected


def test_evaluate_knows_turned_copies_of_training_photos(leaves, model, tmp_path):
    Image.open(leaves / "train/synthetic-leaf-000.jpg").rotate(90).save(tmp_path / "a.png")
    shutil.copy(leaves / "test/synthetic-leaf-000.jpg", tmp_path / "b.jpg")
    voc(tmp_path / "a.xml", size=None), voc(tmp_path / "b.xml", size=None)
    assert "trained on 1 of these 2" in detect.evaluate(tmp_path, model).notes[0]


@needs_shared
@pytest.mark.parametrize("name", ["tomato-lesions", "coffee-lesions", "field-diseases"])
def test_planted_copies_are_found_and_nothing_else(tmp_path, name):
    data, rng = detect.load_dataset(SHARED / "data" / name), np.random.default_rng(0)
    train, planted = data.split("train").photos, {}
    for row in rng.choice(len(train), len(train) // 20, replace=False):
        image = Image.open(train[row].path).transpose(int(rng.integers(7)))
        image = image.resize(
            tuple(round(side * rng.choice([0.5, 0.8, 1, 1.3])) for side in image.size)
        )
        image.save(path := tmp_path / f"{row}.jpg", quality=int(rng.integers(30, 90)))
        planted[train[row].name] = detect.Photo(path.name, path, image.size, detect.Boxes(), "test")
    groups = detect.check(data.with_photos([*data.photos, *planted.values()])).duplicates
    assert set(groups) == {(original, copy.name) for original, copy in planted.items()}
