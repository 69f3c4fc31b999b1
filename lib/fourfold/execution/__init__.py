"""Where work runs: on this machine's threads or on Spark, behind one interface.

Stages are written against `Partitions` and `Engine`. `choose` picks the engine of a run, and
`running` makes it the one that `engine()` returns.
"""

import warnings

from fourfold.execution.choice import choose, engine, running
from fourfold.execution.partitions import Broadcast, Engine, Partitions
from fourfold.execution.threads import driver_cores, in_threads, memory_bytes, on_driver, pipelined

__all__ = [
    "Broadcast",
    "Engine",
    "Partitions",
    "choose",
    "driver_cores",
    "engine",
    "in_threads",
    "memory_bytes",
    "on_driver",
    "pipelined",
    "running",
]

# What fourfold asks of PySpark is tested with pandas 3.
warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)
