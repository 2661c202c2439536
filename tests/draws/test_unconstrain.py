"""Rounded draws at the edges of their constraints."""

import numpy as np
import pytest
from fits import model
from numpy.testing import assert_allclose

import pseudopost_py as pp
from pseudopost_py.draws.unconstrain import unconstrain_rounded
from pseudopost_py.model.identity import rounded_again
from pseudopost_py.stan.program import Program

DATA = {"n": 1, "spheres": 0, "floor_at": 0.123456789, "sd": 1, "y": np.zeros((1, 24))}


@pytest.fixture
def program():
    with Program(model("constrained"), DATA) as opened:
        yield opened


def six_figures(values):
    return np.vectorize(lambda value: float(f"{value:.6g}"))(values)


@pytest.mark.parametrize(
    ("name", "element", "far"),
    [("low", 0, -20), ("between", 0, -20), ("between", 0, 20), ("cuts", 1, -20), ("share", 0, 20)],
)
def test_values_rounded_onto_or_past_an_edge_are_recovered(program, name, element, far):
    u = np.random.default_rng(0).normal(0, 0.5, (200, program.size))
    u[::2, program.layout.unconstrained.variables[name][element]] = far
    rounded = six_figures(program.constrain(u))
    for recovered in unconstrain_rounded(program, rounded), rounded_again(program, rounded):
        assert_allclose(program.constrain(recovered), rounded, rtol=3e-5, atol=3e-5)


def test_more_than_rounding_is_not_repaired(program):
    values = program.constrain(np.random.default_rng(0).normal(size=(5, program.size)))
    values[3, program.names.position["share[1]"]] += 0.001
    with pytest.raises(pp.InputError, match=r"Draw 4 .*simplex"):
        unconstrain_rounded(program, values)
