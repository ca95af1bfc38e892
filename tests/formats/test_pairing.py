import unicodedata

import pytest

from detect import LesionError, load_dataset
from tests.support import SHARED, content, needs_posix, needs_shared, photo, voc, write


def table(folder, *names):
    rows = "".join(f"{name},spot,1,1,5,{5 + number}\n" for number, name in enumerate(names))
    return write(folder / "labels.csv", "filename,class,xmin,ymin,xmax,ymax\n" + rows)


@pytest.mark.parametrize(
    ("on_disk", "stated"),
    [
        ("img/a.JPG", "a.jpg"),
        ("img/a.jpg", "C:\\Users\\me\\old\\a.jpg"),
        ("my leaf.jpg", "my%20leaf.jpg"),
        ("100%25.jpg", "100%25.jpg"),
        ("a.jpg", "https://example.org/a.jpg?w=300"),
        (unicodedata.normalize("NFD", "탄저병 é.jpg"), "탄저병 é.jpg"),
        ("a.png", "a.jpg"),
        ("007.jpg", "007"),
    ],
)
def test_stale_names_find_their_photo(tmp_path, on_disk, stated):
    photo(tmp_path / on_disk), photo(tmp_path / "other.jpg")
    assert list(content(load_dataset(table(tmp_path, stated)))) == [on_disk]


def test_namesakes_stay_apart(tmp_path):
    names = ["plot1/IMG.JPG", "plot2/IMG.JPG", "a.jpg", "a.png", "IMG.JPG"]
    for name in names:
        photo(tmp_path / name)
    found = content(load_dataset(table(tmp_path, *names)))
    assert {name: boxes[0][-1] for name, boxes in found.items()} == {
        name: 5 + n for n, name in enumerate(names)
    }


def test_a_name_that_fits_two_photos_is_refused(tmp_path):
    photo(tmp_path / "plot1/a.jpg"), photo(tmp_path / "plot2/a.jpg")
    with pytest.raises(LesionError, match="'a.jpg' may be"):
        load_dataset(table(tmp_path, "a.jpg"))


@pytest.mark.parametrize(
    "layout", ["{plot}/{name}", "{plot}/{kind}/{name}", "{kind}/{plot}/{name}"]
)
def test_a_label_file_never_takes_another_plot_s_photo(tmp_path, layout):
    def path(plot, kind, name):
        return tmp_path / layout.format(plot=plot, kind=kind, name=name)

    for number, plot in enumerate(["plot1", "plot2"]):
        photo(path(plot, "images", "a.jpg")), photo(path(plot, "images", "b.jpg"))
        voc(path(plot, "labels", "a.xml"), [("spot", 1, 1, 5, 5 + number)])
    assert [(photo.path, photo.boxes.xyxy[0, 3]) for photo in load_dataset(tmp_path).photos] == [
        (path("plot1", "images", "a.jpg"), 5),
        (path("plot2", "images", "a.jpg"), 6),
    ]
    path("plot2", "images", "a.jpg").unlink(), path("plot1", "labels", "a.xml").unlink()
    with pytest.raises(LesionError, match="a.xml: its photo"):
        load_dataset(tmp_path)


def test_the_stated_name_settles_the_suffix_and_rescues_a_renamed_label(tmp_path):
    photo(tmp_path / "a.jpg"), photo(tmp_path / "a.png"), photo(tmp_path / "b.jpg")
    voc(tmp_path / "a.xml", filename="a.png"), voc(tmp_path / "renamed.xml", filename="b.jpg")
    assert list(content(load_dataset(tmp_path))) == ["a.png", "b.jpg"]


def test_of_two_formats_one_is_read_and_said(tmp_path):
    photo(tmp_path / "a.jpg"), voc(tmp_path / "a.xml"), table(tmp_path, "a.jpg")
    data = load_dataset(tmp_path)
    assert content(data) == {"a.jpg": [("spot", 10, 20, 30, 40)]}
    assert "not those in csv" in data.notes[0]
    assert content(load_dataset(tmp_path, format="csv")) == {"a.jpg": [("spot", 1, 1, 5, 5)]}


def test_an_empty_photo_is_named_and_skipped(tmp_path):
    photo(tmp_path / "a.jpg"), write(tmp_path / "b.jpg", ""), write(tmp_path / "Thumbs.db", "x")
    data = load_dataset(table(tmp_path, "a.jpg", "b.jpg"))
    assert len(data) == 1
    assert "b.jpg" in data.unreadable[0]


@needs_shared
@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("tomato-lesions", [664, 109, 152]),
        ("coffee-lesions", [340, 50, 50]),
        ("field-diseases", [705, 126, 168]),
    ],
)
def test_the_benchmark_sets_load_without_flags(name, counts):
    data = load_dataset(SHARED / "data" / name)
    assert [len(data.split(split)) for split in data.splits] == counts
    assert not data.unlabelled


@needs_posix
def test_a_photo_that_links_lead_to_counts_once(tmp_path):
    voc(photo(tmp_path / "plot/a.jpg").with_suffix(".xml"))
    (tmp_path / "latest").symlink_to("plot")
    (tmp_path / "best.jpg").symlink_to("plot/a.jpg")
    assert list(content(load_dataset(tmp_path, unlabelled_healthy=True))) == ["plot/a.jpg"]
