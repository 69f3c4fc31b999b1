"""How well the findings recover planted rules, how often they are false, and beside other searches.

The designs of `../shared/recovery` come first, and then those of designs.py. Seeds are drawn afresh
for each run, unless FOURFOLD_SEED gives the first. FOURFOLD_RUNS changes the number of runs.
"""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import mean

import fourfold
from designs import OWN, PUBLIC, public, score
from measure import header, row
from measure import seed as first_seed

HERE = Path(__file__).parent
DESIGNS = PUBLIC | OWN
# The patterns only suggest further rules. A million of them would take most of the time here.
PATTERNS = 20_000


def seeds(runs: int) -> range:
    return range(first_seed(), first_seed() + int(os.environ.get("FOURFOLD_RUNS", runs)))


def found_in(case) -> tuple[list[list[str]], float]:
    """The rules, and the seconds of their search."""
    result = fourfold.mine(case.table, auto_patterns=PATTERNS, quiet=True, **case.options)
    return result.to_arrow("findings")["explanatory"].to_pylist(), result.run["seconds"]["findings"]


def ours(name: str, seed: int, size: float) -> float:
    """F1 or, with nothing planted, whether anything was found."""
    case = DESIGNS[name](seed, size)
    rules, _ = found_in(case)
    return score(case, rules) if size else bool(rules)


def sketched(name: str, seed: int, size: float) -> float:
    sys.path.append(str(Path(public.__file__).parent))
    import sketch

    case = DESIGNS[name](seed, size)
    rules = sketch.find(case.table, **case.options)
    return score(case, [[each.replace("trend", "50") for each in rule] for rule in rules])


def pool() -> ProcessPoolExecutor:
    os.environ |= {"OPENBLAS_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    return ProcessPoolExecutor(mp_context=get_context("spawn"))


def over(workers: ProcessPoolExecutor, run, name: str, drawn: range, size: float) -> list[float]:
    return list(workers.map(run, [name] * len(drawn), drawn, [size] * len(drawn)))


def power(names: list[str]) -> None:
    drawn = seeds(10)
    header("design", "F1", "F1, effects halved", "the sketch's, halved")
    with pool() as workers:
        for group in (PUBLIC, OWN):
            lines = []
            for name in (each for each in group if not names or each in names):
                runs = [(ours, 1), (ours, 0.5), *[(sketched, 0.5)] * (group is PUBLIC)]
                lines.append([mean(over(workers, run, name, drawn, size)) for run, size in runs])
                row(name, *(f"{each:.3f}" for each in lines[-1]))
            row("**mean**", *(f"{mean(column):.3f}" for column in zip(*lines)))


def false_alarms(names: list[str]) -> None:
    drawn, total = seeds(200), []
    header("design, with nothing planted", f"runs of {len(drawn)} with a finding")
    with pool() as workers:
        for name in names or DESIGNS:
            alarms = over(workers, ours, name, drawn, 0)
            total += alarms
            row(name, int(sum(alarms)))
    row("**all**", f"{mean(total):.1%}")


def against_peers(names: list[str]) -> None:
    """The peers need environments of their own, which PEERS_PYTHON and PEERS_RSCRIPT name."""
    python = [os.environ.get("PEERS_PYTHON", "python"), HERE / "rule_peers.py"]
    rscript = [os.environ.get("PEERS_RSCRIPT", "Rscript"), HERE / "rule_peers.R"]
    peers = {"ctree": rscript, "SubDisc": [*python, "subdisc"], "pysubgroup": [*python, "beam"]}
    designs = PUBLIC | {"10,000 × 30": lambda seed, _: public.thresholds(seed, rows=10_000)}
    drawn = seeds(3)
    header("design", *(f"{who} {what}" for who in ("fourfold", *peers) for what in ("F1", "(s)")))
    for name in names or ["thresholds", "band", "rare", "deep", "masked", "numeric", "10,000 × 30"]:
        cases = [designs[name](seed, 1) for seed in drawn]
        found_in(cases[0])  # so that the kernels are loaded, as the peers' start is not timed
        answers = [list(map(found_in, cases)), *(_ask(peer, cases) for peer in peers.values())]
        cells = []
        for each in answers:
            rules, seconds = zip(*each)
            cells += [mean(map(score, cases, rules)), mean(seconds)]
        row(name, *map(float, cells))


def _ask(command: list, cases: list) -> list[tuple[list[list[str]], float]]:
    """A peer's rules for each case, given their true number, and its seconds."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{i}.csv") for i in range(len(cases))]
        for case, path in zip(cases, paths):
            case.table.to_csv(path, index=False)
        wanted = str(len(cases[0].rules))
        subprocess.run([*command, wanted, *paths], check=True, stdout=subprocess.DEVNULL)
        return [tuple(json.loads(path.with_suffix(".json").read_text())) for path in paths]
