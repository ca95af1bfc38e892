import shutil
from datetime import date

import numpy as np
import pytest
from PIL import ExifTags, Image

import detect
from detect.formats.field_tables import read_plots, read_reference
from tests.support import SHARED, lesion, needs_shared, write


@pytest.fixture
def trial(leaves, tmp_path):
    """Two plots on two days, ten days apart. Plot B has one healthy leaf a day."""
    for plot, day, number in [
        ("A", 1, 0),
        ("A", 11, 1),
        ("B", 1, 2),
        ("B", 1, 7),
        ("B", 11, 3),
        ("B", 11, 15),
    ]:
        exif = Image.Exif()
        exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: f"2026:07:{day:02} 09:30:00"}
        exif[ExifTags.IFD.GPSInfo] = {1: "S", 2: (20.0, 30.0, 0.0), 3: "W", 4: (41.0, 15.0, 36.0)}
        (tmp_path / "photos" / plot).mkdir(parents=True, exist_ok=True)
        source = Image.open(leaves / f"test/synthetic-leaf-{number:03}.jpg")
        source.save(tmp_path / f"photos/{plot}/{number}.jpg", exif=exif, quality=98)
    return tmp_path / "photos"


def test_plots_get_incidence_severity_and_audpc_by_the_photos_own_dates(trial, model, tmp_path):
    result = detect.measure(
        model,
        trial,
        tmp_path / "out",
        plots=write(tmp_path / "p.csv", "Plot;Treatment\nA;=x\nB;control"),
    )
    photos = result.table().set_index("filename")
    assert photos.loc["A/0.jpg", ["taken", "latitude", "longitude"]].tolist() == [
        "2026-07-01 09:30:00",
        -20.5,
        -41.26,
    ]
    assert photos.loc["B/7.jpg", ["lesions", "percent_leaf_area"]].tolist() == [0, 0]
    assert len(result.table("lesions")) == result.lesions == photos["lesions"].sum() > 0
    plots = result.table("plots")
    assert (
        plots[["treatment", "incidence_percent"]].values.tolist()
        == [["=x", 100]] * 2 + [["control", 50]] * 2
    )
    percents = photos["percent_leaf_area"]
    expected = [
        10 * percents[["A/0.jpg", "A/1.jpg"]].mean(),
        10 * percents[["B/2.jpg", "B/3.jpg"]].mean() / 2,
    ]
    assert result.table("audpc")["audpc"].tolist() == pytest.approx(expected, abs=0.01)
    assert (tmp_path / "out/figures/progress.pdf").exists()


def test_no_picture_carries_the_position(trial, model, tmp_path):
    for verb in (detect.predict, detect.measure, detect.explain):
        verb(model, trial / "A", tmp_path / verb.__name__)
        pictures = list((tmp_path / verb.__name__).glob("*.jpg"))
        assert pictures and not any(Image.open(path).getexif() for path in pictures)


def test_each_rater_gets_a_concordance(trial, run, tmp_path):
    counts = (
        detect.measure(run, trial, tmp_path / "first", draw=False)
        .table()
        .set_index("filename")["lesions"]
    )
    rows = [
        f"{name},{rater},{count + more}"
        for name, count in counts.items()
        for rater, more in (("same", 0), ("high", 2))
    ]
    write(tmp_path / "raters.csv", "\n".join(["filename,rater,count", *rows]))
    result = lesion(
        "measure", run, trial, "--out", tmp_path / "out", "--reference", tmp_path / "raters.csv"
    )
    assert (
        "against same, 6 photos: concordance 1.000, bias +0.00" in result.stdout
        and "bias -2.00" in result.stdout
    )


def test_the_user_s_table_is_never_overwritten(trial, model, tmp_path):
    with pytest.raises(detect.LesionError, match="would be overwritten"):
        detect.measure(
            model, trial, tmp_path, plots=write(tmp_path / "plots.csv", "plot,treatment\nA,x")
        )


def test_a_second_run_replaces_its_own_tables_and_no_others(trial, model, tmp_path):
    groups = write(tmp_path / "leaves.csv", "filename,leaf\n")
    with pytest.raises(detect.LesionError, match="leaves.csv: would be overwritten"):
        detect.measure(model, trial, tmp_path, draw=False)
    assert groups.read_text() == "filename,leaf\n"
    groups.unlink()
    detect.measure(
        model,
        trial,
        tmp_path,
        draw=False,
        plots=write(tmp_path / "p.csv", "plot,treatment\nA,x\nB,y"),
    )
    assert (tmp_path / "audpc.csv").exists()
    write(tmp_path / "agreement.csv", "the user's")
    detect.measure(model, trial, tmp_path, draw=False)
    left = {path.name for path in tmp_path.rglob("[!.]*.*") if path.suffix != ".jpg"}
    assert left == {"photos.csv", "leaves.csv", "lesions.csv", "p.csv", "agreement.csv"}


@pytest.mark.parametrize(
    "dates",
    [
        "2026-04-03 2026-04-20",
        "03/04/2026 20/04/2026",
        "4/3/26 4/20/26",
        "03.04.2026 04.04.2026",
        "3-Apr-2026 4-Apr-26",
    ],
)
def test_dates_as_spreadsheets_write_them(dates, tmp_path):
    path = write(
        tmp_path / "p.csv", "file,plot,date\na.jpg,1,{}\nb.jpg,1,{}".format(*dates.split())
    )
    assert read_plots(path, ["x/a.jpg", "x/b.jpg"])["x/a.jpg"].date == date(2026, 4, 3)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a.jpg,1,03/04/2026", "day from the month"),
        ("a.jpg,1,3-Apr", "line 2: '3-Apr' is not a whole date"),
        ("a.jpg,1,\na.jpg,2,", "line 3: a.jpg is listed twice"),
        ("z.jpg,1,", "covers none"),
    ],
)
def test_an_unclear_table_of_plots_is_refused(rows, message, tmp_path):
    with pytest.raises(detect.LesionError, match=message):
        read_plots(write(tmp_path / "p.csv", f"file,plot,date\n{rows}"), ["a.jpg"])


def test_a_reference_from_a_spreadsheet(tmp_path):
    path = write(
        tmp_path / "r.csv",
        "Photo;Severity (%)\r\na\xa01.jpg;2,5 %\r\nb.jpg;NA\r\n".encode("utf-8-sig"),
    )
    assert read_reference(path, ["a 1.jpg", "b.jpg"]) == {
        ("percent_leaf_area", ""): {"a 1.jpg": 2.5}
    }


@needs_shared
def test_severity_agrees_with_the_masks_of_real_leaves(tmp_path):
    data = SHARED / "data/coffee-lesions"
    (tmp_path / "val").mkdir()
    for photo in detect.load_dataset(data).split("val").photos:
        shutil.copy(photo.path, tmp_path / "val")
    result = detect.measure(
        "coffee-lesions",
        tmp_path / "val",
        tmp_path / "out",
        reference=data / "severity.csv",
        draw=False,
    )
    assert (
        not result.without_percent and np.min([own.concordance for own in result.agreement]) > 0.9
    )
