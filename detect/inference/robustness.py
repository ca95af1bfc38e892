"""A model's main figure on distorted copies of the photos."""

from dataclasses import replace
from functools import partial
from typing import Any

from detect.core import geometry
from detect.core.dataset import Dataset, Photo
from detect.core.instances import Boxes
from detect.core.parallel import ordered_map
from detect.data.distortions import DISTORTIONS
from detect.images import read_photo, size_of
from detect.inference.loading import AnyModel
from detect.metrics.classification import score_diagnoses
from detect.metrics.evaluation import score_detections
from detect.report.progress import tracked


def under_distortions(
    model: AnyModel, dataset: Dataset, tile: int | None
) -> dict[tuple[str, str], float]:
    """AP50, or a classifier's accuracy, by kind and strength of distortion."""

    def answers(numbered: tuple[int, Photo]) -> list[tuple[Photo, Any]]:
        number, photo = numbered
        pixels, _ = read_photo(photo.path, partial(model.input_size, tile=tile))
        size, own = size_of(pixels), photo.boxes
        boxes = Boxes(
            geometry.rescaled(own.xyxy, photo.size, size), own.labels, own.difficult, own.crowd
        )
        copies = (distortion.applied(pixels, boxes, number) for distortion in DISTORTIONS)
        return [
            (replace(photo, boxes=moved), model.run_scaled([(copy, size)])[0])
            for copy, moved in copies
        ]

    results = list(
        tracked(
            ordered_map(answers, enumerate(dataset.photos), ahead=1), len(dataset), "Distorting"
        )
    )
    figures = {}
    for distortion, pairs in zip(DISTORTIONS, zip(*results, strict=True), strict=True):
        scored = (
            dataset.with_photos(photo for photo, _ in pairs),
            {photo.name: answer for photo, answer in pairs},
        )
        figure = (
            score_diagnoses(*scored).accuracy
            if dataset.has_diagnoses
            else score_detections(*scored).ap50
        )
        figures[distortion.kind, distortion.label] = figure
    return figures
