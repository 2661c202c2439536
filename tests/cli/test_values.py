"""Lists as they are typed."""

import pytest

from pseudopost_py.cli.parser import parse


@pytest.mark.parametrize(
    "typed",
    [
        ["OMEGA(1,1)", "Sigma[1,2]", "mu"],
        ["OMEGA(1,1),Sigma[1,2],mu"],
        ["OMEGA(1,", "1)", "Sigma[1,", "2],", "mu"],
    ],
)
def test_commas_within_brackets_do_not_split_names(typed):
    assert parse(["adjust", "out", "--params", *typed]).params == ["OMEGA(1,1)", "Sigma[1,2]", "mu"]


def test_bounds_of_such_names():
    args = parse(["adjust", "out", "--bounds", "rho=(-1,1),OMEGA(1,1)=0:", "s[1,2]=:2"])
    assert args.bounds == [("rho", (-1, 1)), ("OMEGA(1,1)", (0, None)), ("s[1,2]", (None, 2))]
