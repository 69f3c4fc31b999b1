"""The commands and their options, as --help, `help()` and the manual present them."""

import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from fourfold.config import COMMANDS, Settings, options_of
from fourfold.options import Heading, Option, path

Documented = TypeVar("Documented", bound=Callable[..., Any])


class Command(NamedTuple):
    """What --help says of a command."""

    purpose: str
    example: str
    required: str = "--response COL --out DIR"
    inputs: tuple[str, ...] = ("INPUT",)


INPUTS = {
    "INPUT": "a file, a folder, a glob, a URI, or a catalog table (with --format table)",
    "RESULT": "the folder that mine wrote",
}

USES = {
    "mine": Command(
        "find the combinations of variables that go with an outcome",
        "fourfold mine assays.csv --response 'chr_*' --out out/assays",
    ),
    "fields": Command(
        "test one column against each of the others, text included",
        "fourfold fields records.csv --response aid --text notes --out out/fields",
    ),
    "fit": Command(
        "fit a model that predicts one column and gives its reasons",
        "fourfold fit records.csv --response aid --text notes --out out/model",
    ),
    "score": Command(
        "apply a model to new records",
        "fourfold score new.csv --model out/model --id id --out out/scores",
        "--model MODEL --out DIR",
    ),
    "check": Command(
        "retest the findings of mine on new data, and say which replicate",
        "fourfold check out/assays second-cohort.csv --out out/check",
        "--out DIR",
        ("RESULT", "INPUT"),
    ),
    "describe": Command(
        "show how each column of a table would be read, and search nothing",
        "fourfold describe assays.csv",
        "[--out DIR]",
    ),
}

EXIT_STATUS = "0 success, 2 bad input or options, 130 interrupted, 1 other failure"
WHERE_IT_RUNS = "A local file is analysed on this machine's cores, and needs no Spark or Java."

# Not a field of Settings: it only supplies the values of the others.
CONFIG = Option(
    None, path, COMMANDS, "FILE", "a TOML file of options, which flags and keywords override"
)


def groups(*commands: str) -> dict[str, dict[str, Option]]:
    """The options of some commands, by heading and then by name. `config` comes last."""
    wanted = {name: each for command in commands for name, each in options_of(command).items()}
    grouped: dict[str, dict[str, Option]] = {}
    for name, value in vars(Settings).items():
        if isinstance(value, Heading):
            group = grouped[value] = {}
        elif name in wanted:
            group[name] = wanted[name]
    group["config"] = CONFIG
    return {heading: options for heading, options in grouped.items() if options}


def keywords_of(command: str) -> dict[str, Option]:
    """The keywords of a command's function."""
    return options_of(command) | {"config": CONFIG}


def with_keywords(keywords: Mapping[str, Option]) -> Callable[[Documented], Documented]:
    """Make a decorator that spells out `**options` in a signature and in a NumPy-style docstring.

    The function itself is unchanged, so a misspelt keyword still gets an InputError with a hint.
    Editors read the same keywords from the stubs that scripts/docs.py writes.
    """

    def decorate(target: Any) -> Any:
        signature = inspect.signature(target)
        own = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
        added = {name: each for name, each in keywords.items() if name not in signature.parameters}
        entries = "".join(_parameter_entry(name, each) for name, each in added.items())
        docstring = inspect.cleandoc(target.__doc__ or "")
        target.__doc__ = re.sub(r"\*\*options\n(    .*\n?)+", lambda _: entries, docstring)
        for name, each in added.items():
            own.append(
                inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=each.default)
            )
        target.__signature__ = signature.replace(parameters=own)
        return target

    return decorate


def _parameter_entry(name: str, option: Option) -> str:
    """An option's entry under Parameters, with any flag in its help respelt as a keyword."""
    meaning = re.sub(r"--([a-z-]+)", lambda flag: f"`{flag[1].replace('-', '_')}`", option.help)
    default = "optional" if option.default in (None, ()) else f"default {option.default!r}"
    return f"{name} : {option.annotation}, {default}\n    {meaning}\n"
