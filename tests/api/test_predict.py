import shutil

import pytest
from PIL import Image

import detect
from detect.formats.prelabels import FORMATS
from tests.inference.fakes import ColourDetector, spotted_leaf
from tests.support import photo, write


def test_a_tree_keeps_namesakes_apart_and_finishes_despite_damage(leaves, model, tmp_path):
    source, leaf = tmp_path / "photos", Image.open(leaves / "test/synthetic-leaf-000.jpg")
    exif = Image.Exif()
    exif.get_ifd(0x8825)[1] = "N"
    names = ["=1+1.jpg", "a.jpg", "a.png", "a.webp", "a.webp.jpg", "plot1/IMG.JPG", "plot2/IMG.JPG"]
    for name in names:
        leaf.save(write(source / name, ""), exif=exif, quality=95)
    shutil.copy(leaves / "test/synthetic-leaf-007.jpg", source / "healthy.jpg")
    (
        write(source / "cut.jpg", (source / "a.jpg").read_bytes()[:1200]),
        write(source / "._a.jpg", "litter"),
    )

    write(source / "out/notes.txt", "the user's own")
    for _ in range(2):  # the second time, the first's pictures lie inside the source
        result = detect.predict(model, source, source / "out")
        table = result.table()
        assert list(table.columns) == ["filename", "class", "score", "xmin", "ymin", "xmax", "ymax"]
        assert set(table.filename) == {*names, "healthy.jpg"}
        assert table[table["class"].isna()].filename.tolist() == ["healthy.jpg"]
        assert (result.photos, sum(result.counts.values())) == (8, len(table) - 1)
        assert len(result.unreadable) == 1 and "cut.jpg" in result.unreadable[0]
    pictures = [
        path for path in (source / "out").rglob("[!.]*.*") if path.suffix not in (".csv", ".txt")
    ]
    assert len(pictures) == 8 and not any(Image.open(path).getexif() for path in pictures)
    assert "'=1+1.jpg" in result.csv.read_text()


def test_photos_are_never_written_to(model, tmp_path):
    original = photo(tmp_path / "in/a.jpg")
    other = photo(tmp_path / "album/a.jpg")
    before = original.read_bytes(), other.read_bytes()
    for source, out in (
        (original, original.parent),
        (original.parent, original.parent),
        (original, other.parent),
    ):
        with pytest.raises(detect.LesionError, match="never written to|overwritten"):
            detect.predict(model, source, out)
    assert (original.read_bytes(), other.read_bytes()) == before


def test_the_csv_scores_like_the_model(leaves, model, tmp_path):
    result = detect.predict(model, leaves / "test", tmp_path, min_score=0, draw=False)
    assert [path.name for path in tmp_path.glob("[!.]*")] == ["detections.csv"]
    assert detect.evaluate(leaves, detections=result.csv).ap == pytest.approx(
        detect.evaluate(leaves, model).ap, abs=0.005
    )


@pytest.mark.parametrize("format", FORMATS)
def test_prelabels_are_the_tables_boxes_and_count_as_unreviewed(format, tmp_path):
    for name, spots in {"a.png": [("rust", 100, 100, 25)], "a.bmp": [("rust", 90, 80, 9)]}.items():
        Image.fromarray(spotted_leaf(spots=spots)).save(write(tmp_path / "images" / name, ""))
    out = tmp_path / "out"
    table = detect.predict(ColourDetector(), tmp_path / "images", out, labels=format).table()
    data = detect.load_dataset(out / "labels", unreviewed=True)
    assert sorted(labelled.path.name for labelled in data.photos) == ["a.bmp", "a.png"]
    for labelled in data.photos:
        rows = table[(table["filename"] == labelled.path.name) & (table["class"] == "rust")]
        assert labelled.by_model and labelled.path.parent.samefile(tmp_path / "images")
        assert labelled.boxes.of_classes(["rust"]).xyxy == pytest.approx(
            rows[["xmin", "ymin", "xmax", "ymax"]].to_numpy(), abs=0.51
        )


def test_prelabels_replace_no_corrected_label(tmp_path):
    Image.fromarray(spotted_leaf()).save(leaf := tmp_path / "a.png")
    detect.predict(ColourDetector(), leaf, tmp_path / "out", labels="voc")
    corrected = write(tmp_path / "out/labels/a.xml", "corrected")
    detect.predict(ColourDetector(), leaf, tmp_path / "out", labels="voc")
    assert corrected.read_text() == "corrected"
