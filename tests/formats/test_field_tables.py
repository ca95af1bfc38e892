from datetime import date

import pytest

from detect import LesionError
from detect.formats.field_tables import read_plots, read_reference
from detect.formats.sheet import sheet_text, write_records
from tests.support import write

NAMES = ["x/a.jpg", "x/b.jpg"]


def rows_of(path, names=NAMES):
    return [by_leaf[None] for by_leaf in read_plots(path, names).cells.values()]


@pytest.mark.parametrize(
    "cells",
    [
        "2026-07-03|2026-07-17",
        "3. 7. 2026|17. 7. 2026",
        "03.07.26|17.07.26",
        "7.3.2026|7.17.2026",
        "3 7 2026|17 7 2026",
        "03/07/2026 09:30|17/07/2026 23:59:59",
        "7/3/26 9:30 AM|7/17/26 12:00:00 PM",
        "03-07-26|17-07-26",
        "2026/7/3|2026. 7. 17.",
        "2026年7月3日|2026년 7월 17일",
        "20260703|20260717_093000",
        "2026-07-03T09:30:00+02:00|2026-07-17T23:00:00.5Z",
        "2026:07:03 09:30:00|17/07/2026",
        "46206|46220,75",
        "3-Jul-26|17 July 2026",
        "Friday, July 3rd, 2026|Jul 17, 26",
        "3 juil. 2026|17. Juli 2026",
        "viernes, 3 de julio de 2026|2026-Jul-17",
    ],
)
def test_dates_as_spreadsheets_write_them(cells, tmp_path):
    path = write(tmp_path / "p.csv", "file;plot;date\na;1;{}\nb;1;{}".format(*cells.split("|")))
    assert [row["date"] for row in rows_of(path)] == [date(2026, 7, 3), date(2026, 7, 17)]


@pytest.mark.parametrize(
    ("table", "column", "times"),
    [
        ("date\na,1,03.04.2026\nb,1,04.04.2026", "date", [date(2026, 4, 3), date(2026, 4, 4)]),
        (
            "year,month,day\na,1,2026,6,30\nb,1,2026,Jul,2",
            "date",
            [date(2026, 6, 30), date(2026, 7, 2)],
        ),
        ("Day\na,1,2026-07-03\nb,1,NA", "date", [date(2026, 7, 3), None]),
        ("DAI\na,1,0\nb,1,7.5", "DAI", [0, 7.5]),
        ("dpi,date\na,1,7,2026-07-03\nb,1,7,2026-07-05", "dpi", [7, 7]),
        ("date\na,1,7\nb,1,14 dpi", "days", [7, 14]),
        ("dpi\na,1,300\nb,1,600", "date", [None, None]),
    ],
)
def test_the_column_of_times(table, column, times, tmp_path):
    path = write(tmp_path / "p.csv", f"file,plot,{table}")
    assert read_plots(path, NAMES).design.time == column
    assert [row[column] for row in rows_of(path)] == times


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,1,03/04/2026", "day from the month"),
        ("a,1,17/04/2026\nb,1,04/18/2026", "04/18/2026 and 17/04/2026 aren't in one order"),
        ("a,1,17.04.2026\nb,1,04/18/2026", "aren't in one order"),
        ("a,1,26/07/03\nb,1,26/07/17", "day from the year"),
        ("a,1,3-Apr", "line 2: '3-Apr' is not a whole date"),
        ("a,1,3.7", "not a whole date"),
        ("a,1,31/02/2026", "not a whole date"),
        ("a,1,2026-07-03\nb,1,14", "line 3: '14' is not a whole date"),
        ("a,1,\na,2,", "line 3: x/a.jpg is listed twice"),
        ("z,1,", "covers none"),
    ],
)
def test_an_unclear_table_of_plots_is_refused(rows, message, tmp_path):
    with pytest.raises(LesionError, match=message):
        read_plots(write(tmp_path / "p.csv", f"file,plot,date\n{rows}"), NAMES)


def test_spellings_of_a_plot_or_treatment_are_one(tmp_path):
    table = "file,plot,treatment,Block\na,Plot E,Control,I\nb,plot  e,control,\nc,control,PLOT E,i"
    rows = rows_of(write(tmp_path / "p.csv", table), ["a.jpg", "b.jpg", "c.jpg"])
    assert [(row["plot"], row["treatment"], row["Block"]) for row in rows] == [
        ("Plot E", "Control", "I"),
        ("Plot E", "Control", "I"),
        ("control", "PLOT E", "I"),
    ]


def test_folders_name_plots_whatever_a_spreadsheet_did_to_them(tmp_path):
    path = write(tmp_path / "p.csv", "plot,treatment\n1.0,x\nPlot E,y")
    rows = rows_of(path, ["01/a.jpg", "plot e/a.jpg", "other/a.jpg"])
    assert [row["treatment"] for row in rows] == ["x", "y"]


def test_a_column_of_the_user_s_never_hides_a_result(tmp_path):
    path = write(tmp_path / "p.csv", "file,plot,note,lesions,leaf,height_mm\na,1,wet,9,flag,80")
    carried = {"given_note": "wet", "given_lesions": "9", "given_leaf": "flag", "height_mm": "80"}
    assert rows_of(path) == [{"plot": "1", "treatment": "", "date": None, **carried}]


def test_a_name_that_is_not_utf_8_is_written_and_read_back(tmp_path):
    name = b"caf\xe9.jpg".decode(errors="surrogateescape")
    write_records(tmp_path / "p.csv", [{"filename": name, "plot": "A"}])
    assert (tmp_path / "p.csv").read_bytes().endswith(sheet_text([[name, "A"]]).encode())
    assert list(read_plots(tmp_path / "p.csv", [name, "cafe.jpg"]).cells) == [name]


@pytest.mark.parametrize(
    ("treatment", "code_page"),
    [("Témoin", "cp1252"), ("Контроль", "cp1251"), ("Łąka", "cp1250"), ("無処理", "cp932")],
)
def test_an_undeclared_code_page_is_read_rightly_or_refused(treatment, code_page, tmp_path):
    path = write(tmp_path / "p.csv", f"file,plot,treatment\na,1,{treatment}".encode(code_page))
    try:
        assert rows_of(path)[0]["treatment"] == treatment
    except LesionError as error:
        assert "UTF-8" in str(error)


def test_a_reference_from_a_spreadsheet(tmp_path):
    table = "Photo;Rater;Severity (%)\r\na\xa01.jpg;R1;2,5 %\r\nb.jpg;R1;NA\r\nc.jpg;r1;0"
    path = write(tmp_path / "r.csv", table.encode("utf-8-sig"))
    assert read_reference(path, ["a 1.jpg", "b.jpg", "c.jpg"]) == {
        ("percent_leaf_area", "R1"): {"a 1.jpg": 2.5, "c.jpg": 0}
    }


@pytest.mark.parametrize("code", ["-9", "999"])
def test_a_code_for_a_missing_value_is_no_severity(code, tmp_path):
    with pytest.raises(LesionError, match=f"line 2: percent_leaf_area can't be {code}"):
        read_reference(write(tmp_path / "r.csv", f"file,severity\na,{code}"), NAMES)
