import csv
import doctest
import gc
import json
import re
import shutil
import subprocess
import sys

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import fourfold
from fourfold import InputError
from fourfold.data.blocks import Block
from fourfold.execution import session
from fourfold.report import page
from fourfold.results import result as result_classes
from fourfold.results import spreadsheet, tables
from processes import ROOT

COLUMNS = """rank response explanatory core a b c d phi chi2 chi2_p yule_q odds_ratio odds_ratio_low
    odds_ratio_high likelihood_ratio confidence baseline support lift consistency p_value log10_p
    q_value log10_q significant approximate""".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def folder(mined, tmp_path_factory):
    out = tmp_path_factory.mktemp("results") / "a folder [1]"
    mined.write(out, csv=True)
    return out


def read_csv(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_import_loads_nothing_heavy():
    code = "import sys, fourfold; fourfold.mine; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"pyspark", "numba", "scipy", "pandas", "jinja2"} & set(loaded.stdout.split())


def test_every_public_name_is_there():
    assert all(getattr(fourfold, name) for name in dir(fourfold))
    assert not hasattr(fourfold, "mien")


def test_the_examples_in_the_docstrings(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner, names = doctest.DocTestRunner(), {}
    for each in sorted(doctest.DocTestFinder().find(result_classes), key=lambda x: x.lineno or 0):
        each.globs = names  # the methods' examples continue that of the class
        runner.run(each, clear_globs=False)
    assert runner.tries > 10
    assert runner.failures == 0


def test_the_patterns_alone_cost_no_findings_and_no_report(subjects):
    result = fourfold.mine(subjects, response="liver", min_support=40, max_findings=0)
    assert len(result.to_arrow()) == result.run["patterns"] > 0
    assert f"patterns={result.run['patterns']:,}" in repr(result)
    assert len(result.findings) == 0
    assert not {"findings", "report", "write"} & set(result.run["seconds"])


def test_a_result_keeps_no_encoded_rows(subjects):
    def blocks():
        gc.collect()
        return sum(type(each) is Block for each in gc.get_objects())

    before = blocks()
    result = fourfold.mine(subjects, response="liver", min_support=40)
    assert blocks() <= before
    assert "assay_03" in result.report()


def test_the_report_runs_no_job_and_nothing_stays_cached(spark, subjects, tmp_path):
    context = spark.sparkContext
    cached = set(context._jsc.getPersistentRDDs())
    frame = spark.createDataFrame(pa.table(subjects.iloc[:, 1:16]))
    result = fourfold.mine(frame, response="liver", min_support=40, broadcast_limit=0)
    assert set(context._jsc.getPersistentRDDs()) <= cached
    jobs = set(context.statusTracker().getJobIdsForGroup())
    result.write(tmp_path / "out", csv=True)
    assert "assay_03 = 1, assay_07 = 1 and assay_12 = 1" in result.summary()
    assert set(context.statusTracker().getJobIdsForGroup()) <= jobs


@pytest.mark.parametrize(
    ("module", "function", "lost"),
    [(page, "render", {"report.html"}), (spreadsheet, "_flat", {"findings.csv", "patterns.csv"})],
)
def test_the_tables_are_written_although_the_report_fails(
    subjects, mined, folder, tmp_path, monkeypatch, module, function, lost
):
    monkeypatch.setattr(module, function, lambda *_: 1 / 0)
    options = {"response": ["liver", "kidney", "rare"], "min_support": 8, "csv": True}
    with pytest.raises(RuntimeError, match=f"tables were written to .*{min(lost)}.*ZeroDivision"):
        fourfold.mine(subjects, out=tmp_path / "out", **options)
    written = fourfold.load(tmp_path / "out")
    assert set(written.run["files"]) == set(fourfold.load(folder).run["files"]) - lost
    assert written.to_arrow().to_pylist() == mined.to_arrow().to_pylist()


def test_a_folder_whose_report_was_moved_away_still_works(
    mined, folder, subjects, model, patients, tmp_path
):
    (shutil.copytree(folder, tmp_path / "mine") / "report.html").unlink()
    model.write(tmp_path / "fit")
    (tmp_path / "fit" / "report.html").unlink()
    assert len(fourfold.check(tmp_path / "mine", subjects).checks) == len(mined.findings)
    assert fourfold.score(patients, tmp_path / "fit").run["rows"] == len(patients)
    loaded = fourfold.load(tmp_path / "mine")
    loaded.write(tmp_path / "copy")
    assert "report.html" not in loaded.summary()
    with pytest.raises(InputError, match=r"Cannot read .*report\.html"):
        loaded.report()


def test_every_form_holds_the_same_rows(mined, folder):
    rows = mined.to_arrow().to_pylist()
    loaded = fourfold.load(folder)
    assert [row["rank"] for row in rows] == list(range(1, len(rows) + 1))
    assert list(rows[0]) == COLUMNS
    assert pq.read_table(folder / "patterns.parquet").to_pylist() == rows
    for result in (mined, loaded):
        assert [row.asDict() for row in result.patterns.collect()] == rows
        pd.testing.assert_frame_equal(
            result.to_pandas(), pd.read_parquet(folder / "patterns.parquet")
        )
        assert result.head(3)["core"].map(list).tolist() == [row["core"] for row in rows[:3]]
        assert list(result.head(0)) == COLUMNS


def test_executors_that_cannot_see_the_drivers_disk_get_the_same_frame(mined, monkeypatch):
    monkeypatch.setattr(session, "is_local", lambda: False)
    assert [row.asDict() for row in mined.to_spark().collect()] == mined.to_arrow().to_pylist()


def test_long_dictionaries_are_cut_to_the_same_names(mined, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_SHORT_DICTIONARY", 1)
    mined.write(tmp_path / "out")
    assert fourfold.load(tmp_path / "out").to_arrow().to_pylist() == mined.to_arrow().to_pylist()


def test_an_empty_result_has_the_full_schema(empty, mined, folder, tmp_path):
    empty.write(tmp_path / "out", csv=True)
    for name in ("patterns.parquet", "findings.parquet"):
        table = pq.read_table(tmp_path / "out" / name)
        assert len(table) == 0
        assert table.schema == pq.read_schema(folder / name)
        assert table.schema.field("core").type == pa.list_(pa.string())
    assert empty.patterns.schema == mined.patterns.schema
    assert list(fourfold.load(tmp_path / "out").to_pandas()) == COLUMNS
    assert read_csv(tmp_path / "out" / "patterns.csv") == []


def test_variables_account_for_every_column(mined, subjects):
    rows = {row["name"]: row for row in mined.to_arrow("variables").to_pylist()}
    assert set(rows) == set(subjects)
    gapped = subjects["assay_07"]
    counts = [rows["assay_07"][name] for name in ("ones", "zeros", "unknown")]
    assert counts == [(gapped == 1).sum(), (gapped == 0).sum(), 100]
    assert {name: row["min_support"] for name, row in rows.items() if row["min_support"]} == {
        "liver": 8,
        "kidney": 8,
    }
    assert {name: row["left_out"] for name, row in rows.items() if row["left_out"]} == {
        "subject": "identifier",
        "site": "constant",
        "rare": "not searched: too few 1s",
    }


def test_run_json(mined, folder):
    run = json.loads((folder / "run.json").read_text())
    significant = sum(mined.to_arrow()["significant"].to_pylist())
    assert (run["format_version"], run["version"]) == (2, fourfold.__version__)
    assert (run["rows"], run["significant"]) == (1000, significant)
    assert run["settings"]["contrast"] == "pure"
    assert {"read", "mine", "count", "test", "write"} <= set(run["seconds"])
    assert {*run["files"], "run.json"} == {each.name for each in folder.iterdir()}


def test_a_loaded_result_is_whole_and_can_be_written_again(mined, folder, tmp_path):
    fourfold.load(folder).write(tmp_path / "copy")
    copy = fourfold.load(tmp_path / "copy")
    assert isinstance(copy, fourfold.MineResult)
    assert mined.summary().startswith(copy.summary())
    assert copy.report().rstrip() == mined.report().rstrip()
    assert copy.to_arrow("findings").to_pylist() == mined.to_arrow("findings").to_pylist()
    assert all(
        (tmp_path / "copy" / x.name).read_bytes() == x.read_bytes() for x in folder.iterdir()
    )


def test_an_earlier_result_is_refused_before_any_work(mined, folder):
    with pytest.raises(InputError, match="--overwrite"):
        fourfold.mine("no such file.csv", response="y", out=folder)
    with pytest.raises(InputError, match="--overwrite"):
        mined.write(folder)


def test_an_input_is_never_replaced(folder, subjects):
    with pytest.raises(InputError, match="would replace the input"):
        fourfold.check(fourfold.load(folder), subjects, out=folder, overwrite=True)


def test_mistakes_are_named(mined, related, subjects):
    with pytest.raises(InputError, match="Did you mean 'findings'"):
        mined.to_pandas("finding")
    with pytest.raises(InputError, match="no option 'min_suport'"):
        fourfold.mine(subjects, response="liver", min_suport=3)
    with pytest.raises(InputError, match="result of fields; give one that mine made"):
        fourfold.check(related, subjects)
    with pytest.raises(InputError, match="DataFrame is not a fourfold result"):
        fourfold.check(subjects, mined)


def test_a_fresh_result_can_be_checked(mined, subjects):
    checked = fourfold.check(mined, subjects)
    assert checked.checks["a"].tolist() == mined.findings["a"].tolist()
    assert checked.checks["replicates"].all()


def test_csv_holds_the_same_numbers(mined, folder):
    for name in ("findings", "patterns"):
        expected = mined.to_arrow(name).to_pylist()
        for row, whole in zip(read_csv(folder / f"{name}.csv"), expected, strict=True):
            assert row["explanatory"].split(" + ") == whole["explanatory"]
            assert (int(row["d"]), float(row["log10_p"])) == (whole["d"], whole["log10_p"])


def test_csv_says_when_it_holds_only_the_top(awkward, tmp_path, monkeypatch):
    total = awkward.run["patterns"]
    for most in (total, total - 1):
        monkeypatch.setattr(spreadsheet, "TOP_PATTERNS", most)
        awkward.write(tmp_path / "out", overwrite=True, csv=True)
        assert len(read_csv(tmp_path / "out" / "patterns.csv")) == most
        assert (f"only the top {most}" in awkward.summary()) == (most < total)


def test_no_csv_cell_is_a_formula(awkward, model, patients, tmp_path):
    awkward.write(tmp_path / "mine", csv=True)
    assert "'=1+1" in [row["core"] for row in read_csv(tmp_path / "mine" / "patterns.csv")]
    assert ["=1+1"] in pq.read_table(tmp_path / "mine" / "patterns.parquet")["core"].to_pylist()

    ids = ["=A1", "+1 x", "-x", "@SUM(1)", "a=b"]
    new = patients[:5].assign(**{"@id": ids})
    fourfold.score(new, model, id="@id", csv=True, out=tmp_path / "score")
    rows = read_csv(tmp_path / "score" / "scores.csv")
    assert [row["'@id"] for row in rows] == ["'=A1", "'+1 x", "'-x", "'@SUM(1)", "a=b"]
    assert not [cell for row in rows for cell in row.values() if cell[:1] in tuple("=+-@")]


def test_a_model_scores_alike_in_every_way(model, patients, tmp_path):
    model.write(tmp_path / "model")
    scores = fourfold.score(patients, model)
    from_folder = fourfold.score(patients, tmp_path / "model")
    assert scores.to_arrow().equals(from_folder.to_arrow())
    first = scores.scores.first()
    one = fourfold.load(tmp_path / "model").score_one(patients.iloc[0].to_dict())
    assert (one["prediction"], one["probability"]) == (first.prediction, first.probability)


def test_a_notebook_shows_names_as_text(awkward):
    assert "<script>" not in awkward._repr_html_()
    assert "&lt;script&gt;" in awkward._repr_html_()


def test_a_notebook_shows_a_table(mined, related, model, empty, subjects):
    shown = mined._repr_html_()
    assert shown.count("<tr>") == len(mined.findings)
    assert "<td>assay_21, assay_30</td>" in shown
    assert f"<td>{mined.findings['effect'][0]:.3g}</td>" in shown
    assert "<table" not in empty._repr_html_()
    stored = map(fourfold.load, (ROOT / "tests/stored/format-1").iterdir())
    for result in (related, model, fourfold.check(mined, subjects), *stored):
        assert "<table" in result._repr_html_()


@pytest.fixture
def figures():
    yield
    pyplot.close("all")


@pytest.mark.parametrize("kind", ["flags", "number", "timed trial", "number trial", "holdout"])
def test_a_loaded_result_plots_what_the_report_shows(studied, kind, tmp_path, figures):
    result = studied(kind)[1]
    result.write(tmp_path / "out")
    plotted = fourfold.load(tmp_path / "out").plot()
    assert set(plotted) == set(re.findall(r'<figure data-name="(.*?)"', result.report()))
    assert all(isinstance(figure, Figure) for figure in plotted.values())
    plotted["finding 1"].savefig(tmp_path / "finding.svg")


def test_a_figure_holds_the_effects_and_can_be_changed(studied, tmp_path, figures):
    result = studied("survival")[1]
    [axes] = result.plot("forest").axes
    assert axes.collections[-1].get_offsets()[:, 0].tolist() == result.findings["effect"].tolist()
    axes.set_xlabel("Mine")
    with pyplot.rc_context({"svg.fonttype": "none"}):
        axes.figure.savefig(tmp_path / "forest.svg")
    assert ">Mine<" in (tmp_path / "forest.svg").read_text()


def test_a_name_in_a_figure_is_no_formula(subjects, tmp_path, figures):
    table = subjects.rename(columns={"liver": r"$\frac$", "assay_03": "_a $x^$"})
    for figure in fourfold.mine(table, response=r"$\frac$", min_support=60).plot().values():
        figure.savefig(tmp_path / "figure.png", dpi=20)


def test_what_cannot_be_plotted_is_said(mined, related, model, figures):
    assert related.plot() and model.plot()
    with pytest.raises(InputError, match="no chart 'forrest'; it has forest, finding 1"):
        mined.plot("forrest")
    with pytest.raises(InputError, match=r"none of its charts can be plotted.*Run mine again"):
        fourfold.load(ROOT / "tests/stored/format-1/mine").plot()


def test_a_report_loads_no_plotting_library(tmp_path):
    code = (
        "import sys, fourfold; data = {'y': [1] * 20 + [0] * 20, 'x': [1] * 18 + [0] * 22};"
        f"fourfold.mine(data, response='y', out={str(tmp_path / 'out')!r}); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "matplotlib" not in loaded.split()
