"""The kernel cache, on a copy of the package with two small modules added."""

import shutil
import sys

import pytest

from processes import ROOT, sandbox_in

HELPER = """
from fourfold.execution.jit import inline

@inline
def step(x):
    return x + {}
"""
KERNELS = """
from fourfold.data import sample_helper
from fourfold.execution.jit import kernel, lean_kernel

@lean_kernel
def once(x):
    return sample_helper.step(x)

@kernel
def twice(x):
    return once(once(x))
"""
CALL = """
import pickle, sys
sys.path.insert(0, sys.argv[1])
import numba
from fourfold import execution, progress
from fourfold.data.sample_kernels import twice
from fourfold.execution import kernel_cache

notes = set()

class Listener(numba.core.event.Listener):
    def on_start(self, _):
        notes.add(progress.clock().detail == kernel_cache.COMPILING)
    def on_end(self, _):
        pass

numba.core.event.register("numba:compile", Listener())
assert pickle.loads(pickle.dumps(twice)) is twice and len(pickle.dumps(twice)) < 100
with progress.Clock(quiet=True).running() as clock:
    [answer] = set(execution.in_threads(twice, [10, 10]))
assert clock.detail == "" and False not in notes
print(answer, bool(notes))
"""


def package(folder, step):
    shutil.copytree(ROOT / "lib", folder / "lib", dirs_exist_ok=True)
    (folder / "lib/fourfold/data/sample_helper.py").write_text(HELPER.format(step))
    (folder / "lib/fourfold/data/sample_kernels.py").write_text(KERNELS)
    return folder / "lib"


@pytest.fixture
def sandbox(tmp_path):
    with sandbox_in(tmp_path) as sandbox:
        sandbox.env.pop("NUMBA_CACHE_DIR", None)
        sandbox.env |= {"XDG_CACHE_HOME": str(tmp_path / "cache"), "HOME": str(tmp_path)}
        yield sandbox


def test_processes_compile_once_between_them_even_from_a_zip(tmp_path, sandbox):
    plain = package(tmp_path, step=1)
    zipped = shutil.make_archive(tmp_path / "package", "zip", plain)
    both = [sandbox.start(sys.executable, "-c", CALL, path) for path in (plain, zipped)]
    said = sorted(process.communicate(timeout=300) for process in both)
    assert said == [("12 False\n", ""), ("12 True\n", "")]
    assert not list(plain.rglob("sample*.nb?"))


def test_a_change_to_a_helper_in_another_module_is_noticed(tmp_path, sandbox):
    for step, said in [(1, "12 True\n"), (100, "210 True\n"), (1, "12 False\n")]:
        assert sandbox.python(CALL, package(tmp_path, step), NUMBA_CACHE_DIR="n") == (said, "")


def test_a_users_own_functions_are_cached_where_they_were(tmp_path, sandbox):
    (tmp_path / "own.py").write_text("import numba\nnumba.njit(cache=True)(lambda: 1)()")
    sandbox.python(CALL + "import own", package(tmp_path, step=1))
    assert list(tmp_path.glob("__pycache__/own*.nbi"))


def test_kernels_run_where_no_folder_is_writable(tmp_path, sandbox):
    plain = package(tmp_path, step=1)
    (tmp_path / "file").touch()
    blocked = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], tmp_path / "file")
    (sandbox.temp / f"fourfold-kernels-{tmp_path.stat().st_uid}").symlink_to(tmp_path)
    assert sandbox.python(CALL, plain, **blocked) == ("12 True\n", "")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["file", "lib"]


def test_a_kernel_that_another_calls_is_not_cached_under_that_ones_lock(tmp_path, sandbox):
    sandbox.python(CALL, package(tmp_path, step=1), NUMBA_CACHE_DIR="n")
    [index] = (tmp_path / "n").rglob("*.nbi")
    assert index.name.startswith("sample_kernels.twice")
