import matplotlib
import numpy as np
import pytest

import pseudopost_py as pp

matplotlib.use("agg")


@pytest.fixture(scope="session")
def draws():
    """Exact draws of three means, fitted with sd 1 where the truth is 3, 1 and 0.8."""
    rng = np.random.default_rng(0)
    y = rng.normal(size=(200, 3)) * [3, 1, 0.8]
    y[16, 0] = 20
    y += [0.2, 1, -1] - y.mean(axis=0)
    mu = rng.normal(y.mean(axis=0), 200**-0.5, (2000, 3))
    return {"mu": mu, "log_lik": -0.5 * ((y - mu[:, None]) ** 2).sum(axis=2)}


@pytest.fixture(scope="session")
def result(draws):
    return pp.PseudoPosterior(draws).adjust()


@pytest.fixture(scope="session")
def flagged(draws):
    """Two kinds of interval, for the means and for a quantity that the data do not inform."""
    noise = np.random.default_rng(1).poisson(3, 2000).astype(float)
    with pytest.warns(pp.PseudopostWarning, match="noise"):
        post = pp.PseudoPosterior(draws | {"noise": noise})
        return post.adjust(["mu", "noise"], ci=["quantile", "wald"], ci_level=0.8)


@pytest.fixture(scope="session")
def awkward(result):
    """A result whose names mean something in every format."""
    names = ["<script>alert(1)</script>", r"$\nonsense{$ 50% & a_b", "=1+1", "[x](y)|*z*", "年齢"]
    return result.derive({name: lambda d: d["mu[2]"] for name in names})


@pytest.fixture(autouse=True)
def close_figures():
    yield
    from matplotlib import pyplot

    pyplot.close("all")
