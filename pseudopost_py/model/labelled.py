"""Stan data that remember what their rows and columns were called."""

from collections.abc import Mapping
from typing import Any

from pseudopost_py.model.bundled import is_bundled
from pseudopost_py.stan.source import Source


class FamilyLabels(dict[str, Any]):
    """A `labels=` mapping for several programs, in some of which a vector is one common number."""


class LabelledData(dict[str, Any]):
    """The data of a bundled program, with a `labels=` mapping for that program's parameters."""

    def __init__(self, data: Mapping[str, Any], labels: Mapping[str, Any]) -> None:
        super().__init__(data)
        self.labels = FamilyLabels(labels)

    def __or__(self, other: Any) -> Any:
        return LabelledData({**self, **other}, self.labels)


def labels_in(data: object, source: Source) -> Mapping[str, Any]:
    """Return the data's own labels. Another program may order its parameters in another way."""
    return data.labels if isinstance(data, LabelledData) and is_bundled(source) else {}
