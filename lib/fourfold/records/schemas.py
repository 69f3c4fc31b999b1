"""The columns of the tables of fields, fit and score, declared once with their meanings."""

import pyarrow as pa

from fourfold.data.schema import Columns
from fourfold.mining.schema import PATTERN_COLUMNS
from fourfold.stats.measures import MEASURES

_TEXT, _COUNT, _REAL = pa.string(), pa.int64(), pa.float64()

FIELD_COLUMNS: Columns = {
    "field": (_TEXT, "the column"),
    "kind": (_TEXT, "binary, category, number, text or items"),
    "records": (_COUNT, "records in which neither it nor the response is blank"),
    "chi2": (_REAL, "Pearson's chi-squared after pooling; null if too little is left to test"),
    "df": (_COUNT, "its degrees of freedom"),
    "p_value": (_REAL, "from the chi-squared distribution or, for text and items, permutations"),
    "log10_p": PATTERN_COLUMNS["log10_p"],
    "cramers_v": (_REAL, "the strength of the association, from 0 to 1"),
    "shuffles": (_COUNT, "the number of permutations behind p_value, if any"),
    "q_value": (_REAL, "the larger of p and the G-test's p, times the number of fields"),
    "log10_q": PATTERN_COLUMNS["log10_q"],
}

_TERM: Columns = {
    "field": FIELD_COLUMNS["field"],
    "term": (_TEXT, "a value, a range of numbers, an item or a word's stem"),
    "spelling": (_TEXT, "a stem's commonest word; otherwise the term"),
    "category": (_TEXT, "a category of the response"),
}

TERM_COLUMNS: Columns = {
    **_TERM,
    "a": (_COUNT, "records of the category with the term"),
    "b": (_COUNT, "of the category, without it"),
    "c": (_COUNT, "of other categories, with it"),
    "d": (_COUNT, "of other categories, without it"),
    "expected": (_REAL, "what a would be if term and category were unrelated"),
    "contribution": (_REAL, "(a - expected)² / expected"),
    **{name: PATTERN_COLUMNS[name] for name in [*MEASURES, "p_value", "log10_p"]},
    "q_value": (_REAL, "p times the field's terms × categories, and the number of fields"),
    "log10_q": PATTERN_COLUMNS["log10_q"],
    "verdict": (_TEXT, "typical or atypical of the category if q is at most alpha, else null"),
    "evidence": (_TEXT, "the likelihood ratio on the verbal scale"),
}

WEIGHT_COLUMNS: Columns = {
    **_TERM,
    "records": (_COUNT, "records of any category with the term"),
    "factor": (_REAL, "what the term multiplies the category's odds by"),
    "value": (_REAL, "where the term is a point of a number's curve, the number"),
}

_MODEL: Columns = {"model": (_TEXT, "logistic or evidence")}

VALIDATION_COLUMNS: Columns = {
    **_MODEL,
    "auc": (_REAL, "the area under the ROC curve; with more categories, their mean by size"),
    "accuracy": (_REAL, "the share of predictions that were right"),
    "brier": (_REAL, "the mean squared error of the probabilities; summed over 3 or more"),
    "mean_probability": (_REAL, "the mean stated probability, which should equal the accuracy"),
    "calibration_error": (_REAL, "the mean gap between stated and observed in the calibration"),
    "log_loss": (_REAL, "the mean of -ln of the probability that was given to the true category"),
}

ROC_COLUMNS: Columns = {
    **_MODEL,
    "category": (_TEXT, "the category that is told from the rest"),
    "false_positive_rate": (_REAL, "the share of the rest above a threshold"),
    "true_positive_rate": (_REAL, "the share of the category above it"),
}

CALIBRATION_COLUMNS: Columns = {
    **_MODEL,
    "low": (_REAL, "the least probability of the predictions in this band"),
    "high": (_REAL, "where the next band begins"),
    "records": (_COUNT, "predictions in the band"),
    "stated": (_REAL, "their mean probability"),
    "observed": (_REAL, "the share of them that were right"),
}

SCORE_COLUMNS: Columns = {
    "row": (_COUNT, "the record's place in the input, from 1"),
    "prediction": (_TEXT, "the most probable category"),
    "probability": (_REAL, "its probability"),
    "runner_up": (_TEXT, "the next most probable"),
    "reasons": (pa.list_(_TEXT), "the terms that moved the prediction's odds, strongest first"),
    "factors": (pa.list_(_REAL), "what each reason multiplied those odds by"),
    "probabilities": (pa.map_(_TEXT, _REAL), "the probability of every category"),
    "risk": (_REAL, "the probability of the outcome, if one of two categories is that; else null"),
}
