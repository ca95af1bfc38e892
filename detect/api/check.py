"""`check`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from detect.core.dataset import Dataset
from detect.core.paths import StrPath
from detect.core.results import results_in
from detect.data.check import Check, Problem, Suspect, check_dataset
from detect.data.duplicates import perceptual_hashes
from detect.formats.load import load_dataset
from detect.inference.loading import ModelLike, as_detector
from detect.inference.predictor import Model
from detect.inference.scoring import run_on_dataset
from detect.metrics.evaluation import Evaluation, score_detections
from detect.metrics.suspects import Swap, disagreements, swapped_classes


def check(
    data: Dataset | StrPath,
    model: ModelLike | None = None,
    *,
    out: StrPath | None = None,
    device: str = "auto",
) -> Check:
    """Count what a dataset holds, and list its problems and duplicates. Every photo is decoded.

    Args:
        model: also rank the places where this model finds a lesion without a box, or another
            class, and report the classes that seem swapped.
        out: a folder for `check.html`, with histograms and a sheet of lesion crops for each class.
    """
    dataset = data if isinstance(data, Dataset) else load_dataset(data, strict=False)
    detector = None if model is None else as_detector(model, device)
    if out is None:
        return _checked(dataset, detector)
    from detect.report.check_page import write_check_page

    with results_in(Path(out), "check") as claim:
        page = claim("check.html")
        result = _checked(dataset, detector)
        write_check_page(result, page)
    return result


def _checked(dataset: Dataset, model: Model | None) -> Check:
    result = check_dataset(*perceptual_hashes(dataset, quiet=True))
    if model is None or not result.dataset.photos:
        return result
    dataset.require_boxes()
    readable, detections = run_on_dataset(model, result.dataset)
    scores = score_detections(
        readable, detections, score_threshold=model.score_threshold, model_organs=model.info.organs
    )
    known = model.classes or {label for found in detections.values() for label in found.labels}
    swaps = swapped_classes(scores, [photo.split for photo in readable.photos], known)
    problems = sorted([*_swap_problems(swaps), *result.problems], key=lambda item: item.severity)
    return replace(result, problems=tuple(problems), suspects=tuple(_suspects(scores)))


def _swap_problems(swaps: Sequence[Swap]) -> Iterator[Problem]:
    """One class may be the model's mistake; a chain of them is the class list's."""
    for swap in swaps:
        is_chained = any(
            other.split == swap.split
            and (other.labelled == swap.detected or other.detected == swap.labelled)
            for other in swaps
        )
        yield Problem(
            "error" if is_chained else "warning",
            f"The class list may be swapped{f' in {swap.split}' if swap.split else ''}: the model "
            f"takes {swap.swapped:,} of the {swap.found:,} '{swap.labelled}' boxes that it finds "
            f"for '{swap.detected}'",
        )


def _suspects(scores: Evaluation) -> Iterator[Suspect]:
    table, names = scores.match_table, [entry.name for entry in scores.classes]
    for row, box in disagreements(scores):
        corners = table.found.xyxy[row] if box is None else table.truth.xyxy[box]
        yield Suspect(
            kind="missed" if box is None else "mislabelled",
            photo=table.photo_names[table.found.photo[row]],
            box=tuple(corners.round(1).tolist()),
            detected=names[table.found.label[row]],
            labelled=None if box is None else names[table.truth.label[box]],
            score=round(float(table.found.scores[row]), 3),
        )
