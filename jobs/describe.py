"""spark-submit [Spark's options] jobs/describe.py INPUT [the options of `fourfold describe`]"""

import sys
from pathlib import Path

if __name__ == "__main__":
    # In place of jobs/, whose scripts would hide modules: the package beside it, if there is one.
    sys.path[0] = str(Path(__file__).resolve().parents[1] / "lib")
    from fourfold.cli import main

    main(["describe", *sys.argv[1:]])
