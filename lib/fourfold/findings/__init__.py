"""Findings: the few distinct things that go with each response, and their check on new data."""
