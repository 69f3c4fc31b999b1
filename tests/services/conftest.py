import shlex

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fourfold
import servers
from fourfold import example
from fourfold.execution import session


@pytest.fixture(scope="session")
def hdfs(tmp_path_factory):
    with servers.hadoop_in(tmp_path_factory.mktemp("hadoop")) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def s3():
    with servers.s3_server() as server:
        yield server


@pytest.fixture(scope="session")
def spark(s3):
    """The tests' own local session, which reaches both stores."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_SUBMIT_OPTS", servers.QUICK_JVM)
        patch.setenv("PYSPARK_SUBMIT_ARGS", shlex.join([*s3.options, "pyspark-shell"]))
        return session.get()


@pytest.fixture(scope="session")
def work(tmp_path_factory):
    """A folder with partitioned Parquet as `input`, and the result on threads as `threads`."""
    folder = tmp_path_factory.mktemp("work")
    table = pa.table(example.subjects(4000))
    for i, name in enumerate(["site=a/0", "site=a/1", "site=b/0", "site=b/later/0"]):
        path = folder / "input" / f"{name}.parquet"
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table.slice(1000 * i, 1000), path)
    result = fourfold.mine(folder / "input", response=["liver", "kidney"], out=folder / "threads")
    assert len(result.to_arrow("findings")) >= 2
    return folder
