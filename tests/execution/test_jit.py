import math
import pickle
import shutil
import sys

import pytest

from fourfold.execution import kernel_cache as cache
from fourfold.stats.fisher_kernels import fisher_log_p
from processes import ROOT, sandbox_in, wait_until

CALL = """
import sys
sys.path[:0] = sys.argv[1:]
from fourfold.stats.fisher_kernels import fisher_log_p as kernel
print(kernel(3, 1, 1, 3, 0), len(kernel.stats.cache_misses), kernel.py_func.__code__.co_filename)
"""


def answer(process):
    out, err = process.communicate(timeout=300)
    assert err == ""
    log_p, compiled, file = out.split(maxsplit=2)
    assert math.exp(float(log_p)) == pytest.approx(34 / 70)
    return int(compiled), file


def test_a_kernel_is_pickled_by_name():
    assert len(pickle.dumps(fisher_log_p)) < 100
    assert pickle.loads(pickle.dumps(fisher_log_p)) is fisher_log_p


def test_processes_compile_once_between_them_even_from_a_zip(tmp_path, monkeypatch):
    zipped = shutil.make_archive(tmp_path / "package", "zip", ROOT / "lib")
    monkeypatch.setattr(cache, "root", lambda: tmp_path / "kernels")
    with sandbox_in(tmp_path) as sandbox:
        both = [
            sandbox.start(sys.executable, "-c", CALL, *path, NUMBA_CACHE_DIR=tmp_path)
            for path in ([], [zipped])
        ]
        wait_until(cache.is_compiling)
        (one, _), (other, file) = map(answer, both)
    assert one + other == 1
    assert "package.zip" in file
    assert not cache.is_compiling()


def test_kernels_run_where_no_folder_is_writable(tmp_path):
    (tmp_path / "file").touch()
    blocked = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], tmp_path / "file")
    with sandbox_in(tmp_path) as sandbox:
        (sandbox.temp / f"fourfold-kernels-{tmp_path.stat().st_uid}").symlink_to(tmp_path)
        assert answer(sandbox.start(sys.executable, "-c", CALL, **blocked))[0] == 1
    assert [path.name for path in tmp_path.iterdir()] == ["file"]
