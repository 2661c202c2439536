"""The programs of this folder, their data, and draws that need no sampler."""

from pathlib import Path

import numpy as np

from pseudopost_py.model.model import Model

PROGRAMS = Path(__file__).parent / "programs"
N, M, LENGTHS = 12, 5, np.array([3, 5, 4])
STARTS = np.cumsum(LENGTHS) - LENGTHS
_rng = np.random.default_rng(0)
x, y, w, z = _rng.normal(size=N), _rng.normal(size=N), _rng.uniform(1, 2, N), _rng.normal(size=M)
count, hit, order = 1 + _rng.poisson(1, N), _rng.integers(2, size=N), _rng.permutation(N)
DATA = {"n": N, "m": M, "G": 3, "x": x, "y": y, "w": w, "z": z, "count": count, "hit": hit}
DATA |= {"order": order + 1, "start": STARTS + 1, "length": LENGTHS, "limit": 3.0}
a, b, sigma = 0.3, -0.6, 1.4
mu, POINT = a + b * x, np.array([[a, b, np.log(sigma)]])


def opened(program, form, data=DATA, **options):
    return Model.open(PROGRAMS / f"{program}.stan", data | {"form": form}, **options)


def by_group(values):
    return np.add.reduceat(values, STARTS)
