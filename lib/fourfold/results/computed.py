"""What a command computed: everything that is written, and all that its report says."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from fourfold import progress
from fourfold.config import Settings
from fourfold.results.tables import Table
from fourfold.version import FORMAT_VERSION, __version__

if TYPE_CHECKING:
    from fourfold.data.dataset import LeftOut

CHARTS = "charts.json"


@dataclass(frozen=True, kw_only=True)
class Computed:
    """The contents of a finished run. They include no encoded rows, and read like `Stored`."""

    settings: Settings  # with every `auto` resolved
    path: str | None  # of the data, unless it was a table in memory
    facts: Mapping[str, Any]  # the counts that go into run.json
    tables: Mapping[str, Table]
    json: Mapping[str, Any] = field(default_factory=dict)  # by file name
    notes: Sequence[str]  # on how the input was read
    left_out: Sequence["LeftOut"] = ()
    details: Mapping[str, Any] = field(default_factory=dict)  # what only the report shows
    renderers: Mapping[str, Callable[["Computed"], str]]  # of the summary, report and charts
    clock: progress.Clock = field(default_factory=progress.clock)
    _texts: dict[str, str] = field(default_factory=dict, init=False)  # those already rendered

    @property
    def input_name(self) -> str | None:
        """The data's file name. Its folders say more about the user than about the result."""
        return self.path and os.path.basename(self.path.rstrip("/"))

    @property
    def run(self) -> dict[str, Any]:
        """The value of run.json."""
        tables = [f"{name}.parquet" for name in self.tables]
        return {
            "format_version": FORMAT_VERSION,
            "version": __version__,
            "command": self.settings.command,
            "input": self.input_name,
            **self.facts,
            "settings": self.settings.as_json(),
            "seconds": {name: round(each, 3) for name, each in self.clock.seconds.items()},
            "files": sorted([*tables, *self.json, *self.renderers]),
        }

    def table(self, name: str) -> Table:
        return self.tables[name]

    def read_json(self, name: str) -> Any:
        return self.json[name]

    def read_text(self, name: str) -> str:
        if name not in self._texts:
            self._texts[name] = self.renderers[name](self)
        return self._texts[name]
