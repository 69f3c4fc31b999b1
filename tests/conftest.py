from pathlib import Path

import pytest

from fourfold.cluster import session

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def spark():
    """The one local session that every test shares. It starts when a test first needs it."""
    session.expect_short_run()
    return session.get()


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which is not part of the project."""
    if not SHARED_DATA.is_dir():
        pytest.skip(f"no public data in {SHARED_DATA}")
    return SHARED_DATA
