import threading

import pytest
from PIL import Image

import detect
from detect.core.dataset import Dataset, Photo
from detect.inference.loading import as_detector
from detect.inference.robustness import under_distortions
from tests.inference.fakes import ColourDetector, spotted_leaf


@pytest.fixture
def dataset(tmp_path):
    photos = []
    for number in range(3):
        pixels = spotted_leaf(spots=[("rust", 80 + 60 * number, 100, 12 + 4 * number)])
        Image.fromarray(pixels).save(path := tmp_path / f"{number}.png")
        (found,) = ColourDetector().detect([pixels])
        boxes = detect.Boxes(found.xyxy, found.labels, outlines=found.outlines)
        photos.append(Photo(path.name, path, (300, 200), boxes))
    return Dataset(tmp_path, ("leaf", "rust"), tuple(photos))


def test_it_gets_whole_photos_in_the_callers_thread_or_else_tiles(dataset):
    threads = set()

    class Watched(ColourDetector):
        def detect(self, photos):
            threads.add(threading.current_thread())
            return super().detect(photos)

    whole, tiled = Watched(), Watched()
    expected = detect.predict(whole, dataset).table().query("`class` == 'rust'")
    found = detect.predict(tiled, dataset.root, tile=128).table().query("`class` == 'rust'")
    assert whole.sizes == [(300, 200)] * 3 and max(map(max, tiled.sizes)) <= 160
    assert found.to_numpy().tolist() == expected.to_numpy().tolist() and len(found) == 3
    assert threads == {threading.current_thread()}


def test_outlines_keep_turned_boxes_true_under_distortions(dataset):
    figures = under_distortions(as_detector(ColourDetector()), dataset, None)
    assert figures["none", ""] == figures["rotation", "45°"] == 1
    assert figures["brightness", "×0.5"] == 0


@pytest.mark.parametrize("answer", [None, [], [[]], detect.Detections()])
def test_a_wrong_answer_is_explained(answer):
    detector = ColourDetector()
    detector.detect = lambda photos: answer
    with pytest.raises(detect.LesionError, match="ColourDetector.detect must return a list"):
        detect.predict(detector, spotted_leaf())


def test_its_classes_order_the_counts_and_its_organs_are_not_counted():
    detector = ColourDetector()
    detector.classes, detector.organs = ("rust", "blight", "leaf", "<b>spot"), ("<b>spot",)
    counts = detect.predict(detector, spotted_leaf()).counts
    assert list(counts.items()) == [("rust", 1), ("blight", 0)]
    detector.classes = ("rust", "leaf")
    with pytest.raises(detect.LesionError, match="don't list: <b>spot"):
        detect.predict(detector, spotted_leaf())


def test_what_needs_the_network_says_so(dataset, tmp_path):
    with pytest.raises(detect.LesionError, match="ColourDetector: explain needs the network"):
        detect.explain(ColourDetector(), dataset.root, tmp_path / "out")
    with pytest.raises(detect.LesionError, match="dict is no model"):
        detect.predict({}, dataset.root)
