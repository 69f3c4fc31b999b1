"""The result classes, and the folder that stores one."""

import os
from typing import Any


def load(path: str | os.PathLike[str]) -> Any:
    """Open a result folder, as the kind of `Result` that its command returns."""
    from fourfold.results.contents import opened
    from fourfold.results.result import result_of

    return result_of(opened(path))
