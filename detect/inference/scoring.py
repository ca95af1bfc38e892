"""Running a model over a dataset, for the harness."""

from dataclasses import replace

from detect.core.boxes import Detections
from detect.core.dataset import Dataset
from detect.core.detector import Detector
from detect.core.errors import LesionError
from detect.core.machine import process_rank
from detect.images import UnreadablePhotoError, read_photo
from detect.inference.predictor import Model
from detect.inference.processes import gathered


def detect_dataset(
    detector: Detector, dataset: Dataset, tile: int | None = None
) -> tuple[Dataset, dict[str, Detections]]:
    """The photos that could be read, and the candidates on each. Under torchrun each process takes its share."""
    rank, processes = process_rank()
    share = dataset.photos[rank::processes]
    if isinstance(detector, Model):
        results = detector.detect_files([photo.path for photo in share], lambda _, found: found, tile=tile)
    else:
        results = (detector.detect([read_photo(photo.path)[0]])[0] for photo in share)
    own = dict(zip((photo.name for photo in share), results, strict=True))
    everything = {name: result for part in gathered(own) for name, result in part.items()}
    found = {name: result for name, result in everything.items() if isinstance(result, Detections)}
    unreadable = [str(result) for result in everything.values() if isinstance(result, UnreadablePhotoError)]
    if not found:
        raise LesionError(f"None of the photos can be read. {unreadable[0]}")
    readable = dataset.with_photos(photo for photo in dataset.photos if photo.name in found)
    return replace(readable, unreadable=(*dataset.unreadable, *unreadable)), found
