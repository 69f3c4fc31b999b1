"""The process that local Python workers are forked from: PySpark's own, with the imports done.

Workers share what is loaded here, so each starts at once and in less memory.
"""

import gc
import importlib
import sys
from pathlib import Path

_PRELOADED = ("pyspark.worker", "fourfold.execution.jit")


def _prefer_installed_pyspark() -> None:
    """Spark puts its zipped sources first on the path, and Python compiles those on every start."""
    zipped = [path for path in sys.path if Path(path).name == "pyspark.zip"]
    if all(str(Path(path).parents[3]) in sys.path for path in zipped):  # the same copy, unpacked
        sys.path[:] = [path for path in sys.path if path not in zipped]
    sys.path[:] = [path for path in sys.path if not path.endswith(".jar")]


def main() -> None:
    gc.disable()
    _prefer_installed_pyspark()
    for module in _PRELOADED:
        importlib.import_module(module)
    # Numba would do this before it loads its first kernel.
    importlib.import_module("numba.core.registry").cpu_target.target_context.refresh()
    # A worker collects garbage after every task, and would walk through all these modules.
    gc.freeze()
    gc.enable()
    importlib.import_module("pyspark.daemon").manager()


if __name__ == "__main__":
    main()
