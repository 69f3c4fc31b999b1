import sys

import pytest

from fourfold import api, cli, example, manual
from fourfold.config import COMMANDS, Settings, options_of
from fourfold.options import flag
from processes import MINE_EXAMPLE, ROOT, SUBMIT, new_python, patterns_in, sandbox_in


@pytest.fixture
def folder(tmp_path, monkeypatch):
    example.write(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_flags_beat_the_file(folder):
    (folder / "c.toml").write_text('response = ["a", "b"]\nalpha = 0.01\ncsv = true\nout = "o"')
    words = "mine --config c.toml --response x --response y=1 in.csv --min-support 7% --na -9"
    expected = {"response": ["x", "y=1"], "alpha": 0.01, "csv": True, "out": "o"}
    expected = Settings.of("mine", **expected, min_support="7%", na="-9")
    assert cli.parse(words.split()) == (expected, ["in.csv"])


def test_check_takes_a_result_and_an_input():
    assert cli.parse(["check", "earlier", "--out", "o", "new.csv"])[1] == ["earlier", "new.csv"]


@pytest.mark.parametrize("name", [path.name for path in (ROOT / "conf").glob("*.toml")])
def test_the_example_configurations_are_valid(name):
    command = "fields" if "fields" in name else "mine"
    configured = Settings.of(command, ROOT / "conf" / name, response="y")
    assert configured != Settings.of(command, response="y")


@pytest.mark.parametrize("command", COMMANDS)
def test_help_names_every_option(command, capsys):
    assert cli.execute([command, "--help"]) == 0
    words = capsys.readouterr().out.split()
    assert {flag(name) for name in options_of(command)} <= set(words)
    assert (ROOT / "jobs" / f"{command}.py").read_text().count(f'main(["{command}"') == 1


def test_the_page_of_options_is_current():
    assert (ROOT / "docs" / "options.md").read_text() == manual.options_page(), "run make docs"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "Start with one of mine"),
        ("mien x", "Did you mean 'mine'?"),
        ("mine --response y --out out", "required: INPUT"),
        ("mine example.csv --response liver", "Give --out"),
        ("mine example.csv --out out", "Name the outcome"),
        ("mine example.csv --out out --response", "expected one argument"),
        ("mine example.csv --out out --respons liver", "Did you mean '--response'?"),
        ("mine --min-suport 5 example.csv --out out", "Did you mean '--min-support'?"),
        ("mine example.csv --out out --response liver kidney", "'kidney' is one argument too"),
        ("mine example.csv --out out --response liver --folds=3", "It belongs to fit."),
        ("mine example.csv --out out --response liver --alpha 2", "--alpha is '2'"),
        ("mine example.csv --out out --response livre", "Did you mean 'liver'?"),
        ("mine none.csv --out out --response liver", "none.csv"),
        ("mine example.csv --out example.csv --response liver --overwrite", "replace the input"),
    ],
)
def test_a_fault_gets_one_message_and_touches_nothing(folder, capsys, spark, words, message):
    assert cli.execute(words.split()) == 2
    out, err = capsys.readouterr()
    assert (out, len(err.splitlines())) == ("", 1)
    assert message in err
    assert sorted(path.name for path in folder.iterdir()) == ["example.csv", "records.csv"]


def test_a_failure_in_a_task_gets_its_cause_and_no_trace(folder, capsys, spark, monkeypatch):
    monkeypatch.setattr(api, "run", lambda *_: spark.sparkContext.range(1).foreach(lambda x: 1 / x))
    assert cli.execute(["mine", "example.csv", *MINE_EXAMPLE, "--out", "out"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "ZeroDivisionError: division by zero" in line


def test_an_unwritable_output_is_refused_before_java_is_even_sought(folder):
    with sandbox_in(folder) as sandbox:
        command = ["mine", "example.csv", *MINE_EXAMPLE, "--out", "records.csv/out"]
        _, err = sandbox.run(sys.executable, "-m", "fourfold", *command, status=2, JAVA_HOME=folder)
    assert "Cannot write --out" in err


def test_the_command_finds_what_is_planted_and_leaves_nothing_behind(folder):
    with sandbox_in(folder) as sandbox:
        command = ["mine", "example.csv", *MINE_EXAMPLE, "--out", "out", "--quiet"]
        out, err = sandbox.run(sys.executable, "-m", "fourfold", *command)
        sandbox.assert_nothing_stays()
    assert err == ""
    assert "assay_07" in out

    best = {}
    for row in patterns_in(folder / "out").to_pylist():
        best.setdefault(tuple(row["response"]), row["explanatory"])
    for response, numbers in example.PLANTED.items():
        assert best[response,] == [f"assay_{number:02}" for number in numbers]


def test_spark_submit_from_a_bare_checkout_on_two_executors(folder, spark):
    python = new_python(folder / "env", with_dependencies=True)
    (folder / "events").mkdir()
    submitted = [
        *("--master", "local-cluster[2,1,1024]", "--name", "the user's name"),
        *("--conf", "spark.sql.shuffle.partitions=7", "--conf", "spark.eventLog.enabled=true"),
        *("--conf", f"spark.eventLog.dir={folder}/events"),
        *("--conf", "spark.eventLog.compress=false"),
        *("--conf", "spark.executor.extraJavaOptions=-XX:TieredStopAtLevel=1"),
    ]
    job = [ROOT / "jobs" / "mine.py", "example.csv", *MINE_EXAMPLE, "--broadcast-limit", "0"]
    with sandbox_in(folder) as sandbox:
        sandbox.run(python, "-c", "import fourfold", status=1)
        out, err = sandbox.run(SUBMIT, *submitted, *job, "--out", "o", **sandbox.submitting(python))

    local = api.mine("example.csv", response=["liver", "kidney"], min_support=10, out="local")
    assert patterns_in(folder / "o").equals(patterns_in(folder / "local"))
    assert out.splitlines()[0] == local.summary().splitlines()[0]
    assert " INFO " not in out + err
    events = "".join(path.read_text() for path in (folder / "events").glob("*/events*"))
    assert '"spark.sql.shuffle.partitions":"7"' in events
    assert '"App Name":"the user\'s name"' in events
    assert events.count("SparkListenerExecutorAdded") == 2
