"""Generated tables, written with titles, units, totals and footnotes, and read back."""

import csv
import io
import random
from dataclasses import replace

import openpyxl
import pytest

import fourfold
from fourfold.config import Settings
from fourfold.io.reading import read

UNITS = {"age": ["years", "Jahre", "(y)", "歳"], "crp": ["mg/L", "[nmol/l]", "10^9/L", "%"]}
QUESTIONS = {
    "id": "Response ID", "site": "Where were you treated?", "age": "Wie alt sind Sie?",
    "crp": "Latest CRP", "y": "Admitted", "sex": "Sexe",
}  # fmt: skip
FOOTNOTES = [
    "Source: ward register", "Quelle: Klinikum, 2024", "* measured after fasting", "# end of file",
    "Données provisoires au 3 mai", "(40 rows affected)", "出典：厚生労働省",
]  # fmt: skip


def opened(path, **options):
    unasked = {} if "response" in options else {"response": ()}
    table = read(path, replace(Settings.of("mine", **{"response": "y"} | options), **unasked))
    rows = [list(row.values()) for batch in table.batches().gather() for row in batch.to_pylist()]
    return table, rows


def study(rng):
    makers = {
        "id": lambda i: f"P{i:03}",
        "site": lambda i: rng.choice(["Bonn", "São Paulo", "Lyon, Sud"]),
        "sex": lambda i: rng.choice(["w", "m", ""]),
        "age": lambda i: str(rng.randint(20, 90)),
        "crp": lambda i: rng.choice([f"{rng.randint(1, 99)}.{rng.randint(1, 9)}"] * 9 + ["ND", ""]),
        "y": lambda i: str(rng.randint(0, 1)),
    }
    names = [*rng.sample(["id", "site", "sex"], rng.randint(1, 3)), "age", "crp", "y"]
    return names, [[makers[name](i) for name in names] for i in range(rng.choice([20, 60, 400]))]


def surrounded(rng, names, rows):
    """The rows of a file that holds a table, and the labels that it gives the columns."""
    above = rng.choice([[], [["Trial 7"], []], [["Exported:", "May"]]])
    units = [rng.choice(UNITS.get(name, [""])) for name in names]
    questions = [QUESTIONS[name] for name in names]
    ids = [f'{{"ImportId":"QID{i}"}}' for i in range(len(names))]
    under = rng.choice([[], [units], [questions], [questions, ids]])
    sums = [sum(float(v) for v in column if v[:1].isdigit()) for column in list(zip(*rows))[-3:]]
    word = rng.choice(["Total", "Summe", "TOTAL GÉNÉRAL", "Összesen", "All", ""])
    total = [word, *[""] * (len(names) - 4), *(f"{each:g}" for each in sums)]
    notes = [[note] for note in rng.sample(FOOTNOTES, rng.randint(0, 2))]
    below = rng.choice([[], [total], [[], total]]) + rng.choice([[], [[]]]) + notes
    labels = {name: label for name, label in zip(names, under[0] if under else []) if label}
    return [*above, names, *under, *rows, *below], labels


def workbook(path, rows, merged=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append([cell or None for cell in row])
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(path)
    return path


@pytest.mark.parametrize("seed", range(300))
def test_records_are_found_in_any_layout(write, tmp_path, seed):
    rng = random.Random(seed)
    names, rows = study(rng)
    lines, labels = surrounded(rng, names, rows)
    if rng.random() < 0.5:
        lines = [line + [""] * (len(names) - len(line)) for line in lines]
    if seed % 10:
        quote, quoting = rng.choice(
            [('"', csv.QUOTE_MINIMAL), *((q, csv.QUOTE_ALL) for q in "'\"")]
        )
        text, mark = io.StringIO(), rng.choice(",;\t|")
        csv.writer(text, delimiter=mark, quotechar=quote, quoting=quoting).writerows(lines)
        path = write(text.getvalue(), rng.choice(["t.csv", "t.txt"]))
    else:
        path = workbook(tmp_path / "t.xlsx", lines)
    table, found = opened(path, **rng.choice([{}, {"response": "y"}]))
    assert (table.names, table.labels, found) == (names, labels, rows)


@pytest.mark.parametrize(
    "row",
    [
        "Total,54,1", "Max,34,", "Van Dyke,,", "Hip,ND,refused", "Knee,,", "Elbow,999,1",
        ",<0.5,", "Wrist,unknown,", "#N/A,,", "Other: toe,71,1",
    ],
)  # fmt: skip
@pytest.mark.parametrize("first", [True, False])
def test_an_unusual_record_is_kept(write, row, first):
    lines = [f"{('Hip', 'Knee')[i % 2]},{30 + i},{i % 3 % 2}" for i in range(30)]
    lines.insert(0 if first else 30, row)
    assert len(opened(write("\n".join(["joint,age,y", *lines])))[1]) == 31


def test_what_is_skipped_is_noted(write):
    text = "c,x,y\n,kg,\n" + "a,2,1\nb,3,0\n" * 3 + "Mean,2.5,0.5\nSD,0.55,0.55\n\nNote: a, b, c, d"
    table, rows = opened(write(text))
    assert len(rows) == 6
    assert table.notes[1:] == [
        "Skipped 1 row of units or labels under the header: 'kg'.",
        "Skipped 3 rows of totals or notes at the end: 'Mean', 'SD' and 'Note: a, b, c, d'.",
    ]


@pytest.mark.parametrize(
    "last", ["Total,30,15", "Source: register, 2020, ward 3 of 5", "-----", "END", "\x1a"]
)
def test_rows_around_a_table_of_words(write, last):
    text = "c,d,y\nClinic,Side,Admitted\n" + "a,u,yes\nb,v,no\n" * 15 + last
    assert opened(write(text))[1] == [["a", "u", "yes"], ["b", "v", "no"]] * 15


def test_a_last_row_that_may_be_a_total_is_mentioned(write):
    assert "starts with 'Total'" in opened(write("c,y\na,1\nb,0\na,1\nTotal,1\n"))[0].notes[-1]


@pytest.mark.parametrize("options", [{}, {"response": "y"}, {"response": "id"}])
@pytest.mark.parametrize(
    ("upper", "lower", "merged"),
    [
        (["", "Blood", "", "Course", ""], ["id", "crp", "hb", "days", "y"], []),
        (["", "Blood", "", "Course", ""], ["id", "crp", "hb", "days", "y"], ["B1:C1", "D1:E1"]),
        (["Who", "Blood", "", "Stay", "End"], ["id", "crp", "hb", "days", "y"], []),
        (["Who", "Blood", "", "Stay", "End"], ["id", "crp", "hb", "days", "y"], ["B1:C1"]),
        (["id", "Blood", "", "days", "y"], ["", "crp", "hb", "", ""], []),
        (["id", "Blood", "", "days", "y"], ["", "crp", "hb", "", ""], ["A1:A2", "B1:C1", "D1:D2"]),
        (["Trial 7", "", "", "", ""], ["id", "crp", "hb", "days", "y"], ["A1:E1"]),
    ],
)  # fmt: skip
def test_group_titles_above_the_names(tmp_path, upper, lower, merged, options):
    rows = [[str(v) for v in (i, i * 3, 20 - i, i % 4, i % 2)] for i in range(1, 12)]
    table, found = opened(workbook(tmp_path / "t.xlsx", [upper, lower, *rows], merged), **options)
    assert (table.names, found) == (["id", "crp", "hb", "days", "y"], rows)


def test_a_merged_cell_fills_its_range_and_an_error_is_counted(tmp_path):
    rows = [
        [],
        ["", "ward", "y"],
        ["", "A", "1"],
        ["", "", "#DIV/0!"],
        ["", "", "0"],
        ["", "B", "1"],
    ]
    table, found = opened(workbook(tmp_path / "t.xlsx", rows, ["B3:B4"]))
    assert found == [["A", "1"], ["A", ""], ["", "0"], ["B", "1"]]
    assert table.blanked == {"y": {"#DIV/0!": 1}}


def test_header_gives_the_line_of_the_names(write, tmp_path):
    rows = [["Lab", "North"], [], ["a", "b"], ["u", "v"]]
    for path in write("\n".join(map(",".join, rows))), workbook(tmp_path / "t.xlsx", rows):
        assert opened(path)[0].names == ["Lab", "North"]
        table, found = opened(path, header=3)
        assert (table.names, found) == (["a", "b"], [["u", "v"]])
        assert opened(path, header=3, columns="c,d")[1] == [["u", "v"]]


@pytest.mark.parametrize("mark", [" ", "\t", ";"])
@pytest.mark.parametrize("firsts", [["1", "2", "7"], ["Fiat 128", "Valiant", "Merc 230"]])
def test_r_s_row_names(write, mark, firsts):
    lines = ['"x"_"y"', *(f'"{first}"_2.5_{i % 2}' for i, first in enumerate(firsts))]
    path = write("\n".join(lines).replace("_", mark))
    assert ("row id" in opened(path)[0].names) == (firsts[0] != "1")
    table, rows = opened(path, id="row id")
    assert (table.names, rows[1]) == (["row id", "x", "y"], [firsts[1], "2.5", "1"])


def test_repeated_names_are_numbered(write):
    table, _ = opened(write("x,y,x,x (2)\n1,0,1,0\n"), response="y")
    assert table.names == ["x", "y", "x (3)", "x (2)"]
    assert "The header repeats 'x'" in table.notes[1]


def test_a_dat_file_is_a_table_if_it_has_a_header(write):
    assert opened(write("x\ty\n3\t1\n4\t0\n", "t.dat"), response="y")[0].names == ["x", "y"]
    for baskets in ("1 2\n3 4\n5 6\n", "x y\ny z\nz x\n", "x y\na\nb c d\n"):
        assert opened(write(baskets, "t.dat"), response="y")[0].names == ["items"]


def test_a_currency_among_dashes_is_a_row_of_units(write):
    rows = "".join(f"{i % 2},{i}.5,{'ab'[i % 3 > 0]}\n" for i in range(30))
    described = fourfold.describe(write("y,cost,ward\n-,$,-\n" + rows))
    assert described.run["rows"] == 30
