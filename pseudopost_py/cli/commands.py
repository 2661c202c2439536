"""What each subcommand does. Each returns its exit status and the text for stdout."""

from argparse import Namespace
from collections.abc import Callable, Collection
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Any

import pandas as pd

import pseudopost_py as pp
from pseudopost_py import examples
from pseudopost_py.cli.console import Console
from pseudopost_py.cli.inputs import Inputs, flags, given
from pseudopost_py.cli.outputs import FAILED, Outputs
from pseudopost_py.cli.saved import draws_csv
from pseudopost_py.draws import as_draws
from pseudopost_py.errors import InputError, check_choice, check_level
from pseudopost_py.results import Account, Options, Posterior, Reportable
from pseudopost_py.sampling.settings import NutsSettings
from pseudopost_py.stan.names import variable_of
from pseudopost_py.stan.source import as_source
lazy from pseudopost_py.adjust import methods
lazy from pseudopost_py.adjust.pseudo_posterior import adjusted_posterior
lazy from pseudopost_py.modular.second_stage import with_known_params
lazy from pseudopost_py.updating.prior_file import to_json

Done = tuple[int, str]


def install_cmdstan(args: Namespace, console: Console) -> Done:
    return 0, f"{pp.install_cmdstan()}\n"


def example(args: Namespace, console: Console) -> Done:
    names = [found.name for found in iter_modules(examples.__path__)]
    # Importing the others as well would only slow the usual case.
    names = [args.name] if args.name in names and _example(args.name) else names
    modules = {name: module for name in names if (module := _example(name))}
    if args.name is None:
        return 0, "".join(f"{name:6} {module.__doc__}\n" for name, module in modules.items())
    text = modules[check_choice("example", args.name, modules)].run(**given(args, "seed"))
    return 0, f"{text}\n"


def _example(name: str) -> Any:
    module = import_module(f"{examples.__name__}.{name}")
    return module if hasattr(module, "run") else None


def _reading(args: Namespace) -> dict[str, Any]:
    """Return the keyword arguments that say how the program is to be read."""
    options = given(args, "model", "observed", "name_lli")
    return options | {"name_lli": None} if args.name_lli == "none" else options


def explain(args: Namespace, console: Console) -> Done:
    inputs, outputs = Inputs(args), Outputs(args, console)
    options = _reading(args)
    options |= inputs.stan_data
    outputs.spare(inputs.files)
    if "html" in {*outputs.files.values(), outputs.stdout}:
        raise InputError("`explain` writes a table, not a report. Choose another format.")
    return outputs.deliver(_Explanation(pp.explain_model(**options)))


class _Explanation(Reportable):
    """The table of `explain_model`, under its notes."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.table, self.findings = table, ()

    @property
    def account(self) -> Account:
        return Account("\n".join(self.table.attrs["notes"]), "")


def _fit_options(args: Namespace, inputs: Inputs) -> dict[str, Any]:
    """Return the keyword arguments that `check` and `adjust` share."""
    options = _reading(args) | given(args, "lik_scale") | inputs.stan_data
    options["dependence"] = inputs.dependence()
    if args.model is None and inputs.data_used:
        del options["data"]
    if args.log_lik:
        options["log_lik"] = inputs.chains(args.log_lik, "log_lik")
    return options


def _chains(args: Namespace, inputs: Inputs, console: Console) -> tuple[Any, Outputs]:
    """Read the draws, but only once the outputs are known to be writable."""
    outputs = Outputs(args, console)
    outputs.spare({Path(path): "draws" for path in args.fit})  # as by a second `out/*.csv`
    files = inputs.chains(args.fit) if args.fit else []
    outputs.spare(inputs.files)
    return as_draws(files) if files else None, outputs


def check(args: Namespace, console: Console) -> Done:
    inputs = Inputs(args)
    options = _fit_options(args, inputs)
    fit, outputs = _chains(args, inputs, console)
    result = pp.check_pl_requirements(fit, **options)
    status, text = outputs.deliver(result)
    if not result.ok:
        failed = result.checks[-1]
        console.say("error", f"The check of {failed.name} failed." if text else failed.message)
    return status if result.ok else FAILED, text


def adjust(args: Namespace, console: Console) -> Done:
    valid: dict[str, Collection[str]] = {
        "estimator": methods.ESTIMATORS,
        "bread": methods.BREADS,
        "meat": methods.MEATS,
        "ci": methods.INTERVALS,
        "ij_method": methods.IJ_METHODS,
        "correction": methods.CORRECTIONS,
    }
    chosen = given(args, *valid)
    for option, values in chosen.items():  # now, rather than after a minute of compiling
        methods.choices(option, values, valid[option])
    inputs = Inputs(args)
    options = _fit_options(args, inputs) | chosen | _common(args, "score_draws", "keep_prior")
    options |= {k: inputs.point(v) for k, v in given(args, "opt", "opt_map", "init").items()}
    fit, outputs = _chains(args, inputs, console)
    if args.command == "report" and fit.origin in ("cut", "semi-modular"):
        raise InputError(
            f"These are the draws of a {fit.origin} posterior, which cannot be adjusted. For its "
            "report, give `pseudopost cut` an --output that ends in .html."
        )
    result = adjusted_posterior(fit, args.params, bounds=dict(args.bounds or ()) or None, **options)
    return outputs.deliver(result)


def _common(args: Namespace, *others: str) -> dict[str, Any]:
    if args.ci_level is not None:
        check_level(args.ci_level)
    return given(args, "ci_level", "seed", *others)


def _drawing(args: Namespace) -> dict[str, Any]:
    """Return the keyword arguments that `cut` and `update` share."""
    options = _common(args, "model", "shared", "method", "draws")
    options["sampler"] = given(args, *(each.name for each in fields(NutsSettings)))
    # Saved draws keep everything, since the next step may need it.
    return options if args.save_draws else options | given(args, "params")


def cut(args: Namespace, console: Console) -> Done:
    inputs = Inputs(args)
    options = _drawing(args) | given(args, "suspect", "observed")
    options["data"] = inputs.stan_data.get("data")
    partial = given(args, "rate", "kind", "module_two")
    if args.suspect and "rate" in partial:
        options["rate"] = partial.pop("rate")
    args.fit += args.upstream or ()
    if args.gamma is None and partial:
        raise InputError(f"{flags(partial)} is for a semi-modular posterior, and needs --gamma.")
    if args.gamma is None and not (args.fit or args.suspect):
        raise InputError(
            "Give --suspect, or module one's CSV files before the options, or --gamma."
        )
    upstream, outputs = _chains(args, inputs, console)
    with_known_params(Options(args.params), as_source(args.model), upstream)
    if args.gamma is None:
        result = pp.cut_posterior(upstream, **options)
    else:
        result = pp.semi_modular_posterior(
            gamma=args.gamma, upstream=upstream, **options, **partial
        )
    return _deliver_posterior(args, result, outputs, {})


def update(args: Namespace, console: Console) -> Done:
    inputs = Inputs(args)
    options = _drawing(args) | given(args, "family", "df")
    options |= _reading(args) | inputs.stan_data
    if any(variable_of(name) == options.get("name_lli", "log_lik") for name in args.params or ()):
        options["params"] = args.params  # An update computes it only when it is asked to.
    if (args.all_data is None) == (args.new_data is None) or (args.all_data and not args.data):
        raise InputError("Give --data (what the fit saw) with --all-data, or give --new-data.")
    if len(args.fit) == 1 and args.fit[0].lower().endswith(".json"):
        prior, args.fit = inputs.add(args.fit[0], "prior"), []
        fit, outputs = prior, _chains(args, inputs, console)[1]
    else:
        fit, outputs = _chains(args, inputs, console)
    result, saved = pp.update_posterior(fit, **options), {}
    if args.save_prior:
        latest = options["all_data" if args.all_data else "new_data"]
        shape = given(args, "model", "observed", "shared", "family", "df")
        saved[args.save_prior] = to_json(pp.fit_prior(result, data=latest, **shape))
    return _deliver_posterior(args, result, outputs, saved)


def _deliver_posterior(
    args: Namespace, result: Posterior, outputs: Outputs, saved: dict[str, str]
) -> Done:
    if args.save_draws:
        saved[args.save_draws] = draws_csv(result.sample)
    return outputs.deliver(result, saved)


COMMANDS: dict[str, Callable[[Namespace, Console], Done]] = {
    "install-cmdstan": install_cmdstan,
    "example": example,
    "explain": explain,
    "check": check,
    "adjust": adjust,
    "report": adjust,
    "cut": cut,
    "update": update,
}
