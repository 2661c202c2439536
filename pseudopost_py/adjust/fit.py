"""`Fit`: the draws and the model, with each piece that the estimators share computed once."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from pseudopost_py.adjust.log_lik import LogLik, Recomputed, Saved
from pseudopost_py.adjust.thresholds import COLLINEAR, DRAWS_PER_PARAMETER, FEWEST_DRAWS
from pseudopost_py.draws import InMemory, as_draws, log_lik_matrix
from pseudopost_py.draws.layout import check_units
from pseudopost_py.draws.summary import fit_findings
from pseudopost_py.draws.unconstrain import parameter_values, unconstrain_rounded, unit_vectors
from pseudopost_py.errors import ComputationError, InputError, listing, option
from pseudopost_py.findings import Finding, note
from pseudopost_py.model import DataLike, Model, ModelLike, ObservedLike, Program, identity
from pseudopost_py.model.frame import Frame
from pseudopost_py.model.pointwise import Derived, Pointwise
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.numerics.blas import single_threaded_blas
from pseudopost_py.numerics.maps import covariance
from pseudopost_py.sampling import Density


class Fit:
    """A fit of a pseudo-likelihood, with its program if the user gave one."""

    unit_kind = "unit"

    def __init__(
        self,
        fit: Any,
        model: ModelLike | None,
        data: DataLike | None,
        observed: ObservedLike,
        name_lli: str | None,
        log_lik: Any,
    ) -> None:
        self.draws = as_draws(fit)
        if self.draws.is_modular:
            raise InputError(
                f"This is a {self.draws.origin} posterior. The adjustments assume one posterior "
                "with one likelihood, and their theory does not apply to it."
            )
        if self.draws.origin == "adjusted":
            raise InputError("These draws are adjusted already. Pass the original fit.")
        if len(self.draws) < FEWEST_DRAWS:
            raise InputError(f"The fit has only {len(self.draws)} draws; hundreds are needed.")
        self.name_lli = name_lli
        self._given = None if log_lik is None else log_lik_matrix(log_lik, self.draws)
        self.log_lik_is_apart = log_lik is not None
        for name, given in ("data", data), ("observed", observed):
            if model is None and given is not None:
                raise InputError(f"`{name}` was given without `model`. Pass both, or neither.")
        self._model = (
            None if model is None else Model.open(model, data, self.draws.seed, observed, name_lli)
        )
        self.program = self._model.program if self._model else None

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
                f"{option('model')} and {option('data')}, or use {option('estimator', 'ij')}, "
                "which needs neither."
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
    def findings(self) -> list[Finding]:
        """What is wrong with the sampling."""
        return fit_findings(self.draws, self.variables)

    @cached_property
    def model(self) -> Model:
        """The program on its data, to be checked at these draws and against their `log_lik`."""
        program, model, saved = self.require_model("This method"), self._model, self._saved
        assert model is not None
        model.near(self.u)
        own = program.names.variables.get(self.name_lli or "", ())
        if saved and (not len(own) or (self._given is not None and saved.units != len(own))):
            model.name_lli, model.saved = None, saved.total[model.rows_checked(len(self.u))]
        return model

    @cached_property
    def _saved(self) -> LogLik | None:
        """The entries that the user gave, or that the fit saved."""
        name, names, lengths = self.name_lli, self.draws.names, self.draws.chain_lengths
        if self._given is not None:
            everything = np.arange(self._given.shape[1])
            saved = Saved(InMemory(self._given), everything)
            return LogLik(saved, everything.shape, name or "log_lik", lengths)
        if name is None or name not in names.variables:
            return None
        check_units(names, "The fit", name)
        saved = Saved(self.draws.store, names.variables[name])
        return LogLik(saved, names.shape(name), name, lengths)

    @cached_property
    def units(self) -> Pointwise | None:
        """The units as the model computes them; None if only their saved values are at hand."""
        if self.program is None:
            return None
        if self._saved and self.model.saved is not None:
            self.compared  # noqa: B018
            saved = self._saved.outline
            return self.model.checked().derived_like(self.u[saved.rows], saved.samples)
        if not (self._saved and self.model.declared):
            # With both, the comparison waits for the first pass over `log_lik`, which it shares.
            self.compared  # noqa: B018
        return self.model.pointwise

    @property
    def is_derived(self) -> bool:
        """Whether the units come from the model block, and not from a `log_lik`."""
        return isinstance(self.units, Derived)

    @cached_property
    def log_lik(self) -> LogLik:
        if self._saved and not self.is_derived:
            return self._saved
        if units := self.units:
            lengths = self.draws.chain_lengths
            return LogLik(Recomputed(units, self.u), units.shape, units.name, lengths)
        has = f"it has {listing(self.draws.variables, 40)}"
        saved = any(name.startswith("log_lik") for name in self.draws.variables)
        if self.draws.coords and not saved:  # from ArviZ
            raise InputError(
                f"The fit has no `log_likelihood` group; {has}. In PyMC, add it with "
                "`pm.compute_log_likelihood(idata)`; in Bambi, with "
                "`model.compute_log_likelihood(idata)`; from NumPyro, with "
                "`az.from_numpyro(mcmc, log_likelihood=True)`. Or pass each independent unit's "
                f"log-likelihood as {option('log_lik')} or, for a Stan fit, its program and data "
                f"as {option('model')} and {option('data')}."
            )
        raise InputError(
            f"The fit has no `{self.name_lli or 'log_lik'}`; {has}. "
            "Pass its Stan program and data as "
            f"{option('model')} and {option('data')}. Or name each independent unit's "
            f"log-likelihood with {option('name_lli')}, or pass it as {option('log_lik')}."
        )

    @property
    def unit_numbers(self) -> Sequence[int]:
        """What users call the entries of `log_lik`."""
        return self.units.numbers if self.units else range(1, self.log_lik.units + 1)

    @cached_property
    def reading(self) -> list[Finding]:
        """What the program was taken to say."""
        if self.program is None:
            return []
        unused = f"`{self.name_lli}` leaves some of these outcomes out, so it was not used."
        found = [note("reading", self.model.summary(self.units))]
        return found + [note("log_lik_unused", unused)] * self.model.agreement.partial

    @cached_property
    def parameters(self) -> Floats:
        return parameter_values(self.require_model("This method"), self.draws)

    @cached_property
    def u(self) -> Floats:
        """The unconstrained draws."""
        return unconstrain_rounded(self.require_model("This method"), self.parameters)

    @property
    def places(self) -> Ints | slice:
        """The unconstrained coordinates that the frame spans."""
        return slice(None)

    @cached_property
    def theta(self) -> Floats:
        return self.u[:, self.places]

    @cached_property
    def unit_vectors(self) -> list[str]:
        return unit_vectors(self.program) if self.program else []

    @cached_property
    def _correlation_root(self) -> Floats | None:
        if not self.program or self.unit_vectors:
            return None
        if not 0 < DRAWS_PER_PARAMETER * self.theta.shape[1] <= len(self.draws):
            return None
        try:
            root = np.linalg.cholesky(covariance(self.theta / self._spread))
        except np.linalg.LinAlgError:
            return None
        return root if np.diag(root).min() > COLLINEAR else None

    @property
    def joint(self) -> bool:
        """Whether the draws pin down C well enough to be mapped together."""
        return self._correlation_root is not None

    @cached_property
    def _spread(self) -> Floats:
        spread: Floats = self.theta.std(axis=0, ddof=1)
        if (stuck := np.ptp(self.theta, axis=0) == 0).any():
            names = np.array(self.require_model("This method").layout.unconstrained)[self.places]
            raise ComputationError(
                f"{listing(names[stuck])} never moves in the draws. The "
                "sampler was stuck, or the file has too few significant figures (see `sig_figs`)."
            )
        return spread

    @cached_property
    def frame(self) -> Frame:
        """Centred on the mean draw. If `joint`, the draws have covariance I in it."""
        if self.unit_vectors:
            raise ComputationError(
                f"The unit_vector {listing(self.unit_vectors)} has no curvature along its length, "
                "so there is no bread.",
                f"Use {option('estimator', 'ij')}.",
            )
        if self._correlation_root is None:
            return Frame.along(self.theta.mean(axis=0), self._spread)
        return Frame(self.theta.mean(axis=0), self._spread[:, None] * self._correlation_root)

    def whitened(self, u: Floats) -> Floats:
        """Return the frame's coordinates of (rows, d) unconstrained points."""
        scaled = (u - self.frame.centre) / self._spread
        root = self._correlation_root
        return scaled if root is None else scaled @ np.linalg.inv(root).T

    @cached_property
    def z(self) -> Floats:
        return self.whitened(self.theta)

    def points(self, z: Floats) -> Floats:
        """Return whole unconstrained points, from a point of the frame for each draw."""
        return self.frame.unconstrained(z)

    @cached_property
    def _heights(self) -> Floats:
        """The log density at the mean draw, and then at the draws where the model is checked."""
        return self.target.log_density(np.vstack([self.u.mean(axis=0), self.model.points]))

    @property
    def mean_is_typical(self) -> bool:
        """False if the mean draw lies in a valley, as it does between sign or label switches."""
        return bool(self._heights[0] >= self._heights[1:].min())

    @property
    def middle(self) -> Floats:
        """A point of the frame in the posterior's bulk: the mean, or else a likely draw."""
        if self.mean_is_typical:
            return self.frame.origin
        return self.whitened(self.model.points[self._heights[1:].argmax()])

    @property
    def target(self) -> Density:
        """The density that was sampled."""
        return Density.of(self.require_model("This method"))

    @cached_property
    def gradients(self) -> Floats:
        """The gradient of the log density at each draw, on the unconstrained scale."""
        return self.target.slopes(self.u)

    @cached_property
    def density(self) -> Floats | None:
        """The log density of each draw, Jacobian included, if it can be had."""
        if self.program:
            saved = identity.comparable_lp(self.program, self.draws)
            return self.target.log_density(self.u) if saved is None else saved
        saved = identity.saved_lp(self.draws)
        return saved if saved is not None and np.isfinite(saved).all() else None

    @cached_property
    def compared(self) -> list[str]:
        """Refuse a model or data set that was not fitted; return what was compared."""
        if self.program is None:
            return []
        done, units = [], self.model.declared
        if units and self._saved:
            saved = self._saved.outline
            identity.compare_log_lik(units, self.draws, self.u, saved.rows, saved.samples, saved.sd)
            done.append(f"`{self.name_lli}`")
        if identity.compare_lp(self.program, self.draws, self.u) is not None:
            done.append("`lp__`")
        if not done:
            identity.compare_gradient(self.program, self.draws, self.gradients)
        return done or ["the mean gradient"]
