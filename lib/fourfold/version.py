"""The version of the package, and of the format of stored results and models."""

__version__ = "0.2.0"
FORMAT_VERSION = 2
