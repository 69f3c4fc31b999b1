"""The whole job beside pyfim, a hand-written pipeline and Spark ML's FPGrowth."""

from statistics import geometric_mean

import fourfold
import peers
from cases import CASES, DATA, Case, keywords
from measure import best_of, header, peak_gb, row


def available(names: list[str]) -> dict[str, Case]:
    chosen = {name: CASES[name] for name in names or CASES}
    return {name: case for name, case in chosen.items() if DATA.is_dir() or not case.needs_data}


def job(case: Case, **changes: object):
    """The call that is timed, run once so that the session and the kernels are warm."""
    table = case.load()

    def run():
        return fourfold.mine(table, **keywords(case, table) | changes).to_arrow()

    run()
    return table, run


def against_pyfim(names: list[str]) -> None:
    # Memory first: what the peers allocate is never all handed back.
    cases = available(names)
    memory = {name: peak_gb(job(case)[1]) for name, case in cases.items()}
    header("case", "patterns", "fourfold (s)", "pyfim (s)", "×", "by hand (s)", "×", "peak GB")
    ratios = []
    for name, case in cases.items():
        table, run = job(case)
        seconds, ours = best_of(3, run), run()
        if case.support == "auto":  # no peer has it
            row(name, len(ours), seconds, None, None, None, None, memory[name])
            continue
        matrix = peers.Matrix.of(table, case.responses)
        mining, closed = peers.pyfim(matrix.baskets(), case.support)
        rest, same_cells = peers.count_and_test(
            matrix, ours, case.options.get("contrast") != "rest"
        )
        if not (peers.agrees(matrix, closed, ours) and same_cells):
            raise SystemExit(f"{name}: fourfold and its peers disagree")
        by_hand = mining + rest
        row(
            name,
            len(ours),
            seconds,
            mining,
            mining / seconds,
            by_hand,
            by_hand / seconds,
            memory[name],
        )
        ratios += [(mining / seconds, by_hand / seconds)] * case.headline
        del closed, ours
    if ratios:
        first, second = map(geometric_mean, zip(*ratios))
        row(
            f"geometric mean of the first {len(ratios)}",
            None,
            None,
            None,
            first,
            None,
            second,
            None,
        )


def against_spark(names: list[str]) -> None:
    header("case", "support", "fourfold (s)", "Spark ML FPGrowth (s)", "×")
    for name, case in available(names).items():
        if case.fpgrowth_support:
            table, run = job(case, min_support=case.fpgrowth_support)
            baskets = peers.Matrix.of(table, case.responses).baskets()
            ours, theirs = best_of(3, run), peers.spark_fpgrowth(baskets, case.fpgrowth_support)
            row(name, case.fpgrowth_support, ours, theirs, theirs / ours)


def permutation(_: list[str]) -> None:
    header("case", "support", "plain (s)", "999 shuffles (s)", "×", "significant", "with shuffles")
    for name, support in [("liver", 80), ("chess", 800), ("rest", 400), ("tall", 3000)]:
        for case in available([name]).values():
            runs = [job(case, min_support=support, correction=c)[1] for c in ("bh", "permutation")]
            plain, shuffled = (best_of(2, run) for run in runs)
            found = [int(run()["significant"].to_numpy().sum()) for run in runs]
            row(name, support, plain, shuffled, shuffled / plain, *found)
