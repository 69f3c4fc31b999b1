"""Compile the kernels that most runs need, by running on the examples: `python -m fourfold.warmup`.

A `mine` command that finds the cache cold starts this on another core. So the findings' kernels
come first: that command needs them last, and meanwhile compiles the miner's.
"""

import os
import subprocess
import sys
from contextlib import suppress

import fourfold
from fourfold import progress
from fourfold.execution import driver_cores, kernel_cache, lifetime


def start() -> None:
    """Begin the warm-up in a child process, which ends with this one."""
    own = {name: value for name, value in os.environ.items() if "SPARK" not in name}
    own["PYTHONPATH"] = os.pathsep.join(sys.path)
    command, nothing = [sys.executable, "-P", "-m", __name__, str(os.getpid())], subprocess.DEVNULL
    if driver_cores() > 1 and kernel_cache.root():
        with suppress(OSError):  # the command then compiles all that it needs
            subprocess.Popen(command, env=own, stdin=nothing, stdout=nothing, stderr=nothing)


def run_examples() -> None:
    """Run each command on the example tables, and keep no result."""
    from fourfold import example  # with NumPy, which --help does without

    subjects, records = example.subjects(), example.records()
    # With no pattern and no exact test, this needs little but the findings' kernels.
    fourfold.mine(subjects, response="liver", min_support=1000, test="chi2", quiet=True)
    found = fourfold.mine(example.panel(), response="toxic", auto_patterns=1000, quiet=True)
    fourfold.check(found, example.panel(seed=0), quiet=True)
    fourfold.mine(example.trial(), response="relapse", treatment="arm", quiet=True)
    fourfold.mine(example.cohort(), response="died", time="years", quiet=True)
    fourfold.mine(example.cohort(), response="crp", quiet=True)
    fourfold.fields(records, response="aid", text="notes", quiet=True)
    model = fourfold.fit(records, response="aid", text="notes", quiet=True)
    fourfold.score(records, model=model, quiet=True)


def _main() -> int:
    for parent in sys.argv[1:]:
        lifetime.end_with(int(parent))
    with progress.Clock().running(), progress.stage("compile", "compiling the common kernels"):
        run_examples()
    return 0


if __name__ == "__main__":
    lifetime.live(_main)
