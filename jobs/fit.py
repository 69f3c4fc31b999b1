"""spark-submit [Spark's options] jobs/fit.py INPUT [the options of `fourfold fit`]"""

import sys
from pathlib import Path

if __name__ == "__main__":
    # In place of jobs/, whose scripts would hide modules: the package beside it, if there is one.
    sys.path[0] = str(Path(__file__).resolve().parents[1] / "lib")
    from fourfold.cli import main

    main(["fit", *sys.argv[1:]])
