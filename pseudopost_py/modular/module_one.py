"""`FirstStage`: the draws of φ, and how those that the user brought become one."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pseudopost_py.draws import Draws
from pseudopost_py.draws.summary import fit_findings
from pseudopost_py.errors import InputError, listing, option
from pseudopost_py.findings import Finding, concerning, note
from pseudopost_py.model.variables import written_variables
from pseudopost_py.modular.imputation import look_imputed
from pseudopost_py.modular.module_two import ModuleTwo
from pseudopost_py.modular.sharing import in_data, shared_draws
from pseudopost_py.modular.thresholds import FEW_IMPUTATIONS, MOST_CARRIED
from pseudopost_py.modular.upstream import refuse_by_saved_density
from pseudopost_py.numerics.mcmc import evenly
from pseudopost_py.results import Options
from pseudopost_py.results.options import DEFAULT_DRAWS
from pseudopost_py.stan.names import variable_of


class FirstStage(NamedTuple):
    """Draws of φ and of module one's other variables, with what is known of their quality.

    Attributes
    ----------
    wanted
        How many draws the result is to have, if they repeat these.
    is_upstream, imputed
        Whether they are as the user brought them, and whether they are completed data sets.
    """

    draws: Draws
    findings: Sequence[Finding] = ()
    diagnostics: Mapping[str, Any] = {}
    origin: str = "cut"
    wanted: int | None = None
    is_upstream: bool = False
    imputed: bool = False

    @property
    def chain_lengths(self) -> tuple[int, ...]:
        """Imputations are independent, as if each were a chain."""
        return (1,) * len(self.draws) if self.imputed else self.draws.chain_lengths


def upstream_stage(
    upstream: Draws, two: ModuleTwo, options: Options, *, imputed: bool = False
) -> FirstStage:
    """Take the shared variables from module one, and those that a later module might share."""
    shared, total = two.shared_in(upstream), len(upstream)
    are_data = len(in_data(two.program, shared)) == len(shared)
    shared_draws(upstream, shared)
    if (options.draws or total) < 2:
        raise InputError(
            "`upstream` has a single draw; arrays must have their draws first. To hold the shared "
            f"variables at one value, set {option('draws')}."
        )
    refuse_by_saved_density(two, upstream)
    independent = imputed or (are_data and total > 1 and look_imputed(upstream, shared))
    imputed = imputed or (independent and total <= FEW_IMPUTATIONS)
    count = options.draws or (total * -(-DEFAULT_DRAWS // total) if imputed else total)
    carried, findings = _carried(upstream, two, shared, options)
    judged = upstream.findings if independent else fit_findings(upstream, shared)
    findings += concerning("Module one", judged)
    if count < total:
        text = f"Used {count} of the {total} upstream draws, evenly spaced."
        findings.insert(0, note("thinned", text))
    draws = upstream.take([*shared, *carried], evenly(total, min(count, total)))
    found = {"imputations": len(draws)} if imputed else {}
    return FirstStage(draws, findings, found, wanted=count, is_upstream=True, imputed=imputed)


def _carried(
    upstream: Draws, two: ModuleTwo, shared: Sequence[str], options: Options
) -> tuple[list[str], list[Finding]]:
    """Name upstream's other variables that the result keeps, and say which it does not."""
    asked, written = set(map(variable_of, options.named)), written_variables(two.program.source)
    others = [name for name in upstream.variables if name not in shared]
    sizes = {
        name: np.size(upstream.names.variables[name]) for name in others if name not in written
    }
    carried = [
        name
        for name, size in sizes.items()
        if name in asked or (size <= MOST_CARRIED and not name.startswith("log_lik"))
    ]
    found = []
    if dropped := [name for name in sizes if name not in carried]:
        text = (
            f"The draws leave out upstream's {listing(dropped)}: `log_lik` and variables of over "
            f"{MOST_CARRIED} elements are not carried along."
        )
        found.append(
            note("upstream_left_out", text, f"To keep one, name it in {option('params')}.")
        )
    if redrawn := [name for name in others if name in two.program.info["parameters"]]:
        text = (
            f"Upstream's draws of {listing(redrawn)} are left out, and module two draws them anew."
        )
        advice = f"If module one is to fix one, add it to {option('shared')}."
        found.append(note("upstream_redrawn", text, advice))
    return carried, found
