"""Measures, tests and corrections: arrays in, arrays out, no Spark."""
