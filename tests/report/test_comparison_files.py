import csv
import shutil
from xml.etree import ElementTree

import pytest

import detect
from detect import Boxes, Detections
from detect.formats.sheet import read_frame_of_ours
from detect.report.comparison_figures import by_strength
from tests.support import dataset_of, lesion_in_process, needs_posix, photo, write

NAMES = ["<script>alert(1)</script>", "=1+1", "$x_{$"]


@needs_posix
def test_names_stay_text_in_the_page_the_tables_and_our_reader(tmp_path, new_page):
    for name in ("<img src=x onerror=alert(2)>.jpg", "=2+2.jpg"):
        photo(tmp_path / "data" / name)
    rows = [
        f"{file.name},{name},10,10,40,40"
        for file in (tmp_path / "data").iterdir()
        for name in NAMES
    ]
    write(tmp_path / "data/labels.csv", "\n".join(["filename,class,xmin,ymin,xmax,ymax", *rows]))
    for model, count in (("=3+3", 1), ("<b>other", 4)):
        write(
            tmp_path / f"{model}.csv",
            "\n".join(
                [
                    "filename,class,xmin,ymin,xmax,ymax,score",
                    *(f"{row},0.9" for row in rows[:count]),
                ]
            ),
        )
    result = lesion_in_process(
        "compare", "data", "=3+3.csv", "<b>other.csv", "--out", "out", cwd=tmp_path
    )
    assert result.returncode == 0, result.stderr

    page = new_page((tmp_path / "out/report.html").as_uri(), viewport={"width": 375, "height": 700})
    assert all(
        name in page.text_content("body")
        for name in [*NAMES, "<b>other", "<img src=x onerror=alert(2)>.jpg"]
    )
    assert page.locator("script").count() == 0
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    for path in (tmp_path / "out").glob("*.csv"):
        assert not any(
            cell.startswith("=")
            for row in csv.reader(path.read_text().splitlines())
            for cell in row
        )
    table = read_frame_of_ours(tmp_path / "out/per_class.csv", ("model", "name"))
    assert (set(table["name"]), set(table["model"])) == (set(NAMES), {"=3+3", "<b>other"})
    assert {path.suffix for path in (tmp_path / "out/figures").glob("intervals.*")} == {
        ".pdf",
        ".png",
        ".svg",
    }


def test_every_number_leads_to_its_photos_on_screen_and_all_models_print(tmp_path, new_page):
    long_name = "Tomato yellow leaf curl virus, on the older leaves of the plant"
    truth = {"hit": long_name, "confused": long_name, "missed": "rust", "loose": "rust"}
    rows = [
        f"{name}.jpg,10,10,40,40,{label}".replace(long_name, f'"{long_name}"')
        for name, label in truth.items()
    ]
    for name in truth:
        photo(tmp_path / f"data/{name}.jpg")
    write(tmp_path / "data/labels.csv", "\n".join(["filename,xmin,ymin,xmax,ymax,class", *rows]))
    found = {
        "hit.jpg": Detections([[10, 10, 40, 40]], [long_name], [0.9]),
        "confused.jpg": Detections([[10, 10, 40, 40]], ["rust"], [0.9]),
        "loose.jpg": Detections([[10, 10, 40, 30]], ["rust"], [0.9]),
    }
    out = tmp_path / "out"
    comparison = detect.compare(
        tmp_path / "data", {"first": found, "second": {}}, out, iou=0.75, min_score=0.5
    )

    matches = read_frame_of_ours(out / "matches.csv", ["model", "filename"]).query(
        "model == 'first'"
    )
    assert sorted(zip(matches["filename"], matches["outcome"], strict=True)) == [
        ("confused.jpg", "class"),
        ("hit.jpg", "match"),
        ("loose.jpg", "explained"),
        ("loose.jpg", "location"),
        ("missed.jpg", "missed"),
    ]
    assert matches.query("outcome == 'location'")["iou"].item() == pytest.approx(2 / 3, abs=1e-4)
    assert len(matches) == comparison.entries[0].scores.confusion.sum()
    legend = ElementTree.parse(out / "figures/curves-1.svg").getroot().itertext()
    assert long_name in " ".join(" ".join(legend).split())

    page = new_page((out / "report.html").as_uri(), viewport={"width": 375, "height": 700})
    text = page.inner_text("body")
    assert "Errors by kind, at IoU 0.75" in text and "AP small\n4 boxes" in text
    numbers = {row.name: label for label, row in enumerate(comparison.entries[0].scores.classes)}
    for anchor, names in {
        "location": ["loose.jpg"],
        f"cell-{numbers[long_name]}-{numbers['rust']}": ["confused.jpg"],
        f"class-{numbers[long_name]}": ["confused.jpg", "hit.jpg"],
    }.items():
        page.click(f"a[href='#m1-{anchor}']")
        links = page.locator(".list:visible figcaption a")
        assert links.all_inner_texts() == names
        assert links.first.evaluate("link => link.href") == (tmp_path / "data" / names[0]).as_uri()
        page.click(".list:visible header a")
        assert page.locator(".list:visible").count() == 0
    page.emulate_media(media="print")
    assert page.locator("table.confusion:visible").count() == 2


def test_the_page_doesn_t_grow_with_the_photos(tmp_path):
    data = dataset_of(*[Boxes([[0, 0, 9, 9]], ["rust"])] * 5000)
    detect.evaluate(data, detections={}, out=tmp_path)
    assert (tmp_path / "report.html").stat().st_size < 200_000
    assert len((tmp_path / "matches.csv").read_text().splitlines()) == 5001


def test_the_undistorted_photo_stands_in_order_of_strength():
    assert [step.label for step in by_strength("scale")] == ["×0.5", "×0.75", "", "×1.5"]
    assert by_strength("blur")[0].kind == "none"


def test_a_model_and_its_detections_tie_and_distortions_cost(leaves, run, tmp_path):
    found = detect.predict(run, leaves / "test", tmp_path / "found", min_score=0, draw=False).csv
    comparison = detect.compare(
        leaves, {"file": found, "model": run}, tmp_path / "out", robustness=True
    )
    assert comparison.differences[0].interval == pytest.approx((0, 0, 0), abs=0.01)
    file, model = comparison.entries
    assert file.resources.latency_ms is None and not file.robustness
    assert model.robustness["none", ""] == pytest.approx(model.scores.ap50)
    assert (
        model.robustness["blur", "σ 2.5 px"]
        < model.scores.ap50
        < model.robustness["rotation", "90°"] + 0.2
    )
    assert "colour shift" in (tmp_path / "out/robustness.csv").read_text()


def test_evaluate_writes_the_report_of_a_classifier(class_folders, classifier, tmp_path):
    data = shutil.copytree(class_folders / "test", tmp_path / "data")
    photo(data / "mosaic/1.jpg")
    result = lesion_in_process(
        "evaluate", data, "--model", classifier.path, "--out", tmp_path / "out", "--robustness"
    )
    assert result.returncode == 0 and "'mosaic', a class that the model lacks" in result.stdout
    assert "Labelled mosaic; taken for" in (tmp_path / "out/report.html").read_text()
    assert "true_positive_rate" in (tmp_path / "out/curves.csv").read_text()


def test_models_of_the_wrong_kind_are_refused(leaves, class_folders, model, classifier):
    with pytest.raises(detect.LesionError, match="a folder for each class"):
        detect.compare(leaves, [model, classifier])
    with pytest.raises(detect.LesionError, match="needs boxes"):
        detect.evaluate(class_folders, model)


def test_a_report_on_healthy_photos_alone_has_no_ap(leaves, model, tmp_path):
    data = detect.load_dataset(leaves)
    healthy = data.with_photos(photo for photo in data.photos if not photo.boxes)
    assert detect.evaluate(healthy, model, out=tmp_path).to_dict()["ap"] is None
    assert read_frame_of_ours(tmp_path / "comparison.csv", ["model"])["ap50_low"].isna().all()
