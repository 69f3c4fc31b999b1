"""The version of the package, and of the format of stored results and models."""

__version__ = "0.1.0"
FORMAT_VERSION = 1
