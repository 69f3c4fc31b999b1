"""The text that `mine` prints: how the table was read, the findings, and the top patterns."""

from fourfold import text
from fourfold.report import wording
from fourfold.report.digest import Digest
from fourfold.report.wording import Row

FINDINGS, PATTERNS = 30, 5  # the most that are shown

_ALIGNED = 50  # characters of a label, beyond which it takes a line of its own


def mine_summary(digest: Digest) -> str:
    parts = [_reading(digest), _findings(digest), _patterns(digest), [digest.advice or ""]]
    return "\n\n".join(text.lines(part) for part in parts if any(part))


def _reading(digest: Digest) -> list[str]:
    lines = [*digest.mined.dataset.notes, f"{digest.shape}."]
    lines += wording.left_out_lines(digest.left_out)
    if names := digest.not_searched:
        responses = text.count(len(names), "response")
        lines.append(f"Not searched ({responses} with too few 1s): {text.listing(names)}.")
    return lines


def _findings(digest: Digest) -> list[str]:
    settings, rows = digest.mined.settings, digest.finding_rows
    if not settings.max_findings:
        return ["No findings were sought, as --max-findings is 0."]
    within = f", within strata of {text.listing(settings.strata)}" if settings.strata else ""
    lines = [f"{text.count(len(rows), 'finding')}{within}:" if rows else f"No findings{within}."]
    shown = wording.by_response(rows[:FINDINGS])
    entries = iter(
        _entries([(_claim(row), row) for group in shown.values() for row in group], digest, 4)
    )
    for response, group in shown.items():
        lines.append(f"  {response}")
        lines += [line for _ in group for line in next(entries)]
    if len(rows) > FINDINGS:
        lines.append(f"  ... and {len(rows) - FINDINGS:,} more, in findings.parquet.")
    if stopped := digest.findings.stopped:
        lines.append(f"Stopped at --max-findings {settings.max_findings}: {text.listing(stopped)}.")
    if missed := digest.missed_expectations:
        claims = [wording.expectation(row) for row in missed]
        lines.append(f"Expected, but not found: {text.listing(claims)}.")
    return lines


def _claim(row: Row) -> str:
    mark = f" [{row['expectation']}]" if "expectation" in row else ""
    return f"{wording.direction(row)} often with {wording.by_core(row)}{mark}"


def _patterns(digest: Digest) -> list[str]:
    ranked, settings = digest.mined.ranked, digest.mined.settings
    if not digest.support:
        return ["No patterns."]
    kind = "closed or approximate" if settings.approximate else "closed"
    lines = [
        f"{text.count(len(ranked), kind + ' pattern')} at a minimum support of {digest.support}; "
        f"{ranked.significant:,} significant "
        f"(q <= {settings.alpha:g}, {settings.correction}, contrast {settings.contrast})."
    ]
    if settings.family == "mined" and settings.correction != "permutation":
        lines.append("--family mined does not charge for the search, so noise can be significant.")
    if top := ranked.head(PATTERNS).to_pylist():
        lines.append("Top patterns:" if ranked.significant else "Top patterns, none significant:")
        lines += _listed(top, digest)
    if settings.approximate and (longest := ranked.longest_approximate().to_pylist()):
        # The whole of a noisy pattern is charged more than its parts, and ranks below them.
        lines += ["Longest significant approximate pattern:", *_listed(longest, digest)]
    return lines


def _listed(patterns: list[Row], digest: Digest) -> list[str]:
    labelled = [
        (f"{wording.side(row['response'])} ~ {wording.by_core(row)}", row) for row in patterns
    ]
    return [line for entry in _entries(labelled, digest, 2) for line in entry]


def _entries(labelled: list[tuple[str, Row]], digest: Digest, indent: int) -> list[list[str]]:
    """For each row, its label and its figures: on one line, or on two if the label is long."""
    cells = [
        (
            label if len(label) <= _ALIGNED else "  ",
            wording.two_rates(row, digest.mined.settings.contrast),
            f"odds ratio {text.number(row['odds_ratio'])}",
            f"q {text.probability(row['log10_q'])}",
        )
        for label, row in labelled
    ]
    return [
        [line] if len(label) <= _ALIGNED else [" " * indent + label, line]
        for (label, _), line in zip(labelled, text.table(cells, "<<<<", indent))
    ]
