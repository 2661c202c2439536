"""`ModulePartition`: a joint program as two modules, given the outcomes that are suspect."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from pseudopost_py.errors import InputError, listing, option
from pseudopost_py.findings import Finding, note
from pseudopost_py.language.flow import NameSet
from pseudopost_py.language.outcomes import running
from pseudopost_py.model.closure import Closure, split_variable
from pseudopost_py.model.involvement import Involvement
from pseudopost_py.model.model import Model
from pseudopost_py.model.sharing import Shared
from pseudopost_py.model.suspects import sites_of
from pseudopost_py.model.switched_off import switched_off
from pseudopost_py.numerics.arrays import Bools, Floats
from pseudopost_py.stan.names import Names, variable_of
from pseudopost_py.stan.target import Target, Term

_COUPLED = {"simplex", "sum_to_zero_vector", "ordered", "positive_ordered"}


class ModulePartition:
    """Module one is the other outcomes, with the parameters φ that they need. The rest is η.

    `also` names parameters that module one is to fix whether it needs them or not.

    Attributes
    ----------
    loss, trusted
        The sites of the suspect outcomes, and the rest of the likelihood.
    held
        Which unconstrained coordinates are φ's.
    auxiliary
        Those of η that module one samples and discards; see `Closure`.
    shared
        The parameters that have an element in φ, in the program's order.
    """

    def __init__(self, model: Model, suspect: Sequence[str], also: Sequence[str] = ()) -> None:
        self.model, self.suspect = model, tuple(suspect)
        self.loss = sites_of(model, suspect)
        self.trusted = model.likelihood & ~self.loss
        self._check_both_run()
        self.involvement = involvement = Involvement(model)
        named = involvement.coordinates(Shared(model, also).variables if also else ())
        closure = Closure(involvement, involvement.of(model.sites(self.trusted)) | named)
        self.held, self.auxiliary = closure.needed, closure.auxiliary
        self.shared = tuple(name for name in involvement.places if name in closure.variables)
        self._first = self.trusted | model.mask(closure.priors)
        if not self.shared:
            raise InputError("The likelihood of the trusted outcomes involves no parameter.")
        self._check_jacobians()
        self._check_elements(frozenset(also))

    @property
    def own(self) -> NameSet:
        """The parameters that have an element in η."""
        return self.involvement.variables(~self.held)

    @cached_property
    def module_one(self) -> list[Term]:
        """Terms that add up to module one's log density, wherever η is held.

        Stan gives the Jacobian of all parameters or of none. That of η depends on φ only through
        the widths between its bounds and through its multipliers, so those are taken out again.
        """
        model, first = self.model, self.model.term(self._first, jacobian=True)
        stretched = {each.name for each in model.rewrite.stretched}.difference(self.shared)
        widths = model.rewrite.weights(np.zeros(len(self.loss)), stretched)
        return [first, Term(model.program, -1.0, False, None, widths)] if stretched else [first]

    def joint(self, rate: float, free: Bools | None = None) -> Term:
        """Return the target with the suspect terms at `rate`.

        With `free`, it lacks the sites that cannot depend on those coordinates.
        """
        weights = np.where(self.loss, rate, 1.0)
        if free is not None:
            names = self.involvement.variables(free)
            weights *= [bool(site.flow.parameters & names) for site in self.model.rewrite.sites]
        return self.model.term(weights, jacobian=True)

    @cached_property
    def linked(self) -> Bools:
        """The coordinates of φ that module two depends on, through which it would feed back."""
        involvement = self.involvement
        found = involvement.of(self.model.sites(~self._first))
        found |= involvement.coordinates(involvement.in_constraints_of(self.own))
        if self.auxiliary.any():
            found |= involvement.interacting(self.module_one, self.auxiliary)
        return found & self.held

    @cached_property
    def scalars(self) -> Names:
        """The elements of the parameters that φ fixes."""
        program, involvement = self.model.program, self.involvement
        before, after = (
            program.constrain(u, strict=False)
            for u in (involvement.points, involvement.moved(~self.held))
        )
        still = np.flatnonzero(~(np.abs(after - before) > 0).any(axis=0))
        return program.parameters.take(
            np.intersect1d(still, program.parameters.columns_of(self.shared))
        )

    def fixes(self, scalar: str) -> bool:
        """Say whether an element of the program's output is a function of φ alone."""
        variable = self.model.reading.variables[variable_of(scalar)]
        if variable.block == "parameters":
            return scalar in self.scalars.position
        return not (variable.flow.random or variable.flow.parameters & self.own)

    def check_apart(self, u: Floats) -> None:
        """Refuse draws at which module one's likelihood depends on η after all.

        A loss that is flat far from its minimum hides its parameters everywhere else.
        """
        if not self.own & self.involvement.parameters(self.model.sites(self.trusted)):
            return
        slopes = Target([self.model.term(self.trusted)]).gradient(u, strict=False)[1]
        if names := sorted(self.involvement.variables((np.abs(slopes) > 0).any(0) & ~self.held)):
            raise InputError(
                f"Module one depends on {listing(names)} at some values and not at others, so it "
                f"was not seen to need that. Pass {option('shared', names)}."
            )

    def findings(self) -> list[Finding]:
        """State the reading."""
        model, partly = self.model, self.own.intersection(self.shared)
        fixed = [
            listing(self.scalars.take(self.scalars.variables[name]), 5) if name in partly else name
            for name in self.shared
            if name in self.scalars.variables
        ]
        trusted = [name for name in model.outcomes if name not in self.suspect]
        own = [f"the rest of {n}" if n in partly else n for n in self.involvement.places]
        own = [text for text, n in zip(own, self.involvement.places, strict=True) if n in self.own]
        text = (
            f"Module one is the likelihood of {listing(trusted) or 'fixed outcomes'}, and fixes "
            f"{listing(fixed)}. Module two is that of {listing(self.suspect)}, and "
            f"{f'infers {listing(own)}' if own else 'has no parameter of its own'}."
        )
        found = [note("modules", text)]
        if not self.linked.any():
            text = "The modules share no parameter, so there is no feedback to cut."
            found.append(note("nothing_shared", text))
        running_first = model.sites(self._first & model.runs)
        if uses := [site for site in running_first if site.flow.values & set(self.suspect)]:
            text = f"Module one takes the suspect data as given, in {model.quoted(uses)}."
            found.append(note("suspect_as_given", text))
        return found

    def _check_both_run(self) -> None:
        model = self.model
        if not (self.loss & model.runs).any():
            raise switched_off(model, model.sites(self.loss))
        if not (self.trusted & model.runs).any():
            raise InputError(
                f"With {listing(self.suspect)} suspect, no outcome on these data is left for "
                f"module one. Name in {option('suspect')} only those whose model is in doubt."
            )

    def _check_jacobians(self) -> None:
        """Refuse a part of η's Jacobian that depends on φ and cannot be taken out again."""
        reading, only_eta = self.model.reading, self.own.difference(self.shared)
        for node in running(reading.blocks):
            if node.calls("_jacobian") or (node.kind, node.name) == ("increment", "jacobian"):
                inner = [n for n in node.walk(into_calls=True) if n.name == "jacobian"]
                of_phi = any(n.children[0].flow.parameters & set(self.shared) for n in inner)
                if of_phi and any(each.flow.parameters & only_eta for each in node.children):
                    raise InputError(
                        f"{reading.quoted(node)} adds to the Jacobian for parameters of both "
                        "modules. Declare the constraint with `lower`, `upper` or `multiplier`."
                    )
        for name in sorted(only_eta):
            if reading.variables[name].type.slots and self.involvement.in_constraints_of([name]):
                raise InputError(f"Declare the parts of the tuple `{name}` as separate parameters.")

    def _check_elements(self, named: NameSet) -> None:
        """Refuse a parameter whose elements cannot be divided between the modules."""
        involvement, variables = self.involvement, self.model.reading.variables
        idle = ~self.held & ~self.auxiliary
        tied = involvement.variables(involvement.interacting(self.module_one, ~idle))
        stretched = {each.name for each in self.model.rewrite.stretched}.intersection(self.shared)
        if tied := tied | (stretched & involvement.variables(idle)):
            raise split_variable(tied, "its constraints or its prior tie them to the others")
        trusted = self.model.sites(self.trusted)
        both = involvement.parameters(trusted) & involvement.parameters(self.model.sites(self.loss))
        for name in sorted(both.intersection(self.shared) - named):
            is_coupled = _COUPLED.issuperset(variables[name].bases)
            if is_coupled and involvement.has_idle_elements(trusted, name, self.held):
                raise split_variable([name], "its type ties them to the others")
