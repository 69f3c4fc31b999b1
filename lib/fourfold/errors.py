"""The exception for bad input, and the spelling hint that its messages use."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A fault in the input or the options. Its message names the cause and the remedy."""


def nearest(word: str, known: Iterable[str]) -> str:
    """Return " Did you mean 'x'?" for the known word most like `word`, or "" if none is close."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    close = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[close[0]]!r}?" if close else ""
