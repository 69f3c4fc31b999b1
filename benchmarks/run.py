"""Time fourfold beside its peers, and print Markdown tables.

python benchmarks/run.py                    the cases against pyfim and a hand-written pipeline
python benchmarks/run.py pyfim chess tall   some of them
python benchmarks/run.py engines            the job on Spark against the job on threads
python benchmarks/run.py all                every section, in about 45 minutes
"""

import importlib
import os
import subprocess
import sys

from measure import seed

SECTIONS = {
    "pyfim": "mining.against_pyfim",
    "rules": "recovery.against_peers",
    "small": "commands.small",
    "shapes": "commands.shapes",
    "reading": "reading.against_arrow",
    "growth": "reading.growth",
    "fit": "fit.speed",
    "fields": "fields.section",
    "engines": "mining.engines",
    "permutation": "mining.permutation",
    "approximate": "approximate.section",
    "cores": "scaling.cores",
    "spark": "mining.against_spark_ml",
    "heavy": "commands.heavy",
    "large": "scaling.large",
    "shuffled": "scaling.shuffled",
    "recovery": "recovery.power",
    "accuracy": "fit.accuracy",
    "noise": "noise.false_discoveries",
    "alarms": "recovery.false_alarms",
}


def _in_own_process(section: str) -> bool:
    """Run a section, so that it inherits no grown heap, and say whether it succeeded."""
    print(f"\n## {section}", flush=True)
    return subprocess.run([sys.executable, __file__, section], check=False).returncode == 0


def main(section: str = "pyfim", *cases: str) -> None:
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    if section == "all":
        seed()  # one for them all
        if failed := [each for each in SECTIONS if not _in_own_process(each)]:
            raise SystemExit(f"These sections failed: {', '.join(failed)}.")
    elif section in SECTIONS:
        module, function = SECTIONS[section].split(".")
        getattr(importlib.import_module(module), function)(list(cases))
    else:
        raise SystemExit(f"{__doc__}\nThe sections are: {', '.join(SECTIONS)}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
