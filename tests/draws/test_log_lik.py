"""A `log_lik` that comes apart from the fit."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from draws.forms import (
    CHAIN,
    ITERATION,
    LOG_LIK,
    NAMES,
    TABLE,
    UNIT_NAMES,
    adjusted,
    assert_clean,
    write_chains,
)

import pseudopost_py as pp

FIT = TABLE[NAMES].assign(chain=CHAIN, draw=ITERATION)
BY_CHAIN = LOG_LIK.reshape(2, 200, 30)
LABELLED = xr.DataArray(BY_CHAIN, {"chain": [0, 1], "draw": range(200)}, ["chain", "draw", "unit"])
NAMED = TABLE[UNIT_NAMES].assign(chain=CHAIN, draw=ITERATION)
FORMS = {
    "array": LOG_LIK,
    "lists": LOG_LIK.tolist(),
    "by chain": BY_CHAIN,
    "DataArray": LABELLED.transpose("unit", "draw", "chain"),
    "stacked": LABELLED.stack(sample=["chain", "draw"]),
    "stacked the other way": LABELLED.stack(sample=["draw", "chain"]),
    "Dataset": xr.Dataset({"y": LABELLED}),
    "group": xr.DataTree(xr.Dataset({"y": LABELLED})),
    "mapping": {"log_lik": LOG_LIK},
    "unnamed columns": pd.DataFrame(LOG_LIK),
    "R's columns": pd.DataFrame(LOG_LIK, columns=[f"V{i + 1}" for i in range(30)]),
    "shuffled": NAMED.sample(frac=1, random_state=0),
    "among other columns": TABLE,
}


@pytest.mark.parametrize("form", FORMS)
def test_forms(tmp_path, form):
    assert_clean(FIT, log_lik=FORMS[form])
    if isinstance(FORMS[form], pd.DataFrame):
        for index in True, False:
            FORMS[form].to_csv(tmp_path / "log_lik.csv", index=index)
            assert_clean(FIT, log_lik=tmp_path / "log_lik.csv")


def test_stan_files(tmp_path):
    assert_clean(FIT, log_lik=write_chains(tmp_path, saved="true", warmup_rows=100))


@pytest.mark.parametrize(
    ("log_lik", "message"),
    [
        (LOG_LIK.T, "Transpose it"),
        (LOG_LIK[:-1], "399 rows"),
        (LOG_LIK.sum(axis=1), r"shape \(400,\)"),
        (BY_CHAIN.swapaxes(0, 1), "swapaxes"),
        (LOG_LIK.reshape(400, 10, 3), "sum over the items"),
        (LOG_LIK.reshape(4, 100, 30), "chains of 100, 100, 100, 100"),
        (np.where(LOG_LIK[4, 2] == LOG_LIK, np.nan, LOG_LIK), "unit 3 in draw 5"),
        (pd.DataFrame(LOG_LIK).assign(row=range(400)), "column `row`"),
        (FORMS["R's columns"].sort_index(axis=1), "out of order .V1, V10"),
        (xr.Dataset({"y": LABELLED, "z": LABELLED}), "holds y, z"),
    ],
)
def test_refusals(log_lik, message):
    with pytest.raises(pp.InputError, match=message):
        adjusted(FIT, log_lik=log_lik)


def test_a_shuffled_fit_needs_labelled_rows():
    shuffled = FIT.sample(frac=1, random_state=1)
    assert_clean(shuffled, log_lik=NAMED)
    with pytest.raises(pp.InputError, match="chain order"):
        adjusted(shuffled, log_lik=LOG_LIK)
