"""The job, on threads, beside pyfim, a hand-written pipeline, Spark ML and itself on Spark."""

from dataclasses import replace
from statistics import geometric_mean

import numpy as np

import fourfold
import peers
from cases import CASES, DATA, DRAWN, DRAWN_SHAPES, Case, drawn, keywords
from measure import best_of, header, row, seed

PERMUTATION_SUPPORTS = {
    "liver": 80,
    "chess": 800,
    "rest": 400,
    "tall": 3000,
    "unknowns": 600,
    "square": 40,
}


def available(names: list[str]) -> dict[str, Case]:
    """The named cases, or all of them, less those whose public data is absent."""
    chosen = {name: CASES[name] for name in names or CASES}
    return {name: case for name, case in chosen.items() if DATA.is_dir() or not case.needs_data}


def job(case: Case, **changes: object):
    """The case's table and the call that is timed, which has run once to load its kernels."""
    table = case.load()

    def run():
        return fourfold.mine(table, **keywords(case, table) | changes).to_arrow()

    run()
    return table, run


def against_pyfim(names: list[str]) -> None:
    """The job beside pyfim's mining alone, and beside pyfim with NumPy counts and SciPy tests.

    The cases are drawn afresh. FOURFOLD_SEED repeats those of an earlier run.
    """
    first = seed()
    times = ("fourfold (s)", "pyfim (s)", "×", "by hand (s)", "×")
    header("case", "responses", "support", "patterns", *times)
    ratios = []
    for name in names or DRAWN * DATA.is_dir() + DRAWN_SHAPES:
        case = drawn(name, np.random.default_rng([first, *name.encode()]))
        table, run = job(case)
        seconds, ours = best_of(3, run), run()
        matrix = peers.Matrix.of(table, case.responses)
        mining, closed = peers.pyfim(matrix.baskets(), case.support)
        rest, same_cells = peers.count_and_test(matrix, ours, pure=not case.options)
        if not (peers.agrees(matrix, closed, ours) and same_cells):
            raise SystemExit(f"{name}: fourfold and its peers disagree")
        ratios.append((mining / seconds, (mining + rest) / seconds))
        figures = seconds, mining, ratios[-1][0], mining + rest, ratios[-1][1]
        row(name, " ".join(case.responses), case.support, len(ours), *figures)
        del closed, ours
    alone, by_hand = map(geometric_mean, zip(*ratios))
    row("geometric mean", *[None] * 5, alone, None, by_hand)


def against_spark_ml(names: list[str]) -> None:
    """The job beside the mining alone of Spark ML's FPGrowth."""
    chosen = available(names or ["liver", "connect"])
    cases = {name: case for name, case in chosen.items() if case.fpgrowth_support}
    # Ours first: once the peer has started a session, fourfold would use it.
    ours = {n: best_of(3, job(c, min_support=c.fpgrowth_support)[1]) for n, c in cases.items()}
    header("case", "support", "fourfold (s)", "Spark ML FPGrowth (s)", "×")
    for name, case in cases.items():
        baskets = peers.Matrix.of(case.load(), case.responses).baskets()
        theirs = peers.spark_fpgrowth(baskets, case.fpgrowth_support)
        row(name, case.fpgrowth_support, ours[name], theirs, theirs / ours[name])


def engines(names: list[str]) -> None:
    """The job on threads, and in a warm local Spark session on the same cores."""
    cases = available(names or ["toxcast", "tall", "sparse"])
    if not names:  # Spark's fixed costs matter little only in a long job
        cases["tall, support 150"] = replace(CASES["tall"], support=150)
    # Threads first, while no JVM competes with them.
    on_threads = {name: best_of(2, job(case)[1]) for name, case in cases.items()}
    header("case", "threads (s)", "Spark (s)", "×")
    for name, case in cases.items():
        on_spark = best_of(2, job(case, master="local[*]")[1])
        row(name, on_threads[name], on_spark, on_spark / on_threads[name])


def permutation(names: list[str]) -> None:
    """The job with 999 permutations beside the plain job, and the significant patterns of each."""
    header("case", "support", "plain (s)", "permutation (s)", "×", "significant", "by permutation")
    for name, case in available(names or list(PERMUTATION_SUPPORTS)).items():
        support = PERMUTATION_SUPPORTS.get(name, case.support)
        runs = [job(case, min_support=support, correction=c)[1] for c in ("bh", "permutation")]
        plain, permuted = (best_of(2, run) for run in runs)
        found = [int(run()["significant"].to_numpy().sum()) for run in runs]
        row(name, support, plain, permuted, permuted / plain, *found)
