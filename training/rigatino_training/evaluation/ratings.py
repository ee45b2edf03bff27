"""Plausibility ratings from the review page, and their Expert Confidence Alignment."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field
from scipy.stats import spearmanr

from rigatino.errors import InvalidInputError
from rigatino.storage import read_document

# The half-width at which confidence reaches 0. It is part of the metric's definition.
_ZERO_CONFIDENCE_HALF_WIDTH = 0.3


class Rating(BaseModel):
    uncertainty: float = Field(ge=0, le=1)
    rating: int = Field(ge=1, le=5)


class Ratings(BaseModel):
    format_version: Literal[1]
    ratings: list[Rating]


def compute_alignment(paths: Sequence[Path]) -> dict[str, float | None]:
    """`alignment` is 1 − the mean absolute difference between rating and confidence, both scaled to [0, 1]."""
    ratings = [entry for path in paths for entry in read_document(path, Ratings, "The review page").ratings]
    if not ratings:
        raise InvalidInputError("The --ratings files contain no ratings. Rate some regions on the review page first.")
    plausibility = np.array([(entry.rating - 1) / 4 for entry in ratings])
    uncertainty = np.array([entry.uncertainty for entry in ratings])
    confidence = 1 - np.minimum(1, uncertainty / _ZERO_CONFIDENCE_HALF_WIDTH)
    has_variance = np.ptp(plausibility) > 0 and np.ptp(uncertainty) > 0
    return {
        "ratings": len(ratings),
        "alignment": float(1 - np.abs(plausibility - confidence).mean()),
        "rank_correlation": float(spearmanr(plausibility, -uncertainty).statistic) if has_variance else None,
    }
