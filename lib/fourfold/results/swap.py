"""Putting a finished draft in the place of a result, so that one of the two is always whole.

Linux exchanges two folders in one step. Elsewhere the earlier result first goes to a backup, which
`Stored.open` reads whenever the folder itself has no run.json. An object store cannot rename a
folder in one step, so there the backup is a copy, and run.json is the last file to arrive in a
folder and the first to leave it.
"""

import random
import re
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from fourfold.execution.files import Place
from fourfold.progress import in_background
from fourfold.results.stored import RUN, backup_of, entries, foreign, run_of

LEASE = 30.0
"""The seconds after which a lock that was not renewed is taken for that of a dead run."""


def new_draft(place: Place) -> Place:
    """A name beside `place` that no other run has."""
    return place.parent / f".{place.name}.fourfold-{secrets.token_hex(4)}"


def lock_of(draft: Place) -> Place:
    return draft.parent / f"{draft.name}.lock"


@contextmanager
def locked(draft: Place, place: Place) -> Iterator[None]:
    """Keep other runs away from `place`, on any store that lists a file once it is written.

    A run writes its own lock, and then looks for others. Of two that do so at once, at least one
    sees the other, and steps back.
    """
    lock = lock_of(draft)

    def renew(done: threading.Event) -> None:
        while not done.wait(LEASE / 10):
            with suppress(OSError):
                _touch(lock)

    try:
        began = time.monotonic()
        while not _acquire(lock, place):
            lock.delete()
            # Longer than an attempt takes, or on a slow store two runs would keep meeting.
            time.sleep(random.uniform(0, 0.5 + 4 * (time.monotonic() - began)))
            began = time.monotonic()
        with in_background(renew):
            yield
    finally:
        with suppress(OSError):
            lock.delete()


def publish(draft: Place, place: Place) -> None:
    """Swap the draft in, and remove the earlier result and all other drafts. Needs the lock."""
    backup = backup_of(place)
    try:
        if not place.renames_atomically:
            if run_of(place) is not None:
                _copy(place, backup)
            _remove(place)
            place.make_dir()
            for each in _run_last(draft):
                each.rename(place / each.name)
        elif not draft.exchange(place):
            if place.exists():
                place.rename(backup)
            draft.rename(place)
    except BaseException:
        with suppress(OSError):
            recover(place)
        raise
    with suppress(OSError):  # the result is in place, and the next run can clear up
        # The other drafts are of runs that are dead, or that will find this result and stop.
        for each in _beside(place, "earlier|[0-9a-f]{8}"):
            _remove(each)


def recover(place: Place) -> None:
    """Undo a swap that was stopped between its steps. Needs the lock."""
    backup = backup_of(place)
    if _is_half_swapped(place):
        place.delete()
    if place.exists():
        if run_of(place) is not None:
            _remove(backup)
    elif place.renames_atomically and backup.exists():
        backup.rename(place)
    elif run_of(backup) is not None:
        _copy(backup, place)
        _remove(backup)


def discard(draft: Place, place: Place) -> None:
    """Remove a draft, unless `recover` will need its run.json to know its files in `place`."""
    if not _is_half_swapped(place):
        draft.delete()


def _is_half_swapped(place: Place) -> bool:
    """Whether a folder has no run.json, and only files that a draft or the backup lists."""
    if place.renames_atomically or not place.is_dir() or run_of(place) is not None:
        return False
    runs = [run for run in map(run_of, _beside(place, "earlier|[0-9a-f]{8}")) if run]
    return bool(runs) and not any(foreign(place, [name for run in runs for name in run["files"]]))


def _copy(source: Place, target: Place) -> None:
    target.make_dir()
    for each in _run_last(source):
        each.copy(target / each.name)


def _remove(folder: Place) -> None:
    """Delete a folder so that what is left of it never passes for a result."""
    (folder / RUN).delete()
    folder.delete()


def _run_last(folder: Place) -> list[Place]:
    return sorted(entries(folder), key=lambda each: each.name == RUN)


def _beside(place: Place, ending: str) -> list[Place]:
    """The hidden files or folders of `place` whose names end as a regular expression says."""
    ours = re.compile(re.escape(f".{place.name}.fourfold-") + f"(?:{ending})")
    return [each for each in place.parent.list() if ours.fullmatch(each.name)]


def _acquire(lock: Place, place: Place) -> bool:
    """Write `lock`, and say whether it is the only one. Those of dead runs are removed."""
    _touch(lock)
    now = lock.modified()  # by the store's clock, as those of machines differ
    for other in _beside(place, r"[0-9a-f]{8}\.lock"):
        with suppress(FileNotFoundError):
            if other.name == lock.name:
                continue
            if abs(now - other.modified()) < LEASE:
                return False
            other.delete()
    return True


def _touch(lock: Place) -> None:
    with lock.writing() as path:
        path.write_text("A fourfold run is checking or replacing the result beside this file.\n")
