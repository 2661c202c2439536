"""`Rate`: module two's terms at a share γ of their weight."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pseudopost_py.errors import InputError, listing, option
from pseudopost_py.model import ModulePartition, Program
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.sampling import Density


@dataclass(frozen=True)
class Rate(ABC):
    """`value` is ν′, the factor on module two when it counts in full."""

    value: float

    @abstractmethod
    def at(self, rows: Density, gamma: float) -> Density:
        """Return the same rows of the whole program, with module two's loss tempered by `gamma`."""

    def acts_on(self, rows: Density, eta: Floats) -> Ints:
        """Return the coordinates of η that module two's loss involves at (rows, d) points."""
        whole, half = (self.at(rows, gamma).slopes(eta) for gamma in (1, 0.5))
        return np.flatnonzero((np.abs(whole - half) > 1e-11 * np.abs(whole)).any(axis=0))


@dataclass(frozen=True)
class SuspectRate(Rate):
    """A weight on the terms of the suspect outcomes."""

    partition: ModulePartition

    def at(self, rows: Density, gamma: float) -> Density:
        return replace(rows, terms=[self.partition.joint(gamma * self.value)])


@dataclass(frozen=True)
class DataRate(Rate):
    """The data variable `name`, by which the program itself multiplies module two's loss."""

    name: str

    @classmethod
    def of(cls, program: Program, name: str) -> DataRate:
        """Read the rate from the program's data; it is 1 if they leave it out."""
        inputs: Mapping[str, Any] = program.info["inputs"]
        reals = [key for key, kind in inputs.items() if kind == {"type": "real", "dimensions": 0}]
        if name not in reals:
            raise InputError(
                f"`rate` must name a real scalar in the data block, and {name!r} is not one (it "
                f"has {listing(reals) or 'none'}). For a program without a rate, name module two's "
                f"outcomes in {option('suspect')}."
            )
        value = program.data.get(name, 1.0)
        if np.ndim(value) or not 0 < value < np.inf:
            raise InputError(
                f"`{name}` is {value} in `data`. Give module two's full rate there, 1 for a "
                "likelihood; `gamma` then multiplies it."
            )
        return cls(float(value), name)

    def times(self, gamma: float) -> dict[str, float]:
        """Return the change of data that tempers module two by `gamma`."""
        return {self.name: gamma * self.value}

    def at(self, rows: Density, gamma: float) -> Density:
        return rows.with_data(self.times(gamma))

    def check(self, rows: Density, eta: Floats) -> None:
        """Refuse a rate that does nothing at the (rows, d) `eta`, or is not a mere factor."""
        whole, half, quarter = (self.at(rows, gamma).log_density(eta) for gamma in (1, 0.5, 0.25))
        # The density is linear in a mere factor, so this second difference is then constant.
        loss, bend = 2 * (whole - half), whole - 3 * half + 2 * quarter
        rounding = 1e-10 * np.abs(whole).max()
        if not np.ptp(loss) > rounding or not np.ptp(bend) < 1e-6 * np.ptp(loss) + rounding:
            raise InputError(
                f"`{self.name}` does not multiply a term of the model block. Write module two as "
                f"`target += {self.name} * ...`, and use `{self.name}` nowhere else."
            )
