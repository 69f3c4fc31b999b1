"""The descriptive statistics that a paper gives beside its findings. None of them is a test.

The report reads their tables by the names below, without loading the code that fills them.
"""

WITH, WITHOUT = "with", "without"
"""The two groups of a comparison."""

ALL, INSIDE, OUTSIDE = "all", "inside", "outside"
"""The rows within which a treatment's two arms are compared."""

SURVIVAL, ALONG, CONDITIONS, DISTRIBUTION = "survival", "along", "conditions", "distribution"
"""The kinds of picture."""

PICTURED = 40
"""The findings that get a picture, from the strongest."""

STEPS = 10
"""Of a survival curve, between two ticks of its axis."""
