import shutil
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "scripts/provide-java"


@pytest.mark.parametrize(
    ("version", "installs"),
    [("17.0.15+6-Debian-1deb12u1", False), ("21+35", False), ("11.0.2+9", True), ("1.8.0", True)],
)
def test_a_jdk_is_installed_only_where_java_is_too_old(tmp_path, version, installs):
    tools = tmp_path / ".venv/bin"
    tools.mkdir(parents=True)
    (tmp_path / "scripts").mkdir()
    stand_ins = {
        "java": f"echo 'openjdk full version \"{version}\"' >&2",
        "micromamba": "touch asked",
    }
    for name, command in stand_ins.items():
        (tools / name).write_text(f"#!/bin/sh\n{command}\n")
        (tools / name).chmod(0o755)
    script = shutil.copy(SCRIPT, tmp_path / "scripts")
    subprocess.run([script], env={"PATH": "/usr/bin:/bin"}, capture_output=True)
    assert (tmp_path / "asked").exists() == installs
