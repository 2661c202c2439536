"""`ModularOptions`: the shared options, with those of every cut and semi-modular posterior."""

from collections.abc import Sequence
from dataclasses import dataclass

from pseudopost_py.errors import InputError, check_choice
from pseudopost_py.results import Options
from pseudopost_py.stan.names import variable_of

METHODS = ("laplace", "importance", "mcmc")


@dataclass(frozen=True)
class ModularOptions(Options):
    shared: tuple[str, ...] = ()
    method: str = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("method", self.method, ("auto", *METHODS))


def shared_names(shared: str | Sequence[str]) -> tuple[str, ...]:
    """Return the names of the shared variables, once each."""
    names = tuple(dict.fromkeys([shared] if isinstance(shared, str) else shared or ()))
    if not names:
        raise InputError('`shared` must name the variables that module one fixes, like ["phi"].')
    for name in names:
        if not isinstance(name, str) or variable_of(name) != name:
            raise InputError(
                f"`shared` takes the names of whole variables, not {name!r}. Declare the shared "
                "elements as a variable of their own."
            )
    return names
