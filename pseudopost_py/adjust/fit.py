"""`Fit`: the draws and the model, with each piece that the estimators share computed once."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from pseudopost_py.adjust import identity
from pseudopost_py.adjust.log_lik import LogLik, Recomputed, Saved
from pseudopost_py.arrays import Floats, Ints
from pseudopost_py.draws import InMemory, as_draws, log_lik_matrix
from pseudopost_py.draws.frame import Frame
from pseudopost_py.draws.layout import check_units
from pseudopost_py.draws.loss import UnitTerms
from pseudopost_py.draws.summary import sampling_problems
from pseudopost_py.draws.unconstrain import parameter_values, unconstrain_rounded, unit_vectors
from pseudopost_py.errors import ComputationError, InputError, listing
from pseudopost_py.numerics.blas import single_threaded_blas
from pseudopost_py.numerics.maps import covariance
from pseudopost_py.stan.data import DataLike
from pseudopost_py.stan.program import Program
from pseudopost_py.stan.source import ModelLike
from pseudopost_py.stan.target import Target, Term

DRAWS_PER_PARAMETER = 5
_FEWEST_DRAWS = 10


class Fit:
    """A fit of a pseudo-likelihood, with its program if the user gave one."""

    def __init__(
        self, fit: Any, model: ModelLike | None, data: DataLike | None, name_lli: str, log_lik: Any
    ) -> None:
        self.draws = as_draws(fit)
        if self.draws.origin in ("cut", "semi-modular"):
            raise InputError(
                f"This is a {self.draws.origin} posterior. The adjustments assume one posterior "
                "with one likelihood, and their theory does not apply to it."
            )
        if self.draws.origin == "adjusted":
            raise InputError("These draws are adjusted already. Pass the original fit.")
        if len(self.draws) < _FEWEST_DRAWS:
            raise InputError(f"The fit has only {len(self.draws)} draws; hundreds are needed.")
        self.name_lli = name_lli
        self._given = None if log_lik is None else log_lik_matrix(log_lik, self.draws)
        if model is None and data is not None:
            raise InputError("`data` was given without `model`. Pass both, or neither.")
        self.program = None if model is None else Program(model, data, self.draws.seed)
        if self.program and data is None and (inputs := self.program.info["inputs"]):
            raise InputError(
                f"The model needs its data ({listing(inputs)}), which a fit does not keep. Pass "
                "`data=` as a mapping or a JSON path."
            )

    @contextmanager
    def working(self) -> Iterator[None]:
        """Leave the cores to the evaluators and the CSV reader, and no process behind."""
        with ExitStack() as stack:
            if self.program:
                stack.enter_context(self.program)
            if self.program or not isinstance(self.draws.store, InMemory):
                stack.enter_context(single_threaded_blas())
            yield

    def require_model(self, purpose: str) -> Program:
        if self.program is None:
            raise InputError(
                f"{purpose} needs the Stan program and its data, which a fit does not keep. Pass "
                '`model=` and `data=`, or use estimator="ij", which needs neither.'
            )
        return self.program

    @cached_property
    def variables(self) -> dict[str, Ints]:
        """The columns of the parameters or, without a model, of everything that may be one."""
        if self.program:
            return {
                name: self.draws.names.select(name) for name in self.program.parameters.variables
            }
        columns = self.draws.names.variables
        return {name: columns[name] for name in self.draws.variables if name != self.name_lli}

    def finite_values(self, columns: Ints) -> Floats:
        """Return the draws of those of `columns` that are always finite."""
        values = self.draws.store.columns(columns)
        return values[:, np.isfinite(values).all(axis=0)]

    @cached_property
    def problems(self) -> list[str]:
        """What is wrong with the sampling."""
        return sampling_problems(self.draws, self.variables)

    @cached_property
    def units(self) -> UnitTerms | None:
        """The model's own `log_lik`, unless it has none or the user gave a different one."""
        if self.program is None or self.name_lli not in self.program.names.variables:
            return None
        units = UnitTerms(self.program, self.name_lli)
        differs = self._given is not None and self._given.shape[1] != len(units.columns)
        return None if differs else units

    @cached_property
    def log_lik(self) -> LogLik:
        name, names, lengths = self.name_lli, self.draws.names, self.draws.chain_lengths
        if self._given is not None:
            everything = np.arange(self._given.shape[1])
            return LogLik(Saved(InMemory(self._given), everything), everything.shape, name, lengths)
        if name in names.variables:
            check_units(names, "The fit", name)
            saved = Saved(self.draws.store, names.variables[name])
            return LogLik(saved, names.shape(name), name, lengths)
        if self.units:
            shape = self.units.program.names.shape(name)
            return LogLik(Recomputed(self.units, self.u), shape, name, lengths)
        raise InputError(
            f"The fit has no `{name}`; it has {listing(self.draws.variables, 40)}. Add a generated "
            "quantity with each independent unit's log-likelihood, name it with `name_lli=`, or "
            "pass a `log_lik=` array or a `model=` that computes it."
        )

    @cached_property
    def parameters(self) -> Floats:
        return parameter_values(self.require_model("This method"), self.draws)

    @cached_property
    def u(self) -> Floats:
        """The unconstrained draws."""
        return unconstrain_rounded(self.require_model("This method"), self.parameters)

    @cached_property
    def unit_vectors(self) -> list[str]:
        return unit_vectors(self.program) if self.program else []

    @cached_property
    def _correlation_root(self) -> Floats | None:
        if not self.program or self.unit_vectors:
            return None
        if not 0 < DRAWS_PER_PARAMETER * self.program.size <= len(self.draws):
            return None
        try:
            root = np.linalg.cholesky(covariance(self.u / self._spread))
        except np.linalg.LinAlgError:
            return None
        return root if np.diag(root).min() > 1e-7 else None

    @property
    def joint(self) -> bool:
        """Whether the draws pin down C well enough to be mapped together."""
        return self._correlation_root is not None

    @cached_property
    def _spread(self) -> Floats:
        spread: Floats = self.u.std(axis=0, ddof=1)
        if (stuck := np.ptp(self.u, axis=0) == 0).any():
            names = self.require_model("This method").layout.unconstrained
            raise ComputationError(
                f"{listing(names.take(np.flatnonzero(stuck)))} never moves in the draws. The "
                "sampler was stuck, or the file has too few significant figures (see `sig_figs`)."
            )
        return spread

    @cached_property
    def frame(self) -> Frame:
        """Centred on the mean draw. If `joint`, the draws have covariance I in it."""
        if self.unit_vectors:
            raise ComputationError(
                f"The unit_vector {listing(self.unit_vectors)} has no curvature along its length, "
                'so there is no bread. Use estimator="ij".'
            )
        if self._correlation_root is None:
            return Frame.along(self.u.mean(axis=0), self._spread)
        return Frame(self.u.mean(axis=0), self._spread[:, None] * self._correlation_root)

    def whitened(self, u: Floats) -> Floats:
        """Return the frame's coordinates of (rows, d) unconstrained points."""
        scaled = (u - self.frame.centre) / self._spread
        root = self._correlation_root
        return scaled if root is None else scaled @ np.linalg.inv(root).T

    @cached_property
    def z(self) -> Floats:
        return self.whitened(self.u)

    @property
    def target(self) -> Target:
        """The density that was sampled."""
        return Target([Term(self.require_model("This method"))])

    @cached_property
    def gradients(self) -> Floats:
        """The gradient of the log density at each draw, on the unconstrained scale."""
        return self.target.gradient(self.u, strict=False)[1]

    @cached_property
    def _lp_is_comparable(self) -> bool:
        return identity.lp_is_comparable(self.require_model("This check"), self.draws)

    @cached_property
    def density(self) -> Floats | None:
        """The log density of each draw, Jacobian included, if it can be had."""
        if self.program and not self._lp_is_comparable:
            return self.target.log_density(self.u, strict=False)
        if "lp__" not in self.draws.names.position:
            return None
        values = self.draws.values("lp__")[:, 0]
        return values if np.isfinite(values).all() and np.ptp(values) > 0 else None

    @cached_property
    def compared(self) -> list[str]:
        """Refuse a model or data set that was not fitted; return what was compared."""
        if self.program is None:
            return []
        program, saved, done = self.program, self.log_lik.outline, []
        near = identity.jittered(program, self.parameters[saved.rows])
        if self.units and (self._given is not None or self.name_lli in self.draws.names.variables):
            identity.compare_shapes(self.units, self.draws, self.log_lik.units)
            identity.compare_log_lik(self.units, self.draws, saved, self.u, near)
            done.append(f"`{self.name_lli}`")
        if self._lp_is_comparable:
            identity.compare_lp(program, self.draws, saved.rows, self.u, near)
            done.append("`lp__`")
        if not done:
            identity.compare_gradient(program, self.draws, self.gradients)
        return done or ["the mean gradient"]
