"""`Detection`: finding lesions and organs."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from PIL import Image

from detect.config import Config
from detect.core.classes import lesion_classes
from detect.core.dataset import Dataset
from detect.core.detector import Pixels
from detect.core.errors import LesionError, counted
from detect.core.geometry import Size
from detect.core.instances import MIN_SCORE, Detections
from detect.drawing import draw_detections
from detect.formats.detections import detection_columns, detection_rows
from detect.formats.sheet import Row
from detect.model_file import ModelInfo
from detect.tasks import decoding
from detect.tasks.base import Outputs, Task, Verdict

if TYPE_CHECKING:
    from detect.batches.base import Batches
    from detect.metrics.evaluation import Evaluation

# A model is surer of its training photos than of any others.
_MAX_UNVALIDATED_THRESHOLD = 0.35
_THRESHOLD_SHARES = (1, 0.85, 0.7, 0.6)
_COUNT_BIAS_WEIGHT = 0.5


@dataclass(frozen=True, kw_only=True)
class Detection(Task[Detections]):
    """`organs` are those of the classes that are listed and drawn, but not counted."""

    threshold: float = 0.5
    score_columns: tuple[str, ...] = ()  # the classes whose scores have a column
    repeats_boxes: bool = False  # as `GraphLayout` has it
    unit: str = "lesion"  # what the counts are of

    name = "detection"
    file_name = "detections.csv"
    main_figure = "uncapped_ap50"
    merit_noise = 0.02

    @classmethod
    def of(cls, info: ModelInfo) -> Self:
        return cls(
            classes=info.classes,
            organs=info.organs,
            threshold=info.score_threshold,
            repeats_boxes=bool(info.graph and info.graph.repeats_boxes),
            unit="lesion" if info.counts_lesions else "detection",
        )

    def with_min_score(self, min_score: float | None) -> Self:
        if min_score is None:
            return self
        if not 0 <= min_score <= 1:
            raise LesionError(f"`min_score` must lie between 0 and 1, not {min_score:g}")
        return replace(self, threshold=min_score)

    def for_table(self, min_score: float | None) -> Self:
        task = self.with_min_score(min_score)
        if task.threshold < self.threshold and len(self.classes) > 1:
            return replace(task, score_columns=self.classes)
        return task

    def decode(self, outputs: Outputs) -> Detections:
        return decoding.decode_detections(
            outputs, self.classes, self.organs, repeats_boxes=self.repeats_boxes
        )

    @property
    def columns(self) -> tuple[str, ...]:
        return detection_columns(self.score_columns)

    def rows(self, name: str, answer: Detections) -> Iterable[Row]:
        return detection_rows(name, answer, self.score_columns)

    @property
    def counted_classes(self) -> tuple[str, ...]:
        return lesion_classes(self.classes, self.organs)

    def counted(self, answer: Detections) -> Iterable[str]:
        return [label for label in answer.labels if label not in self.organs]

    def headline(self, counts: Mapping[str, int], photos: str) -> str:
        if self.classes and not self.counted_classes:
            return f"{photos} searched for {' and '.join(self.organs)}, not for lesions"
        return f"{counted(sum(counts.values()), self.unit)} on {photos}"

    def draw(self, pixels: Pixels, answer: Detections) -> Image.Image:
        return draw_detections(pixels, answer, self.classes, organs=self.organs)

    def prepared(self, dataset: Dataset) -> Dataset:
        dataset.require_boxes()
        return dataset

    def score(
        self,
        dataset: Dataset,
        answers: Mapping[str, Detections],
        *,
        split: str = "all",
        iou: float = 0.5,
        any_lesion: bool = False,
    ) -> "Evaluation":
        from detect.metrics.evaluation import score_detections  # predicting needn't load it

        return score_detections(
            dataset,
            answers,
            score_threshold=self.threshold,
            iou=iou,
            split=split,
            any_lesion=any_lesion,
            model_classes=self.classes,
            model_organs=self.organs,
        )

    def fit_to(self, train: Dataset, config: Config) -> dict[str, Any]:
        from detect.batches.plan import BoxStatistics

        can_outline = config.architecture.learns_outlines and config.training.outlines
        has_outlines = can_outline and train.has_outlines
        statistics = BoxStatistics(train, for_outlines=has_outlines)
        input_size = config.training.input_size or statistics.input_size()
        return {
            "organs": train.organs,
            "has_outlines": has_outlines,
            "has_lesion_map": has_outlines
            and config.architecture.learns_lesion_map
            and _has_outlined_lesions(train),
            "has_organ_heads": 0 < len(train.organs) < len(train.classes),
            "input_size": input_size,
            "large_lesion": statistics.large_lesion(input_size),
            "anchors": statistics.anchors(input_size),
        }

    def batches(self, train: Dataset, info: ModelInfo, on_gpu: bool) -> "Batches":
        from detect.batches.crops import Crops

        return Crops(train, info, on_gpu=on_gpu)

    def export_size(self, info: ModelInfo) -> Size:
        return 96, 64  # its graph serves any size, and a small one exports sooner

    def judge(self, dataset: Dataset, answers: Mapping[str, Detections]) -> Verdict:
        split = dataset.splits[0]
        scores = self.score(dataset, answers, split=split)
        best_f1_at = scores.best_score_threshold
        if split == "train":
            best_f1_at = min(best_f1_at, _MAX_UNVALIDATED_THRESHOLD)
        # Rounded down, since the lesion whose score is the best threshold must still count.
        thresholds = (
            max(math.floor(1000 * share * best_f1_at) / 1000, MIN_SCORE)
            for share in _THRESHOLD_SHARES
        )
        scores = max(
            (
                self.with_min_score(value).score(dataset, answers, split=split)
                for value in thresholds
            ),
            key=_threshold_merit,
        )
        figures = {
            "ap50": scores.uncapped_ap50,
            "ap": scores.uncapped_ap,
            "mask_ap50": scores.uncapped_mask_ap50,
            "pixel_dice": scores.pixel_dice,
            "precision": scores.precision,
            "recall": scores.recall,
        }
        return Verdict(
            merit=scores.uncapped_ap50 + scores.uncapped_ap + (scores.uncapped_mask_ap or 0),
            figures={
                f"{split}_{name}": value
                for name, value in figures.items()
                if value is not None and math.isfinite(value)
            },
            threshold=scores.score_threshold,
        )

    def kept(self, answer: Detections) -> Detections:
        is_kept = answer.scores >= self.threshold
        return answer if is_kept.all() else answer[is_kept]

    def rescaled(self, answer: Detections, source: Size, target: Size) -> Detections:
        return answer.rescaled(source, target)

    def is_capped(self, answer: Detections) -> bool:
        return answer.capped


def _threshold_merit(scores: "Evaluation") -> float:
    """F1 is nearly flat over thresholds whose counts differ by a quarter, so it can't decide alone.

    Counts are unbiased where precision equals recall. Areas depend on a few large lesions that
    score low.
    """
    count_bias = abs(scores.precision - scores.recall)
    return float(np.nansum([scores.f1, scores.pixel_dice or 0, -_COUNT_BIAS_WEIGHT * count_bias]))


def _has_outlined_lesions(train: Dataset) -> bool:
    return any(photo.boxes.without_classes(train.organs).outlined.any() for photo in train.photos)
