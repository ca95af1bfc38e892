"""Running a model over a dataset, for the harness."""

from dataclasses import replace
from typing import Any

from detect.core.dataset import Dataset
from detect.core.detector import Detector
from detect.core.errors import LesionError
from detect.core.machine import process_rank
from detect.images import UnreadablePhotoError
from detect.inference.loading import AnyModel, as_model
from detect.inference.processes import gathered


def run_on_dataset(
    model: AnyModel | Detector, dataset: Dataset, tile: int | None = None
) -> tuple[Dataset, dict[str, Any]]:
    """The photos that could be read, and the answer for each.

    Detections have outlines where the truth has. Under torchrun each process takes its share.
    """
    rank, processes = process_rank()
    share = dataset.photos[rank::processes]
    results = as_model(model).run_files(
        [photo.path for photo in share],
        lambda _, answer: answer,
        tile=tile,
        outlines_from=0 if dataset.has_outlines else None,
    )
    answers, unreadable = {}, []
    for part in gathered(list(zip((photo.name for photo in share), results, strict=True))):
        for name, result in part:
            if isinstance(result, UnreadablePhotoError):
                unreadable.append(str(result))
            else:
                answers[name] = result
    if not answers:
        raise LesionError(f"None of the photos can be read. {unreadable[0]}")
    readable = dataset.with_photos(photo for photo in dataset.photos if photo.name in answers)
    return replace(readable, unreadable=(*dataset.unreadable, *unreadable)), answers
