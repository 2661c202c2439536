"""The PTSD example of R pseudopost: an Ising model for five symptoms in 250 simulated people."""

from typing import NamedTuple

import pandas as pd

from pseudopost_py.adjust.pseudo_posterior import PseudoPosterior
from pseudopost_py.adjust.result import AdjustedPosterior
from pseudopost_py.examples.ising import ising_data
from pseudopost_py.model.bundled import bundled_data, bundled_model
from pseudopost_py.report.tables import format_table

PUBLISHED = {
    "naive": [0.2064, 0.1916, 0.1931, 0.1975, 0.1996, 0.0556],
    "ij": [0.2256, 0.1945, 0.1915, 0.2087, 0.2047, 0.0624],
    "sandwich": [0.2495, 0.2135, 0.2101, 0.2212, 0.2170, 0.0695],
    "ofs": [0.2357, 0.2018, 0.1983, 0.2129, 0.2087, 0.0651],
    "full": [0.2280, 0.2043, 0.2045, 0.2107, 0.2121, 0.0639],
}
"""The SEs that the R package prints. All but the sandwich's have 2-5% of Monte Carlo error."""


class Example(NamedTuple):
    """The adjusted fit, and its SEs beside the full likelihood's and the published ones."""

    result: AdjustedPosterior
    comparison: pd.DataFrame


def analyse(seed: int = 1) -> Example:
    """Fit the pseudo-likelihood and the full likelihood as the published example does."""
    model, data = bundled_model("ising"), ising_data(bundled_data("ptsd"))
    fit, full = (
        each.sample(data, chains=2, iter_warmup=500, seed=seed, show_progress=False)
        for each in (model, bundled_model("ising_full"))
    )
    estimators = ["ij", "sandwich", "ofs"]
    post = PseudoPosterior(fit, model=model, data=data)
    result = post.adjust(estimator=estimators, bread="hessian_mle")
    tables = [rows for _, rows in result.table.groupby("method", sort=False)]
    exact = PseudoPosterior(full).adjust(estimator="naive").table
    ours = [tables[0]["naive_se"], *(rows["se"] for rows in [*tables, exact])]
    columns: dict[tuple[str, str], list[float]] = {}
    for (name, published), se in zip(PUBLISHED.items(), ours, strict=True):
        columns |= {(name, "here"): list(se), (name, "published"): published}
    return Example(result, pd.DataFrame(columns, index=list(exact["param"])))


def run(seed: int = 1) -> str:
    """Return the example as text."""
    result, comparison = analyse(seed)
    columns = {"naive": "Naive", "ij": "IJ", "sandwich": "Sandwich", "ofs": "OFS", "full": "Full"}
    sources = ("here", "published")
    beside = pd.concat(
        {each.capitalize(): comparison.xs(each, axis=1, level=1) for each in sources},
        names=["Source", "param"],
    )
    beside = beside.swaplevel().loc[list(comparison.index)].rename(columns=columns)
    beside.attrs["labels"] = result.table.attrs.get("labels", {})
    beside.attrs["caption"] = (
        "IJ is the infinitesimal jackknife, OFS the open-faced sandwich, and Full the full "
        "likelihood. The published figures, from R pseudopost, have 2-5% of Monte Carlo error, but "
        "for the sandwich."
    )
    return "\n".join(
        [
            "PTSD example: Ising pseudo-likelihood, 250 people, 5 symptoms\n",
            format_table(result.table),
            "Standard errors, here and as published\n",
            format_table(beside, digits=4),
            *result.notes,
        ]
    )
