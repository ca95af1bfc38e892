"""`compare`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from detect.api.contenders import Contender, ContenderLike, ScoringSettings, contender_of
from detect.api.scoring import report_in, score_alike
from detect.core.dataset import Dataset
from detect.core.errors import LesionError
from detect.core.paths import StrPath, first_free_name
from detect.data.groups import with_groups
from detect.formats.load import load_dataset
from detect.metrics.comparison import Comparison


def compare(
    data: Dataset | StrPath,
    models: Sequence[ContenderLike] | Mapping[str, ContenderLike],
    out: StrPath | None = None,
    *,
    split: str | None = None,
    keep_copies: bool = False,
    any_lesion: bool = False,
    min_score: float | None = None,
    iou: float = 0.5,
    robustness: bool = False,
    groups: StrPath | None = None,
    group_column: str | None = None,
    group_by_folder: bool = False,
    group_pattern: str | None = None,
    tile: int | None = None,
    device: str = "auto",
) -> Comparison:
    """Score several models on the same photos, and write a report, tables and figures into `out`.

    Args:
        models: detectors, detections files and `Detections` by photo name, or else classifiers;
            as a mapping, under the names to show.
        split: with the four arguments after it, as for `evaluate`.
        robustness: also score each model on blurred, noisy, darker, recoloured, scaled and turned
            copies.
        groups: with the three arguments after it, as for `split`. Intervals then resample groups,
            not photos.
    """
    if not models:
        raise LesionError("give at least one model to compare")
    if isinstance(models, Mapping):
        contenders = {name: contender_of(model, device) for name, model in models.items()}
    else:
        contenders = _named([contender_of(model, device) for model in models])
    settings = ScoringSettings(
        split=split,
        keep_copies=keep_copies,
        any_lesion=any_lesion,
        min_score=min_score,
        iou=iou,
        tile=tile,
    )
    if not isinstance(data, Dataset):
        data = load_dataset(data, need_photos=None)
    table = None if groups is None else Path(groups)
    dataset = with_groups(
        data, table=table, column=group_column, folder=group_by_folder, pattern=group_pattern
    )
    with report_in(out) as claim:
        comparison = score_alike(dataset, contenders, settings).comparison(robustness=robustness)
        if claim:
            from detect.report.comparison_files import write_comparison  # plotting loads slowly

            write_comparison(comparison, claim)
    return comparison


def _named(contenders: Sequence[Contender]) -> dict[str, Contender]:
    """Each under its shortest name that no other has."""
    named: dict[str, Contender] = {}
    for contender in contenders:
        taken = {name for other in contenders if other is not contender for name in other.names}
        name = next((name for name in contender.names if name not in taken), contender.names[0])
        named[first_free_name(name, named)] = contender
    return named
