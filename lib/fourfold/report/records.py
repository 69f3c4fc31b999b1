"""Wording that the summaries of `fields`, `fit` and `score` share."""

from collections.abc import Mapping

from fourfold import text
from fourfold.records.terms import term_name
from fourfold.report.wording import Row, left_out_lines
from fourfold.results.computed import Computed

SUMMARY_CATEGORIES, SUMMARY_TERMS, NAME_WIDTH = 6, 5, 40  # the most that a summary shows


def opening(result: Computed) -> list[str]:
    """What was read, and the response's categories."""
    facts = result.facts
    sizes = [f"{name} ({facts['categories'][name]:,})" for name in by_size(facts["categories"])]
    return [
        f"Read {text.count(facts['rows'], 'row')}.",
        *result.notes,
        *left_out_lines(result.left_out),
        f"Categories of {facts['response']}: {text.listing(sizes)}.",
    ]


def by_size(sizes: Mapping[str, int]) -> list[str]:
    return sorted(sizes, key=lambda name: -sizes[name])


def prior_line(prior: Mapping[str, float]) -> str:
    return f"Prior: {text.listing([f'{name} {text.percent(p)}' for name, p in prior.items()])}."


def short_name(term: Row, kinds: Mapping[str, str]) -> str:
    name = term_name(term["field"], kinds[term["field"]], term["spelling"])
    return text.shorten(name, NAME_WIDTH)
