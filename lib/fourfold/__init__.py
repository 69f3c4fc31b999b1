"""Find the combinations of variables that go with an outcome, and tell them from luck.

`mine` finds and tests patterns, and `check` retests them on new data. `fields`, `fit` and `score`
analyse and predict one column of mixed records. `describe` shows how a table would be read, and
`load` reopens a stored result.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fourfold.errors import InputError
from fourfold.version import __version__

if TYPE_CHECKING:
    from fourfold.api import check, describe, fields, fit, load, mine, score
    from fourfold.results.result import (
        CheckResult,
        DescribeResult,
        FieldsResult,
        FitResult,
        MineResult,
        Result,
        ScoreResult,
    )
else:

    def __getattr__(name: str) -> Any:
        """Import on first use, so that `import fourfold` costs nothing on a driver or a worker."""
        if name not in __all__:
            raise AttributeError(f"module 'fourfold' has no attribute {name!r}")
        home = "fourfold.results.result" if name.endswith("Result") else "fourfold.api"
        return getattr(import_module(home), name)

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "CheckResult",
    "DescribeResult",
    "FieldsResult",
    "FitResult",
    "InputError",
    "MineResult",
    "Result",
    "ScoreResult",
    "__version__",
    "check",
    "describe",
    "fields",
    "fit",
    "load",
    "mine",
    "score",
]
