"""Error-tolerant patterns: unions of closed patterns, counted under two tolerances."""
