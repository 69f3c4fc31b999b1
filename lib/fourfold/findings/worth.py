"""What a list of rules is worth, by which one statement of the same effects is preferred."""

from collections.abc import Sequence

from fourfold.findings.model import Model
from fourfold.findings.rules import Rule, without

_READABILITY = 4.0  # the log-likelihood that a combination pays for each way that it reads badly


class Worth:
    """The log-likelihood that rules' own columns add to a model, less their prices and flaws."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._known: dict[frozenset[Rule], float] = {}
        self._alone: dict[Rule, tuple[float, int]] = {}  # a rule's own deviate, and its other flaws

    def __call__(self, rules: Sequence[Rule]) -> float:
        if (key := frozenset(rules)) not in self._known:
            self._known[key] = self._of(rules)
        return self._known[key]

    def _of(self, rules: Sequence[Rule]) -> float:
        model = self.model
        beside = {key: x for rule in rules for key, x in model.parts(rule)[0].items()}
        beside |= model.terms(list(filter(model.is_marker, rules)))  # they do not compete
        terms = model.terms(rules)
        fitted = model.strictest.fitted(terms)
        gain = min(
            view.fitted(terms).fit.log_likelihood - view.fitted(beside).fit.log_likelihood
            for view in model.searched_views
        )
        prices = sum(model.price(rule) for rule in rules if not model.is_marker(rule))
        flaws = sum(self._flaws(rule, fitted.coefficient(rule)) for rule in rules if len(rule) > 1)
        return gain - prices - _READABILITY * flaws

    def _flaws(self, rule: Rule, beta: float) -> int:
        """In how many ways a combination reads badly.

        Its coefficient may point against its own plain table, it may hold in most rows, and each of
        its conditions may only take a few rows off.
        """
        if rule not in self._alone:
            model, cohort = self.model, self.model.cohort
            rows = cohort.count @ cohort.holds(rule)
            wider = [cohort.count @ cohort.holds(without(rule, each)) for each in rule]
            flaws = int(rows > 0.6 * cohort.count.sum()) + sum(int(rows > 0.85 * x) for x in wider)
            self._alone[rule] = model.screen(rule, model.strictest.fitted({}).null), flaws
        z, flaws = self._alone[rule]
        return flaws + int(z * beta < 0)
