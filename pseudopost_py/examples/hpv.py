"""HPV prevalence and cervical cancer: the full, semi-modular and cut posteriors side by side."""

from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd

from pseudopost_py.model.bundled import bundled_data, bundled_model
from pseudopost_py.modular.cut import cut_posterior
from pseudopost_py.modular.learning_rate import learning_rate
from pseudopost_py.modular.result import ModularPosterior
from pseudopost_py.modular.semi_modular import semi_modular_posterior
from pseudopost_py.report.tables import format_table

_INTRODUCTION = """\
HPV prevalence (phi) and cervical cancer incidence in 13 populations.
Module one is a binomial survey of prevalence. Module two, a Poisson regression of cancer cases on
it with intercept eta[1] and slope eta[2], is overdispersed, and so distrusted."""


def hpv_data(nu2: float = 1.0) -> dict[str, Any]:
    """Return the data of the bundled program `hpv`, with module two at rate `nu2`.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> pp.hpv_data()["n"]
    13
    """
    table = bundled_data("hpv").drop(columns="population")
    return {"n": len(table), **{str(name): table[name].to_numpy() for name in table}, "nu2": nu2}


def hpv_cut(nu2: float = 1.0, seed: int = 1) -> ModularPosterior:
    """Return the cut posterior, from exact draws of module one, which is conjugate."""
    data = hpv_data(nu2)
    infected, clear = data["nhpv"], data["Npart"] - data["nhpv"]
    phi = np.random.default_rng(seed).beta(1 + infected, 1 + clear, (4000, data["n"]))
    return cut_posterior({"phi": phi}, model=bundled_model("hpv"), data=data, seed=seed)


def run(seed: int = 1) -> str:
    """Run the example and return its report."""
    data = hpv_data()
    case: dict[str, Any] = {"model": bundled_model("hpv"), "data": data, "suspect": "ncases"}
    rate, cut = learning_rate(**case), cut_posterior(**case, seed=seed)
    conflict = cut.conflict()
    posteriors = {
        "full": conflict.full,
        "semi-modular, gamma 0.1": semi_modular_posterior(**case, gamma=0.1, seed=seed),
        "cut": cut,
        f"cut, rate {rate:.4g}": cut_posterior(cut, **case, rate=rate, seed=seed),
    }
    shown = ["eta[1]", "eta[2]", "phi[9]"]
    rows = {label: each.summary(shown).set_index("param") for label, each in posteriors.items()}
    table = pd.concat(rows, names=["Posterior"]).swaplevel().loc[shown]
    table.attrs = {"ci_level": cut.ci_level}
    share = cut.propagation("eta[2]").variance["share"].iloc[0]
    moral = (
        "In the full posterior module two drags phi[9] far from what its survey says "
        f"({data['nhpv'][8]} of {data['Npart'][8]}), and the slope follows. The cut stops that; "
        f"{share:.0%} of its slope's variance comes from module one. The learning rate {rate:.4g} "
        f"allows for the overdispersion. {conflict.verdict}"
    )
    return f"{_INTRODUCTION}\n\n{format_table(table, digits=3)}\n{fill(moral, 100)}"
