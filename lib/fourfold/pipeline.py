"""Each command as a sequence of stages. Data goes one way:

    read -> encode -> mine -> count -> test -> correct -> find -> describe -> write, report

A command computes everything before anything is written. It imports its stages when it is called,
so that it loads only what it runs.
"""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from fourfold import execution
from fourfold.config import Settings
from fourfold.errors import InputError
from fourfold.progress import Clock, stage

if TYPE_CHECKING:
    import numpy as np

    from fourfold.data.dataset import Dataset
    from fourfold.findings.study import Study
    from fourfold.findings.table import Findings
    from fourfold.mining.ranking import Ranked
    from fourfold.results.result import Result


def run(settings: Settings, *inputs: Any) -> "Result":
    """Run `settings.command` on its inputs, and write the result if `settings.out` is set."""
    sources = [*inputs, settings.join, settings.model, settings.expected]
    engine = execution.choose(settings, sources)
    if settings.out is not None:
        from fourfold.results.store import check_target, check_unchanged

        earlier = check_target(settings.out, settings.overwrite, sources)
    with Clock(settings.quiet).running(), execution.running(engine):
        result = _COMMANDS[settings.command](*inputs, settings)
        result.inputs = sources
        if settings.out is not None:
            check_unchanged(settings.out, earlier)
            result.write(settings.out, overwrite=settings.overwrite, csv=settings.csv)
    return result


def mine(data: Any, settings: Settings) -> "Result":
    """Find and test the closed patterns of a table, and then search for its findings."""
    from fourfold.encoding.loading import load
    from fourfold.findings.table import Findings
    from fourfold.results.tables import PatternTable
    from fourfold.results.variables import variable_table

    dataset = load(data, settings)  # read and encode
    settings = replace(settings, contrast=_contrast(dataset, settings))
    study = None
    if settings.max_findings or settings.expected or dataset.design.has_model:
        from fourfold.findings.expected import read_expected
        from fourfold.findings.stage import find
        from fourfold.findings.study import prepare

        expectations, study = read_expected(dataset, settings), prepare(dataset, settings)
    settings, ranked, min_support, notes = mine_dataset(dataset, settings, study)
    findings = find(study, ranked, expectations) if study else Findings()
    described = _described(study, findings) if study else {}

    facts = {"rows": dataset.rows, "patterns": len(ranked), "significant": ranked.significant}
    return _result(
        data,
        settings,
        tables={
            "patterns": PatternTable(ranked),
            "findings": findings.table,
            "expectations": findings.expectations,
            "variables": variable_table(dataset, min_support),
            **described,
        },
        json={"encoding.json": dataset.encoding, "rules.json": findings.rules},
        facts=facts | findings.facts(dataset.design),
        notes=[*dataset.notes, *notes, *findings.notes],
        details={
            "ranked": ranked,
            "encoding": dataset.encoding,
            "labels": dataset.labels,
            "blank_rows": dataset.blank_rows,
        },
    )


def _described(study: "Study", findings: "Findings") -> dict[str, Any]:
    """The tables of descriptive statistics: `cohort`, `comparisons` and `curves`."""
    from fourfold.descriptive.cohort import cohort_table
    from fourfold.descriptive.comparisons import compare

    with stage("describe", "describing the cohort"):
        return {"cohort": cohort_table(study.dataset, findings), **compare(study, findings)}


class Mined(NamedTuple):
    """The tested patterns of an encoded table."""

    settings: Settings  # with the contrast resolved
    ranked: "Ranked"
    min_support: "np.ndarray"  # of each variable; 0 unless it is a response that was searched
    notes: tuple[str, ...]


def mine_dataset(dataset: "Dataset", settings: Settings, study: "Study | None" = None) -> Mined:
    """Mine the closed patterns, count their 2×2 tables, test them, and correct for the search."""
    from fourfold.mining import permutation
    from fourfold.mining.ranking import rank
    from fourfold.mining.search import search
    from fourfold.mining.strata import Strata, retest
    from fourfold.mining.thresholds import least_support

    settings = replace(settings, contrast=_contrast(dataset, settings))
    if settings.correction == "permutation":
        permutation.check_permutations(dataset, settings)

    # Approximate patterns are unions of closed ones of any length.
    exact = replace(settings, max_explanatory=None) if settings.approximate else settings
    if study and dataset.design.has_model:
        from fourfold.findings.patterns import affordable, tested_by_model

        exact = replace(exact, auto_patterns=affordable(settings.auto_patterns, study))
    found = search(dataset, exact)  # mine and count
    counted, strata, permuted = found.counted, None, None
    if settings.approximate:
        from fourfold.approximate.patterns import approximate

        counted = approximate(counted, dataset, settings, least_support(settings, dataset.rows))
    if settings.strata:
        strata = Strata.of(dataset, settings.strata)
        counted = retest(counted, dataset, strata, settings)
    if study and dataset.design.has_model:
        counted = tested_by_model(counted, study)
    if settings.correction == "permutation":
        permuted = permutation.permute(dataset, counted, strata, settings)
    with stage("test", "testing and ranking"):
        ranked = rank(counted, dataset, settings, permuted)  # test and correct
    return Mined(settings, ranked, found.min_support, found.notes)


def check(result: Any, data: Any, settings: Settings) -> "Result":
    """Recount and retest an earlier result's findings on new data."""
    from fourfold.findings.checking import recheck
    from fourfold.results.result import open_result

    earlier = open_result(result, "mine").contents
    checked = recheck(earlier, data, settings)
    variables = earlier.table("variables").to_arrow().to_pylist()
    labels = {row["column"]: row["label"] for row in variables if row.get("label")}
    return _result(
        data,
        checked.settings,
        tables={"checks": checked.checks},
        facts=checked.facts,
        notes=checked.notes,
        details={"encoding": earlier.read_json("encoding.json"), "labels": labels},
    )


def fields(data: Any, settings: Settings) -> "Result":
    """Test one response against each other column, as a whole and term by term."""
    from fourfold.records.counts import count_terms
    from fourfold.records.fields import field_table, term_table
    from fourfold.records.study import read_study
    from fourfold.records.subjects import Clustering

    study = read_study(data, settings)
    with stage("count", "counting the terms"):
        counts = count_terms(study)
        clustering = Clustering.of(study, counts) if study.subject else None
    with stage("test", "testing the fields"):
        by_field = field_table(study, counts, clustering, settings)
        by_term = term_table(study, counts, clustering, by_field, settings)

    significant = len(by_term) - by_term["verdict"].null_count
    sizes = {"fields": len(by_field), "terms": len(by_term), "significant": significant}
    return _result(
        data,
        settings,
        tables={"fields": by_field, "terms": by_term},
        facts=study.facts | sizes,
        notes=study.notes,
        left_out=study.left_out,
    )


def fit(data: Any, settings: Settings) -> "Result":
    """Fit and cross-validate both kinds of model, and keep the one that was asked for."""
    from fourfold.records import fitting
    from fourfold.records.folds import assign_folds
    from fourfold.records.model import prior_of
    from fourfold.records.study import read_study
    from fourfold.records.validation import cross_validate

    study = read_study(data, settings)
    prior = prior_of(settings.prior, study.categories, study.is_flag)
    with stage("count", "counting the terms of each fold"):
        folds = assign_folds(study, settings)
        evidence = fitting.fit_evidence(folds, study, settings)
    with stage("fit", "fitting the regression"):
        logistic = fitting.fit_regression(folds, study, settings)
    with stage("test", "scoring the held-out records"):
        performance = cross_validate(
            folds, {"logistic": logistic.models, "evidence": evidence.models}
        )

    kept = logistic if settings.model_kind == "logistic" else evidence
    model = replace(kept.models[-1], prior=prior)  # fitted to the whole sample
    facts = fitting.fit_facts(model, performance["validation"], settings)
    return _result(
        data,
        settings,
        tables={"weights": fitting.weight_table(model, kept.records), **performance},
        json={"model.json": model.pruned().as_json()},
        facts=study.facts | facts | {"penalty": kept.penalty},
        notes=[*study.notes, *logistic.notes, *fitting.rare_categories(study, settings.folds)],
        left_out=study.left_out,
        details={"kinds": {field.name: field.kind for field in reversed(model.fields)}},
    )


def score(data: Any, settings: Settings) -> "Result":
    """Predict new records with a fitted model, and give the reasons."""
    from fourfold.records.model import Model
    from fourfold.records.scoring import predict, read_records, summarise
    from fourfold.results.result import open_result
    from fourfold.results.tables import PartitionedTable

    model = Model.of_json(open_result(settings.model, "fit").read_json("model.json"))
    model = replace(model, na=(*model.na, *settings.na)).with_prior(settings.prior)
    with stage("read", "reading the records"):
        records = read_records(data, model, settings)
    with stage("score", "scoring the records"):
        facts, first = summarise(records, model)
        scores = predict(records, model, settings)

    return _result(
        data,
        replace(settings, id=records.id_column),
        tables={"scores": PartitionedTable(records.score_schema, scores)},
        facts=facts,
        notes=records.table.notes,
        details={"first": first},
    )


def describe(data: Any, settings: Settings) -> "Result":
    """Read a table as the other commands would, and say what becomes of each column."""
    from fourfold.encoding.description import description
    from fourfold.encoding.profiling import profile_table

    profiled = profile_table(data, settings)
    columns = description(profiled)
    facts = {"rows": profiled.rows, "columns": len(columns), "troubles": len(profiled.troubles)}
    notes = [*profiled.table.notes, *profiled.design_notes]
    return _result(data, settings, {"columns": columns}, facts=facts, notes=notes)


_COMMANDS: dict[str, Callable[..., "Result"]] = {
    command.__name__: command for command in (mine, check, describe, fields, fit, score)
}


def _result(data: Any, settings: Settings, tables: Mapping[str, Any], **parts: Any) -> "Result":
    """A finished result, from Arrow tables or `Table`s and the other `parts` of `Computed`."""
    from fourfold import report
    from fourfold.results.computed import Computed
    from fourfold.results.result import result_of
    from fourfold.results.tables import ArrowTable, Table

    computed = Computed(
        settings=settings,
        path=os.fsdecode(data) if isinstance(data, str | os.PathLike) else None,
        tables={
            name: table if isinstance(table, Table) else ArrowTable(table)
            for name, table in tables.items()
            if table is not None
        },
        renderers=report.renderers(settings.command),
        **parts,
    )
    return result_of(computed)


def _contrast(dataset: "Dataset", settings: Settings) -> str:
    """`auto` is `rest` where "all 0" means nothing, as for the values of a category."""
    from fourfold.data.dataset import EXPLANATORY

    variables = dataset.variables
    explanatory = variables.usable(EXPLANATORY)
    kinds = variables.kind[explanatory]
    of_levels = explanatory[(kinds == "category") | (kinds == "number")]
    if settings.contrast != "auto" or not len(of_levels):
        return "pure" if settings.contrast == "auto" else settings.contrast
    if settings.approximate:
        first = of_levels[0]
        raise InputError(
            f"Approximate patterns need contrast pure, but {variables.column[first]!r} is a "
            f"{variables.kind[first]} column, which makes it rest. Leave such columns out with "
            "--ignore, or give --contrast pure."
        )
    return "rest"
