"""Every option, declared once. The flags, TOML keys, keywords, help and manual follow from here.

To add an option, add a field to `Settings` and run `make docs`.
"""

import math
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from decimal import Decimal
from typing import Any

from fourfold import options as o
from fourfold.errors import InputError, nearest
from fourfold.options import Heading, Option, flag, option

COMMANDS = ("mine", "fields", "fit", "score", "check", "describe")
FORMATS = ("csv", "parquet", "excel", "jsonl", "arff", "spss", "stata", "sas", "baskets", "table")
KINDS = ("binary", "category", "number", "text", "items")

_ALL = " ".join(COMMANDS)
_LEARN = "mine fields fit"
_READ = _LEARN + " describe"


# fmt: off
@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of one run, parsed and checked. Make one with `Settings.of`."""

    command: str = "mine"

    _roles = Heading("Which columns")
    response: tuple[str, ...] = option((), o.strings, _READ, "COL",
        "the outcome: a column name, a glob, column=value, or a cut such as 'bwt<=2500'")
    explanatory: tuple[str, ...] = option((), o.strings, _READ, "COL",
        "the columns to relate it to, named likewise (default: every other column)")
    ignore: tuple[str, ...] = option((), o.strings, _READ, "COL",
        "the columns to leave out, named likewise")

    _design = Heading("The study design")
    adjust: tuple[str, ...] = option((), o.strings, "mine", "COL",
        "a column to account for, of any kind: a name or a glob")
    time: str | None = option(None, o.string, "mine", "COL",
        "the time to the response, or to the end of follow-up where the response is 0")
    treatment: str | None = option(None, o.string, "mine", "COL",
        "ask who responds differently to an arm than to the others: a column, or column=value")
    subject: str | None = option(None, o.string, _READ, "COL",
        "rows with one value belong together, or none (default: an id whose values repeat)")
    weight: str | None = option(None, o.string, _READ, "COL",
        "each row stands for this many rows, or none (default: detected in a table of counts)")

    _reading = Heading("How to read the input")
    format: str | None = option(None, o.choice(*FORMATS), _ALL, "FORMAT",
        f"{', '.join(FORMATS)} (default: by extension)")
    columns: tuple[str, ...] = option((), o.comma_list, _ALL, "A,B,...",
        "column names for a file with no header")
    header: int | None = option(None, o.whole(1), _ALL, "N",
        "the line, or the sheet's row, that holds the names (default: detected)")
    sheet: str | None = option(None, o.string, _ALL, "NAME",
        "the workbook's sheet, where there are several")
    delimiter: str | None = option(None, o.string, _ALL, "CHAR",
        "the field separator (default: detected)")
    encoding: str | None = option(None, o.string, _ALL, "NAME",
        "the text encoding (default: detected)")
    id: str | None = option(None, o.string, _ALL, "COL",
        "the column that identifies a row: kept in scores, and the key of long form")
    item: str | None = option(None, o.string, _ALL, "COL",
        "long form: the column that holds one item on each line (with --id)")
    join: Any = option(None, o.anything, _ALL, "FILE",
        "a second table, such as the responses; only matched rows are used")
    on: str | None = option(None, o.string, _ALL, "COL",
        "the key column of --join")

    _encoding = Heading("How columns become variables")
    text: tuple[str, ...] = option((), o.strings, _READ, "COL",
        "free text, read as word stems")
    type: tuple[str, ...] = option((), o.pairs, _READ + " check", "GLOB=KIND",
        f"read columns as {', '.join(KINDS)}")
    negate: tuple[str, ...] = option((), o.strings, "mine", "GLOB",
        "also add the variable 'not column'")
    bins: int = option(2, o.whole(2), _READ, "N",
        "cut numbers at N - 1 quantiles (2 is the median)")
    cut: tuple[str, ...] = option((), o.pairs, _READ, "COL=A,B",
        "cut this number at these values, and nowhere else")
    missing: str = option("unknown", o.choice("unknown", "absent", "flag"), _READ, "HOW",
        "a blank is unknown, is absent (0), or is unknown and sets a flag 'column is blank'")
    na: tuple[str, ...] = option((), o.strings, _ALL, "TEXT",
        "what counts as blank besides an empty cell, in place of NA, ?, a dot, #N/A and the like")

    _search = Heading("The search")
    min_support: int | Decimal | str = option("auto", o.support, "mine", "N",
        "rows that a pattern needs: a count, a share (0.07, 7%), or auto for one per response")
    auto_patterns: int = option(1_000_000, o.whole(1), "mine", "N",
        "the number of patterns that auto support shares among the responses")
    max_explanatory: int | None = option(None, o.whole(1), "mine", "N",
        "the most variables in the explanatory side's core")
    max_responses: int | None = option(None, o.whole(1), "mine", "N",
        "the most variables in the response side's core")
    max_patterns: int = option(20_000_000, o.whole(1), "mine", "N",
        "refuse a search with more patterns than this")
    miner: str = option("growth", o.choice("growth", "fpgrowth"), "mine", "MINER",
        "growth, or fpgrowth (Spark ML's); the results are identical")
    row_tolerance: Decimal | None = option(None, o.tolerance, "mine", "SHARE",
        "approximate patterns: the share of a pattern's variables that a row may miss")
    column_tolerance: Decimal | None = option(None, o.tolerance, "mine", "SHARE",
        "approximate patterns: the share of a cell's rows that a variable may miss")

    _testing = Heading("The test")
    contrast: str = option("auto", o.choice("auto", "pure", "rest"), "mine", "CONTRAST",
        "a side is off when all its variables are 0 (pure) or any is (rest); auto picks by kind")
    test: str = option("fisher", o.choice("fisher", "chi2", "contribution"), _LEARN, "TEST",
        "fisher or chi2; fields and fit also take contribution")
    alternative: str = option("two-sided", o.choice("two-sided", "greater", "less"), "mine", "SIDE",
        "the alternative hypothesis: two-sided, greater or less")
    family: str = option("searched", o.choice("searched", "mined"), "mine", "FAMILY",
        "correct for all that was searched, or only for what was mined (too lenient)")
    correction: str = option("bh", o.choice("bh", "by", "bonferroni", "permutation"),
        "mine check", "METHOD",
        "for multiple tests: bh (Benjamini-Hochberg), by (Benjamini-Yekutieli), bonferroni, "
        "or permutation (Westfall-Young)")
    alpha: float = option(0.05, o.probability, _LEARN + " check", "LEVEL",
        "the largest q-value that is significant")
    permutations: int = option(999, o.whole(1), "mine fields", "N",
        "the number of random permutations of the response")
    strata: tuple[str, ...] = option((), o.strings, "mine", "COL",
        "test within the levels of a confounder: a column, or @known")
    seed: int = option(0, o.whole(0), _LEARN, "N",
        "the seed of the permutations and the cross-validation folds")

    _findings = Heading("Findings")
    max_findings: int = option(10, o.whole(0), "mine fit", "N",
        "the most findings for one response; 0 skips the search for findings")
    expected: str | None = option(None, o.path, "mine", "FILE",
        "associations that you expect (response, variables, direction), to mark the findings")
    holdout: float | None = option(None, o.probability, "mine", "SHARE",
        "search without a seeded share of the subjects, and check the findings on them")
    recheck: str = option("auto", o.choice("auto", "findings", "patterns"), "check", "WHAT",
        "findings, or the significant patterns; auto takes these only where there are no findings")

    _models = Heading("Models")
    model_kind: str = option("logistic", o.choice("logistic", "evidence"), "fit", "KIND",
        "logistic, or evidence (a product of likelihood ratios)")
    prior: tuple[str, ...] = option((), o.pairs, "fit score", "CATEGORY=SHARE",
        "a category's share of the population, in place of the sample's")
    folds: int = option(5, o.whole(2), "fit", "N",
        "the number of cross-validation folds")
    model: Any = option(None, o.anything, "score", "MODEL",
        "the folder that fit wrote")

    _running = Heading("The run")
    out: str | None = option(None, o.path, _ALL, "DIR",
        "the result folder: a local path, or a URI that Spark can reach")
    overwrite: bool = option(False, o.switch, _ALL, None,
        "replace an earlier result of fourfold's, and nothing else")
    csv: bool = option(False, o.switch, _ALL, None,
        "also write the main tables as CSV, for spreadsheets")
    master: str | None = option(None, o.string, _ALL, "URL",
        "a Spark master, or sc://HOST for Spark Connect (default: local data runs on threads)")
    broadcast_limit: int = option(256 * 2**20, o.whole(0), "mine check", "BYTES",
        "on Spark, an encoded table up to this size is broadcast; a larger one stays partitioned")
    quiet: bool = option(False, o.switch, _ALL, None,
        "show no progress")
    # fmt: on

    @classmethod
    def of(cls, command: str, /, config: Any = None, **given: Any) -> "Settings":
        """Parse keywords over the TOML file `config`. None counts as not given."""
        values = {} if config is None else _parse(command, _read_toml(config), f" in {config}")
        values |= _parse(command, given, "")
        for one, other in [("row", "column"), ("column", "row")]:
            if f"{one}_tolerance" in values:
                values.setdefault(f"{other}_tolerance", values[f"{one}_tolerance"])
        settings = cls(command=command, **values)
        for each in settings.cut:
            cuts_of(each)
        for violated, message in _constraints(settings):
            if violated:
                raise InputError(message)
        return settings

    @property
    def auto_support(self) -> bool:
        """Whether each response gets a minimum support of its own."""
        return self.min_support == "auto"

    @property
    def approximate(self) -> bool:
        """Whether patterns may tolerate errors."""
        return bool(self.row_tolerance or self.column_tolerance)

    @property
    def needs_independent_rows(self) -> str | None:
        """The option, if any, that is defined only for plain counts of independent rows."""
        if self.approximate:
            return "--row-tolerance" if self.row_tolerance else "--column-tolerance"
        return "--correction permutation" if self.correction == "permutation" else None

    def as_json(self) -> dict[str, Any]:
        """The command's options as JSON values, which `Settings.of` reads back."""
        return {name: _json(name, getattr(self, name)) for name in options_of(self.command)}


def options_of(command: str) -> dict[str, Option]:
    """The options that a command takes, by name, in the order of their declaration."""
    declared = {field.name: field.metadata.get("option") for field in fields(Settings)}
    return {name: each for name, each in declared.items() if each and command in each.commands}


def belongs_to(name: str) -> str:
    """A sentence that names the commands with this option, or "" if there are none."""
    owners = [command for command in COMMANDS if name in options_of(command)]
    return f" It belongs to {', '.join(owners)}." if owners else ""


def is_none(column: str | None) -> bool:
    """Whether --subject or --weight is turned off."""
    return column is not None and column.lower() == "none"


def cuts_of(cut: str) -> tuple[str, tuple[float, ...]]:
    """The column and the numbers of one --cut."""
    column, _, listed = cut.rpartition("=")
    try:
        numbers = tuple(float(each) + 0.0 for each in listed.split(","))
    except ValueError:
        numbers = (math.nan,)
    if not column or not all(map(math.isfinite, numbers)):
        raise InputError(f"--cut is {cut!r}; give a column and its cuts, as in age=40,62.5.")
    return column, numbers


def _json(name: str, value: Any) -> Any:
    """An option's value in JSON. A table or model in memory is recorded by its type alone."""
    if isinstance(value, Decimal):
        return "100%" if name == "min_support" and value == 1 else float(value)
    if isinstance(value, tuple):
        return list(value)
    if name == "master" and value:
        return value.partition(";")[0]  # what follows in a Connect URL may be a token
    if value is None or isinstance(value, str | int | float):
        return value
    return o.path(value) if hasattr(value, "__fspath__") else f"<{type(value).__name__}>"


def _read_toml(path: Any) -> dict[str, Any]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            table = tomllib.loads(file.read())
    except OSError as error:
        raise InputError(f"Cannot read --config {path}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"--config {path} is not valid TOML in UTF-8: {error}.") from None
    return {key.replace("-", "_"): value for key, value in table.items()}


def _parse(command: str, given: Mapping[str, Any], where: str) -> dict[str, Any]:
    """Parse the given options. `where` names their file, for the messages."""
    known, values = options_of(command), {}
    for name, value in given.items():
        if name not in known:
            hint = belongs_to(name) or nearest(name, known)
            raise InputError(f"{command} has no option {name!r}{where}.{hint}")
        if value is not None:
            try:
                values[name] = known[name].parse(value)
            except ValueError as expected:
                raise InputError(f"{flag(name)}{where} is {value!r}; give {expected}.") from None
    return values


def _constraints(s: Settings) -> list[tuple[Any, str]]:
    """The constraints between options, each as (whether it is violated, the message)."""
    permuted = s.correction == "permutation"
    both = next((n for n in s.response if n in s.explanatory and not set(n) & set("*?")), None)
    bad_type = next((t for t in s.type if "=" not in t or t.rpartition("=")[2] not in KINDS), None)
    of_model = {"adjust": s.adjust, "time": s.time, "treatment": s.treatment,
                "subject": not is_none(s.subject) and s.subject}  # fmt: skip
    model = next((flag(name) for name, value in of_model.items() if value), None)
    give_support = "Give --min-support a number of rows or a share."
    return [
        (s.command in _LEARN.split() and not s.response,
         "Name the outcome with --response: a column, a glob such as 'chr_*', or column=value."),
        (s.command == "score" and s.model is None, "Give --model, the folder that fit wrote."),
        (both, f"{both!r} is both --response and --explanatory; give it one role."),
        (bad_type is not None,
         f"--type is {bad_type!r}; give GLOB=KIND, of {', '.join(KINDS)}."),
        (s.item and not s.id, "--item needs --id, the column that says whose item it is."),
        ((s.join is None) != (s.on is None), "--join FILE and --on COL go together; give both."),
        (s.command == "mine" and s.test == "contribution",
         "--test contribution belongs to fields; mine takes fisher or chi2."),
        (model and s.needs_independent_rows,
         f"{model} tests by regression, and {s.needs_independent_rows} is defined for plain counts "
         "of independent rows. Leave out one or the other."),
        (s.holdout and not s.max_findings,
         "--holdout checks the findings, and --max-findings 0 skips them. Leave out one of them."),
        (s.miner == "fpgrowth" and s.auto_support,
         f"--miner fpgrowth has one threshold for all responses. {give_support}"),
        (s.approximate and s.auto_support,
         f"Approximate patterns need one fixed minimum support, not auto. {give_support}"),
        (s.approximate and s.contrast == "rest",
         "Approximate patterns need --contrast pure: under rest, a row with one error would be "
         "both on and off."),
        (s.approximate and (permuted or s.strata),
         "Approximate patterns cannot be combined with --strata or --correction permutation, "
         "which are defined for exact counts. Leave out one or the other."),
        (permuted and s.command == "check",
         "check has no search to repeat on permutations; give bh, by or bonferroni."),
        (permuted and s.auto_support,
         f"--correction permutation repeats the search at one fixed support. {give_support}"),
        (permuted and 1 / (1 + s.permutations) > s.alpha,
         f"With --permutations {s.permutations} no q-value can reach --alpha {s.alpha}; "
         f"give at least {math.ceil(1 / s.alpha) - 1}."),
    ]  # fmt: skip
