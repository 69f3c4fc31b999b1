"""The package as users install it: outside the checkout, and without activating anything."""

import os
import shutil
import subprocess
import sys

import pytest

from fourfold import example
from processes import MINE_EXAMPLE, ROOT, SUBMIT, new_python, patterns_in, sandbox_in

pytestmark = pytest.mark.installed


def pip_install(python, *arguments):
    command = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", *arguments]
    subprocess.run(command, check=True)


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if not path.is_symlink()}


def read_only(folder):
    """A prefix for commands that may not write to a folder. Permissions do not stop root."""
    subprocess.run(["chmod", "-R", "a-w", folder], check=True)
    if os.getuid() == 0 and shutil.which("setpriv"):
        return ["setpriv", "--bounding-set", "-dac_override"]
    return []


def assert_finds_the_planted_pattern(folder):
    first = patterns_in(folder).slice(0, 1).to_pylist()[0]
    planted = [["assay_03", "assay_07", "assay_12"], ["assay_21", "assay_30"]]
    assert first["explanatory"] in planted
    assert "assay_07" in (folder / "report.html").read_text()


def test_every_command_runs_from_a_read_only_wheel_in_a_path_with_spaces(tmp_path):
    (wheel,) = (ROOT / "dist").glob("*.whl")
    environment, work = tmp_path / "my env", tmp_path / "my work"
    python = new_python(environment)
    pip_install(python, wheel)  # with only the dependencies that it declares
    prefix, before = read_only(environment), snapshot(environment)
    work.mkdir()

    commands = [
        ["mine", "example.csv", *MINE_EXAMPLE, "--out", "my result"],
        ["check", "my result", "example.csv", "--out", "check"],
        ["fields", "records.csv", "--response", "aid", "--text", "notes", "--out", "fields"],
        ["fit", "records.csv", "--response", "aid", "--text", "notes", "--out", "model"],
        ["score", "records.csv", "--model", "model", "--out", "scores"],
    ]
    with sandbox_in(work) as sandbox:
        path = os.pathsep.join(p for p in os.get_exec_path() if not p.startswith(sys.prefix))
        sandbox.run(*prefix, python, "-m", "fourfold.example", ".", PATH=path)
        for command in commands:
            sandbox.run(*prefix, environment / "bin" / "fourfold", *command, PATH=path)
            assert (work / command[-1] / "run.json").exists()
        sandbox.assert_nothing_stays()

    assert_finds_the_planted_pattern(work / "my result")
    assert snapshot(environment) == before
    subprocess.run(["chmod", "-R", "u+w", environment], check=True)
    shutil.rmtree(environment)


def test_the_main_job_runs_when_installed_from_git(tmp_path):
    python = new_python(tmp_path / "env", with_dependencies=True)
    pip_install(python, "--no-deps", f"git+{ROOT.as_uri()}")
    with sandbox_in(tmp_path) as sandbox:
        sandbox.run(python, "-m", "fourfold.example", ".")
        sandbox.run(
            python.parent / "fourfold", "mine", "example.csv", *MINE_EXAMPLE, "--out", "out"
        )
    assert_finds_the_planted_pattern(tmp_path / "out")


def test_spark_submit_runs_a_checkout_that_is_not_installed(tmp_path):
    python = new_python(tmp_path / "env", with_dependencies=True)
    job = [ROOT / "jobs" / "mine.py", "example.csv", *MINE_EXAMPLE, "--out", "out"]
    example.write(tmp_path)
    with sandbox_in(tmp_path) as sandbox:
        sandbox.run(SUBMIT, *job, **sandbox.submitting(python))
        out, err = sandbox.run(SUBMIT, *job, status=2, **sandbox.submitting(python))
    assert_finds_the_planted_pattern(tmp_path / "out")
    assert "Add --overwrite" in out + err and "Traceback" not in out + err
