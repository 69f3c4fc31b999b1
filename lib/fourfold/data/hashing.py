"""Hashing of 64-bit words, for kernels."""

import numpy as np

from fourfold.execution.jit import inline

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
"""The multiplier of Fibonacci hashing: 2^64 over the golden ratio."""


@inline
def mixed(state: np.uint64) -> np.uint64:
    """The last step of SplitMix64 (Steele, Lea and Flood 2014)."""
    state = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ state >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return state ^ state >> np.uint64(31)
