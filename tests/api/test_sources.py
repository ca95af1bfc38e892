import os
import shutil

import pytest
from PIL import Image

from detect.api.sources import PhotoBatch
from detect.core.errors import LesionError
from detect.core.results import results_in
from detect.images import read_photo, write_photo
from tests.support import photo, write


def names(source, out=None):
    return list(PhotoBatch(source, out).names.values())


def test_a_list_is_named_from_the_folder_that_holds_it_all(tmp_path):
    first, second = photo(tmp_path / "plot2/a.jpg"), photo(tmp_path / "plot1/a.jpg")
    assert names([str(first), second.parent, first]) == ["plot2/a.jpg", "plot1/a.jpg"]
    assert names(first.parent.glob("*.jpg")) == ["a.jpg"]
    for source, message in (([], "empty"), ([first, tmp_path / "b.jpg"], "b.jpg: no such")):
        with pytest.raises(LesionError, match=message):
            PhotoBatch(source)


def test_our_pictures_are_never_input(tmp_path):
    photo(tmp_path / "a.jpg")
    for name in ("drawn.jpg", "best/drawn.png"):
        write_photo(tmp_path / name, Image.new("RGB", (9, 9)))
    assert names(tmp_path) == ["a.jpg"]
    with pytest.raises(LesionError, match="our own pictures.*drawn.jpg"):
        PhotoBatch(tmp_path / "drawn.jpg")


def test_the_demo_s_leaves_are_input_and_their_drawn_copies_are_not(tmp_path):
    write_photo(tmp_path / "new.jpg", Image.new("RGB", (256, 256)), mark=False)
    write_photo(tmp_path / "stored/synthetic-leaf-000.jpg", Image.new("RGB", (256, 256)))
    write_photo(tmp_path / "drawn/synthetic-leaf-000.jpg", Image.new("RGB", (768, 768)))
    assert names(tmp_path) == ["new.jpg", "stored/synthetic-leaf-000.jpg"]


@pytest.mark.parametrize(
    "mask",
    [
        "masks/leaf.png",
        "masks/train/other.jpg",
        "Labels_mask/leaf.png",
        "SegmentationClass/leaf.png",
        "SegmentationObjectPNG/leaf.png",
        "annotations/val/leaf.png",
        "ground_truth/leaf.png",
        "images/leaf_mask.png",
        "images/Leaf-GT.tif",
    ],
)
def test_masks_are_left_out_unless_they_are_asked_for(tmp_path, caplog, mask):
    photo(tmp_path / "images/leaf.jpg")
    path = photo(tmp_path / mask)
    assert names(tmp_path) == ["images/leaf.jpg"]
    assert f"masks: {path}" in caplog.text
    assert names(path) == [path.name]


def test_photos_that_only_sound_like_masks_stay(tmp_path):
    kept = ["control/a.jpg", "damask/a.jpg", "gt/a.jpg", "labels/b.png", "pot_label.jpg"]
    for name in kept:
        photo(tmp_path / "masks" / name)
    assert sorted(names(tmp_path / "masks")) == kept


def test_what_is_not_read_is_named(tmp_path, caplog):
    photo(tmp_path / "a.jpg")
    others = ["walk.MOV", "spin.gif", "b.CR2", "c.dng"]
    for name in [*others, "notes.txt"]:
        write(tmp_path / name, "")
    assert names(tmp_path) == ["a.jpg"]
    assert all(name in caplog.text for name in others) and "notes" not in caplog.text


def test_links_count_once_and_broken_ones_are_named(tmp_path, caplog):
    photo(tmp_path / "in/plot/b.jpg")
    photo(tmp_path / "elsewhere.jpg")
    links = {
        "a.jpg": "plot/b.jpg",
        "latest": "plot",
        "c.jpg": "../elsewhere.jpg",
        "d.jpg": "c.jpg",
        "self.jpg": "self.jpg",
        "gone.jpg": "absent",
    }
    for name, target in links.items():
        (tmp_path / "in" / name).symlink_to(target)
    assert names(tmp_path / "in") == ["c.jpg", "plot/b.jpg"]
    assert "self.jpg" in caplog.text and "gone.jpg" in caplog.text


def test_pages_and_odd_names_get_pictures_of_their_own(tmp_path):
    page = Image.open(photo(tmp_path / "in/a.jpg"))
    page.save(tmp_path / "in/scan.tif", save_all=True, append_images=[page])
    latin = os.fsdecode(b"caf\xe9.jpg")
    shutil.copy(tmp_path / "in/a.jpg", tmp_path / "in" / latin)
    for _ in range(2):
        batch = PhotoBatch(tmp_path / "in", tmp_path / "out")
        with results_in(tmp_path / "out", "predictions") as claim:
            for path, picture in batch.picture_paths(claim).items():
                write_photo(picture, Image.fromarray(read_photo(path)[0]))
    written = {path.name for path in (tmp_path / "out").glob("[!.]*")}
    assert written == {"a.jpg", latin, "scan.tif.jpg", "scan.tif#2.jpg"}


def test_a_batch_goes_on_past_damage_but_not_without_any_photo(tmp_path):
    write(tmp_path / "a.jpg", "")
    write(tmp_path / "b.png", "")
    with pytest.raises(LesionError, match="None of the photos"):
        list(PhotoBatch(tmp_path).each(read_photo, "Reading"))
    photo(tmp_path / "c.jpg")
    batch = PhotoBatch(tmp_path)
    assert len(list(batch.each(read_photo, "Reading"))) == 1 and len(batch.unreadable) == 2
