"""The options of an adjustment, the grid that lists of them make, and the labels of its rows."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from pseudopost_py.errors import InputError, check_choice

ESTIMATORS = ("naive", "ij", "sandwich", "ofs")
BREADS = {"mcmc": "mcmc", "hessian_mle": "mle", "hessian_map": "map"}
MEATS = {"score": "score", "score_avg": "scoreavg"}
INTERVALS = {"quantile": "quant", "wald": "wald"}
IJ_METHODS = ("auto", "gradient", "debiased", "proxy", "score")

Choice = str | Sequence[str]


class Method(NamedTuple):
    """One way to adjust the draws. `bread` and `meat` are empty for `naive` and `ij`."""

    estimator: str
    bread: str = ""
    meat: str = ""

    def label(self, ci: str) -> str:
        parts = [BREADS[self.bread], MEATS[self.meat]] if self.bread else []
        return ".".join([self.estimator, *parts, INTERVALS[ci]])


def choices(option: str, given: Choice, valid: Sequence[str] | dict[str, str]) -> list[str]:
    """Return the distinct values of an option that takes one value or a list."""
    values = list(given) if isinstance(given, list | tuple) else [given]
    if not values:
        raise InputError(f"`{option}` is empty. Choose from: {', '.join(valid)}.")
    return list(dict.fromkeys(check_choice(option, value, valid) for value in values))


def grid(estimator: Choice, bread: Choice, meat: Choice) -> list[Method]:
    """Return every combination, with `naive` and `ij` once each."""
    pairs = list(product(choices("bread", bread, BREADS), choices("meat", meat, MEATS)))
    return [
        Method(name, *pair)
        for name in choices("estimator", estimator, ESTIMATORS)
        for pair in (pairs if name in ("sandwich", "ofs") else [("", "")])
    ]
