"""`predict` on a video or a camera."""

import logging
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from detect.core.errors import LesionError
from detect.core.folders import make_output_folder
from detect.core.interruption import deferred_interrupt
from detect.core.machine import process_rank
from detect.core.paths import first_free_path, numbered
from detect.core.results import results_in
from detect.formats.sheet import write_sheet
from detect.inference.loading import AnyModel
from detect.inference.predictions import Predictions
from detect.report.progress import tracked
from detect.tasks import Task
from detect.video import VideoFrame, open_video, write_video

log = logging.getLogger(__name__)


def predict_video(
    model: AnyModel,
    task: Task[Any],
    source: Path,
    out: Path,
    *,
    tile: int | None,
    draw: bool,
    seconds: float | None,
) -> Predictions:
    """Write a table with the rows of each frame, and a drawn video that keeps the source's time."""
    if process_rank()[1] > 1:
        raise LesionError(f"{source}: a video runs in one process; leave out torchrun")
    video = open_video(source)

    def work(frame: VideoFrame) -> tuple[VideoFrame, Any]:
        outlines_from = task.threshold if draw else None
        answer = task.kept(model.run([frame.pixels], tile=tile, outlines_from=outlines_from)[0])
        if draw:
            frame = frame._replace(pixels=np.asarray(task.draw(frame.pixels, answer)))
        return frame, answer

    counts: Counter[str] = Counter()
    frames = capped_frames = 0
    with ExitStack() as stack:
        stop = stack.enter_context(deferred_interrupt())
        stack.callback(stop.set)
        stream = video.frames(stop, math.inf if seconds is None else seconds)
        if (first := next(stream, None)) is None:
            raise LesionError(f"{source}: gives no frames")
        drawn_stem = f"{source.stem.replace(':', '-')}-drawn" if draw else None
        if video.live:
            csv, drawn = _recording_paths(out, task.file_name, drawn_stem)
            log.info("Recording from %s; Ctrl-C ends it", source)
        else:
            csv, drawn = stack.enter_context(_result_paths(out, task.file_name, drawn_stem))
        columns = ("filename", "frame", "seconds", *task.columns[1:])
        add_rows = stack.enter_context(write_sheet(csv, columns))
        add_picture = stack.enter_context(write_video(drawn, video.rate)) if drawn else None
        # Nothing waits in line for a live source, or the results would lag behind it.
        results = (map if video.live else model.map)(work, chain([first], stream))
        for frame, answer in tracked(results, video.stated_frames, "Predicting"):
            add_rows(
                (name, frame.number, round(frame.seconds, 3), *row)
                for name, *row in task.rows(source.name, answer)
            )
            counts.update(task.counted(answer))
            frames += 1
            capped_frames += task.is_capped(answer)
            if add_picture:
                add_picture(frame.pixels, seconds=frame.seconds)
        stopped = stop.is_set()
    if stopped and not video.live:
        log.warning("Stopped after %d frames; %s holds those", frames, csv)
        raise KeyboardInterrupt
    if video.damage:
        log.warning("%s: %s", source, video.damage)
    if capped_frames:
        log.warning(
            "%s: the model reached its limit of boxes on %d of %d frames; try `tile`",
            source,
            capped_frames,
            frames,
        )
    return Predictions(
        csv=csv,
        photos=frames,
        counts=task.in_order(counts),
        capped=(source.name,) if capped_frames else (),
        unreadable=(f"{source}: {video.damage}",) if video.damage else (),
        task=task,
        video=drawn,
    )


@contextmanager
def _result_paths(
    out: Path, table_name: str, drawn_stem: str | None
) -> Iterator[tuple[Path, Path | None]]:
    with results_in(out, "predictions") as claim:
        drawn = None
        if drawn_stem:
            names = (f"{stem}.mp4" for stem in numbered(drawn_stem))
            drawn = claim(next(name for name in names if not claim.is_users(name)), keep=True)
        yield claim(table_name), drawn


def _recording_paths(
    out: Path, table_name: str, drawn_stem: str | None
) -> tuple[Path, Path | None]:
    """A recording can't be made again, so it gets new files, which are the user's from then on."""
    make_output_folder(out)
    if drawn_stem is None:
        return first_free_path(out / table_name), None
    pairs = ((out / f"{stem}.csv", out / f"{stem}.mp4") for stem in numbered(drawn_stem))
    return next(pair for pair in pairs if not any(path.exists() for path in pair))
