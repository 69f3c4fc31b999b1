"""Apply the columns' rules to parsed batches, which gives packed blocks of numbered variables."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain, repeat
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa

from fourfold.data.blocks import Block, Plane, pack, words_for
from fourfold.data.dataset import EXPLANATORY, Measured
from fourfold.data.types import Indices
from fourfold.encoding.cells import Cells, Parsing, cells_of
from fourfold.encoding.matrices import MATRIX_CELLS, Levels
from fourfold.encoding.measured import Reader, read_all
from fourfold.encoding.planes import PlaneBuilder
from fourfold.encoding.rules import Rule
from fourfold.io.column import Column
from fourfold.io.strings import KERNELS_FROM

NOT, IS_BLANK = "not ", " is blank"

_FEW_LEVELS = 32  # up to here, a comparison for each level beats scattering


class Source(NamedTuple):
    """A column's rule, and the number of each of its terms' variables; −1 for one not needed."""

    rule: Rule
    terms: Indices
    is_blank: int  # the variable that marks its blanks


@dataclass(frozen=True)
class Encoder:
    """Turns batches into blocks whose variable i is the i-th name. It can be pickled."""

    variables: int
    parsing: Parsing
    blank_is_unknown: bool
    binary: dict[str, int]  # the variable of each binary column that has just the one
    rules: dict[str, Rule]  # of every column that is needed
    sources: tuple[Source, ...]  # for the columns that are not in `binary`
    negations: dict[int, int]  # what each `not x` negates: past `variables`, if x was not asked for
    readers: tuple[Reader, ...] = ()  # one for each row of a block's `values`, by column name

    @classmethod
    def of(
        cls, rules: Iterable[Rule], names: Sequence[str], na: Sequence[str], missing: str
    ) -> "Encoder":
        """A name is a rule's term, `not` and such a term, or a column with `is blank`."""
        listed = list(rules)
        named = [rule.names for rule in listed]
        number = dict(zip(names, range(len(names))))
        terms = list(chain.from_iterable(named))
        numbers = _numbers_of(terms, number)
        is_term = np.bincount(numbers + 1, minlength=len(names) + 1)[1:] > 0
        derived = {names[i] for i in np.flatnonzero(~is_term).tolist()}
        flagged = {name.removesuffix(IS_BLANK) for name in derived if name.endswith(IS_BLANK)}
        blanks = {r.column: number[r.column + IS_BLANK] for r in listed if r.column in flagged}
        negations = {
            number[name]: number.setdefault(name.removeprefix(NOT), len(number))
            for name in sorted(derived - {column + IS_BLANK for column in blanks})
        }
        numbers = _numbers_of(terms, number) if negations else numbers
        bounds = list(accumulate(map(len, named), initial=0))
        wanted = np.diff(np.append(0, np.cumsum(numbers >= 0))[bounds]).tolist()
        binary, sources, needed = {}, [], {}
        for rule, start, end, is_wanted in zip(listed, bounds, bounds[1:], wanted):
            is_blank = blanks.get(rule.column, -1)
            if is_blank < 0 and not is_wanted:
                continue
            needed[rule.column] = rule
            if rule.kind == "binary" and not rule.stratum and is_blank < 0:
                binary[rule.column] = numbers.item(start)
            else:
                sources.append(Source(rule, numbers[start:end], is_blank))
        parsing = Parsing.of_rules(needed.values(), na)
        unknown = missing != "absent"
        return cls(len(names), parsing, unknown, binary, needed, tuple(sources), negations)

    @classmethod
    def of_json(
        cls, encoding: dict[str, Any], names: Sequence[str], measured: Collection[str] = ()
    ) -> "Encoder":
        """For some of the variables and measured columns of a `Dataset`, from its `encoding`."""
        rules = map(Rule.of_json, encoding["columns"])
        stored = {each["column"]: each for each in encoding.get("measured", ())}

        def reader(column: str) -> Reader:
            if column in stored:
                return Reader.of_json(stored[column])
            decimal = encoding["ordered"][column]  # new rows may hold a level that is new
            return Reader(Measured(column, EXPLANATORY), Rule(column, "number", decimal=decimal))

        readers = tuple(map(reader, sorted(set(measured))))
        self = cls.of(rules, names, encoding["na"], encoding["missing"])
        every = [*self.rules.values(), *(reader.rule for reader in readers)]
        return replace(self, readers=readers, parsing=Parsing.of_rules(every, encoding["na"]))

    @property
    def measured(self) -> tuple[Measured, ...]:
        """What each row of a block's `values` is."""
        return tuple(reader.measured for reader in self.readers)

    @property
    def columns(self) -> list[str]:
        """The columns that the variables and the values come from."""
        return list(dict.fromkeys([*self.rules, *(each.column for each in self.measured)]))

    def __call__(self, batch: pa.RecordBatch) -> Block:
        """Encode a batch that has `columns`. A cell that its rule cannot read is unknown."""
        return self.block(cells_of(batch.select(self.columns), self.parsing))

    def block(self, cells: Cells) -> Block:
        """Encode a parsed batch. The bitsets of flags are taken as they are."""
        ones, unknown = PlaneBuilder(cells.rows), PlaneBuilder(cells.rows)
        packed = [name for name in self.binary if name in cells.flagged]
        at = np.array([cells.flagged[name] for name in packed], np.intp)
        numbers = np.array([self.binary[name] for name in packed], np.int32)
        ones.add(numbers, cells.flags.ones[at])
        if self.blank_is_unknown and cells.flags.blank.any():
            unknown.add(numbers, cells.flags.blank[at])
        unpacked = [
            Source(self.rules[name], np.array([number], np.int32), -1)
            for name, number in self.binary.items()
            if name not in cells.flagged
        ]
        alike = defaultdict[tuple | None, list[Source]](list)
        for source in (*unpacked, *self.sources):
            alike[self._shape(source, cells)].append(source)
        for source in alike.pop(None, ()):
            self._add(source, cells.column(source.rule.column), ones, unknown)
        for sources in alike.values():
            add = self._add_cuts if sources[0].rule.kind == "number" else self._add_levels
            step = max(1, MATRIX_CELLS // cells.rows)
            for i in range(0, len(sources), step):
                add(sources[i : i + step], cells, ones, unknown)
        block = Block(cells.rows, ones.plane(), unknown.plane())
        values = read_all(self.readers, cells)
        return replace(self._with_negations(block) if self.negations else block, values=values)

    def _shape(self, source: Source, cells: Cells) -> tuple | None:
        """What columns must share to be encoded together, or None for one that cannot be."""
        rule, place = source.rule, cells.stacked.get(source.rule.column)
        if not place or rule.stratum or source.is_blank >= 0 or rule.kind in ("text", "items"):
            return None
        if rule.kind == "number":
            return (len(rule.cuts),) if self.blank_is_unknown and not rule.levels else None
        is_few = isinstance(cells.matrices[place[0]], Levels) and len(rule.levels) <= _FEW_LEVELS
        return (place[0], rule.kind, rule.levels, rule.decimal, rule.version) if is_few else None

    def _add_cuts(
        self, sources: list[Source], cells: Cells, ones: PlaneBuilder, unknown: PlaneBuilder
    ) -> None:
        """Add numbers that have equally many cuts, and no codes."""
        numbers = cells.numbers([each.rule for each in sources])
        terms, gaps = np.array([each.terms for each in sources]), pack(np.isnan(numbers))
        for i, cuts in enumerate(np.array([each.rule.cuts for each in sources]).T):
            ones.add(terms[:, 2 * i], pack(numbers <= cuts[:, None]))
            ones.add(terms[:, 2 * i + 1], pack(numbers > cuts[:, None]))
        for variables in terms.T if gaps.any() else ():
            unknown.add(variables, gaps)

    def _add_levels(
        self, sources: list[Source], cells: Cells, ones: PlaneBuilder, unknown: PlaneBuilder
    ) -> None:
        """Add categories or binary columns of one matrix that have the same levels."""
        rule, at = sources[0].rule, [cells.stacked[each.rule.column][1] for each in sources]
        values, codes, counts = cast(Levels, cells.matrices[cells.stacked[rule.column][0]])
        used, codes = np.flatnonzero(counts[at].any(axis=0)), codes[at]
        levels = rule.codes(Column.of(values.take(used), ())) if len(used) else used
        terms, is_binary = np.array([each.terms for each in sources]), rule.kind == "binary"
        bits = np.zeros((len(rule.levels) + 1, len(at), words_for(cells.rows)), np.uint64)
        for value, level in zip(used.tolist(), levels.tolist()):
            bits[level] |= pack(codes == value + 1)  # the last are of values that it does not know
        gaps = bits[-1] * is_binary | pack(codes == 0) * self.blank_is_unknown
        for variables, own in zip(terms.T, bits[int(is_binary) :]):
            ones.add(variables, own)
            if gaps.any():
                unknown.add(variables, gaps)

    def _add(
        self, source: Source, column: Column, ones: PlaneBuilder, unknown: PlaneBuilder
    ) -> None:
        """Add the 1s and the unknowns of one column's variables."""
        rule, terms = source.rule, source.terms
        if rule.kind in ("text", "items") and len(column.codes) >= KERNELS_FROM:
            ones.add_items(terms, rule.codes_of_values(column), column)
        else:
            ones.add_entries(terms, *rule.entries(column))
        ones.add_same(np.array([source.is_blank], np.int32), column.blank)
        if rule.stratum or rule.kind == "items":
            return
        gaps = rule.unreadable(column) | (column.blank & self.blank_is_unknown)
        codes = len(rule.code_names)
        if codes and column.sizes is None:  # any filled cell settles the codes, but not the number
            unknown.add_same(terms[-codes:], column.blank & self.blank_is_unknown)
            gaps |= np.isnan(rule.numbers(column)) & ~column.blank
        unknown.add_same(terms[: len(terms) - codes], gaps)

    def _with_negations(self, block: Block) -> Block:
        """Add each `not x`, and drop each x that was encoded only for it."""
        negations, originals = list(self.negations), list(self.negations.values())
        gaps = block.unknown.bitsets(originals)
        zeros = pack(np.ones(block.rows, np.bool_)) & ~(block.ones.bitsets(originals) | gaps)
        return Block(
            block.rows,
            Plane.stack([block.ones, Plane.of_bits(negations, zeros)]),
            Plane.stack([block.unknown, Plane.of_bits(negations, gaps)]),
        ).only(np.arange(self.variables))


def _numbers_of(names: Sequence[str], number: Mapping[str, int]) -> Indices:
    """The number of each name, or −1."""
    return np.fromiter(map(number.get, names, repeat(-1)), np.int32, len(names))
