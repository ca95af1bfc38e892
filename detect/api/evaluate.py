"""`evaluate`."""

from collections.abc import Mapping
from pathlib import Path

from detect.api.contenders import Contender, DetectionsContender, ModelContender, ScoringSettings
from detect.api.scoring import report_in, score_alike
from detect.core.dataset import Dataset
from detect.core.errors import LesionError
from detect.core.instances import Detections
from detect.core.paths import StrPath
from detect.data.groups import with_groups
from detect.formats.load import load_dataset
from detect.inference.loading import ModelLike, as_model
from detect.metrics.classification import ClassifierEvaluation
from detect.metrics.evaluation import Evaluation
from detect.report.files import write_evaluation


def evaluate(
    data: Dataset | StrPath,
    model: ModelLike | None = None,
    *,
    detections: Mapping[str, Detections] | StrPath | None = None,
    split: str | None = None,
    keep_copies: bool = False,
    any_lesion: bool = False,
    min_score: float | None = None,
    iou: float = 0.5,
    tile: int | None = None,
    flip_averaging: int | None = None,
    out: StrPath | None = None,
    robustness: bool = False,
    groups: StrPath | None = None,
    group_column: str | None = None,
    group_by_folder: bool = False,
    group_pattern: str | None = None,
    device: str = "auto",
) -> Evaluation | ClassifierEvaluation:
    """Score a model, or else `detections`: a CSV or COCO file, or `Detections` by photo name.

    Args:
        split: `train`, `val`, `test` or `all`; by default `test`, else `val`, else all. Where the
            data has no splits but training made some, those are used.
        keep_copies: score the split as it stands, with its copies of training photos.
        any_lesion: score all lesion classes as one.
        min_score: the threshold for precision, recall and the counts; AP always uses every
            detection. By default the model's own, and for detections that with the best F1.
        iou: the overlap at which a detection matches a box, for those figures and for `voc_ap`.
        flip_averaging: 1, 2 or 4 passes over flipped photos, in place of the model's own number.
        out: a folder for the scores as JSON and CSV, and for the report that `compare` writes.
        robustness: with the options on groups, for that report; see `compare`.
    """
    if robustness and (out is None or model is None):
        raise LesionError("`robustness` needs a model, and `out` for its table")
    contender = _contender(model, detections, device, flip_averaging)
    settings = ScoringSettings(
        split=split,
        keep_copies=keep_copies,
        any_lesion=any_lesion,
        min_score=min_score,
        iou=iou,
        tile=tile,
    )
    if not isinstance(data, Dataset):
        data = load_dataset(data, need_photos=model is not None)
    table = None if groups is None else Path(groups)
    dataset = with_groups(
        data, table=table, column=group_column, folder=group_by_folder, pattern=group_pattern
    )
    with report_in(out, "scores.json", "classes.csv", "confusion.csv") as claim:
        scored = score_alike(dataset, {contender.names[0]: contender}, settings)
        (scores,) = scored.scores.values()
        if claim:
            from detect.report.comparison_files import write_comparison  # plotting loads slowly

            write_evaluation(scores, claim)
            write_comparison(scored.comparison(robustness=robustness), claim)
    return scores


def _contender(
    model: ModelLike | None,
    detections: Mapping[str, Detections] | StrPath | None,
    device: str,
    flip_averaging: int | None,
) -> Contender:
    if model is not None and detections is None:
        return ModelContender(as_model(model, device, flip_averaging))
    if flip_averaging is not None and model is None:
        raise LesionError("`flip_averaging` needs a model")
    if model is None and detections is not None:
        source = detections if isinstance(detections, Mapping) else Path(detections)
        return DetectionsContender(source)
    raise LesionError("give either `model` or `detections`")
