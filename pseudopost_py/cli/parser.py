"""The subcommands and their help."""

import sys
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Sequence
from typing import Any, NoReturn

from pseudopost_py import __version__
from pseudopost_py.cli import options
from pseudopost_py.cli.values import count

_ABOUT = "Calibrated pseudo-posteriors, cut posteriors and posterior updating for Stan."
_PROGRAM = "--model m.stan --data d.json"
_HELP = {
    "install-cmdstan": ("install CmdStan and a C++ compiler, unless they are there", [""]),
    "example": ("run a worked example", ["ptsd", "hpv --seed 2"]),
    "explain": (
        "say which statements of a program are likelihood, and what its units are",
        [_PROGRAM, f"{_PROGRAM} --observed y"],
    ),
    "check": (
        "say whether a fit can be adjusted; exit with 1 if not",
        ["out/*.csv", f"out/*.csv {_PROGRAM} --cluster school"],
    ),
    "adjust": (
        "give a composite, weighted or misspecified fit valid SEs and intervals",
        [
            "out/*.csv",
            "out/*.csv --params beta sigma --bounds sigma=0: --output table.csv",
            f"out/*.csv {_PROGRAM} --estimator ij,sandwich",
            "out/*.csv --cluster people.csv:school --format latex",
            "out/*.csv --data d.json --strata stratum --psu psu",
        ],
    ),
    "compare": (
        "rank fits of the same units by how well they predict those that are left out",
        ["small=out1 large=out2", "small=out1 large=out2 --model a.stan b.stan --data d.json"],
    ),
    "cut": (
        "draw module two given module one, with no feedback or only some",
        [
            f"{_PROGRAM} --suspect y --output report.html",
            f"one/*.csv {_PROGRAM} --shared phi --save-draws cut.csv",
            f"{_PROGRAM} --suspect y --gamma 0.1",
        ],
    ),
    "path": (
        "go from the cut to the full posterior, and say how well each step predicts",
        [f"{_PROGRAM} --suspect y", f"{_PROGRAM} --suspect y --gammas 0,0.1,1 --predict z"],
    ),
    "conflict": (
        "test whether a suspect outcome disagrees with the rest of the model",
        [f"{_PROGRAM} --suspect y", f"{_PROGRAM} --suspect y --summary --format json"],
    ),
    "update": (
        "update a posterior with new data, without fitting everything again",
        [
            "out/*.csv --model m.stan --data old.json --all-data all.json",
            "out/*.csv --model m.stan --new-data may.json --save-draws may.csv",
            "may.csv --model m.stan --new-data june.json --output report.html",
        ],
    ),
    "shards": (
        "fit large data in pieces, and combine the fits",
        [f"{_PROGRAM} --shards 8 --size N", "north.json south.json --model m.stan --shared mu tau"],
    ),
    "leave-future-out": (
        "score a time-series model by forecasts from its own past",
        [f"{_PROGRAM} --size N --start 50", f"{_PROGRAM} --size N --start 50 --ahead 4 --summary"],
    ),
    "sensitivity": (
        "say how much each quantity depends on the prior and on the likelihood",
        [f"out/*.csv {_PROGRAM}"],
    ),
    "power-scale": (
        "give the posterior with the prior or the likelihood raised to a power",
        [f"out/*.csv {_PROGRAM} --prior 0.5"],
    ),
    "report": (
        "adjust a fit, and write one HTML page with figures, diagnostics and methods",
        ["out/*.csv --output report.html", f"out/*.csv {_PROGRAM} -o report.html -o table.tex"],
    ),
}
_OPTIONS = {
    "explain": [options.explain],
    "check": [options.fit, options.dependence],
    "adjust": [options.fit, options.adjustment, options.dependence],
    "report": [options.fit, options.adjustment, options.dependence],
    "compare": [options.compare, options.dependence],
    "cut": [options.cut],
    "path": [options.path],
    "conflict": [options.conflict],
    "update": [options.update],
    "shards": [options.shards],
    "leave-future-out": [options.leave_future_out],
    "sensitivity": [options.sensitivity],
    "power-scale": [options.power_scale],
}
_POSITIONAL = {
    **dict.fromkeys(["explain", "leave-future-out"], ""),
    **dict.fromkeys(["cut", "path", "conflict"], "[CSV ...] "),
    "compare": "NAME=DRAWS NAME=DRAWS [...] ",
    "shards": "[JSON ...] ",
}


class _Parser(ArgumentParser):
    """No abbreviations, which a new option would break, and no page of usage with an error."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(
            allow_abbrev=False, formatter_class=RawDescriptionHelpFormatter, **settings
        )

    def error(self, message: str) -> NoReturn:
        if "required: CSV" in message:
            message += " (put the files before the options)"
        self.exit(2, f"pseudopost: error: {message}. See `{self.prog} --help`.\n")


def _examples(lines: Sequence[str]) -> str:
    return "\n".join(["examples:", *(f"  pseudopost {line}".rstrip() for line in lines)])


def build() -> ArgumentParser:
    """Return the parser of the whole command."""
    firsts = [f"{name} {examples[0]}" for name, (_, examples) in _HELP.items()]
    parser = _Parser(prog="pseudopost", description=_ABOUT, epilog=_examples(firsts))
    parser.add_argument("--version", action="version", version=f"pseudopost {__version__}")
    chooser = parser.add_subparsers(dest="command", metavar="COMMAND", title="commands")
    commands = {
        name: chooser.add_parser(
            name,
            help=about,
            description=f"{about[0].upper()}{about[1:]}.",
            epilog=_examples([f"{name} {line}" for line in examples]),
        )
        for name, (about, examples) in _HELP.items()
    }
    commands["example"].add_argument("name", nargs="?", help="leave it out to list them")
    commands["example"].add_argument("--seed", type=count, metavar="N", help="default 1")
    for name, groups in _OPTIONS.items():
        for add_to in groups:
            add_to(commands[name])
        options.output(commands[name], required=name == "report")
        commands[name].usage = f"%(prog)s {_POSITIONAL.get(name, 'CSV [CSV ...] ')}[options]"
    return parser


def parse(argv: Sequence[str] | None) -> Namespace:
    """Return the arguments, or raise `SystemExit` after printing help or a mistake."""
    parser = build()
    args = parser.parse_args(argv)
    if args.command is None:
        parser.print_help(sys.stderr)
        parser.exit(2)
    return args
