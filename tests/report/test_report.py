"""The report in a real browser, which is kept off the network."""

import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import fourfold
from fourfold.report import mine as mine_report

KINDS = ["flags", "binary", "number", "survival", "subjects", "strata", "holdout", "levels"]
KINDS += ["words", "trial", "timed trial", "number trial"]

OUR_TERMS = re.compile(r"multiplicity|contrast|@known|implied|\bcore\b|\bNone\b(?! of)|\bnan\b")


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)
    if program is None:
        pytest.skip("no chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=["--disable-gpu", "--disable-quic"]
        )


@pytest.fixture
def show(browser, tmp_path):
    """Opens a result's report. Afterwards, no message and no request may have come from it."""
    page, faults = browser.new_page(offline=True, permissions=["clipboard-read"]), []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on("request", lambda asked: asked.is_navigation_request() or faults.append(asked.url))

    def show(result):
        (tmp_path / "report.html").write_text(result.report(), "utf-8")
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield show
    page.close()
    assert faults == []


def drawn(page, within="figure"):
    """All the text in the charts."""
    return page.locator(f"{within} svg:first-of-type text").all_text_contents()


def cells(page, table):
    """The text of each cell of each row of a table's body, but for its headings."""
    rows = page.locator(f"{table} tbody tr:not(.heading, [hidden])")
    return rows.evaluate_all(
        "rows => rows.map(row => [...row.cells].map(x => x.textContent.trim()))"
    )


def assert_shows(text, *values):
    """Some text has just these numbers, each rounded to the digits that it is shown with."""
    shown = re.findall(r"-?\d[\d,]*(?:\.\d+)?(?:e[-+]\d+)?", text)
    values = [value for value in values if not pd.isna(value) and value != np.inf]
    assert len(shown) == len(values), (text, values)
    for number, value in zip(shown, values):
        digits, _, power = number.partition("e")
        unit = 10.0 ** (int(power or 0) - len(digits.partition(".")[2]))
        assert abs(float(number.replace(",", "")) - value) <= 0.5001 * unit, (text, values)


def ends(row, name, scale=1):
    return [
        scale * (np.nan if row[name + x] is None else row[name + x]) for x in ("", "_low", "_high")
    ]


@pytest.fixture(params=KINDS)
def opened(request, studied, show, tmp_path):
    """The page of each kind of study, and what reads its Parquet files."""
    result = studied(request.param)[1]
    result.write(tmp_path / "out")
    assert (tmp_path / "out/report.html").stat().st_size < 1_500_000
    return show(result), lambda name: pd.read_parquet(tmp_path / f"out/{name}.parquet")


def test_every_figure_is_that_of_the_parquet_files(opened):
    page, read = opened
    sections = page.locator("main section").evaluate_all("all => all.map(each => each.id)")
    assert sections == ["data", "cohort", "effects", "findings", "patterns", "methods", "settings"]
    assert not OUR_TERMS.search(page.inner_text("body"))
    assert_cohort(page, read("cohort"))
    findings, comparisons = read("findings"), read("comparisons")
    assert page.locator(".finding[id]").count() == len(findings) > 0
    for _, finding in findings.iterrows():
        own = comparisons[comparisons["rank"] == finding["rank"]]
        assert_finding(page, finding, own)
        assert_effects(page, finding, own.iloc[0])
        assert_picture(page, finding, read("curves").query(f"rank == {finding['rank']}"))
    assert_patterns(page, read("patterns"))
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator("[data-name=forest] svg:visible").get_attribute("width") == "380"


def assert_cohort(page, cohort):
    lines = [line for line in cells(page, ".cohort") if line[1]]
    for place, (_, rows) in enumerate(cohort.groupby("group", sort=False, dropna=False), 1):
        assert_shows(
            page.locator(".cohort thead .quiet").nth(place - 1).inner_text(), rows["rows"].max()
        )
        shown = iter(line[place] for line in lines if line[0] != "Blank")
        for row in rows.itertuples():
            number = row.median, row.q1, row.q3
            assert_shows(next(shown), row.count, 100 * row.count / row.known, *number)
        blanks = (rows["rows"] - rows["known"]).groupby(rows["column"], sort=False).first()
        shown = [int(line[place]) for line in lines if line[0] == "Blank"]
        assert [*filter(None, shown)] == [*filter(None, blanks)]


def assert_finding(page, finding, comparisons):
    card, kind = f"#finding-{finding['rank']}", finding["effect_kind"]
    effects = *ends(finding, "effect"), *ends(finding, "effect_elsewhere")
    quartiles = finding["trend_to"], finding["trend_from"]
    quartiles = quartiles if pd.isna(finding["effect_elsewhere"]) else ()
    assert_shows(page.text_content(f"{card} .figures"), *effects, *quartiles, finding["q_value"])
    rows, figures = page.text_content(f"{card} .evidence p").split(":")
    assert_shows(rows.partition(" with ")[0], finding["rows"])
    scale = 100 if kind == "odds ratio" else 1
    assert_shows(figures, scale * finding["observed"], scale * finding["expected"])
    lines, scale = iter(cells(page, f"{card} .groups")), 1 if kind == "difference" else 100
    for _, row in comparisons.iterrows():
        for group in ("with", "without"):
            counts = (row[f"{name}_{group}"] for name in ("rows", "events", "median"))
            assert_shows(" ".join(next(lines)[1:]), *counts, *ends(row, f"level_{group}", scale))
        assert_shows(next(lines)[1], *ends(row, "difference", scale))


def assert_effects(page, finding, row):
    [line] = [x for x in cells(page, ".effects") if x[0].startswith(f"{finding['rank']}. ")]
    held = ends(finding, "holdout_effect") if "replicates" in finding else ()
    effects = *ends(row, "crude_effect"), *ends(finding, "effect"), *held, finding["q_value"]
    assert_shows(" ".join([line[1], *line[3:]]), row["rows_with"] + row["rows_without"], *effects)
    assert line[4] in drawn(page, "#effects")


def assert_picture(page, finding, curves):
    """The counts under a picture are those of its curves: at its ticks, or in each bin."""
    card = f"#finding-{finding['rank']}"
    assert page.locator(f"{card} figure svg").count() == 1
    counts = page.locator(f"{card} svg text[fill]").all_text_contents()
    curves = curves[curves["kind"].isin(["survival", "along"])]
    at_ticks = curves.groupby(["within", "group"], dropna=False).cumcount() % 10 == 0
    assert_shows(" ".join(counts), *curves["rows"][at_ticks | (curves["kind"] == "along")])


def assert_patterns(page, patterns):
    for line, row in zip(cells(page, "#patterns"), patterns.itertuples()):
        counts = row.a + row.c, row.a, 100 * row.confidence, row.b + row.d, 100 * row.baseline
        assert_shows(" ".join([line[0], *line[3:9]]), row.rank, *counts, row.odds_ratio)
        if not line[9].startswith(("finding", "nearest miss")):
            assert_shows(line[9], row.q_value)


def test_the_marks_of_the_forest_plot_lie_at_the_effects(show, studied):
    result = studied("survival")[1]
    plot = show(result).locator("[data-name=forest] svg").first
    one, two = (float(plot.locator(f"text:text-is('{x}')").get_attribute("x")) for x in "12")
    places = plot.locator("rect[x]").evaluate_all("all => all.map(x => +x.getAttribute('x') + 4)")
    effects = 2 ** ((np.array(places[1:]) - one) / (two - one))  # the first is the legend's
    assert effects == pytest.approx(result.findings["effect"], rel=0.005)


def test_one_table_has_one_q(show, studied):
    page = show(studied("strata")[1])
    rules = {x[0].partition(". ")[2] for x in cells(page, ".effects")}
    table = pd.DataFrame({"y": np.arange(80) % 5 < 2, "sex": ["f", "f", "m", "m", "m"] * 16})
    assert all(x[9].startswith("finding") for x in cells(page, "#patterns") if x[2] in rules)
    page = show(fourfold.mine(table.assign(y=table["y"] ^ (table.index < 10)), response="y"))
    assert {(x[2], x[9]) for x in cells(page, "#patterns")} == {
        ("sex = f", "finding 1"),
        ("sex = m", "finding 1"),
    }


def test_the_report_of_mine(show, mined, subjects):
    page = show(mined)
    finding = page.locator(".finding", has_text="assay_03 = 1, assay_07 = 1 and assay_12 = 1")
    known = subjects.dropna()
    none = known["liver"][known[["assay_03", "assay_07", "assay_12"]].sum(axis=1) == 0]
    assert "100 rows with a blank in its columns" in finding.text_content()
    assert (
        f"{len(none)} rows that meet none of its conditions, {none.sum()} " in finding.inner_text()
    )
    assert "Too rare for any pattern: rare = true." in page.inner_text("#data")
    assert "Left out (identifier): subject." in page.inner_text("#data")
    assert "Fisher's exact test (two-sided)" in page.inner_text("#methods")
    assert ["--min-support", "8"] in cells(page, "#settings")
    assert "S0001" not in mined.report()

    top = mined.head(mine_report.PATTERNS)
    for reverse in (False, True):
        page.click("button:text-is('With response')")
        assert [int(x[4]) for x in cells(page, "#patterns")] == sorted(top["a"], reverse=reverse)
    page.fill("#patterns input", "KIDNEY assay_21")
    wanted = top[["kidney" in r and "assay_21" in e for r, e in zip(top.response, top.explanatory)]]
    assert sorted(int(x[0]) for x in cells(page, "#patterns")) == wanted["rank"].tolist() != []


def test_rows_are_accounted_for(show, studied):
    table = studied("survival")[0].copy()
    table.loc[:6, "years"], table.loc[100:110, "died"] = None, None
    page = show(fourfold.mine(table, response="died", time="years", min_support=200))
    assert page.locator("#data dd").all_text_contents() == ["1,200", "7", "11", "1,182", "6"]


def test_labels_name_the_columns(show, studied, tmp_path):
    labels = {"age": "Age at <b>entry</b>, years", "died": "Death"}
    studied("binary")[0].to_stata(
        tmp_path / "cohort.dta", write_index=False, variable_labels=labels
    )
    result = fourfold.mine(tmp_path / "cohort.dta", response="died", min_support=200)
    page = show(result)
    assert page.title() == "What goes with Death = Yes?"
    assert "Risk rises with Age at <b>entry</b>, years" in page.inner_text("#answer")
    assert cells(page, ".cohort")[0][0] == "Age at <b>entry</b>, years (age)"
    assert "risk rises with age" in result.summary()
    assert "Death = Yes" in fourfold.check(result, tmp_path / "cohort.dta").report()


def test_names_stay_text(show, awkward):
    page = show(awkward)
    labels = " ".join(drawn(page))
    assert page.title() == "What goes with <b>x = 1 and kidney = 1?"
    assert "</script><script>document.title='ran'</script>" in page.inner_text("#findings")
    assert all(name in labels for name in ("<b>x", "Größe {{7*7}}", r"\x1b[2Jwiped", "</script>"))
    assert page.locator("main script, main a[href^=http]").count() == 0


def test_a_figure_is_saved_as_svg(show, awkward):
    page = show(awkward)
    with page.expect_download() as download:
        page.click("[data-name=forest] .save")
    assert download.value.suggested_filename == "forest.svg"
    saved = ElementTree.parse(download.value.path()).getroot()
    assert saved.tag == "{http://www.w3.org/2000/svg}svg"
    assert [*saved.itertext()] == drawn(page, "[data-name=forest]")


def test_a_table_is_copied_without_a_formula(show, awkward):
    page = show(awkward)
    page.locator("#cohort .copy").first.click()
    lines = [x.split("\t") for x in page.evaluate("navigator.clipboard.readText()").splitlines()]
    shown = cells(page, "#cohort > .table")
    assert [line[1:] for line in lines[1:]] == [line[1:] for line in shown]
    assert "'=1+1 = 1" in [line[0] for line in lines]
    read = "async () => (await (await navigator.clipboard.read())[0].getType('text/html')).text()"
    assert '<td colspan="1">\u2060=1+1 = 1</td>' in page.evaluate(read)
    assert "&lt;/script&gt;" in page.evaluate(read)


def test_nothing_found_is_said(show, empty):
    text = show(empty).inner_text("body")
    assert "No findings" in text
    assert "No patterns" in text
    assert len(empty.report()) < 50_000


def test_255_responses(show):
    causes = np.random.default_rng(0).random((200, 255)) < 0.15
    table = pd.concat([pd.DataFrame(causes).add_prefix(prefix) for prefix in "xy"], axis=1)
    result = fourfold.mine(table, response="y*", min_support=25, max_explanatory=1, max_findings=1)
    page = show(result)
    assert len(result.report().encode()) < 1_500_000
    assert "the 150 strongest of 255" in page.inner_text("#effects")
    assert "and 225 more findings, in findings.parquet" in result.summary()
    assert len(cells(page, "#data")) == 255
    assert page.locator("#answer li").count() == page.locator(".finding[open]").count() == 12
    link = page.locator("#patterns a").nth(20)
    link.click()
    assert page.locator(f"{link.get_attribute('href')} .groups").is_visible()
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("details:not([open]), .tool:visible, nav:visible").count() == 0
    assert page.locator("#patterns tbody tr:visible").count() == 40


@pytest.mark.parametrize("kind", ["survival", "number", "trial"])
@pytest.mark.parametrize("recheck", ["findings", "patterns"])
def test_the_report_of_check(show, studied, kind, recheck):
    table, result = studied(kind)
    checked = fourfold.check(result, table[::2], recheck=recheck)
    page, name = show(checked), "effect" if recheck == "findings" else "odds_ratio"
    lines = cells(page, ".effects")
    assert len(lines) == len(checked.checks) > 0
    for line, (_, row) in zip(lines, checked.checks.iterrows()):
        elsewhere = ends(row, "effect_elsewhere") if recheck == "findings" else ()
        values = row[f"earlier_{name}"], *ends(row, name), *elsewhere, row["q_value"]
        assert_shows(" ".join(line[4:7]), *values)
        assert line[7] == row["verdict"]
    assert "New rows" in drawn(page)


def test_the_report_of_fields(show, related):
    page = show(related)
    assert "Observed records" in drawn(page)
    typical = page.locator(".keywords", has_text="Typical of aid = <b>BTE").inner_text()
    assert "<i>notes:earmould" in typical
    assert "discreet" not in typical
    assert "P0001" not in related.report()


def test_the_report_of_fit(show, model):
    page = show(model)
    assert {"True positive rate", "How often it was right", "logistic"} <= set(drawn(page))
    assert f"{model.validation['auc'][0]:.3f}" in page.inner_text("#quality")
    assert "<i>notes:earmould\t<b>BTE" in page.inner_text("#weights")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"strata": "@known"}, "odds ratios are Mantel-Haenszel estimates"),
        ({"correction": "permutation", "permutations": 39}, "permuted 39 times"),
        ({"row_tolerance": 0.34}, "miss up to 34% of the explanatory variables"),
        ({"test": "chi2", "family": "mined", "max_findings": 0}, "over the mined patterns only"),
        ({"adjust": "assay_01"}, "adjusted for assay_01, with any missing value"),
        ({"holdout": 0.2}, "20% of the rows (seed 0) were held out"),
        ({"min_support": 900}, "no response had enough rows"),
    ],
)
def test_the_methods_follow_the_settings(subjects, options, words):
    result = fourfold.mine(subjects, response="liver", **{"min_support": 40} | options)
    assert words in methods_of(result)
    assert "1,000 rows" in result.summary()


def methods_of(result):
    return " ".join(result.report().partition('id="methods"')[2].partition("</section>")[0].split())


@pytest.mark.parametrize(
    ("kind", "cited"),
    [
        ("binary", {"Newcombe"}),
        ("number", set()),
        ("survival", {"Cox", "Kaplan"}),
        ("subjects", {"Liang"}),
    ],
)
def test_the_references_are_those_of_the_methods_used(studied, kind, cited):
    methods = methods_of(studied(kind)[1])
    authors = re.findall(r"<li>(\w+)", methods)
    assert set(authors) & {"Newcombe", "Cox", "Kaplan", "Liang"} == cited
    numbers = re.findall(r"\d+", " ".join(re.findall(r"\[[\d, ]+\]", methods)))
    assert [*map(int, dict.fromkeys(numbers))] == [*range(1, len(authors) + 1)]
