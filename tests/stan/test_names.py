from itertools import product

import numpy as np
import pytest
from cmdstanpy.utils.stancsv import munge_varname
from hypothesis import given, settings
from hypothesis import strategies as st

from pseudopost_py.errors import InputError
from pseudopost_py.stan.names import Names, bracketed, variable_of

quick = settings(derandomize=True, database=None, deadline=None, max_examples=50)
identifiers = st.sampled_from(["a", "a1", "a_1", "ab", "real_", "log_lik"])
shapes = st.lists(st.integers(1, 11), max_size=2).map(tuple)
# What follows an element's indices: nothing, complex parts, or a tuple's slots.
endings = st.sampled_from(
    [[""], [".real", ".imag"], [":1", ":2.1", ":2.2"], [":1:1", ":1:2", ":2"]]
)


def header(name, shape, ending):
    indices = product(*(range(1, size + 1) for size in reversed(shape)))
    return [".".join([name, *map(str, index[::-1])]) + end for index in indices for end in ending]


@quick
@given(st.dictionaries(identifiers, st.tuples(shapes, endings), min_size=1, max_size=4))
def test_declarations_are_recovered_from_a_header(declared):
    columns = [(name, c) for name, kind in declared.items() for c in header(name, *kind)]
    names = Names(bracketed(column) for _, column in columns)
    assert list(names) == [munge_varname(column) for _, column in columns]
    assert list(map(variable_of, names)) == [name for name, _ in columns]
    assert np.array_equal(names.select(list(names)), np.arange(len(names)))
    for name, (shape, _) in declared.items():
        assert names.shape(name) == shape
        assert list(names.select(name)) == [
            at for at, (own, _) in enumerate(columns) if own == name
        ]


def test_selection_keeps_the_order_asked_and_takes_each_once():
    names = Names(["a", "ab[1]", "ab[2]", "S[1,1]", "S[2,1]", "t.1", "t.2[1]", "t.2[2]"])
    assert list(names.select(["S[2, 1]", "t.2", "ab[2]", "ab", "a"])) == [4, 6, 7, 2, 1, 0]
    with pytest.raises(InputError, match="Choose from: a, ab, S, t"):
        names.select("b")
    with pytest.raises(InputError, match=r"runs from ab\[1\] to ab\[2\]"):
        names.select("ab[0]")


def test_labels_are_counted_and_not_taken_for_indices():
    sites = [f"r_site[{site},{term}]" for term in ("Intercept", "x") for site in (7, 9, 101)]
    names = Names(["b_x", "b_x.sq", *sites, "zero[0]", "zero[1]"])
    assert list(names.variables) == ["b_x", "b_x.sq", "r_site", "zero"]
    assert [names.shape(name) for name in names.variables] == [(), (), (3, 2), (2,)]
    assert list(names.select(["b_x", "r_site[9, x]"])) == [0, 6]


def test_a_decimal_in_a_brms_name_makes_no_element():
    names = Names(["b_dose0.25", "b_dose0.5", "b_dose0", "pair.1", "pair.2"])
    assert list(names.variables) == ["b_dose0.25", "b_dose0.5", "b_dose0", "pair"]
    assert list(names.select("b_dose0")) == [2]
    assert list(names.select("b_*")) == [0, 1, 2]
