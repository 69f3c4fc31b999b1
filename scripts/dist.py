"""Build what spark-submit needs on a cluster that has Spark and Python, and nothing else of ours.

    libraries.tar.gz   fourfold and its dependencies but PySpark, for --archives
    jobs/, lib/        the scripts, and the same libraries unpacked for the driver

The libraries are binaries: build on the cluster's operating system, processor and Python version.
"""

import shutil
import subprocess
import sys
import tarfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ARCHIVE = "libraries.tar.gz"


def build(folder: Path) -> None:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = [each for each in project["dependencies"] if not each.startswith("pyspark")]
    libraries = folder / "lib"
    shutil.rmtree(libraries, ignore_errors=True)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "--target", libraries, *wanted], check=True)
    subprocess.run([*pip, "--target", libraries, "--no-deps", ROOT], check=True)
    shutil.copytree(ROOT / "jobs", folder / "jobs", dirs_exist_ok=True)
    with tarfile.open(folder / ARCHIVE, "w:gz", compresslevel=1) as archive:
        for each in sorted(libraries.iterdir()):
            archive.add(each, each.name, filter=_without_tests)
    print(f"Built {folder / ARCHIVE} and {folder / 'jobs'}. docs/clusters.md has the commands.")


def _without_tests(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
    """Leave out the libraries' tests, but for NumPy's, some of which it imports."""
    return None if entry.name.endswith("/tests") and not entry.name.startswith("numpy/") else entry


if __name__ == "__main__":
    build(Path(sys.argv[1]))
