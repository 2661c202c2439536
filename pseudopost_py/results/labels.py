"""`Labels`: what the quantities are called in a result, and the way back to Stan's names."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from pseudopost_py.errors import InputError, listing, option
from pseudopost_py.model.labelled import FamilyLabels
from pseudopost_py.numerics.arrays import Ints
from pseudopost_py.stan.names import Names, indices_of, is_pattern, matching, variable_of

type LabelsLike = Mapping[str, Any] | Labels | None
type Coords = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Labels:
    """Names for people. Inside the package, everything keeps Stan's name.

    Attributes
    ----------
    shown
        What a result calls an element or a whole variable, by Stan's name.
    readable
        Further names of elements that the user did not ask for, such as an Ising model's items.
        Only tables and plots for people show them, since scripts look for Stan's.
    shapes
        The variables and elements that the user labelled, with the shape that those labels have.
    coords
        Those of the user's labels that run along an axis, in the form of `Draws.coords`.
    of_a_family
        Whether they are `FamilyLabels`, whose lists do not concern a scalar.
    """

    shown: Mapping[str, str] = field(default_factory=dict)
    readable: Mapping[str, str] = field(default_factory=dict)
    shapes: Mapping[str, tuple[int, ...] | None] = field(default_factory=dict)
    coords: Coords = field(default_factory=dict)
    of_a_family: bool = False

    @classmethod
    def given(cls, labels: LabelsLike) -> Labels:
        """Read the option `labels`."""
        if labels is None or isinstance(labels, Labels):
            return labels or cls()
        if not isinstance(labels, Mapping):
            raise InputError(
                '`labels` maps names to labels, as in {"b": ["age", "dose"], "sigma": "residual '
                f'sd"}}; got a {type(labels).__name__}.'
            )
        shown, shapes, coords = dict[str, str](), dict[str, Any](), dict[str, Any]()
        # A single element's label comes last, and so prevails over its variable's list.
        for key, label in sorted(labels.items(), key=lambda pair: isinstance(pair[1], str)):
            name = str(key).replace(", ", ",")
            if isinstance(label, str):
                shown[name], shapes[name] = _text(label, name), None
                continue
            if isinstance(label, Mapping):
                axes = {str(dim): _texts(axis, name).ravel() for dim, axis in label.items()}
                shapes[name], coords[name] = tuple(map(len, axes.values())), axes
                shown |= _along(name, list(axes.values()))
                continue
            texts = _texts(label, name)
            shapes[name] = texts.shape
            shown |= {
                _element(name, np.add(at, 1)): _element(name, [text])
                for at, text in np.ndenumerate(texts)
            }
            coords |= {name: {f"{name}_dim_0": texts}} if texts.ndim == 1 else {}
        return cls(shown, {}, shapes, coords, isinstance(labels, FamilyLabels))

    @classmethod
    def of_table(cls, table: pd.DataFrame) -> Labels:
        """Return those that `attributes` left on a table."""
        stan = table.attrs.get("stan_names", {})
        readable = {stan.get(k, k): text for k, text in table.attrs.get("labels", {}).items()}
        return cls({name: shown for shown, name in stan.items()}, readable)

    def with_defaults(self, coords: Coords, suggested: Mapping[str, Any]) -> Labels:
        """Add a fit's ArviZ coordinates, and the labels that the data suggest."""
        shown: dict[str, str] = {}
        for name, dims in coords.items():
            if not name.startswith("log_lik") and self.shapes.get(name) is None:
                axes = [_coordinate(values) for values in dims.values()]
                if any(axis is not None for axis in axes):
                    sizes = map(len, dims.values())
                    filled = [a or range(1, n + 1) for a, n in zip(axes, sizes, strict=True)]
                    shown |= _along(name, filled)
        shown |= self.shown
        readable = {k: v for k, v in Labels.given(suggested).shown.items() if k not in shown}
        return replace(self, shown=shown, readable={**readable, **self.readable})

    def check(self, names: Names) -> None:
        """Refuse labels for what is not among `names`, too many or too few, and equal ones."""
        for name, shape in self.shapes.items():
            try:
                if is_pattern(name) or not len(names.select(name)):
                    raise InputError(f"{name!r} is not the name of one variable or element.")
            except InputError as error:
                raise InputError(f"In {option('labels')}: {error}") from None
            actual = names.shape(name) if name in names.variables else ()
            if shape is None and name not in names.variables and name not in names.position:
                raise InputError(f"In {option('labels')}, name all of a variable, or one element.")
            if shape not in (None, actual) and (actual or not self.of_a_family):
                raise InputError(
                    f"`{name}` has {_size(actual)}, but {option('labels')} gives it labels for "
                    f"{_size(shape)}.",
                    'Label each axis, as in {"row": [...], "column": [...]}.' * (len(actual) > 1),
                )
        if self.shapes and (
            twice := [n for n, count in Counter(self.of(names)).items() if count > 1]
        ):
            raise InputError(
                f"With these {option('labels')}, two rows are called {listing(twice)}."
            )

    def of(self, names: Iterable[str]) -> Names:
        """Return what a result calls these scalars."""
        return Names(map(self._label, names) if self.shown else names)

    def _label(self, name: str) -> str:
        label, variable = self.shown.get(name, name), variable_of(name)
        if name != variable and variable in self.shown and variable_of(label) == variable:
            return self.shown[variable] + label.removeprefix(variable)
        return label

    def for_people(self, names: Iterable[str]) -> list[str]:
        """Return what tables and messages for people call these scalars."""
        return [self.readable.get(name) or self._label(name) for name in names]

    def attributes(self, names: Sequence[str]) -> dict[str, dict[str, str]]:
        """Return the `attrs` by which a table of these scalars knows their other names."""
        pairs = list(zip(names, self.of(names), strict=True))
        whole = [(v, self.shown[v]) for v in Names(names).variables if v in self.shown]
        return {
            "stan_names": {shown: name for name, shown in pairs + whole if shown != name},
            "labels": {shown: self.readable[n] for n, shown in pairs if n in self.readable},
        }

    @cached_property
    def _by_label(self) -> dict[str, str]:
        found = {label: name for name, label in self.readable.items()}
        return (
            found
            | {label: name for name, label in self.shown.items()}
            | {self._label(name): name for name in self.shown}
        )

    def resolve(self, params: str | Iterable[str], variables: Collection[str]) -> list[str]:
        """Return Stan's names for `params`, which may be labels or patterns too."""
        wanted = [params] if isinstance(params, str) else params
        return [name for given in wanted for name in self._meant(str(given), variables)]

    def select(self, params: str | Iterable[str], names: Names) -> Ints:
        """Return the columns of `names`, which are Stan's, that `params` means."""
        return names.select(self.resolve(params, names.variables))

    def _meant(self, given: str, variables: Collection[str]) -> Iterator[str]:
        known, stem = self._by_label, variable_of(given)
        if name := known.get(given) or known.get(given.replace(", ", ",")):
            yield name
        elif is_pattern(given) and given not in variables:
            whole = matching(given, (name for name in variables if not name.endswith("__")))
            labelled = [known[label] for label in matching(given, known)]
            # A pattern of Stan's elements, or of nothing, is left for `Names.select`.
            left = not whole and (not labelled or matching(given, labelled))
            yield from [given] if left else whole
            yield from (name for name in labelled if variable_of(name) in variables)
        elif known.get(stem) in variables:
            yield known[stem] + given.removeprefix(stem)
        elif _is_numbered(self.shown.get(given.replace(" ", ""), "")):
            own = (label for label in known if variable_of(label) == stem)
            raise InputError(f"Unknown element {given!r}. Choose from: {listing(own)}.")
        else:
            yield given


def _is_numbered(label: str) -> bool:
    """Where labels are numbers, such as years, a position in their place would mislead."""
    return bool(indices := indices_of(label)) and all(map(str.isdecimal, indices))


def _coordinate(values: Any) -> list[str] | None:
    """Return an axis's labels; None if they repeat, or are the 0, 1, ... that ArviZ makes up."""
    index = pd.Index(values, tupleize_cols=False)
    if index.has_duplicates or (
        index.dtype.kind in "iu" and index.equals(pd.RangeIndex(len(index)))
    ):
        return None
    return list(map(str, index.astype(str)))


def _along(name: str, axes: Sequence[Collection[Any]]) -> dict[str, str]:
    numbers = product(*(range(1, len(axis) + 1) for axis in axes))
    pairs = zip(numbers, product(*axes), strict=True)
    return {_element(name, at): _element(name, labels) for at, labels in pairs}


def _element(name: str, indices: Iterable[object]) -> str:
    return f"{name}[{','.join(map(str, indices))}]"


def _text(label: object, name: str) -> str:
    if not pd.api.types.is_scalar(label) or pd.isna([label])[0] or not str(label).strip():
        raise InputError(
            f"In {option('labels')}, `{name}` has the label {label!r}. Give it a text."
        )
    return str(label)


def _texts(labels: Any, name: str) -> Any:
    if isinstance(labels, set | frozenset | str) or not np.iterable(labels):
        raise InputError(
            f"In {option('labels')}, `{name}` needs a text, or a list in the order of its elements."
        )
    found = np.array(list(labels), dtype=object)
    return np.array([_text(each, name) for each in found.flat], dtype=object).reshape(found.shape)


def _size(shape: tuple[int, ...]) -> str:
    return f"{' × '.join(map(str, shape))} elements" if shape else "one value"
