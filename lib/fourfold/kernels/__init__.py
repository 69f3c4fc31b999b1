"""Packed data and the compiled loops over it: no Spark, no names."""
