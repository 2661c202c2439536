"""The subcommands on fits of a pseudo-likelihood: `check`, `adjust`, `report` and `compare`."""

from argparse import Namespace
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pseudopost_py as pp
from pseudopost_py.adjust import methods
from pseudopost_py.adjust.pseudo_posterior import adjusted_posterior
from pseudopost_py.cli import arguments
from pseudopost_py.cli.console import Console
from pseudopost_py.cli.inputs import Inputs, given
from pseudopost_py.cli.outputs import FAILED, Done, Outputs, read_draws
from pseudopost_py.errors import InputError


def _fit_options(args: Namespace, inputs: Inputs) -> dict[str, Any]:
    """Return the keyword arguments that `check` and `adjust` share."""
    options = arguments.reading(args) | given(args, "lik_scale") | inputs.stan_data
    options["dependence"] = inputs.dependence()
    if args.model is None and inputs.data_used:
        del options["data"]
    if args.log_lik:
        options["log_lik"] = inputs.chains(args.log_lik, "log_lik")
    return options


def check(args: Namespace, console: Console) -> Done:
    inputs = Inputs(args)
    options = _fit_options(args, inputs)
    fit, outputs = read_draws(inputs, console)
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
    options = _fit_options(args, inputs) | chosen | arguments.summary(inputs)
    options |= given(args, "score_draws", "keep_prior")
    options |= {k: inputs.point(v) for k, v in given(args, "opt", "opt_map", "init").items()}
    fit, outputs = read_draws(inputs, console)
    if args.command == "report" and fit.is_modular:
        raise InputError(
            f"These are the draws of a {fit.origin} posterior, which cannot be adjusted. For its "
            "report, give `pseudopost cut` an --output that ends in .html."
        )
    result = adjusted_posterior(fit, bounds=dict(args.bounds or ()) or None, **options)
    return outputs.deliver(result)


def compare(args: Namespace, console: Console) -> Done:
    sources = dict(map(_named, args.fits))
    if len(sources) < len(args.fits):
        raise InputError("Two fits have the same name. Give each its own, as NAME=FOLDER.")
    if args.data_files and not args.models and len(args.data_files) > 1:
        raise InputError("Without --model, give one --data, which is only a source of ids.")
    models, data = (_one_each(getattr(args, k), flag, len(sources)) for k, flag in _PER_FIT.items())
    args.data = data[0]
    inputs, outputs = Inputs(args), Outputs(args, console)
    dependence, options = inputs.dependence(), arguments.reading(args) | given(args, "lik_scale")
    if args.data and not (args.models or inputs.data_used):
        raise InputError("--data was given without --model. Pass both, or neither.")
    fits = {name: inputs.chains([source], f"draws of {name}") for name, source in sources.items()}
    programs: list[dict[str, Any]] = [
        {"model": inputs.add(model, "model"), "data": file and inputs.add(file, "data")}
        if model
        else {}
        for model, file in zip(models, data, strict=True)
    ]
    outputs.spare(inputs.files)
    posts = {
        name: pp.PseudoPosterior(files, **options, **program)
        for (name, files), program in zip(fits.items(), programs, strict=True)
    }
    return outputs.deliver(pp.compare(posts, dependence))


_PER_FIT = {"models": "--model", "data_files": "--data"}


def _named(fit: str) -> tuple[str, str]:
    """Split `NAME=SOURCE`. A source alone is its own name."""
    name, _, source = fit.partition("=")
    return (name, source) if name and source and not Path(fit).exists() else (fit, fit)


def _one_each(values: list[str] | None, flag: str, fits: int) -> list[Any]:
    if values and len(values) not in (1, fits):
        raise InputError(f"Give one {flag} for all the fits, or one for each of the {fits}.")
    return [None] * fits if not values else values * (fits // len(values))
