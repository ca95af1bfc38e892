import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from PIL import Image

import detect
from detect import Boxes, Dataset, LesionError, Photo
from tests.support import SHARED, content, lesion, needs_shared, photo, voc, write

NAMES = [
    "spot",
    "Early blight",
    "007",
    "NA",
    "no",
    "=1+1",
    "'@a",
    "<b>&",
    'a, "b"; c',
    "탄저병",
    "é",
]
sides = st.lists(
    st.integers(0, 640).map(lambda eighths: eighths / 8), min_size=2, max_size=2, unique=True
).map(sorted)
boxes = st.lists(st.tuples(st.sampled_from(NAMES), sides, sides, st.booleans()), max_size=4)
names = st.sampled_from(["a.jpg", "b.png", "plot 1/a.jpg", "plot 2/a.jpg", "잎 é.JPG", "=x.y.jpg"])


@pytest.mark.parametrize("format", ["voc", "csv", "yolo", "coco", "labelme"])
@given(
    st.dictionaries(
        names,
        st.tuples(boxes, st.sampled_from(["train", "val", "test"]), st.sampled_from([1, 6])),
        min_size=1,
    ),
    st.booleans(),
)
def test_write_then_read_gives_the_same_dataset(tmp_path_factory, format, records, with_splits):
    root, photos = tmp_path_factory.mktemp("round"), []
    for name, (drawn, split, orientation) in records.items():
        path = photo(root / "in" / name, (100, 80), orientation)
        flags = {
            "difficult" if format == "voc" else "crowd": [
                flag and format in ("voc", "coco") for *_, flag in drawn
            ]
        }
        truth = Boxes(
            [(xs[0], ys[0], xs[1], ys[1]) for _, xs, ys, _ in drawn],
            [label for label, *_ in drawn],
            **flags,
        )
        photos.append(
            Photo(name, path, detect.read_photo(path)[1], truth, split if with_splits else None)
        )
    classes = sorted({name for record in photos for name in record.boxes.labels})
    data = Dataset(root / "in", tuple(classes), tuple(photos))
    # A table whose boxes all lie in the photo's first pixel is read as fractions.
    in_first_pixel = [(record.boxes.xyxy < 2).all() for record in photos if record.boxes]
    assume(format != "csv" or not any(in_first_pixel))
    (root / "out").mkdir()
    assert not detect.convert(data, root / "out", format).notes

    back = detect.load_dataset(root / "out")
    assert (back.format, back.classes, len(back)) == (format, data.classes, len(data))
    by_content = {item.path.read_bytes(): item for item in back.photos}
    for before in photos:
        after = by_content[before.path.read_bytes()]
        assert (after.name.endswith(before.name), after.size, after.split) == (
            True,
            before.size,
            before.split,
        )
        assert after.boxes.xyxy == pytest.approx(before.boxes.xyxy, abs=1e-3)
        for column in ("labels", "difficult", "crowd"):
            assert getattr(after.boxes, column).tolist() == getattr(before.boxes, column).tolist()


@pytest.fixture
def data(tmp_path):
    (
        photo(tmp_path / "in/a.jpg"),
        photo(tmp_path / "in/b.jpg"),
        photo(tmp_path / "in/unlabelled.jpg"),
    )
    voc(
        tmp_path / "in/a.xml",
        [("탄저병 &amp; co", 10, 20, 30, 40, "difficult"), ("spot", 1.5, 2, 30, 40)],
    )
    voc(tmp_path / "in/b.xml", [])
    return tmp_path / "in"


def test_labelimg_reads_our_voc(data, tmp_path):
    reader = pytest.importorskip("libs.pascal_voc_io").PascalVocReader
    detect.convert(data, tmp_path / "out", "voc")
    shapes = reader(str(tmp_path / "out/a.xml")).get_shapes()
    assert [
        (label, *points[0], *points[2], difficult) for label, points, _, _, difficult in shapes
    ] == [
        ("탄저병 & co", 10, 20, 30, 40, True),
        ("spot", 2, 2, 30, 40, False),
    ]


def test_pascal_voc_tools_reads_our_voc(data, tmp_path):
    annotation = pytest.importorskip("pascal_voc_tools").PascalXml()
    detect.convert(data, tmp_path / "out", "voc")
    annotation.load(str(tmp_path / "out/a.xml"))
    assert (annotation.filename, annotation.size.width, annotation.size.height) == (
        "a.jpg",
        100,
        80,
    )
    assert [(item.name, item.bndbox.ymin, item.bndbox.xmax) for item in annotation.object] == [
        ("탄저병 & co", 20, 30),
        ("spot", 2, 30),
    ]


def test_pycocotools_reads_our_coco_and_losses_are_said(data, tmp_path):
    from pycocotools.coco import COCO

    written = detect.convert(data, tmp_path / "out.json", "coco")
    coco = COCO(written.path)
    assert [
        (coco.cats[item["category_id"]]["name"], item["bbox"]) for item in coco.imgToAnns[1]
    ] == [
        ("탄저병 & co", [10, 20, 20, 20]),
        ("spot", [1.5, 2, 28.5, 38]),
    ]
    assert (
        "'difficult' flag of 1 box" in written.notes[0]
        and "1 photo without labels" in written.notes[1]
    )


def test_csv_has_the_stated_columns_and_no_input_is_overwritten(data):
    assert lesion("convert", data, data / "all.csv", "--to", "csv").returncode == 0
    assert (data / "all.csv").read_text(encoding="utf-8").splitlines() == [
        "filename,width,height,class,xmin,ymin,xmax,ymax",
        "a.jpg,100,80,탄저병 & co,10,20,30,40",
        "a.jpg,100,80,spot,1.5,2,30,40",
        "b.jpg,100,80,,,,,",
    ]
    with pytest.raises(LesionError, match="being converted"):
        detect.convert(data / "all.csv", data / "all.csv", "csv")
    with pytest.raises(LesionError, match="never overwritten"):
        detect.convert(data, data, "voc")


def test_photos_that_share_a_stem_keep_their_own_labels(tmp_path):
    photo(tmp_path / "in/a.jpg"), photo(tmp_path / "in/a.png")
    detect.convert(
        write(tmp_path / "in/l.csv", "a.jpg,1,1,5,5,x\na.png,2,2,6,6,y"), tmp_path / "out", "yolo"
    )
    assert content(detect.load_dataset(tmp_path / "out")) == {
        "images/a.jpg": [("x", 1, 1, 5, 5)],
        "images/a-2.png": [("y", 2, 2, 6, 6)],
    }


def test_a_failed_write_leaves_nothing(tmp_path):
    photo(tmp_path / "in/a.jpg")
    with pytest.raises(LesionError, match="XML can't hold"):
        detect.convert(
            write(tmp_path / "in/l.csv", "a.jpg,1,1,5,5,x\x07y"), tmp_path / "out", "voc"
        )
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


@pytest.fixture(scope="module")
def plots(tmp_path_factory):
    """20 plots of 3 photos: 12 with spots, 4 with rust and 4 healthy."""
    folder, rows = tmp_path_factory.mktemp("plots"), ["filename,class,xmin,ymin,xmax,ymax,plot"]
    for plot, number in np.ndindex(20, 3):
        photo(folder / (name := f"p{plot}/p{plot}_{number}.jpg"))
        cells = "spot,1,1,9,9" if plot < 12 else "rust,1,1,9,9" if plot < 16 else ",,,,"
        rows.append(f"{name},{cells},{plot}")
    write(folder / "labels.csv", "\n".join(rows))
    write(
        folder / "leaves.csv",
        "\n".join(f"{row.split(',')[0].split('/')[-1]};{row.split(',')[-1]}" for row in rows),
    )
    return folder


def splits_of(written):
    return {photo.name: photo.split for photo in written.dataset.photos}


def test_a_split_is_seeded_and_stratified(plots, tmp_path):
    first, again, other = (
        detect.split(plots, tmp_path / str(n), seed=seed) for n, seed in enumerate([0, 0, 1])
    )
    assert splits_of(first) == splits_of(again) != splits_of(other)
    back = detect.load_dataset(first.path)
    for classes, total in (({"spot"}, 36), ({"rust"}, 12), (set(), 12)):
        counts = [
            sum(photo.classes == classes for photo in back.split(split).photos)
            for split in back.splits
        ]
        assert counts == pytest.approx(np.array([0.7, 0.15, 0.15]) * total, abs=1)


@pytest.mark.parametrize(
    "options",
    [
        {"groups": "leaves.csv"},
        {"group_column": "Plot"},
        {"group_by_folder": True},
        {"group_pattern": r"p(\d+)_"},
    ],
)
def test_groups_stay_together(plots, tmp_path, monkeypatch, options):
    monkeypatch.chdir(plots)
    splits = splits_of(detect.split(plots, tmp_path, **options))
    assert len({(name.split("/")[0], split) for name, split in splits.items()}) == 20
    assert set(splits.values()) == {"train", "val", "test"}


def test_copies_stay_together_also_in_class_folders(tmp_path):
    for number in range(20):
        original = Image.open(photo(tmp_path / f"in/class{number % 2}/{number}.jpg"))
        original.transpose(number % 7).resize((70, 70)).save(
            tmp_path / f"in/class{number % 2}/{number}.copy.png"
        )
    detect.split(tmp_path / "in", tmp_path / "out")
    back = detect.load_dataset(tmp_path / "out")
    assert (back.format, back.classes, back.splits) == (
        "folders",
        ("class0", "class1"),
        ("train", "val", "test"),
    )
    assert len({(photo.path.name.split(".")[0], photo.split) for photo in back.photos}) == 20


@needs_shared
def test_tomato_leaves_stay_together(tmp_path):
    source = SHARED / "data/tomato-lesions"
    result = detect.split(source, tmp_path, groups=source / "leaves.csv").dataset
    assert (
        len({(photo.group, photo.split) for photo in result.photos})
        == len({photo.group for photo in result.photos})
        > 100
    )
    assert len(result.split("test")) / len(result) == pytest.approx(0.15, abs=0.03)


@pytest.mark.parametrize(("name", "format"), [("raters.csv", "csv"), ("raters.json", "coco")])
def test_convert_replaces_only_its_own_unchanged_file(tmp_path, name, format):
    voc(photo(tmp_path / "in/a.jpg").with_suffix(".xml"))
    out = tmp_path / name
    detect.convert(tmp_path / "in", out, format), detect.convert(tmp_path / "in", out, format)
    for users in (write(out, "mine"), photo(tmp_path / "leaf.jpg").rename(tmp_path / f"x{name}")):
        before = users.read_bytes()
        with pytest.raises(detect.LesionError, match="would be overwritten"):
            detect.convert(tmp_path / "in", users, format)
        assert users.read_bytes() == before


@pytest.mark.parametrize("way", [{"group_column": "plot"}, {"group_pattern": r"(Plot.+)_"}])
def test_spellings_of_a_group_stay_together(tmp_path, way):
    rows = ["filename,class,xmin,ymin,xmax,ymax,plot"]
    for letter in "ABCDEFGH":
        for number, plot in enumerate([f"Plot {letter}", f"plot {letter}", f"PLOT  {letter}"]):
            rows.append(f"{photo(tmp_path / f'in/{plot}_{number}.jpg').name},spot,1,1,9,9,{plot}")
    written = detect.split(write(tmp_path / "in/l.csv", "\n".join(rows)), tmp_path / "out", **way)
    assert len({(item.name[-7], item.split) for item in written.dataset.photos}) == 8


def test_split_is_stratified_by_lesions_and_not_by_organs(tmp_path):
    for number in range(20):
        boxes = [("leaf" if number % 5 else "fruit", 1, 1, 90, 70), ("spot", 5, 5, 9, 9)]
        voc(photo(tmp_path / f"in/{number}.jpg").with_suffix(".xml"), boxes[: 1 + (number < 10)])
    for seed in range(4):
        data = detect.split(tmp_path / "in", tmp_path / str(seed), val=0.2, test=0.2, seed=seed)
        healthy = [len(data.dataset.split(name).healthy_photos) for name in data.dataset.splits]
        assert healthy == [6, 2, 2]
