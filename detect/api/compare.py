"""`compare`."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from detect.api.evaluate import scored_model
from detect.core.dataset import Dataset
from detect.core.errors import LesionError
from detect.core.machine import process_rank
from detect.core.paths import StrPath, first_free_name
from detect.data.groups import with_groups
from detect.formats.load import load_dataset
from detect.inference.loading import AnyModel, as_model
from detect.inference.resources import resources_of
from detect.inference.robustness import under_distortions
from detect.metrics.comparison import Candidate, Comparison, compared
from detect.model_file import BEST
from detect.report.comparison_files import write_comparison

log = logging.getLogger(__name__)
Contender = AnyModel | StrPath


def compare(
    data: Dataset | StrPath,
    models: Sequence[Contender] | Mapping[str, Contender],
    out: StrPath | None = None,
    *,
    split: str | None = None,
    robustness: bool = False,
    groups: StrPath | None = None,
    group_column: str | None = None,
    group_by_folder: bool = False,
    group_pattern: str | None = None,
    tile: int | None = None,
    device: str = "auto",
) -> Comparison:
    """Score several models on the same photos, and write `report.html`, tables and figures into `out`.

    Args:
        models: detectors and detections files, or classifiers; as a mapping, under the names to show.
        robustness: also score each model on blurred, noisy, darker, recoloured, scaled and turned copies.
        groups: with the three options after it, as for `split`. Intervals then resample groups, not photos.
    """
    named = dict(models) if isinstance(models, Mapping) else _named(models)
    if not named:
        raise LesionError("give at least one model to compare")
    dataset = data if isinstance(data, Dataset) else load_dataset(data, need_photos=None)
    table = None if groups is None else Path(groups)
    dataset = with_groups(
        dataset, table=table, column=group_column, folder=group_by_folder, pattern=group_pattern
    )
    opened = {
        name: Path(own) if _is_detections(own) else as_model(own, device)
        for name, own in named.items()
    }  # type: ignore[arg-type]
    photos, candidates = None, {}
    # Models come first: they know the splits that training made, and find the damaged photos.
    for name, model in sorted(opened.items(), key=lambda pair: isinstance(pair[1], Path)):
        log.info("Scoring %s", name)
        if isinstance(model, Path):
            scored, scores = scored_model(dataset, None, model, split, only=photos)
            candidates[name] = Candidate(name, scores)
        else:
            scored, scores = scored_model(dataset, model, None, split, tile=tile, only=photos)
            distorted = under_distortions(model, scored, tile) if robustness else {}
            candidates[name] = Candidate(name, scores, resources_of(model, scored, tile), distorted)
        if photos is not None and (len(scored), scored.classes) != (len(photos), photos.classes):
            raise LesionError(
                f"{name}: can't be scored on the same photos and classes as the models before it"
            )
        photos, split = scored, scores.split
    assert photos is not None
    comparison = compared(photos, [candidates[name] for name in named])
    if out is not None and process_rank()[0] == 0:
        write_comparison(comparison, Path(out))
    return comparison


def _is_detections(model: Contender) -> bool:
    return not isinstance(model, AnyModel) and Path(model).suffix.lower() in (".csv", ".json")


def _named(models: Sequence[Contender]) -> dict[str, Contender]:
    """Each under the name of its run folder or file."""
    named: dict[str, Contender] = {}
    for model in models:
        path = Path(
            (model.path or model.info.config.name) if isinstance(model, AnyModel) else model
        ).absolute()
        if path.name in (BEST, "detections.csv"):
            path = path.parent
        named[first_free_name(path.stem if path.is_file() else path.name, named)] = model
    return named
