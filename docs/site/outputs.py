"""A Sphinx extension that puts each Python block's recorded output under it."""

import textwrap
from pathlib import Path

import pages
from sphinx.application import Sphinx
from sphinx.errors import ExtensionError

WIDTH = 100  # characters, as in the code and in the notes under a table
PASTED_FIGURE = "\n!["  # An image right after a block is its figure, so that is not shown twice.


def with_outputs(page: Path) -> str:
    """Return a page's Markdown with the real outputs, in place of any that were pasted."""
    outputs = pages.recorded(page)
    if outputs is None:
        raise ExtensionError(f"{page} has not been run as it stands. Build with `make docs`.")
    pages.check_pasted(page, outputs)
    lines = page.read_text("utf-8").split("\n")
    for block in reversed(
        pages.blocks(page, "python", "output")
    ):  # Earlier lines keep their place.
        if block.language == "output":
            del lines[block.start : block.stop]
        else:
            output = outputs.pop()
            if "\n".join(lines[block.stop :]).startswith(PASTED_FIGURE):
                output = output._replace(figures=[])
            lines.insert(block.stop, _as_markdown(output, pages.record_of(page)))
    return "\n".join(lines)


def _as_markdown(output: pages.Output, record: Path) -> str:
    folder, parts = f"/{record.relative_to(pages.ROOT).as_posix()}", []
    if output.printed.strip():
        printed = "\n".join(map(_folded, output.printed.splitlines()))
        parts.append(f"{{.output}}\n~~~~~~text\n{printed}\n~~~~~~")
    parts += [f"![The figure that this code draws]({folder}/{name})" for name in output.figures]
    parts += [f"This wrote [{name}](path:{folder}/{name})." for name in output.reports]
    return "".join(f"\n{part}\n" for part in parts)


def _folded(line: str) -> str:
    """Fold a long sentence, as a terminal would. A row of a table, which has gaps, scrolls."""
    return line if "  " in line else textwrap.fill(line, WIDTH, break_on_hyphens=False)


def _insert(app: Sphinx, docname: str, source: list[str]) -> None:
    page = Path(app.env.doc2path(docname))
    if page in pages.PAGES and pages.blocks(page, "python"):
        source[0] = with_outputs(page)


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("source-read", _insert, priority=100)  # before anything is added to the page
    return {"parallel_read_safe": True}
