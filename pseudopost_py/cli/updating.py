"""The subcommands that reweight or combine: updates, shards, forecasts and power-scaling."""

from argparse import Namespace

import pandas as pd

import pseudopost_py as pp
from pseudopost_py.cli import arguments
from pseudopost_py.cli.console import Console
from pseudopost_py.cli.inputs import Inputs, flags, given
from pseudopost_py.cli.outputs import Done, Outputs, read_draws
from pseudopost_py.errors import InputError
from pseudopost_py.stan.names import variable_of
from pseudopost_py.updating.prior_file import to_json


def update(args: Namespace, console: Console) -> Done:
    inputs = Inputs(args)
    options = arguments.drawing(inputs) | given(args, "family", "df")
    options |= arguments.reading(args) | inputs.stan_data
    if any(variable_of(name) == options.get("name_lli", "log_lik") for name in args.params or ()):
        options["params"] = args.params  # An update computes it only when it is asked to.
    if (args.all_data is None) == (args.new_data is None) or (args.all_data and not args.data):
        raise InputError("Give --data (what the fit saw) with --all-data, or give --new-data.")
    if len(args.fit) == 1 and args.fit[0].lower().endswith(".json"):
        prior, args.fit = inputs.add(args.fit[0], "prior"), []
        fit, outputs = prior, read_draws(inputs, console)[1]
    else:
        fit, outputs = read_draws(inputs, console)
    result, saved = pp.update_posterior(fit, **options), {}
    if args.save_prior:
        latest = options["all_data" if args.all_data else "new_data"]
        shape = given(args, "model", "observed", "shared", "family", "df")
        saved[args.save_prior] = to_json(pp.fit_prior(result, data=latest, **shape))
    return outputs.deliver(result, saved)


def shards(args: Namespace, console: Console) -> Done:
    inputs, outputs = Inputs(args), Outputs(args, console)
    options = arguments.drawing(inputs) | arguments.reading(args)
    options |= given(args, "combine", "max_iterations")
    split = given(args, "shards", "rows", "size", "by", "groups", "group_size")
    if args.files and (split or args.data):
        raise InputError(
            f"{flags(split or ['data'])} is for splitting one data set, not for shards."
        )
    if not (args.files or (args.data and args.shards is not None)):
        raise InputError("Give a JSON file for each shard, or --data with --shards and --size.")
    if args.by and args.by not in inputs.stan_data["data"]:
        split["by"] = inputs.values(args.by)
    parts = [inputs.add(file, f"shard {k}") for k, file in enumerate(args.files, 1)]
    outputs.spare(inputs.files)
    data = parts or pp.split_data(inputs.stan_data["data"], **split | given(args, "seed"))
    return outputs.deliver(pp.fit_shards(data, **options))


def leave_future_out(args: Namespace, console: Console) -> Done:
    inputs, outputs = Inputs(args), Outputs(args, console)
    options = arguments.sampling(args) | arguments.reading(args) | inputs.stan_data
    outputs.spare(inputs.files)
    result = pp.leave_future_out(
        **options, **given(args, "start", "ahead", "rows", "size", "exact")
    )
    totals = {name: getattr(result, name) for name in ("elpd", "se", "mcse", "refits")}
    return outputs.deliver(result, table=pd.DataFrame([totals]) if args.summary else None)


def sensitivity(args: Namespace, console: Console) -> Done:
    inputs = Inputs(args)
    options = arguments.summary(inputs) | arguments.reading(args) | inputs.stan_data
    fit, outputs = read_draws(inputs, console)
    return outputs.deliver(pp.power_sensitivity(fit, **options, **given(args, "name_prior")))


def power_scale(args: Namespace, console: Console) -> Done:
    if not (powers := given(args, "prior", "likelihood")):
        raise InputError(
            "Give a power as --prior or --likelihood. To see what depends on either, use "
            "`pseudopost sensitivity`."
        )
    inputs = Inputs(args)
    options = arguments.drawing(inputs) | arguments.reading(args) | given(args, "name_prior")
    fit, outputs = read_draws(inputs, console)
    data = inputs.stan_data.get("data", {})
    return outputs.deliver(pp.power_scale(fit, data=data, **options, **powers))
