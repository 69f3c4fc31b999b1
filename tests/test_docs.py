"""Runs each page's ```python blocks, and the ```sh lines that start with `fourfold`, in order.

The programs of the released manual must keep running too.
"""

import re
import shlex
import shutil
import subprocess
import symtable

import pytest

import fourfold
from fourfold import cli, example
from processes import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)

RELEASE = "5830fae"
RELEASED_PAGES = ["README.md"] + [
    f"docs/{name}.md"
    for name in ("approximate", "findings", "inputs", "outputs", "python", "records")
]


def examples_in(text):
    """(language, code) pairs, with one for each command."""
    for indent, language, body in FENCE.findall(text):
        code = re.sub(f"^{indent}", "", body, flags=re.MULTILINE)
        if language == "python":
            yield language, code
        elif language == "sh":
            lines = code.replace("\\\n", " ").splitlines()
            yield from ((language, line) for line in lines if line.startswith("fourfold "))


EXAMPLES = {page.name: list(examples_in(page.read_text("utf-8"))) for page in PAGES}
TUTORIALS = [page for page in EXAMPLES if page.startswith("tutorial")]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """A function that runs examples in order, in a folder with the example data."""
    example.write(tmp_path)
    shutil.copytree(ROOT / "conf", tmp_path / "conf")
    monkeypatch.chdir(tmp_path)

    def run(page, examples, **names):
        names["__name__"] = "__main__"
        for language, code in examples:
            if language == "python":
                exec(compile(code, page, "exec"), names)
            else:
                status = cli.execute(shlex.split(code, comments=True)[1:])
                assert status == 0, f"{code}\n{capsys.readouterr().err}"

    return run


@pytest.mark.parametrize("page", [x for x in EXAMPLES if EXAMPLES[x] and x not in TUTORIALS])
def test_the_examples_run(page, run, spark):
    run(page, EXAMPLES[page])


@pytest.mark.parametrize("page", TUTORIALS)
def test_a_tutorial_prints_what_it_shows(page, run, capsys):
    run(page, EXAMPLES[page])
    blocks = FENCE.findall((ROOT / "docs" / page).read_text("utf-8"))
    [shown] = [body for _, language, body in blocks if language == "text"]
    assert capsys.readouterr().out.startswith(shown)


def made_by(language, code):
    """The variables and the result folders that an example leaves for later ones."""
    made = set(re.findall(r'(?:--out |\.write\(")([\w-]+)', code))
    if language == "python":
        symbols = symtable.symtable(code, "example", "exec").get_symbols()
        made |= {each.get_name() for each in symbols if each.is_assigned() or each.is_imported()}
    return made - {"fourfold"}


def with_prerequisites(wanted, examples):
    """The `wanted` examples of a page, and the earlier ones whose variables or folders they use."""
    kept, needed = [], set()
    for language, code in reversed(examples):
        made = made_by(language, code)
        if (language, code) in wanted or made & needed:
            kept.insert(0, (language, code))
            needed = (needed | set(re.findall(r"[\w-]+", code))) - made
    return kept


@pytest.mark.parametrize("page", RELEASED_PAGES)
def test_the_examples_of_the_released_manual_still_run(page, request):
    git = ["git", "-C", ROOT, "show", f"{RELEASE}:{page}"]
    shown = shutil.which("git") and subprocess.run(git, capture_output=True, encoding="utf-8")
    if not shown or shown.returncode:
        pytest.skip(f"commit {RELEASE} is not in this copy")
    released = list(examples_in(shown.stdout))
    # The test above runs those that today's pages still have.
    if changed := set(released).difference(*EXAMPLES.values()):
        request.getfixturevalue("spark")
        run = request.getfixturevalue("run")
        run(page, with_prerequisites(changed, released), fourfold=fourfold)


def test_links_between_pages_lead_somewhere():
    links = [
        (page, target)
        for page in PAGES
        for target in re.findall(r"\]\(([^):#]+)[#)]", FENCE.sub("", page.read_text("utf-8")))
    ]
    assert [(page.name, to) for page, to in links if not (page.parent / to).exists()] == []
