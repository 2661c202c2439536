"""`Labels`: what the quantities are called in a result, and the way back to Stan's names."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pseudopost_py.errors import InputError, listing, option
from pseudopost_py.model.labelled import FamilyLabels
from pseudopost_py.numerics.arrays import Ints
from pseudopost_py.stan.names import Names, indices_of, is_pattern, matching, name_list, variable_of

type LabelsLike = Mapping[str, Any] | Labels | None
type Coords = Mapping[str, Mapping[str, Any]]

_NUMBER = re.compile(r"-?\d+\.?\d*")


class Defaults(NamedTuple):
    """The labels that hold where the user gives none.

    Attributes
    ----------
    coords
        A fit's ArviZ coordinates.
    suggested
        Those that came with the data, in the form of the option `labels`.
    earlier
        What the result that is being updated showed, as in `Labels.shown`.
    """

    coords: Mapping[str, Mapping[str, Any]] = {}
    suggested: Mapping[str, Any] = {}
    earlier: Mapping[str, str] = {}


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
    as_given
        The user's own mapping.
    """

    shown: Mapping[str, str] = field(default_factory=dict)
    readable: Mapping[str, str] = field(default_factory=dict)
    shapes: Mapping[str, tuple[int, ...] | None] = field(default_factory=dict)
    coords: Coords = field(default_factory=dict)
    as_given: Mapping[str, Any] = field(default_factory=dict)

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
        return cls(shown, {}, shapes, coords, labels)

    @classmethod
    def of_table(cls, table: pd.DataFrame) -> Labels:
        """Return those that `attributes` left on a table."""
        stan = table.attrs.get("stan_names", {})
        readable = {stan.get(k, k): text for k, text in table.attrs.get("labels", {}).items()}
        return cls({name: shown for shown, name in stan.items()}, readable)

    def with_defaults(self, defaults: Defaults) -> Labels:
        """Return the user's labels on top of the `defaults`."""
        coords, suggested, earlier = defaults
        along = {k: v for name, dims in coords.items() for k, v in _of_axes(name, dims).items()}
        own = Labels({**along, **earlier})
        # The user names an element as the fit's own table would, and an axis by its dimension.
        pairs = ((own._key(str(key), coords), label) for key, label in self.as_given.items())
        given = Labels.given({key: _by_dims(key, label, coords) for key, label in pairs})
        shown = {**own.shown, **given.shown}
        readable = {k: v for k, v in Labels.given(suggested).shown.items() if k not in shown}
        return replace(given, shown=shown, readable=readable, as_given=self.as_given)

    def _key(self, key: str, variables: Collection[str]) -> str:
        return (
            key
            if is_pattern(key) and key not in self._by_label
            else self.resolve(key, variables)[0]
        )

    def check(self, names: Names) -> None:
        """Refuse labels for what is not among `names`, too many or too few, and equal ones."""
        for name, shape in self.shapes.items():
            if name not in names.variables and name not in names.position:
                try:
                    names.select(name)
                    raise InputError(f"{name!r} is not the name of one variable or element.")
                except InputError as error:
                    raise InputError(f"In {option('labels')}: {error}") from None
            if shape is not None:
                self._check_elements(name, shape, names)
        counts = Counter(self.of(names) if self.shapes else ())
        if twice := [name for name, count in counts.items() if count > 1]:
            raise InputError(
                f"With these {option('labels')}, two rows are called {listing(twice)}."
            )

    def _check_elements(self, name: str, shape: tuple[int, ...], names: Names) -> None:
        actual = names.shape(name) if name in names.variables else ()
        if not actual and isinstance(self.as_given, FamilyLabels):
            return
        if shape != actual:
            raise InputError(
                f"`{name}` has {_size(actual)}, but {option('labels')} gives it labels for "
                f"{_size(shape)}.",
                'Label each axis, as in {"row": [...], "column": [...]}.' * (len(actual) > 1),
            )
        elements = names.take(names.variables[name])
        if not all(
            index.isdecimal() and int(index) for each in elements for index in indices_of(each)
        ):
            raise InputError(
                f"The elements of `{name}` are not numbered from 1, so a list cannot label them.",
                f"Name each one in {option('labels')}, as {listing(elements, 3)}.",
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
        return [name for given in name_list(params) for name in self._meant(str(given), variables)]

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
            if left and not labelled:
                self._refuse_positions(given, matching(given, self.shown))
            yield from [given] if left else whole
            yield from (name for name in labelled if variable_of(name) in variables)
        elif known.get(stem) in variables:
            yield known[stem] + given.removeprefix(stem)
        else:
            self._refuse_positions(given, [given.replace(" ", "")])
            yield given

    def _refuse_positions(self, given: str, meant: Iterable[str]) -> None:
        """Where labels are numbers, such as years or doses, a position could pass for one.

        It cannot if another axis has words for labels, and the number is not among its own axis's.
        """
        for name in meant:
            labels = indices_of(self.shown.get(name, ""))
            pairs = enumerate(zip(indices_of(name), labels, strict=False))
            moved = {k: at for k, (at, label) in pairs if at != label and _NUMBER.fullmatch(label)}
            if not moved:
                continue
            own = [each for each in self._by_label if variable_of(each) == variable_of(name)]
            is_taken = any(
                indices_of(each)[k : k + 1] == [at] for each in own for k, at in moved.items()
            )
            if is_taken or all(map(_NUMBER.fullmatch, labels)):
                raise InputError(f"Unknown element {given!r}. Choose from: {listing(own)}.")


def _of_axes(name: str, dims: Mapping[str, Any]) -> dict[str, str]:
    """Return the labels that ArviZ coordinates give to a variable's elements."""
    axes = [] if name.startswith("log_lik") else list(map(own_coordinate, dims.values()))
    if not any(axes):
        return {}
    sizes = map(len, dims.values())
    return _along(name, [axis or range(1, n + 1) for axis, n in zip(axes, sizes, strict=True)])


def _by_dims(name: str, label: Any, coords: Coords) -> Any:
    """Put labels that name a fit's own dimensions in the order of those. The rest keep theirs."""
    dims = coords.get(name, {})
    if not isinstance(label, Mapping) or dims.keys().isdisjoint(label):
        return label
    if other := [dim for dim in label if dim not in dims]:
        raise InputError(f"`{name}` has the dimensions {listing(dims)}, and not {listing(other)}.")
    kept = {dim: own_coordinate(axis) or range(1, len(axis) + 1) for dim, axis in dims.items()}
    return {**kept, **label}


def own_coordinate(values: Any) -> list[str] | None:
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
