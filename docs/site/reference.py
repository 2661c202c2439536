"""A Sphinx extension that gives each public name a page, and links the name wherever it is code."""

import inspect
import re
import shutil
from functools import cached_property

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.util import logging

import pseudopost_py as pp
from pseudopost_py.results.result import Reportable

INDEX, FOLDER = "docs/api", "docs/reference"
# Members that have no underscore because the package's own layers call them. Users have no need to.
PLUMBING = {
    *("account", "as_draws", "columns_for", "details", "hashes", "heading"),
    *("conditionals", "criterion_findings", "driver", "factor", "label"),
    *("for_shape", "kernel", "of_some_rows"),
    "table",  # Its docstring is for subclasses; each class describes its own columns.
}
CODE = re.compile(r"(?:pp\.)?(\w+)(?:\(.*\))?", re.DOTALL)


def members(cls: type) -> dict[str, str]:
    """Return autodoc's directive for each method and property, inherited ones too, by name.

    A property without a docstring is left to the "Attributes" of the class's docstring.
    """
    found = {}
    for base in reversed(cls.__mro__):
        if base.__module__.startswith(pp.__name__):
            for name, member in vars(base).items():
                if inspect.isfunction(member):
                    found[name] = "automethod"
                elif isinstance(member, property | cached_property):
                    found[name] = "autoproperty" if member.__doc__ else ""
    return {
        name: directive
        for name, directive in sorted(found.items())
        if directive and not name.startswith("_") and name not in PLUMBING
    }


def _page(name: str) -> str:
    public = getattr(pp, name)
    parts = [f"{name}\n{'=' * len(name)}", f".. currentmodule:: {pp.__name__}"]
    if not inspect.isclass(public):
        return "\n\n".join([*parts, f".. autofunction:: {name}"])
    parts.append(f".. autoclass:: {name}")
    if bases := [
        f"`{base.__name__}`" for base in public.__mro__[1:] if base.__name__ in pp.__all__
    ]:
        parts.append(f"   It also has the attributes of {' and '.join(bases)}.")
    parts += [f"   .. {directive}:: {member}" for member, directive in members(public).items()]
    return "\n\n".join(parts)


def _write_pages(app: Sphinx) -> None:
    folder = app.srcdir / FOLDER
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name in pp.__all__:
        (folder / f"{name}.rst").write_text(_page(name), "utf-8")


def _list_pages(app: Sphinx, docname: str, source: list[str]) -> None:
    if docname == INDEX:
        entries = "".join(f"/{FOLDER}/{name}\n" for name in sorted(pp.__all__, key=str.lower))
        source[0] += f"\n```{{toctree}}\n:hidden:\n\n{entries}```\n"


def _hide_constructor(app, what, name, public, options, signature, returns):
    """Users get results, findings and errors from the package, and do not construct them."""
    made_by_us = (Reportable, pp.Finding, Exception)
    return ("", None) if inspect.isclass(public) and issubclass(public, made_by_us) else None


def _link_names(app: Sphinx, doctree: nodes.document) -> None:
    """Link `name`, `pp.name` and `pp.name(...)`. Report a `pp.name` that does not exist."""
    for code in list(doctree.findall(nodes.literal)):
        found = CODE.fullmatch(code.astext())
        if not found or isinstance(
            code.parent, nodes.title | nodes.reference | addnodes.pending_xref
        ):
            continue
        if found[1] not in pp.__all__:
            if found[0].startswith("pp."):
                logging.getLogger(__name__).warning("%s is not public", found[0], location=code)
        elif app.env.docname != f"{FOLDER}/{found[1]}":
            target = {"refdomain": "py", "reftype": "obj", "reftarget": f"{pp.__name__}.{found[1]}"}
            code.replace_self(addnodes.pending_xref("", code.deepcopy(), **target))


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("builder-inited", _write_pages)
    app.connect("source-read", _list_pages)
    app.connect("autodoc-process-signature", _hide_constructor)
    app.connect("doctree-read", _link_names)
    return {"parallel_read_safe": True}
