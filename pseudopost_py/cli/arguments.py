"""From a command's options to the keyword arguments that several functions share."""

from argparse import Namespace
from dataclasses import fields
from typing import Any

from pseudopost_py.cli.inputs import Inputs, given
from pseudopost_py.errors import check_level
from pseudopost_py.sampling.settings import NutsSettings


def reading(args: Namespace) -> dict[str, Any]:
    """Return those that say how the program is to be read."""
    options = given(args, "model", "observed", "name_lli")
    return options | {"name_lli": None} if args.name_lli == "none" else options


def summary(inputs: Inputs) -> dict[str, Any]:
    """Return those that say what the table holds."""
    args = inputs.args
    if getattr(args, "ci_level", None) is not None:
        check_level(args.ci_level)
    return given(args, "params", "ci_level", "seed") | {"labels": inputs.labels()}


def sampling(args: Namespace) -> dict[str, Any]:
    """Return those of any function that makes draws of its own."""
    settings = given(args, *(each.name for each in fields(NutsSettings)))
    return given(args, "model", "draws", "seed") | {"sampler": settings}


def drawing(inputs: Inputs) -> dict[str, Any]:
    """Return those of any function that returns a posterior."""
    args = inputs.args
    options = summary(inputs) | sampling(args) | given(args, "shared", "method")
    if getattr(args, "save_draws", None):  # They keep everything, since the next step may need it.
        options.pop("params", None)
    return options
