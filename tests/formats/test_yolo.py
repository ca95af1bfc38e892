import pytest

from detect import LesionError, load_dataset
from tests.support import content, photo, write


def test_roboflow_layout_with_polygons_rounding_and_healthy_photos(tmp_path):
    write(
        tmp_path / "data.yaml",
        "train: ../train/images\nval: ../valid/images\nnames: [unused, 007, no]",
    )
    labels = {
        "train/a": "1 0.2 0.375 0.2 0.25\n2 -5e-7 0 1.0000003 0.5 0.5 0.25",
        "train/b": "",
        "valid/a": "1 .5 .5 1 1",
    }
    for name, text in labels.items():
        split, stem = name.split("/")
        photo(tmp_path / f"{split}/images/{stem}.v1.jpg")
        write(tmp_path / f"{split}/labels/{stem}.v1.txt", text)
    write(tmp_path / "README.roboflow.txt", "Exported")
    for source in (tmp_path, tmp_path / "data.yaml"):
        data = load_dataset(source)
        assert content(data) == {
            "train/images/a.v1.jpg": [("007", 10, 20, 30, 40), ("no", 0, 0, 100, 40)],
            "train/images/b.v1.jpg": [],
            "valid/images/a.v1.jpg": [("007", 0, 0, 100, 80)],
        }
        assert ([photo.split for photo in data.photos], data.classes) == (
            ["train", "train", "val"],
            ("007", "no"),
        )
    assert load_dataset(tmp_path / "valid").classes == ("007",)


def test_key_points_are_no_polygon(tmp_path):
    write(tmp_path / "data.yaml", "kpt_shape: [1, 2]\nnames: [spot]")
    photo(tmp_path / "a.jpg")
    write(tmp_path / "a.txt", "0 0.2 0.375 0.2 0.25 0.15 0.3")
    assert content(load_dataset(tmp_path)) == {"a.jpg": [("spot", 10, 20, 30, 40)]}


def test_each_split_may_number_its_classes_differently(tmp_path):
    for split, names, class_id in (("train", "dog\nrust\nspot", 2), ("test", "spot\nrust", 0)):
        photo(tmp_path / f"images/{split}/a.jpg")
        write(tmp_path / f"labels/{split}/classes.txt", names)
        write(tmp_path / f"labels/{split}/a.txt", f"{class_id} 0.5 0.5 0.2 0.2")
    data = load_dataset(tmp_path)
    assert (data.classes, data.splits) == (("spot",), ("train", "test"))


def test_a_yaml_file_may_point_at_any_folders_or_lists(tmp_path):
    write(tmp_path / "d.yaml", "train: C:\\old\\north\nval: held.txt\nnames:\n  3: spot")
    write(tmp_path / "held.txt", "./south/a.jpg\n")
    for plot in ("north", "south"):
        photo(tmp_path / plot / "a.jpg")
        write(tmp_path / plot / "a.txt", "3 0.5 0.5 0.2 0.2")
    assert [photo.split for photo in load_dataset(tmp_path).photos] == ["train", "val"]


@pytest.mark.parametrize(
    ("names", "line", "message"),
    [
        (None, "0 0.5 0.5 0.2 0.2", "no class names"),
        ("spot", "1 0.5 0.5 0.2 0.2", "a.txt, line 1: class 1 is not among"),
        ("spot", "0 50 40 20 20", "look like pixels"),
        ("spot", "0 0.5 0.5 0.2 0.2\n0 0.5 0.5", "line 2: 2 numbers"),
    ],
)
def test_faults(tmp_path, names, line, message):
    photo(tmp_path / "a.jpg")
    write(tmp_path / "a.txt", line)
    if names:
        write(tmp_path / "classes.txt", names)
    with pytest.raises(LesionError, match=message):
        load_dataset(tmp_path)
