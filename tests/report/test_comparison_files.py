import csv
import shutil

import pytest

import detect
from detect.formats.sheet import read_frame_of_ours
from tests.support import lesion, needs_posix, photo, write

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
    result = lesion("compare", "data", "=3+3.csv", "<b>other.csv", "--out", "out", cwd=tmp_path)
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
    result = lesion(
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
