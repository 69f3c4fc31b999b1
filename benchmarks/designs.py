"""Tables with known answers, beyond those in `../shared/recovery`, whose `Case` and score they use.

Each takes a seed, and `size`: 1 for the planted effects, 0.5 for half of them, and 0 for none.
"""

import importlib.util
import sys

import numpy as np
import pandas as pd
from scipy.special import expit

from cases import DATA

_spec = importlib.util.spec_from_file_location("public", DATA.parent / "recovery/designs.py")
public = importlib.util.module_from_spec(_spec)
sys.modules["public"] = public  # where its dataclass looks for it
_spec.loader.exec_module(public)
Case, rows_of, score = public.Case, public.rows_of, public.score


def clinic(rng, rows):
    """Correlated laboratory values, whole ages, a stage, a site and a few diagnoses."""
    frailty = rng.normal(size=rows)
    table = {
        f"lab{i}": np.exp(0.3 * frailty + rng.normal(2, 0.6, rows)).round(2) for i in range(10)
    }
    table["age"] = (62 + 5 * frailty + rng.normal(0, 10, rows)).round()
    table["stage"] = np.digitize(frailty + rng.normal(size=rows), [-1, 0.2, 1.3]) + 1
    table["site"] = rng.choice(list("ABCDEF"), rows)
    table |= {f"dx{i}": toss(rng, 0.4 * frailty - 0.2 * i) for i in range(8)}
    return pd.DataFrame(table)


def toss(rng, logit):
    return (rng.random(len(logit)) < expit(np.asarray(logit))).astype(int)


def above(table, column, share):
    return f"{column}>{table[column].quantile(1 - share):.2f}"


def planted(table, rules, effect):
    return effect * sum(rows_of(table, rule) for rule in rules)


def three_cuts(seed, size):
    """One rule of three learnt cuts."""
    rng = np.random.default_rng(seed)
    table = clinic(rng, 5000)
    rules = [[above(table, column, rng.uniform(0.35, 0.6)) for column in ("lab1", "lab5", "age")]]
    return Case(table.assign(y=toss(rng, -2 + planted(table, rules, 1.8 * size))), rules)


def protective(seed, size):
    """A common outcome that a pair nearly rules out, and a rule on a stage."""
    rng = np.random.default_rng(seed)
    table, rules = clinic(rng, 3000), [["dx2", "site=C"], ["stage>2", "dx0"]]
    logit = 1.2 - planted(table, rules[:1], 3 * size) + planted(table, rules[1:], 1.6 * size)
    return Case(table.assign(y=toss(rng, logit)), rules)


def rare_outcome(seed, size):
    """An outcome in about 1% of the rows."""
    rng = np.random.default_rng(seed)
    table = clinic(rng, 12_000)
    rules = [[above(table, "lab3", rng.uniform(0.15, 0.3)), "dx1"]]
    return Case(table.assign(y=toss(rng, -5 + planted(table, rules, 2.6 * size))), rules)


def small(seed, size):
    """150 rows."""
    rng = np.random.default_rng(seed)
    table, rules = clinic(rng, 150), [["dx1"]]
    return Case(table.assign(y=toss(rng, -1.3 + planted(table, rules, 2.4 * size))), rules)


def mostly_zero(seed, size):
    """A cost that is 0 for most, and heavy-tailed for the rest."""
    rng = np.random.default_rng(seed)
    table = clinic(rng, 3000)
    rules = [[above(table, "lab2", rng.uniform(0.25, 0.4)), "dx0"]]
    used = toss(rng, -2.4 + planted(table, rules, 2.0 * size))
    return Case(table.assign(y=(used * np.exp(rng.normal(6, 1.5, len(used)))).round(1)), rules)


def unequal_spread(seed, size):
    """A number that varies three times as much in a small group, with no shift there."""
    rng = np.random.default_rng(seed)
    table, rules = clinic(rng, 1500), [["dx1", "dx2"]]
    spread = np.where(table.dx7 & table.dx5, 3, 1)
    y = planted(table, rules, 0.9 * size) + spread * rng.normal(size=len(table))
    return Case(table.assign(y=y.round(3)), rules)


def matched(seed, size):
    """One case and two controls in each of 500 sets, whose members resemble each other."""
    rng = np.random.default_rng(seed)
    table, rules = clinic(rng, 1500), [["dx0", "dx3"]]
    table = table.sort_values("lab0", ignore_index=True).assign(set_id=np.arange(1500) // 3)
    utility = size * (planted(table, rules, 1.8) + 0.8 * table.dx6) + rng.gumbel(size=1500)
    y = (utility == utility.groupby(table.set_id).transform("max")).astype(int)
    return Case(table.assign(y=y), [*rules, ["dx6"]], {"response": "y", "strata": "set_id"})


def litters(seed, size):
    """24 litters of 12 pups. The dose belongs to the litter, and so does much of the weight."""
    rng = np.random.default_rng(seed)
    litter = np.repeat(np.arange(24), 12)
    dams = pd.DataFrame({f"dam{i}": rng.permutation(np.arange(24) % 2) for i in range(5)})
    table = dams.iloc[litter].reset_index(drop=True).assign(male=rng.binomial(1, 0.5, len(litter)))
    y = rng.normal(size=24)[litter] + rng.normal(size=len(litter)) + 1.5 * size * table.male
    options = {"response": "y", "subject": "litter"}
    return Case(table.assign(litter=litter, y=y.round(2)), [["male"]], options)


def survival_trial(seed, size):
    """Time to an event, in whole months, under a drug that helps only one subgroup."""
    rng = np.random.default_rng(seed)
    table, rules, drug = clinic(rng, 3000), [["dx1"]], rng.binomial(1, 0.5, 3000)
    hazard = np.exp(0.04 * (table.age - 62) + 0.4 * table.dx0 - drug * planted(table, rules, size))
    event, seen = 30 * rng.exponential(size=3000) / hazard, rng.uniform(12, 60, 3000)
    table = table.assign(drug=drug, months=np.ceil(np.minimum(event, seen)), y=1 * (event <= seen))
    return Case(table, rules, {"response": "y", "time": "months", "treatment": "drug"})


def subsample(seed, size):
    """Ten tests were done only in a high-risk fifth of the rows, and three are blank at random."""
    rng = np.random.default_rng(seed)
    table, rules = clinic(rng, 4000), [["dx0", "dx2"]]
    tested = rng.random(4000) < 0.2
    y = toss(rng, -3 + 2.5 * tested + planted(table, rules, 1.8 * size))
    labs = table.columns[:10]
    table[labs] = table[labs].where(np.repeat(tested[:, None], 10, axis=1))
    table[["dx5", "dx6", "age"]] = table[["dx5", "dx6", "age"]].where(rng.random((4000, 3)) > 0.2)
    return Case(table.assign(y=y), rules)


def scaled(design):
    """A public design, with `size` in place of its `null`."""

    def case(seed, size):
        whole, draw = public._effect, public._draw
        public._effect = lambda table, rules, effect, null: whole(table, rules, effect * size, null)
        try:
            if design is public.additive and 0 < size < 1:  # whose effects are in its logit
                public._draw = lambda rng, logit: draw(rng, -1.5 + size * (logit + 1.5))
            return design(seed, null=size == 0)
        finally:
            public._effect, public._draw = whole, draw

    return case


PUBLIC = {name: scaled(design) for name, design in public.DESIGNS.items()}
OWN = {
    each.__name__: each
    for each in (
        *(three_cuts, protective, rare_outcome, small, mostly_zero),
        *(unequal_spread, matched, litters, survival_trial, subsample),
    )
}
