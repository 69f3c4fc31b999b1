"""Time fourfold beside its peers, and print Markdown tables.

python benchmarks/run.py                    the cases against pyfim and a hand-written pipeline
python benchmarks/run.py pyfim chess tall   some of them
python benchmarks/run.py engines            the job on Spark against the job on threads
python benchmarks/run.py all                every section, in about an hour
"""

import importlib
import os
import subprocess
import sys

from measure import seed

SECTIONS = {
    "pyfim": "mining.against_pyfim",
    "spark": "mining.against_spark_ml",
    "engines": "mining.engines",
    "permutation": "mining.permutation",
    "approximate": "approximate.section",
    "fields": "fields.section",
    "accuracy": "fit.accuracy",
    "fit": "fit.speed",
    "small": "commands.small",
    "shapes": "commands.shapes",
    "reading": "reading.against_arrow",
    "growth": "reading.growth",
    "heavy": "commands.heavy",
    "cores": "scaling.cores",
    "rows": "scaling.rows",
    "large": "scaling.large",
    "shuffled": "scaling.shuffled",
    "recovery": "recovery.power",
    "alarms": "recovery.false_alarms",
    "rules": "recovery.against_peers",
    "noise": "noise.false_discoveries",
}


def main(section: str = "pyfim", *cases: str) -> None:
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    if section == "all":
        seed()  # one for them all
        for each in SECTIONS:  # in a process of its own, so that none inherits a grown heap
            print(f"\n## {each}", flush=True)
            subprocess.run([sys.executable, __file__, each], check=True)
    elif section in SECTIONS:
        module, function = SECTIONS[section].split(".")
        getattr(importlib.import_module(module), function)(list(cases))
    else:
        raise SystemExit(f"{__doc__}\nThe sections are: {', '.join(SECTIONS)}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
