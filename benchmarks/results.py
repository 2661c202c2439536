"""What labels, tests, comparisons, tables and reports cost beside the adjustment itself.

Each is timed as a function and as a command, in processor time, on a small and a large fit.
"""

import tempfile
import warnings
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
from timing import command, timed

import pseudopost_py as pp

SIZES = {"small": (300, 8), "large": (3000, 150)}  # units, coefficients
DRAWS = 2000


def fit(X, y, rng):
    """Exact draws of a regression with sd 1, as a table."""
    inverse = np.linalg.inv(X.T @ X)
    b = rng.multivariate_normal(inverse @ X.T @ y, inverse, DRAWS)
    parts = {"b": b, "log_lik": -0.5 * (y - b @ X.T) ** 2}
    names = [f"{name}[{k + 1}]" for name, each in parts.items() for k in range(each.shape[1])]
    return pd.DataFrame(np.hstack(list(parts.values())), columns=names)


def measure(units, size):
    rng = np.random.default_rng(units)
    X, y = rng.normal(size=(units, size)), rng.normal(size=units)
    for name, columns in ("all", size), ("half", size // 2):
        fit(X[:, :columns], y, rng).to_csv(f"{name}.csv", index=False, float_format="%.6g")
    text = Path("all.csv").read_text()
    Path("sheet.csv").write_text(text.replace(",", ";").replace(".", ","), "cp1252")
    names = [f"x{k}" for k in range(size)]

    def adjusted(file="all.csv", **options):
        return pp.PseudoPosterior(file, progress=False).adjust(**options)

    def compared():
        pp.compare({n: pp.PseudoPosterior(f"{n}.csv") for n in ("all", "half")}, progress=False)

    jobs = {
        "adjust": (adjusted, []),
        "with labels": (
            lambda: adjusted(labels={"b": names}),
            ["--labels", f"b={','.join(names)}"],
        ),
        "with Holm tests": (lambda: adjusted().tests(), ["--tests"]),
        "with simultaneous tests": (
            lambda: adjusted().tests(0, "simultaneous"),
            ["--tests", "simultaneous"],
        ),
        "with a LaTeX table": (lambda: pp.format_table(adjusted(), "latex"), ["-o", "t.tex"]),
        "with a report": (lambda: adjusted().report("r.html"), ["-o", "r.html"]),
    }
    lines = {name: (job, ["adjust", "all.csv", *more]) for name, (job, more) in jobs.items()}
    lines["from semicolons and commas"] = lambda: adjusted("sheet.csv"), ["adjust", "sheet.csv"]
    lines["compare two fits"] = compared, ["compare", "all.csv", "half.csv"]
    seconds = {
        name: {"function": timed(job, repeats=2)[1][1], "command": timed(command, *line)[1][1]}
        for name, (job, line) in lines.items()
    }
    return pd.DataFrame(seconds).T


if __name__ == "__main__":
    warnings.simplefilter("ignore", pp.PseudopostWarning)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        table = pd.concat({name: measure(*size) for name, size in SIZES.items()}, axis=1)
    print("Seconds to adjust:", table.iloc[0].round(2).to_dict())
    print((table / table.iloc[0]).round(1).to_string())
