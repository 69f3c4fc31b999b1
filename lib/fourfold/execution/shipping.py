"""What the executors need: the libraries, this package's sources, and its compiled kernels."""

import functools
import hashlib
import importlib
import subprocess
import sys
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib import resources
from importlib.resources.abc import Traversable
from typing import TYPE_CHECKING

import fourfold.version
from fourfold.errors import InputError
from fourfold.execution import kernel_cache, scratch
from fourfold.execution.partitions import Engine

if TYPE_CHECKING:
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

LIBRARIES = {
    "chardet": "chardet",
    "numba": "numba",
    "numpy": "numpy",
    "pandas": "pandas",
    "platformdirs": "platformdirs",
    "psutil": "psutil",
    "pyarrow": "pyarrow",
    "pyreadstat": "pyreadstat",
    "PyStemmer": "Stemmer",
    "python-calamine": "python_calamine",
    "scipy": "scipy",
    "threadpoolctl": "threadpoolctl",
}
"""The dependencies that tasks use, and the name by which each is imported."""

_ASK = """import importlib.util as u, sys
print(u.find_spec("fourfold") and u.find_spec("fourfold.version").origin)
print(*(name for name in sys.argv[1:] if not u.find_spec(name)))"""
_KERNEL_TASKS = 8  # that are asked for what their executors compiled


def supply_local(context: "SparkContext") -> None:
    """Local workers are processes of this machine, so their Python can be asked without a job."""
    asking = [context.pythonExec, "-c", _ASK, *LIBRARIES.values()]
    where, _, missing = subprocess.run(asking, capture_output=True, text=True).stdout.partition(
        "\n"
    )
    _require(missing.split(), context.pythonExec)
    if where != fourfold.version.__file__:
        _ship(context.addPyFile, "fourfold", _sources())


def supply_cluster(context: "SparkContext") -> None:
    """One small job tells what the executors have."""
    tasks = context.defaultParallelism
    _supply(context.addPyFile, context.parallelize(range(tasks), tasks).map(_probe()).collect())


def supply_server(spark: "SparkSession") -> None:
    """`supply_cluster` over Spark Connect. The job does without Arrow, which may be missing."""
    from pyspark.sql.functions import udf

    tasks = cores_of(spark)
    probe = udf(_probe(), "array<string>", useArrow=False)
    answers = spark.range(0, tasks, 1, tasks).select(probe("id")).collect()
    _supply(functools.partial(spark.addArtifacts, pyfile=True), [row[0] for row in answers])


def cores_of(spark: "SparkSession") -> int:
    """The default parallelism, which Connect shows only in how it partitions a range."""
    last = spark.range(2**16).where(f"id = {2**16 - 1}").selectExpr("spark_partition_id()")
    return last.collect()[0][0] + 1


def keep_kernels(engine: Engine) -> None:
    """Keep what the executors have compiled, so that those of later runs need not."""
    known = kernel_cache.merged(_own_kernels(), kernel_cache.read(_digest()))
    sizes = {name: len(files) for name, files in known.items()}

    def new(_: int) -> kernel_cache.Kernels:
        return {k: files for k, files in _own_kernels().items() if len(files) > sizes.get(k, 0)}

    tasks = engine.distribute(range(min(engine.cores, _KERNEL_TASKS)))
    if found := tasks.reduce(new, kernel_cache.merged):
        kernel_cache.keep(_digest(), kernel_cache.merged(known, found))


def _probe() -> Callable[[int], list[str]]:
    """A task that gives its Python, the digest of its fourfold, and the modules that it lacks."""
    names, modules = [name for name in _sources() if name.endswith(".py")], [*LIBRARIES.values()]

    def probe(_: int) -> list[str]:
        # Nested, so that it travels by value; and it imports nothing that a worker would keep.
        import importlib.util
        import os

        digest, spec = "", importlib.util.find_spec("fourfold")
        read = getattr(spec and spec.loader, "get_data", None)
        try:
            if spec and spec.origin and read:
                found = [read(os.path.join(os.path.dirname(spec.origin), name)) for name in names]
                digest = hashlib.sha256(b"".join(found)).hexdigest()
        except OSError:
            pass
        return [sys.executable, digest, *(x for x in modules if not importlib.util.find_spec(x))]

    return probe


def _supply(add: Callable[[str], None], answers: list[list[str]]) -> None:
    for python, _, *missing in answers:
        _require(missing, python)
    if any(digest != _digest() for _, digest, *_ in answers):
        _ship(add, "fourfold", _sources())
    if kernels := kernel_cache.merged(_own_kernels(), kernel_cache.read(_digest())):
        files = {name: content for each in kernels.values() for name, content in each.items()}
        _ship(add, kernel_cache.SHIPPED, {"__init__.py": b"", **files})


def _require(missing: Iterable[str], python: str) -> None:
    if lacking := [name for name, module in LIBRARIES.items() if module in missing]:
        raise InputError(
            f"The executors' Python ({python}) lacks {', '.join(lacking)}. Install fourfold's "
            "dependencies there, set PYSPARK_PYTHON to a Python that has them, or submit the "
            "environment that `make dist` builds (docs/clusters.md)."
        )


def _own_kernels() -> kernel_cache.Kernels:
    """What this machine has compiled from these sources."""
    modules = [
        f"fourfold.{name.removesuffix('.py').replace('/', '.')}"
        for name, source in _sources().items()
        if b"\nfrom fourfold.execution.jit import" in source
    ]
    return kernel_cache.compiled(importlib.import_module(name).__name__ for name in modules)


def _digest() -> str:
    code = (source for name, source in _sources().items() if name.endswith(".py"))
    return hashlib.sha256(b"".join(code)).hexdigest()


@functools.cache
def _sources() -> dict[str, bytes]:
    def walk(folder: Traversable, prefix: str) -> Iterator[tuple[str, bytes]]:
        for each in sorted(folder.iterdir(), key=lambda each: each.name):
            if each.is_file():
                yield prefix + each.name, each.read_bytes()
            elif each.name != "__pycache__":
                yield from walk(each, f"{prefix}{each.name}/")

    return dict(walk(resources.files("fourfold"), ""))


def _ship(add: Callable[[str], None], package: str, files: Mapping[str, bytes]) -> None:
    """Send files as a package that the executors can import."""
    digest = hashlib.sha256(b"".join(files.values())).hexdigest()[:16]
    path = scratch.folder() / f"{package}-shipped-{digest}.zip"
    if not path.exists():
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in files.items():  # undated, as a session refuses a changed file
                entry = zipfile.ZipInfo(f"{package}/{name}")
                archive.writestr(entry, content, zipfile.ZIP_DEFLATED, compresslevel=1)
    before = list(sys.path)
    add(str(path))
    sys.path[:] = before  # PySpark adds it here too, where it is not needed
