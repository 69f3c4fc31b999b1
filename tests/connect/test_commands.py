"""Every command gives over Spark Connect what it gives on threads."""

import json
import sys

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fourfold
from engines import COMMANDS, MINE, assert_same_tables, run_on_threads
from fourfold import example
from processes import MINE_EXAMPLE

pytestmark = pytest.mark.connect

FOURFOLD = [sys.executable, "-m", "fourfold"]


@pytest.fixture(scope="module")
def on_threads(tmp_path_factory):
    return run_on_threads(tmp_path_factory.mktemp("threads"))


def frame_of(remote, columns):
    """Three partitions, in the table's order."""
    table = pa.table(columns)
    thirds = (table.slice(start, 500) for start in (0, 500, 1000) if start < len(table))
    first, *rest = (remote.createDataFrame(each).coalesce(1) for each in thirds)
    for each in rest:
        first = first.union(each)
    return first


@pytest.fixture
def persisted(remote, monkeypatch):
    """The DataFrames that a test's run caches. The server is asked whether it still holds them."""
    kind, frames = type(remote.range(1)), []
    persist = kind.persist
    monkeypatch.setattr(kind, "persist", lambda x, level: frames.append(x) or persist(x, level))
    settings = remote.conf.getAll
    yield frames
    assert not any(frame.storageLevel.useDisk for frame in frames)
    assert remote.conf.getAll == settings
    assert not remote.getTags()


@pytest.mark.parametrize("command", COMMANDS)
def test_a_dataframe_gives_the_same_as_threads(remote, on_threads, persisted, tmp_path, command):
    make, run = COMMANDS[command]
    run(frame_of(remote, make()), on_threads, tmp_path / "out")
    assert_same_tables(on_threads / command, tmp_path / "out")
    assert persisted


def test_the_shuffled_search_gives_the_same(remote, on_threads, persisted, tmp_path):
    fourfold.mine(
        frame_of(remote, example.subjects()), **MINE, broadcast_limit=0, out=tmp_path / "o"
    )
    assert_same_tables(on_threads / "mine", tmp_path / "o")


def test_a_catalog_table_joined_to_a_view(remote, on_threads, persisted, tmp_path):
    columns = example.subjects()
    key, *_ = columns
    whole = frame_of(remote, columns)
    whole.drop("liver", "kidney").coalesce(1).write.saveAsTable("assays")
    whole.select(key, "liver", "kidney").createTempView("outcomes")
    found = fourfold.mine("assays", format="table", join="outcomes", on=key, **MINE)
    expected = pq.read_table(on_threads / "mine" / "patterns.parquet")
    cells = ["response", "explanatory", "a", "b", "c", "d"]
    assert found.to_arrow().select(cells).to_pylist() == expected.select(cells).to_pylist()
    with pytest.raises(fourfold.InputError, match="Spark cannot read absent"):
        fourfold.mine("absent", format="table", **MINE)


def test_results_are_dataframes_of_the_session(remote, on_threads):
    patterns = pq.read_table(on_threads / "mine" / "patterns.parquet").to_pylist()
    mined = fourfold.mine(pd.DataFrame(example.subjects()), **MINE, max_findings=0)
    for result in (mined, fourfold.load(on_threads / "mine")):
        assert result.patterns.sparkSession is remote
        found = result.patterns.select("explanatory", "a").collect()
        assert list(map(tuple, found)) == [(x["explanatory"], x["a"]) for x in patterns]
    scored = fourfold.score(frame_of(remote, example.records()), on_threads / "fit")
    expected = pq.read_table(on_threads / "score" / "scores.parquet")
    assert scored.scores.toArrow().to_pydict() == expected.to_pydict()


def test_a_refused_run_leaves_nothing_cached(remote, persisted):
    with pytest.raises(fourfold.InputError, match="--max-patterns"):
        fourfold.mine(frame_of(remote, example.subjects()), **MINE, max_patterns=5)


def test_finding_features_fit_and_transform(remote):
    from fourfold.ml import FindingFeatures

    frame = frame_of(remote, example.subjects())
    model = FindingFeatures(response="liver", explanatory="assay_*", min_support=40).fit(frame)
    assays = [f"assay_{number:02}" for number in example.PLANTED["liver"]]
    assert model.featureNames[0] == f"liver: {' + '.join(assays)}"
    rows = model.transform(frame).collect()
    assert [row.findings[0] for row in rows] == [all(row[x] for x in assays) for row in rows]


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"miner": "fpgrowth"}, "--miner fpgrowth does not run over Spark Connect"),
        ({"out": "file:///results/run"}, "--out file:///results/run is a URI.*Spark Connect"),
        ({"master": "local[2]"}, "Spark Connect and a classic session"),
    ],
)
def test_what_cannot_work_is_refused_before_any_work(remote, persisted, option, message):
    with pytest.raises(fourfold.InputError, match=message):
        fourfold.mine(remote.range(1), **MINE, **option)
    assert not persisted


@pytest.mark.parametrize("by", ["--master", "SPARK_REMOTE"])
def test_the_command_line_needs_no_java_and_stores_no_secret(
    server, on_threads, tmp_path, sandbox, by
):
    example.write(tmp_path)
    url = f"{server.url}/;user_id=secret"
    words, variables = ([by, url], {}) if by == "--master" else ([], {by: url})
    command = [*FOURFOLD, "mine", "example.csv", *MINE_EXAMPLE, "--out", "o", "--quiet", *words]
    _, err = sandbox.run(*command, JAVA_HOME=tmp_path, **variables)
    sandbox.assert_nothing_stays()
    assert err == ""
    assert_same_tables(on_threads / "mine", tmp_path / "o")
    run = (tmp_path / "o" / "run.json").read_text()
    assert "secret" not in run
    assert "start" in json.loads(run)["seconds"]


@pytest.mark.parametrize(
    ("hidden", "message"),
    [
        ("nothing", "No Spark Connect server answers at"),
        ("grpc", "pip install 'fourfold[connect]'"),
    ],
)
def test_a_missing_server_or_client_gets_one_line(nobody, tmp_path, sandbox, hidden, message):
    example.write(tmp_path)
    code = f"import sys; sys.modules[{hidden!r}] = None; from fourfold.cli import main; main()"
    words = ["mine", "example.csv", *MINE_EXAMPLE, "--out", "o", "--quiet", "--master", nobody]
    _, err = sandbox.python(code, *words, status=2)
    [line] = err.splitlines()
    assert message in line
