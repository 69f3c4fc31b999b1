"""The files that a folder or a glob stands for, by the same rules on a disk and at a URI."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import unquote

from fourfold.errors import InputError
from fourfold.execution.files import Place

_LOGS = ("_delta_log", ".hoodie")


@dataclass(frozen=True)
class Part:
    """A file, and the columns that the folders above it stand for, as in `year=2024/`."""

    place: Place
    size: int
    constants: dict[str, str | None]


def parts_of(place: Place) -> list[Part] | None:
    """The files that have content, in name order. None if there is no such path and no match."""
    base = place
    while not base.exists() and base != base.parent:
        base = base.parent
    matches = [place] if base == place else place.glob()
    # A glob is read as the folder in which it starts would be, but for the files that it omits.
    chains = [_down_to(match, base) for match in matches]
    chains = [chain for chain in chains if all(_is_visible(each.name) for each in chain[1:])]
    folders = {folder for chain in chains for folder in chain[:-1]}
    while chains and "=" in base.name and (base in folders or base.is_dir()):
        folders.add(base := base.parent)
    for folder in folders:
        with suppress(OSError):  # the right to read some files need not extend to their folders
            _refuse_log(folder, [log for log in _LOGS if (folder / log).exists()])
    found = [part for chain in chains for part in _walk(chain[-1], chain[:-1])]
    return found if chains else None


def _down_to(place: Place, base: Place) -> list[Place]:
    """`base`, the folders between, and `place`."""
    return [*_down_to(place.parent, base), place] if len(str(place)) > len(str(base)) else [place]


def _walk(place: Place, above: list[Place]) -> Iterator[Part]:
    if place.is_dir():
        inside = place.list()
        _refuse_log(place, [each.name for each in inside])
        for each in inside:
            if _is_visible(each.name):
                yield from _walk(each, [*above, place])
    elif size := place.size():
        yield Part(place, size, _constants(folder.name for folder in above))


def _constants(folders: Iterable[str]) -> dict[str, str | None]:
    pairs = (map(unquote, name.split("=", 1)) for name in folders if "=" in name)
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


def _is_visible(name: str) -> bool:
    """All but hidden files, markers such as `_SUCCESS`, checksums, locks and unfinished copies."""
    is_marker = name.startswith("_") and "=" not in name
    return not (is_marker or name.startswith((".", "~$")) or name.endswith(("._COPYING_", ".crc")))


def _refuse_log(folder: Place, names: list[str]) -> None:
    if any(name in _LOGS for name in names):
        raise InputError(
            f"{folder} is a table with a log, whose files hold old rows too. "
            "Read it with Spark and pass the DataFrame, or give its name with --format table."
        )
