"""Semi-modular posteriors along a path of γ, with a predictive criterion to choose among them."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pseudopost_py.draws import FitLike
from pseudopost_py.errors import ComputationError, InputError, in_words, listing
from pseudopost_py.findings import Finding, concerning, note, warn, warning
from pseudopost_py.model import DataLike, ModelLike, ObservedLike, SharedLike
from pseudopost_py.model.traced import NoUnits
from pseudopost_py.modular.options import ModularOptions
from pseudopost_py.modular.predictive import LeaveOneOut, leave_one_out
from pseudopost_py.modular.result import ModularPosterior, sentences
from pseudopost_py.modular.scored import find_scored
from pseudopost_py.modular.second_stage import second_stage
from pseudopost_py.modular.semi_modular import check_gamma, divided, opened
from pseudopost_py.progress import stage
from pseudopost_py.results import PSIS, Account, Hash, LabelsLike, Params, Reportable, SamplerLike
from pseudopost_py.results.stated import record_of

GAMMAS = (0.0, 0.01, 0.03, 0.1, 0.3, 1.0)
NOT_CONVERGED = frozenset(
    [
        "high_rhat",
        "low_ess",
        "divergences",
        "pilot_not_mixed",
        "unsettled_chains",
        "drifting_chains",
    ]
)
"""The findings that rule a γ out as the best."""
_SAME_THROUGHOUT = ("modules", "nothing_shared", "suspect_as_given")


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
        `gamma, elpd, elpd_diff, se_diff, pareto_k, high_k, converged`: the leave-one-out log
        predictive density, its distance from the best with a standard error over units, the highest
        Pareto k, the number of units whose weights cannot be trusted, and whether all the chains
        behind that row converged.
    best : float
        The γ with the highest `elpd`, among those that converged.
    """

    posteriors: dict[float, ModularPosterior]
    pointwise: dict[float, LeaveOneOut]
    findings: tuple[Finding, ...] = ()
    unconverged: frozenset[float] = frozenset()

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
        table = pd.concat(tables, names=["gamma"]).reset_index("gamma").reset_index(drop=True)
        table.attrs = next(iter(tables.values())).attrs | record_of(table)
        return table

    @cached_property
    def criterion(self) -> pd.DataFrame:
        if not self.pointwise:
            raise InputError(
                "This path has no predictive criterion. With `suspect`, name the outcomes to score "
                "in `predict`. Or add a generated quantity with each unit's log predictive "
                "density, and name it in `name_lli`."
            )
        elpd, k, trusted = (np.array(field) for field in zip(*self.pointwise.values(), strict=True))
        totals = np.nan_to_num(elpd.sum(axis=1), nan=-np.inf, neginf=-np.inf)
        converged = np.array([gamma not in self.unconverged for gamma in self.pointwise])
        gaps = elpd - elpd[np.lexsort((-totals, ~converged))[0]]
        return pd.DataFrame(
            {
                "gamma": list(self.pointwise),
                "elpd": elpd.sum(axis=1),
                "elpd_diff": gaps.sum(axis=1),
                "se_diff": np.sqrt(gaps.shape[1]) * gaps.std(axis=1),
                "pareto_k": k.max(axis=1),
                "high_k": (~trusted).sum(axis=1),
                "converged": converged,
            }
        )

    @property
    def best(self) -> float:
        table = self.criterion[self.criterion["converged"] & np.isfinite(self.criterion["elpd"])]
        if table.empty:
            raise ComputationError(
                "No fit on the path has both converged and a finite `elpd`, so none is the best.",
                "See its `warnings`.",
            )
        warn(self.criterion_findings())
        return float(table["gamma"].to_numpy()[table["elpd"].argmax()])

    def criterion_findings(self) -> list[Finding]:
        if not self.pointwise:
            return []
        found, table = [], self.criterion
        if self.unconverged:
            gammas = in_words(f"{gamma:g}" for gamma in sorted(self.unconverged))
            text = f"The fit did not converge at γ = {gammas}, so `best` chooses among the others."
            found.append(warning("gamma_passed_over", text))
        if high := int(table["high_k"].max()):
            text = (
                f"Up to {high} units are too influential to leave out by reweighting (Pareto k "
                f"reaches {table['pareto_k'].max():.1f}), so the choice of gamma is rough."
            )
            found.append(warning("high_pareto_k", text, "Check it on data that were held out."))
        return found

    @property
    def account(self) -> Account:
        first, gammas = next(iter(self.posteriors.values())), [f"{g:g}" for g in self.posteriors]
        said = sentences(
            first.recipe.division, first.recipe.shared, first.diagnostics, in_words(gammas)
        )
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
    suspect: ObservedLike = None,
    gammas: Iterable[float] = GAMMAS,
    predict: ObservedLike = None,
    name_lli: str | Sequence[str] | None = "log_lik",
    rate_one: float = 1.0,
    shared: SharedLike = None,
    rate: str | float | None = None,
    observed: ObservedLike = None,
    kind: str = "power",
    upstream: FitLike | None = None,
    module_two: ModelLike | None = None,
    method: str = "auto",
    params: Params = None,
    labels: LabelsLike = None,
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
    predict
        With `suspect`, the outcomes whose units are to be predicted, of either module or both.
        Default: those of `name_lli` if the program has it, and otherwise all.
    name_lli
        Generated quantities with the log density of each unit that is to be predicted. With `None`
        there is no criterion; nor is there without `suspect`, if the program has no `log_lik`.
    rate_one
        Without `suspect`: module one's learning rate, if its units are among those predicted.
    model, data, suspect, shared, rate, observed, kind, upstream, module_two, method
        As in `semi_modular_posterior`.
    params, labels, draws, ci_level, executor, sampler, progress, seed
        The shared options, for each posterior; see `Result`.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> data = {"n1": 4, "z": [-1, 0, 0, 1], "n2": 4, "w": [5, 6, 6, 7], "nu2": 1}
    >>> data |= {f"sigma_{name}": 1 for name in ("z", "w", "phi", "eta")}
    >>> case = {"model": pp.bundled_model("biased_normal"), "data": data, "suspect": "w"}
    >>> path = pp.semi_modular_path(**case, gammas=[0, 1], predict="z")
    >>> path.best
    0.0
    """
    division, rate_name = divided(shared, suspect, observed, rate)
    options = ModularOptions(
        params, draws, ci_level, executor, sampler, progress, seed, method, labels=labels
    )
    steps = sorted({check_gamma(each) for each in (gammas if np.iterable(gammas) else [gammas])})
    if not steps:
        raise InputError("`gammas` is empty. Give values from 0 to 1.")
    if not 0 < rate_one < np.inf:
        raise InputError(f"`rate_one` must be a positive number, not {rate_one!r}.")
    path = SemiModularPath({}, {})
    with (
        opened(model, data, division, rate_name, kind, upstream, module_two, options) as modules,
        stage("Gamma", len(steps)) as advance,
    ):
        try:
            scored = find_scored(modules, predict, name_lli, rate_one)
        except NoUnits as error:
            if predict is not None:
                raise
            scored, path.findings = [], (note("no_criterion", f"There is no criterion. {error}"),)
        if scored:
            parts = (f"{s.description} (module {('one', 'two')[s.in_module_two]})" for s in scored)
            path.findings = (note("predicted", f"The criterion predicts {in_words(parts)}."),)
        kept = [name for units in scored for name in units.kept]
        for gamma in steps:
            first = modules.first_stage(gamma)
            posterior = second_stage(modules.two, first, modules.options, kept)
            path.posteriors[gamma], findings = posterior, list(posterior.findings)
            if scored:
                path.pointwise[gamma], more = leave_one_out(modules, posterior, scored)
                findings += more
            if any(each.code in NOT_CONVERGED for each in findings):
                path.unconverged |= {gamma}
            common = [each for each in findings if each.code in _SAME_THROUGHOUT]
            own = (
                each
                for each in findings
                if each.code not in {"gamma", "left_out", *_SAME_THROUGHOUT}
            )
            found = [*path.findings, *common, *concerning(f"γ = {gamma:g}", own)]
            path.findings = tuple(dict.fromkeys(found))
            advance(1)
    warn(path.findings)
    path.findings += (*path.criterion_findings(),)  # It matters only to those who ask for `best`.
    return path
