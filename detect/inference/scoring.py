"""Running a model over a dataset, for the harness."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from detect.core.dataset import Dataset
from detect.core.detector import Detector
from detect.core.errors import LesionError
from detect.core.machine import process_rank
from detect.images import UnreadablePhotoError, read_photo
from detect.inference.base import Predictor
from detect.inference.processes import gathered


def run_on_dataset(
    model: Predictor[Any] | Detector, dataset: Dataset, tile: int | None = None
) -> tuple[Dataset, dict[str, Any]]:
    """The photos that could be read, and the answer for each. Under torchrun each process takes its share."""
    rank, processes = process_rank()
    share = dataset.photos[rank::processes]
    results: Iterable[Any]
    if isinstance(model, Predictor):
        results = model.run_files(
            [photo.path for photo in share],
            lambda _, answer: answer,
            tile=tile,
            outlines_from=0 if dataset.has_outlines else None,
        )
    else:
        results = (model.detect([read_photo(photo.path)[0]])[0] for photo in share)
    own = dict(zip((photo.name for photo in share), results, strict=True))
    everything = {name: result for part in gathered(own) for name, result in part.items()}
    answers = {
        name: result
        for name, result in everything.items()
        if not isinstance(result, UnreadablePhotoError)
    }
    unreadable = [
        str(result) for result in everything.values() if isinstance(result, UnreadablePhotoError)
    ]
    if not answers:
        raise LesionError(f"None of the photos can be read. {unreadable[0]}")
    readable = dataset.with_photos(photo for photo in dataset.photos if photo.name in answers)
    return replace(readable, unreadable=(*dataset.unreadable, *unreadable)), answers
