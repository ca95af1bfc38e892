import shutil

import pytest
from PIL import Image

import detect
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


@pytest.mark.parametrize("format", ["voc", "yolo"])
def test_prelabels_load_are_marked_and_replace_nothing(format, leaves, model, tmp_path):
    (photos := tmp_path / "images").mkdir()
    for name, number in (("a.jpg", 0), ("a.png", 1), ("healthy.jpg", 7), ("done.jpg", 2)):
        shutil.copy(leaves / f"test/synthetic-leaf-{number:03}.jpg", photos / name)
    theirs = write(photos / "done.xml", "theirs")
    table = (
        detect.predict(model, photos, tmp_path / "out", labels=format, draw=False).table().dropna()
    )
    theirs.unlink()
    data = detect.load_dataset(shutil.copytree(tmp_path / "out/labels", photos, dirs_exist_ok=True))
    assert [photo.name for photo in data.photos] == ["a.jpg", "a.png", "healthy.jpg"]
    for labelled in data.photos:
        rows = table[table["filename"] == labelled.name]
        assert labelled.boxes.xyxy == pytest.approx(
            rows[["xmin", "ymin", "xmax", "ymax"]].to_numpy(), abs=0.51
        )
    assert (photos / "MODEL-LABELLED.md").exists() and (
        format == "yolo" or "nobody has verified" in str(data.notes)
    )
    if format == "voc":
        assert "nobody has verified" in str(
            detect.load_dataset(detect.split(data, tmp_path / "split").path).notes
        )
        assert "a model's labels on 3 photos" in str(
            detect.convert(data, tmp_path / "labels.csv", "csv").notes
        )

    corrected = write(next((tmp_path / "out/labels").glob("healthy.*")), "corrected")
    detect.predict(
        model,
        shutil.copy(photos / "healthy.jpg", tmp_path),
        tmp_path / "out",
        labels=format,
        draw=False,
    )
    assert corrected.read_text() == "corrected"
