"""Schemas, the result folder, the summary and the report."""
