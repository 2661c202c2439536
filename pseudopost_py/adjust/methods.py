"""The options of an adjustment, the grid that lists of them make, and the labels of its rows."""

from collections.abc import Collection, Sequence
from itertools import product
from typing import NamedTuple

from pseudopost_py.errors import InputError, check_choice


class BreadName(NamedTuple):
    label: str
    words: str


# Each choice with its part of a row's label, or its words in the methods paragraph.
ESTIMATORS = {
    "naive": "",
    "ij": "the infinitesimal jackknife ($giordano2023)",
    "sandwich": "a linear map of the draws ($williams2021) to the sandwich covariance "
    "($mueller2013)",
    "ofs": "the open-faced sandwich ($shaby2014)",
    "magnitude": "one factor for all parameters, the magnitude adjustment ($ribatet2012)",
}
BREADS = {
    "mcmc": BreadName("mcmc", "the posterior covariance"),
    "hessian_mle": BreadName("mle", "the Hessian at the maximum of the pseudo-likelihood"),
    "hessian_map": BreadName("map", "the Hessian at the posterior mode"),
    "hessian_mean": BreadName("mean", "the Hessian at the posterior mean"),
}
CORRECTIONS = {
    "auto": "the jackknife ($hansen2025)",
    "jackknife": "the jackknife ($hansen2025)",
    "CR2": "bias-reduced linearisation, CR2 ($bell2002)",
    "CR1": "",
}
MEATS = {"score": "score", "score_avg": "scoreavg"}
INTERVALS = {"quantile": "quant", "wald": "wald"}
IJ_METHODS = {
    "auto": "",
    "gradient": "with its Monte Carlo error reduced using the gradient of the log density",
    "debiased": "corrected for the upward bias from Monte Carlo error",
    "proxy": "from the posterior covariances with each unit's log-likelihood",
    "score": "in its score form",
}

Choice = str | Sequence[str]


class Method(NamedTuple):
    """One way to adjust the draws. `bread` and `meat` are empty for `naive` and `ij`."""

    estimator: str
    bread: str = ""
    meat: str = ""

    def label(self, ci: str) -> str:
        parts = [BREADS[self.bread].label, MEATS[self.meat]] if self.bread else []
        return ".".join([self.estimator, *parts, INTERVALS[ci]])


IJ = Method("ij")


def choices(option: str, given: Choice, valid: Collection[str]) -> list[str]:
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
        for pair in ([("", "")] if name in ("naive", "ij") else pairs)
    ]
