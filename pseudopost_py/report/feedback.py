"""The part of a cut's report that shows what was cut: the conflict, and the full posterior."""

import warnings

import pandas as pd

from pseudopost_py.errors import PseudopostError
from pseudopost_py.findings import PseudopostWarning
from pseudopost_py.modular.conflict import NoModuleOne
from pseudopost_py.modular.result import ModularPosterior
from pseudopost_py.report import figures
from pseudopost_py.report.contents import Contents
from pseudopost_py.results import Params
from pseudopost_py.results.readable import labels_of


def add_conflict(page: Contents, cut: ModularPosterior, params: Params) -> None:
    """Fit the full posterior and show it beside the cut, or say why that cannot be done."""
    if cut.diagnostics.get("gamma") or cut.recipe.imputations:
        return
    try:
        with warnings.catch_warnings(action="ignore", category=PseudopostWarning):
            conflict = cut.conflict()  # The page shows its warnings.
    except PseudopostError as error:
        reason = error.cause if isinstance(error, NoModuleOne) else error
        page.remarks.append(f"The cut is not compared with the full posterior. {reason}")
        return
    page.remarks.insert(0, conflict.verdict)
    page.warnings += [text for text in conflict.warnings if text not in cut.warnings]
    page.methods += conflict.account.methods
    own = cut.summary(params)
    own = own[own["param"].isin(conflict.full.draws.columns)]
    details = {"Conflict between the modules": conflict.table}
    if len(own):
        full = conflict.full.summary(list(own["param"]))
        both = pd.concat([own.assign(method="Cut"), full.assign(method="Full")], ignore_index=True)
        both.attrs = {"ci_level": cut.ci_level, "labels": labels_of(own)}
        beside = both.rename(columns={"method": "Posterior"}).set_index(["param", "Posterior"])
        details["The cut beside the full posterior"] = beside.loc[own["param"]].reset_index()
        caption = "The cut leaves out module two's feedback, and the full posterior has it."
        page.figures.append(figures.intervals(both, None, "Cut and full posterior", caption))
    page.details = details | page.details
