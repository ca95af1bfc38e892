"""A model's main figure on distorted copies of the photos."""

from dataclasses import replace
from functools import partial
from typing import Any

from detect.core.dataset import Dataset, Photo
from detect.data.distortions import DISTORTIONS
from detect.images import read_photo, size_of
from detect.inference.loading import AnyModel
from detect.report.progress import tracked


def under_distortions(
    model: AnyModel, dataset: Dataset, tile: int | None, any_lesion: bool = False
) -> dict[tuple[str, str], float]:
    """AP50, or a classifier's accuracy, by kind and strength of distortion."""

    def distorted(numbered: tuple[int, Photo]) -> list[tuple[Photo, Any]]:
        """The photo's truth and the model's answer under each distortion."""
        seed, photo = numbered
        pixels, _ = read_photo(photo.path, partial(model.input_size, tile=tile))
        size = size_of(pixels)
        truth = photo.boxes.rescaled(photo.size, size)
        pairs = []
        for distortion in DISTORTIONS:
            copy, moved = distortion.applied(pixels, truth, seed)
            (answer,) = model.run_scaled([(copy, size)], tile=tile)
            # The figure is one of boxes. Outlines only tell where a turned box ends.
            pairs.append((replace(photo, size=size, boxes=moved.replace(outlines=None)), answer))
        return pairs

    by_photo = model.map(distorted, enumerate(dataset.photos), ahead=1)
    by_distortion = zip(*tracked(by_photo, len(dataset), "Distorting"), strict=True)
    figures = {}
    for distortion, pairs in zip(DISTORTIONS, by_distortion, strict=True):
        photos = dataset.with_photos(photo for photo, _ in pairs)
        answers = {photo.name: answer for photo, answer in pairs}
        scores = model.task.score(photos, answers, any_lesion=any_lesion)
        figures[distortion.kind, distortion.label] = getattr(scores, model.task.main_figure)
    return figures
