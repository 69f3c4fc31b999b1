import bz2
import csv
import gzip
import io
import lzma
import random
import re
import zipfile

import pyarrow as pa
import pytest

from fourfold.config import Settings
from fourfold.errors import InputError
from fourfold.io.dialect import Dialect
from fourfold.io.reading import read

PLAIN = "y,x,c\n1,0,a\n0,1,b\n"
ROWS = [["y", "x", "c"], ["1", "0", "a"], ["0", "1", "b"]]


def rows_of(path, **options):
    table = read(path, Settings.of("mine", **{"response": "y"} | options))
    records = [row for batch in table.batches().gather() for row in batch.to_pylist()]
    return [table.names, *([cell.strip() for cell in row.values()] for row in records)]


@pytest.mark.parametrize(
    "text",
    [
        PLAIN.replace(",", ";"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", "|"),
        PLAIN.replace(",", "   "),
        PLAIN.replace(",", " , "),
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace("\n", ",\n"),
        PLAIN.replace("\n", "\n\n,,\n  \n"),
        PLAIN.rstrip(),
        "\ufeff" + PLAIN,
        "sep=;\n" + PLAIN.replace(",", ";"),
        "Trial 7\n\n" + PLAIN,
        "Trial 7,,\nExported:,May,\n,,\n" + PLAIN,
        "# made by a tool, on Monday, at noon, by us\n" + PLAIN,
        "y,x,c\n1,0,a,\n0,1,b,\n",
        "y,x,c\n1,0,a\n0,1,b,\n",
        "y,x,c\n1,0,a,,\n0,1,b\n",
        "y,x,c\n---,-,\n1,0,a\n0,1,b\n",
        "sep=:\n" + PLAIN.replace(",", ":"),
        "'y';'x';'c'\n'1';'0';'a'\n0;1;'b'\n",
        "y\u00a0,\u200bx,c\n1,0,a\n0,1,b\n",
        '"y", "x", "c"\n1, 0, "a" \n0, 1, "b"\n',
    ],
)
def test_layouts(write, text):
    assert rows_of(write(text)) == ROWS


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "windows-1252"]
)
@pytest.mark.parametrize(
    "words", [("Größe", "männlich", "Müller’s"), ("âge", "très élevé", "café")]
)
def test_encodings(write, encoding, words):
    rows = [["y", words[0]], ["1", words[1]], ["0", words[2]]]
    assert rows_of(write("".join(f"{a},{b}\n" for a, b in rows), encoding=encoding)) == rows


@pytest.mark.parametrize("word", ["Müller", "süß", "été", "Ærø", "niño", "Größe, âge", "5 µg", "€"])
def test_one_western_word_is_enough(write, word):
    assert rows_of(write(f'y,x\n1,"{word}"\n', encoding="windows-1252"))[1] == ["1", word]


def test_ascii_is_read_as_utf_8(loaded, write):
    assert "in utf-8" in loaded(write(PLAIN)).notes


def test_an_accent_late_in_the_file(write):
    path = write("y,x\n" + "1,plain\n" * 200_000 + "0,café crème brûlée\n", encoding="windows-1252")
    assert rows_of(path)[-1] == ["0", "café crème brûlée"]
    with pytest.raises(InputError, match="--encoding"):
        rows_of(path, encoding="utf-8")


def zipped(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("table.csv", content)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("suffix", "pack"),
    [
        ("gz", gzip.compress), ("bz2", bz2.compress), ("xz", lzma.compress), ("zip", zipped),
        ("zst", lambda content: pa.compress(content, "zstd", asbytes=True)),
    ],
)  # fmt: skip
def test_compression(write, suffix, pack):
    assert rows_of(write(pack(PLAIN.encode()), f"table.csv.{suffix}")) == ROWS


def test_doubled_quotes_and_a_quoted_line_break(write):
    assert rows_of(write('c,y,x\n"a ""b"", c",1,0\n"two\nlines",0,1\n'))[1:] == [
        ['a "b", c', "1", "0"],
        ["two\nlines", "0", "1"],
    ]


def test_quotes_escaped_as_spark_writes_them(write):
    assert rows_of(write('c,y\n"a \\"b\\", c",1\nd,0\n'))[1:] == [['a "b", c', "1"], ["d", "0"]]


def test_a_backslash_is_an_escape_only_where_the_file_needs_one(write):
    assert rows_of(write('c,y\n"5\\", a\\\\b",1\n'))[1] == ['5", a\\b', "1"]
    assert rows_of(write('c,y\n"C:\\",1\n"\\\\a",0\n'))[1:] == [["C:\\", "1"], ["\\\\a", "0"]]


def test_apostrophes_in_words_are_no_quote_marks(write):
    rows = [["y", "x"], ["1", "'t Hooft"], ["0", "Jones'"], ["1", "O'Neill"]]
    assert rows_of(write("\n".join(map(",".join, rows)))) == rows


@pytest.mark.parametrize("mark", ", ")
def test_a_quoted_na_is_a_value_where_blanks_are_bare(write, mark):
    text = '"y","at","x"\n1,"NA",NA\n0,NA,2\n1,"EU",3\n'.replace(",", mark)
    table = read(write(text), Settings.of("mine", response="y"))
    assert (table.literals, table.blanked) == ({"at": ["NA"]}, {"at": {"NA": 1}})
    assert table.batches().gather()[0]["at"].to_pylist() == ["NA", None, "EU"]
    assert not read(write('"y","at"\n"1","NA"\n'), Settings.of("mine", response="y")).literals


@pytest.mark.parametrize("before", [0, 3000])
def test_a_stray_quote_swallows_no_row(write, before):
    rows = [["1", "fine " * 5 + "text"]] * before
    rows += [["0", '"never closed'], ["1", "plain"], ["0", '"Hi" she said'], ["1", '5" disk']]
    assert rows_of(write("y\tx\n" + "".join(f"{y}\t{x}\n" for y, x in rows)))[1:] == rows


@pytest.mark.parametrize("before", [0, 3000])
def test_a_stray_quote_beside_quoted_separators(loaded, write, before):
    path = write("y,x\n" + "1,plain\n" * before + '0,"never closed\n1,plain\n0,"a, b"\n')
    assert rows_of(path)[-3:] == [["0", '"never closed'], ["1", "plain"], ["0", "a, b"]]
    assert "is text, first in '\"never closed'" in loaded(path).notes


def test_quote_marks_that_join_lines_are_mentioned(loaded, write):
    assert "lines 3 to 4" in loaded(write('y,x\n1,a\n0,"\n1,"\n0,a\n1,a\n')).notes


def test_spaces_around_quoted_cells(write):
    expected = [["y", "x"], ["1", "a, b"], ["0", "c"]]
    assert rows_of(write('y, x\n1, "a, b" \n0, c\n')) == expected
    assert rows_of(write(' "y"  "x"\n 1  "a, b" \n 0\tc\n'), delimiter="space") == expected


@pytest.mark.parametrize("seed", range(200))
def test_a_cell_reads_the_same_in_any_row_and_block(write, monkeypatch, seed):
    monkeypatch.setattr("fourfold.io.delimited._BLOCK_BYTES", 256 + seed)
    monkeypatch.setattr("fourfold.io.file._BLOCK_BYTES", 20 + seed)
    rng = random.Random(seed)
    mark, end = rng.choice(",;\t|"), rng.choice(["\n", "\r\n", "\r"])
    common = {"a": "a", "007": "007", "": "", '""': "", '"a ""b"""': 'a "b"', '5" x': '5" x'}
    rare = rng.choice(
        [
            {f'"a{mark}b"': f"a{mark}b", f'"1{end}2"': f"1{end}2", f'"{end}""{end}"': '"'},
            {f' "a{mark}b" ': f"a{mark}b"},
            {r'"a \"b\" c"': 'a "b" c'},
            {'"Hi" all': '"Hi" all', f'"a{mark}{end}b"': f"a{mark}{end}b"},
            {'"Hi" she said': '"Hi" she said', '"a" or "b"': '"a" or "b"'},
        ]
    )
    cells = rng.choices(list(common), k=600)
    for cell in list(rare) * rng.choice([1, 30]):
        cells[rng.randrange(rng.choice([0, 500]), 600)] = cell
    pairs = list(zip(cells[::2], cells[1::2]))
    text = end.join(map(mark.join, [("u", "y", "v"), *((u, "1", v) for u, v in pairs)]))
    meant = common | rare
    assert rows_of(write(text))[1:] == [[meant[u], "1", meant[v]] for u, v in pairs]


def test_no_header(write):
    assert rows_of(write("1,0,a\n0,1,b\n"), columns="y,x,c") == ROWS
    assert rows_of(write(PLAIN), columns="y,x,c") == ROWS


def test_unnamed_columns_are_kept(write):
    assert rows_of(write(",y,,x\n0,1,a,0\n1,0,b,1\n"))[0] == ["column 1", "y", "column 3", "x"]


def test_a_row_of_blanks_is_a_record_where_blank_is_zero(write):
    assert len(rows_of(write("y,x\n1,\n,\n,1\n"), missing="absent")) == 4
    assert len(rows_of(write("id,y,x\n7,1,\n,,\n8,,1\n"), missing="absent")) == 3


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        ("\n \n,,\n", {}, "is empty"),
        ("y,x\n", {}, "no rows"),
        ("x,y,y\n1,0,0\n", {}, "repeats the name 'y', in columns 2 and 3"),
        ("no,no,1\nno,yes,0\n", {}, "repeats the name 'no'.* --columns"),
        (PLAIN + "1,0\n", {}, "Line 4 .* has 2 cells"),
        (PLAIN, {"header": 9}, "--header is 9"),
        (PLAIN + PLAIN, {}, "repeats its header in row 3"),
        (PLAIN + "1,0\n" + "1,0,a\n", {}, "Line 4 .* has 2 cells, but the header has 3"),
        (PLAIN + "1,0,a\n" * 20_000 + "1,0,a,b\n", {}, "Line 20004 .* has 4 cells"),
        ("y,x,\n" + "1,0,\n" * 20_000 + "1,0,a\n", {}, "Line 20002 .* has 3 cells"),
        ("y,x\n1,0,a\n0,1,b\n1,1,c\n", {}, "Line 2 .* has 3 cells"),
        ("Title\ny,x\n1,0\n\n,\n0,1\n1,oops\n", {}, r"'oops' in row 3 \(line 7\)"),
        ("a,b\nc\nd,e,f\n", {}, "--format baskets"),
        ("3,4\n5,6\n", {}, "--columns"),
        (PLAIN, {"columns": "y,x"}, "--columns names 2"),
        (PLAIN, {"encoding": "klingon"}, "--encoding is 'klingon'"),
        (PLAIN, {"delimiter": "::"}, "one character"),
        (PLAIN, {"format": "parquet"}, "Cannot read"),
        (PLAIN, {"format": "excel"}, "no workbook"),
        (gzip.compress(PLAIN.encode() * 999)[:-20], {}, "Cannot read"),
        (random.Random(0).randbytes(3000), {}, "not text|--encoding"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_faults(loaded, write, content, options, message):
    with pytest.raises(InputError, match=message):
        loaded(write(content), **options)


def test_a_missing_file_suggests_its_neighbour(loaded, write):
    with pytest.raises(InputError, match=r"There is no file .* Did you mean .*table\.csv"):
        loaded(write(PLAIN).with_name("tabel.csv"))


@pytest.mark.parametrize("seed", range(300))
def test_any_written_table_is_read_back(write, seed):
    rng = random.Random(seed)
    words = ["a", "b c", "1", "2,5", "x;y", 'say "hi"', "p|q", "l1\nl2", "", "é", "y", "a, b, c"]
    names = rng.sample(["y", "age", "b c", "1", "x;y", "k,l"], 6)[: rng.randint(2, 6)]
    names = names if "y" in names else ["y", *names]
    rows = [[rng.choice(words) for _ in names] for _ in range(rng.randint(1, 30))]
    rows = [row for row in rows if any(row) and row != names] or [["1"] * len(names)]
    titles = rng.sample([["Study 7"], ["Results, final"], [], ["Date:", "May"]], rng.randint(0, 2))
    if rng.random() < 0.5:
        titles = [title + [""] * (len(names) - len(title)) for title in titles]
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    end, delimiter = rng.choice(["\n", "\r\n"]), rng.choice(",;\t|")
    writer = csv.writer(
        text := io.StringIO(), delimiter=delimiter, quoting=quoting, lineterminator=end
    )
    writer.writerows([*titles, names, *rows])
    assert rows_of(write(text.getvalue())) == [names, *rows]


@pytest.mark.parametrize("seed", range(200))
def test_any_text_is_read_or_refused(loaded, write, seed):
    rng = random.Random(seed)
    text = "y,x\n1,0\n0,1\n" + "".join(rng.choices(',,,\n\n\r"01a ;\t\\\0é', k=rng.randint(0, 14)))
    try:
        values = loaded(write(text)).values
    except InputError:
        return
    assert values.get("y", values.get("y=1"))[:2] == [1, 0]


@pytest.mark.parametrize("seed", range(5))
def test_the_quick_check_of_quoting_follows_the_standard(seed):
    rng, cell = random.Random(seed), r'("([^"\n]|"")*"|[^",\n]*)'
    for _ in range(400):
        text = "a," * rng.randint(25, 33) + "".join(rng.choices('""",,a\n', k=rng.randint(0, 12)))
        expected = re.fullmatch(rf"({cell}[,\n])*{cell}", text) is not None
        assert Dialect(",")._is_strict(text.encode()) == expected


def test_a_bare_na_from_r_is_blank_whatever_an_earlier_result_holds(write):
    table = read(write('"at","x"\n"EU",1\nNA,2\n'), Settings.of("score", model="model"))
    assert table.batches().gather()[0]["at"].to_pylist() == ["EU", None]


def test_a_quoted_na_in_one_file_of_a_folder(loaded, write):
    write('"y","at"\n1,"EU"\n0,NA\n', "parts/a.csv")
    folder = write('"y","at"\n1,"NA"\n0,NA\n', "parts/b.csv").parent
    assert loaded(folder).values["at=NA"] == [0, -1, 1, -1]


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_a_wide_block_is_split_as_it_was_written(end, quoting):
    rng = random.Random(0)
    cells = ["", "1", "AG", " é ", '"', 'a"b', "x;y", '""', ";"]
    rows = [rng.choices(cells, k=7) for _ in range(30)]
    text = io.StringIO()
    csv.writer(text, delimiter=";", lineterminator=end, quoting=quoting).writerows(rows)
    for block in (text.getvalue(), text.getvalue().removesuffix(end)):
        found = Dialect(";").by_column(block.encode(), 7)
        assert found.to_pylist() == [cell for column in zip(*rows) for cell in column]


@pytest.mark.parametrize(
    "line", ["11,2", "1,2,3,", "1,2,3,4", "", '1,2,"3\n4,5,6"', '1,"2,3"', "1,2\r4,5", '1,2,"']
)
def test_a_wide_block_with_an_uneven_line_is_left_to_other_readers(line):
    assert Dialect(",").by_column(f"a,b,c\n{line}\nd,e,f\n".encode(), 3) is None


def test_a_wide_file_in_short_blocks_loses_only_its_footer(write, loaded, monkeypatch):
    for name, value in {"_WIDE": 45, "_WIDE_BYTES": 0, "_BLOCK_BYTES": 900}.items():
        monkeypatch.setattr(f"fourfold.io.delimited.{name}", value)
    rng = random.Random(0)
    names, rows = ["y", *(f"x{i}" for i in range(44))], [rng.choices("01", k=45) for _ in range(61)]
    found = loaded(write("\n".join(map(",".join, [names, *rows, [], ["Source: the ward"]]))))
    assert found.values == {name: list(map(int, own)) for name, own in zip(names, zip(*rows))}
