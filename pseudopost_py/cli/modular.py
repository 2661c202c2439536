"""The subcommands on two modules: `cut`, `path` and `conflict`."""

from argparse import Namespace
from typing import Any

import pandas as pd

import pseudopost_py as pp
from pseudopost_py.cli import arguments
from pseudopost_py.cli.console import Console
from pseudopost_py.cli.inputs import Inputs, flags, given
from pseudopost_py.cli.outputs import Done, Outputs, read_draws
from pseudopost_py.errors import InputError
from pseudopost_py.modular.second_stage import with_known_params
from pseudopost_py.results import Options
from pseudopost_py.stan.source import as_source


def _modules(args: Namespace, console: Console) -> tuple[dict[str, Any], Outputs]:
    """Return the keyword arguments that all three share."""
    inputs = Inputs(args)
    options = arguments.drawing(inputs) | given(args, "suspect", "observed", "rate")
    options["data"] = inputs.stan_data.get("data")
    args.fit += args.upstream or ()
    options["upstream"], outputs = read_draws(inputs, console)
    # With --save-draws the function is given no `params`, so they are checked before the work.
    asked = Options(args.params, labels=options["labels"])
    with_known_params(asked, as_source(args.model), options["upstream"])
    return options, outputs


def cut(args: Namespace, console: Console) -> Done:
    partial = given(args, "kind", "module_two", *["rate"] * (not args.suspect))
    if args.gamma is None and partial:
        raise InputError(f"{flags(partial)} is for a semi-modular posterior, and needs --gamma.")
    if args.gamma is None and not (args.fit or args.upstream or args.suspect):
        raise InputError(
            "Give --suspect, or module one's CSV files before the options, or --gamma."
        )
    options, outputs = _modules(args, console)
    if args.gamma is None:
        return outputs.deliver(pp.cut_posterior(**options))
    return outputs.deliver(pp.semi_modular_posterior(gamma=args.gamma, **options | partial))


def path(args: Namespace, console: Console) -> Done:
    options, outputs = _modules(args, console)
    options |= arguments.reading(args)
    options |= given(args, "gammas", "predict", "rate_one", "kind", "module_two")
    result = pp.semi_modular_path(**options)
    if args.summary:
        return outputs.deliver(result, table=result.criterion)
    return outputs.deliver(result, below=result.details().values())


def conflict(args: Namespace, console: Console) -> Done:
    options, outputs = _modules(args, console)
    result = pp.module_conflict(**options)
    test = {name: getattr(result, name) for name in ("statistic", "df", "blocks", "p_value")}
    return outputs.deliver(result, table=pd.DataFrame([test]) if args.summary else None)
