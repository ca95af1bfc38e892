"""How well our figures agree with raters' or masks'."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from detect.core.geometry import Floats
from detect.measuring.severity import Record


class Agreement(NamedTuple):
    """`bias` is the mean of ours minus theirs; 95% of the differences are expected between the limits."""

    measure: str
    rater: str
    photos: int
    concordance: float
    correlation: float
    bias: float
    lower_limit: float
    upper_limit: float


def agreement(measure: str, rater: str, ours: Floats, theirs: Floats) -> Agreement:
    """Lin's concordance, with moments over n as in his paper, and Bland and Altman's limits."""
    covariance, differences = (
        np.mean((ours - ours.mean()) * (theirs - theirs.mean())),
        ours - theirs,
    )
    bias, spread = differences.mean(), 1.96 * differences.std(ddof=1) if len(ours) > 1 else np.nan
    with np.errstate(invalid="ignore", divide="ignore"):
        concordance = 2 * covariance / (ours.var() + theirs.var() + bias**2)
        correlation = covariance / (ours.std() * theirs.std())
    return Agreement(
        measure,
        rater,
        len(ours),
        *map(float, (concordance, correlation, bias, bias - spread, bias + spread)),
    )


def paired(
    photos: Sequence[Record], reference: Mapping[tuple[str, str], Mapping[str, float]]
) -> Iterator[tuple[str, str, Floats, Floats]]:
    """Measure, rater, our values and theirs, on the photos that have both."""
    for (measure, rater), values in reference.items():
        both = [own for own in photos if own["filename"] in values and own[measure] is not None]
        if both:
            ours, theirs = np.array(
                [(own[measure], values[own["filename"]]) for own in both], float
            ).T
            yield measure, rater, ours, theirs
