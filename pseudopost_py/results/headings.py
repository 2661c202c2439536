"""The heading, the rounding and the meaning of each column that the package's tables have."""

from collections.abc import Collection
from typing import NamedTuple


class Column(NamedTuple):
    """How people see a column.

    Attributes
    ----------
    heading
        Plain words.
    rounding
        A format such as `.2f`, `"p"` for a p-value, or the column whose value in the same row sets
        the decimals. Default: what suits the column's numbers.
    meaning
        A sentence for under the table, if the heading is not enough.
    """

    heading: str
    rounding: str = ""
    meaning: str = ""


_PARETO = "The Pareto k judges the importance weights; above about 0.7 they cannot be trusted."
_SLOPES = (
    "The slopes say how far the mean (in SDs) and the log SD move with the log of the power on the "
    "prior or the likelihood. Where the data alone decide, the likelihood's SD slope is -0.5 and "
    "the others are 0."
)
_ELPD = "ELPD is the expected log predictive density."
_OF_SE = Column("MC error", "se", "MC error is the Monte Carlo error of the SE.")

# These names mean the same in any table, a user's own included.
_ANYWHERE = {
    "param": Column("Quantity"),
    "method": Column("Method"),
    "model": Column("Model"),
    "est": Column("Estimate", "se"),
    "se": Column("SE", "se"),
    "lo": Column("Lower end", "se"),
    "hi": Column("Upper end", "se"),
    "naive_se": Column("Naive SE", "se", "Naive SE is the SE before adjustment."),
    "mcse": Column("MC error", "se"),
    "mcse_est": Column("MC error of estimate", "se", "MC stands for Monte Carlo."),
    "mcse_se": Column("MC error of SE", "se", "MC stands for Monte Carlo."),
    "flag": Column("Flag"),
    "df": Column("df", ".1f"),
    "mean": Column("Mean", "sd"),
    "sd": Column("SD", "sd"),
    "statistic": Column("Statistic", ".2f"),
    "p_value": Column("p", "p"),
    "p_adjusted": Column("Adjusted p", "p"),
    "pareto_k": Column("Pareto k", ".2f", _PARETO),
    "elpd": Column("ELPD", ".2f", _ELPD),
    "elpd_diff": Column(
        "Difference", ".2f", "The difference is from the highest ELPD, which is best."
    ),
    "se_diff": Column("SE of difference", ".2f"),
    "deff": Column("Design effect", ".2f", "The design effect is adjusted over naive variance."),
    "effective_units": Column(
        "Effective units", ".0f", "An SE rests in effect on so many independent units or clusters."
    ),
    "approximation_error": Column(
        "Approximation error",
        "se",
        "The approximation error is about how far a parametric prior may have moved the estimate.",
    ),
}

# These hold only beside one of the columns in the key, which tell what kind of table it is.
_BESIDE = {
    ("naive_se",): {"mcse": _OF_SE},
    ("mcse_est",): {"ess": Column("ESS", ".0f", "ESS is the effective sample size.")},
    ("in_se",): {
        "unit": Column("Unit"),
        "group": Column("Group"),
        "influence": Column("Influence"),
        "in_se": Column("Influence in SEs", ".2f"),
    },
    ("p_adjusted", "p_value"): {"null": Column("Null value", "g"), "reject": Column("Rejected")},
    ("elpd", "elpd_diff"): {
        "se": Column("SE", ".2f"),
        "p_eff": Column("Effective parameters", ".1f"),
        "high_k": Column("Count of high k"),
        "converged": Column("Converged"),
        "seen": Column("Rows seen"),
        "refit": Column("Refitted"),
    },
    ("cut_est", "full_est", "mcse_shift"): {
        "cut_est": Column("Cut estimate", "cut_se"),
        "cut_se": Column("Cut SE", "cut_se"),
        "full_est": Column("Full estimate", "cut_se"),
        "full_se": Column("Full SE", "cut_se"),
        "shift": Column(
            "Shift", ".2f", "Shift is the full posterior's estimate less the cut's, in cut SEs."
        ),
        "mcse_shift": Column("MC error", ".2f", "MC error is the Monte Carlo error of the shift."),
    },
    ("mcse_within", "mcse_between"): {
        "within": Column("Within", "", "Within is the variance at fixed shared variables."),
        "between": Column("Between", "", "Between is the variance that they pass on."),
        "total": Column("Total"),
        "share": Column("Share", ".1%", "Share is between over total."),
        "mcse_within": Column("MC error, within", "", "MC stands for Monte Carlo."),
        "mcse_between": Column("MC error, between", "", "MC stands for Monte Carlo."),
    },
    ("mcse_skew",): {
        "draw": Column("Draw"),
        "var": Column("Variance"),
        "skew": Column("Skewness", ".2f"),
        "mcse_mean": Column("MC error of mean"),
        "mcse_var": Column("MC error of variance"),
        "mcse_skew": Column("MC error of skewness", ".2f"),
    },
    ("likelihood_mean", "likelihood_sd", "prior_k"): {
        "prior_mean": Column("Prior: mean", ".3f", _SLOPES),
        "prior_sd": Column("Prior: SD", ".3f", _SLOPES),
        "likelihood_mean": Column("Likelihood: mean", ".3f", _SLOPES),
        "likelihood_sd": Column("Likelihood: SD", ".3f", _SLOPES),
        "mcse": Column(
            "MC error", ".3f", "MC error is the Monte Carlo error of the prior's slopes."
        ),
        "prior_k": Column("Prior k", ".2f", _PARETO),
        "likelihood_k": Column("Likelihood k", ".2f", _PARETO),
        "diagnosis": Column("Diagnosis"),
    },
    ("kurtosis",): {
        "skewness": Column("Skewness", ".2f"),
        "kurtosis": Column("Kurtosis", ".2f"),
        "distance": Column("Distance", ".3f"),
    },
    ("between_sd",): {
        "q": Column("Q", ".2f", "Cochran's Q tests whether the shards agree."),
        "i2": Column("I²", ".0%", "I² is the share of their variation that is beyond chance."),
        "between_sd": Column("SD between shards"),
    },
    ("param", "elpd"): {"gamma": Column("γ", "g")},
    ("shard",): {"shard": Column("Shard")},
    ("iteration",): {
        n: Column(n.title()) for n in ("iteration", "draws", "change", "damping", "error")
    },
    ("statement",): {
        n: Column(n.title()) for n in ("line", "statement", "role", "observed", "terms", "file")
    },
    ("status",): {n: Column(n.title()) for n in ("name", "status", "message")},
}


def columns_for(names: Collection[object]) -> dict[str, Column]:
    """Return the known columns, as they are meant in a table that has the columns `names`."""
    known = dict(_ANYWHERE)
    for signs, columns in _BESIDE.items():
        if any(sign in names for sign in signs):
            known |= columns
    return known
