"""What the rewrite costs: terms against a hand-written `log_lik`, gradients against the original.

python benchmarks/terms.py
"""

import os
from functools import partial
from pathlib import Path

import numpy as np
from timing import shortest

from pseudopost_py.model.model import Model
from pseudopost_py.stan.program import Program
from pseudopost_py.stan.target import Target, Term

FILE = Path(__file__).parent / "programs" / "forms.stan"
FORMS = {1: "vectorised", 2: "GLM", 3: "loop", 4: "mixture, accumulated"}


def ratios(form, n, rng):
    data = {"n": n, "k": 5, "form": form, "X": rng.normal(size=(n, 5)), "y": rng.normal(size=n)}
    data["hit"], u = rng.integers(2, size=n), rng.normal(0, 0.1, (2_000_000 // n, 6))
    with Model.open(FILE, data) as model, Program(FILE, data) as original:
        derived, written, rewritten, plain = shortest(
            partial(model.derived.at, u),
            partial(original.constrain, u, original.names.select("log_lik")),
            partial(Target([Term(model.program)]).gradient, u),
            partial(Target([Term(original)]).gradient, u),
        )
    return derived / written, rewritten / plain


if __name__ == "__main__":
    os.environ["PSEUDOPOST_WORKERS"] = "1"
    for form, name in FORMS.items():
        for n in 100, 20_000:
            terms, gradients = ratios(form, n, np.random.default_rng(0))
            print(f"{name:22} n {n:6}: terms {terms:.2f} (1.5), gradients {gradients:.2f} (1.1)")
