"""Semi-modular posteriors along a path of γ, with a predictive criterion to choose among them."""

import warnings
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pseudopost_py.draws import FitLike
from pseudopost_py.errors import InputError, check_level, listing
from pseudopost_py.findings import PseudopostWarning
from pseudopost_py.modular.predictive import OUTER, Pointwise, leave_one_out
from pseudopost_py.modular.result import ModularPosterior
from pseudopost_py.modular.second_stage import Settings, second_stage
from pseudopost_py.modular.semi_modular import check_gamma, opened
from pseudopost_py.modular.sharing import shared_names
from pseudopost_py.numerics.importance import k_threshold
from pseudopost_py.parallel import progress_bar
from pseudopost_py.stan.data import DataLike
from pseudopost_py.stan.program import Program
from pseudopost_py.stan.source import ModelLike

GAMMAS = (0.0, 0.01, 0.03, 0.1, 0.3, 1.0)


@dataclass(eq=False, repr=False)
class SemiModularPath:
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
        and the number of units whose k is too high.
    best : float
        The γ with the highest `elpd`.
    """

    posteriors: dict[float, ModularPosterior]
    pointwise: dict[float, Pointwise]

    def __getitem__(self, gamma: float) -> ModularPosterior:
        for known, posterior in self.posteriors.items():
            if np.isclose(known, gamma, rtol=1e-9, atol=0):
                return posterior
        raise InputError(f"The path has no gamma {gamma}; it has {listing(self.posteriors)}.")

    @cached_property
    def table(self) -> pd.DataFrame:
        tables = {gamma: posterior.table for gamma, posterior in self.posteriors.items()}
        return pd.concat(tables, names=["gamma"]).reset_index("gamma").reset_index(drop=True)

    @cached_property
    def criterion(self) -> pd.DataFrame:
        if not self.pointwise:
            raise InputError(
                "This path has no predictive criterion. Add a generated quantity with each unit's "
                "log predictive density, and name it in `name_lli`."
            )
        elpd, k = (np.array(field) for field in zip(*self.pointwise.values(), strict=True))
        gaps = elpd - elpd[elpd.sum(axis=1).argmax()]
        return pd.DataFrame(
            {
                "gamma": list(self.pointwise),
                "elpd": elpd.sum(axis=1),
                "elpd_diff": gaps.sum(axis=1),
                "se_diff": np.sqrt(gaps.shape[1]) * gaps.std(axis=1),
                "pareto_k": k.max(axis=1),
                "high_k": (k > k_threshold(OUTER)).sum(axis=1),
            }
        )

    @property
    def best(self) -> float:
        if high := int(self.criterion["high_k"].max()):
            warnings.warn(
                f"Up to {high} units are too influential to leave out by reweighting (Pareto k "
                f"reaches {self.criterion['pareto_k'].max():.1f}), so the choice is rough. "
                "Check it on data that were held out.",
                PseudopostWarning,
                stacklevel=2,
            )
        return float(self.criterion["gamma"].to_numpy()[self.criterion["elpd"].argmax()])

    def __repr__(self) -> str:
        kind = next(iter(self.posteriors.values())).diagnostics["kind"]
        heading = f"Semi-modular path of kind {kind}, at gamma {listing(self.posteriors)}"
        if not self.pointwise:
            return heading
        return f"{heading}\n{self.criterion.to_string(index=False, float_format='{:.4g}'.format)}"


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
    draws: int | None = None,
    ci_level: float = 0.9,
    executor: Executor | None = None,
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
    model, data, shared, rate, kind, upstream, module_two, method, draws, ci_level, executor, seed
        As in `semi_modular_posterior`.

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
    settings = Settings(shared_names(shared), method, draws, check_level(ci_level), executor, seed)
    steps = sorted({check_gamma(each) for each in (gammas if np.iterable(gammas) else [gammas])})
    if not steps:
        raise InputError("`gammas` is empty. Give values from 0 to 1.")
    if not 0 < rate_one < np.inf:
        raise InputError(f"`rate_one` must be a positive number, not {rate_one!r}.")
    path = SemiModularPath({}, {})
    with (
        opened(model, data, rate, kind, upstream, module_two, settings) as modules,
        progress_bar("Gammas", len(steps)) as advance,
    ):
        scored = _scored(modules.program, name_lli)
        for gamma in steps:
            posterior = second_stage(modules.program, modules.first_stage(gamma), settings)
            path.posteriors[gamma] = posterior
            if scored:
                path.pointwise[gamma] = leave_one_out(modules, posterior, scored, rate_one)
            advance(1)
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
