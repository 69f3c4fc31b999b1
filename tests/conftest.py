import signal
from pathlib import Path

import pytest

from fourfold import execution
from fourfold.execution import session
from fourfold.execution.spark import Spark

pytest_plugins = ["input_fixtures", "result_fixtures"]

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def spark():
    """The one local session that every test shares. It starts when a test first needs it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_SUBMIT_OPTS", "-XX:TieredStopAtLevel=1")  # the JVM starts sooner
        return session.get()


@pytest.fixture
def on_spark(spark):
    """Stages that a test calls directly run on Spark. For a whole command, give `master`."""
    with execution.running(Spark()):
        yield


@pytest.fixture
def ctrl_c():
    """SIGINT raises KeyboardInterrupt, also in a background job, which starts by ignoring it."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, handler)


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which is not part of the project."""
    if not SHARED_DATA.is_dir():
        pytest.skip(f"no public data in {SHARED_DATA}")
    return SHARED_DATA
