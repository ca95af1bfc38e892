import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from detect import LesionError, load_dataset
from detect.formats.sheet import unguarded, write_sheet
from tests.support import content, photo, write

HEADER = "filename,width,height,class,xmin,ymin,xmax,ymax\n"
CLEAN = HEADER + "a.jpg,100,80,brûlure précoce,10.5,20,30,40\nb.jpg,100,80,,,,,\n"
EXPECTED = {"a.jpg": [("brûlure précoce", 10.5, 20, 30, 40)], "b.jpg": []}


@pytest.fixture
def folder(tmp_path):
    photo(tmp_path / "a.jpg"), photo(tmp_path / "b.jpg")
    return tmp_path


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace("10.5", "10,5"),
        CLEAN.replace("10.5", '"10,5"'),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "Trial 2026,,,\n\n" + CLEAN.replace("\n", "\n,,,,,,,\n"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN + HEADER,
        "Note,YMax,XMax,YMin,X Min,Class,File Name\n"
        "x,40,30,20,10.5,brûlure précoce,a.jpg\nx,,,,,,b.jpg",
        "a.jpg,10.5,20,30,40,brûlure précoce\nb.jpg,,,,,\n",
    ],
)
def test_a_spreadsheet_changes_nothing(folder, saved):
    assert content(load_dataset(write(folder / "labels.csv", saved))) == EXPECTED


@pytest.mark.parametrize(
    "header",
    ["", "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height\n"],
)
def test_makesense(folder, header):
    write(folder / "labels.csv", header + "spot,10,20,5,6,a.jpg,100,80\n")
    assert content(load_dataset(folder)) == {"a.jpg": [("spot", 10, 20, 15, 26)]}


def test_splits_come_from_file_names_and_other_tables_are_ignored(folder):
    write(folder / "train_labels.csv", HEADER + "a.jpg,100,80,spot,1,1,5,5")
    write(folder / "val_labels.csv", HEADER + "b.jpg,100,80,spot,1,1,5,5")
    write(folder / "all.csv", HEADER + "a.jpg,100,80,spot,1,1,5,5\nb.jpg,100,80,spot,1,1,5,5")
    write(folder / "severity.csv", "filename,split,lesions\na.jpg,test,3")
    write(
        folder / "detections.csv",
        "filename,class,score,xmin,ymin,xmax,ymax\na.jpg,other,0.5,1,1,9,9",
    )
    data = load_dataset(folder)
    assert [(photo.split, len(photo.boxes)) for photo in data.photos] == [("train", 1), ("val", 1)]


def test_spellings_join_and_odd_names_stay_text(folder):
    names = ["Early blight", "early blight", "Early blight ", "NA", "None", "007"]
    write(
        folder / "labels.csv",
        HEADER + "".join(f"a.jpg,100,80,{name},1,1,5,{5 + n}\n" for n, name in enumerate(names)),
    )
    data = load_dataset(folder)
    assert data.classes == ("007", "Early blight", "NA", "None")
    assert "read as one class" in data.notes[0]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a.jpg,100,80,spot,1,,5,5", "line 2: a number is missing"),
        ("a.jpg,100,80,,1,1,5,5", "line 2 has no class"),
        ("a.jpg,100,80,spot,1,nan,5,5", "line 2: 'nan'"),
        ('a.jpg,100,80,spot,1,1,"1,024",5', "thousands separator"),
        ("c.jpg,100,80,spot,1,1,5,5", "'c.jpg' was not found"),
    ],
)
def test_bad_rows_are_named(folder, row, message):
    with pytest.raises(LesionError, match=f"labels.csv.*{message}"):
        load_dataset(write(folder / "labels.csv", HEADER + row))


@given(st.text("=+-@'\t\r\"a,1 ", min_size=1, max_size=5))
def test_text_never_becomes_a_formula_and_comes_back_whole(tmp_path_factory, text):
    path = tmp_path_factory.mktemp("sheet") / "a.csv"
    with write_sheet(path, ["name"]) as add_rows:
        add_rows([[text]])
    cell = list(csv.reader(io.StringIO(path.read_bytes().decode(), newline="")))[1][0]
    assert cell[0] not in "=+-@\t\r"
    assert unguarded(cell) == text


@pytest.mark.parametrize(
    ("delimiter", "other", "cell", "value"),
    [
        (";", "1,5", "1.024", 1024),
        (";", "1,5", "1,024", 1.024),
        (";", "1.5", "1.024", 1.024),
        (";", "1", "1.024", None),
    ]
    + [
        (",", "1", "1.024", 1.024),
        (",", "1.5", '"1,024"', 1024),
        ("\t", "1", "1\xa0024,5", 1024.5),
        (";", "1", "1.024,5", 1024.5),
    ],
)
def test_the_other_numbers_decide_what_a_separator_means(tmp_path, delimiter, other, cell, value):
    path = write(
        tmp_path / "labels.csv",
        "Title\n" + delimiter.join(["a.jpg", "0", other, cell, "9", "spot", ""]),
    )
    if value:
        assert load_dataset(path, need_photos=False).photos[0].boxes.xyxy[0, 2] == value
    else:
        with pytest.raises(LesionError, match="line 2.*thousands"):
            load_dataset(path, need_photos=False)


def test_a_missing_column_is_named(folder):
    with pytest.raises(LesionError, match="without the column 'ymax'"):
        load_dataset(write(folder / "labels.csv", CLEAN.replace("ymax", "other")))
