"""A Sphinx extension that makes the site's navigation from the README's tables of pages."""

import re
import shutil

from sphinx.application import Sphinx

ROW = re.compile(r"^\| \[(.+?)\]\((.+?)\.md\) \|", re.MULTILINE)
TABLE = re.compile(r"^\| (.+?) \|.*\n\|[-|]+\n((?:\|.*\n)+)", re.MULTILINE)


def contents(readme: str) -> str:
    """Return a toctree for each table whose rows are pages, under its first column's heading."""
    trees = []
    for caption, rows in TABLE.findall(readme):
        if entries := "".join(f"{title} <{page}>\n" for title, page in ROW.findall(rows)):
            trees.append(f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}```\n")
    return "".join(trees)


def _append(app: Sphinx, docname: str, source: list[str]) -> None:
    if docname == app.config.root_doc:
        source[0] += contents(source[0])


def _add_index(app: Sphinx, error: Exception | None) -> None:
    """A web server looks for index.html, so the first page goes by both names."""
    if error is None:
        shutil.copy(app.outdir / f"{app.config.root_doc}.html", app.outdir / "index.html")


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("source-read", _append)
    app.connect("build-finished", _add_index)
    return {"parallel_read_safe": True}
