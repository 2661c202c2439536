import numpy as np
import pytest

import pseudopost_py as pp


def pytest_collection_modifyitems(items):
    """A warning that a test does not expect is a false alarm."""
    for item in items:
        if item.path.parent.name == "modular":
            item.add_marker(pytest.mark.filterwarnings("error"), append=False)


@pytest.fixture(scope="session")
def hpv():
    return {"model": pp.bundled_path("hpv"), "data": pp.hpv_data()}


@pytest.fixture(scope="session")
def hpv_phi(hpv):
    infected, tested = hpv["data"]["nhpv"], hpv["data"]["Npart"]
    return {"phi": np.random.default_rng(3).beta(1 + infected, 1 + tested - infected, (4000, 13))}


@pytest.fixture(scope="session")
def hpv_cut(hpv, hpv_phi):
    return pp.cut_posterior(hpv_phi, **hpv)


@pytest.fixture(scope="session")
def hpv_propagation(hpv_cut):
    return hpv_cut.propagation(inner=200)
