"""The report in a real browser, which is kept off the network."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest

import fourfold
from fourfold.findings import stage
from fourfold.report import mine as mine_report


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
    page, faults = browser.new_page(offline=True), []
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


def draw_all(page):
    """Open and draw everything, as printing does. Gives all the text in the charts."""
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    charts = page.locator(".chart").count()
    assert page.locator(".chart:has(.trace, .hm)").count() == charts
    return page.locator(".chart text").all_text_contents()


def column(page, number):
    cells = f".browser tbody tr:not([hidden]) td:nth-child({number})"
    return page.locator(cells).all_text_contents()


def test_the_report_of_mine(show, mined, subjects):
    page = show(mined)
    finding = page.locator(".finding", has_text="assay_03 + assay_07 + assay_12")
    known = subjects.dropna()
    ones = known[["assay_03", "assay_07", "assay_12"]].sum(axis=1)
    cells = [((known["liver"] == y) & (ones == k)).sum() for y in (1, 0) for k in (3, 0)]
    shown = finding.locator(".fourfold tbody td").all_text_contents()
    assert shown == [f"{name} {count}" for name, count in zip("abcd", cells)]
    excluded = f"100 by a blank, and {ones.isin([1, 2]).sum()} by the contrast"
    assert excluded in finding.text_content()
    assert "Not searched (too few 1s): rare." in page.inner_text("#data")
    assert "Left out (identifier): subject." in page.inner_text("#data")
    assert "Fisher's exact test (two-sided)" in page.inner_text("#methods")
    assert "--min-support\t8" in page.inner_text("#settings")
    assert "S0001" not in mined.report()
    draw_all(page)
    assert page.locator(".chart").count() == 2 + len(mined.findings)

    top = mined.head(mine_report.PATTERNS)
    page.click("button:text-is('a')")
    assert [*map(int, column(page, 4))] == sorted(top["a"])
    page.click("button:text-is('a')")
    assert [*map(int, column(page, 4))] == sorted(top["a"], reverse=True)
    page.fill("input[type=search]", "KIDNEY assay_21")
    wanted = top[["kidney" in r and "assay_21" in e for r, e in zip(top.response, top.explanatory)]]
    assert sorted(map(int, column(page, 1))) == wanted["rank"].tolist() != []


def test_names_stay_text(show, awkward):
    page = show(awkward)
    labels = draw_all(page)
    assert page.title() == "What goes with <b>x and kidney"
    assert "</script><script>document.title='ran'</script>" in page.inner_text("#findings")
    assert {"<b>x", "=1+1", "Größe {{7*7}}", r"\x1b[2Jwiped"} <= set(labels)
    assert any(label.startswith("<a href=") for label in labels)
    assert page.locator("main script, .chart a[target]").count() == 0


def test_nothing_found_is_said_and_needs_no_charts(show, empty):
    text = show(empty).inner_text("main")
    assert "No findings" in text
    assert "No patterns" in text
    assert len(empty.report()) < 50_000


def test_many_findings_are_drawn_only_as_they_are_seen(show, monkeypatch):
    causes = np.random.default_rng(0).random((300, 70)) < 0.12
    table = pd.concat([pd.DataFrame(causes).add_prefix(prefix) for prefix in "xy"], axis=1)
    monkeypatch.setattr(stage, "MOST_DETAILS", 60)
    monkeypatch.setattr(stage, "MOST_MATRICES", 40)
    result = fourfold.mine(table, response="y*", min_support=18)
    page = show(result)
    page.wait_for_selector(".chart .trace")
    assert "the 60 strongest of 70" in page.inner_text("#findings")
    assert page.locator(".finding").count() == 60
    assert page.locator(".finding .chart").count() == 40
    assert page.locator(".js-plotly-plot").count() < 4
    assert "and 40 more, in findings.parquet" in result.summary()


def test_the_report_of_fields(show, related):
    page = show(related)
    assert "Observed records" in draw_all(page)
    typical = page.locator(".keywords", has_text="Typical of aid = <b>BTE").inner_text()
    assert "<i>notes:earmould" in typical
    assert "discreet" not in typical
    assert "P0001" not in related.report()


def test_the_report_of_fit(show, model):
    page = show(model)
    assert {"True positive rate", "How often it was right", "logistic"} <= set(draw_all(page))
    assert f"{model.validation['auc'][0]:.3f}" in page.inner_text("#quality")
    assert "<i>notes:earmould\t<b>BTE" in page.inner_text("#weights")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"strata": "@known"}, "odds ratios are Mantel-Haenszel estimates"),
        ({"correction": "permutation", "permutations": 39}, "permuted 39 times"),
        ({"row_tolerance": 0.34}, "miss up to 34% of the explanatory variables"),
        ({"test": "chi2", "family": "mined", "max_findings": 0}, "over the mined patterns only"),
        ({"min_support": 900}, "no response had enough rows"),
    ],
)
def test_the_methods_follow_the_settings(subjects, options, words):
    result = fourfold.mine(subjects, response="liver", **{"min_support": 40} | options)
    [methods] = re.findall(r'<p class="methods">(.*?)</p>', result.report(), re.DOTALL)
    assert words in methods
    assert "1,000 rows" in result.summary()
