"""Each way of writing a likelihood gives the units that it has on paper."""

import numpy as np
import pytest
from model.forms import (
    DATA,
    LENGTHS,
    POINT,
    PROGRAMS,
    STARTS,
    M,
    N,
    a,
    b,
    by_group,
    count,
    hit,
    mu,
    opened,
    order,
    sigma,
    w,
    y,
    z,
)
from numpy.testing import assert_allclose
from scipy import special, stats
from scipy.stats import norm, poisson

import pseudopost_py as pp
from pseudopost_py.adjust.designs import kernel_for
from pseudopost_py.stan.program import Program
from pseudopost_py.stan.target import Target, Term

NORMAL = norm.logpdf(y, mu, sigma)
GROUPS = [slice(start, start + length) for start, length in zip(STARTS, LENGTHS, strict=True)]
PAIRS = norm.logpdf(np.subtract.outer(y, y), np.subtract.outer(mu, mu), sigma)
DENSITIES = {
    "vectorised": (1, NORMAL),
    "weighted, in a loop out of order": (2, w * NORMAL),
    "a reordered copy": (3, NORMAL),
    "a factor, and priors in the same statement": (4, NORMAL / 4),
    "reduce_sum": (5, NORMAL),
    "the user's own density": (6, NORMAL),
    "an _lp function, twice": (7, norm.logpdf(y, mu, np.where(np.arange(N) < 3, 2, 1) * sigma)),
    "an accumulator that holds a prior too": (8, NORMAL / 2),
    "a vector of terms": (9, w * NORMAL),
    "truncation, and outcomes of equal length": (
        10,
        NORMAL
        - norm.logsf(-3, mu, sigma)
        + poisson.logpmf(count, sigma)
        - np.log(poisson.cdf(30, sigma) - poisson.cdf(0, sigma)),
    ),
    "a mixture": (11, np.log(0.3 * np.exp(NORMAL) + 0.7 * norm.pdf(y, 0, 3))),
    "a GLM, and a second sample": (
        12,
        np.r_[norm.logpdf(z, a, sigma), special.log_expit((2 * hit - 1) * mu)],
    ),
    "branches on the outcome": (
        13,
        np.where(
            count == 1, special.log_expit(a), special.log_expit(-a) + poisson.logpmf(count, sigma)
        ),
    ),
    "a joint density for each group": (
        14,
        [
            stats.multivariate_normal(mu[g], 1 + sigma**2 * np.eye(len(y[g]))).logpdf(y[g])
            for g in GROUPS
        ],
    ),
    "residuals of a time series": (15, norm.logpdf(y[1:] - b * y[:-1], a, sigma)),
    "a standardised outcome": (16, norm.logpdf((y - y.mean()) / y.std(ddof=1), mu, sigma)),
    "a branch on a parameter": (17, norm.logpdf(y, mu, np.where(y < mu, 1, 2) * sigma)),
    "a count of censored values": (18, np.r_[NORMAL, [norm.logsf(3, a, sigma)] * M]),
    "truncation by hand": (19, NORMAL - norm.logsf(-3, mu, sigma)),
    "a loop over values": (20, norm.logpdf(y, a, sigma)),
    "pairs within groups": (23, [np.tril(PAIRS[g, g], -1).sum() for g in GROUPS]),
}
SQUARES, ETA = -0.5 * ((y - mu) / sigma) ** 2 - np.log(sigma), a + b * y[:-1]
LOSSES = {
    "dot_self": (1, SQUARES),
    "the normaliser in its own statement": (2, SQUARES),
    "dot_product and sum": (3, y * mu - np.exp(mu)),
    "a normaliser that sees only the row before": (4, y[1:] * ETA - np.logaddexp(0, ETA)),
    "a function that reorders": (5, -(y - mu) * (0.25 - (y < mu))),
    "terms that only some draws have": (6, -w * np.maximum(np.abs(y - mu) - sigma, 0)),
    "a conditional logit": (7, by_group(y * mu) - np.log(by_group(np.exp(mu)))),
    "a sufficient statistic in the model block": (8, y * a - np.exp(a)),
}
SEEN = np.sort(order[:7])
FILLED = np.r_[y[0], a, y[2:4], b, y[5:]]
IDIOMS = {
    "counts of rows times their density": (
        1,
        np.where(
            count == 1, special.log_expit(a), special.log_expit(-a) + poisson.logpmf(count, sigma)
        ),
    ),
    "some rows, truncated by hand": (2, (NORMAL - norm.logsf(-3, mu, sigma))[SEEN]),
    "the other rows censored": (3, np.r_[NORMAL[SEEN], norm.logsf(3, mu, sigma)[order[7:]]]),
    "map_rect": (4, norm.logpdf(y, a, sigma)),
    "ragged arrays": (5, norm.logpdf(y, a + b * np.repeat([1, 2, 3], LENGTHS), sigma)),
    "a function that gives a vector of terms": (6, w * NORMAL),
    "a while loop, and a conditional": (7, np.where(count == 1, NORMAL, norm.logsf(y, mu, sigma))),
    "missing values filled in": (8, norm.logpdf(FILLED, mu, sigma)),
}
CASES = [("densities", None, *case) for case in DENSITIES.values()]
CASES += [("losses", "y", *case) for case in LOSSES.values()]
CASES += [("idioms", None, *case) for case in IDIOMS.values()]


@pytest.mark.parametrize(
    ("program", "observed", "form", "expected"), CASES, ids=[*DENSITIES, *LOSSES, *IDIOMS]
)
def test_units_are_those_on_paper(program, observed, form, expected):
    with opened(program, form, observed=observed) as model:
        assert_allclose(model.pointwise.at(POINT)[0], expected, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("form", [*range(1, 24)])
def test_weighted_terms_add_up_to_the_original_density_and_gradient(form):
    """Unequal weights force every statement to be split; two sets of them add up to one."""
    original = Program(PROGRAMS / "densities.stan", DATA | {"form": form})
    with original, opened("densities", form) as model:
        weights = np.random.default_rng(form).uniform(0.1, 0.9, len(model.rewrite.sites))
        parts = Target(
            [model.term(weights, jacobian=True), model.term(1 - weights)], constants=True
        )
        found = parts.gradient(model.points)
        expected = Target([Term(original)], constants=True).gradient(model.points)
    assert_allclose(np.column_stack(found), np.column_stack(expected), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    ("program", "observed", "form", "reason"),
    [
        ("densities", None, 21, r"multi_normal.*line \d+\) is one term of all the rows of y"),
        ("densities", None, 22, "ties all the rows together"),
        ("idioms", None, 9, "hmm_marginal.* is one term of all the rows of y"),
        ("idioms", None, 10, "belongs to no one row"),
        ("idioms", None, 11, "uses x, which has the rows of y.*not separate samples"),
        ("idioms", None, 12, "uses z, which has the rows of z.*not separate samples"),
        ("losses", "y", 9, r"total \* a.* all the rows of y"),
    ],
)
def test_a_likelihood_without_units_says_why(program, observed, form, reason):
    with (
        opened(program, form, observed=observed) as model,
        pytest.raises(pp.InputError, match=reason),
    ):
        model.pointwise.at(POINT)


def test_a_term_that_could_be_either_is_refused_until_it_is_named():
    unclear = pytest.raises(pp.InputError, match=r"-sum\(exp\(mu\)\).*observed=\['y', 'x'\]")
    with opened("losses", 10, observed="y") as model, unclear:
        model.checked()
    with opened("losses", 10, observed=["x", "y"]) as model:
        assert_allclose(model.pointwise.at(POINT)[0], y * mu - np.exp(mu))


def test_a_density_written_the_other_way_round_is_refused_until_its_outcome_is_named():
    with opened("idioms", 13) as model, pytest.raises(pp.InputError, match="likelihood or prior"):
        model.checked()
    with opened("idioms", 13, observed="y") as model:
        likelihood = Target([model.term(model.likelihood)], constants=True)
        assert_allclose(likelihood.log_density(POINT), NORMAL.sum())
        with pytest.raises(pp.InputError, match="all the data in one term"):
            model.pointwise.at(POINT)


def test_ids_are_refused_where_the_units_are_out_of_row_order():
    with (
        opened("idioms", 3) as model,
        pytest.raises(pp.InputError, match="not the order of the data"),
    ):
        kernel_for(pp.Cluster(np.arange(N) // 2), (N,), "log-likelihood", model.pointwise)


def table_case(n, p):
    rng = np.random.default_rng(n)
    data = {"n": n, "p": p, "y": rng.normal(size=(n, p)), "answer": rng.integers(1, 4, (n, p))}
    means = np.linspace(-1, 1, p)
    return data, means, np.r_[means, -0.5, 0][None], norm.logpdf(data["y"], means)


@pytest.mark.parametrize(
    ("form", "n", "p", "axis"),
    [(1, 6, 3, 1), (2, 6, 3, 1), (3, 6, 3, 1), (3, 3, 6, 1), (4, 6, 3, 0), (4, 3, 6, 0)],
)
def test_a_table_has_its_units_along_the_long_or_the_multivariate_axis(form, n, p, axis):
    data, _, point, cells = table_case(n, p)
    with opened("tables", form, data) as model:
        assert_allclose(model.pointwise.at(point)[0], cells.sum(axis=axis))


@pytest.mark.parametrize(("n", "p"), [(3, 6), (4, 4)])
def test_a_wide_or_square_table_keeps_its_cells(n, p):
    data, _, point, cells = table_case(n, p)
    with opened("tables", 1, data) as model:
        assert model.pointwise.shape == (n, p)
        assert_allclose(model.pointwise.at(point)[0], cells.ravel(order="F"))


def test_ordinal_and_categorical_glms():
    data, means, point, _ = table_case(6, 3)
    eta, answer, cuts = data["y"] @ means, data["answer"], np.array([-np.inf, -0.5, 0.5, np.inf])
    ordinal = special.expit(cuts[answer] - eta[:, None]) - special.expit(
        cuts[answer - 1] - eta[:, None]
    )
    categorical = special.log_softmax(np.outer(eta, [0, 1, 2]) + np.r_[0, -0.5, 0.5], axis=1)
    for form, expected in (
        (5, np.log(ordinal).sum(axis=1)),
        (6, categorical[range(6), answer[:, 0] - 1]),
    ):
        with opened("tables", form, data) as model:
            assert_allclose(model.pointwise.at(point)[0], expected)
