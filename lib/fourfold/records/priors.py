"""`--prior`: the categories' shares of a population that differs from the sample."""

from collections.abc import Mapping, Sequence

from fourfold import options
from fourfold.errors import InputError, nearest
from fourfold.io.table import quoted

_SLACK = 0.011  # three times 0.33 is a whole


def prior_of(given: Sequence[str], sample: Mapping[str, int], is_flag: bool) -> dict[str, float]:
    """Every category's share. Those not given divide the rest as they do in the sample.

    A share with no category is that of the "yes" of a flag.
    """
    shares = dict(_pair(each, list(sample), is_flag) for each in given)
    total, others = sum(shares.values()), {n: size for n, size in sample.items() if n not in shares}
    if total >= 1 if others else abs(total - 1) > _SLACK:
        wanted = f"leave some for {quoted([*others])}" if others else "sum to 1"
        raise InputError(f"The shares of --prior sum to {total:g}; they must {wanted}.")
    if not others:
        return {name: shares[name] / total for name in sample}
    unit = (1 - total) / sum(others.values())
    return {name: shares.get(name, unit * size) for name, size in sample.items()}


def _pair(given: str, categories: list[str], is_flag: bool) -> tuple[str, float]:
    name, equals, share = given.rpartition("=")
    name = name.strip() if equals or not is_flag else categories[1]
    if name not in categories:
        hint = nearest(name, categories) or f" The categories are {quoted(categories)}."
        raise InputError(f"--prior is {given!r}; give CATEGORY=SHARE.{hint}")
    try:
        return name, options.probability(share)
    except ValueError as expected:
        raise InputError(f"The share in --prior {given!r} must be {expected}.") from None
