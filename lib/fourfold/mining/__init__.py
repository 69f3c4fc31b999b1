"""Closed frequent patterns: the search, the 2×2 tables, the tests and the ranking."""
