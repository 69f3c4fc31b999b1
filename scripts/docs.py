"""Write the files that follow from the declarations of the options: `make docs`.

They are docs/options.md, and the stubs from which editors and type checkers learn the keywords.
"""

import ast
import importlib
import inspect
import subprocess
import sys
from pathlib import Path
from typing import Any

from fourfold import manual
from fourfold.config import COMMANDS
from fourfold.options import Option, flag

ROOT = Path(__file__).resolve().parents[1]
OPTIONS = {name: each for command in COMMANDS for name, each in manual.keywords_of(command).items()}

INTRODUCTION = f"""\
# Options

<!-- Made from lib/fourfold/config.py by `make docs`. -->

Every option has three spellings: the flag `--min-support 20`, the key `min_support = 20` in a TOML
file that `--config` names, and the keyword `min_support=20` in Python. Flags and keywords beat the
file, and an unknown key is an error. A repeatable flag is a list in TOML and in Python. `conf/`
has examples.

{manual.WHERE_IT_RUNS}
"""

STUB_HEADER = """\
# Made from {module}.py and config.py by `make docs`. Do not edit.

import os
from collections.abc import Mapping, Sequence
from typing import Literal
"""


def generated() -> dict[Path, str]:
    """The text that each generated file should have."""
    stubs = {ROOT / f"lib/fourfold/{module}.pyi": stub(module) for module in ("api", "ml")}
    return {ROOT / "docs/options.md": options_page()} | stubs


def options_page() -> str:
    """The text of docs/options.md."""
    lines = [INTRODUCTION, "## Commands\n", "| command | purpose |", "|---|---|"]
    for name, use in manual.USES.items():
        lines.append(f"| `fourfold {name} {' '.join(use.inputs)} {use.required}` | {use.purpose} |")
    lines += ["", *(f"`{name}` is {meaning}." for name, meaning in manual.INPUTS.items())]
    lines += ["", f"Exit status: {manual.EXIT_STATUS}."]
    for heading, options in manual.groups(*COMMANDS).items():
        lines += ["", f"## {heading}\n", "| option | default | commands | meaning |"]
        lines += ["|---|---|---|---|", *(_row(name, each) for name, each in options.items())]
    return "\n".join(lines) + "\n"


def _row(name: str, option: Option) -> str:
    typed = f"{flag(name)} {option.metavar or ''}".strip()
    default = option.shown_default and f"`{option.shown_default}`"
    commands = "all" if set(option.commands) == set(COMMANDS) else ", ".join(option.commands)
    meaning = option.help + "; repeatable" * option.repeatable
    return f"| `{typed}` | {default} | {commands} | {meaning} |"


def stub(module: str) -> str:
    """A module's imports, classes and public signatures, with every keyword spelt out."""
    path = ROOT / f"lib/fourfold/{module}.py"
    tree = ast.parse(path.read_text("utf-8"))
    tree.body = _declarations(tree.body, importlib.import_module(f"fourfold.{module}"))
    text = STUB_HEADER.format(module=module) + ast.unparse(tree)
    for step in (["check", "--fix-only", "--unsafe-fixes", "--select", "F401,F811,I"], ["format"]):
        ruff = [sys.executable, "-m", "ruff", *step, "--quiet", "--stdin-filename", f"{path}i"]
        text = subprocess.check_output(ruff, input=text, encoding="utf-8", cwd=ROOT)
    return text


def _declarations(body: list[ast.stmt], owner: Any) -> list[ast.stmt]:
    """The statements that a stub keeps, out of the body of the module or class `owner`."""
    kept: list[ast.stmt] = []
    for node in body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            kept.append(node)
        elif isinstance(node, ast.ClassDef):
            node.body = _declarations(node.body, getattr(owner, node.name))
            kept.append(node)
        elif isinstance(node, ast.FunctionDef) and _is_interface(node.name, owner):
            if node.args.kwarg:
                names = _spell_out_keywords(node, getattr(owner, node.name))
                if node.name == "__init__":  # each option of an estimator is also a Param
                    kept += [ast.parse(f"{name}: Param[Any]").body[0] for name in names]
            node.body = [ast.Expr(ast.Constant(...))]
            kept.append(node)
    return kept


def _is_interface(name: str, owner: Any) -> bool:
    """Whether a function is public, or overrides a method, which may be an abstract one."""
    bases = getattr(owner, "__bases__", ())
    return not name.startswith("_") or any(hasattr(base, name) for base in bases)


def _spell_out_keywords(node: ast.FunctionDef, function: Any) -> list[str]:
    """Replace `**options` by the keywords that `with_keywords` added, and return their names."""
    own = {each.arg for each in [*node.args.args, *node.args.kwonlyargs]}
    names = [name for name in inspect.signature(function).parameters if name not in own]
    for name in names:
        option = OPTIONS[name]
        optional = option.default is None and option.annotation != "Any"
        annotation = ast.parse(option.annotation + " | None" * optional, mode="eval").body
        node.args.kwonlyargs.append(ast.arg(name, annotation))
        node.args.kw_defaults.append(ast.Constant(option.default))
    node.args.kwarg, node.decorator_list = None, []
    return names


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, "utf-8")
