import numpy as np
import pandas as pd
import pytest
from scipy import stats
from updating.cases import groups_data, model, regression_data

import pseudopost_py as pp


def log_evidence(data, n):
    design = np.column_stack([np.ones(n), data["x"][:n]])
    return stats.multivariate_normal(cov=np.eye(n) + design @ design.T / 4).logpdf(data["y"][:n])


@pytest.mark.parametrize(
    ("ahead", "exact", "start"), [(1, False, 3), (4, False, 3), (2, True, 112)]
)
def test_forecasts_equal_the_closed_form(ahead, exact, start):
    data = regression_data(120, 0)
    data["y"][60:] += 2  # A break, which the weights cannot follow.
    result = pp.leave_future_out(
        model=model("regression"), data=data, size="N", start=start, ahead=ahead, exact=exact
    )
    seen = np.arange(start, 121 - ahead)
    expected = np.array([log_evidence(data, n + ahead) - log_evidence(data, n) for n in seen])
    table = result.pointwise
    np.testing.assert_array_equal(table.seen, seen)
    assert abs(result.elpd - expected.sum()) < 4.5 * result.mcse
    assert result.mcse < 0.3 * ahead
    assert np.corrcoef(table.elpd, expected)[0, 1] > 0.999
    assert result.refits == len(seen) - 1 if exact else 0 < result.refits < 10
    assert (table.pareto_k[~table.refit].iloc[1:] < 0.7).all()


def test_forecasts_from_the_model_block_are_those_of_its_log_lik():
    y = np.random.default_rng(0).normal(size=60)
    data = {"N": 60, "P": 2, "y": y, "prior_location": 0, "prior_scale": 2}
    options = {"model": model("autoregression"), "data": data, "size": "N", "start": 30, "ahead": 2}
    derived, declared = (
        pp.leave_future_out(name_lli=None, **options),
        pp.leave_future_out(**options),
    )
    pd.testing.assert_frame_equal(derived.pointwise, declared.pointwise)
    assert "60 units: the rows of y" in derived.notes[-1]


def test_lake_huron(reference_data):
    level = pd.read_csv(reference_data / "lake_huron" / "data.csv").level.to_numpy()
    data = {"N": 98, "P": 4, "y": level, "prior_location": 579, "prior_scale": 2.5}
    options = {"model": model("autoregression"), "data": data, "size": "N", "start": 20}
    approximate = pp.leave_future_out(**options)
    exact = pp.leave_future_out(exact=True, draws=2000, **options)
    assert abs(approximate.elpd - exact.elpd) < 1
    assert approximate.refits <= 3
    assert exact.elpd == pytest.approx(-92.43, abs=3)


def test_programs_that_cannot_forecast_are_refused():
    centred = regression_data(40, 0, centre=1)
    with pytest.raises(pp.InputError, match="would use the future"):
        pp.leave_future_out(model=model("regression"), data=centred, size="N", start=10)
    with pytest.raises(pp.InputError, match="Marginalise the latent states"):
        pp.leave_future_out(model=model("groups"), data=groups_data(9, 0), size="J", start=5)
    with pytest.raises(pp.InputError, match="there are 40 rows"):
        pp.leave_future_out(model=model("regression"), data=centred, size="N", start=40)
