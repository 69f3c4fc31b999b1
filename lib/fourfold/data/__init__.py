"""The encoded table, its bit layout, and patterns as flat arrays."""
