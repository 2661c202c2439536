import pytest
from fits import fitted, glm_data, heteroskedastic

import pseudopost_py as pp


@pytest.fixture(scope="session")
def ptsd():
    return fitted("ising", pp.ising_data(pp.bundled_data("ptsd")))


@pytest.fixture(scope="session")
def regression():
    return fitted("glm", glm_data(*heteroskedastic(), extras=1))
