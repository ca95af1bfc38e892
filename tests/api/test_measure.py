import gc
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import ExifTags, Image

import detect
from detect.data import duplicates
from detect.inference.loading import as_detector
from tests.inference.fakes import COLOURS, ColourDetector, spotted_leaf
from tests.support import SHARED, lesion, needs_shared, write

COLUMNS_OF_0_3 = {
    "photos": "filename lesions percent_leaf_area leaf_area_px lesion_area_px "
    "median_lesion_area_px lesions(rust) leaves note taken latitude longitude",
    "leaves": "filename leaf lesions percent_leaf_area leaf_area_px lesion_area_px lesions(rust)",
    "lesions": "filename class score xmin ymin xmax ymax leaf area_px diameter_px",
}


class Named(ColourDetector):
    classes = tuple(COLOURS)


def area(pixels, name):
    return (pixels == COLOURS[name]).all(axis=2).sum()


def with_info(**changes):
    model = as_detector(Named())
    model.info = model.info.model_copy(update=changes)
    return model


@pytest.fixture
def photos(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: "2026:07:01 09:30:00"}
    exif[ExifTags.IFD.GPSInfo] = {1: "S", 2: (20.0, 30.0, 0.0), 3: "W", 4: (41.0, 15.0, 36.0)}
    (folder := tmp_path / "photos").mkdir()
    Image.fromarray(spotted_leaf()).save(folder / "sick.png", exif=exif)
    Image.fromarray(spotted_leaf((320, 160), spots=())).save(folder / "well.png")
    return folder


@pytest.fixture
def masks(photos):
    """Labels for `photos`: 1 is leaf, and 2 lesion."""
    (folder := photos.parent / "masks").mkdir()
    for path in photos.iterdir():
        pixels = np.asarray(Image.open(path))
        is_leaf = (pixels < 255).any(axis=2)
        is_lesion = is_leaf & (pixels != COLOURS["leaf"]).any(axis=2)
        Image.fromarray(is_leaf.astype(np.uint8) + is_lesion).save(folder / path.name)
    return photos.parent


def test_outlines_and_organs_of_the_model_give_the_areas(photos, tmp_path):
    result = detect.measure(Named(), photos, tmp_path / "out")
    sick, well = result.table().to_dict("records")
    rust, spot, green = (area(spotted_leaf(), name) for name in ("rust", "<b>spot", "leaf"))
    leaf = rust + spot + green
    assert (sick["lesions"], sick["leaves"], sick["leaf_area_px"]) == (2, 1, leaf)
    assert sick["percent_leaf_area(rust)"] == pytest.approx(100 * rust / leaf, abs=1e-3)
    assert (sick["taken"], sick["latitude"]) == ("2026-07-01 09:30:00", -20.5)
    assert (well["lesions"], well["percent_leaf_area"]) == (0, 0) and "lesions(leaf)" not in well
    assert not Image.open(tmp_path / "out/sick.png").getexif()
    for table, columns in COLUMNS_OF_0_3.items():
        assert set(columns.split()) <= set(result.table(table))


def test_it_counts_the_rows_that_predict_gives_however_they_overlap(photos, tmp_path):
    class Twice(Named):
        def detect(self, photos):
            found = super().detect(photos)[0]
            rust = found.of_classes(["rust"])
            return [found.concatenate([found, rust.replace(labels=["<b>spot"] * len(rust))])]

    detect.predict(Twice(), photos / "sick.png", tmp_path / "predicted")
    predicted = pd.read_csv(tmp_path / "predicted/detections.csv").query("`class` != 'leaf'")
    assert detect.measure(Twice(), photos / "sick.png").lesions == len(predicted) == 3


def test_a_list_of_photos_needs_no_folder_and_shows_in_a_notebook(photos):
    result = detect.measure(Named(), [photos / "sick.png", str(photos / "well.png")])
    html, folder = result._repr_html_(), result.folder
    assert "<td>sick.png</td>" in html and "<img" in html and "<b>" not in html
    assert result.overlay("sick.png").width >= 300
    del result
    gc.collect()
    assert not folder.exists()


def test_a_photo_without_a_leaf_gets_a_reason_and_no_figure(tmp_path):
    Image.new("RGB", (300, 200), "white").save(tmp_path / "wall.png")
    result = detect.measure(Named(), tmp_path / "wall.png")
    row = result.table().iloc[0]
    assert row["note"] == "no leaf was found" and result.mean_percent is None
    assert row[["lesions", "percent_leaf_area", "lesions(rust)", "lesion_area_px"]].isna().all()


def test_boxes_of_whole_leaves_are_no_lesions(photos):
    table = detect.measure(with_info(counts_lesions=False), photos).table()
    assert table[["lesions", "percent_leaf_area"]].isna().all(axis=None)
    assert table["note"].str.contains("not lesions").all()


@pytest.mark.parametrize(
    ("verb", "model", "headline"),
    [
        ("measure", "field-diseases", r"No count for \d photos?:"),
        ("predict", "field-diseases", r"\d+ detections? on \d photos?:"),
        ("predict", "leaves", r"\d photos? searched for leaf, not for lesions:"),
    ],
)
def test_a_model_that_counts_no_lesions_reports_none(verb, model, headline, photos):
    output = lesion(verb, model, photos, "--out", photos.parent / f"{verb}-{model}").stdout
    assert re.match(headline, output)


def test_a_model_that_learnt_nothing_is_refused(photos):
    with pytest.raises(detect.LesionError, match="AP50 0"):
        detect.measure(with_info(training={"val_ap50": 0.0}), photos)


def test_masks_are_measured_exactly_and_are_their_own_reference(masks, tmp_path_factory):
    out = tmp_path_factory.mktemp("out")
    classes = "--mask-class", "1=leaf", "--mask-class", "2=lesion"
    lesion("measure", masks, masks / "photos", "--out", out / "truth", *classes)
    truth = pd.read_csv(out / "truth/photos.csv")
    rust, spot = area(spotted_leaf(), "rust"), area(spotted_leaf(), "<b>spot")
    assert truth["lesion_area_px"].tolist() == [rust + spot, 0]
    result = detect.measure(Named(), masks / "photos", reference=out / "truth/photos.csv")
    assert [row.concordance for row in result.agreement] == pytest.approx([1, 1])


def test_labels_follow_a_copy_but_not_a_namesake(masks, tmp_path_factory):
    dataset = detect.load_dataset(masks, mask_classes={"1": "leaf", "2": "lesion"})
    copies = tmp_path_factory.mktemp("copies")
    shutil.copy(masks / "photos/sick.png", copies)
    shutil.copy(masks / "photos/sick.png", copies / "well.png")
    copy, namesake = detect.measure(dataset, copies).table().to_dict("records")
    assert copy["lesions"] == 2 and np.isnan(namesake["lesions"])
    assert namesake["note"] == "the photo has no labels"


def test_training_photos_stay_out_of_the_agreement_unless_kept(masks):
    dataset = detect.load_dataset(masks, mask_classes={"1": "leaf", "2": "lesion"})
    hashes = duplicates.perceptual_hashes(dataset.with_photos(dataset.photos[:1]))[1]
    model = with_info(photos={"train": duplicates.to_text(hashes)})
    reference = write(masks / "raters.csv", "filename,lesions\nsick.png,2\nwell.png,0")
    for keep, left_out in ((False, ("sick.png",)), (True, ())):
        result = detect.measure(model, masks / "photos", reference=reference, keep_copies=keep)
        assert result.training_copies == left_out


def test_each_photo_s_marker_gives_its_square_millimetres(photos):
    card = Image.open(Path(__file__).parents[2] / "annotations/marker.png").convert("RGB")
    photo = Image.new("RGB", (600, 260), "white")
    photo.paste(Image.fromarray(spotted_leaf()))
    photo.paste(card.resize((240, 240), Image.Resampling.BOX), (330, 10))  # 4 px a millimetre
    photo.save(photos / "marked.png")
    result = detect.measure(Named(), photos)
    marked, sick, _ = result.table().to_dict("records")
    assert marked["lesion_area_mm2"] == pytest.approx(sick["lesion_area_px"] / 16, rel=0.01)
    assert marked["leaves"] == 1 and np.isnan(sick["leaf_area_mm2"])
    assert result.table("lesions")["diameter_mm"].max() == pytest.approx(12.5, rel=0.02)


def test_a_second_run_replaces_our_tables_but_none_that_the_user_changed(photos, tmp_path):
    for _ in range(2):
        detect.measure(Named(), photos, tmp_path / "out", draw=False)
    edited = write(tmp_path / "out/leaves.csv", "filename,leaf\n")
    with pytest.raises(detect.LesionError, match="leaves.csv: would be overwritten"):
        detect.measure(Named(), photos, tmp_path / "out", draw=False)
    assert edited.read_text() == "filename,leaf\n"


@needs_shared
def test_severity_agrees_with_the_masks_of_real_leaves():
    data = SHARED / "data/coffee-lesions"
    paths = [photo.path for photo in detect.load_dataset(data).split("val").photos]
    result = detect.measure("coffee-lesions", paths, reference=data / "severity.csv", draw=False)
    assert not result.without_percent and min(row.concordance for row in result.agreement) > 0.9
