"""The verbal scale for likelihood ratios (Evett, Jackson, Lambert and McCrossan 2000)."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

STRENGTHS = ("limited", "moderate", "moderately strong", "strong", "very strong")
SCALE = (*STRENGTHS, *(f"{strength} against" for strength in STRENGTHS))

_TOPS = np.array([10, 100, 1_000, 10_000]) * (1 + 1e-12)  # a ratio of exactly 10 is limited


@np.errstate(divide="ignore")
def grades(ratios: ArrayLike) -> NDArray[np.intp]:
    """Each ratio's place in SCALE. One below 1 is as strong, against, as its inverse."""
    ratios = np.asarray(ratios, np.float64)
    return np.searchsorted(_TOPS, np.maximum(ratios, 1 / ratios)) + len(STRENGTHS) * (ratios < 1)
