"""What part of a program's target is the likelihood of its data, and what part is prior."""

import re
from functools import cached_property

import numpy as np

from pseudopost_py.arrays import Floats
from pseudopost_py.draws.loss import UnitTerms
from pseudopost_py.draws.switches import has_switch, mismatch
from pseudopost_py.errors import InputError, listing
from pseudopost_py.stan.program import Program
from pseudopost_py.stan.target import Target, Term
from pseudopost_py.updating.sampling import Density, Sampler

PROBES = 12
SWITCH_ADVICE = (
    "Declare `int<lower=0, upper=1> use_priors;` in the data block and put the priors of the "
    "global parameters inside `if (use_priors) { ... }`"
)
_COMMENTS = re.compile(r'"[^"\n]*"|//[^\n]*|/\*.*?\*/', re.DOTALL)


def bare_code(program: Program) -> str:
    """Return the program's text without comments and strings."""
    return _COMMENTS.sub(" ", program.source.code)


class Parts:
    """A program taken apart, by its `use_priors` and its `log_lik`, at plausible `points`."""

    def __init__(self, program: Program, name_lli: str | None, points: Floats) -> None:
        self.program, self.name_lli, self.points = program, name_lli, points
        self.off = program.with_data({"use_priors": 0}) if has_switch(program) else None
        named = name_lli in program.names.variables or name_lli != "log_lik"
        self.units = UnitTerms(program, name_lli) if name_lli and named else None

    @cached_property
    def switched(self) -> list[str]:
        """The parameters that have a prior inside the switch."""
        if self.off is None:
            return []
        on, off = (
            Target([Term(program)]).gradient(self.points[:3], strict=False)[1]
            for program in (self.program, self.off)
        )
        differs = (np.abs(on - off) > 1e-12 * (1 + np.abs(on))).any(axis=0)
        return list(self.program.layout.unconstrained.take(np.flatnonzero(differs)).variables)

    @cached_property
    def retained(self) -> list[str]:
        """The parameters whose density stays when the priors are off: random effects."""
        if self.off is None:
            return []
        # A flat prior has no gradient to show that it is inside the switch, so the text is read.
        code = _outside_switch(bare_code(self.program))
        unswitched = set(self.program.layout.unconstrained.variables) - set(self.switched)
        found = [name for name in self.program.info["parameters"] if name in unswitched]
        found = [name for name in found if _has_density(code, name)]
        return [] if not found or self._is_exactly_log_lik(self.off) else found

    def _is_exactly_log_lik(self, program: Program) -> bool:
        if self.units is None:
            return False
        values = Target([Term(program, jacobian=False)]).log_density(self.points, strict=False)
        return bool(np.ptp(values - self.units.total(self.points)) < 1e-9 * np.ptp(values))

    @cached_property
    def terms(self) -> list[Term] | None:
        """Terms that add up to the likelihood alone, if any do."""
        if self.units is None:
            return [Term(self.off, jacobian=False)] if self.off and not self.retained else None
        if found := self.units.likelihood(self.points):
            # A weak prior outside the switch can hide within the tolerance of that proof.
            return None if self.retained else found.terms
        if self.off and not self.retained:
            raise InputError(
                f"{mismatch(self.units.name)} Or, if the switch is right, pass `name_lli=None`."
            )
        return None

    def log_likelihood(self, u: Floats, sampler: Sampler) -> Floats:
        """Return the log-likelihood, up to a constant; −inf where Stan rejects the row."""
        if self.terms:
            return sampler.rows(Density(Target(self.terms)).at, u)
        if self.units:
            return sampler.rows(self.units.total, u)
        if self.retained:
            raise InputError(
                f"The density of {listing(self.retained)} stays with use_priors=0, and the model "
                "has no `log_lik`, so the likelihood cannot be had alone. If these belong to new "
                "groups, name the other parameters in `shared`; otherwise add `log_lik`."
            )
        raise InputError(
            "The model has no `log_lik`, and its prior cannot be switched off, so the likelihood "
            f"cannot be had alone. {SWITCH_ADVICE}, or add `log_lik`, or update with `data` and "
            "`all_data`."
        )


def _outside_switch(code: str) -> str:
    """Keep the model block and its inputs, less each statement that `use_priors` governs."""
    code = re.split(r"\bgenerated\s+quantities\b", code)[0]
    while found := re.search(r"\buse_priors\b", code):
        depth, end = 0, len(code)
        for mark in re.finditer("[{};]", code[found.end() :]):
            depth += {"{": 1, "}": -1, ";": 0}[mark[0]]
            if depth <= 0:
                end = found.end() + mark.end()
                break
        code = f"{code[: found.start()]};{code[end:]}"
    return code


def _has_density(code: str, name: str) -> bool:
    subject = rf"\s*(?:to_\w+\s*\(\s*)?{name}\s*(?:\[[^~;|]*\])?'?\s*\)?\s*"
    tilde, call = rf"(?:[;{{}})]|\belse\b){subject}~", rf"_lu?pdf\s*\({subject}[|)]"
    return re.search(f"{tilde}|{call}", code) is not None
