"""`ModularOptions`: the shared options, with those of every cut and semi-modular posterior."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

from pseudopost_py.errors import InputError, check_choice, option
from pseudopost_py.model import ObservedLike, SharedLike
from pseudopost_py.model.model import outcome_names
from pseudopost_py.results import Options
from pseudopost_py.stan.names import name_list, variable_of

METHODS = ("laplace", "importance", "mcmc")


class Division(NamedTuple):
    """How the user divides the program: by its `suspect` outcomes, or by what is `shared`.

    `weight` multiplies the suspect terms.
    """

    shared: tuple[str, ...] = ()
    suspect: tuple[str, ...] = ()
    observed: tuple[str, ...] | None = None
    weight: float = 1.0

    @classmethod
    def of(
        cls,
        shared: SharedLike,
        suspect: ObservedLike,
        observed: ObservedLike = None,
        rate: object = None,
    ) -> Division:
        """Check the arguments. `rate` is a number, or None."""
        if suspect is None:
            for name, value in ("observed", observed), ("rate", rate):
                if value is not None:
                    raise InputError(
                        f"`{name}={value!r}` concerns the terms of the outcomes in "
                        f"{option('suspect')}, so name those too."
                    )
            return cls(_shared_names("phi" if shared is None else shared))
        if rate is not None and not (isinstance(rate, Real) and 0 < float(rate) < float("inf")):
            raise InputError(
                f"With {option('suspect')}, `rate` is a positive number that multiplies the "
                f"suspect terms, not {rate!r}. The program needs no variable for it."
            )
        return cls(
            () if shared is None else _shared_names(shared),
            outcome_names(suspect, "suspect"),
            None if observed is None else outcome_names(observed),
            1.0 if rate is None else float(rate),
        )


@dataclass(frozen=True)
class ModularOptions(Options):
    method: str = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("method", self.method, ("auto", *METHODS))


def _shared_names(shared: str | Sequence[str]) -> tuple[str, ...]:
    """Return the names of the shared variables, once each."""
    names = tuple(dict.fromkeys(name_list(shared)))
    if not names:
        raise InputError('`shared` must name the variables that module one fixes, like ["phi"].')
    for name in names:
        if not isinstance(name, str) or variable_of(name) != name:
            raise InputError(
                f"`shared` takes the names of whole variables, not {name!r}. Declare the shared "
                "elements as a variable of their own."
            )
    return names
