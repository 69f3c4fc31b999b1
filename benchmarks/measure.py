"""Seeds, seconds and memory, and the tables that show them."""

import gc
import os
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psutil


def seed() -> int:
    """The run's seed: FOURFOLD_SEED, or else one that is drawn now and printed."""
    if not os.environ.get("FOURFOLD_SEED"):
        os.environ["FOURFOLD_SEED"] = str(10_000 + secrets.randbelow(10**6))
        print(f"FOURFOLD_SEED={os.environ['FOURFOLD_SEED']}", flush=True)
    return int(os.environ["FOURFOLD_SEED"])


def timed(function: Callable[[], Any]) -> tuple[float, Any]:
    """Without Python's cycle collector, which would slow a peer that returns millions of tuples."""
    gc.collect()
    gc.disable()
    try:
        start = time.perf_counter()
        result = function()
        return time.perf_counter() - start, result
    finally:
        gc.enable()


def best_of(runs: int, function: Callable[[], Any]) -> float:
    return min(timed(function)[0] for _ in range(runs))


def peak_gb(function: Callable[[], Any], children: bool = True) -> float:
    """The most memory that this process and its children hold at once. Shared pages count once."""
    peak, done, me = 0, threading.Event(), psutil.Process()

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.05):
            with suppress(psutil.Error):
                family = [me, *(me.children(recursive=True) if children else [])]
                peak = max(peak, sum(each.memory_full_info().pss for each in family))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        function()
    finally:
        done.set()
        watcher.join()
    return peak / 1e9


def row(*cells: Any) -> None:
    """Print a line of a Markdown table."""

    def shown(cell: Any) -> str:
        if isinstance(cell, float):
            return f"{cell:.2f}" if cell < 10 else f"{cell:.1f}" if cell < 100 else f"{cell:,.0f}"
        return f"{cell:,}" if isinstance(cell, int) else "" if cell is None else str(cell)

    print("| " + " | ".join(map(shown, cells)) + " |", flush=True)


def header(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))
