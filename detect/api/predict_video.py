"""`predict` on a video or a camera."""

import logging
import math
from collections import Counter
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from detect.core.errors import LesionError
from detect.core.folders import OUTPUT_MARK, make_output_folder
from detect.core.interruption import deferred_interrupt
from detect.core.machine import process_rank
from detect.core.parallel import ordered_map
from detect.core.paths import first_free_path
from detect.formats.sheet import write_sheet
from detect.inference.answers import Answers, Predictions
from detect.report.progress import tracked
from detect.video import Video, VideoFrame, write_video

log = logging.getLogger(__name__)


def predict_video(
    answers: Answers, source: Path, out: Path, tile: int | None, draw: bool, seconds: float | None
) -> Predictions:
    if process_rank()[1] > 1:
        raise LesionError(f"{source}: a video runs in one process; leave out torchrun")
    video = Video(source)

    def work(frame: VideoFrame) -> tuple[VideoFrame, Any]:
        answer = answers.kept(answers.model.run([frame.pixels], tile=tile)[0])
        return frame._replace(
            pixels=np.asarray(answers.drawn(frame.pixels, answer))
        ) if draw else frame, answer

    counts: Counter[str] = Counter()
    frames = slots = 0
    with ExitStack() as stack:
        stop = stack.enter_context(deferred_interrupt())
        stack.callback(stop.set)
        stream = video.frames(stop, math.inf if seconds is None else seconds)
        if (first := next(stream, None)) is None:
            raise LesionError(f"{source}: gives no frames")
        make_output_folder(out)
        csv, drawn = out / answers.file_name, out / f"{source.stem.replace(':', '-')}-drawn.mp4"
        if video.live or not (out / OUTPUT_MARK).exists():  # a recording can't be made again
            drawn = first_free_path(drawn)
        if video.live:
            csv = drawn.with_suffix(".csv") if draw else first_free_path(csv)
            log.info("Recording from %s; Ctrl-C ends it", source)
        add_rows = stack.enter_context(
            write_sheet(csv, ("filename", "frame", "seconds", *answers.columns[1:]))
        )
        add_picture = stack.enter_context(write_video(drawn, video.rate)) if draw else None
        # Nothing waits in line for a live source, or the results would lag behind it.
        results = (map if video.live else ordered_map)(work, chain([first], stream))
        for frame, answer in tracked(
            results, 0 if video.live else video.stated_frames, "Predicting"
        ):
            add_rows(
                (name, frame.number, round(frame.seconds, 3), *row)
                for name, *row in answers.rows(source.name, answer)
            )
            counts.update(answers.labels(answer))
            frames += 1
            if (
                add_picture
            ):  # a picture stays for the frames that were dropped, so the video keeps real time
                lasts = max(1, round(frame.seconds * video.rate) + 1 - slots) if video.live else 1
                add_picture(frame.pixels, lasts)
                slots += lasts
        stopped = stop.is_set()
    if stopped and not video.live:
        log.warning("Stopped after %d frames; %s holds those", frames, csv)
        raise KeyboardInterrupt
    unreadable = []
    if (
        not video.live and seconds is None and frames < 0.9 * video.stated_frames - 5
    ):  # some containers only estimate
        unreadable.append(
            f"{source}: only {frames:,} of its {video.stated_frames:,} frames could be read"
        )
        log.warning("%s", unreadable[0])
    by_class = {name: counts[name] for name in answers.model.classes}
    return Predictions(
        csv, frames, by_class, (), tuple(unreadable), answers.has_boxes, drawn if draw else None
    )
