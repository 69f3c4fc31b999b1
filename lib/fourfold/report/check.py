"""The summary of `check`."""

from collections.abc import Iterator

import pyarrow.compute as pc

from fourfold import text
from fourfold.findings.replication import NOT_SIGNIFICANT, REPLICATES, REVERSED, UNTESTABLE
from fourfold.report import findings, wording
from fourfold.results.computed import Computed

_SHOWN = 10  # of each verdict
_HEADINGS = {
    REPLICATES: "Replicated",
    REVERSED: "Significant in the other direction",
    NOT_SIGNIFICANT: "Not significant in the new data",
    UNTESTABLE: "Could not be tested",
}


def summary(result: Computed) -> str:
    """How many replicate, and the first few of each verdict."""
    checks, facts, notes = result.tables["checks"].to_arrow(), result.facts, result.notes
    noun = "finding" if facts["recheck"] == "findings" else "significant pattern"
    rows = text.count(facts["rows"], "new row")
    if not len(checks):
        return text.lines([*notes, f"The earlier result has no {noun} to check on the {rows}."])
    within = f", within strata of {text.listing(facts['strata'])}" if facts["strata"] else ""
    lines = [
        *notes,
        f"{facts['replicated']:,} of {text.count(len(checks), noun)} replicated on {rows} "
        f"(q <= {facts['alpha']:g} by {facts['correction']}, in the same direction{within}).",
    ]
    for verdict, heading in _HEADINGS.items():
        which = pc.indices_nonzero(pc.equal(checks["verdict"], verdict))
        if len(which):
            shown = checks.take(which[:_SHOWN]).to_pylist()
            lines += ["", f"{heading} ({len(which):,}):"]
            lines += [line for row in shown for line in _described(row, facts["contrast"])]
        if len(which) > _SHOWN:
            lines.append(f"  and {len(which) - _SHOWN:,} more, in checks.parquet")
    return text.lines(lines)


def _described(row: wording.Row, contrast: str) -> Iterator[str]:
    if "effect" in row:
        yield from _described_finding(row, contrast)
        return
    earlier = wording.direction({"odds_ratio": row["earlier_odds_ratio"]})
    yield f"  {wording.side(row['response'])} {earlier} often with {wording.by_core(row)}"
    if row["verdict"] == UNTESTABLE:
        yield f"    {_why_untestable(row, contrast)}"
        return
    now, low, high, before = (
        text.number(row[name])
        for name in ("odds_ratio", "odds_ratio_low", "odds_ratio_high", "earlier_odds_ratio")
    )
    yield (
        f"    {wording.two_rates(row, contrast)}; odds ratio {now} ({low} to {high}), "
        f"earlier {before}; q = {text.probability(row['log10_q'])}"
    )


def _described_finding(row: wording.Row, contrast: str) -> Iterator[str]:
    yield f"  {row['response'][0]}: {findings.claim(row | {'direction': row['earlier_direction']})}"
    if row["verdict"] == UNTESTABLE:
        yield f"    {_why_untestable(row, contrast)}"
    else:
        earlier, q = text.number(row["earlier_effect"]), text.probability(row["log10_q"])
        yield f"    {findings.figures(row)}; {findings.effect(row)}, earlier {earlier}; q = {q}"


def _why_untestable(row: wording.Row, contrast: str) -> str:
    a, b, c, d = (row[cell] for cell in "abcd")
    reasons = {
        "no row falls in any cell of its table": a + b + c + d,
        "no row with a known response has it": a + c,
        f"there is no row {wording.without(row, contrast)}, to compare with": b + d,
        "the response is never on in its table": a + b,
        "the response is always on in its table": c + d,
        "nothing is left to compare within the strata and the other terms": 0,
    }
    return next(reason for reason, rows in reasons.items() if not rows)
