import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import detect
from detect import Boxes, Detections, LesionError
from detect.api.contenders import contender_of
from detect.data import duplicates
from detect.formats.sheet import read_frame_of_ours
from detect.inference.loading import as_model
from detect.report.text import comparison_text, evaluation_text
from tests.support import dataset_of, lesion_in_process, photo, write

SPOT = [10, 10, 40, 40]
HEADER = "filename,class,score,xmin,ymin,xmax,ymax"


class Spotter:
    score_threshold = 0.5

    def __init__(self, label="rust"):
        self.classes = (label,)

    def detect(self, photos):
        return [Detections([SPOT], self.classes, [0.9]) for _ in photos]


def trained_on(dataset):
    model = as_model(Spotter())
    hashes = duplicates.to_text(duplicates.perceptual_hashes(dataset)[1])
    model.info = model.info.model_copy(update={"photos": {"train": hashes}})
    return model


@pytest.fixture
def leaky(tmp_path):
    """Two photos in train, and three in test, of which `copy.jpg` is one of train's."""
    names = ["train/a.jpg", "train/b.jpg", "test/c.jpg", "test/d.jpg"]
    for seed, name in enumerate(names):
        photo(tmp_path / "data" / name, seed=seed)
    shutil.copy(tmp_path / "data/train/a.jpg", tmp_path / "data/test/copy.jpg")
    names.append("test/copy.jpg")
    rows = (f"{name},rust,10,10,40,40" for name in names)
    write(tmp_path / "data/labels.csv", "\n".join(["filename,class,xmin,ymin,xmax,ymax", *rows]))
    write(tmp_path / "found.csv", f"{HEADER}\ntest/copy.jpg,rust,0.9,10,10,40,40")
    return detect.load_dataset(tmp_path / "data")


def graded(photos, seed=0):
    """Six lesions a photo, with hits and false alarms at all scores."""
    rng, boxes = np.random.default_rng(seed), [[20 * n, 0, 20 * n + 10, 10] for n in range(9)]
    found = {
        f"{number}.jpg": Detections(boxes, ["a"] * 9, rng.uniform(0.01, [1] * 6 + [0.5] * 3))
        for number in range(photos)
    }
    return dataset_of(*[Boxes(boxes[:6], ["a"] * 6)] * photos), found


def test_copies_of_training_photos_are_left_out_and_counted(leaky, tmp_path):
    command = ["evaluate", "data", "--detections", "found.csv"]
    result = lesion_in_process(*command, "--out", "out", cwd=tmp_path)
    scores = json.loads((tmp_path / "out/scores.json").read_text())
    assert (scores["photos"], scores["training_copies"], scores["ap50"]) == (2, 1, 0)
    for text in (result.stdout, (tmp_path / "out/report.html").read_text()):
        assert "copies of training photos: 1 photo, such as test/copy.jpg. --keep-copies" in text
    kept = json.loads(lesion_in_process(*command, "--keep-copies", "--json", cwd=tmp_path).stdout)
    assert (kept["photos"], kept["training_copies"]) == (3, 0)
    assert "trained on 1 of these 3 photos" in kept["notes"][0]


def test_a_model_is_judged_by_the_photos_that_it_saw(leaky):
    saw_train, saw_c = (
        trained_on(leaky.split("train")),
        trained_on(
            leaky.with_photos(photo for photo in leaky.photos if photo.name == "test/c.jpg")
        ),
    )
    assert detect.evaluate(leaky, saw_c).match_table.photo_names == ("test/d.jpg", "test/copy.jpg")
    both = detect.compare(leaky, [saw_train, saw_c])
    assert [entry.scores.match_table.photo_names for entry in both.entries] == [("test/d.jpg",)] * 2
    assert [entry.name for entry in both.entries] == ["Spotter", "Spotter-2"]
    on_train = detect.evaluate(leaky, saw_train, split="train")
    assert on_train.photos == 2 and "flatter" in on_train.notes[0]


def test_nothing_but_training_photos_is_refused(leaky):
    unsplit = leaky.with_photos(replace(photo, split=None) for photo in leaky.photos)
    with pytest.raises(LesionError, match="all 5 photos are training photos"):
        detect.evaluate(unsplit, trained_on(unsplit))
    assert detect.evaluate(unsplit, trained_on(unsplit), keep_copies=True).photos == 5


@pytest.mark.parametrize(
    ("diseased", "healthy", "groups", "said"),
    [(2, 0, 0, "2 photos"), (3, 40, 0, "3 photos"), (40, 0, 4, "4 groups")],
)
def test_too_few_photos_or_groups_get_no_interval(diseased, healthy, groups, said):
    data = dataset_of(*[Boxes([SPOT], ["a"])] * diseased, *[Boxes()] * healthy)
    if groups:
        data = data.with_photos(
            replace(photo, group=f"plot {row % groups}") for row, photo in enumerate(data.photos)
        )
    found = {f"{row}.jpg": Detections([SPOT], ["a"], [0.9]) for row in range(diseased)}
    comparison = detect.compare(data, {"right": found, "blind": {}})
    assert comparison.table()[["ap50_low", "ap50_high"]].isna().all(axis=None)
    assert not any(difference.is_clear for difference in comparison.differences)
    assert f"rest on {said} with boxes: too few for an interval" in comparison_text(comparison)


def test_headlines_and_intervals_are_uncapped_and_never_a_point():
    boxes = [[12 * n, 0, 12 * n + 10, 10] for n in range(200)]
    data = dataset_of(*[Boxes(boxes, ["a"] * 200)] * 10)
    found = {photo.name: Detections(boxes, ["a"] * 200, [1] * 200) for photo in data.photos}
    comparison = detect.compare(data, [found])
    (row,), (entry,) = comparison.rows(), comparison.entries
    assert (row["ap50"], row["ap50_low"], row["ap50_high"]) == pytest.approx((1, 0.025**0.1, 1))
    assert row["coco_ap50"] == entry.scores.to_dict()["ap50"] == pytest.approx(51 / 101)
    assert evaluation_text(entry.scores).splitlines()[1].split() == ["AP50", "1.000"]


def test_a_cut_list_doesn_t_lose_to_the_list_that_it_was_cut_from():
    data, found = graded(30)
    cut = {name: detections.above(0.4) for name, detections in found.items()}
    comparison = detect.compare(data, {"whole": found, "cut": cut})
    whole_scores, cut_scores = (entry.scores for entry in comparison.entries)
    assert whole_scores.ap50 > cut_scores.ap50 + 0.2 and whole_scores.cut_at is None
    for difference in comparison.differences:
        assert difference.interval == pytest.approx((0, 0, 0)) and not difference.is_clear
    assert "both cut at 0.4" in comparison_text(comparison)


def test_a_cut_neither_makes_nor_hides_a_clear_difference():
    data, found = graded(30)
    cut = {name: detections.above(0.4) for name, detections in found.items()}
    modest = {name: rows.replace(scores=rows.scores / 2) for name, rows in found.items()}
    blind = {name: rows[3:] for name, rows in cut.items()}
    differences = detect.compare(data, {"cut": cut, "modest": modest, "blind": blind}).differences
    clear = {(d.first, d.second) for d in differences if d.is_clear and d.figure == "ap50"}
    assert ("cut", "blind") in clear and ("cut", "modest") not in clear


def test_one_model_of_any_lesion_makes_all_score_so(leaky):
    comparison = detect.compare(leaky, [Spotter("lesion"), Spotter("blight")])
    assert comparison.table()["ap50"].tolist() == [1, 1]
    assert "over any lesion" in comparison._repr_html_()


def test_a_finder_of_leaves_isn_t_compared_with_one_of_lesions():
    data = dataset_of(Boxes([SPOT, SPOT], ["leaf", "rust"]))
    found = {name: {"0.jpg": Detections([SPOT], [name], [0.9])} for name in ("leaf", "rust")}
    assert detect.evaluate(data, detections=found["leaf"]).ap50 == 1
    with pytest.raises(LesionError, match="leaf finds only organs"):
        detect.compare(data, found)


def test_a_user_s_detector_is_tiled_and_distorted(leaky, tmp_path):
    assert detect.evaluate(leaky, Spotter(), tile=64).precision < 1
    detect.evaluate(leaky, Spotter(), robustness=True, out=tmp_path / "out")
    table = read_frame_of_ours(tmp_path / "out/robustness.csv", ["model", "distortion"])
    assert set(table["model"]) == {"Spotter"}
    assert table.groupby("distortion")["ap50"].min()[["none", "rotation"]].tolist() == [1, 0]


def test_a_user_s_file_stops_a_report_before_any_scoring(leaky, tmp_path):
    mine = write(tmp_path / "out/matches.csv", "mine")
    with pytest.raises(LesionError, match=r"matches\.csv: would be overwritten"):
        detect.compare(leaky, [tmp_path / "absent.csv"], tmp_path / "out")
    assert mine.read_text() == "mine"


def test_models_are_named_after_their_files(leaky, tmp_path):
    files = [tmp_path / folder / "run/detections.csv" for folder in ("first", "second")]
    for file in files:
        write(file, (tmp_path / "found.csv").read_text())
    comparison = detect.compare(leaky, [*files, tmp_path / "found.csv"])
    assert list(comparison.table().index) == ["first/run", "second/run", "found"]
    assert contender_of("coffee-lesions", "cpu").names[0] == "coffee-lesions"


def test_scores_show_as_tables_in_a_notebook():
    data = dataset_of(Boxes([SPOT], ["<b>rust"]))
    shown = detect.evaluate(data, detections={})._repr_html_()
    assert shown.count("<table") == 2 and "&lt;b&gt;rust" in shown and "<b>" not in shown
