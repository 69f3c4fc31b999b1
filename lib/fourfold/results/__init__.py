"""The result of a command: its classes, its tables, and its folder on disk."""
