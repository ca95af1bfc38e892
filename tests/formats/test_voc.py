import pytest

from detect import LesionError, load_dataset
from tests.support import content, photo, voc, write

SPOT = [("spot", 10, 20, 30, 40)]


def test_boxes_are_read_unshifted_and_an_empty_file_is_healthy(tmp_path):
    for name in "abc":
        photo(tmp_path / f"{name}.jpg")
    voc(tmp_path / "a.xml", [*SPOT, ("spot", 1, 1, 7, 7, "difficult")])
    voc(tmp_path / "b.xml", [])
    data = load_dataset(tmp_path)
    assert content(data) == {"a.jpg": [*SPOT, ("spot", 1, 1, 7, 7)], "b.jpg": []}
    assert data.photos[0].boxes.difficult.tolist() == [False, True]
    assert data.unlabelled == (tmp_path / "c.jpg",)
    assert "1 photo without labels" in data.notes[0]
    assert content(load_dataset(tmp_path, unlabelled_healthy=True))["c.jpg"] == []


def test_the_devkit_layout_and_its_lists(tmp_path):
    for name in ("a 1", "b", "c", "d"):
        photo(tmp_path / f"JPEGImages/{name}.JPG")
        voc(tmp_path / f"Annotations/{name}.xml", filename="stale.jpg")
    lists = {
        "trainval": "a 1\nb\n",
        "train": "a 1\r\n",
        "val": "b",
        "test": "c\n\n",
        "spot_train": "d 1",
    }
    for split, names in lists.items():
        write(tmp_path / f"ImageSets/Main/{split}.txt", names)
    assert [photo.split for photo in load_dataset(tmp_path).photos] == [
        "train",
        "val",
        "test",
        None,
    ]
    assert len(load_dataset(tmp_path / "Annotations")) == 4
    write(tmp_path / "ImageSets/Main/test.txt", "a 1")
    with pytest.raises(LesionError, match="'a 1' is also in"):
        load_dataset(tmp_path)


@pytest.mark.parametrize("size", [None, (0, 0), (100, 80)])
def test_floats_swapped_corners_and_overhang(tmp_path, size):
    photo(tmp_path / "a.jpg")
    voc(tmp_path / "a.xml", [("spot", "30.5", 40, 10, "20,25"), ("spot", -3, 70, 101, 90)], size)
    assert content(load_dataset(tmp_path))["a.jpg"] == [
        ("spot", 10, 20.25, 30.5, 40),
        ("spot", 0, 70, 100, 80),
    ]


def test_boxes_without_area_are_reported_with_their_line(tmp_path):
    photo(tmp_path / "a.jpg"), photo(tmp_path / "b.jpg")
    voc(tmp_path / "a.xml", [*SPOT, ("spot", 5, 5, 5, 9), ("spot", 200, 5, 300, 9)])
    voc(tmp_path / "b.xml", [("spot", 5, 5, 5, 9)])
    data = load_dataset(tmp_path)
    assert content(data) == {"a.jpg": SPOT}  # b is not passed off as healthy
    assert "a.xml, line 3" in data.notes[0] and "a.xml, line 4" in data.notes[1]


def test_a_photo_resized_after_labelling(tmp_path):
    photo(tmp_path / "a.jpg", (50, 40))
    voc(tmp_path / "a.xml")
    data = load_dataset(tmp_path)
    assert content(data)["a.jpg"] == [("spot", 5, 10, 15, 20)]
    assert "rescaled" in data.notes[0]
    photo(tmp_path / "a.jpg", (50, 50))
    with pytest.raises(LesionError, match="a.xml: labelled at 100×80, but the photo is 50×50"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(
    ("stated", "expected"), [((80, 100), SPOT), ((100, 80), [("spot", 40, 10, 60, 30)])]
)
def test_old_labelimg_drew_on_the_stored_pixels(tmp_path, stated, expected):
    photo(tmp_path / "a.jpg", orientation=6)
    voc(tmp_path / "a.xml", size=stated)
    data = load_dataset(tmp_path)
    assert (content(data)["a.jpg"], data.photos[0].size) == (expected, (80, 100))
    assert any("turned upright" in note for note in data.notes) == (expected != SPOT)


def test_every_fault_is_listed_at_once(tmp_path):
    photo(tmp_path / "a.jpg"), photo(tmp_path / "b.jpg")
    write(tmp_path / "a.xml", "<annotation><object>")
    voc(tmp_path / "b.xml", [("spot", "x", 1, 2, 3)])
    voc(tmp_path / "gone.xml")
    with pytest.raises(
        LesionError, match=r"(?s)3 faults.*a.xml: broken XML.*b.xml, line 2: 'x'.*gone.jpg"
    ):
        load_dataset(tmp_path)


def test_entities_are_never_expanded(tmp_path):
    photo(tmp_path / "a.jpg")
    secret = write(tmp_path / "secret", "hidden")
    body = voc(tmp_path / "a.xml", [("&x;", 1, 1, 5, 5)]).read_text()
    write(
        tmp_path / "a.xml", f'<!DOCTYPE annotation [<!ENTITY x SYSTEM "{secret.as_uri()}">]>{body}'
    )
    with pytest.raises(LesionError, match="entities"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(
    ("declared", "name"), [("Windows-1251", "Парша"), ("ISO-8859-2", "łodyg"), ("Big5", "早疫病")]
)
@pytest.mark.parametrize("resaved", [None, "utf-8"])
def test_a_declared_code_page_counts_while_it_is_true(tmp_path, declared, name, resaved):
    photo(tmp_path / "a.jpg")
    text = voc(tmp_path / "a.xml", [(name, 1, 1, 5, 5)]).read_text(encoding="utf-8")
    write(
        tmp_path / "a.xml",
        f"<?xml version='1.0' encoding='{declared}'?>{text}".encode(resaved or declared),
    )
    assert load_dataset(tmp_path).classes == (name,)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("declaration", ["", '<?xml version="1.0" encoding="utf-8"?>'])
def test_encodings(tmp_path, encoding, declaration):
    photo(tmp_path / "a.jpg")
    text = voc(tmp_path / "a.xml", [("brûlure précoce", 1, 1, 5, 5)]).read_text(encoding="utf-8")
    write(tmp_path / "a.xml", (declaration + text).encode(encoding))
    assert load_dataset(tmp_path).classes == ("brûlure précoce",)
