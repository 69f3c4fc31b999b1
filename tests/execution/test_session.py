import importlib.util
import os
import re
import sysconfig
import tomllib
from pathlib import Path

import psutil
import pytest

from fourfold.errors import InputError
from fourfold.execution import session, startup
from fourfold.execution.shipping import LIBRARIES
from processes import ROOT, new_python, sandbox_in

CALLER = """
import sys
sys.path.insert(0, sys.argv[1])
import numpy as np
from pyspark.sql import SparkSession
from fourfold.execution import session
from fourfold.execution.spark import Spark

spark = SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false")
spark = spark.config("spark.rpc.message.maxSize", "1")
spark = spark.config("spark.driver.maxResultSize", "4m").getOrCreate()
before = sorted(spark.sparkContext.getConf().getAll())

session.configure("local[1]")
assert session.callers_is_active()
assert session.get() is spark
assert spark.sparkContext.statusTracker().getJobIdsForGroup() == []
large = Spark().distribute([1, 2]).flat_map(lambda n: [np.full(10**6, n, "u1") for _ in range(6)])
assert [array.sum() for array in large.gather()] == [10**6] * 6 + [2 * 10**6] * 6
session.stop()

assert sorted(spark.sparkContext.getConf().getAll()) == before
assert Spark().run(lambda _: sys.prefix, [0]) == [sys.prefix]
"""


def test_a_callers_session_is_used_as_it_is_and_its_workers_get_the_package(tmp_path):
    python = new_python(tmp_path / "env", with_dependencies=True)
    with sandbox_in(tmp_path) as sandbox:
        variables = sandbox.submitting()
        del variables["PYSPARK_PYTHON"]
        sandbox.run(python, "-c", CALLER, ROOT / "lib", **variables)


def test_a_program_that_used_our_own_session_ends_quietly_and_leaves_nothing(tmp_path):
    code = "from fourfold.execution.spark import Spark; print(Spark().run(abs, [-1]))"
    with sandbox_in(tmp_path) as sandbox:
        assert sandbox.python(code) == ("[1]\n", "")
        sandbox.assert_nothing_stays()


def test_our_own_session_is_local_and_listens_on_loopback_only(spark):
    assert session.is_local()
    sockets = [s for p in psutil.Process().children() for s in p.net_connections("tcp")]
    addresses = {s.laddr.ip.removeprefix("::ffff:") for s in sockets if s.status == "LISTEN"}
    assert addresses == {"127.0.0.1"}


def test_the_users_settings_are_found_before_spark_starts(tmp_path, monkeypatch):
    (tmp_path / "spark-defaults.conf").write_text("# spark.a 1\nspark.master  yarn\nspark.b=2\n")
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    monkeypatch.setenv("PYSPARK_SUBMIT_ARGS", "--conf spark.c=3 --conf=spark.b=4 --name 'my run'")
    expected = {"spark.master": "yarn", "spark.b": "4", "spark.c": "3", "spark.app.name": "my run"}
    assert startup._user_settings(submitted=False) == expected


def test_connect_beside_a_classic_session_is_refused(spark):
    with pytest.raises(InputError, match="Spark Connect and a classic session"):
        session.configure("sc://127.0.0.1")


def test_the_libraries_that_executors_need_are_the_declared_ones():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    only_on_the_driver = {"jinja2", "matplotlib", "pyspark", "rich"}
    assert {re.match(r"[\w-]+", x)[0] for x in declared} - only_on_the_driver == {*LIBRARIES}
    assert all(map(importlib.util.find_spec, LIBRARIES.values()))


LACKING = """
import sys
from pyspark.sql import SparkSession
import fourfold
from fourfold import example

SparkSession.builder.master(sys.argv[1]).config("spark.ui.enabled", "false").getOrCreate()
try:
    fourfold.mine(example.subjects(), response="liver", quiet=True)
except fourfold.InputError as error:
    print(error)
"""


@pytest.mark.parametrize("master", ["local[1]", "local-cluster[1,1,1024]"])
def test_executors_that_have_the_package_but_lack_a_library_are_named(tmp_path, master):
    python = new_python(tmp_path / "env")
    site = Path(sysconfig.get_path("purelib", vars={"base": str(tmp_path / "env")}))
    (site / "fourfold").symlink_to(ROOT / "lib" / "fourfold")
    for each in Path(sysconfig.get_path("purelib")).iterdir():
        if not each.name.startswith(("chardet", "python_calamine", "fourfold")):
            (site / each.name).symlink_to(each)
    with sandbox_in(tmp_path) as sandbox:
        out, _ = sandbox.python(LACKING, master, **sandbox.submitting(python))
    assert f"The executors' Python ({python}) lacks chardet, python-calamine." in out


@pytest.mark.parametrize("master", ["lokal", "local[0]", "local[2", "127.0.0.1:7077"])
def test_a_wrong_master_is_refused(master):
    with pytest.raises(InputError, match=r"--master .* give local\[N\]"):
        session.configure(master)


@pytest.mark.parametrize(
    ("said", "fault"),
    [(None, "there is none"), ('"1.8.0_392-b08"', "is Java 8"), ('"11.0.2+9"', "is Java 11")],
)
def test_a_missing_or_old_java_gets_one_line_on_what_to_install(tmp_path, monkeypatch, said, fault):
    monkeypatch.setattr("pyspark.__version__", "4.0.0")
    if said:
        (tmp_path / "bin").mkdir()
        (tmp_path / "bin" / "java").write_text(f"#!/bin/sh\necho 'openjdk full version {said}' >&2")
        os.chmod(tmp_path / "bin" / "java", 0o755)
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    with pytest.raises(InputError, match=f"{fault}.*Install Java 17"):
        startup.start(None, submitted=False, show_log=False)
