import json
import shutil

import numpy as np
import pytest
from lxml import html
from PIL import Image

import detect
from detect.data.duplicates import training_copies
from tests.inference.fakes import ColourDetector, spotted_leaf
from tests.support import (
    SHARED,
    lesion,
    lesion_in_process,
    needs_posix,
    needs_shared,
    photo,
    voc,
    write,
)


def test_every_problem_is_listed_at_once_and_fails_ci(tmp_path):
    for name in ("train/a", "train/b", "train/c", "train/cut", "test/d"):
        photo(tmp_path / f"{name}.jpg", (400, 320))
        voc(tmp_path / f"{name}.xml", size=None)
    assert lesion_in_process("check", tmp_path).returncode == 0

    voc(
        tmp_path / "train/a.xml",
        [("spot", 1, 1, 50, 50), ("rust", 1, 1, 50, 51), ("spot", 5, 5, 5, 5)],
        size=None,
    )
    assert [
        lesion_in_process("check", tmp_path, *more).returncode for more in ([], ["--strict"])
    ] == [0, 1]

    write(tmp_path / "train/b.xml", "<annotation>"), voc(tmp_path / "train/gone.xml")
    write(tmp_path / "train/cut.jpg", (tmp_path / "train/cut.jpg").read_bytes()[:2000])
    Image.open(tmp_path / "train/c.jpg").transpose(Image.Transpose.TRANSVERSE).save(
        tmp_path / "test/d.jpg", quality=40
    )
    result = lesion_in_process("check", tmp_path, "--json")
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
    assert detect.evaluate(tmp_path, model).training_copies == 1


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


def test_boxes_mostly_off_the_photo_are_named_and_like_problems_grouped(tmp_path):
    for number in range(30):
        photo(tmp_path / f"leaf {number}.jpg")
        voc(tmp_path / f"leaf {number}.xml", [("spot", 96, 1, 196, 9), ("spot", -1, 1, 9, 9)])
    (problem,) = detect.check(tmp_path).problems
    assert problem.message.startswith("30 like these") and problem.message.count("\n") == 4
    assert "leaf 0.xml, line 2: the box lies mostly off the photo (96%)" in problem.cases[0]
    assert len(problem.cases) == 30


def test_roboflows_variants_are_copies_only_across_splits(tmp_path):
    names = ["train/1", "train/1", "train/2", "valid/2", "valid/3"]
    for number, name in enumerate(names):
        voc(photo(tmp_path / f"{name}_jpg.rf.{number:032}.jpg").with_suffix(".xml"))
    shutil.copy(next(tmp_path.glob("train/1*.jpg")), write(tmp_path / "test/4.jpg", ""))
    voc(tmp_path / "test/4.xml")
    data = detect.load_dataset(tmp_path)
    assert training_copies(data) == {f"valid/2_jpg.rf.{3:032}.jpg", "test/4.jpg"}
    assert training_copies(data, among=data.split("test"), trained_on=[]) == set()
    problems = detect.check(data).problems
    assert [problem.severity for problem in problems] == ["error", "error"]
    assert f"train/2_jpg.rf.{2:032}.jpg (train)" in problems[1].message


def test_organs_make_no_photo_diseased(tmp_path):
    photo(tmp_path / "a.jpg"), photo(tmp_path / "b.jpg")
    voc(tmp_path / "a.xml", [("Leaf", 1, 1, 50, 50), ("stem", 60, 1, 70, 50)])
    voc(tmp_path / "b.xml", [("Leaf", 1, 1, 50, 50), ("blight", 1, 1, 50, 50)])
    result = detect.check(detect.load_dataset(tmp_path, organs=["stem"]))
    assert (result.healthy, result.problems) == ({"unsplit": 1}, ())


def test_a_users_detector_shows_a_class_list_swapped_in_one_split(tmp_path):
    classes = ["rust", "<b>spot"]
    for number in range(33):
        split, x = ("test" if number < 3 else "train"), 60 + 3 * number
        pixels = spotted_leaf(spots=[("rust", x, 100, 20), ("<b>spot", 220, 90, 10)])
        Image.fromarray(pixels).save(write(tmp_path / f"in/{split}/{number}.png", ""))
        first, second = classes[::-1] if split == "test" else classes
        rows = [f"{x - 20},80,{x + 21},121,{first}", f"210,80,231,101,{second}"]
        write(
            tmp_path / f"in/{split}/{number}.csv", "\n".join(f"{number}.png,{row}" for row in rows)
        )
    result = detect.check(tmp_path / "in", ColourDetector(), out=tmp_path / "out")
    swaps = [problem for problem in result.problems if "swapped" in problem.message]
    assert [problem.severity for problem in swaps] == ["error", "error"]
    assert "in test: the model takes 3 of the 3 'rust' boxes" in swaps[1].message
    assert {suspect.kind for suspect in result.suspects} == {"mislabelled"}
    page = html.parse(tmp_path / "out/check.html")
    for name in classes:
        sheet = page.xpath(
            "//h3[.=$name]/following::h4[.='test'][1]/following::div[1]//figcaption", name=name
        )
        assert {caption.text_content() for caption in sheet} == {f"test/{n}.png" for n in range(3)}
    assert len(page.xpath("//div[@class='bars'][.//svg/rect[@height='100.0%']]")) == 3


def test_an_edited_page_is_not_replaced(tmp_path):
    voc(photo(tmp_path / "in/a.jpg").with_suffix(".xml"))
    detect.check(tmp_path / "in", out=tmp_path / "out")
    detect.check(tmp_path / "in", out=tmp_path / "out")
    page = write(tmp_path / "out/check.html", "my notes")
    with pytest.raises(detect.LesionError, match="check.html"):
        detect.check(tmp_path / "in", out=tmp_path / "out")
    assert page.read_text() == "my notes"
