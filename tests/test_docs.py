"""Runs each page's ```python blocks, and the ```sh lines that start with `fourfold`, in order."""

import re
import shlex
import shutil

import pytest

from fourfold import cli, example
from processes import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


def examples_in(page):
    """(language, code) pairs, with one for each command."""
    for indent, language, body in FENCE.findall(page.read_text("utf-8")):
        code = re.sub(f"^{indent}", "", body, flags=re.MULTILINE)
        if language == "python":
            yield language, code
        elif language == "sh":
            lines = code.replace("\\\n", " ").splitlines()
            yield from ((language, line) for line in lines if line.startswith("fourfold "))


@pytest.mark.parametrize("page", [p for p in PAGES if any(examples_in(p))], ids=lambda p: p.name)
def test_the_examples_run(page, spark, tmp_path, monkeypatch, capsys):
    example.write(tmp_path)
    shutil.copytree(ROOT / "conf", tmp_path / "conf")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for language, code in examples_in(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            status = cli.execute(shlex.split(code, comments=True)[1:])
            assert status == 0, f"{code}\n{capsys.readouterr().err}"


def test_links_between_pages_lead_somewhere():
    links = [
        (page, target)
        for page in PAGES
        for target in re.findall(r"\]\(([^):#]+)[#)]", FENCE.sub("", page.read_text("utf-8")))
    ]
    assert [(page.name, to) for page, to in links if not (page.parent / to).exists()] == []
