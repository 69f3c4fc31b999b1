"""The result of a command: its classes, its tables, and its folder on disk."""

import os
from typing import Any


def load(path: str | os.PathLike[str]) -> Any:
    """Open a result folder, as the kind of `Result` that its command returns."""
    from fourfold.results.result import open_result

    return open_result(path)
