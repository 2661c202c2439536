"""The options of each subcommand. One that is not given is None, so the library's default holds."""

from argparse import ArgumentParser

from pseudopost_py.cli.values import BoundsList, Listed, Numbers, Sources, count, number_or_path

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


def _rows(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--params", action=Listed, metavar="NAME", help="the table's rows: beta 'Sigma[1,2]' 'b_*'")
    labels = "what to call them: b=age,dose 'sigma=residual sd', or a JSON file"
    add("--labels", nargs="+", action="extend", metavar="NAME=TEXT", help=labels)


def _seed(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", type=count, metavar="N", help="fixes the draws (default 0)")


def _summary(parser: ArgumentParser) -> None:
    _rows(parser)
    level = "the level of the intervals (default 0.9)"
    parser.add_argument("--ci-level", type=float, metavar="P", help=level)
    _seed(parser)


def _tests(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("tests", "P-values, in place of the intervals.").add_argument
    controls = "how to allow for their number: holm (default), fdr, simultaneous, none"
    add("--tests", nargs="?", const="holm", metavar="CONTROL", help=controls)
    add("--null", action=Numbers, metavar="X", help="one value (default 0), or one for each row")
    add("--alpha", type=float, metavar="P", help="the level (default: 1 less --ci-level)")


def _posterior(parser: ArgumentParser) -> None:
    """The options of a command that ends in one posterior."""
    _summary(parser)
    parser.add_argument("--save-draws", metavar="CSV", help="save them, as input to the next step")
    _sampling(parser)
    _tests(parser)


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
    _summary(parser)
    _tests(parser)
    add = parser.add_argument_group("method", "Lists run every combination.").add_argument
    add(
        "--estimator",
        action=Listed,
        metavar="E",
        help="ij (default), sandwich, ofs, magnitude, naive",
    )
    add(
        "--bread",
        action=Listed,
        metavar="B",
        help="mcmc (default), hessian_mle, hessian_map, hessian_mean",
    )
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


def compare(parser: ArgumentParser) -> None:
    """The fits of `compare`."""
    add = parser.add_argument
    fits = "each fit's name and its draws: a folder, a file or a quoted pattern"
    add("fits", nargs="+", metavar="NAME=DRAWS", help=fits)
    add("--model", dest="models", nargs="+", metavar="STAN", help="one for all, or one for each")
    add(
        "--data", dest="data_files", nargs="+", metavar="JSON", help="the same; ids are the first's"
    )
    _reading(parser)
    add("--lik-scale", type=float, metavar="X", help="the factor on log_lik in the targets")
    parser.set_defaults(model=None, data=None)


def _modules(parser: ArgumentParser, *, suspect: bool = False) -> None:
    add = parser.add_argument
    add("fit", nargs="*", metavar="CSV", help=f"module one's draws, if there are any: {_FIT}")
    add("--upstream", nargs="+", metavar="CSV", help="the same, as an option")
    _program(parser, required=True, data="its data")
    add("--suspect", action=Listed, required=suspect, metavar="NAME", help="module two's outcomes")
    add("--observed", action=Listed, metavar="NAME", help="all the outcomes, if that is unclear")
    add("--shared", action=Listed, metavar="NAME", help="what module one fixes (default phi)")
    rate = "the data that multiplies module two's loss (default nu2); with --suspect, a number"
    add("--rate", type=number_or_path, metavar="NAME", help=rate)


def _module_two(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--method", help="for module two: auto (default), laplace, importance, mcmc")
    add("--kind", help="of semi-modular posterior: power (default), marginal")
    add("--module-two", metavar="STAN", help="module two alone, where marginal asks for it")


def cut(parser: ArgumentParser) -> None:
    """The options of `cut_posterior` and `semi_modular_posterior`."""
    _modules(parser)
    gamma = "for a semi-modular posterior: from 0, the cut, to 1, the full posterior"
    parser.add_argument("--gamma", type=float, metavar="G", help=gamma)
    _module_two(parser)
    _posterior(parser)


def path(parser: ArgumentParser) -> None:
    """The options of `semi_modular_path`."""
    add = parser.add_argument
    _modules(parser)
    add("--gammas", action=Numbers, metavar="G", help="from 0, the cut, to 1, the full posterior")
    add("--predict", action=Listed, metavar="NAME", help="the outcomes that score each gamma")
    add("--name-lli", metavar="NAME", help="or their log densities (default log_lik), or none")
    add("--rate-one", type=float, metavar="X", help="module one's learning rate (default 1)")
    add("--summary", action="store_true", help="give only the predictive criterion")
    _module_two(parser)
    _summary(parser)
    _sampling(parser)


def conflict(parser: ArgumentParser) -> None:
    """The options of `module_conflict`."""
    _modules(parser, suspect=True)
    parser.add_argument("--summary", action="store_true", help="give only the test, as one row")
    _summary(parser)
    _sampling(parser)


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
    add("--save-prior", metavar="JSON", help="save the result as a prior for the next update")
    _posterior(parser)


def _row_variables(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--size", action=Listed, metavar="NAME", help="the variable with the number of rows")
    add(
        "--rows", action=Listed, metavar="NAME", help="those with an entry a row (default: by size)"
    )


def shards(parser: ArgumentParser) -> None:
    """The options of `fit_shards` and `split_data`."""
    add = parser.add_argument
    add("files", nargs="*", metavar="JSON", help="the data of each shard")
    _program(parser, required=True, data="or all the data, to be split")
    add("--shards", type=count, metavar="N", help="into how many")
    _row_variables(parser)
    add("--by", metavar="SOURCE", help="groups to keep whole: a variable, or FILE.csv:COLUMN")
    add("--groups", action=Listed, metavar="NAME", help="the variables with an entry a group")
    add("--group-size", action=Listed, metavar="NAME", help="the one with the number of groups")
    add("--shared", action=Listed, metavar="NAME", help="the global parameters (default: all)")
    add("--combine", help="ep (default), consensus, meta")
    add("--max-iterations", type=count, metavar="N", help="of ep (default 20)")
    _reading(parser)
    _posterior(parser)


def leave_future_out(parser: ArgumentParser) -> None:
    """The options of `leave_future_out`."""
    add = parser.add_argument
    add("--model", metavar="STAN", required=True, help="the Stan program")
    add("--data", metavar="JSON", required=True, help="the whole series, in time order")
    add("--start", type=count, required=True, metavar="N", help="the rows that the first fit sees")
    add("--ahead", type=count, metavar="N", help="the rows that each forecast covers (default 1)")
    _row_variables(parser)
    add("--exact", action="store_true", help="refit before every forecast")
    add("--summary", action="store_true", help="give only the totals, as one row")
    _reading(parser)
    _seed(parser)
    _sampling(parser)


def _prior_and_likelihood(parser: ArgumentParser, *, required: bool) -> None:
    parser.add_argument("fit", nargs="+", metavar="CSV", help=f"the draws: {_FIT}")
    _program(parser, required=required, data="the data that the fit saw")
    _reading(parser)
    parser.add_argument("--name-prior", metavar="NAME", help="the log prior (default lprior)")


def sensitivity(parser: ArgumentParser) -> None:
    """The options of `power_sensitivity`."""
    _prior_and_likelihood(parser, required=False)
    _rows(parser)


def power_scale(parser: ArgumentParser) -> None:
    """The options of `power_scale`."""
    add = parser.add_argument
    _prior_and_likelihood(parser, required=True)
    add("--prior", type=float, metavar="X", help="the power of the prior (default 1)")
    add("--likelihood", type=float, metavar="X", help="the power of the likelihood (default 1)")
    add("--method", help="auto (default), psis, importance, refit, smc")
    _posterior(parser)


def _sampling(parser: ArgumentParser) -> None:
    draws = "how many (default: as many as came in, or 4000)"
    parser.add_argument("--draws", type=count, metavar="N", help=draws)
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
