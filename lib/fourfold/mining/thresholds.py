"""Minimum supports: the one that was given, and the lowest that keep a search within bounds."""

from fourfold.options import support_rows
from fourfold.settings import Settings

LEAST_AUTO_SUPPORT = 5


def least_support(settings: Settings, rows: int) -> int:
    """The support, in rows, below which no pattern is frequent."""
    if isinstance(settings.min_support, str):
        return LEAST_AUTO_SUPPORT
    return support_rows(settings.min_support, rows)
