"""Semi-modular posteriors along a path of γ, with a predictive criterion to choose among them."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pseudopost_py.draws import FitLike
from pseudopost_py.errors import InputError, in_words, listing
from pseudopost_py.findings import Finding, concerning, warn, warning
from pseudopost_py.model import DataLike, ModelLike, Program
from pseudopost_py.modular.options import ModularOptions, shared_names
from pseudopost_py.modular.predictive import LeaveOneOut, leave_one_out
from pseudopost_py.modular.result import ModularPosterior, sentences
from pseudopost_py.modular.second_stage import second_stage
from pseudopost_py.modular.semi_modular import check_gamma, opened
from pseudopost_py.progress import stage
from pseudopost_py.results import PSIS, Account, Hash, Params, Reportable, SamplerLike

GAMMAS = (0.0, 0.01, 0.03, 0.1, 0.3, 1.0)


@dataclass(eq=False, repr=False)
class SemiModularPath(Reportable):
    """One posterior for each γ; `path[gamma]` returns it.

    Attributes
    ----------
    posteriors : dict
        By γ, in increasing order.
    table : pandas.DataFrame
        `gamma, param, est, se, lo, hi`.
    criterion : pandas.DataFrame
        `gamma, elpd, elpd_diff, se_diff, pareto_k, high_k`: the leave-one-out log predictive
        density, its distance from the best with a standard error over units, the highest Pareto k,
        and the number of units whose weights cannot be trusted.
    best : float
        The γ with the highest `elpd`.
    """

    posteriors: dict[float, ModularPosterior]
    pointwise: dict[float, LeaveOneOut]
    findings: tuple[Finding, ...] = ()

    def __getitem__(self, gamma: float) -> ModularPosterior:
        for known, posterior in self.posteriors.items():
            if np.isclose(known, gamma, rtol=1e-9, atol=0):
                return posterior
        raise InputError(f"The path has no gamma {gamma}; it has {listing(self.posteriors)}.")

    @cached_property
    def table(self) -> pd.DataFrame:
        return self.summary()

    def summary(self, params: Params = None) -> pd.DataFrame:
        """Return the rows of `table` for anything in the posteriors' draws."""
        tables = {gamma: each.summary(params) for gamma, each in self.posteriors.items()}
        return pd.concat(tables, names=["gamma"]).reset_index("gamma").reset_index(drop=True)

    @cached_property
    def criterion(self) -> pd.DataFrame:
        if not self.pointwise:
            raise InputError(
                "This path has no predictive criterion. Add a generated quantity with each unit's "
                "log predictive density, and name it in `name_lli`."
            )
        elpd, k, trusted = (np.array(field) for field in zip(*self.pointwise.values(), strict=True))
        gaps = elpd - elpd[elpd.sum(axis=1).argmax()]
        return pd.DataFrame(
            {
                "gamma": list(self.pointwise),
                "elpd": elpd.sum(axis=1),
                "elpd_diff": gaps.sum(axis=1),
                "se_diff": np.sqrt(gaps.shape[1]) * gaps.std(axis=1),
                "pareto_k": k.max(axis=1),
                "high_k": (~trusted).sum(axis=1),
            }
        )

    @property
    def best(self) -> float:
        warn(self.criterion_findings())
        return float(self.criterion["gamma"].to_numpy()[self.criterion["elpd"].argmax()])

    def criterion_findings(self) -> list[Finding]:
        if not (self.pointwise and (high := int(self.criterion["high_k"].max()))):
            return []
        text = (
            f"Up to {high} units are too influential to leave out by reweighting (Pareto k reaches "
            f"{self.criterion['pareto_k'].max():.1f}), so the choice of gamma is rough."
        )
        return [warning("high_pareto_k", text, "Check it on data that were held out.")]

    @property
    def account(self) -> Account:
        first, gammas = next(iter(self.posteriors.values())), [f"{g:g}" for g in self.posteriors]
        said = sentences(first.recipe.shared, first.diagnostics, in_words(gammas))
        said += [f"We compared them by leave-one-out {PSIS}."] if self.pointwise else []
        lead = f"kind {first.diagnostics['kind']}, at γ = {listing(gammas)}"
        return Account("Semi-modular path", lead, said, {"Seed": first.seed})

    def hashes(self) -> Sequence[Hash]:
        """Return those of the program and the data; each posterior has its own shared draws."""
        return next(iter(self.posteriors.values())).inputs[:2]

    def details(self) -> Mapping[str, pd.DataFrame]:
        return {"Predictive criterion": self.criterion} if self.pointwise else {}

    def _printed(self) -> pd.DataFrame:
        return self.criterion if self.pointwise else self.table


def semi_modular_path(
    *,
    model: ModelLike,
    data: DataLike | None,
    gammas: Iterable[float] = GAMMAS,
    name_lli: str | Sequence[str] | None = "log_lik",
    rate_one: float = 1.0,
    shared: str | Sequence[str] = ("phi",),
    rate: str = "nu2",
    kind: str = "power",
    upstream: FitLike | None = None,
    module_two: ModelLike | None = None,
    method: str = "auto",
    params: Params = None,
    draws: int | None = None,
    ci_level: float = 0.9,
    executor: Executor | None = None,
    sampler: SamplerLike = None,
    progress: bool = True,
    seed: int = 0,
) -> SemiModularPath:
    """Return `semi_modular_posterior` at each of `gammas`, and how well each predicts.

    Parameters
    ----------
    gammas
        The default is dense near 0, where the posterior changes fastest.
    name_lli
        Generated quantities with the log density of each unit that is to be predicted, of either
        module or both. With `None`, or if the program has no `log_lik`, there is no criterion.
    rate_one
        Module one's learning rate, if it has one and its units are among those predicted.
    model, data, shared, rate, kind, upstream, module_two, method
        As in `semi_modular_posterior`.
    params, draws, ci_level, executor, sampler, progress, seed
        The shared options, for each posterior; see `Result`.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> data = {"n1": 4, "z": [-1, 0, 0, 1], "n2": 4, "w": [5, 6, 6, 7], "nu2": 1}
    >>> data |= {f"sigma_{name}": 1 for name in ("z", "w", "phi", "eta")}
    >>> model = pp.bundled_model("biased_normal")
    >>> path = pp.semi_modular_path(model=model, data=data, gammas=[0, 1], name_lli="log_lik_one")
    >>> path.best
    0.0
    """
    names = shared_names(shared)
    options = ModularOptions(
        params, draws, ci_level, executor, sampler, progress, seed, names, method
    )
    steps = sorted({check_gamma(each) for each in (gammas if np.iterable(gammas) else [gammas])})
    if not steps:
        raise InputError("`gammas` is empty. Give values from 0 to 1.")
    if not 0 < rate_one < np.inf:
        raise InputError(f"`rate_one` must be a positive number, not {rate_one!r}.")
    path = SemiModularPath({}, {})
    with (
        opened(model, data, rate, kind, upstream, module_two, options) as modules,
        stage("Gamma", len(steps)) as advance,
    ):
        scored = _scored(modules.program, name_lli)
        for gamma in steps:
            posterior = second_stage(modules.program, modules.first_stage(gamma), options, scored)
            path.posteriors[gamma], findings = posterior, list(posterior.findings)
            if scored:
                path.pointwise[gamma], more = leave_one_out(modules, posterior, scored, rate_one)
                findings += more
            own = (each for each in findings if each.code not in ("gamma", "left_out"))
            path.findings += (*concerning(f"γ = {gamma:g}", dict.fromkeys(own)),)
            advance(1)
    warn(path.findings)
    path.findings += (*path.criterion_findings(),)  # It matters only to those who ask for `best`.
    return path


def _scored(program: Program, name_lli: str | Sequence[str] | None) -> list[str]:
    known = [*program.info["transformed parameters"], *program.info["generated quantities"]]
    if name_lli is None or (name_lli == "log_lik" and name_lli not in known):
        return []
    names = [name_lli] if isinstance(name_lli, str) else list(name_lli)
    if missing := [name for name in names if name not in known]:
        raise InputError(
            f"The model computes no {listing(missing)}; it has {listing(known, 40) or 'nothing'}. "
            "Set `name_lli` to a generated quantity with each unit's log density, or to None."
        )
    return names
