import numpy as np
import pytest
from PIL import Image

from detect import LesionError, load_dataset
from tests.support import content, photo, write

WHOLE = (0, 0, 100, 80)


def mask(path, *patches, mode=None, **options):
    """`patches` are a value or colour, and its box."""
    pixels = np.zeros((80, 100, *np.shape(patches[0][0] if patches else 0)), np.uint8)
    for value, left, top, right, bottom in patches:
        pixels[top:bottom, left:right] = value
    image = Image.fromarray(pixels)
    if mode == "P":
        image.putpalette([level for index in range(256) for level in (index, 0, 9)])
    image.save(write(path, ""), **options)
    return pixels


def test_a_leaf_is_whole_with_the_lesions_on_it(tmp_path):
    photo(tmp_path / "images/a.jpg")
    # One lesion cuts the first leaf in two; the second leaf has a hole.
    patches = [(1, 0, 0, 40, 30), (2, 15, 0, 20, 30), (1, 50, 40, 90, 70), (0, 60, 50, 65, 55)]
    pixels = mask(tmp_path / "masks/a.png", *patches)
    data = load_dataset(tmp_path, mask_classes={"1": "blade", "2": "rust"}, organs=["Blade"])
    assert data.organs == ("blade",) and not data.notes
    boxes = data.photos[0].boxes
    assert boxes.labels.tolist() == ["blade", "blade", "rust"]
    first, second, lesion = (outline.mask(WHOLE) for outline in boxes.outlines)
    assert ((first | second) == (pixels > 0)).all() and (lesion == (pixels == 2)).all()


@pytest.fixture
def boxes_and_masks(tmp_path):
    for name, split in (("a", "train"), ("b", "val")):
        photo(tmp_path / f"images/{name}.jpg")
        mask(tmp_path / f"masks/{name}.png", (255, 10, 10, 30, 30), (0, 10, 10, 20, 20))
        write(
            tmp_path / f"{split}.csv", f"{name}.jpg,10,10,30,30,rust\n{name}.jpg,50,50,60,60,miner"
        )
    return tmp_path


def test_boxes_take_their_outlines_from_the_masks_beside_them(boxes_and_masks):
    data, plain = load_dataset(boxes_and_masks), load_dataset(boxes_and_masks, format="csv")
    assert content(data) == content(plain) and data.splits == ("train", "val")
    assert not plain.has_outlines and not data.notes
    rust, miner = data.photos[0].boxes.outlines
    assert rust.mask(WHOLE).sum() == 300 and miner is None
    assert load_dataset(boxes_and_masks / "val.csv").has_outlines


def test_masks_of_something_else_give_no_outlines(boxes_and_masks):
    for name in "ab":
        mask(boxes_and_masks / f"masks/{name}.png", (255, 5, 5, 95, 75))
    assert not load_dataset(boxes_and_masks).has_outlines


def test_masks_take_their_splits_from_the_boxes_beside_them(boxes_and_masks):
    data = load_dataset(boxes_and_masks, mask_classes={"255": "spot"})
    assert (data.classes, [item.split for item in data.photos]) == (("spot",), ["train", "val"])
    one_table = load_dataset(boxes_and_masks / "val.csv", mask_classes={"255": "spot"})
    assert list(content(one_table)) == ["images/b.jpg"]


def test_numbered_masks_lose_no_value_in_silence(tmp_path):
    for name, count in (("a", 4), ("b", 9), ("c", 1)):
        photo(tmp_path / f"Images/{name}.jpg")
        touching = [(value, 10 * value, 0, 10 * value + 10, 9) for value in range(1, count + 1)]
        mask(tmp_path / f"Labels_mask/{name}.png", *touching)
    with pytest.raises(LesionError, match="1, 2, 3, 4, 5, 6, 7, 8, 9.*all=lesion"):
        load_dataset(tmp_path)
    data = load_dataset(tmp_path, mask_classes={"all": "lesion"})
    assert [len(item.boxes) for item in data.photos] == [4, 9, 1] and not data.notes
    (note,) = load_dataset(tmp_path, mask_classes={"4": "lesion"}).notes
    assert "1, 2, 3, 5, 6, 7, 8, 9" in note and "1 photo healthy" in note
    data = load_dataset(tmp_path, mask_classes={"all": "lesion", "1": "background"})
    assert [len(item.boxes) for item in data.photos] == [3, 8, 0] and not data.notes


@pytest.mark.parametrize(
    "name",
    [
        "Labels_mask/a.png",
        "rust_masks/a.png",
        "ground_truth/a.png",
        "annotations/train/a.png",
        "masks/train/2026/a.png",
        "images/a_mask.png",
    ],
)
def test_masks_are_found_by_their_usual_names(tmp_path, name):
    photo(tmp_path / "images/a.jpg")
    mask(tmp_path / name, (255, 10, 20, 30, 40))
    assert content(load_dataset(tmp_path)) == {"images/a.jpg": [("lesion", 10, 20, 30, 40)]}


@pytest.mark.parametrize("colour", [255, (255, 0, 0), (128, 0, 0), (0, 255, 0), (0, 0, 255)])
def test_a_jpeg_mask_of_any_colour(tmp_path, colour):
    photo(tmp_path / "images/a.jpg"), photo(tmp_path / "images/b.jpg")
    mask(tmp_path / "masks/a.jpg", (colour, 10, 20, 30, 40), (colour, 60, 50, 90, 70), quality=85)
    mask(tmp_path / "masks/b.jpg", (colour, 10, 20, 16, 26), quality=85)
    assert content(load_dataset(tmp_path)) == {
        "images/a.jpg": [("lesion", 10, 20, 30, 40), ("lesion", 60, 50, 90, 70)],
        "images/b.jpg": [("lesion", 10, 20, 16, 26)],
    }


def test_a_jpeg_mask_of_two_colours_or_of_low_values_is_not_guessed(tmp_path):
    photo(tmp_path / "images/a.jpg")
    mask(tmp_path / "masks/a.jpg", ((0, 255, 0), 4, 4, 90, 70), ((255, 0, 0), 10, 20, 30, 40))
    with pytest.raises(LesionError, match="#00ff00, #ff0000"):
        load_dataset(tmp_path)
    data = load_dataset(tmp_path, mask_classes={"#ff0000": "rust", "#00ff00": "background"})
    assert content(data) == {"images/a.jpg": [("rust", 10, 20, 30, 40)]}
    mask(tmp_path / "masks/a.jpg", (2, 10, 20, 30, 40))
    with pytest.raises(LesionError, match="save it as PNG"):
        load_dataset(tmp_path)


def test_a_smoothly_resized_mask_is_black_and_white(tmp_path):
    photo(tmp_path / "images/a.jpg")
    rows, columns = np.ogrid[:800, :1000]
    disc = Image.fromarray(np.hypot(rows - 400, columns - 500) < 200).convert("L")
    disc.resize((100, 80), Image.Resampling.BILINEAR).save(write(tmp_path / "masks/a.png", ""))
    assert content(load_dataset(tmp_path)) == {"images/a.jpg": [("lesion", 30, 20, 70, 60)]}


def test_the_voc_layout_with_its_void_objects_and_lists(tmp_path):
    border = (255, 8, 18, 52, 42)
    for name, split in (("a", "train"), ("b", "val")):
        photo(tmp_path / f"JPEGImages/{name}.jpg")
        mask(tmp_path / f"SegmentationClass/{name}.png", border, (1, 10, 20, 50, 40), mode="P")
        write(tmp_path / f"ImageSets/Segmentation/{split}.txt", name)
    objects = [border, (1, 10, 20, 30, 40), (2, 30, 20, 50, 40)]
    mask(tmp_path / "SegmentationObject/a.png", *objects, mode="P")
    data = load_dataset(tmp_path)
    assert content(data) == {
        "JPEGImages/a.jpg": [("lesion", 10, 20, 30, 40), ("lesion", 30, 20, 50, 40)],
        "JPEGImages/b.jpg": [("lesion", 10, 20, 50, 40)],
    }
    assert [item.split for item in data.photos] == ["train", "val"]
    write(tmp_path / "class_names.txt", "_background_\nscab")
    assert load_dataset(tmp_path).classes == ("scab",)


def test_masks_that_are_all_black_are_refused(tmp_path):
    photo(tmp_path / "images/a.jpg"), mask(tmp_path / "masks/a.png")
    with pytest.raises(LesionError, match="all black"):
        load_dataset(tmp_path)
