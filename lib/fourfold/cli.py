"""The command line, which the scripts in jobs/ share."""

import argparse
import io
import re
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

from fourfold import manual, warmup
from fourfold.config import COMMANDS, Settings, belongs_to
from fourfold.errors import InputError, nearest
from fourfold.execution import kernel_cache, lifetime, session
from fourfold.options import Option, flag
from fourfold.version import __version__


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run one command as the whole of this process."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names may not fit its encoding
    words = sys.argv[1:] if arguments is None else arguments
    lifetime.live(lambda: execute(words, is_whole_process=True))


def execute(arguments: Sequence[str], is_whole_process: bool = False) -> int:
    """Run one command, and return its exit status."""
    try:
        settings, inputs = parse(arguments)
        if is_whole_process and settings.command == "mine":
            session.start_early()  # the other commands mostly have no task for Spark
            kernel_cache.at_first_compilation.append(warmup.start)
        from fourfold import pipeline  # only now, so that --help stays quick

        summary = pipeline.run(settings, *inputs).summary()
    except SystemExit:  # --help and --version
        return 0
    except Exception as error:
        return _fail(error)
    with suppress(BrokenPipeError):  # a reader such as `head` has seen enough
        print(summary.rstrip("\n"), flush=True)
    return 0


def parse(arguments: Sequence[str]) -> tuple[Settings, list[str]]:
    """Parse the arguments into a command's settings and its inputs."""
    command, *rest = arguments or [""]
    if command not in COMMANDS:
        _answer_without_command(command)
    known, unknown = _parser_of(command).parse_known_args(rest)
    given = vars(known)
    if unknown:
        raise InputError(_unknown_message(command, unknown))
    inputs = [given.pop(name) for name in manual.USES[command].inputs]
    settings = Settings.of(command, **given)
    if settings.out is None and command != "describe":
        raise InputError("Give --out, the folder for the result.")
    return settings, inputs


class _Parser(argparse.ArgumentParser):
    """Reports a fault as an InputError, without the usage text."""

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")


def _parser_of(command: str) -> _Parser:
    """A parser that only collects strings: `Settings.of` checks them, as it does keywords."""
    use = manual.USES[command]
    parser = _Parser(
        prog=f"fourfold {command}",
        usage=f"%(prog)s {' '.join(use.inputs)} {use.required} [options]",
        description=f"{use.purpose.capitalize()}. For example:\n\n  {use.example}",
        epilog=f"Defaults are in [brackets].\n{manual.WHERE_IT_RUNS}\n"
        f"Exit status: {manual.EXIT_STATUS}.",
        formatter_class=partial(argparse.RawDescriptionHelpFormatter, max_help_position=29),
        allow_abbrev=False,
        add_help=False,
    )
    group = parser.add_argument_group("Input")
    for name in use.inputs:
        group.add_argument(name, help=manual.INPUTS[name])
    for heading, options in manual.groups(command).items():
        group = parser.add_argument_group(heading)
        for name, option in options.items():
            group.add_argument(flag(name), **_argument(option))
    group.add_argument("-h", "--help", action="help", help="show this help")
    return parser


def _argument(option: Option) -> dict[str, Any]:
    """The keywords of `add_argument` for an option."""
    default = option.shown_default and f" [{option.shown_default}]"
    repeatable = "; repeatable" if option.repeatable else ""
    text = (option.help + repeatable + default).replace("%", "%%")
    if option.metavar is None:
        return {"action": "store_true", "default": None, "help": text}
    action = "append" if option.repeatable else "store"
    return {"action": action, "metavar": option.metavar, "help": text}


def _answer_without_command(word: str) -> NoReturn:
    """Print the version or the list of commands, or refuse the word."""
    if word == "--version":
        print(f"fourfold {__version__}")
    elif word in ("-h", "--help", "help"):
        print("usage: fourfold COMMAND INPUT --out DIR [options]\n\nCommands:")
        print(*(f"  {name:10}{use.purpose}" for name, use in manual.USES.items()), sep="\n")
        print(f"\nFor example:\n\n  {manual.USES['mine'].example}\n\n{manual.WHERE_IT_RUNS}")
        print("fourfold COMMAND --help lists a command's options; --version gives the release.")
    else:
        fault = f"{word!r} is not a command.{nearest(word, COMMANDS)} " if word else ""
        raise InputError(f"{fault}Start with one of {', '.join(COMMANDS)}; see fourfold --help.")
    raise SystemExit


def _unknown_message(command: str, unknown: list[str]) -> str:
    """Say what is wrong with arguments that no option took."""
    flags = [each.partition("=")[0] for each in unknown if each.startswith("-")]
    if not flags:
        return (
            f"{unknown[0]!r} is one argument too many. Put globs and names with spaces in quotes, "
            "and repeat a flag for each of its values."
        )
    known = manual.keywords_of(command)
    close = nearest(flags[0], map(flag, known))
    name = flags[0].removeprefix("--").replace("-", "_")
    hint = close if name in known else belongs_to(name) or close
    return f"{command} has no option {flags[0]}.{hint} See fourfold {command} --help."


def _fail(error: Exception) -> int:
    """Report a failure on standard error, and return the exit status."""
    if session.shows_detail():
        traceback.print_exception(error)
    if not lifetime.signalled.is_set():
        print(f"fourfold: {_explain(error)}", file=sys.stderr)
    return 2 if isinstance(error, InputError) else 1


def _explain(error: Exception) -> str:
    """One line for any failure. Spark buries the cause of its own in stack traces."""
    text = str(error)
    if isinstance(error, InputError):
        return text
    if isinstance(error, MemoryError) or re.search(r"MemoryError|exited unexpectedly", text):
        return (
            "The run ran out of memory, or one of its processes was killed. Raise --min-support, "
            "or run on Spark with more memory (docs/clusters.md)."
        )
    causes = re.findall(r"^(?:: |Caused by: )?([\w.]+(?:Error|Exception): .+)$", text, re.MULTILINE)
    plain = [cause for cause in causes if "Traceback" not in cause]
    cause = plain[-1] if plain else f"{type(error).__name__}: {text}".splitlines()[0]
    return f"The run failed: {cause.rstrip('.')}. Set FOURFOLD_DEBUG=1 to see the details."
