"""How well our figures agree with raters' or masks'."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from detect.core.geometry import Floats
from detect.formats.field_tables import Reference
from detect.measuring.severity import Record


class Agreement(NamedTuple):
    """`bias` is the mean of ours minus theirs; 95% of differences lie between the limits."""

    measure: str
    rater: str
    photos: int
    concordance: float
    correlation: float
    bias: float
    lower_limit: float
    upper_limit: float


class Paired(NamedTuple):
    """Our values and a rater's, on the photos that have both."""

    measure: str
    rater: str
    ours: Floats
    theirs: Floats


def agreement(measure: str, rater: str, ours: Floats, theirs: Floats) -> Agreement:
    """Lin's (1989) concordance, with moments over n, and Bland and Altman's (1986) limits."""
    covariance = np.mean((ours - ours.mean()) * (theirs - theirs.mean()))
    differences = ours - theirs
    bias = differences.mean()
    spread = 1.96 * differences.std(ddof=1) if len(ours) > 1 else np.nan
    with np.errstate(invalid="ignore", divide="ignore"):
        concordance = 2 * covariance / (ours.var() + theirs.var() + bias**2)
        correlation = covariance / (ours.std() * theirs.std())
    return Agreement(
        measure=measure,
        rater=rater,
        photos=len(ours),
        concordance=float(concordance if len(ours) > 1 else np.nan),
        correlation=float(correlation),
        bias=float(bias),
        lower_limit=float(bias - spread),
        upper_limit=float(bias + spread),
    )


def paired(photos: Sequence[Record], reference: Reference) -> Iterator[Paired]:
    for (measure, rater), values in reference.items():
        pairs = [
            (photo[measure], values[photo["filename"]])
            for photo in photos
            if photo["filename"] in values and photo[measure] is not None
        ]
        if pairs:
            ours, theirs = np.array(pairs, float).T
            yield Paired(measure, rater, ours, theirs)
