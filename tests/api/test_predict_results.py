"""What `predict` returns and writes, with detectors that need no training."""

import io
import sys

import numpy as np
import pytest
from PIL import Image

import detect
from detect.core.diagnosis import Diagnosis
from detect.core.outline import Outline
from detect.inference.instance_masks import instance_map, mask_names
from tests.inference.fakes import COLOURS, ColourDetector, spotted_leaf
from tests.support import finished, python, write

SEVEN = ["filename", "class", "score", "xmin", "ymin", "xmax", "ymax"]


def saved(path, pixels=None):
    Image.fromarray(spotted_leaf() if pixels is None else pixels).save(write(path, ""), "PNG")
    return path


def test_a_list_of_photos_needs_no_folder_and_gives_the_same_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blank = np.full((40, 60, 3), 255, np.uint8)
    photos = [saved(tmp_path / "in/a/=1.png"), saved(tmp_path / "in/b/007.png", blank)]
    result = detect.predict(ColourDetector(), photos)
    assert result.csv is None and [path.name for path in tmp_path.iterdir()] == ["in"]
    assert result.table().equals(detect.predict(ColourDetector(), photos, "out").table())
    assert [prediction.photo for prediction in result] == photos
    assert result[0] is result["a/=1.png"] and not result[-1].detections


def test_arrays_and_images_are_photos_too(tmp_path):
    photos = [spotted_leaf(), Image.fromarray(spotted_leaf(spots=())), saved(tmp_path / "a.png")]
    result = detect.predict(ColourDetector(), photos)
    assert [len(prediction.lesions) for prediction in result] == [2, 0, 2]
    assert result.table().filename.unique().tolist() == ["photo-1", "photo-2", "a.png"]


def test_organs_are_rows_but_no_lesions(tmp_path):
    result = detect.predict(ColourDetector(), saved(tmp_path / "a.png"), tmp_path / "out")
    assert result.table()["class"].tolist() == ["leaf", "rust", "<b>spot"]
    assert result.counts == {"<b>spot": 1, "rust": 1}
    assert result.headline() == "2 lesions on 1 photo"


@pytest.mark.parametrize("name", ["detections.csv", "masks/a.png", "a.png"])
def test_a_users_file_is_never_replaced(name, tmp_path):
    photo, theirs = saved(tmp_path / "in/a.png"), write(tmp_path / "out" / name, "theirs")
    with pytest.raises(detect.LesionError, match="overwritten"):
        detect.predict(ColourDetector(), photo, tmp_path / "out", masks=True)
    assert theirs.read_text() == "theirs"


def test_class_scores_are_columns_only_below_the_threshold():
    class Unsure:
        score_threshold, classes = 0.5, ("rust", "miner")

        def detect(self, photos):
            return [detect.Detections.from_class_scores([[1, 1, 9, 9]], [0.6, 0.3], self.classes)]

    for min_score in (None, 0.5, 0.55):
        assert list(detect.predict(Unsure(), spotted_leaf(), min_score=min_score).table()) == SEVEN
    full = detect.predict(Unsure(), spotted_leaf(), min_score=0).table()
    assert full.iloc[0, 7:].to_dict() == {"score(rust)": 0.6, "score(miner)": 0.3}


@pytest.mark.parametrize("outlines", [True, False])
def test_a_mask_numbers_the_rows_of_the_upright_photo(outlines, tmp_path):
    pixels, exif = spotted_leaf(), Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(pixels)).save(photo := tmp_path / "a.png", exif=exif)
    result = detect.predict(ColourDetector(outlines), photo, tmp_path / "out", masks=True)
    mask = np.asarray(Image.open(tmp_path / "out/masks/a.png"))
    assert (mask.dtype, mask.shape, mask[100, 150], mask[0, 0]) == (np.uint16, (200, 300), 1, 0)
    for row, name in list(enumerate(result.table()["class"], 1))[1:]:
        truth = (pixels == COLOURS[name]).all(axis=2)
        assert ((mask == row) != truth).sum() <= (0 if outlines else 0.1 * truth.sum())

    detect.predict(ColourDetector(outlines), photo, tmp_path / "out", min_score=0.92)
    assert not (tmp_path / "out/masks/a.png").exists()  # its rows are gone


def test_smaller_lesions_lie_on_top_and_none_vanishes():
    boxes = np.array([[4, 4, 8, 8], [0, 0, 20, 20], [0, 0, 10, 10], [15.1, 15.1, 15.3, 15.3]])
    outlines = [Outline([box[[0, 1, 2, 1, 2, 3, 0, 3]]]) for box in boxes]
    found = detect.Detections(boxes, ["a", "a", "leaf", "a"], [1] * 4, outlines=outlines)
    values, counts = np.unique(instance_map(found, (20, 20), ["leaf"]), return_counts=True)
    assert (values.tolist(), counts.tolist()) == ([1, 2, 4], [16, 383, 1])


def test_two_photos_never_share_a_masks_name():
    photos = ["b.jpg", "p/b.jpg", "a.jpg", "A.png", "a.jpg.tif", "s.tif", "s.tif#2", "c.jpg"]
    names = mask_names(photos, taken=["masks/c.png"])
    assert names[:4] == ["masks/b.png", "masks/p/b.png", "masks/a.jpg.png", "masks/A.png.png"]
    assert len({name.casefold() for name in [*names, "masks/c.png"]}) == len(photos) + 1


def test_results_show_in_a_notebook_and_names_stay_text(tmp_path):
    result = detect.predict(ColourDetector(), saved(tmp_path / "a&b.png"))
    diagnosis = Diagnosis(["<b>spot", "rust"], np.array([0.25, 0.75]))
    classified = detect.Classification(spotted_leaf(), diagnosis)
    for shown in (result, result[0], classified):
        html = shown._repr_html_()
        assert "<img" in html and "<td>&lt;b&gt;spot</td>" in html and "<b>" not in html
    assert "<figcaption>a&amp;b.png" in result._repr_html_()
    for shown in (result[0], classified):
        assert Image.open(io.BytesIO(shown._repr_png_())).size == (900, 600)


@pytest.mark.parametrize(("classes", "counts"), [(["leaf"], False), (["leaf", "rust"], True)])
def test_only_a_model_of_lesions_shows_their_number_in_a_notebook(classes, counts):
    found = detect.Detections([[10, 10, 200, 200]], ["leaf"], [0.9])
    html = detect.Prediction(spotted_leaf(), found, classes, ["leaf"])._repr_html_()
    assert ("0 lesions" in html) == counts


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_2000_outlines_on_48_megapixels_take_under_a_gigabyte(tmp_path):
    spots = [("rust", 1300 + 108 * x, 1100 + 95 * y, 22) for x, y in np.ndindex(50, 40)]
    Image.fromarray(spotted_leaf((8000, 6000), spots)).save(tmp_path / "a.png", compress_level=1)
    script = """
import detect
from tests.inference.fakes import ColourDetector
result = detect.predict(ColourDetector(), "a.png", "out", tile=768, masks=True)
assert result[0].lesions.outlined.sum() == 2000
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    done = finished(python("-c", script, cwd=tmp_path))
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) * 1024 < 1e9
