"""Methods' labels and flags, in words for a reader who did not run it."""

from collections.abc import Iterable
from typing import NamedTuple

from pseudopost_py.errors import in_words

_ESTIMATORS = {
    "naive": "naive posterior",
    "ij": "infinitesimal jackknife",
    "sandwich": "sandwich",
    "ofs": "open-faced sandwich",
    "magnitude": "magnitude adjustment",
}
_BREADS = {
    "mcmc": "posterior covariance",
    "mle": "Hessian at the MLE",
    "map": "Hessian at the mode",
    "mean": "Hessian at the mean",
}
_MEATS = {"score": "scores at one point", "scoreavg": "averaged scores"}
_INTERVALS = {"quant": "quantile intervals", "wald": "Wald intervals"}

POSTERIOR_METHODS = {
    "psis": "reweighting the draws",
    "importance": "importance sampling",
    "refit": "refitting",
    "smc": "sequential Monte Carlo",
    "normal": "approximating the earlier one",
    "laplace": "Laplace's approximation",
    "mcmc": "MCMC",
    "ep": "expectation propagation",
    "consensus": "consensus Monte Carlo",
    "meta": "random-effects meta-analysis",
}
"""By `Posterior.method`, as in "Updated posterior by refitting"."""

_KEPT = "The adjustment does not hold, so the row keeps at least its posterior spread."
# By the words that a flag starts with.
_FLAGS = {
    "informed by few units": (
        "One or two units or clusters cannot show a variance, so the SE was widened at least as "
        "much as the other parameters' SEs."
    ),
    "log_lik is conditional": f"SEs computed from it would be far too small. {_KEPT}",
    "log_lik may not be": f"The saved log-likelihood does not match the draws. {_KEPT}",
    "near its bound": f"A posterior piled against a bound hardly moves with the data. {_KEPT}",
    "marginal likelihood too rough": f"The random effects were poorly integrated out. {_KEPT}",
    "random or discrete": f"It is not a smooth function of the parameters. {_KEPT}",
    "random effect": f"Its uncertainty comes from within its own group. {_KEPT}",
    "decided mostly by the prior": f"The data say little about it. {_KEPT}",
    "not determined by": f"The log-likelihood does not account for its draws. {_KEPT}",
    "heavy tails": (
        "A few draws decide its mean and SE, as for a ratio whose denominator may be zero. The "
        "interval was widened at least as much as the parameters' intervals."
    ),
    "variance estimate not": f"The units' contributions cancel under this design. {_KEPT}",
    "null is on or past": "A two-sided test does not apply there.",
}


class _Method(NamedTuple):
    estimator: str
    bread: str
    meat: str
    interval: str


def is_naive(label: object) -> bool:
    """Whether a method's label is that of the posterior as it was sampled."""
    return str(label).partition(".")[0] == "naive"


def is_method(label: object) -> bool:
    """Whether `label` is one of an adjustment's, and not a user's own."""
    return _method(label) is not None


def method_names(labels: Iterable[object]) -> dict[str, str]:
    """Return a short name for each method, with only what tells it from the others.

    A label that is not an adjustment's stays as it is.
    """
    methods = {str(label): _method(label) for label in labels}
    names = {label: label for label in methods}
    for label, method in methods.items():
        if method:
            alike = [m for m in methods.values() if m and m.estimator == method.estimator]
            varying = [own for own, *all_ in zip(method, *alike, strict=True) if len(set(all_)) > 1]
            names[label] = _with(method.estimator.capitalize(), varying)
    return names


def methods_in_words(labels: Iterable[object], with_intervals: bool) -> str:
    """Return the sentence that says which methods made a table."""
    methods = {str(label): _method(label) for label in labels}
    kinds = [m.interval for m in methods.values() if m and m.interval]
    said = dict.fromkeys(
        _with(m.estimator, [m.bread, m.meat]) if m else label for label, m in methods.items()
    )
    is_known = with_intervals and len(kinds) == len(methods)
    ending = f", with {in_words(kinds)}" if is_known else ""
    return f"Method{'s' * (len(said) > 1)}: {in_words(said)}{ending}."


def flag_in_words(flag: str) -> str:
    """Return a flag with what it means for its row."""
    meaning = next((text for start, text in _FLAGS.items() if flag.startswith(start)), "")
    return f"Flagged: {flag.rstrip('.')}. {meaning}".rstrip()


def _method(label: object) -> _Method | None:
    match str(label).split("."):
        case ["naive"]:  # as the plots call the draws before adjustment
            return _Method(_ESTIMATORS["naive"], "", "", "")
        case [name, ci] if name in _ESTIMATORS and ci in _INTERVALS:
            return _Method(_ESTIMATORS[name], "", "", _INTERVALS[ci])
        case [name, bread, meat, ci] if name in _ESTIMATORS and ci in _INTERVALS:
            parts = _BREADS.get(bread, bread), _MEATS.get(meat, meat)
            return _Method(_ESTIMATORS[name], *parts, _INTERVALS[ci])
    return None


def _with(name: str, details: Iterable[str]) -> str:
    text = ", ".join(filter(None, details))
    return f"{name} ({text})" if text else name
