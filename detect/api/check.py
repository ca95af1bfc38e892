"""`check`."""

from dataclasses import replace
from pathlib import Path

from detect.core.dataset import Dataset
from detect.core.paths import StrPath
from detect.data.check import Check, Suspect, check_dataset
from detect.data.duplicates import perceptual_hashes
from detect.formats.load import load_dataset
from detect.inference.loading import as_detector
from detect.inference.predictor import Model
from detect.inference.scoring import run_on_dataset
from detect.metrics.evaluation import score_detections
from detect.metrics.suspects import disagreements


def check(
    data: Dataset | StrPath,
    model: Model | StrPath | None = None,
    *,
    out: StrPath | None = None,
    device: str = "auto",
) -> Check:
    """Count what a dataset holds, and list its problems and duplicates. Every photo is decoded.

    Args:
        model: also rank the places where this model finds a lesion without a box, or another class.
        out: a folder for `check.html`, with histograms and a sheet of lesion crops for each class.
    """
    dataset = data if isinstance(data, Dataset) else load_dataset(data, strict=False)
    model = None if model is None else as_detector(model, device)
    result = check_dataset(*perceptual_hashes(dataset, quiet=True))
    if model is not None and result.dataset.photos:
        result = replace(result, suspects=_suspects(result.dataset, model))
    if out is not None:
        from detect.report.check_page import write_check_page

        write_check_page(result, Path(out))
    return result


def _suspects(dataset: Dataset, model: Model) -> tuple[Suspect, ...]:
    dataset.require_boxes()
    scores = score_detections(
        *run_on_dataset(model, dataset), score_threshold=model.score_threshold
    )
    table, names = scores.match_table, [own.name for own in scores.classes]
    return tuple(
        Suspect(
            "missed" if box is None else "mislabelled",
            table.photo_names[table.found.photo[row]],
            tuple(
                (table.found.xyxy[row] if box is None else table.truth.xyxy[box]).round(1).tolist()
            ),
            names[table.found.label[row]],
            None if box is None else names[table.truth.label[box]],
            round(float(table.found.score[row]), 3),
        )
        for row, box in disagreements(scores)
    )
