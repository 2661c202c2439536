"""Calibrated pseudo-posteriors, cut posteriors and posterior updating for Stan.

A Python port of Mark Lai's R package pseudopost. The public names are imported on first use, so
importing the package is quick and installs nothing.
"""

lazy from pseudopost_py.adjust.compare import compare
lazy from pseudopost_py.adjust.designs import HAC, Cluster, Frequency, ReplicateWeights, Survey
lazy from pseudopost_py.adjust.functions import (
    adjust_posterior_draws,
    pl_godambe,
    pl_ij,
    pl_magnitude_adj,
    pl_ofs,
    transform_to_target,
)
lazy from pseudopost_py.adjust.magnitude import magnitude_adjust, refit_magnitude_adjust
lazy from pseudopost_py.adjust.pseudo_posterior import PseudoPosterior, adjust_pseudo_posterior
lazy from pseudopost_py.adjust.requirements import check_pl_requirements
lazy from pseudopost_py.adjust.result import AdjustedPosterior
lazy from pseudopost_py.draws.to_arviz import to_arviz
lazy from pseudopost_py.errors import ComputationError, InputError, PseudopostError, StanError
lazy from pseudopost_py.examples.groups import simulate_groups
lazy from pseudopost_py.examples.hpv import hpv_data
lazy from pseudopost_py.examples.ising import ising_data, simulate_ising
lazy from pseudopost_py.findings import Finding, PseudopostWarning
lazy from pseudopost_py.model.bundled import bundled_data, bundled_model, bundled_path
lazy from pseudopost_py.model.compiling import compile_model
lazy from pseudopost_py.model.explain import explain_model, pointwise_log_lik
lazy from pseudopost_py.modular.conflict import ModuleConflict, module_conflict
lazy from pseudopost_py.modular.cut import cut_posterior
lazy from pseudopost_py.modular.learning_rate import learning_rate
lazy from pseudopost_py.modular.path import SemiModularPath, semi_modular_path
lazy from pseudopost_py.modular.propagation import Propagation
lazy from pseudopost_py.modular.result import ModularPosterior
lazy from pseudopost_py.modular.semi_modular import semi_modular_posterior
lazy from pseudopost_py.report.modular_plots import (
    plot_conditional_density,
    plot_conditional_ellipses,
    plot_conditional_moments,
    plot_posteriors,
    plot_semi_modular_path,
    plot_variance_split,
)
lazy from pseudopost_py.report.network import plot_ising_network
lazy from pseudopost_py.report.page import write_report
lazy from pseudopost_py.report.plots import (
    plot_densities,
    plot_influence,
    plot_intervals,
    plot_se_ratios,
)
lazy from pseudopost_py.report.tables import format_table
lazy from pseudopost_py.results.posterior import Posterior
lazy from pseudopost_py.results.result import Result
lazy from pseudopost_py.shards.fit import ShardedPosterior, fit_shards
lazy from pseudopost_py.shards.split import split_data
lazy from pseudopost_py.stan.install import install_cmdstan
lazy from pseudopost_py.updating.future import FutureValidation, leave_future_out
lazy from pseudopost_py.updating.prior import ParametricPrior, fit_prior
lazy from pseudopost_py.updating.prior_file import load_prior
lazy from pseudopost_py.updating.result import UpdatedPosterior
lazy from pseudopost_py.updating.sensitivity import power_scale, power_sensitivity
lazy from pseudopost_py.updating.update import update_posterior

__version__ = "0.1.0"
__all__ = [
    "HAC",
    "AdjustedPosterior",
    "Cluster",
    "ComputationError",
    "Finding",
    "Frequency",
    "FutureValidation",
    "InputError",
    "ModularPosterior",
    "ModuleConflict",
    "ParametricPrior",
    "Posterior",
    "Propagation",
    "PseudoPosterior",
    "PseudopostError",
    "PseudopostWarning",
    "ReplicateWeights",
    "Result",
    "SemiModularPath",
    "ShardedPosterior",
    "StanError",
    "Survey",
    "UpdatedPosterior",
    "adjust_posterior_draws",
    "adjust_pseudo_posterior",
    "bundled_data",
    "bundled_model",
    "bundled_path",
    "check_pl_requirements",
    "compare",
    "compile_model",
    "cut_posterior",
    "explain_model",
    "fit_prior",
    "fit_shards",
    "format_table",
    "hpv_data",
    "install_cmdstan",
    "ising_data",
    "learning_rate",
    "leave_future_out",
    "load_prior",
    "magnitude_adjust",
    "module_conflict",
    "pl_godambe",
    "pl_ij",
    "pl_magnitude_adj",
    "pl_ofs",
    "plot_conditional_density",
    "plot_conditional_ellipses",
    "plot_conditional_moments",
    "plot_densities",
    "plot_influence",
    "plot_intervals",
    "plot_ising_network",
    "plot_posteriors",
    "plot_se_ratios",
    "plot_semi_modular_path",
    "plot_variance_split",
    "pointwise_log_lik",
    "power_scale",
    "power_sensitivity",
    "refit_magnitude_adjust",
    "semi_modular_path",
    "semi_modular_posterior",
    "simulate_groups",
    "simulate_ising",
    "split_data",
    "to_arviz",
    "transform_to_target",
    "update_posterior",
    "write_report",
]
