"""A command starts the warm-up unseen, so only these tests would notice its failure."""

import sys

from fourfold import warmup
from processes import sandbox_in


def test_the_examples_run_in_silence(capsys):
    warmup.run_examples()
    assert capsys.readouterr() == ("", "")


def test_the_warm_up_stops_when_its_command_is_gone(tmp_path):
    with sandbox_in(tmp_path) as sandbox:
        not_its_parent = "0"
        process = sandbox.start(sys.executable, "-m", "fourfold.warmup", not_its_parent)
        process.communicate(timeout=60)
    assert process.returncode == 143
