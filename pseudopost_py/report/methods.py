"""The methods paragraph: what ran, in sentences that a user can put in a paper."""

import math
from collections.abc import Iterable, Iterator, Sequence

from pseudopost_py import __version__
from pseudopost_py.adjust.dependence import HAC, Cluster
from pseudopost_py.adjust.methods import Method
from pseudopost_py.adjust.result import AdjustedPosterior
from pseudopost_py.adjust.survey import ReplicateWeights, Survey
from pseudopost_py.draws.posterior import Posterior
from pseudopost_py.modular.result import ModularPosterior

SOFTWARE = (
    f"We used pseudopost-py {__version__}, a Python port and extension of Mark Lai's R package "
    "pseudopost (Lai, n.d.)."
)
STAN = "Stan (Carpenter et al., 2017)"
PSIS = "Pareto-smoothed importance sampling (Vehtari et al., 2024)"
ESTIMATORS = {
    "ij": "the infinitesimal jackknife (Giordano & Broderick, 2023)",
    "sandwich": "a linear map of the draws to the sandwich covariance (Ribatet et al., 2012; "
    "Müller, 2013)",
    "ofs": "the open-faced sandwich (Shaby, 2014)",
}
_JACKKNIVES = {
    "gradient": "with its Monte Carlo error reduced using the gradient of the log density",
    "debiased": "corrected for the upward bias from Monte Carlo error",
    "proxy": "from the posterior covariances with each unit's log-likelihood",
    "score": "in its score form",
}
_BREADS = {
    "mcmc": "the posterior covariance",
    "hessian_mle": "the Hessian at the maximum of the pseudo-likelihood",
    "hessian_map": "the Hessian at the posterior mode",
}
_CONDITIONALS = {
    "laplace": "a normal approximation at its own mode",
    "importance": "importance resampling",
    "mcmc": "the no-U-turn sampler",
}
_UPDATES = {
    "psis": f"by {PSIS} of the draws of an earlier fit",
    "smc": "from the draws of an earlier fit by sequential Monte Carlo (Del Moral et al., 2006), "
    "with tempering, resampling and gradient-based moves",
    "normal": "by fitting the new data alone, with a parametric approximation to the earlier "
    "posterior, on the unconstrained scale, as the prior",
    "refit": "by sampling on all the data, starting from the draws of an earlier fit",
    "ep": "by fitting shards of the data and combining them by expectation propagation (Vehtari "
    "et al., 2020)",
    "consensus": "by fitting shards of the data and combining them with precision weights, as in "
    "consensus Monte Carlo (Scott et al., 2016)",
    "meta": "by fitting shards of the data and combining them in a random-effects meta-analysis",
}


def in_words(items: Iterable[str], last: str = "and") -> str:
    """Return "a, b and c", each once."""
    *rest, final = dict.fromkeys(items)
    return f"{', '.join(rest)} {last} {final}" if rest else final


def chains_in_words(lengths: Sequence[int]) -> str:
    return f"{sum(lengths)} draws" + (f" in {len(lengths)} chains" if len(lengths) > 1 else "")


def of_adjustment(result: AdjustedPosterior) -> Iterator[str]:
    """Yield the sentences for an adjusted posterior."""
    adjustment, draws = result.adjustment, result.adjustment.fit.draws
    sampler = f" from {STAN}" if draws.stan_version or adjustment.fit.program else ""
    yield f"Inference rests on {chains_in_words(draws.chain_lengths)}{sampler}."
    adjusted = [method for method in result.methods.values() if method.estimator != "naive"]
    if adjusted:
        ways = "; and by ".join(dict.fromkeys(_estimator(result, m, adjusted) for m in adjusted))
        yield (
            "Because the posterior of a composite, weighted or misspecified likelihood need not "
            f"have the spread of the estimator, we adjusted the draws by {ways}."
        )
        yield _design(result)
        if abs((factor := adjustment.evidence.scale.value) - 1) > 1e-4:
            yield f"The fit multiplied the log-likelihood by {factor:.4g}, which was allowed for."
        if adjustment.options.keep_prior:
            yield "The prior's share of the posterior variance was added to the sampling variance."
    kind = "adjusted" if adjusted else "unadjusted"
    intervals = {"quant": "equal-tailed quantile", "wald": "Wald"}
    used = in_words(intervals[label.rpartition(".")[2]] for label in result.methods)
    df = adjustment.design.df if adjusted else math.inf
    widened = f", widened by the t distribution on {df:g} degrees of freedom" * math.isfinite(df)
    yield (
        f"We report the means and standard deviations of the {kind} draws, with "
        f"{100 * result.ci_level:g}% {used} intervals{widened}."
    )
    if flagged := result.table.loc[result.table["flag"] != "", "param"].nunique():
        yield (
            f"The adjustment does not hold for {flagged} of the quantities, which are flagged and "
            "keep at least their posterior spread."
        )


def _estimator(result: AdjustedPosterior, method: Method, every: Sequence[Method]) -> str:
    if method.estimator == "ij":
        return f"{ESTIMATORS['ij']}, {_JACKKNIVES[result.adjustment.ij_method]}"
    alike = [other for other in every if other.estimator == method.estimator]
    count = min(result.adjustment.options.score_draws, len(result.adjustment.fit.draws))
    meats = {"score": "at one point", "score_avg": f"averaged over {count} draws"}
    return (
        f"{ESTIMATORS[method.estimator]}, with the bread from "
        f"{in_words((_BREADS[m.bread] for m in alike), 'or')} and the meat from the units' scores "
        f"{in_words((meats[m.meat] for m in alike), 'or')}"
    )


def _design(result: AdjustedPosterior) -> str:
    adjustment = result.adjustment
    dependence, design = adjustment.options.dependence, adjustment.design
    sources = {
        Cluster: " (Cameron et al., 2011)"
        if len(design.groupings) > 1
        else " (Liang & Zeger, 1986)",
        HAC: " (Newey & West, 1987)",
        Survey: ", by Taylor linearisation (Binder, 1983)",
        ReplicateWeights: " (Rust & Rao, 1996)",
    }
    source = next((text for kind, text in sources.items() if isinstance(dependence, kind)), "")
    units = adjustment.fit.log_lik.units
    return f"The {units} log-likelihood terms were treated as {design.description}{source}."


def of_posterior(result: Posterior) -> Iterator[str]:
    """Yield the sentences for a cut, semi-modular, updated or sharded posterior."""
    found = result.diagnostics
    if isinstance(result, ModularPosterior):
        yield from of_modules(result)
    else:
        yield f"The posterior was obtained {_UPDATES.get(result.method, f'by {result.method}')}."
        if result.method == "psis" and "pareto_k" in found:
            yield f"The Pareto k of the weights was {found['pareto_k']:.2f}."
        if "converged" in found:
            verb = "converged in" if found["converged"] else "had not converged after"
            yield f"It {verb} {found['iterations']} iterations."
    yield (
        f"The model was evaluated in {STAN}. We report the means, standard deviations and "
        f"{100 * result.ci_level:g}% equal-tailed intervals of {len(result.sample)} draws."
    )


def of_modules(result: ModularPosterior, gammas: str | None = None) -> Iterator[str]:
    """Yield what was done about the feedback, at the result's own γ or at `gammas`."""
    found, shared = result.diagnostics, in_words(result.recipe.shared)
    if "gamma" not in found:
        yield (
            "We computed the cut posterior (Plummer, 2015; Frazier & Nott, 2022), in which the "
            f"draws of {shared} come from the first module alone, with no feedback from the second."
        )
    else:
        tempered = {
            "power": "loss (Carmona & Nicholls, 2020)",
            "marginal": "marginal likelihood (after Frazier & Nott, 2022)",
        }
        yield (
            f"We computed the semi-modular posterior, in which the feedback on {shared} is limited "
            f"by tempering the second module's {tempered[found['kind']]}, at γ = "
            f"{gammas or format(found['gamma'], 'g')}; 0 gives the cut and 1 the full posterior."
        )
    used = in_words(_CONDITIONALS[name] for name, count in found["methods"].items() if count)
    yield (
        f"For each draw of {shared}, the second module's parameters were drawn from their "
        f"conditional posterior{'' if gammas else f' by {used}'}."
    )
