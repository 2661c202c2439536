"""The types of Stan's built-in functions, as the installed stanc lists them."""

from collections.abc import Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple

from pseudopost_py.language.nodes import UNKNOWN, Type
from pseudopost_py.stan.cache import remembered
from pseudopost_py.stan.install import find_cmdstan
from pseudopost_py.stan.source import stanc

# The types that Stan may promote each base type to, cheapest first.
_PROMOTIONS = {
    "int": ("int", "real", "complex"),
    "real": ("real", "complex"),
    **{base: (base, f"complex_{base}") for base in ("vector", "row_vector", "matrix")},
}


class Signature(NamedTuple):
    arguments: tuple[Type, ...]
    result: Type


@cache
def _listing() -> dict[str, str]:
    """Return each function's signatures as unparsed text, since a program needs only a few."""

    def ask() -> bytes:
        lines = stanc("--dump-stan-math-signatures", about="its list of functions").splitlines()
        groups = groupby(sorted(lines), lambda line: line.partition("(")[0])
        return "\n".join(";".join(group) for _, group in groups).encode()

    text = remembered("signatures", repr(find_cmdstan()), ask).decode()
    return {line.partition("(")[0]: line for line in text.split("\n")}


@cache
def signatures(name: str) -> tuple[Signature, ...]:
    """Return the signatures of a built-in function, except those with tuples or functions."""
    found = []
    for line in _listing().get(normalised(name), "").split(";"):
        arguments, _, result = line.partition("(")[2].partition(") => ")
        if result and "(" not in arguments + result:
            types = tuple(map(_type, arguments.split(", "))) if arguments else ()
            found.append(Signature(types, _type(result)))
    return tuple(found)


@cache
def _type(text: str) -> Type:
    axes, _, base = text.removeprefix("data ").rpartition(" ")
    return Type(base, axes.count(",") + 1 if axes else 0)


def normalised(name: str) -> str:
    """Turn `_lupdf` into `_lpdf` and `_lupmf` into `_lpmf`; leave other names as they are."""
    if name.endswith(("_lupdf", "_lupmf")):
        return f"{name[:-4]}{name[-3:]}"
    return name


def best_match(candidates: Sequence[Signature], given: Sequence[Type]) -> Signature | None:
    """Return the signature that takes `given` with the fewest promotions, as Stan chooses."""
    costs = [(_cost(given, each.arguments), each) for each in candidates]
    return min(((c, each) for c, each in costs if c is not None), default=(0, None))[1]


def _cost(given: Sequence[Type], wanted: Sequence[Type]) -> int | None:
    """Count the promotions that turn `given` into `wanted`; None if no promotions do."""
    if len(given) != len(wanted):
        return None
    total = 0
    for have, want in zip(given, wanted, strict=True):
        promotions = _PROMOTIONS.get(have.base, (have.base,))
        if have.dims != want.dims or want.base not in promotions:
            return None
        if (within := _cost(have.slots, want.slots)) is None:
            return None
        total += promotions.index(want.base) + within
    return total


@cache
def result_of(name: str, given: tuple[Type, ...]) -> Type:
    """Return the type of a call of a built-in function."""
    found = best_match(signatures(name), given)
    return found.result if found else UNKNOWN


@cache
def acts_on_scalars(name: str, arity: int) -> bool:
    """Say whether a function takes scalars to a scalar. Its other forms then work elementwise."""
    return any(
        len(arguments) == arity and all(each.is_scalar for each in (*arguments, result))
        for arguments, result in signatures(name)
    )


@cache
def vectorised_arguments(name: str, given: tuple[Type, ...]) -> tuple[bool, ...] | None:
    """Say which arguments a density is vectorised over, or None if it cannot be split.

    Those have more axes than the least that any signature allows in their position. In
    `multi_normal(y | mu, Sigma)` an array of vectors `y` is vectorised, and a vector `mu` is not.
    """
    forms = [each.arguments for each in signatures(name) if len(each.arguments) == len(given)]
    if not forms or not all(each.is_numeric for each in given):
        return None
    least = [min(each.rank for each in position) for position in zip(*forms, strict=True)]
    over = tuple(each.rank > rank for each, rank in zip(given, least, strict=True))
    if any(many and each == Type("matrix") for each, many in zip(given, over, strict=True)):
        return None
    single = [element_of(each) if many else each for each, many in zip(given, over, strict=True)]
    outcome_varies = any(form[0].rank > least[0] for form in forms)
    known = result_of(name, tuple(single)) != UNKNOWN
    return over if known and (outcome_varies or not any(over)) else None


def element_of(container: Type) -> Type:
    """Return the type of `x[i]`."""
    if container.dims:
        return container._replace(dims=container.dims - 1)
    prefix = "complex_" if container.base.startswith("complex") else ""
    if container.rank == 2:
        return Type(f"{prefix}row_vector")
    return Type("complex" if prefix else "real") if container.rank else UNKNOWN
