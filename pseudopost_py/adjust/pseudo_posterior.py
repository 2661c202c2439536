"""`PseudoPosterior`, and `adjust_pseudo_posterior` on top of it."""

from inspect import signature
from typing import Any

import pandas as pd

from pseudopost_py.adjust import methods
from pseudopost_py.adjust.adjustment import Adjustment
from pseudopost_py.adjust.designs import Dependence
from pseudopost_py.adjust.estimators import Choices
from pseudopost_py.adjust.fit import Fit
from pseudopost_py.adjust.groundwork import Groundwork
from pseudopost_py.adjust.methods import Choice
from pseudopost_py.adjust.quantities import Bounds, select
from pseudopost_py.adjust.result import AdjustedPosterior
from pseudopost_py.errors import check_choice, check_count
from pseudopost_py.findings import warn
from pseudopost_py.model import DataLike, ModelLike, ObservedLike, PointLike
from pseudopost_py.model.labelled import labels_in
from pseudopost_py.progress import showing_progress
from pseudopost_py.results import Defaults, LabelsLike, Options, Params


class PseudoPosterior:
    """A fit of a pseudo-likelihood, ready to be adjusted in several ways.

    Each optimum, Hessian, score matrix and influence is computed on first need, and once. The
    arguments are those of `adjust_pseudo_posterior`.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> model, data = pp.bundled_model("ising"), pp.ising_data(pp.bundled_data("ptsd"))
    >>> fit = model.sample(data, chains=2, seed=1, show_progress=False)
    >>> post = pp.PseudoPosterior(fit, model=model, data=data)
    >>> result = post.adjust("beta", estimator=["ij", "ofs"])
    >>> result.draws["ij.quant"].shape
    (2000, 1)
    """

    def __init__(
        self,
        fit: Any,
        *,
        model: ModelLike | None = None,
        data: DataLike | None = None,
        observed: ObservedLike = None,
        name_lli: str | None = "log_lik",
        log_lik: Any = None,
        lik_scale: float | None = None,
        opt: PointLike | None = None,
        opt_map: PointLike | None = None,
        init: PointLike | None = None,
        progress: bool = True,
    ) -> None:
        self._progress = Options(progress=progress).progress
        with showing_progress("Reading the fit", progress):
            self._fit = Fit(fit, model, data, observed, name_lli, log_lik)
        self._suggested = labels_in(data, self._fit.program.source) if self._fit.program else {}
        starts = {"opt": opt, "opt_map": opt_map, "init": init}
        self._groundwork = Groundwork(self._fit, lik_scale, starts)
        self.evidence = self._groundwork.evidence  # What `compare` needs to know of the units.

    def adjust(
        self,
        params: Params = None,
        *,
        labels: LabelsLike = None,
        estimator: Choice = "ij",
        bread: Choice = "mcmc",
        meat: Choice = "score",
        ci: Choice = "quantile",
        ci_level: float = 0.90,
        ij_method: str = "auto",
        score_draws: int = 200,
        dependence: Dependence | None = None,
        correction: str = "auto",
        keep_prior: bool = False,
        bounds: Bounds | None = None,
        progress: bool | None = None,
        seed: int = 0,
    ) -> AdjustedPosterior:
        """Return the table, draws and covariances. `adjust_pseudo_posterior` has the options."""
        grid = methods.grid(estimator, bread, meat)
        intervals = methods.choices("ci", ci, methods.INTERVALS)
        check_choice("ij_method", ij_method, methods.IJ_METHODS)
        check_choice("correction", correction, methods.CORRECTIONS)
        check_count("score_draws", score_draws, 1)
        shown = self._progress if progress is None else progress
        options = Options(params, ci_level=ci_level, progress=shown, seed=seed, labels=labels)
        draws, program = self._fit.draws, self._fit.program
        names = program.names if program else draws.names
        options = options.for_names(names, Defaults(draws.coords, self._suggested))
        choices = Choices(
            dependence, ci_level, ij_method, correction, score_draws, keep_prior, seed
        )
        with showing_progress("Adjusting", shown), self._fit.working():
            is_naive, work = all(method.estimator == "naive" for method in grid), self._groundwork
            estimators = work.by_unit(choices) if is_naive else work.estimators(choices)
            effects = () if is_naive else estimators.evidence.effects
            quantities, left_out = select(self._fit, options, bounds, effects)
            result = AdjustedPosterior(
                Adjustment(estimators, quantities), grid, intervals, left_out
            )
        warn(result.findings)
        return result


def adjusted_posterior(fit: Any, params: Params = None, **options: Any) -> AdjustedPosterior:
    """Like `adjust_pseudo_posterior`, but return the whole result and not only its table."""
    of_fit = {
        key: options.pop(key)
        for key in signature(PseudoPosterior).parameters.keys() & options.keys()
    }
    return PseudoPosterior(fit, **of_fit).adjust(params, **options)


def adjust_pseudo_posterior(
    fit: Any,
    params: Params = None,
    *,
    labels: LabelsLike = None,
    estimator: Choice = "ij",
    bread: Choice = "mcmc",
    meat: Choice = "score",
    ci: Choice = "quantile",
    ci_level: float = 0.90,
    name_lli: str | None = "log_lik",
    ij_method: str = "auto",
    score_draws: int = 200,
    model: ModelLike | None = None,
    data: DataLike | None = None,
    observed: ObservedLike = None,
    opt: PointLike | None = None,
    opt_map: PointLike | None = None,
    init: PointLike | None = None,
    log_lik: Any = None,
    lik_scale: float | None = None,
    dependence: Dependence | None = None,
    correction: str = "auto",
    keep_prior: bool = False,
    bounds: Bounds | None = None,
    progress: bool = True,
    seed: int = 0,
) -> pd.DataFrame:
    """Give a fit of a composite, weighted or misspecified likelihood valid SEs and intervals.

    `estimator`, `bread`, `meat` and `ci` take one value or a list; lists run every combination.

    Parameters
    ----------
    fit
        A `CmdStanMCMC`; CSV paths, a glob or a folder; a DataFrame or a mapping of arrays; or an
        ArviZ `InferenceData` or `DataTree`.
    params
        Variables, elements or patterns, such as `["alpha", "Sigma[1,2]", "b_*"]`. Default: the
        parameters block, and brms's `b_Intercept`, with random effects last, or left out if over
        100. Without a model, everything but `log_lik`, `lprior`, the sampler's columns, and an
        ArviZ fit's variables with an entry for each row of the data.
    labels
        A name, or a name for each element, as in `{"b": ["age", "dose"], "sigma": "residual sd"}`.
    estimator : {"ij", "sandwich", "ofs", "magnitude", "naive"}
        The infinitesimal jackknife, which needs no model; H⁻¹ J H⁻¹; the open-faced sandwich; one
        factor for all parameters, which is right only on average; none.
    bread : {"mcmc", "hessian_mle", "hessian_map", "hessian_mean"}
        H from the draws; or the negative Hessian at the maximum without or with the priors, or
        with them at the posterior mean.
    meat : {"score", "score_avg"}
        J from the scores at the bread's point, or averaged over `score_draws` draws.
    ci : {"quantile", "wald"}
        Quantiles of the adjusted draws, or `est` ± z · `se`. Both are widened by t on `df`.
    name_lli
        The variable with each independent unit's log-likelihood. With a model there need be none,
        and `None` ignores one that is there.
    ij_method : {"auto", "gradient", "debiased", "proxy", "score"}
        `"auto"` is `"gradient"` where there is a model and that is valid, else `"debiased"`.
    model, data
        The program (a `CmdStanModel` or a path) and its data (a mapping or a JSON path).
    observed
        The outcomes, such as `["y"]`, if the program leaves that unclear; see `explain_model`.
    opt, opt_map, init
        Where the search for the MLE, the MAP, or either starts: a `CmdStanMLE` or a mapping of
        parameters. Default: the posterior mean.
    log_lik
        A separate (draws, units) array or table, for a fit that saved none.
    lik_scale
        The factor on `log_lik` in the target. With a model it is measured.
    dependence
        `Cluster`, `HAC`, `Frequency`, `Survey` or `ReplicateWeights`. Default: independent units
        or, in a multilevel program, independent groups. It may join groups, but not divide them.
    correction : {"auto", "jackknife", "CR2", "CR1"}
        For few clusters and high leverage. `"auto"` is the jackknife, but where R prints an `se`
        (its estimators on independent units, and surveys) only the interval follows it. `"CR1"`
        has only G / (G − 1), and t on G − 1 degrees of freedom.
    keep_prior
        Add the prior's share of the posterior variance to the sampling variance.
    bounds
        Such as `{"sigma": (0, None)}`, to keep intervals in range when there is no model.
    ci_level, progress, seed
        The shared options; see `Result`. The seed fixes random generated quantities.

    Returns
    -------
    pandas.DataFrame
        `method, param, est, se, lo, hi`; `naive_se`; `mcse`, the Monte Carlo error of `se`; `flag`,
        empty unless the row could not be adjusted; and `df`, the interval's degrees of freedom.
        `attrs` holds the `ij_method` that ran, the `findings`, and the same in words as `notes`.

    Raises
    ------
    InputError, ComputationError, StanError
        With the cause. A method is never left out of the table.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> model, data = pp.bundled_model("ising"), pp.ising_data(pp.bundled_data("ptsd"))
    >>> fit = model.sample(data, chains=2, seed=1, show_progress=False)
    >>> table = pp.adjust_pseudo_posterior(
    ...     fit, "beta", estimator="sandwich", bread="hessian_mle", model=model, data=data
    ... )
    >>> table[["method", "param", "se"]].round(4)
                         method param      se
    0  sandwich.mle.score.quant  beta  0.0695
    """
    return adjusted_posterior(**locals()).table
