"""What is likelihood and what is prior, what is refused as unclear, and how that is explained."""

import numpy as np
import pytest
from fits import PROGRAMS as SHARED
from model.forms import DATA, PROGRAMS, N

import pseudopost_py as pp
from pseudopost_py.language.reading import read
from pseudopost_py.model.roles import Role, Roles
from pseudopost_py.stan.source import Source

DECLARED = """
functions {
  real loss_lpdf(vector theta, vector y) { return -dot_self(y - theta[1]); }
}
data {
  int N, J, K, E; vector[N] y, x; vector[E] other; vector[K] scales; array[N] int g;
  array[E] int one, two; real m0, lb;
}
parameters { real mu; real<lower=0> sigma, tau; vector[J] a; vector[K] beta; %s }
model { %s; %s; }
"""
FITTED, BY_HAND = "y ~ normal(mu + a[g], sigma)", "target += -dot_self(y - mu - a[g]) / sigma"
L, P, D = Role.LIKELIHOOD, Role.PRIOR, Role.DOUBT


def roles(first, second, observed=None, more=""):
    """The roles of the second statement's sites, from the text alone."""
    reading = read(Source("program", DECLARED % (more, first, second)), observed)
    sites = reading.fine.sites
    found = Roles(reading, sites, sites, reading.observed.names).of
    return [found[site] for site in sites if reading.text(site.statement) not in f"{first};"]


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("target += -0.5 * dot_self(a)", [P]),
        ("for (j in 1 : J) [a[j], mu]' ~ multi_normal([0, 0]', diag_matrix([tau, tau]'))", [P]),
        ("mu ~ normal(mean(y), 2 * sd(y))", [P]),
        ("beta / sd(y) ~ std_normal()", [P]),
        ("(mu - m0) / 2 ~ std_normal()", [P]),
        ("sum(a) ~ normal(0, 0.001 * J)", [P]),
        ("0 ~ normal(sum(a), 0.01)", [P]),
        ("target += log(sigma)", [P]),
        ("target += -0.5 * dot_self(a[one] - a[two])", [P]),
        ("target += -0.5 * dot_self(beta ./ scales)", [P]),
        ("target += -0.5 * dot_self(a / tau) - J * log(tau)", [P, P]),
        ("a ~ normal(mu, tau); target += -J * normal_lccdf(lb | mu, tau)", [P, P]),
        ("target += normal_lpdf(tau | mu, 1) - normal_lccdf(lb | mu, 1)", [P, P]),
        ("target += -N * normal_lccdf(lb | mu, sigma)", [L]),
        ("target += -sum(log(y))", [L]),
        ("log(other) ~ normal(mu, 1)", [L]),
        ("1 ~ bernoulli_logit(mu)", [L]),
        ("real r = a[1] / tau; target += -r ^ 2; r = y[1] - mu; target += -r ^ 2", [P, L]),
        ("target += -dot_self(other - mu)", [D]),
        ("other - mu ~ std_normal()", [D]),
        ("mu ~ normal(other, 1)", [D]),
        ("for (e in 1 : E) beta[1] ~ normal(other[e], 1)", [D]),
        ("mu ~ normal(scales[1], scales[2])", [P]),
        ("for (k in 1 : K) beta[k] ~ normal(0, scales[k])", [P]),
        ("target += -N * m0 * abs(mu)", [D]),
        ("target += -N * square(mu)", [D]),
        ("segment(y, 1, g[1]) ~ normal(mu, 1); target += -g[1] * abs(tau)", [L, D]),
        ("target += -square(mu / sd(y))", [D]),
        ("target += log_mix(0.5, normal_lpdf(y[1] | mu, 1), normal_lpdf(mu | 0, 1))", [D]),
    ],
)
def test_roles_beside_a_density(statement, expected):
    assert roles(FITTED, statement) == expected


@pytest.mark.parametrize(
    ("statement", "more", "expected"),
    [
        ("target += -N * log(sigma)", "", [L]),
        ("target += -dot_self(each); target += -N * log(sigma)", "vector[N] each;", [P, L]),
        ("target += -dot_self(each / sigma); target += -N * log(sigma)", "vector[N] each;", [P, D]),
        ("target += -sum(exp(mu * x))", "", [D]),
        ("target += -N * m0 * abs(mu)", "", [D]),
        ("target += -dot_self(y - mu) - N * m0 * abs(mu)", "", [L, D]),
        ("target += -dot_self(each) / tau - N * log(tau)", "vector[N] each;", [P, P]),
        ("target += -dot_self(y - mu) - dot_self(beta) - N * log(sigma)", "", [L, P, L]),
    ],
)
def test_roles_beside_a_bare_loss(statement, more, expected):
    assert roles(BY_HAND, statement, ("y",), more) == expected


@pytest.mark.parametrize(("observed", "expected"), [(("y",), P), (("other", "y"), L)])
def test_observed_settles_a_doubt_either_way(observed, expected):
    assert roles(FITTED, "target += -dot_self(other - mu)", observed) == [expected]


@pytest.mark.parametrize(
    ("statement", "other"), [("mu ~ normal(other, 1)", "other"), ("target += -N * abs(mu)", "N")]
)
def test_observed_settles_what_comes_once_a_row(statement, other):
    assert roles(FITTED, statement, ("y",)) == [P]
    assert roles(FITTED, statement, (other, "y")) == [L]


def test_a_penalty_from_the_outcomes_tuple_is_in_doubt():
    code = """data { int N; tuple(vector[N], real) d; } parameters { real mu; }
    model { d.1 ~ normal(mu, 1); target += -d.2 * abs(mu); }"""
    reading = read(Source("program", code), None)
    sites = reading.fine.sites
    assert list(Roles(reading, sites, sites, reading.observed.names).of.values()) == [L, D]


def test_a_likelihood_written_as_a_density_of_the_parameters():
    assert roles("mu ~ std_normal()", "beta ~ loss(y)", ("y",)) == [L]


def test_the_explanation_has_a_row_for_each_statement_and_role():
    file = PROGRAMS / "densities.stan"
    table = pp.explain_model(file, DATA | {"form": 4})
    assert list(table.columns) == ["line", "statement", "role", "observed", "terms"]
    assert table[["role", "observed", "terms"]].to_numpy().tolist() == [
        ["prior", "", 1],
        ["prior", "", 2],
        ["prior", "", 2],
        ["likelihood", "y", N],
    ]
    lines = file.read_text().split("\n")
    assert list(table.statement) == [lines[number - 1].strip() for number in table.line]
    assert table.attrs["units"] == N and f"in {N} units: the rows of y" in table.attrs["notes"][0]


def test_a_program_without_units_is_still_explained():
    table = pp.explain_model(PROGRAMS / "densities.stan", DATA | {"form": 21})
    assert table.terms.iloc[-1] == 1 and table.attrs["units"] is None
    assert "one term of all the rows" in table.attrs["notes"][1]


@pytest.mark.parametrize(
    ("program", "options", "message"),
    [
        ("densities", {}, "no likelihood"),
        ("densities", {"observed": "yy"}, "has form, n.*'yy' is not one"),
        ("densities", {"observed": []}, "must name the outcomes"),
        ("densities", {"name_lli": "ll"}, "no `ll`"),
    ],
)
def test_what_cannot_be_explained(program, options, message):
    with pytest.raises(pp.InputError, match=message):
        pp.explain_model(PROGRAMS / f"{program}.stan", DATA | {"form": len(options)}, **options)


def test_observed_may_not_name_data_that_only_a_prior_uses():
    file = pp.bundled_path("biased_normal")
    data = {"n1": 2, "n2": 3, "z": [0, 1], "w": [1, 2, 4], "nu2": 1}
    data |= {"sigma_z": 1, "sigma_w": 2, "sigma_phi": 3, "sigma_eta": 4}
    refusal = r"`observed` names sigma_eta, but `eta ~ normal\(0, sigma_eta\);`.* a prior"
    with pytest.raises(pp.InputError, match=refusal):
        pp.explain_model(file, data, observed=["z", "w", "sigma_eta"])
    table = pp.explain_model(file, data, observed=["z", "w", "sigma_w"])
    assert table.role.tolist() == ["prior", "likelihood", "prior", "likelihood"]


def test_bare_losses_need_their_outcomes_named():
    data = {"n": 3, "k": 1, "X": np.ones((3, 1)), "y": [1, 2, 4], "w": np.ones(3), "family": 0}
    data |= {"prior_mean": [0], "prior_sd": [1], "rate": 1, "rates": [1, 1]}
    data |= {"flat": 0, "forget_weights": 0}
    assert pp.explain_model(SHARED / "plain.stan", data).role.tolist() == ["likelihood", "prior"]
    with pytest.raises(pp.InputError, match=r"plain.stan, line 19\).*`observed=`, from: X, .*y"):
        pp.explain_model(SHARED / "plain.stan", data, name_lli=None)
