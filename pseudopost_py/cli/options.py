"""The options of each subcommand. One that is not given is None, so the library's default holds."""

from argparse import ArgumentParser

from pseudopost_py.cli.values import BoundsList, Listed, Sources, count, number_or_path

EXTENSIONS = {
    ".txt": "text",
    ".csv": "csv",
    ".json": "json",
    ".md": "markdown",
    ".markdown": "markdown",
    ".tex": "latex",
    ".html": "html",
    ".htm": "html",
}
_FIT = "a CSV file for each chain, a folder or a quoted pattern"


def _program(parser: ArgumentParser, *, required: bool, data: str) -> None:
    add = parser.add_argument
    add("--model", metavar="STAN", required=required, help="the Stan program")
    add("--data", metavar="JSON", help=data)


def _reading(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--observed", action=Listed, metavar="NAME", help="the outcomes, if the program is unclear")
    add("--name-lli", metavar="NAME", help="the units' log-likelihood (default log_lik), or none")


def explain(parser: ArgumentParser) -> None:
    """The options of `explain_model`."""
    _program(parser, required=True, data="its data")
    _reading(parser)


def _summary(parser: ArgumentParser, params: str) -> None:
    add = parser.add_argument
    add("--params", action=Listed, metavar="NAME", help=params)
    add("--ci-level", type=float, metavar="P", help="the level of the intervals (default 0.9)")
    add("--seed", type=count, metavar="N", help="fixes all random numbers (default 0)")


def fit(parser: ArgumentParser) -> None:
    """What `check`, `adjust` and `report` read."""
    add = parser.add_argument
    add("fit", nargs="+", metavar="CSV", help=f"the draws: {_FIT}")
    _program(parser, required=False, data="its data; without --model, only a source of ids")
    _reading(parser)
    add("--log-lik", nargs="+", metavar="CSV", help="a draws by units table, if the fit has none")
    add("--lik-scale", type=float, metavar="X", help="the factor on log_lik in the target")


def adjustment(parser: ArgumentParser) -> None:
    """The options of `PseudoPosterior.adjust`, and where its searches start."""
    _summary(parser, "variables or elements, such as beta 'Sigma[1,2]'")
    add = parser.add_argument_group("method", "Lists run every combination.").add_argument
    add("--estimator", action=Listed, metavar="E", help="ij (default), sandwich, ofs, naive")
    add("--bread", action=Listed, metavar="B", help="mcmc (default), hessian_mle, hessian_map")
    add("--meat", action=Listed, metavar="M", help="score (default), score_avg")
    add("--ci", action=Listed, metavar="C", help="quantile (default), wald")
    add("--ij-method", metavar="I", help="auto (default), gradient, debiased, proxy, score")
    add("--correction", metavar="C", help="for small samples: auto (default), jackknife, CR2, CR1")
    add("--score-draws", type=count, metavar="N", help="draws for score_avg (default 200)")
    add("--keep-prior", action="store_true", help="add the prior's share of the variance")
    add("--bounds", action=BoundsList, metavar="NAME=LO:HI", help="such as sigma=0: rho=-1:1")
    add("--opt", metavar="FILE", help="where the search for the MLE starts: JSON or optimiser CSV")
    add("--opt-map", metavar="FILE", help="the same for the MAP")
    add("--init", metavar="FILE", help="the same for both")


def dependence(parser: ArgumentParser) -> None:
    """The designs."""
    about = "Choose one design. A SOURCE is a variable of --data, or FILE.csv:COLUMN."
    add = parser.add_argument_group("dependent units", about).add_argument
    add("--cluster", action=Sources, metavar="SOURCE", help="cluster ids; several for multi-way")
    add("--no-small-sample", action="store_true", help="no correction, and no t intervals")
    add("--hac", nargs="?", const=True, type=count, metavar="LAG", help="a time series, in order")
    add("--lag", type=count, metavar="LAG", help="the same as --hac LAG")
    add("--frequency", metavar="SOURCE", help="how many identical units each row stands for")
    add("--survey", action="store_true", help="single rows with sampling weights, if nothing more")
    add("--strata", metavar="SOURCE", help="a survey's strata")
    add("--psu", action=Sources, metavar="SOURCE", help="its sampling units; one for each stage")
    add("--fpc", action=Sources, metavar="SOURCE", help="their population counts, or fractions")
    add("--lonely-psu", metavar="RULE", help="fail (default), adjust, certainty, average")
    add("--domain", metavar="SOURCE", help="1 for the rows of the survey that were fitted, else 0")
    add("--replicates", metavar="SOURCE", help="replicate weights, such as 'design.csv:rep*'")
    add("--weights", metavar="SOURCE", help="the full-sample weights that go with them")
    add("--kind", help="of replicates: JK1, JKn, BRR, Fay, bootstrap, SDR")
    add("--scale", type=float, metavar="X", help="the design's scale, in place of --kind")
    add("--rscales", metavar="SOURCE", help="a factor for each replicate")
    add("--rho", type=float, metavar="X", help="Fay's coefficient")
    add("--df", type=float, metavar="X", help="the replicates' degrees of freedom")


def cut(parser: ArgumentParser) -> None:
    """The options of `cut_posterior` and `semi_modular_posterior`."""
    add = parser.add_argument
    add("fit", nargs="*", metavar="CSV", help=f"module one's draws: {_FIT}")
    add("--upstream", nargs="+", metavar="CSV", help="the same, as an option")
    _program(parser, required=True, data="its data")
    add("--suspect", action=Listed, metavar="NAME", help="module two's outcomes; no CSV is needed")
    add("--observed", action=Listed, metavar="NAME", help="all the outcomes, if that is unclear")
    add("--shared", action=Listed, metavar="NAME", help="what module one fixes (default phi)")
    add("--method", help="auto (default), laplace, importance, mcmc")
    _summary(parser, "the rows of the table")
    _drawing(parser)
    add = parser.add_argument_group("semi-modular", "A joint program needs no CSV.").add_argument
    add("--gamma", type=float, metavar="G", help="from 0, the cut, to 1, the full posterior")
    rate = "the data that multiplies module two's loss (default nu2); with --suspect, a number"
    add("--rate", type=number_or_path, metavar="NAME", help=rate)
    add("--kind", help="power (default), marginal")
    add("--module-two", metavar="STAN", help="module two alone, where marginal asks for it")


def update(parser: ArgumentParser) -> None:
    """The options of `update_posterior`."""
    add = parser.add_argument
    add("fit", nargs="+", metavar="CSV", help=f"the posterior so far: {_FIT}; or a saved prior")
    _program(parser, required=True, data="the data that the fit saw")
    add("--all-data", metavar="JSON", help="what it should have seen; needs --data")
    add("--new-data", metavar="JSON", help="or the new batch alone")
    add("--shared", action=Listed, metavar="NAME", help="the global parameters, for new groups")
    add("--method", help="auto (default), psis, importance, refit, smc, normal")
    add("--family", help="of the parametric prior: normal (default), t")
    add("--df", type=float, metavar="X", help="the t prior's degrees of freedom")
    _reading(parser)
    _summary(parser, "the rows of the table")
    add("--save-prior", metavar="JSON", help="save the result as a prior for the next update")
    _drawing(parser)


def _drawing(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--draws", type=count, metavar="N", help="how many (default: as many as came in)")
    add("--save-draws", metavar="CSV", help="save them, as input to the next step")
    add = parser.add_argument_group("sampler", "For any runs of NUTS.").add_argument
    add("--chains", type=count, metavar="N", help="long chains side by side (default 4)")
    add("--iter-warmup", type=count, metavar="N", help="warm-up iterations of each chain")
    add("--adapt-delta", type=float, metavar="P", help="the first target acceptance (default 0.8)")
    add("--max-treedepth", type=count, metavar="N", help="default 10")
    add("--inits", type=number_or_path, metavar="X", help="a radius, or a JSON file of parameters")


def output(parser: ArgumentParser, *, required: bool = False) -> None:
    """Where the result goes, and what is said on the way."""
    add = parser.add_argument_group("output").add_argument
    kinds = "a .txt, .csv, .json, .md or .tex table, or an .html report; may be repeated"
    add("-o", "--output", action="append", metavar="FILE", required=required, help=kinds)
    formats = dict.fromkeys(EXTENSIONS.values())
    add("--format", choices=formats, metavar="F", help=f"for stdout: {', '.join(formats)}")
    add("--digits", type=count, metavar="N", help="decimals; CSV and JSON always have them all")
    add("--title", help="the report's title")
    add("--strict", action="store_true", help="on any warning, write no file and exit with 1")
    add("-q", "--quiet", action="store_true", help="print only warnings and errors on stderr")
