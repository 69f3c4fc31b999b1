import subprocess
import sys

import pytest

from fourfold import cli, example
from fourfold.config import COMMANDS, Settings, options_of
from fourfold.options import flag
from processes import ROOT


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
    assert "Java." in words
    assert {flag(name) for name in options_of(command)} <= set(words)
    assert (ROOT / "jobs" / f"{command}.py").read_text().count(f'main(["{command}"') == 1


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
def test_a_fault_gets_one_message_and_touches_nothing(folder, capsys, words, message):
    assert cli.execute(words.split()) == 2
    out, err = capsys.readouterr()
    assert (out, len(err.splitlines())) == ("", 1)
    assert message in err
    names = {"example", "records", "panel", "cohort", "trial"}
    assert {path.name for path in folder.iterdir()} == {f"{name}.csv" for name in names}


def test_help_imports_no_heavy_library():
    code = "import sys; from fourfold import cli; cli.execute(['mine', '-h']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()[-1]
    assert not {"numba", "pandas", "pyarrow", "pyspark", "scipy"} & set(loaded.split())
