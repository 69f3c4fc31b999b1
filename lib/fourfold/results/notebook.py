"""How a notebook shows a result."""

import html
from collections.abc import Sequence
from typing import Any

import numpy as np

from fourfold import text
from fourfold.results.tables import Table

_ROWS = 20


def to_html(name: str, table: Table, wanted: Sequence[str], summary: str) -> str:
    """A table's first rows, in the `wanted` columns or else all, above the summary."""
    columns = [each for each in wanted or table.schema.names if each in table.schema.names]
    shown = table.to_pandas(_ROWS + 1)[columns].dropna(axis=1, how="all")
    cells = shown[:_ROWS].map(_cell).to_html(index=False, border=0) if len(shown) else ""
    more = f"<p>The first {_ROWS} rows of {name}.</p>" if len(shown) > _ROWS else ""
    summary = f'<pre style="white-space:pre-wrap">{html.escape(summary)}</pre>'
    details = f"<details{'' if cells else ' open'}><summary>Summary</summary>{summary}</details>"
    # Without the class, Jupyter reads a formula between two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{cells}{more}{details}</div>'


def _cell(value: Any) -> str:
    """A value of a table, for a notebook."""
    if isinstance(value, float):
        return text.measure(value)
    is_list = isinstance(value, np.ndarray)
    return text.plain(", ".join(map(str, value)) if is_list else "" if value is None else value)
