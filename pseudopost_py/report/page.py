"""`write_report`: one self-contained HTML page for any result."""

import os
import platform
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import Any, NamedTuple

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from pseudopost_py import __version__
from pseudopost_py.errors import StanError
from pseudopost_py.files import write_atomically
from pseudopost_py.findings import Finding, doubts
from pseudopost_py.modular.result import ModularPosterior
from pseudopost_py.report.contents import as_reportable, contents_of
from pseudopost_py.report.feedback import add_conflict
from pseudopost_py.report.references import with_citations
from pseudopost_py.results import Params, hash_of
from pseudopost_py.results.display import html_table
from pseudopost_py.results.readable import labels_of, readable
from pseudopost_py.stan.install import find_cmdstan

NamedInputs = Mapping[str, Any] | Iterable[tuple[str, Any]]

_SOFTWARE = (
    f"We used pseudopost-py {__version__}, a Python port and extension of Mark Lai's R package "
    "pseudopost ($lai)."
)


class Grid(NamedTuple):
    """A table as the template takes it. `html` is escaped already."""

    html: str
    rows: int
    columns: int
    notes: Sequence[str]


def write_report(
    result: Any,
    path: str | os.PathLike[str],
    *,
    params: Params = None,
    title: str | None = None,
    inputs: NamedInputs = (),
    digits: int | None = None,
    conflict: bool = True,
) -> None:
    """Write one HTML page: table, figures, diagnostics, methods, versions, seeds and hashes.

    The page needs no network and runs no script, and the same input gives the same bytes.

    Parameters
    ----------
    result
        Any result of this package, or a table. For an adjustment, the result of
        `PseudoPosterior.adjust` says more than the bare table of `adjust_pseudo_posterior`.
    params
        The variables or elements to show. Default: those of its table.
    inputs
        More to hash, by name: paths, models, Stan data or fits. Every result has already hashed
        its own program, data and draws.
    digits
        Decimal places. Default: four, or what suits each row's `se`.
    conflict
        For a cut of a joint program: whether to fit the full posterior, and show it beside the cut.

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
    page = render_report(
        result, params=params, title=title, inputs=inputs, digits=digits, conflict=conflict
    )
    write_atomically(path, page)


def render_report(
    result: Any,
    *,
    params: Params = None,
    title: str | None = None,
    inputs: NamedInputs = (),
    digits: int | None = None,
    conflict: bool = True,
    more_findings: Sequence[Finding] = (),
) -> str:
    """Return the page. `more_findings` are from other steps of the same command."""
    named = inputs.items() if isinstance(inputs, Mapping) else inputs
    hashes, result = [hash_of(role, given) for role, given in named], as_reportable(result)
    account, page = result.account, contents_of(result, params)
    if conflict and isinstance(result, ModularPosterior):
        add_conflict(page, result, params)
    findings = dict.fromkeys([*result.findings, *more_findings])
    paragraph, references = with_citations(" ".join([*account.methods, *page.methods, _SOFTWARE]))
    details, labels = {**page.details, **result.details()}, labels_of(page.table)
    templates = Environment(
        loader=PackageLoader("pseudopost_py.report", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    text = templates.get_template("page.html").render(
        title=title or account.title,
        lead=result.heading if title else account.lead,
        table=_grid(page.table, digits, labels),
        warnings=[*map(str, doubts(findings)), *page.warnings],
        findings=[
            *account.remarks,
            *page.remarks,
            *(str(f) for f in findings if f.severity == "note"),
        ],
        figures=page.figures,
        details={name: _grid(part, digits, labels) for name, part in details.items() if len(part)},
        paragraph=paragraph,
        references=references,
        settings={**_versions(account.ran_stan), **account.settings, **page.settings},
        hashes=[*hashes, *result.hashes()],
    )
    # A file's name need not be valid Unicode.
    return text.encode(errors="backslashreplace").decode()


def _grid(table: pd.DataFrame, digits: int | None, labels: Mapping[str, str]) -> Grid:
    table = table.copy(deep=False)
    table.attrs["labels"] = {**labels, **labels_of(table)}
    shown = readable(table, digits)
    return Grid(html_table(shown), len(table), len(shown.headings), shown.notes)


def _versions(with_stan: bool) -> dict[str, str]:
    found = {"pseudopost-py": __version__, "Python": platform.python_version()}
    found |= {name: version(name) for name in ("NumPy", "SciPy", "pandas")}
    if with_stan:
        with suppress(StanError):  # A result may be unpickled where there is none.
            cmdstan = ".".join(map(str, find_cmdstan().version))
            found |= {"cmdstanpy": version("cmdstanpy"), "CmdStan": cmdstan}
    return found
