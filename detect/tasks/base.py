"""`Task`: what the verbs ask of a model's answers, whichever kind those are."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from PIL import Image

from detect.config import Config
from detect.core.dataset import Dataset
from detect.core.detector import Pixels
from detect.core.geometry import Size
from detect.formats.sheet import Row
from detect.model_file import ModelInfo

if TYPE_CHECKING:
    from detect.batches.base import Batches
    from detect.metrics.classification import ClassifierEvaluation
    from detect.metrics.evaluation import Evaluation

Outputs = Mapping[str, np.ndarray]  # a network's for one input, by name


class Verdict(NamedTuple):
    """How a model did on the validation photos."""

    merit: float  # the best model of a run has the highest
    figures: dict[str, float]  # named like `val_ap50`
    threshold: float


@dataclass(frozen=True, kw_only=True)
class Task[Answer](ABC):
    """How one model's answers are decoded, listed, drawn and scored.

    Attributes:
        threshold: the score from which an answer is shown; None where there is always one.
    """

    classes: tuple[str, ...]
    organs: tuple[str, ...] = ()
    threshold: float | None = None

    name: ClassVar[str]  # as `ModelInfo.task` gives it
    file_name: ClassVar[str]  # of the table that `rows` fills
    main_figure: ClassVar[str]  # the attribute of `score`'s result that models are ranked by
    merit_noise: ClassVar[float]  # a difference in a `Verdict`'s merit that chance often gives

    @classmethod
    @abstractmethod
    def of(cls, info: ModelInfo) -> Self:
        """The task of a model."""

    @abstractmethod
    def with_min_score(self, min_score: float | None) -> Self:
        """With `min_score`, if one is given, as its threshold."""

    def for_table(self, min_score: float | None) -> Self:
        """As `with_min_score`, with all the columns that it takes to score the table later."""
        return self.with_min_score(min_score)

    @abstractmethod
    def decode(self, outputs: Outputs) -> Answer:
        """A network's outputs for one input."""

    @property
    @abstractmethod
    def columns(self) -> tuple[str, ...]:
        """The header of `rows`."""

    @abstractmethod
    def rows(self, name: str, answer: Answer) -> Iterable[Row]:
        """The rows of the photo `name`; at least one."""

    @property
    def counted_classes(self) -> tuple[str, ...]:
        return self.classes

    @abstractmethod
    def counted(self, answer: Answer) -> Iterable[str]:
        """The class of each thing that an answer adds to the counts."""

    def in_order(self, counts: Mapping[str, int]) -> dict[str, int]:
        """The count of every counted class, and then of those that the model doesn't list."""
        return dict.fromkeys(self.counted_classes, 0) | dict(sorted(counts.items()))

    @abstractmethod
    def headline(self, counts: Mapping[str, int], photos: str) -> str:
        """A line on the `counts` of `photos`, which is a text such as "3 frames"."""

    @abstractmethod
    def draw(self, pixels: Pixels, answer: Answer) -> Image.Image:
        """A picture of an answer on its photo."""

    @abstractmethod
    def prepared(self, dataset: Dataset) -> Dataset:
        """The dataset as this task learns and scores it; an error if it lacks such labels."""

    @abstractmethod
    def score(
        self,
        dataset: Dataset,
        answers: Mapping[str, Answer],
        *,
        split: str = "all",
        iou: float = 0.5,
        any_lesion: bool = False,
    ) -> "Evaluation | ClassifierEvaluation":
        """Score `answers`, by photo name, with their candidates below the threshold.

        `any_lesion` scores all lesion classes as one.
        """

    @abstractmethod
    def fit_to(self, train: Dataset, config: Config) -> dict[str, Any]:
        """The fields of a new model's info that depend on its training photos."""

    @abstractmethod
    def batches(self, train: Dataset, info: ModelInfo, on_gpu: bool) -> "Batches":
        """What a network of this task trains on."""

    def export_size(self, info: ModelInfo) -> Size:
        """The size of the example photo that its network is exported on."""
        return info.photo_size

    @abstractmethod
    def judge(self, dataset: Dataset, answers: Mapping[str, Answer]) -> Verdict:
        """Score a model in training on the photos of one split."""

    def kept(self, answer: Answer) -> Answer:
        """What reaches the threshold."""
        return answer

    def rescaled(self, answer: Answer, source: Size, target: Size) -> Answer:
        """The answer for the same photo at another size."""
        return answer

    def is_capped(self, answer: Answer) -> bool:
        """Whether the photo may show more than the model reports."""
        return False
