"""`predict`."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from detect.api.sources import PhotoBatch
from detect.core.errors import LesionError
from detect.core.folders import make_output_folder
from detect.core.machine import process_rank
from detect.core.paths import StrPath
from detect.formats.prelabels import Prelabels
from detect.formats.sheet import write_sheet
from detect.images import write_photo
from detect.inference.answers import Answers, Predictions
from detect.inference.loading import AnyModel, as_detector, as_model
from detect.inference.processes import gathered
from detect.video import is_video

log = logging.getLogger(__name__)
_ROUND_PHOTOS = 512  # under torchrun, each process hands in its results after so many


def predict(
    model: AnyModel | StrPath,
    source: StrPath,
    out: StrPath,
    *,
    min_score: float | None = None,
    tile: int | None = None,
    draw: bool = True,
    labels: str | None = None,
    seconds: float | None = None,
    device: str = "auto",
) -> Predictions:
    """Write `detections.csv`, or a classifier's `diagnoses.csv`, and drawn copies into `out`.

    Args:
        source: a photo, a tree of folders, a video, `camera` or `camera:N`.
        min_score: overrides the threshold that was chosen on the validation photos.
        tile: for photos that show far more than the training photos did: the side, in pixels, of a square that
            shows about as much as one of those.
        labels: `voc` or `yolo`, to also write pre-labels into `out/labels`.
        seconds: how much of a video or camera to take.
    """
    source, out = Path(source), Path(out)
    if is_video(source):
        from detect.api.predict_video import predict_video

        if labels:
            raise LesionError(f"{source}: pre-labels are for photos, not for a video")
        return predict_video(
            Answers(as_model(model, device), min_score), source, out, tile, draw, seconds
        )
    batch = PhotoBatch(source, out)
    pictures = batch.picture_paths() if draw else {}
    answers = Answers((as_detector if labels else as_model)(model, device), min_score)
    classes, paths = answers.model.classes, batch.paths
    prelabels = Prelabels(labels, out / "labels", classes, batch.names) if labels else None

    def finish(path: Path, answer: Any) -> tuple[Path, Any]:
        answer = answers.kept(answer)
        if draw:
            write_photo(pictures[path], answers.drawn(path, answer))
        return path, answer

    rank, processes = process_rank()

    def results() -> Iterator[Any]:
        if processes == 1:
            yield from answers.model.run_files(paths, finish, tile=tile)
            return
        for start in range(0, len(paths), _ROUND_PHOTOS * processes):
            part = paths[start : start + _ROUND_PHOTOS * processes]
            shares = gathered(
                list(answers.model.run_files(part[rank::processes], finish, tile=tile))
            )
            yield from (
                shares[position % processes][position // processes] for position in range(len(part))
            )

    gathered(None)  # every process has looked at `out` before any writes into it
    make_output_folder(out)
    csv = out / answers.file_name
    counts: Counter[str] = Counter()
    with ExitStack() as stack:
        add_rows = (
            stack.enter_context(write_sheet(csv, answers.columns)) if rank == 0 else lambda _: None
        )
        for path, answer in batch.readable(results(), "Predicting"):
            add_rows(answers.rows(batch.names[path], answer))
            counts.update(answers.labels(answer))
            if answers.has_boxes:
                batch.note_cap(batch.names[path], answer)
            if prelabels and rank == 0:
                prelabels.add(path, answer)
    if prelabels:
        log.info("%s", prelabels.summary())
    gathered(None)
    by_class = {name: counts[name] for name in classes}
    return Predictions(
        csv,
        len(paths) - len(batch.unreadable),
        by_class,
        tuple(batch.capped),
        tuple(batch.unreadable),
        answers.has_boxes,
    )
