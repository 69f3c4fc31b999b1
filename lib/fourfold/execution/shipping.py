"""Sending this package to the executors, unless they have the same sources."""

import hashlib
import subprocess
import zipfile
from collections.abc import Iterator
from importlib import resources
from importlib.resources.abc import Traversable
from typing import TYPE_CHECKING

import fourfold.version
from fourfold.errors import InputError
from fourfold.execution import scratch

if TYPE_CHECKING:
    from pyspark import SparkContext

_LIBRARIES = ("numpy", "numba", "scipy", "pyarrow", "platformdirs", "psutil")
_WHERE = "import importlib.util as u; print(u.find_spec('fourfold.version').origin)"


def supply_local(context: "SparkContext") -> None:
    """Local workers are processes of this machine, so their Python can be asked without a job."""
    found = subprocess.run([context.pythonExec, "-c", _WHERE], capture_output=True, text=True)
    if found.stdout.strip() != fourfold.version.__file__:
        _ship(context, dict(_sources(resources.files("fourfold"))))


def supply_cluster(context: "SparkContext") -> None:
    """One small job tells whether the executors have these sources, and the libraries."""
    sources = dict(_sources(resources.files("fourfold")))
    names = [name for name in sources if name.endswith(".py")]
    digest = hashlib.sha256(b"".join(sources[name] for name in names)).digest()

    def inspect(_: int) -> tuple[bool, list[str]]:
        # Nested, so that it travels by value; and it imports nothing that a worker would keep.
        import importlib.util
        import os

        missing = [name for name in _LIBRARIES if importlib.util.find_spec(name) is None]
        spec = importlib.util.find_spec("fourfold")
        read = getattr(spec and spec.loader, "get_data", None)
        if not (spec and spec.origin and read):
            return False, missing
        try:
            found = [read(os.path.join(os.path.dirname(spec.origin), name)) for name in names]
        except OSError:
            return False, missing
        return hashlib.sha256(b"".join(found)).digest() == digest, missing

    tasks = context.defaultParallelism
    answers = context.parallelize(range(tasks), tasks).map(inspect).collect()
    missing = sorted({name for _, lacking in answers for name in lacking})
    if missing:
        raise InputError(
            f"The executors' Python ({context.pythonExec}) lacks {', '.join(missing)}. Set "
            "PYSPARK_PYTHON to one that has fourfold's dependencies, or submit the environment "
            "that `make dist` builds (docs/clusters.md)."
        )
    if not all(same for same, _ in answers):
        _ship(context, sources)


def _sources(folder: Traversable, prefix: str = "") -> Iterator[tuple[str, bytes]]:
    for each in sorted(folder.iterdir(), key=lambda each: each.name):
        if each.is_file():
            yield prefix + each.name, each.read_bytes()
        elif each.name != "__pycache__":
            yield from _sources(each, f"{prefix}{each.name}/")


def _ship(context: "SparkContext", sources: dict[str, bytes]) -> None:
    path = scratch.folder() / "fourfold-shipped.zip"
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in sources.items():
            archive.writestr(f"fourfold/{name}", content)
    context.addPyFile(str(path))
