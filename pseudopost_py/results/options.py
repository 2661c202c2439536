"""`Options`: the arguments that mean the same in every function. docs/api.md describes them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from pseudopost_py.errors import InputError, check_count, check_level
from pseudopost_py.numerics.blas import single_threaded_blas
from pseudopost_py.progress import showing_progress
from pseudopost_py.results.labels import Defaults, Labels, LabelsLike
from pseudopost_py.sampling import Sampler
from pseudopost_py.sampling.parallel import as_executor
from pseudopost_py.sampling.settings import NutsSettings
from pseudopost_py.stan.names import Names, name_list

Params = str | Sequence[str] | None
SamplerLike = Mapping[str, Any] | None

DEFAULT_DRAWS = 4000  # Stan's own four chains of 1000.
# Keeps our random numbers apart from those of a user who simulates data with `default_rng(seed)`.
_OUR_STREAMS = 4099


@dataclass(frozen=True)
class Options:
    """The user's options, checked."""

    params: Params = None
    draws: int | None = None
    ci_level: float = 0.9
    executor: Executor | None = None
    sampler: SamplerLike = None
    progress: bool = True
    seed: int = 0
    labels: LabelsLike = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if not isinstance(self.params, Collection | None):
            raise InputError(f"`params` must be a name or a list of names, not {self.params!r}.")
        if self.params is not None and not self.named:
            raise InputError("There is nothing to report: `params` is empty. Leave it out.")
        if self.draws is not None:
            check_count("draws", self.draws, 2)
        check_level(self.ci_level)
        if not isinstance(self.progress, bool | np.bool_):
            raise InputError(f"`progress` must be True or False, not {self.progress!r}.")
        check_count("seed", self.seed, 0)
        self.new_sampler()
        self.naming  # noqa: B018  Reading the labels checks them.

    @cached_property
    def naming(self) -> Labels:
        return Labels.given(self.labels)

    def in_stan_names(self, variables: Collection[str], defaults: Defaults) -> Self:
        """Put Stan's names for the labels and patterns in `params`, once, before the work."""
        labels = self.naming.with_defaults(defaults)
        return replace(self, params=labels.resolve(self.named, variables) or None, labels=labels)

    def for_names(self, names: Names, defaults: Defaults) -> Self:
        """The same where the elements are known too, so that the labels can be checked."""
        options = self.in_stan_names(names.variables, defaults)
        options.naming.check(names)
        return options

    @property
    def named(self) -> list[str]:
        """The names in `params`; none if it was left out."""
        return name_list(self.params)

    def new_sampler(self, stream: int = 0) -> Sampler:
        """Return a sampler whose random numbers the seed fixes, and other streams do not share."""
        seeds = np.random.SeedSequence(int(self.seed), spawn_key=(_OUR_STREAMS, stream))
        settings = NutsSettings.of(self.sampler)
        return Sampler(np.random.default_rng(seeds), settings, as_executor(self.executor))

    @contextmanager
    def working(self, title: str) -> Iterator[None]:
        """Show progress under `title`, and leave the cores to Stan."""
        with showing_progress(title, self.progress), single_threaded_blas():
            yield
