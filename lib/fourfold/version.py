"""The release, and the format of what it stores."""

__version__ = "0.1.0"
FORMAT_VERSION = 1
