"""The summary of `score`."""

from fourfold import text
from fourfold.records.schemas import SCORE_COLUMNS
from fourfold.report.records import by_size, prior_line
from fourfold.results.computed import Computed

_CATEGORIES = 15  # the most that are shown


def summary(result: Computed) -> str:
    """How often each category is predicted, and the first records with their reasons."""
    facts, columns = result.facts, result.tables["scores"].schema.names
    key = next((name for name in columns if name not in SCORE_COLUMNS), "row")
    sizes, rows = facts["predictions"], facts["rows"]
    shown = by_size(sizes)[:_CATEGORIES]
    lines = [
        *result.notes,
        f"Scored {text.count(rows, 'record')} with the {facts['model_kind']} model of "
        f"{facts['response']}; the mean probability is {facts['mean_probability']:.3f}.",
        *([prior_line(facts["prior"])] if facts["prior"] else []),
        *text.table([[n, f"{sizes[n]:,}", text.percent(sizes[n] / rows)] for n in shown], "<>>"),
        *text.more(len(sizes) - len(shown), "  and {} more"),
    ]
    if facts["unseen"]:
        unseen = [f"{name} ({text.count(n, 'record')})" for name, n in facts["unseen"].items()]
        lines.append(f"Values that the model has not seen add no evidence: {text.listing(unseen)}.")
    lines += ["", "The first records:"]
    for row in result.details["first"]:
        lines.append(f"  {key} {row[key]}: {row['prediction']}, {row['probability']:.3f}")
        if row["risk"] is not None:
            lines[-1] += f" (risk of {list(sizes)[1]}: {text.percent(row['risk'])})"
        lines += [f"    {reason}" for reason in row["reasons"][:3]]
    return text.lines(lines)
