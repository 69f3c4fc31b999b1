"""Apply the columns' rules to parsed batches, which gives packed blocks of numbered variables."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fourfold.data.blocks import Block, Plane, Words, pack, words_for
from fourfold.data.dataset import Measured
from fourfold.encoding.cells import Cells, Parsing, cells_of
from fourfold.encoding.measured import Reader
from fourfold.encoding.rules import Rule
from fourfold.io.column import Column

NOT, IS_BLANK = "not ", " is blank"

Numbers = NDArray[np.int32]

_BITSET_FROM = 1 / 64  # the share of 1s from which scattering into a bitset beats sorting a list


@dataclass(frozen=True)
class Source:
    """A column's rule, and the number of each of its terms' variables; −1 for one not needed."""

    rule: Rule
    terms: Numbers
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
        named = [(rule, rule.names) for rule in rules]
        number = {name: i for i, name in enumerate(names)}
        derived = number.keys() - (name for _, terms in named for name in terms)
        blanks = {
            r.column: number[r.column + IS_BLANK]
            for r, _ in named
            if r.column + IS_BLANK in derived
        }
        negations = {
            number[name]: number.setdefault(name.removeprefix(NOT), len(number))
            for name in sorted(derived - {column + IS_BLANK for column in blanks})
        }
        binary, sources, needed = {}, [], {}
        for rule, terms in named:
            numbers = [number.get(name, -1) for name in terms]
            is_blank = blanks.get(rule.column, -1)
            if is_blank < 0 and max(numbers, default=-1) < 0:
                continue
            needed[rule.column] = rule
            if rule.kind == "binary" and not rule.stratum and is_blank < 0:
                binary[rule.column] = numbers[0]
            else:
                sources.append(Source(rule, np.array(numbers, np.int32), is_blank))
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
        readers = tuple(Reader.of_json(stored[column]) for column in sorted(set(measured)))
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
        ones, unknown = _PlaneBuilder(cells.rows), _PlaneBuilder(cells.rows)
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
        for source in (*unpacked, *self.sources):
            self._add(source, cells.column(source.rule.column), ones, unknown)
        block = Block(cells.rows, ones.plane(), unknown.plane())
        values = np.empty((len(self.readers), cells.rows))
        for row, reader in zip(values, self.readers):
            row[:] = reader(cells)
        return replace(self._with_negations(block) if self.negations else block, values=values)

    def _add(
        self, source: Source, column: Column, ones: "_PlaneBuilder", unknown: "_PlaneBuilder"
    ) -> None:
        """Add the 1s and the unknowns of one column's variables."""
        rule = source.rule
        ones.add_entries(source.terms, *rule.entries(column))
        if source.is_blank >= 0:
            ones.add(np.array([source.is_blank], np.int32), pack(column.blank[None]))
        if rule.stratum or rule.kind == "items":
            return
        gaps = rule.unreadable(column) | (column.blank & self.blank_is_unknown)
        codes = len(rule.code_names)
        if codes:  # a code leaves the number unknown, while any filled cell settles the codes
            unknown.add_same(source.terms[-codes:], column.blank & self.blank_is_unknown)
            gaps |= np.isnan(rule.numbers(column)) & ~column.blank
        unknown.add_same(source.terms[: len(source.terms) - codes], gaps)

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


@dataclass
class _PlaneBuilder:
    """Collects a plane's bitsets and (variable, row) pairs, to assemble them all at once."""

    rows: int
    bitsets: list[tuple[Numbers, Words]] = field(default_factory=list)
    pairs: list[tuple[Numbers, Numbers]] = field(default_factory=list)

    def add(self, variables: Numbers, bits: Words) -> None:
        self.bitsets.append((variables, bits))

    def add_same(self, variables: Numbers, flags: NDArray[np.bool_]) -> None:
        """Set the same rows in each variable that is not −1."""
        if flags.any():
            wanted = variables[variables >= 0]
            self.add(wanted, np.tile(pack(flags), (len(wanted), 1)))

    def add_entries(self, variables: Numbers, terms: Numbers, rows: Numbers) -> None:
        """Set `variables[terms[i]]` in `rows[i]`, unless that variable is −1."""
        if len(terms) < _BITSET_FROM * self.rows * len(variables):
            dense = np.bincount(terms, minlength=len(variables)) >= _BITSET_FROM * self.rows
            listed = np.flatnonzero((~dense & (variables >= 0)).take(terms))
            self.pairs.append((variables.take(terms[listed]), rows[listed]))
            rest = np.flatnonzero(dense.take(terms))
            variables, rows = variables[dense], rows[rest]
            terms = (np.cumsum(dense) - 1)[terms[rest]]
        stride = self.rows + 64  # at a power of two, a row's entries would share one cache set
        flags = np.zeros((len(variables), stride), np.bool_)
        flags.ravel()[terms * np.intp(stride) + rows] = True
        self.add(variables[variables >= 0], pack(flags[:, : self.rows])[variables >= 0])

    def plane(self) -> Plane:
        none = (np.empty(0, np.int32), np.empty((0, words_for(self.rows)), np.uint64))
        plane = Plane.of_bits(*map(np.concatenate, zip(none, *self.bitsets)))
        if not self.pairs:
            return plane
        variables, rows = map(np.concatenate, zip(*self.pairs))
        return Plane.stack([plane, Plane.of_pairs(variables, rows, self.rows)])
