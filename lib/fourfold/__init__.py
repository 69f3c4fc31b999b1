"""Find the combinations of variables that go with an outcome, and tell them from luck."""

from fourfold.errors import InputError
from fourfold.version import __version__

__all__ = ["InputError", "__version__"]
