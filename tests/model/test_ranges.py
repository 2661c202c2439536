"""Bounds and dependence come from the text of a program."""

import numpy as np
import pytest
from fits import model

from pseudopost_py.language.ranges import Ranges
from pseudopost_py.language.reading import read
from pseudopost_py.model.bounds import bounds_of
from pseudopost_py.model.compiling import load_program
from pseudopost_py.stan.source import Source

INF = np.inf


def variable(declaration):
    code = f"""data {{ real top; }} transformed data {{ real fixed = normal_rng(0, 1); }}
    parameters {{ real a; real<lower=0> s; real<lower=0, upper=top> p; cholesky_factor_corr[2] L; }}
    generated quantities {{ {declaration}; }}"""
    return read(Source("program", code), None).variables["x"]


@pytest.mark.parametrize(
    ("declaration", "expected"),
    [
        ("real x = exp(a)", (0, INF)),
        ("real x = 1 - inv_logit(a)", (0, 1)),
        ("real x = -2 * p + 1", (-5, 1)),
        ("real x = s ^ 2 / (s ^ 2 + 1)", (0, INF)),
        ("real x = a * s", (-INF, INF)),
        ("real x = log(s)", (-INF, INF)),
        ("real<upper=top> x = a", (-INF, 3)),
        ("real x = s; x -= 1", (-INF, INF)),
        ("vector[2] x; x[1] = s; x[2] = -1", (-1, INF)),
        ("matrix[2, 2] x = multiply_lower_tri_self_transpose(L)", (-1, 1)),
    ],
)
def test_ranges(declaration, expected):
    assert Ranges({"top": 3}).of(variable(declaration)) == expected


@pytest.mark.parametrize(
    ("declaration", "random"),
    [
        ("real x = a + fixed", False),
        ("real x = normal_rng(a, 1)", True),
        ("real x = 0; if (bernoulli_rng(1e-9)) x = a", True),
    ],
)
def test_randomness(declaration, random):
    assert variable(declaration).flow.random == random


@pytest.mark.parametrize(
    ("varying", "floor"), [((), 0.25), (["y"], 0.25), (["floor_at"], -INF)], ids=str
)
def test_bounds_of_constrained_parameters_hold_for_all_values_of_varying_data(varying, floor):
    data = {"n": 1, "spheres": 0, "floor_at": 0.25, "sd": 1, "y": np.zeros((1, 24))}
    with load_program(model("constrained"), data) as program:
        program = program.with_data({}, varying)
        found = dict(zip(program.names, bounds_of(program, program.names).T.tolist(), strict=True))
    expected = {
        "low": [floor, INF],
        "between": [floor, INF],
        "share[2]": [0, 1],
        "L[2,1]": [-1, 1],
        "L[2,2]": [0, 1],
        "Sigma[2,2]": [0, INF],
        "Sigma[1,2]": [-INF, INF],
        "Omega[1,2]": [-1, 1],
    }
    assert {name: found[name] for name in expected} == expected
