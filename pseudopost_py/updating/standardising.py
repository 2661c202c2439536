"""Refuse a program that standardises its data, whose parameters change meaning between batches."""

import re
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from pseudopost_py.arrays import Floats
from pseudopost_py.errors import InputError
from pseudopost_py.stan.program import Program
from pseudopost_py.stan.target import Target, Term
from pseudopost_py.updating.likelihood import Parts, bare_code

_SUMMARY = re.compile(r"\b(?:mean|sd|variance|quantile|qr_\w+)\s*\(([^;]*)")
_TOTAL = re.compile(r"\b(?:sum|max|min|norm2|dot_self)\s*\(")
_BLOCK = re.compile(
    r"\b(functions|(?:transformed\s+)?(?:data|parameters)|model|generated\s+quantities)\s*\{"
)


def refuse_standardising(parts: Parts) -> None:
    """Raise if the program summarises a data variable, and that ties its rows together.

    Sufficient statistics are summaries too, but leave the log-likelihood a sum over rows. So the
    test is whether the effect of changing the first row depends on the last.
    """
    program, points = parts.program, parts.points[:3]

    def likelihood(changed: Program) -> Floats:
        if parts.units:
            return changed.constrain(points, parts.units.columns, strict=False).sum(axis=1)  # type: ignore[no-any-return]
        term = Term(changed.with_data({"use_priors": 0}), jacobian=False)
        return Target([term], constants=True).log_density(points, strict=False)

    units = len(parts.units.columns) if parts.units else -1
    for name in _summarised(program):
        shape = np.shape(program.data[name])
        axis = shape.index(units if units in shape else max(shape))
        tied = False
        with suppress(InputError):  # The changed data may break a constraint.
            tied = _rows_interact(program, name, axis, likelihood)
        if tied:
            raise InputError(
                f"The model centres, scales or decomposes `{name}` using all its rows, so its "
                "parameters mean something else in each batch of data. Standardise beforehand, "
                "with the same constants for every batch (in brms, write `0 + Intercept`), or "
                "update with `data` and `all_data`."
            )


def _summarised(program: Program) -> list[str]:
    """Name the data arrays that the code, outside generated quantities, may summarise."""
    pieces = _BLOCK.split(bare_code(program))
    blocks = {" ".join(k.split()): v for k, v in zip(pieces[1::2], pieces[2::2], strict=True)}
    blocks.pop("generated quantities", None)
    direct = set(re.findall(r"\w+", " ".join(_SUMMARY.findall(" ".join(blocks.values())))))
    prepared = blocks.get("transformed data", "")
    code = prepared + blocks.get("functions", "")
    indirect = re.findall(r"\w+", prepared) if _SUMMARY.search(code) or _TOTAL.search(code) else []
    return [
        name
        for name, kind in program.info["inputs"].items()
        if kind.get("dimensions")
        and name in program.data
        and (
            (kind["type"] == "real" and name in indirect)
            or (kind["type"] in ("real", "int") and name in direct)
        )
    ]


def _rows_interact(
    program: Program, name: str, axis: int, likelihood: Callable[[Program], Floats]
) -> bool:
    rows = np.moveaxis(np.asarray(program.data[name]), axis, 0)
    if len(rows) < 3 or not rows.size:
        return False

    def changed(*which: int) -> Floats:
        other = rows.copy()
        for row in which:
            gaps = np.abs(rows.astype(float) - rows[row]).reshape(len(rows), -1).sum(axis=1)
            other[row] = rows[gaps.argmax()]
        return likelihood(program.with_data({name: np.moveaxis(other, 0, axis)}))

    neither, first, last, both = changed(), changed(0), changed(-1), changed(0, -1)
    interaction = both - first - last + neither
    # A constant that sufficient statistics drop may interact; only the parameters' part matters.
    return bool(np.ptp(interaction) > 1e-11 * (1 + np.abs(neither).max()))
