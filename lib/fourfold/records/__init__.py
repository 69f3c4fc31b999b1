"""The stages of `fields`, `fit` and `score`, which relate one response to mixed records.

A field is a column, and its terms are its values, ranges, items or word stems. The method follows
Anwar, Oakes and McGarry, "Chi-squared, Yule's Q and likelihood ratios in tabular audiology data".
"""
