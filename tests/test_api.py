"""What help(), editors and readers of the docstrings see of the public functions."""

import ast
import doctest
import inspect
import re
import runpy

import pytest

import fourfold
from fourfold import example
from fourfold.config import COMMANDS, Settings, options_of
from processes import ROOT


def run_examples(documented, **names):
    (examples,) = doctest.DocTestFinder(recurse=False).find(documented, globs=names)
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert attempted and not failed


@pytest.mark.parametrize("name", [*COMMANDS, "load"])
def test_the_example_in_a_docstring_runs(name, tmp_path, monkeypatch):
    example.write(tmp_path)
    monkeypatch.chdir(tmp_path)
    run_examples(getattr(fourfold, name), fourfold=fourfold)


def test_the_example_of_the_estimator_runs(spark):
    from fourfold.ml import FindingFeatures

    run_examples(FindingFeatures, FindingFeatures=FindingFeatures, spark=spark)
    assert inspect.signature(FindingFeatures).parameters["alpha"].default == 0.05
    assert "alpha : float" in FindingFeatures.__init__.__doc__


@pytest.mark.parametrize("command", COMMANDS)
def test_help_and_editors_show_every_keyword_with_its_default(command):
    function = getattr(fourfold, command)
    parameters = inspect.signature(function).parameters
    defaults = {name: getattr(Settings(), name) for name in options_of(command)} | {"config": None}
    assert {n: p.default for n, p in parameters.items() if p.default is not p.empty} == defaults
    assert re.findall(r"^(\w+) : ", function.__doc__, re.MULTILINE) == list(parameters)

    stub = ast.parse((ROOT / "lib/fourfold/api.pyi").read_text())
    (declared,) = (node.args for node in stub.body if getattr(node, "name", "") == command)
    assert [each.arg for each in declared.args + declared.kwonlyargs] == list(parameters)
    for keyword, default in zip(declared.kwonlyargs, declared.kw_defaults):
        assert ast.literal_eval(default) == defaults[keyword.arg]


def test_a_misspelt_keyword_gets_a_hint():
    with pytest.raises(fourfold.InputError, match="Did you mean 'response'"):
        fourfold.mine("example.csv", respons="liver")


def test_the_generated_files_are_current():
    for path, text in runpy.run_path(str(ROOT / "scripts/docs.py"))["generated"]().items():
        assert path.read_text("utf-8") == text, f"{path.name} is out of date: run make docs"
