"""The commands and their options as people read of them, in --help and in docs/options.md."""

from dataclasses import dataclass, fields

from fourfold.config import COMMANDS, Settings, options_of
from fourfold.options import Option, flag


@dataclass(frozen=True)
class Command:
    purpose: str
    inputs: tuple[str, ...]
    needs: str  # the options without which it does not run
    example: str


INPUTS = {
    "INPUT": "a file, a folder, a glob, a URI, or a catalog table (with --format table)",
    "RESULT": "the folder that mine wrote",
}

USES = {
    "mine": Command(
        "find the combinations of variables that go with an outcome",
        ("INPUT",),
        "--response COL --out DIR",
        "fourfold mine assays.csv --response 'chr_*' --out out/assays",
    ),
    "fields": Command(
        "test one column against each of the others, text included",
        ("INPUT",),
        "--response COL --out DIR",
        "fourfold fields records.csv --response aid --text notes --out out/fields",
    ),
    "fit": Command(
        "fit a model that predicts one column and gives its reasons",
        ("INPUT",),
        "--response COL --out DIR",
        "fourfold fit records.csv --response aid --text notes --out out/model",
    ),
    "score": Command(
        "apply a model to new records",
        ("INPUT",),
        "--model MODEL --out DIR",
        "fourfold score new.csv --model out/model --id id --out out/scores",
    ),
    "check": Command(
        "retest the findings of mine on new data, and say which replicate",
        ("RESULT", "INPUT"),
        "--out DIR",
        "fourfold check out/assays second-cohort.csv --out out/check",
    ),
}

CONFIG = "a TOML file of options, with keys such as min_support; flags beat the file"
EXIT_STATUS = "0 success, 2 bad input or options, 130 interrupted, 1 other failure"

_HEADINGS = {  # by the first option under each
    "response": "Which columns",
    "format": "How to read the input",
    "text": "How columns become variables",
    "min_support": "The search",
    "contrast": "The test",
    "max_findings": "Findings",
    "model_kind": "Models",
    "out": "The run",
}


def groups(*commands: str) -> dict[str, dict[str, Option]]:
    """The options of some commands, by heading and then by name."""
    wanted = {name: each for command in commands for name, each in options_of(command).items()}
    grouped: dict[str, dict[str, Option]] = {}
    heading = ""
    for field in fields(Settings):
        heading = _HEADINGS.get(field.name, heading)
        if field.name in wanted:
            grouped.setdefault(heading, {})[field.name] = wanted[field.name]
    return grouped


def default_of(name: str) -> str:
    """An option's default as it is typed, or "" if it is to be off or empty."""
    default = getattr(Settings, name)
    return "" if default is None or default is False or default == () else str(default)


def options_page() -> str:
    """The text of docs/options.md."""
    lines = [_INTRODUCTION, "## Commands\n", "| command | purpose |", "|---|---|"]
    for name, use in USES.items():
        lines.append(f"| `fourfold {name} {' '.join(use.inputs)} {use.needs}` | {use.purpose} |")
    lines += ["", *(f"`{name}` is {meaning}." for name, meaning in INPUTS.items())]
    lines += ["", f"Exit status: {EXIT_STATUS}."]
    for heading, options in groups(*COMMANDS).items():
        lines += ["", f"## {heading}\n", "| option | default | commands | meaning |"]
        lines += ["|---|---|---|---|", *(_row(name, each) for name, each in options.items())]
    return "\n".join(lines) + "\n"


def _row(name: str, option: Option) -> str:
    typed = f"{flag(name)} {option.metavar or ''}".strip()
    default = default_of(name) and f"`{default_of(name)}`"
    commands = "all" if set(option.commands) == set(COMMANDS) else ", ".join(option.commands)
    return f"| `{typed}` | {default} | {commands} | {option.help} |"


_INTRODUCTION = """\
# Options

<!-- Made from lib/fourfold/settings.py by `make docs`. -->

Every option has three spellings: the flag `--min-support 20`, the key `min_support = 20` in a TOML
file that `--config` names, and the keyword `min_support=20` in Python. Flags and keywords beat the
file, and an unknown key is an error. A repeatable flag is a list in TOML and in Python. `conf/`
has examples.
"""
