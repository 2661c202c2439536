"""`check_pl_requirements`: every guard's verdict on a fit, as a report."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from pseudopost_py.adjust.adjustment import Adjustment
from pseudopost_py.adjust.designs import Dependence
from pseudopost_py.adjust.estimators import Choices, Estimators
from pseudopost_py.adjust.evidence import Evidence
from pseudopost_py.adjust.fit import Fit
from pseudopost_py.adjust.flags import evidence_findings, flag_finding
from pseudopost_py.adjust.groundwork import Groundwork
from pseudopost_py.adjust.methods import IJ
from pseudopost_py.adjust.quantities import select
from pseudopost_py.errors import ComputationError, InputError, listing, option
from pseudopost_py.findings import Finding, warning
from pseudopost_py.model import DataLike, ModelLike, ObservedLike
from pseudopost_py.progress import showing_progress
from pseudopost_py.results import Account, Options, Reportable

Verdict = tuple[str, str] | list[Finding]
"""The status and the message of a check that passed or was skipped, or else what it found."""


class Check(NamedTuple):
    """`status` is `ok`, `warning`, `failed`, or `skipped` for one that could not be made."""

    name: str
    status: str
    message: str


@dataclass(eq=False, repr=False)
class Requirements(Reportable):
    """The checks made on a fit. It prints as a report, and is true unless one failed."""

    checks: tuple[Check, ...]
    findings: tuple[Finding, ...]

    @cached_property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.checks)

    @property
    def account(self) -> Account:
        lead = "No check failed" if self.ok else "A check failed, so the fit cannot be adjusted"
        return Account("Requirements", lead)

    @property
    def ok(self) -> bool:
        return all(check.status != "failed" for check in self.checks)

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return "\n".join(
            textwrap.fill(
                message, 100, initial_indent=f"{status:8} {name:16} ", subsequent_indent=" " * 26
            )
            for name, status, message in self.checks
        )


def check_pl_requirements(
    fit: Any,
    *,
    model: ModelLike | None = None,
    data: DataLike | None = None,
    observed: ObservedLike = None,
    name_lli: str | None = "log_lik",
    log_lik: Any = None,
    lik_scale: float | None = None,
    dependence: Dependence | None = None,
    progress: bool = True,
) -> Requirements:
    """Report whether a fit can be adjusted, and by which methods.

    The arguments are those of `adjust_pseudo_posterior`. What that would refuse is reported here
    as a failed check; only arguments that cannot be read at all raise an error.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> model, data = pp.bundled_model("ising"), pp.ising_data(pp.bundled_data("ptsd"))
    >>> fit = model.sample(data, chains=2, seed=1, show_progress=False)
    >>> pp.check_pl_requirements(fit, model=model, data=data).ok
    True
    """
    with showing_progress("Checking", progress):
        fitted = Fit(fit, model, data, observed, name_lli, log_lik)
        with fitted.working():
            return _Inspection(Groundwork(fitted, lik_scale, {}), dependence).run()


class _Inspection:
    def __init__(self, groundwork: Groundwork, dependence: Dependence | None) -> None:
        self.groundwork, self.fit, self.choices = groundwork, groundwork.fit, Choices(dependence)

    @cached_property
    def estimators(self) -> Estimators:
        return self.groundwork.estimators(self.choices)

    @property
    def evidence(self) -> Evidence:
        return self.estimators.evidence

    def run(self) -> Requirements:
        """Make the checks in turn, up to the first that fails."""
        steps: dict[str, Callable[[], Verdict]] = {
            "sampling": self.sampling,
            "model and data": self.identity,
            self.fit.name_lli or "log_lik": self.log_lik,
            "random effects": self.random_effects,
            "what was fitted": self.scale,
            "quantities": self.quantities,
            "gradient IJ": self.gradient,
            "Hessian breads": self.hessian,
        }
        checks, findings = [], []
        for name, step in steps.items():
            try:
                verdict = step()
            except (InputError, ComputationError) as error:
                checks.append(Check(name, "failed", str(error)))
                findings.append(Finding("failed_check", "error", error.cause, error.advice))
                break
            if isinstance(verdict, list):
                findings += verdict
                verdict = "warning", " ".join(map(str, verdict))
            checks.append(Check(name, *verdict))
        return Requirements(tuple(checks), tuple(findings))

    def _about_the_fit(self, code: str) -> list[Finding]:
        return [each for each in evidence_findings(self.evidence) if each.code == code]

    def sampling(self) -> Verdict:
        draws = self.fit.draws
        counts = f"{len(draws)} draws in {len(draws.chain_lengths)} chains"
        divergences = "no divergences, " if "divergent__" in draws.names.position else ""
        return self.fit.findings or ("ok", f"{counts}; {divergences}no high R-hat, no low ESS.")

    def log_lik(self) -> Verdict:
        fit, design = self.estimators.fit, self.estimators.design
        entries = f"{len(fit.log_lik.outline.mean)} finite entries, taken as {design.description}."
        reading = [str(each) for each in fit.reading if each.code != "groups"]
        doubts = [each for each in design.findings if each.severity == "warning"]
        return doubts or ("ok", " ".join([*reading, entries]))

    def identity(self) -> Verdict:
        if self.fit.program is None:
            return "skipped", f"No {option('model')} was given, so only the IJ is available."
        return "ok", f"They reproduce {' and '.join(self.fit.compared)}."

    def random_effects(self) -> Verdict:
        if self.evidence.conditional_on:
            return self._about_the_fit("conditional_log_lik")
        if found := [each for each in self.estimators.fit.reading if each.code == "groups"]:
            return "ok", str(found[0])
        if latent := self.evidence.effects:
            return (
                "ok",
                f"`{self.fit.log_lik.name}` needs no more for the effects {listing(latent)}.",
            )
        return "ok", f"No sign that `{self.fit.log_lik.name}` is conditional on any."

    def scale(self) -> Verdict:
        scale = self.evidence.scale
        if scale.doubt:
            return self._about_the_fit("suspect_log_lik")
        return (
            "ok",
            f"The factor on `{self.fit.log_lik.name}` is {scale.value:.5g} ({scale.basis}).",
        )

    def quantities(self) -> Verdict:
        quantities, left_out = select(self.fit, Options(), None, self.evidence.effects)
        flags = Adjustment(self.estimators, quantities).rows(IJ).flags
        found = [each for each in left_out if each.severity == "warning"]
        for flag in filter(None, dict.fromkeys(flags)):
            names = (n for n, own in zip(quantities.names, flags, strict=True) if own == flag)
            found.append(flag_finding(flag, names))
        return found or ("ok", f"All {len(flags)} can be adjusted.")

    def gradient(self) -> Verdict:
        if self.fit.program is None:
            return "skipped", f"It needs {option('model')}; the debiased IJ will run."
        if obstacle := self.estimators.jackknife.obstacle:
            return "skipped", f"The debiased IJ will run instead: {obstacle}."
        return "ok", "It is valid, and is the default."

    def hessian(self) -> Verdict:
        if self.fit.program is None:
            return "skipped", f"They need {option('model')}."
        try:
            self.estimators.sandwich.bread("hessian_mle")
        except (InputError, ComputationError) as error:
            return [warning("no_hessian", error.cause, error.advice)]
        return "ok", "The pseudo-likelihood is smooth, and has a maximum."
