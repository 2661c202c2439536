"""`write_report`: one self-contained HTML page for any result."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from pseudopost_py.display import alignments, cells
from pseudopost_py.files import write_atomically
from pseudopost_py.report.axes import Chosen
from pseudopost_py.report.contents import contents_of
from pseudopost_py.report.methods import SOFTWARE
from pseudopost_py.report.provenance import hash_of, versions
from pseudopost_py.report.references import cited_in

Inputs = Mapping[str, Any] | Iterable[tuple[str, Any]]

_COLUMNS = {
    "est": "the mean of the draws",
    "se": "their standard deviation",
    "lo": "the lower end of the interval",
    "hi": "its upper end",
    "naive_se": "the SE before adjustment",
    "ess": "the effective sample size",
    "approximation_error": "about how far a parametric prior may have moved est",
    "flag": "why a row could not be adjusted, and keeps at least its posterior spread",
}


class Grid(NamedTuple):
    """A table as the template takes it."""

    columns: list[str]
    align: list[str]
    rows: list[list[str]]


def write_report(
    result: Any,
    path: str | os.PathLike[str],
    *,
    params: Chosen = None,
    title: str | None = None,
    inputs: Inputs = (),
    digits: int | None = None,
) -> None:
    """Write one HTML page: table, figures, diagnostics, methods, versions, seeds and hashes.

    The page needs no network and runs no script, and the same input gives the same bytes.

    Parameters
    ----------
    result
        Any result of this package, or a table. For an adjustment, the result of
        `PseudoPosterior.adjust` says more than the bare table of `adjust_pseudo_posterior`.
    params
        The variables or elements to show. Default: all.
    inputs
        More to hash, by name: paths, models, Stan data or fits. An adjustment and a cut posterior
        know their own program and data; an update does not keep them.
    digits
        Decimal places. Default: four, or what suits each row's `se`.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import pseudopost_py as pp
    >>> from pseudopost_py.examples.ptsd import analyse
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = pathlib.Path(folder, "report.html")
    ...     pp.write_report(analyse().result, file, title="PTSD symptoms")
    ...     "Giordano" in file.read_text(encoding="utf-8")
    True
    """
    page = render_report(result, params=params, title=title, inputs=inputs, digits=digits)
    write_atomically(path, page)


def render_report(
    result: Any,
    *,
    params: Chosen = None,
    title: str | None = None,
    inputs: Inputs = (),
    digits: int | None = None,
    warnings: Sequence[str] = (),
) -> str:
    """Return the page. `warnings` are those that were raised while `result` was made."""
    named = inputs.items() if isinstance(inputs, Mapping) else inputs
    hashes = [hash_of(role, given) for role, given in named]
    page = contents_of(result, params)
    problems = list(dict.fromkeys([*page.warnings, *warnings]))
    paragraph = " ".join([*page.methods, SOFTWARE])
    table = _grid(page.table, digits)
    meanings = _COLUMNS | {
        "mcse": f"the Monte Carlo error of {'se' if 'method' in page.table else 'est'}"
    }
    templates = Environment(
        loader=PackageLoader("pseudopost_py.report", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    text = templates.get_template("page.html").render(
        title=title or page.title,
        lead=f"{page.title}: {page.lead}" if title else page.lead,
        table=table,
        key={
            name: meanings[name]
            for name in table.columns
            if name in meanings and "est" in table.columns
        },
        warnings=problems,
        findings=[finding for finding in page.findings if finding not in problems],
        figures=[group for group in page.figures if group.images],
        details={name: _grid(part, None) for name, part in page.details.items() if len(part)},
        paragraph=paragraph,
        references=cited_in(paragraph),
        settings=versions(with_stan=page.with_stan) | page.settings,
        hashes=[*hashes, *page.hashes],
    )
    # A file's name need not be valid Unicode.
    return text.encode(errors="backslashreplace").decode()


def _grid(table: pd.DataFrame, digits: int | None) -> Grid:
    shown = cells(table, digits)
    return Grid(list(shown.columns), alignments(table, shown), shown.to_numpy().tolist())
